"""Alerts over REST: listing them, and answering them."""

import asyncio
from collections.abc import Callable
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from msgspec import Meta, Struct

from app.access.routes import audit_alert_access, caller_of, needs
from app.api.patients import History, resolve_source
from app.chart.time import MINUTE, to_datetime
from app.delivery.answers import LONGEST_COMMENT, answer_alert
from app.delivery.ledger import Ledger
from app.errors import NotFoundError
from app.http_common.parameters import Filter, Id, Limit
from app.site import Site
from app.store import alerts, history
from app.store.alerts import AlertRecord
from app.store.answers import Action, Answer
from cds_hooks import json_body, json_response, read_message


class Remark(Struct, kw_only=True):
    """The optional fields of any answer to an alert."""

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


class AlertHistory(History):
    """One alert, with its history."""

    alert: AlertRecord


MESSAGES = (Remark, Snooze, Override, Alerts, AlertHistory)


def alerts_router(site: Site, ledger: Ledger, clock: Callable[[], float]) -> APIRouter:
    """Return the routes that list alerts and record clinicians' answers."""
    routes = APIRouter(prefix="/v1/alerts", tags=["Alerts"], dependencies=[needs("clinician")])
    returns_alert: dict[int | str, dict[str, object]] = {200: json_body(AlertRecord)}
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
        """List active alerts, newest first; with `closed`, all. For the next page, pass the last id as `before`."""
        with ledger.database.reading() as connection:
            only_patient = caller_of(request).patient
            if patient is not None:
                if (resolved := resolve_source(site, connection, request, patient, source)) is None:
                    return json_response(Alerts([]))
                only_patient = resolved, patient
            found = alerts.listed(connection, closed_too=closed, patient=only_patient, before=before, limit=limit)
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

    @routes.post("/{alert_id}/acknowledge", openapi_extra=optional_remark, responses=returns_alert)
    async def acknowledge(alert_id: Id, request: Request) -> Response:
        """Quiet the alert until the patient gets worse."""
        return await answer(request, alert_id, "acknowledge", await read_message(request, Remark))

    @routes.post("/{alert_id}/snooze", openapi_extra={"requestBody": json_body(Snooze)}, responses=returns_alert)
    async def snooze(alert_id: Id, request: Request) -> Response:
        """Quiet the alert for a while, or until the patient gets worse."""
        message = await read_message(request, Snooze)
        return await answer(request, alert_id, "snooze", message, until=to_datetime(clock() + message.minutes * MINUTE))

    @routes.post("/{alert_id}/override", openapi_extra={"requestBody": json_body(Override)}, responses=returns_alert)
    async def override(alert_id: Id, request: Request) -> Response:
        """Dismiss the alert, with a reason. `comfort-care` silences the patient's alerts until it is reopened."""
        message = await read_message(request, Override)
        return await answer(request, alert_id, "override", message, reason=message.reason)

    @routes.post("/{alert_id}/reopen", openapi_extra=optional_remark, responses=returns_alert)
    async def reopen(alert_id: Id, request: Request) -> Response:
        """Undo an acknowledgement, a snooze or an override. The history keeps both."""
        return await answer(request, alert_id, "reopen", await read_message(request, Remark))

    return routes
