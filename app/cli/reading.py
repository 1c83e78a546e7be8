"""Reads every chart of a SOURCE, with a progress bar, and at the end a count of what could not be used."""

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import TypeVar

from rich.console import Console

from app.chart.chart import Chart
from app.chart.doubt_wording import heading
from app.cli.output import with_progress_bar
from app.cli.parallel import cores, parallel_map
from app.plural import plural
from app.sources.server import ServerSource
from app.sources.source import ChartSource

T = TypeVar("T")

CHUNKS_PER_CORE = 4  # so that no core is left idle for long at the end
SMALLEST_CHUNK = 12  # patients: enough to be worth a process
LARGEST_CHUNK = 500  # and few enough to take little memory


class SourceReader:
    """One pass over the charts of a source, reporting progress and losses on standard error."""

    def __init__(self, source: ChartSource) -> None:
        self._source = source
        self._console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        with self._console.status("Reading"):
            self._ids = source.patient_ids()
        for caveat in source.caveats:
            self._console.print(caveat)

    def charts(self) -> Iterator[Chart]:
        """Yield each chart in turn, then report what could not be used."""
        losses = _Losses()
        yield from losses.counted(map(self._source.chart, with_progress_bar(self._ids, "Patients", len(self._ids))))
        self._print_losses(losses)

    def in_chunks(self, work: Callable[[Iterator[Chart]], T]) -> Generator[T, None, None]:
        """Split the patients into chunks, and yield the result of `work` on each chunk's charts, in order.

        Files are processed on several cores, and a server on one.
        """

        def run_chunk(ids: Sequence[str]) -> tuple[T, _Losses]:
            lost = _Losses()
            return work(lost.counted(map(self._source.chart, ids))), lost

        processes = 1 if isinstance(self._source, ServerSource) else cores()  # a connection cannot be shared
        size = min(max(len(self._ids) // (processes * CHUNKS_PER_CORE), SMALLEST_CHUNK), LARGEST_CHUNK)
        chunks = [self._ids[first : first + size] for first in range(0, len(self._ids), size)]
        losses = _Losses()
        with parallel_map(run_chunk, chunks, processes) as results:
            for result, lost in with_progress_bar(results, "Patients", len(chunks)):
                losses.add(lost)
                yield result
        self._print_losses(losses)

    def _print_losses(self, losses: "_Losses") -> None:
        say, set_aside = self._console.print, losses.set_aside
        if self._source.unreadable_lines:
            say(f"Set aside {plural(self._source.unreadable_lines, 'line')} that could not be read as FHIR JSON.")
        if set_aside:
            commonest = "; ".join(f"{reason} ({count:,})" for reason, count in set_aside.most_common(3))
            what = "value or resource" if set_aside.total() == 1 else "values or resources"
            say(f"Set aside {set_aside.total():,} {what}. Most common: {commonest}.")
        if losses.incomplete:
            say(f"{losses.incomplete:,} of {len(self._ids):,} charts could not be read in full.")


class _Losses:
    """Counts the entries that were set aside, by reason, and the charts that could not be read in full."""

    def __init__(self) -> None:
        self.set_aside: Counter[str] = Counter()
        self.incomplete = 0

    def counted(self, charts: Iterable[Chart]) -> Iterator[Chart]:
        for chart in charts:
            self.set_aside.update(heading(doubt) for doubt in chart.doubts if not doubt.never_arrived)
            if chart.gaps:
                self.incomplete += 1
            yield chart

    def add(self, other: "_Losses") -> None:
        self.set_aside += other.set_aside
        self.incomplete += other.incomplete
