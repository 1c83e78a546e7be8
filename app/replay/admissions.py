"""Whole admissions to replay, since what was told in the emergency department is not told again in the ICU."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from app.chart.chart import Chart, Encounter
from app.chart.stays import BATCH_HOURS, Stay, all_stays, batches_of, stay_at
from app.chart.time import FOREVER

_PRECEDENCE = ("ward", "emergency", "icu")  # an admission's own encounter spans the others


class Admission(NamedTuple):
    """From arrival to discharge."""

    hospital_stay: Stay
    stays: list[Stay]  # its ICU stays, or itself if it has none

    def encounters(self) -> list[Encounter]:
        """Return where the patient was. Of two that overlap, the later in this list is the more exact."""
        stay = self.hospital_stay
        during = [it for it in stay.chart.encounters if stay.admitted <= it.start <= stay.end]
        return sorted(during, key=lambda it: _PRECEDENCE.index(it.kind))


def admissions_of(chart: Chart) -> Iterator[Admission]:
    """Yield each admission, with the ward hours that follow its last ICU stay."""
    for admitted, grouped in groupby(all_stays(chart), key=lambda stay: stay.admitted):
        stays = list(grouped)
        end = max(stay.end for stay in stays)
        later_ends = sorted((it.end for it in chart.encounters if end < it.end), reverse=True)
        for candidate in (_last_charted(chart) if it == FOREVER else it for it in later_ends):
            if candidate > end and (then := stay_at(chart, candidate)) and then.admitted == admitted:
                end = candidate
                break
        yield Admission(stays[0]._replace(end=end), stays)


def in_batches(charts: Iterable[Chart], hours: float = BATCH_HOURS) -> Iterator[list[Admission]]:
    """Yield every admission, in batches of about this many hours."""
    return batches_of(charts, admissions_of, lambda admission: admission.hospital_stay, hours)


def _last_charted(chart: Chart) -> float:
    return float(chart.measurements.known.max(initial=-FOREVER))
