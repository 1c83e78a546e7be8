"""What every hook about one patient shares: the access check, the chart, silent mode, feedback and the audit entry."""

import asyncio
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import ClassVar, NamedTuple

from fastapi import Request, Response
from msgspec.structs import replace
from sqlalchemy import Connection

from app.access.caller import Caller
from app.access.routes import audit_only, caller_of, check_access
from app.api.ehr_clients import EhrClients
from app.api.hooks.prefetch import ParsedRequest, prefetch_templates, read_prefetch
from app.cache.provider import ChartProvider, HookSource, ProvidedChart, add_gaps_for_missing
from app.cards.card import failure_card, shaped_for
from app.chart.chart import Chart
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
from cds_hooks.router import Handler

LONGEST_ID = 256
LONGEST_READ_AT_ONCE = 2**22  # bytes; a longer prefetch would be too long a pause for the event loop


class HookDependencies(NamedTuple):
    """The parts of the running service that a hook uses."""

    site: Site
    ehr_clients: EhrClients
    provider: ChartProvider
    ledger: Ledger
    database: NonBlockingDatabase
    clock: Callable[[], float]
    no_auth: bool


class HookCall(NamedTuple):
    """One call of a hook, and whom it is about."""

    request: HookRequest
    http: Request
    source: str  # a patient is (source, id)
    patient_id: str
    user: str | None


class HookPatient(NamedTuple):
    """What a hook knows of its patient."""

    chart: Chart
    alerts: PatientAlerts  # empty unless access is confirmed
    unit: str | None
    access_confirmed: bool  # False if the EHR has not shown the patient to the user's token: then store nothing
    stored_as_of: float | None  # when our copy was last read, if it has had to stand in for the EHR


