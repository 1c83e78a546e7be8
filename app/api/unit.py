"""The unit over REST: its census, its alerts and their history."""

import asyncio
from collections.abc import Callable
from typing import Annotated, Literal

from fastapi import APIRouter, Path, Query, Request, Response
from msgspec import Meta, Struct

from app.alerts.ledger import Ledger
from app.alerts.responses import set_status
from app.chart.time import MINUTE
from app.errors import ConflictError, NotFoundError
from app.monitor import census
from app.monitor.status import CensusStatus, census_status, origin_of
from app.site import Site
from app.store import alerts, history, patients
from app.store.alerts import AlertRecord
from cds_hooks import json_body, json_response, read_message

PRINTABLE = r"^[^\x00-\x1f]{1,256}$"
Text = Annotated[str, Meta(pattern=PRINTABLE)]
Id = Annotated[str, Path(pattern=PRINTABLE)]
Filter = Annotated[str | None, Query(pattern=PRINTABLE)]
Limit = Annotated[int, Query(ge=1, le=1000)]


class RosterEntry(Struct, forbid_unknown_fields=True):
    patient_id: Text
    place: Text | None = None


class Roster(Struct, forbid_unknown_fields=True):
    patients: Annotated[list[Text | RosterEntry], Meta(max_length=20_000)]


class Snooze(Struct, forbid_unknown_fields=True):
    minutes: Annotated[float, Meta(gt=0, le=720)] = 60


class Override(Struct, forbid_unknown_fields=True):
    reason: Literal["already-treating", "other-cause", "data-error", "comfort-care", "not-my-patient"]


class Alerts(Struct):
    alerts: list[AlertRecord]


class History(Struct):
    history: list[history.Entry]  # newest first


class AlertHistory(History):
    alert: AlertRecord


MESSAGES = (Roster, Snooze, Override, Alerts, History, AlertHistory, CensusStatus)


def census_router(site: Site, ledger: Ledger, clock: Callable[[], float]) -> APIRouter:
    routes = APIRouter(prefix="/v1", tags=["Census"])

    @routes.get("/census", responses={200: json_body(CensusStatus)})
    def read_census() -> Response:
        """Every watched patient, sickest first, with the age of their data."""
        with ledger.database.reading() as connection:
            return json_response(census_status(connection, site.settings, clock()))

    @routes.put("/census", openapi_extra={"requestBody": json_body(Roster)}, responses={200: json_body(CensusStatus)})
    async def push_roster(request: Request) -> Response:
        """Replace the census with this roster. Whoever is not on it has left."""
        if not site.fhir_base:
            raise ConflictError("There is no FHIR server to poll a roster against. Set fhir_url.")
        if origin_of(site.settings) != "roster":
            raise ConflictError("The census comes from the FHIR server. Unset census_locations and census_list.")
        entries = [
            RosterEntry(it) if isinstance(it, str) else it for it in (await read_message(request, Roster)).patients
        ]
        roster = {it.patient_id.strip().removeprefix("Patient/"): it.place for it in entries}
        await asyncio.to_thread(census.apply, ledger, site.source, roster, clock())
        return await asyncio.to_thread(read_census)

    @routes.get("/patients/{patient_id}/history", responses={200: json_body(History)})
    def read_history(
        patient_id: Id, before: Annotated[int | None, Query(ge=1, lt=2**63)] = None, limit: Limit = 100
    ) -> Response:
        """Stored assessments, with the cards that were shown and the feedback on them."""
        with ledger.database.reading() as connection:
            return json_response(History(history.of_patient(connection, patient_id, before, limit)))

    @routes.delete("/patients/{patient_id}", status_code=204)
    def purge(patient_id: Id, source: Filter = None) -> None:
        """Delete everything stored about a patient. One who is still in the unit is admitted afresh."""
        patients.purge(ledger.database, patient_id, source)

    return routes


def alerts_router(ledger: Ledger, clock: Callable[[], float]) -> APIRouter:
    routes = APIRouter(prefix="/v1/alerts", tags=["Alerts"])
    changed: dict[int | str, dict[str, object]] = {200: json_body(AlertRecord)}

    @routes.get("", responses={200: json_body(Alerts)})
    def list_alerts(
        closed: bool = False, patient: Filter = None, before: Filter = None, limit: Limit = 1000
    ) -> Response:
        """Active alerts, newest first; with `closed`, all. For the next page, pass the last id as `before`."""
        with ledger.database.reading() as connection:
            found = alerts.listed(connection, closed_too=closed, patient_id=patient, before=before, limit=limit)
        return json_response(Alerts(found))

    @routes.get("/{alert_id}", responses={200: json_body(AlertHistory)})
    def read_alert(alert_id: Id) -> Response:
        """An alert with the assessment that raised it and every card shown for it."""
        with ledger.database.reading() as connection:
            row, record = alerts.find(connection, alert_id), alerts.record(connection, alert_id)
            if not row or not record:
                raise NotFoundError("There is no such alert.")
            return json_response(AlertHistory(history.of_alert(connection, alert_id, row.assessment), record))

    @routes.post("/{alert_id}/acknowledge", responses=changed)
    def acknowledge(alert_id: Id) -> Response:
        """Quiet it until the patient gets worse."""
        return json_response(set_status(ledger, alert_id, "acknowledged", clock()))

    @routes.post("/{alert_id}/snooze", openapi_extra={"requestBody": json_body(Snooze)}, responses=changed)
    async def snooze(alert_id: Id, request: Request) -> Response:
        """Quiet it for a while, or until the patient gets worse."""
        until = clock() + (await read_message(request, Snooze)).minutes * MINUTE
        return json_response(await asyncio.to_thread(set_status, ledger, alert_id, "snoozed", clock(), until=until))

    @routes.post("/{alert_id}/override", openapi_extra={"requestBody": json_body(Override)}, responses=changed)
    async def override(alert_id: Id, request: Request) -> Response:
        """Dismiss it, with a reason. `comfort-care` silences the patient's alerts until this one is reopened."""
        reason = (await read_message(request, Override)).reason
        return json_response(
            await asyncio.to_thread(set_status, ledger, alert_id, "overridden", clock(), reason=reason)
        )

    @routes.post("/{alert_id}/reopen", responses=changed)
    def reopen(alert_id: Id) -> Response:
        """Undo an acknowledgement, a snooze or an override."""
        return json_response(set_status(ledger, alert_id, "open", clock()))

    return routes
