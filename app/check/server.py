"""Reads a bounded sample of patients from a FHIR server. It never writes."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import httpx

from app.chart.chart import Chart, Patient
from app.chart.stays import earliest_relevant
from app.chart.time import DAY, iso
from app.check.page_client import PageClient
from app.check.probes import Probes
from app.check.sample import SiteSample
from app.errors import FhirServerError, InputError, PatientNotFoundError
from app.plural import plural
from app.site import Site
from app.sources.fhir import resources as fhir
from app.sources.fhir.client.requests import Query, connection_pool
from app.sources.fhir.read.elements import target
from app.sources.fhir.read.reader import read_encounters
from app.sources.fhir.read.record import PatientRecord, Records
from app.sources.fhir.search.fetch import ChartFetch
from app.sources.fhir.search.searches import date_range
from app.sources.server import BATCH_TIMEOUT
from app.terminology.lookup import Terminology

DEFAULT_PATIENTS = 30
RECENT = 90 * DAY
MAX_PAGES = 5  # of each search for patients
ENCOUNTERS_PER_PATIENT, LARGEST_PAGE = 4, 1000  # for the size of those pages
CATEGORIES = ("vital-signs", "laboratory", "survey", "exam", "procedure", "therapy", "LDA")
_PATIENT_AND_ENCOUNTER = {"Patient", "Encounter"}
_TOKEN_HELP = "Set SEPSIS_CDS_FHIR_URL to this address, and SEPSIS_CDS_FHIR_CLIENT_ID or SEPSIS_CDS_FHIR_TOKEN."


class _ObservationSearches(NamedTuple):
    """The searches that together bring all of a patient's Observations from one server."""

    queries: list[Query]  # one that is empty, unless the server demands a category
    take_dates: bool


def sample_server(
    url: str,
    site: Site,
    limit: int | None = None,
    ids: Sequence[str] = (),
    transport: httpx.AsyncBaseTransport | None = None,
) -> SiteSample:
    """Read the named patients, or up to `limit` recent ones, and test which searches the server supports."""

    async def run() -> SiteSample:
        endpoint = site.endpoint(url)
        has_token = bool(endpoint.credentials)
        async with connection_pool(BATCH_TIMEOUT, transport) as http:
            client = PageClient(http, endpoint, concurrency=4)
            await _require_reachable(client)
            chosen = dict.fromkeys(ids, "named") or await _choose(client, limit or DEFAULT_PATIENTS, has_token)
            searches = await _observation_searches(client, next(iter(chosen)))
            records, issues = await _read(client, site, list(chosen), searches, has_token)
            origins = Counter(chosen[record.id] for record in records)
            access = "the token was accepted" if has_token else "it gives patient data without a token"
            return SiteSample(
                ", ".join(f"{count:,} {origin}" for origin, count in origins.items()),
                records,
                connection=f"connected; {access}",
                searches=await Probes(client, records, needs_code=any(searches.queries)).run(),
                profile=client.profile,
                issues=issues,
            )

    return asyncio.run(run())


async def _require_reachable(client: PageClient) -> None:
    try:
        await client.ping()
    except FhirServerError as error:
        if error.status is None:  # any status at all shows that something is there
            raise FhirServerError(
                f"No FHIR server answers at {client.base}: {error}. Check the address, the network and the certificate."
            ) from None


async def _choose(client: PageClient, limit: int, has_token: bool) -> dict[str, str]:
    """Return patient ids, each with how it was found. Recent ICU patients are preferred."""
    recent, newest = ("date", f"ge{iso(time.time() - RECENT)}"), ("_sort", "-date")
    searches: list[tuple[str, str, Query]] = [
        ("from recent ICU encounters", "Encounter", [("class", "ACUTE"), recent, newest]),
        ("from recent inpatient encounters", "Encounter", [("class", "IMP"), recent, newest]),
        ("from older hospital encounters", "Encounter", [("class", "ACUTE"), newest]),
        ("from older hospital encounters", "Encounter", [("class", "IMP"), newest]),
        ("from encounters of any kind", "Encounter", []),
        ("from the list of patients", "Patient", []),
    ]
    chosen: dict[str, str] = {}
    errors = []
    for origin, resource_type, query in searches:
        if len(chosen) >= limit:
            break
        try:
            for patient_id in await _patients_found(client, resource_type, query, limit):
                chosen.setdefault(patient_id, origin)
        except FhirServerError as error:
            errors.append(error)
    if chosen:
        return dict(list(chosen.items())[:limit])
    if not errors:
        raise InputError(f"{client.base} answers, but shows no patients. Load some, or name a few with --patient ID.")
    raise _with_advice(client, errors[-1], has_token, "would not list its patients")


