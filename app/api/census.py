"""The census over REST: reading it, and pushing a roster."""

import asyncio
from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Request, Response
from msgspec import Meta, Struct
from msgspec.structs import replace

from app.access.routes import audit_access, caller_of, needs
from app.delivery.ledger import Ledger
from app.errors import ConflictError
from app.http_common.parameters import Filter, Text
from app.polling import census
from app.polling.status import CensusStatus, census_status, origin_of
from app.polling.units import Placement
from app.site import Site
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


MESSAGES = (Roster, CensusStatus)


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
        message = await read_message(request, Roster)
        entries = [RosterEntry(entry) if isinstance(entry, str) else entry for entry in message.patients]
        spellings = {unit_key(name): name for name in site.settings.units}  # or else the first that the roster uses
        roster = {}
        for entry in entries:
            unit = (entry.unit or "").strip()
            placement = Placement(spellings.setdefault(unit_key(unit), unit) or None, entry.place)
            roster[entry.patient_id.strip().removeprefix("Patient/")] = placement
        await asyncio.to_thread(census.apply, ledger, site.source, roster, clock())
        return await asyncio.to_thread(read_census, request)

    return routes
