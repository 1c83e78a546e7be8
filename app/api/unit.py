"""The unit over REST: its census, its alerts and their history."""

import asyncio
from collections.abc import Callable
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from msgspec import Meta, Struct
from msgspec.structs import replace
from sqlalchemy import Connection

from app.access.routes import audit_access, audit_alert_access, caller_of, needs
from app.chart.time import MINUTE, to_datetime
from app.delivery.answers import LONGEST_COMMENT, answer_alert
from app.delivery.ledger import Ledger
from app.errors import ConflictError, NotFoundError
from app.polling import census
from app.polling.status import CensusStatus, census_status, origin_of
from app.polling.units import Placement
from app.routing.parameters import Before, Filter, Id, Limit, Text
from app.site import Site
from app.store import alerts, history, patients
from app.store.alerts import AlertRecord
from app.store.answers import Action, Answer
from app.store.purge import purge
from app.unit_settings import unit_key
from cds_hooks import json_body, json_response, read_message


class RosterEntry(Struct, forbid_unknown_fields=True):
    """One patient to watch, and where they are."""

    patient_id: Text
    unit: Text | None = None
    place: Text | None = None


class Roster(Struct, forbid_unknown_fields=True):
    """The patients to watch, each as an id or as an entry."""

    patients: Annotated[list[Text | RosterEntry], Meta(max_length=20_000)]


class Remark(Struct, kw_only=True):
    """What any answer may carry."""

    comment: Annotated[str, Meta(max_length=LONGEST_COMMENT)] | None = None
    seen: Annotated[int, Meta(ge=0)] | None = None  # how many answers the caller knows of; any more is a 409


class Snooze(Remark, forbid_unknown_fields=True):
    """A request to quiet an alert for some minutes."""

    minutes: Annotated[float, Meta(gt=0, le=720)] = 60


class Override(Remark, forbid_unknown_fields=True):
    """A request to dismiss an alert, with the reason."""

    reason: Literal[
        "already-treating", "confirm-infection", "other-cause", "data-error", "comfort-care", "not-my-patient"
    ]


class Alerts(Struct):
    """The alerts that match a query."""

    alerts: list[AlertRecord]


class History(Struct):
    """What was assessed and shown, the newest first."""

    history: list[history.HistoryEntry]  # newest first


class AlertHistory(History):
    """One alert, with its history."""

    alert: AlertRecord


MESSAGES = (Roster, Remark, Snooze, Override, Alerts, History, AlertHistory, CensusStatus)


def census_router(site: Site, ledger: Ledger, clock: Callable[[], float]) -> APIRouter:
    """Return the routes that read the census and set the roster."""
    routes = APIRouter(prefix="/v1", tags=["Census"])

    @routes.get("/census", responses={200: json_body(CensusStatus)}, dependencies=[needs("clinician")])
    def read_census(request: Request, unit: Filter = None) -> Response:
        """List every watched patient, or one unit's, sickest first, with the age of their data."""
        with ledger.database.reading() as connection:
            status = census_status(connection, site.settings, clock())
        beds = [bed for bed in status.patients if caller_of(request).may_see(bed.source, bed.patient_id)]
        beds = [bed for bed in beds if unit is None or unit_key(bed.unit) == unit_key(unit)]
        for bed in beds:
            audit_access(request, bed.source, bed.patient_id)
        return json_response(replace(status, patients=beds))

    @routes.put(
        "/census",
        dependencies=[needs("admin")],
        openapi_extra={"requestBody": json_body(Roster)},
        responses={200: json_body(CensusStatus)},
    )
    async def push_roster(request: Request) -> Response:
        """Replace the census with this roster. Whoever is not on it has left."""
        if not site.fhir_base:
            raise ConflictError("There is no FHIR server to poll a roster against. Set fhir_url.")
        if origin_of(site.settings) != "roster":
            raise ConflictError("The census comes from the FHIR server. Unset census_locations and census_list.")
        entries = [
            RosterEntry(it) if isinstance(it, str) else it for it in (await read_message(request, Roster)).patients
        ]
        spellings = {unit_key(name): name for name in site.settings.units}  # or else the first that the roster uses
        roster = {}
        for entry in entries:
            unit = (entry.unit or "").strip()
            placement = Placement(spellings.setdefault(unit_key(unit), unit) or None, entry.place)
            roster[entry.patient_id.strip().removeprefix("Patient/")] = placement
        await asyncio.to_thread(census.apply, ledger, site.source, roster, clock())
        return await asyncio.to_thread(read_census, request)

    @routes.get(
        "/patients/{patient_id}/history", responses={200: json_body(History)}, dependencies=[needs("clinician")]
    )
    def read_history(
        request: Request, patient_id: Id, source: Filter = None, before: Before = None, limit: Limit = 100
    ) -> Response:
        """List a patient's stored assessments, with the cards that were shown and the feedback on them."""
        with ledger.database.reading() as connection:
            found = _source_meant(site, connection, request, patient_id, source)
            if found is None:
                return json_response(History([]))
            audit_access(request, found, patient_id)
            return json_response(History(history.of_patient(connection, found, patient_id, before, limit)))

    @routes.delete("/patients/{patient_id}", status_code=204, dependencies=[needs("admin")])
    def purge_patient(request: Request, patient_id: Id, source: Filter = None) -> None:
        """Delete everything stored about a patient. One who is still in the unit is admitted afresh."""
        purge(ledger.database, patient_id, source, caller_of(request).name, clock())

    return routes


