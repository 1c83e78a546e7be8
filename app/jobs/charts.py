"""The charts that a background job reads. Its errors are worded for someone using the pages, not a terminal."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from app.chart.chart import Chart
from app.chart.doubt_wording import heading
from app.errors import AuthServerError, FhirServerError
from app.jobs.requests import SOURCE_LABELS, JobSource
from app.jobs.runner import Progress
from app.jobs.starting import available_sources
from app.registry.promotion import NoChartsError
from app.site import Site

PROGRESS_EVERY = 25  # patients
GIVE_UP_AFTER = 200  # charts in a row, from the first, of which none could be read in full
_ASK_FOR_ACCESS = "Ask whoever runs the EHR to let this service read"


class JobCharts:
    """A source of charts that reports its progress."""

    unreadable_lines = 0

    def __init__(self, site: Site, name: JobSource, progress: Progress) -> None:
        self._site, self._name, self._progress = site, name, progress
        self._source = site.open(site.source if name == "fhir" else name)
        self._charts_read = 0
        self.caveats: Sequence[str] = ()

    def patient_ids(self) -> list[str]:
        """Return the ids of the source's patients, or raise NoChartsError."""
        return self._ids

    def chart(self, patient_id: str, at: float | None = None) -> Chart:
        """Return a patient's chart."""
        if self._charts_read % PROGRESS_EVERY == 0 and self._charts_read < len(self._ids):
            self._progress(f"Reading patient {self._charts_read + 1:,} of {len(self._ids):,}")
        self._charts_read += 1
        return self._source.chart(patient_id, at)

    def for_models(self) -> Iterator[Chart]:
        """Yield every chart. A model needs complete ones, so raise NoChartsError if there seem to be none."""
        any_complete = False
        for number, patient_id in enumerate(self._ids, 1):
            chart = self.chart(patient_id)
            any_complete = any_complete or not chart.gaps
            if not any_complete and number == min(len(self._ids), GIVE_UP_AFTER):
                what = "; ".join(dict.fromkeys(map(heading, chart.gaps)))
                cause = f"every chart that was tried lacks a part: {what}"
                raise self._no_charts(cause, f"{_ASK_FOR_ACCESS} that part, then start it again.")
            yield chart

    @cached_property
    def _ids(self) -> list[str]:
        if self._name not in available_sources(self._site):
            advice = (
                "It keeps the chart of each patient on the unit board, so try again once the board has had patients."
            )
            raise self._no_charts("the service has kept no charts yet", advice)
        try:
            ids = self._source.patient_ids()
        except (FhirServerError, AuthServerError) as error:
            raise self._cannot_list(error) from None
        if not ids:
            raise self._no_charts("the FHIR server lists no patients", f"{_ASK_FOR_ACCESS} them, then start it again.")
        self.caveats = self._source.caveats
        return ids

    def _cannot_list(self, error: FhirServerError | AuthServerError) -> NoChartsError:
        if isinstance(error, FhirServerError) and error.status in (401, 403):
            cause = f"the FHIR server refused this service's credentials (HTTP {error.status})"
            return self._no_charts(cause, f"{_ASK_FOR_ACCESS} its patients, then start it again.")
        return self._no_charts(
            str(error).rstrip("."), "Start it again later, and if that fails tell whoever runs the EHR."
        )

    def _no_charts(self, cause: str, advice: str) -> NoChartsError:
        others = [f"Or choose “{SOURCE_LABELS[name]}”." for name in available_sources(self._site) if name != self._name]
        return NoChartsError(cause, " ".join([advice, *others]))
