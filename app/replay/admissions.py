"""Groups stays into admissions, since an alert raised in the emergency department is not raised again in the ICU."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from app.chart.chart import Chart, Encounter
from app.chart.stays import BATCH_HOURS, Stay, all_stays, batches_of, stay_at
from app.chart.time import FOREVER

_PRECEDENCE = ("ward", "emergency", "icu")  # an admission's own encounter spans the others


class Admission(NamedTuple):
    """One time in hospital."""

    hospital_stay: Stay  # from arrival to discharge
    stays: list[Stay]  # its ICU stays, or itself if it has none

    def encounters(self) -> list[Encounter]:
        """Return where the patient was. Of two that overlap, the later in this list is the more exact."""
        stay = self.hospital_stay
        during = [place for place in stay.chart.encounters if stay.admitted <= place.start <= stay.end]
        return sorted(during, key=lambda place: _PRECEDENCE.index(place.kind))


def admissions_of(chart: Chart) -> Iterator[Admission]:
    """Yield each admission, with the ward hours that follow its last ICU stay."""
    for admitted, grouped in groupby(all_stays(chart), key=lambda stay: stay.admitted):
        stays = list(grouped)
        end = _discharge(chart, admitted, max(stay.end for stay in stays))
        yield Admission(stays[0]._replace(end=end), stays)


def in_batches(charts: Iterable[Chart], hours: float = BATCH_HOURS) -> Iterator[list[Admission]]:
    """Yield every admission, in batches of about this many hours."""
    return batches_of(charts, admissions_of, lambda admission: admission.hospital_stay, hours)


def _discharge(chart: Chart, admitted: float, last_stay_ended: float) -> float:
    """Return when an admission's last encounter ends. One that is still open ends with the last measurement."""
    later_ends = (encounter.end for encounter in chart.encounters if encounter.end > last_stay_ended)
    for later_end in sorted(later_ends, reverse=True):
        end = float(chart.measurements.known.max(initial=-FOREVER)) if later_end == FOREVER else later_end
        if end > last_stay_ended and (stay := stay_at(chart, end)) and stay.admitted == admitted:
            return end
    return last_stay_ended
