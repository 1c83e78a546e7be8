"""SOURCE `store`: the charts that the poller kept, of discharged patients too."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from app.cache.chart_copy import ChartCopies, chart_from
from app.cache.packing import unpacked
from app.chart.chart import Chart, Encounter
from app.chart.stays import stay_at
from app.errors import InputError, PatientNotFoundError
from app.site import Site
from app.sources.source import STORE
from app.store import charts


class KeptCharts:
    """A source of charts, like a folder or a server."""

    unreadable_lines = 0

    def __init__(self, site: Site) -> None:
        self._site, self._copies = site, ChartCopies(site)
        self.caveats: Sequence[str] = ()

    def patient_ids(self) -> list[str]:
        """Return the ids of the patients who have a chart in the store."""
        return sorted(self._kept)

    def chart(self, patient_id: str, at: float | None = None) -> Chart:
        """Return the admission that was polled last. `at` is ignored."""
        kept = self._kept.get(patient_id)
        with self._site.database.reading() as connection:
            head = charts.head(connection, kept.key) if kept else None
        if kept is None or head is None:
            raise PatientNotFoundError("The store holds no chart with that id.")
        settled = self._copies.opened(self._copies.body(head))
        chart = chart_from(head, settled, unpacked(head.recent), self._site.terminology, None)
        # The copy lists every admission but has the data of one. The others would pass for uneventful stays.
        stay = stay_at(chart, head.whole_read_at or chart.measurements.known.max(initial=0))
        since = stay.admitted if stay else max((encounter.start for encounter in chart.encounters), default=0)
        encounters = [encounter for encounter in chart.encounters if encounter.end >= since]
        return replace(chart, encounters=_placed_in(kept.unit, encounters))

    @cached_property
    def _kept(self) -> dict[str, charts.KeptChart]:
        with self._site.database.reading() as connection:
            kept = charts.kept(connection, self._site.source)
        if not kept:
            raise InputError(
                "The store holds no charts. It keeps those of the patients polled from fhir_url, so run this with the "
                f"service's settings. For a folder of that name, write ./{STORE}."
            )
        if len({chart.source for chart in kept}) > 1:
            raise InputError("The store holds charts from several servers. Set fhir_url to the one you mean.")
        if staying := sum(chart.on_census for chart in kept):
            self.caveats = [f"{staying:,} of {len(kept):,} patients are still in the unit: their stays are unfinished."]
        return {chart.patient_id: chart for chart in kept}


def _placed_in(unit: str | None, encounters: list[Encounter]) -> list[Encounter]:
    """Label the last ICU stay with the census's unit. The chart may name only a bed, or no unit at all."""
    watched = max(encounters, key=lambda encounter: (encounter.kind == "icu", encounter.start), default=None)
    return [encounter._replace(unit=unit) if unit and encounter is watched else encounter for encounter in encounters]
