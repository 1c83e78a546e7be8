"""The prefetch templates that discovery offers, and reading the prefetch that a call brings."""

from msgspec import Raw

from app.site import Site
from app.sources.fhir.limits import LimitError
from app.sources.fhir.profiles import Profile
from app.sources.fhir.read.record import Records
from app.sources.fhir.resources import AnyResource
from app.sources.fhir.search.prefetched import Prefetched, searchable, templates
from cds_hooks import HookRequest, TooLargeError

# Prefetch key -> resource type.
KEYS = {
    "patient": "Patient",
    "encounters": "Encounter",
    "observations": "Observation",
    "medicationAdministrations": "MedicationAdministration",
    "medicationRequests": "MedicationRequest",
    "procedures": "Procedure",
    "serviceRequests": "ServiceRequest",
    "specimens": "Specimen",
    "diagnosticReports": "DiagnosticReport",
    "medicationDispenses": "MedicationDispense",
    "medicationStatements": "MedicationStatement",
    "conditions": "Condition",
}


class ParsedRequest(HookRequest, frozen=True, kw_only=True):
    """A call whose prefetch is all FHIR that we can parse, as most are."""

    prefetch: dict[str, AnyResource | None] | None = None  # type: ignore[assignment]


def prefetch_templates(site: Site) -> dict[str, str]:
    """Return the queries that discovery offers, by key."""
    kinds = searchable(site.parts, site.profile)
    by_kind = (templates(key, kind, site.profile) for key, kind in KEYS.items() if kind in kinds)
    return {key: query for queries in by_kind for key, query in queries.items()}


def read_prefetch(request: HookRequest, profile: Profile) -> Prefetched:
    """Return a call's prefetch, with which parts of the chart it covers."""
    prefetched = Prefetched(Records(profile.outcomes))
    try:
        for key, value in (request.prefetch or {}).items():
            add = prefetched.add_text if isinstance(value, Raw) else prefetched.add
            add(value, KEYS.get(key))
    except LimitError as error:
        raise TooLargeError(str(error)) from None
    return prefetched