async def _patients_found(client: PageClient, resource_type: str, query: Query, limit: int) -> list[str]:
    """Return the patients that a search finds, without `_sort` if the server refuses that."""
    try:
        page: fhir.Bundle | None = await client.page(
            resource_type, query, min(ENCOUNTERS_PER_PATIENT * limit, LARGEST_PAGE)
        )
    except FhirServerError as error:
        unsorted = [(name, value) for name, value in query if name != "_sort"]
        if error.status != 400 or unsorted == query:
            raise
        return await _patients_found(client, resource_type, unsorted, limit)
    wanted = dict(query).get("class")
    ids: dict[str, None] = {}
    with suppress(FhirServerError):  # a later page that fails costs only its own patients
        for _ in range(MAX_PAGES):
            if page is None:
                break
            ids |= dict.fromkeys(filter(None, (_patient_of(entry.resource, wanted) for entry in page.entry)))
            page = await client.page_after(page) if len(ids) < limit else None
    return list(ids)


def _patient_of(resource: fhir.AnyResource | None, wanted_class: str | None) -> str | None:
    """Return the id of a Patient, or of the subject of an Encounter of the wanted class."""
    if isinstance(resource, fhir.Encounter) and wanted_class in (None, resource.class_ and resource.class_.code):
        resource_type, _, patient_id = target(resource.subject).partition("/")
        return patient_id if resource_type == "Patient" else None
    return str(resource.id) if isinstance(resource, fhir.Patient) and resource.id else None


def _with_advice(client: PageClient, error: FhirServerError, has_token: bool, what: str) -> FhirServerError:
    advice = "Check that this is the FHIR base URL. If it is, name a few recent ICU patients with --patient ID."
    if error.status in (401, 403):
        refused = "It did not accept the token: it may have expired, or lack a read scope."
        advice = refused if has_token else f"No token was sent. {_TOKEN_HELP}"
    if error.status == 403:
        advice += " If only listing patients is forbidden, name a few with --patient ID."
    return FhirServerError(f"{client.base} {what}: {error}. {advice}", error.status)


async def _read(
    client: PageClient, site: Site, ids: list[str], searches: _ObservationSearches, has_token: bool
) -> tuple[list[PatientRecord], set[fhir.Issue]]:
    """Return the patients' records, and the warnings that came with them."""
    records, failures, issues = [], [], set()
    for patient_id in ids:
        found = Records()
        fetch = ChartFetch(client, site.terminology, patient_id, found)
        try:
            await fetch.run(None, _PATIENT_AND_ENCOUNTER.intersection(site.parts))
        except PatientNotFoundError:
            continue
        at, since = _last_admission(found.of(patient_id), site.terminology) if searches.take_dates else (None, None)
        # The service asks for the codes that it knows. A check needs the others too.
        window: Query = [] if since is None else _since(since, client)
        await asyncio.gather(*(fetch.search("Observation", [*query, *window]) for query in searches.queries))
        await fetch.run(at, set(site.parts) - _PATIENT_AND_ENCOUNTER - {"Observation"})
        if patient_id in found.patient_ids():
            records.append(found.of(patient_id))
        failures += fetch.failures
        issues |= found.warnings
    if records:
        return records, issues
    if failures:
        raise _with_advice(client, failures[0], has_token, "gave no patient's chart")
    raise PatientNotFoundError(f"{client.base} has none of the {plural(len(ids), 'patient')} asked for.")


async def _observation_searches(client: PageClient, patient: str) -> _ObservationSearches:
    """Find out, by trying them on one patient, which searches for Observations the server accepts."""

    async def accepts(*query: tuple[str, str]) -> bool:
        try:
            await client.page("Observation", [("patient", patient), *query], count=1)
        except FhirServerError:
            return False
        return True

    queries: list[Query] = [[]]
    if not await accepts():
        queries = [[("category", name)] for name in CATEGORIES if await accepts(("category", name))] or queries
    return _ObservationSearches(queries, take_dates=await accepts(*queries[0], *_since(time.time(), client)))


def _since(start: float, client: PageClient) -> Query:
    return date_range("date", "Observation", start, None, client.profile)


def _last_admission(record: PatientRecord, terminology: Terminology) -> tuple[float | None, float | None]:
    """Return when the last ICU stay (or else the last admission) began, and the time to read from.

    Earlier encounters are removed from the record.
    """
    encounters, _ = read_encounters(record, terminology)
    if not encounters:
        return None, None
    at = max(encounters, key=lambda encounter: (encounter.kind == "icu", encounter.start)).start
    since = earliest_relevant(Chart(Patient(record.id), encounters), at)
    for earlier in (encounter for encounter in encounters if encounter.end < since):
        del record.resources[fhir.Encounter][earlier.id]  # unread, it would pass for a stay with no charting
    return at, since
