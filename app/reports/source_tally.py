"""Counts what a source held and what could not be read, so that a report can say how far to trust it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from app.chart.chart import Chart, Origin
from app.chart.doubt_wording import heading
from app.reports.document import Block, Notice, ReportTable
from app.reports.figures import group_size

MOST_CAUSES = 10
# A feed looks incomplete if the patients with a blood culture are at most this share of those with an antimicrobial, or
# the reverse.
SPARSE = 0.3


@dataclass
class SourceTally:
    """What kind of charts a source held, and what in them could not be used."""

    patients: int = 0
    incomplete: int = 0  # charts of which part never arrived
    readings: int = 0  # vital signs and results that were used
    cultured: int = 0  # patients with a blood culture
    treated: int = 0  # patients with an antimicrobial
    origins: set[Origin] = field(default_factory=set)
    orders_only: bool = False
    unusable: Counter[str] = field(default_factory=Counter)  # entries, by cause
    patients_affected: Counter[str] = field(default_factory=Counter)

    def counting(self, charts: Iterable[Chart]) -> Iterator[Chart]:
        """Yield the charts, counting each."""
        for chart in charts:
            causes = Counter(map(heading, chart.doubts))
            self.patients += 1
            self.incomplete += bool(chart.gaps)
            self.readings += len(chart.measurements.time)
            self.cultured += any(culture.kind == "blood_culture" for culture in chart.cultures)
            self.treated += bool(chart.antibiotics)
            self.origins.add(chart.patient.origin)
            self.orders_only |= not chart.records_doses
            self.unusable.update(causes)
            self.patients_affected.update(causes.keys())
            yield chart

    def add(self, other: "SourceTally") -> None:
        """Add the counts of another tally to this one."""
        self.patients += other.patients
        self.incomplete += other.incomplete
        self.readings += other.readings
        self.cultured += other.cultured
        self.treated += other.treated
        self.origins |= other.origins
        self.orders_only |= other.orders_only
        self.unusable += other.unusable
        self.patients_affected += other.patients_affected

    def notices(self) -> list[Block]:
        """Return what must be said at the top about patients who are not this hospital's."""
        if "simulated" in self.origins:
            which = "Simulated patients." if self.origins == {"simulated"} else "Some patients are simulated."
            return [Notice(which, "No figure here is evidence about real patients.")]
        if "public" in self.origins:
            return [Notice("Public research data.", "These are not your patients, and their dates are not real.")]
        return []

    def concerns(self) -> Iterator[str]:
        """Yield each way in which the source may make sepsis look rarer, or its care better, than it was."""
        if not self.treated:
            yield "The source shows no antimicrobial at all, so no figure about antibiotics means anything."
        elif min(self.cultured, self.treated) <= SPARSE * max(self.cultured, self.treated):
            yield (
                f"Patients with a blood culture: {self.cultured:,}. With an antimicrobial: {self.treated:,}. Finding "
                "sepsis takes both, so if either feed is incomplete, cases are undercounted."
            )
        if self.incomplete:
            yield f"Patients with part of the chart missing, whose sepsis may go unseen: {self.incomplete:,}."
        if self.orders_only:
            yield "The source has orders but no doses. An order stands for a dose, so antibiotics look too prompt."

    def blocks(self, caveats: Iterable[str]) -> list[Block]:
        """Return the account of what could not be read, followed by the source's own caveats."""
        rows = [
            {"Cause": cause, "Entries": f"{self.unusable[cause]:,}", "Patients": group_size(patients)}
            for cause, patients in self.patients_affected.most_common(MOST_CAUSES)
        ]
        return [
            f"The source held {self.patients:,} patients. {self.readings:,} vital signs and results were used, and "
            f"{self.unusable.total():,} entries could not be. Charts with a part missing: {self.incomplete:,}. "
            "`sepsis-cds check SOURCE` shows what is unmapped, and drafts an overlay for it.",
            ReportTable(rows),
            *caveats,
        ]
