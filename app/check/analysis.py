"""Analyses a sample of patients, to produce the check's result and draft overlay."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from app.check.coverage import coverage
from app.check.draft import DraftOverlay, draft_overlay
from app.check.inventory import MANY_PATIENTS, CodeUsage, Kind
from app.check.proposal import evidence, plain
from app.check.results import CheckResult, UnitProblem, Unrecognised
from app.check.sample import SiteSample
from app.check.units import likely_unit, wrong_units
from app.site import Site
from app.terminology.catalog import MEASUREMENTS
from app.terminology.concepts import Code, Measurement
from app.terminology.lookup import Terminology

KINDS: tuple[Kind, ...] = ("observation", "drug", "care")


def analyse_sample(sample: SiteSample, site: Site) -> tuple[CheckResult, DraftOverlay]:
    """Return the result on a sample, and the overlay drafted from it."""
    draft = draft_overlay(sample.records, site.terminology)
    drafted = with_draft(site, draft)
    rows = draft.inventory.rows("observation")
    changes = draft.name_systems or draft.ignored or any(it.verdict == "proposed" for it in draft.proposals)
    result = CheckResult(
        patients=len(sample.records) + len(sample.research_charts),
        chosen=sample.chosen,
        connection=sample.connection,
        searches=sample.searches,
        coverage=coverage(sample, site.terminology, site.config),
        coverage_with_draft=coverage(sample, drafted, site.config) if changes else None,
        unrecognised=list(_unrecognised(draft, site.terminology)),
        unknown_units=list(_unknown_units(rows, site.terminology)),
        wrong_units=[
            UnitProblem(concept.name, plain(row.code or ""), plain(unit), count, likely)
            for row, concept, code in _measured(rows, drafted)
            for unit, count, likely in wrong_units(row, concept, code, drafted)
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


def _measured(rows: list[CodeUsage], terminology: Terminology) -> Iterator[tuple[CodeUsage, Measurement, Code]]:
    for row in rows:
        meaning = row.meaning(terminology)
        if meaning and isinstance(meaning.concept, Measurement):
            yield row, meaning.concept, meaning.code


def _unknown_units(rows: list[CodeUsage], terminology: Terminology) -> Iterator[UnitProblem]:
    for row, concept, code in _measured(rows, terminology):
        assumed = code.unit or ""
        read_as = [concept, MEASUREMENTS[concept.daily_total or concept.name]]
        for unit, values in row.values.items():
            if not any(terminology.scale(it, unit or assumed) for it in read_as):
                likely = likely_unit(concept, values)
                yield UnitProblem(concept.name, plain(row.code or ""), plain(unit), len(values), likely and likely[0])


def _unrecognised(draft: DraftOverlay, terminology: Terminology) -> Iterator[Unrecognised]:
    """Yield every unknown code that has a likely match, and the frequent ones that have none."""
    proposals = {it.row: it for it in draft.proposals}
    for row in (row for kind in KINDS for row in draft.inventory.rows(kind)):
        proposal = proposals.get(row)
        if (proposal or len(row.patients) >= MANY_PATIENTS) and not row.meaning(terminology):
            system, code = (it and plain(it, 200) for it in (row.system, row.code))
            found = Unrecognised(row.kind, system, code, plain(row.label), row.count, len(row.patients), evidence(row))
            if proposal:
                found.concept, found.verdict, found.why = proposal.concept, proposal.verdict, proposal.why
            yield found
