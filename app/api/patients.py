"""What is stored about one patient, over REST: reading their history, and purging it."""

from collections.abc import Callable

from fastapi import APIRouter, Request, Response
from msgspec import Struct
from sqlalchemy import Connection

from app.access.routes import audit_access, caller_of, needs
from app.delivery.ledger import Ledger
from app.http_common.parameters import Before, Filter, Id, Limit
from app.site import Site
from app.store import history, patients
from app.store.purge import purge
from cds_hooks import json_body, json_response


class History(Struct):
    """What was assessed and shown, the newest first."""

    history: list[history.HistoryEntry]


MESSAGES = (History,)


def patients_router(site: Site, ledger: Ledger, clock: Callable[[], float]) -> APIRouter:
    """Return the routes that read and delete what is stored about a patient."""
    routes = APIRouter(prefix="/v1", tags=["Census"])

    @routes.get(
        "/patients/{patient_id}/history", responses={200: json_body(History)}, dependencies=[needs("clinician")]
    )
    def read_history(
        request: Request, patient_id: Id, source: Filter = None, before: Before = None, limit: Limit = 100
    ) -> Response:
        """List a patient's stored assessments, with the cards that were shown and the feedback on them."""
        with ledger.database.reading() as connection:
            found = resolve_source(site, connection, request, patient_id, source)
            if found is None:
                return json_response(History([]))
            audit_access(request, found, patient_id)
            return json_response(History(history.of_patient(connection, found, patient_id, before, limit)))

    @routes.delete("/patients/{patient_id}", status_code=204, dependencies=[needs("admin")])
    def purge_patient(request: Request, patient_id: Id, source: Filter = None) -> None:
        """Delete everything stored about a patient. One who is still in the unit is admitted afresh."""
        purge(ledger.database, patient_id, source, caller_of(request).name, clock())

    return routes


def resolve_source(
    site: Site, connection: Connection, request: Request, patient_id: str, source: str | None
) -> str | None:
    """Return the source that a patient id refers to, preferring our own server's patient.

    A patient whom the caller may not see is treated as not stored.
    """
    sources = [
        known for known in patients.sources_of(connection, patient_id) if caller_of(request).may_see(known, patient_id)
    ]
    return site.source if source is None and site.source in sources else patients.choose_source(sources, source)