def _source_meant(site: Site, connection: Connection, request: Request, id: str, source: str | None) -> str | None:
    """Return the source that a patient id refers to, preferring our own server's patient.

    A patient whom the caller may not see is treated as not stored.
    """
    sources = [it for it in patients.sources_of(connection, id) if caller_of(request).may_see(it, id)]
    return site.source if source is None and site.source in sources else patients.choose_source(sources, source)


def alerts_router(site: Site, ledger: Ledger, clock: Callable[[], float]) -> APIRouter:
    """Return the routes that list alerts and record clinicians' answers."""
    routes = APIRouter(prefix="/v1/alerts", tags=["Alerts"], dependencies=[needs("clinician")])
    changed: dict[int | str, dict[str, object]] = {200: json_body(AlertRecord)}

    optional_remark = {"requestBody": json_body(Remark)}

    async def answer(request: Request, alert_id: str, action: Action, remark: Remark, **more: Any) -> Response:
        caller, now = caller_of(request), to_datetime(clock())
        given = Answer(action=action, by=caller.known_as, actor=caller.name, at=now, comment=remark.comment, **more)

        def record() -> AlertRecord:
            with ledger.database.reading() as connection:
                if alert := alerts.record(connection, alert_id):
                    audit_alert_access(request, alert)
            return answer_alert(ledger, alert_id, given, seen=remark.seen)

        return json_response(await asyncio.to_thread(record))

    @routes.get("", responses={200: json_body(Alerts)})
    def list_alerts(
        request: Request,
        closed: bool = False,
        patient: Filter = None,
        source: Filter = None,
        before: Filter = None,
        limit: Limit = 1000,
    ) -> Response:
        """Active alerts, newest first; with `closed`, all. For the next page, pass the last id as `before`."""
        with ledger.database.reading() as connection:
            whose = caller_of(request).patient
            if patient is not None:
                if (meant := _source_meant(site, connection, request, patient, source)) is None:
                    return json_response(Alerts([]))
                whose = meant, patient
            found = alerts.listed(connection, closed_too=closed, patient=whose, before=before, limit=limit)
        for alert in found:
            audit_alert_access(request, alert)
        return json_response(Alerts(found))

    @routes.get("/{alert_id}", responses={200: json_body(AlertHistory)})
    def read_alert(alert_id: Id, request: Request) -> Response:
        """Get an alert, with the assessment that raised it and every card shown for it."""
        with ledger.database.reading() as connection:
            row, record = alerts.find(connection, alert_id), alerts.record(connection, alert_id)
            if not row or not record:
                raise NotFoundError("There is no such alert.")
            audit_alert_access(request, record)
            return json_response(AlertHistory(history.of_alert(connection, alert_id, row.assessment), record))

    @routes.post("/{alert_id}/acknowledge", openapi_extra=optional_remark, responses=changed)
    async def acknowledge(alert_id: Id, request: Request) -> Response:
        """Quiet it until the patient gets worse."""
        return await answer(request, alert_id, "acknowledge", await read_message(request, Remark))

    @routes.post("/{alert_id}/snooze", openapi_extra={"requestBody": json_body(Snooze)}, responses=changed)
    async def snooze(alert_id: Id, request: Request) -> Response:
        """Quiet it for a while, or until the patient gets worse."""
        asked = await read_message(request, Snooze)
        return await answer(request, alert_id, "snooze", asked, until=to_datetime(clock() + asked.minutes * MINUTE))

    @routes.post("/{alert_id}/override", openapi_extra={"requestBody": json_body(Override)}, responses=changed)
    async def override(alert_id: Id, request: Request) -> Response:
        """Dismiss it, with a reason. `comfort-care` silences the patient's alerts until this one is reopened."""
        asked = await read_message(request, Override)
        return await answer(request, alert_id, "override", asked, reason=asked.reason)

    @routes.post("/{alert_id}/reopen", openapi_extra=optional_remark, responses=changed)
    async def reopen(alert_id: Id, request: Request) -> Response:
        """Undo an acknowledgement, a snooze or an override. The history keeps both."""
        return await answer(request, alert_id, "reopen", await read_message(request, Remark))

    return routes
