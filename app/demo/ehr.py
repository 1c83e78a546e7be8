"""A stand-in for the EHR's screen. It calls the real hook, shows the card, and sends the real feedback."""

import asyncio
from typing import Any
from uuid import uuid4

import httpx
import msgspec
from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from app.access.routes import audit_access, needs
from app.chart.time import iso
from app.errors import InputError
from app.links import with_query
from app.polling.status import Bed, census_status
from app.site import Site
from app.web.rendering import PageRenderer, read_form
from cds_hooks import HookResponse

HOOK = "/cds-services/sepsis-risk"


class CardReply(msgspec.Struct, forbid_unknown_fields=True):
    """What the clinician pressed on a card."""

    patient: str
    card: str
    suggestion: str | None = None
    reason: str | None = None


class ClockSetting(msgspec.Struct, forbid_unknown_fields=True):
    """Whether the simulated clock is to stop."""

    paused: bool


def ehr_router(pages: PageRenderer, site: Site) -> APIRouter:
    """Return the routes of the simulated EHR, and of the demo's clock."""
    clock = pages.clock
    routes = pages.router(prefix="/ehr", dependencies=[needs("clinician")])

    def census() -> list[Bed]:
        with site.database.reading() as connection:
            return census_status(connection, site.settings, clock()).patients

    @routes.get("")
    async def chart(request: Request, patient: str | None = None) -> Response:
        beds = await asyncio.to_thread(census)
        if patient is None and beds:  # name one, so that a refresh does not jump to whoever is sickest
            return RedirectResponse(with_query("/ehr", patient=beds[0].patient_id), 303)
        audit_access(request, site.source, *(bed.patient_id for bed in beds))
        chosen, cards = next((bed for bed in beds if bed.patient_id == patient), None), []
        if chosen:
            context = {"userId": "Practitioner/you", "patientId": patient}
            call = {"hook": "patient-view", "hookInstance": str(uuid4()), "context": context, "fhirServer": site.source}
            cards = msgspec.json.decode(await _post(request, HOOK, call), type=HookResponse).cards
        in_order = sorted(beds, key=lambda bed: bed.place or "")
        return pages.render(request, "ehr.html", beds=in_order, chosen=chosen, cards=cards)

    @routes.post("/feedback")
    async def feedback(request: Request) -> Response:
        reply = await read_form(request, CardReply)
        outcome: dict[str, Any] = {"outcome": "overridden", "overrideReason": {"reason": {"code": reply.reason}}}
        if reply.suggestion:
            outcome = {"outcome": "accepted", "acceptedSuggestions": [{"id": reply.suggestion}]}
        entry = {"card": reply.card, "outcomeTimestamp": iso(clock()), **outcome}
        await _post(request, f"{HOOK}/feedback", {"feedback": [entry]})
        return RedirectResponse(with_query("/ehr", patient=reply.patient), 303)

    @routes.post("/clock")
    async def set_clock(request: Request) -> Response:
        request.app.state.simulation.paused = (await read_form(request, ClockSetting)).paused
        return RedirectResponse("/", 303)

    return routes


async def _post(request: Request, path: str, body: dict[str, Any]) -> bytes:
    """Post to the service itself, through its guard, without a socket."""
    async with httpx.AsyncClient(transport=httpx.ASGITransport(request.app), base_url=str(request.base_url)) as http:
        response = await http.post(path, json=body)
    if not response.is_success:
        raise InputError(f"The service answered the simulated EHR with {response.status_code}.")
    return response.content
