"""The `sepsis-risk` CDS service."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from fastapi import Request, Response
from msgspec.structs import replace
from sqlalchemy import Connection

from app.access.caller import Caller
from app.access.routes import audit_only, caller_of, check_access
from app.api.ehr import Ehrs
from app.api.prefetch import ParsedRequest, prefetch_templates, read_prefetch
from app.assessment.assess import assess
from app.cache.provider import ChartProvider, HookSource, Provided, note_what_is_lacking
from app.cards.card import failure_card, shaped_for
from app.cards.phrases import ago
from app.chart.time import HOUR, MINUTE
from app.delivery.answers import take_feedback
from app.delivery.ledger import Ledger, PatientAlerts
from app.errors import ConfigurationError, PatientNotFoundError, StoreUnreachableError
from app.links import patient_page
from app.logs import log_crash
from app.site import Site
from app.sources.fhir.client.endpoint import base_url
from app.sources.fhir.search.prefetched import searchable
from app.store import charts
from app.store.audit import AuditEvent
from app.store.nonblocking import NonBlockingDatabase
from cds_hooks import (
    BadRequestError,
    Card,
    CdsHooksError,
    Feedback,
    HookRequest,
    HookResponse,
    Link,
    MissingDataError,
    Service,
    json_response,
)

LONGEST_ID = 256
LONGEST_READ_AT_ONCE = 2**22  # bytes; a longer prefetch would be too long a pause for the event loop
BYTES_A_MEASUREMENT, BYTES_AN_ASSESSMENT = 32, 2**16  # of memory, about


@dataclass(frozen=True)
class _Call:
    message: HookRequest
    http: Request
    source: str  # a patient is (source, id)
    patient_id: str


class SepsisRisk:
    """The handler of `patient-view`. It answers by its deadline, and leaves the recording to catch up."""

    parsed = ParsedRequest

    def __init__(
        self,
        site: Site,
        ehrs: Ehrs,
        provider: ChartProvider,
        ledger: Ledger,
        database: NonBlockingDatabase,
        clock: Callable[[], float],
        *,
        no_auth: bool,
    ) -> None:
        self._site, self._ehrs, self._provider, self._ledger = site, ehrs, provider, ledger
        self._database, self._clock, self._no_auth = database, clock, no_auth
        self.service = Service(
            hook="patient-view",
            id="sepsis-risk",
            title="Sepsis and septic shock",
            description="Whether an ICU patient meets sepsis or shock criteria or is heading there, with the evidence.",
            prefetch=prefetch_templates(site),
            usage_requirements="Not a cleared medical device. Validate it on local patients before clinical use.",
        )

    async def __call__(self, request: HookRequest, http: Request) -> list[Card]:
        """Return the patient's card, if they have one."""
        call = _Call(request, http, self._source_meant(request, caller_of(http)), _patient_id(request))
        http.state.user = _user(request)
        check_access(http, call.source, call.patient_id)
        began, standing = asyncio.get_running_loop().time(), PatientAlerts()
        try:
            standing, head = await self._stored(call)
            provided = await self._chart(call, head, began)
            card = await asyncio.to_thread(self._card, call, provided, standing)
        except CdsHooksError:
            raise
        except PatientNotFoundError as error:
            raise MissingDataError(str(error)) from None
        except Exception as error:
            log_crash(error)
            return [] if self._ledger.is_silent(standing.unit) else [self._fitted(call, failure_card())]
        audit_only(http, AuditEvent(call.source, call.patient_id, named=bool(card and provided.shown_to_caller)))
        return [card] if card else []

    def failure(self) -> Response:
        """Return the answer to a call that could not be looked at."""
        return json_response(HookResponse(cards=[] if self._ledger.is_silent(None) else [failure_card()]))

    async def take_feedback(self, batch: list[Feedback]) -> None:
        """Store what clinicians did with cards, after any of those cards that are still waiting to be stored."""
        await self._database.flush()
        await asyncio.to_thread(take_feedback, self._ledger, batch, self._clock())

    def _source_meant(self, request: HookRequest, caller: Caller) -> str:
        """Return the server that a call names; or `fhir_url`, if it names none and can mean no other."""
        try:
            return str(base_url(request.fhir_server or ""))
        except ConfigurationError:
            possible = caller.sources or self._ehrs.configured
            unnamed = not (request.fhir_server or "").strip()
            return self._site.source if unnamed and possible == {self._site.source} else caller.own_source

    async def _chart(self, call: _Call, head: charts.Head | None, began: float) -> Provided:
        """Return the chart, as far as it can be had in time."""
        message = call.message
        profile = self._site.profile_for(call.source)
        is_short = int(call.http.headers.get("content-length", LONGEST_READ_AT_ONCE)) < LONGEST_READ_AT_ONCE
        read = partial(read_prefetch, message, profile)
        prefetched = read() if is_short and isinstance(message, ParsedRequest) else await asyncio.to_thread(read)

        token = message.fhir_authorization.access_token if message.fhir_authorization else None
        # A user's token goes only to a server that came with it.
        client = self._ehrs.client(call.source if head and not token else message.fhir_server, token)
        if client is None:
            lacking = prefetched.lacking(searchable(self._site.parts, profile), call.patient_id)
            if "Observation" in lacking:
                reason = "fhirServer is not a configured origin" if message.fhir_server else "there is no fhirServer"
                raise MissingDataError(f"The patient's Observations were not prefetched, and {reason}.")
            note_what_is_lacking(prefetched, lacking)

        source = HookSource(prefetched, client, head, as_caller=token is not None)
        return await self._provider.for_hook(call.patient_id, source, began)

    async def _stored(self, call: _Call) -> tuple[PatientAlerts, charts.Head | None]:
        """Return the patient's alerts and the head of our copy of their chart, or what is known without the store."""
        is_ours = call.source == self._site.source

        def read(connection: Connection) -> tuple[PatientAlerts, charts.Head | None]:
            head = charts.head_if_polled(connection, call.source, call.patient_id) if is_ours else None
            return self._ledger.patient_alerts(connection, call.source, call.patient_id), head

        try:
            return await self._database.read(read)
        except StoreUnreachableError:
            head = self._provider.copies.last_head(call.patient_id) if is_ours else None
            return PatientAlerts(unit=head.unit if head else None), head

    def _card(self, call: _Call, provided: Provided, standing: PatientAlerts) -> Card | None:
        """Assess, and leave the card to be recorded with the call's audit entry.

        If the EHR does not show the patient to the user's own token, our store neither tells nor learns. In silent
        mode the card is recorded as withheld, and is not returned.
        """
        chart = provided.read()
        unit = standing.unit or self._site.charted_unit(chart, self._clock())
        standing = standing if provided.shown_to_caller else PatientAlerts()
        reassess = partial(assess, chart, config=self._site.config_for(standing.unit))
        assessment = reassess(self._clock())
        card = self._ledger.card(standing, assessment, reassess, partial(self._fitted, call))
        if card and provided.stored_as_of is not None:
            age = _age(abs(self._clock() - provided.stored_as_of))
            card = replace(card, detail=f"{card.detail}\n\n*From the stored chart, last read in full {age}.*")
        if provided.shown_to_caller:
            source, state = call.source, call.http.state
            user = state.user
            record = self._ledger.record_shown
            state.writes.append(lambda connection: record(connection, source, assessment, reassess, user, card, unit))
            state.bytes_held = BYTES_AN_ASSESSMENT + BYTES_A_MEASUREMENT * len(chart.measurements.time)
        return None if self._ledger.is_silent(unit) else card

    def _fitted(self, call: _Call, card: Card) -> Card:
        """Return the card as this EHR gets it."""
        links = self._links(call.http, call.source, call.patient_id)
        return shaped_for(self._site.profile_for(call.source), replace(card, links=links))

    def _links(self, http: Request, source: str, patient_id: str) -> list[Link]:
        """Return a link to the patient's page, where the clinician could get in."""
        settings, label = self._site.settings, "Trends and evidence"
        if settings.smart_client_id and self._ehrs.client(source):
            return [Link(label=label, url=f"{settings.public_url}/launch", type="smart")]
        if settings.oidc_client_id or self._no_auth:
            home = settings.public_url or str(http.base_url).rstrip("/")
            return [Link(label=label, url=home + patient_page(source, patient_id), type="absolute")]
        return []


def _patient_id(request: HookRequest) -> str:
    given = request.context.get("patientId")
    if not (isinstance(given, str) and given.strip() and given.isprintable() and len(given) <= LONGEST_ID):
        raise BadRequestError("context.patientId is required.")
    return given.strip().removeprefix("Patient/")


def _user(request: HookRequest) -> str | None:
    user = request.context.get("userId")
    return user[:LONGEST_ID] if isinstance(user, str) and user.isprintable() else None


def _age(seconds: float) -> str:
    return f"{seconds:.0f} s ago" if seconds < MINUTE else ago(seconds / HOUR)