class PatientHook(Handler):
    """A hook whose context has a `patientId`. A subclass sets the four names below and implements `cards_for`."""

    hook: ClassVar[str]
    service_id: ClassVar[str]
    title: ClassVar[str]
    description: ClassVar[str]

    request_type = ParsedRequest

    def __init__(self, dependencies: HookDependencies) -> None:
        self.site, self.ledger, self.clock = dependencies.site, dependencies.ledger, dependencies.clock
        self._ehr_clients, self._provider = dependencies.ehr_clients, dependencies.provider
        self._database, self._no_auth = dependencies.database, dependencies.no_auth
        self.service = Service(
            hook=self.hook,
            id=self.service_id,
            title=self.title,
            description=self.description,
            prefetch=prefetch_templates(self.site),
            usage_requirements="Not a cleared medical device. Validate it on local patients before clinical use.",
        )

    @abstractmethod
    def cards_for(self, call: HookCall, patient: HookPatient) -> list[Card]:
        """Return the patient's cards. This runs in a thread, and in silent mode too, where they are then dropped."""

    async def cards(self, request: HookRequest, http: Request) -> list[Card]:
        """Return the cards for a call, by its deadline. A crash gives a card that says nothing was assessed."""
        call = HookCall(request, http, self._source_of(request, caller_of(http)), _patient_id(request), _user(request))
        http.state.user = call.user
        check_access(http, call.source, call.patient_id)
        began, alerts = asyncio.get_running_loop().time(), PatientAlerts()
        try:
            alerts, head = await self._read_store(call)
            provided = await self._fetch_chart(call, head, began)
            cards = await asyncio.to_thread(self._cards_to_show, call, provided, alerts)
        except CdsHooksError:
            raise
        except PatientNotFoundError as error:
            raise MissingDataError(str(error)) from None
        except Exception as error:
            log_crash(error)
            return [] if self.ledger.is_silent(alerts.unit) else [self.fit_to_ehr(call, failure_card())]
        audit_only(http, AuditEvent(call.source, call.patient_id, named=bool(cards and provided.access_confirmed)))
        return cards

    def fallback_response(self) -> Response:
        """Return a card that says nothing was assessed, for a call that could not be read or authenticated."""
        return json_response(HookResponse(cards=[] if self.ledger.is_silent(None) else [failure_card()]))

    async def take_feedback(self, batch: list[Feedback]) -> None:
        """Store what clinicians did with cards, after any of those cards that are still waiting to be stored."""
        await self._database.flush()
        await asyncio.to_thread(take_feedback, self.ledger, batch, self.clock())

    def _source_of(self, request: HookRequest, caller: Caller) -> str:
        """Return the server that a call names; or `fhir_url`, if it names none and can mean no other."""
        try:
            return str(base_url(request.fhir_server or ""))
        except ConfigurationError:
            possible = caller.sources or self._ehr_clients.configured
            unnamed = not (request.fhir_server or "").strip()
            return self.site.source if unnamed and possible == {self.site.source} else caller.own_source

    async def _read_store(self, call: HookCall) -> tuple[PatientAlerts, charts.Head | None]:
        """Return the patient's alerts and the head of our copy of their chart, or what is known without the store."""
        is_ours = call.source == self.site.source

        def read(connection: Connection) -> tuple[PatientAlerts, charts.Head | None]:
            head = charts.head_if_polled(connection, call.source, call.patient_id) if is_ours else None
            return self.ledger.patient_alerts(connection, call.source, call.patient_id), head

        try:
            return await self._database.read(read)
        except StoreUnreachableError:
            head = self._provider.copies.last_head(call.patient_id) if is_ours else None
            return PatientAlerts(unit=head.unit if head else None), head

    async def _fetch_chart(self, call: HookCall, head: charts.Head | None, began: float) -> ProvidedChart:
        """Return as much of the chart as can be had in time. Raises MissingDataError if Observations cannot be."""
        request, profile = call.request, self.site.profile_for(call.source)
        is_short = int(call.http.headers.get("content-length", LONGEST_READ_AT_ONCE)) < LONGEST_READ_AT_ONCE
        read = partial(read_prefetch, request, profile)
        prefetched = read() if is_short and isinstance(request, ParsedRequest) else await asyncio.to_thread(read)

        token = request.fhir_authorization.access_token if request.fhir_authorization else None
        # A user's token goes only to a server that came with it.
        client = self._ehr_clients.client(call.source if head and not token else request.fhir_server, token)
        if client is None:
            lacking = prefetched.lacking(searchable(self.site.parts, profile), call.patient_id)
            if "Observation" in lacking:
                reason = "fhirServer is not a configured origin" if request.fhir_server else "there is no fhirServer"
                raise MissingDataError(f"The patient's Observations were not prefetched, and {reason}.")
            add_gaps_for_missing(prefetched, lacking)

        source = HookSource(prefetched, client, head, has_user_token=token is not None)
        return await self._provider.for_hook(call.patient_id, source, began)

    def _cards_to_show(self, call: HookCall, provided: ProvidedChart, alerts: PatientAlerts) -> list[Card]:
        chart, confirmed = provided.read(), provided.access_confirmed
        unit = alerts.unit or self.site.charted_unit(chart, self.clock())
        patient = HookPatient(chart, alerts if confirmed else PatientAlerts(), unit, confirmed, provided.stored_as_of)
        cards = self.cards_for(call, patient)
        return [] if self.ledger.is_silent(unit) else cards

    def fit_to_ehr(self, call: HookCall, card: Card) -> Card:
        """Return the card in the form that the calling EHR accepts, with a link to the patient's page."""
        links = self._links(call.http, call.source, call.patient_id)
        return shaped_for(self.site.profile_for(call.source), replace(card, links=links))

    def _links(self, http: Request, source: str, patient_id: str) -> list[Link]:
        """Return a link to the patient's page, if the clinician has a way to sign in to it."""
        settings, label = self.site.settings, "Trends and evidence"
        if settings.smart_client_id and self._ehr_clients.client(source):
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
