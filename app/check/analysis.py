"""Analyses a sample of patients, to produce the check's result and draft overlay."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

from app.check.code_usage import MANY_PATIENTS, CodeKind, CodeUsage
from app.check.coverage import coverage
from app.check.draft import DraftOverlay, draft_overlay
from app.check.results import CheckResult, UnitProblem, Unrecognised
from app.check.sample import SiteSample
from app.check.units import likely_unit, unit_problem, wrong_units
from app.check.wording import evidence, one_line
from app.site import Site
from app.terminology.catalog import MEASUREMENTS
from app.terminology.concepts import Code, Measurement
from app.terminology.lookup import Terminology

_LONGEST_CODE = 200  # characters of a code or its system that are shown


def analyse_sample(sample: SiteSample, site: Site) -> tuple[CheckResult, DraftOverlay]:
    """Return what a sample shows, and the overlay drafted from it."""
    draft = draft_overlay(sample.records, site.terminology)
    drafted = with_draft(site, draft)
    usages = draft.inventory.usages("observation")
    result = CheckResult(
        patients=len(sample.records) + len(sample.ready_charts),
        chosen=sample.chosen,
        connection=sample.connection,
        searches=sample.searches,
        coverage=coverage(sample, site.terminology, site.config),
        coverage_with_draft=coverage(sample, drafted, site.config) if draft.has_effect else None,
        unrecognised=list(_unrecognised(draft, site.terminology)),
        unknown_units=list(_unknown_units(usages, site.terminology)),
        wrong_units=[
            problem
            for usage, concept, code in _measured(usages, drafted)
            for problem in wrong_units(usage, concept, code, drafted)
        ],
    )
    if sample.profile:
        vendor = sample.vendor or sample.profile
        result.better_profile = vendor.name if vendor.fingerprints != sample.profile.fingerprints else None
        result.unsearched = sorted(vendor.lacks)
    return result, draft


def with_draft(site: Site, draft: DraftOverlay) -> Terminology:
    """Return the site's terminology with the draft added.

    The draft is loaded from a real file, so that the result shows what the analyst will get.
    """
    with TemporaryDirectory() as folder:
        path = Path(folder) / "draft.toml"
        path.write_text(draft.toml(), "utf-8")
        return Site(site.settings.model_copy(update={"overlays": [*site.settings.overlays, str(path)]})).terminology


def _measured(usages: list[CodeUsage], terminology: Terminology) -> Iterator[tuple[CodeUsage, Measurement, Code]]:
    """Yield the codes that mean a measurement, each with its concept and its entry in the terminology."""
    for usage in usages:
        meaning = usage.meaning(terminology)
        if meaning and isinstance(meaning.concept, Measurement):
            yield usage, meaning.concept, meaning.code


def _unknown_units(usages: list[CodeUsage], terminology: Terminology) -> Iterator[UnitProblem]:
    for usage, concept, code in _measured(usages, terminology):
        readable_as = [concept, MEASUREMENTS[concept.daily_total or concept.name]]
        for unit, values in usage.values.items():
            if not any(terminology.scale(measurement, unit or code.unit or "") for measurement in readable_as):
                likely = likely_unit(concept, values)
                yield unit_problem(usage, concept, unit, len(values), likely.name if likely else None)


def _unrecognised(draft: DraftOverlay, terminology: Terminology) -> Iterator[Unrecognised]:
    """Yield every unknown code that has a likely match, and the frequent ones that have none."""
    proposals = {proposal.usage: proposal for proposal in draft.proposals}
    for usage in (usage for kind in get_args(CodeKind) for usage in draft.inventory.usages(kind)):
        proposal = proposals.get(usage)
        if (proposal or len(usage.patients) >= MANY_PATIENTS) and not usage.meaning(terminology):
            system, code = (text and one_line(text, _LONGEST_CODE) for text in (usage.system, usage.code))
            found = Unrecognised(
                usage.kind, system, code, one_line(usage.label), usage.count, len(usage.patients), evidence(usage)
            )
            if proposal:
                found.concept, found.verdict, found.why = proposal.concept, proposal.verdict, proposal.why
            yield found
