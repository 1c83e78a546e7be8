"""Turns a check's findings into a list of next steps, the most pressing first."""

from collections.abc import Iterator

from app.chart.doubts import Reason
from app.check.proposal import counted
from app.check.results import CheckResult, Coverage
from app.site import OPTIONAL_PARTS
from app.sources.fhir.search.parts import EXTRA_PARTS
from app.terminology.catalog import MEASUREMENTS

# What the definitions cannot do without; any one of a group will do.
ESSENTIAL = {
    "heart rate": ("heart_rate",),
    "blood pressure": ("map", "sbp"),
    "PaO2": ("pao2", "pf_ratio"),
    "FiO2": ("fio2", "pf_ratio"),
    "platelets": ("platelets",),
    "bilirubin": ("bilirubin",),
    "creatinine": ("creatinine",),
    "urine output": ("urine", "urine_24h"),
    "GCS": ("gcs", "gcs_motor"),
    "lactate": ("lactate",),
    "cultures": ("culture",),
    "antibiotics": ("antibiotic",),
    "vasopressors": ("vasopressor",),
}
_REMEDIES = {
    Reason.NO_TIME_ZONE: "Set `timezone` to the hospital's, such as America/Chicago: some times come without a zone.",
    Reason.FUTURE_TIME: "Compare the EHR's clock and time zone with this machine's: some times are in the future.",
    Reason.UNKNOWN_DRUG: "Ask for a name, or an RxNorm or ATC code, with every drug. Or map them in an overlay.",
    Reason.UNKNOWN_CODE: "Map the unknown codes that are named like a concept, or `ignore` them, in an overlay.",
}
_CENSUS_SEARCHES = ("Encounter by location", "List")
_OPTIONAL_SEARCHES = ("_include", "_lastUpdated", "POST search", *_CENSUS_SEARCHES)


def next_steps(result: CheckResult, *, has_codes: bool) -> list[str]:
    """Return the steps that the result calls for, the most pressing first."""
    if not has_codes:
        return ["These are research records, with no codes to map. Use them with `train`, `evaluate` or `timeline`."]
    best = result.coverage_with_draft or result.coverage
    steps = [*_profile(result), *_searches(result), *_draft(result), *_data(result, best)]
    return steps or ["Nothing needs fixing. Try `sepsis-cds assess SOURCE --patient ID` on a patient whom you know."]


def _profile(result: CheckResult) -> Iterator[str]:
    if name := result.better_profile:
        yield (
            f'This looks like {name.title()}. Unless it is a copy in another server, set fhir_profile = "{name}": '
            f"see docs/ehr/{name}.md."
        )


def _searches(result: CheckResult) -> Iterator[str]:
    if codes := sorted({warning.code for warning in result.warnings if warning.leaves_a_gap}):
        yield (
            f"The server withholds data ({', '.join(codes)}). Register the API that each warning names or, if it holds "
            "nothing that we read, say so under [outcomes] in a profile: see docs/ehr/hapi.md."
        )
    searches = [it for it in result.searches if it.name.split()[0] not in (*result.unsearched, *EXTRA_PARTS)]
    broken = [it.name for it in searches if it.outcome in ("refused", "failed")]
    if needed := [name for name in broken if name not in _OPTIONAL_SEARCHES]:
        yield f"Ask the server's administrator to allow these, or charts will be incomplete: {', '.join(needed)}."
    if lacking := [kind for kind in OPTIONAL_PARTS if f"{kind} by patient" in broken]:
        yield f"If the server has no {' or '.join(lacking)} at all, say so in the `fhir_lacks` setting."
    if ignored := [it.name for it in searches if it.outcome == "ignored" and it.name not in _OPTIONAL_SEARCHES]:
        yield f"Expect slow answers: the server ignores {', '.join(ignored)}, so we must filter what it sends."
    if searches and not any(it.outcome == "honoured" for it in searches if it.name in _CENSUS_SEARCHES):
        yield "To watch a whole unit, ask for Encounter search by location or for a List of its patients."


def _draft(result: CheckResult) -> Iterator[str]:
    if result.draft and (result.coverage_with_draft or any(it.verdict == "doubtful" for it in result.unrecognised)):
        yield (
            f"Review {result.draft} with someone who knows the flowsheets. Then add it to the `overlays` setting "
            "(or SEPSIS_CDS_OVERLAYS) and run this check again."
        )


def _data(result: CheckResult, best: Coverage) -> Iterator[str]:
    if missing := [name for name, group in ESSENTIAL.items() if not any(map(best.patients_with, group))]:
        yield (
            f"Find out where these are charted, since no sampled patient has them: {', '.join(missing)}. "
            "Add their codes to an overlay; --json lists every frequent code that we do not recognise."
        )
    uncoded = (it.concept for it in result.unrecognised if it.verdict == "doubtful" and not it.code)
    if nameless := [it for it in dict.fromkeys(uncoded) if it in MEASUREMENTS]:
        yield f"Ask for a code and system on the rows for {', '.join(nameless)}: a name alone cannot be mapped."
    if result.wrong_units:
        names = ", ".join(dict.fromkeys(it.concept for it in result.wrong_units))
        yield f"Have the unit corrected at its source for: {names}. An overlay's `factor` can convert a whole code."
    if best.cultures.only_once_resulted > 0.1 * best.cultures.results:
        yield "Ask for culture orders (ServiceRequest) or specimens: without them sepsis is recognised days late."
    if best.infusions_without_dose:
        yield (
            f"Ask for the rate or concentration of vasopressors: {counted(best.infusions_without_dose, 'infusion')} "
            "had no usable dose, so SOFA counts the lowest."
        )
    if best.stays and not best.icu_stays:
        yield "If these patients were in intensive care, add your units' names under [names] intensive_care."
    affecting = {it.reason for it in best.doubts if it.stays_affected}
    yield from (remedy for reason, remedy in _REMEDIES.items() if reason in affecting)
    if best.gaps:
        yield 'Look into what could not be read: the service answers "cannot assess" while it is missing.'
