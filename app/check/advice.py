"""Turns a check's findings into a list of next steps, the most pressing first."""

from collections.abc import Iterator

from app.chart.doubts import Reason
from app.check.results import CheckResult
from app.plural import plural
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
_TOLERABLE_LATE_CULTURES = 0.1  # the share that may appear only with their result
_CENSUS_SEARCHES = ("Encounter by location", "List")
_OPTIONAL_SEARCHES = ("_include", "_lastUpdated", "POST search", *_CENSUS_SEARCHES)


def next_steps(result: CheckResult, *, is_research: bool) -> list[str]:
    """Return the steps that the result calls for, the most pressing first."""
    if is_research:
        return ["These are research records, with no codes to map. Use them with `train`, `evaluate` or `timeline`."]
    steps = [*_profile_steps(result), *_search_steps(result), *_draft_steps(result), *_data_steps(result)]
    return steps or ["Nothing needs fixing. Try `sepsis-cds assess SOURCE --patient ID` on a patient whom you know."]


def _profile_steps(result: CheckResult) -> Iterator[str]:
    if name := result.better_profile:
        yield (
            f'This looks like {name.title()}. Unless it is a copy in another server, set fhir_profile = "{name}": '
            f"see docs/ehr/{name}.md."
        )


def _search_steps(result: CheckResult) -> Iterator[str]:
    if codes := sorted({warning.code for warning in result.warnings if warning.leaves_a_gap}):
        yield (
            f"The server withholds data ({', '.join(codes)}). Register the API that each warning names or, if it holds "
            "nothing that we read, say so under [outcomes] in a profile: see docs/ehr/hapi.md."
        )
    excused = (*result.unsearched, *EXTRA_PARTS)
    outcomes = {search.name: search.outcome for search in result.searches if search.name.split()[0] not in excused}
    broken = [name for name, outcome in outcomes.items() if outcome in ("refused", "failed")]
    if needed := [name for name in broken if name not in _OPTIONAL_SEARCHES]:
        yield f"Ask the server's administrator to allow these, or charts will be incomplete: {', '.join(needed)}."
    if lacking := [part for part in OPTIONAL_PARTS if f"{part} by patient" in broken]:
        yield f"If the server has no {' or '.join(lacking)} at all, say so in the `fhir_lacks` setting."
    if ignored := [
        name for name, outcome in outcomes.items() if outcome == "ignored" and name not in _OPTIONAL_SEARCHES
    ]:
        yield f"Expect slow answers: the server ignores {', '.join(ignored)}, so we must filter what it sends."
    if outcomes and not any(outcomes.get(name) == "honoured" for name in _CENSUS_SEARCHES):
        yield "To watch a whole unit, ask for Encounter search by location or for a List of its patients."


def _draft_steps(result: CheckResult) -> Iterator[str]:
    has_doubtful = any(code.verdict == "doubtful" for code in result.unrecognised)
    if result.draft and (result.coverage_with_draft or has_doubtful):
        yield (
            f"Review {result.draft} with someone who knows the flowsheets. Then add it to the `overlays` setting "
            "(or SEPSIS_CDS_OVERLAYS) and run this check again."
        )


def _data_steps(result: CheckResult) -> Iterator[str]:
    best = result.best_coverage
    if missing := [name for name, group in ESSENTIAL.items() if not any(map(best.patients_with, group))]:
        yield (
            f"Find out where these are charted, since no sampled patient has them: {', '.join(missing)}. "
            "Add their codes to an overlay; --json lists every frequent code that we do not recognise."
        )
    uncoded = (entry.concept for entry in result.unrecognised if entry.verdict == "doubtful" and not entry.code)
    if concepts := [concept for concept in dict.fromkeys(uncoded) if concept in MEASUREMENTS]:
        yield f"Ask for a code and system on the rows for {', '.join(concepts)}: a name alone cannot be mapped."
    if result.wrong_units:
        names = ", ".join(dict.fromkeys(problem.concept for problem in result.wrong_units))
        yield f"Have the unit corrected at its source for: {names}. An overlay's `factor` can convert a whole code."
    if best.cultures.only_once_resulted > _TOLERABLE_LATE_CULTURES * best.cultures.results:
        yield "Ask for culture orders (ServiceRequest) or specimens: without them sepsis is recognised days late."
    if best.infusions_without_dose:
        yield (
            f"Ask for the rate or concentration of vasopressors: {plural(best.infusions_without_dose, 'infusion')} "
            "had no usable dose, so SOFA counts the lowest."
        )
    if best.stays and not best.icu_stays:
        yield "If these patients were in intensive care, add your units' names under [names] intensive_care."
    affecting = {doubt.reason for doubt in best.doubts if doubt.stays_affected}
    yield from (remedy for reason, remedy in _REMEDIES.items() if reason in affecting)
    if best.gaps:
        yield 'Look into what could not be read: the service answers "cannot assess" while it is missing.'
