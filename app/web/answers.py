"""The routes that open an alert from a pager's link, and that answer it."""

import asyncio
from typing import Annotated, Literal, cast, get_args

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from msgspec import Meta, Struct

from app.access.caller import Caller
from app.access.routes import audit_alert_access, caller_of, needs
from app.alerts.state import OVERRIDE_REASONS
from app.chart.time import HOUR, to_datetime
from app.delivery.answers import LONGEST_COMMENT, answer_alert
from app.delivery.ledger import Ledger
from app.errors import InputError, NotFoundError
from app.links import patient_page, with_query
from app.store import alerts
from app.store.answers import Action, Answer
from app.web.rendering import PageRenderer, read_form

SNOOZE_FOR = HOUR


class AnswerForm(Struct, forbid_unknown_fields=True):
    """What a page sends when a button is pressed."""

    answer: str  # acknowledge, snooze, reopen, or a reason to override
    comment: Annotated[str, Meta(max_length=2 * LONGEST_COMMENT)] | None = None  # a form sends a newline as CRLF
    seen: Annotated[int, Meta(ge=0)] | None = None  # how many answers the page showed
    # Where to go back to, in parts: a URL from a form could lead anywhere.
    back: Literal["board", "patient"] = "patient"
    unit: str = ""
    find: str = ""
    page: Annotated[int, Meta(ge=1)] = 1


def answers_router(pages: PageRenderer, ledger: Ledger) -> APIRouter:
    """Return the routes that lead to an alert and answer it."""
    routes = pages.router(prefix="/alerts")

    def audited_alert(request: Request, alert_id: str) -> alerts.AlertRecord:
        with ledger.database.reading() as connection:
            alert = alerts.record(connection, alert_id) if alert_id.isprintable() else None
        if alert is None:
            raise NotFoundError("There is no such alert. It may have been deleted, being too old.")
        if alert.patient_id and not caller_of(request).has_role("clinician"):
            raise HTTPException(403, "This needs the role clinician.")
        audit_alert_access(request, alert)
        return alert

    @routes.get("/{alert_id}", dependencies=[needs("clinician", "admin", "monitoring")])
    def open_alert(request: Request, alert_id: str) -> Response:
        alert = audited_alert(request, alert_id)
        if alert.patient_id is None:
            return pages.render(
                request, "fault.html", alert=alert, may_answer=caller_of(request).has_role("clinician", "admin")
            )
        return RedirectResponse(_page_of(alert, caller_of(request)), 303)

    @routes.post("/{alert_id}", dependencies=[needs("clinician", "admin")])
    async def answer(request: Request, alert_id: str) -> Response:
        form, caller = await read_form(request, AnswerForm), caller_of(request)
        alert = await asyncio.to_thread(audited_alert, request, alert_id)
        await asyncio.to_thread(answer_alert, ledger, alert_id, _answer_in(form, caller, pages.clock()), seen=form.seen)
        board = with_query("/", unit=form.unit, find=form.find, page=form.page > 1 and form.page, tab=caller.tab)
        return RedirectResponse(board if form.back == "board" else _page_of(alert, caller), 303)

    return routes


def _page_of(alert: alerts.AlertRecord, caller: Caller) -> str:
    if alert.source is None or alert.patient_id is None:
        return f"/alerts/{alert.id}"
    return with_query(patient_page(alert.source, alert.patient_id), tab=caller.tab)


def _answer_in(form: AnswerForm, caller: Caller, now: float) -> Answer:
    is_override = form.answer in OVERRIDE_REASONS
    if not is_override and (form.answer == "override" or form.answer not in get_args(Action)):
        raise InputError("That is not one of the ways to answer an alert.")
    return Answer(
        action="override" if is_override else cast(Action, form.answer),
        by=caller.known_as,
        actor=caller.name,
        at=to_datetime(now),
        reason=form.answer if is_override else None,
        comment=form.comment or None,
        until=to_datetime(now + SNOOZE_FOR) if form.answer == "snooze" else None,
    )
