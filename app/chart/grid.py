"""The hourly grid: what was known at each whole UTC hour of each admission.

A grid holds many stays end to end, and a live assessment is a batch of one. A stay's rows begin at the admission,
since an episode belongs to the admission; its last row is at the stay's end, which for a live patient is now.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from app.chart.arrays import Bools, Floats, Ints, argmax_by, pick, spread
from app.chart.series import Readings, Series, Spans
from app.chart.stays import Stay
from app.chart.time import HOUR, YEAR
from app.terminology.catalog import MEASUREMENTS


class Grid:
    def __init__(self, stays: Sequence[Stay]) -> None:
        self.stays = stays
        self._end = np.array([stay.end for stay in stays])
        self._first_hour = np.ceil(np.array([stay.admitted for stay in stays]) / HOUR) * HOUR
        counts = np.ceil(self._end / HOUR).astype(np.int64) - (self._first_hour / HOUR).astype(np.int64) + 1
        self.offsets: Ints = np.concatenate([[0], np.cumsum(counts)])
        self.stay, self.step = spread(np.zeros_like(counts), counts)
        self.time: Floats = np.minimum(self._first_hour[self.stay] + self.step * HOUR, self._end[self.stay])
        self._series: dict[str, Series] = {}
        self._held: dict[str, Readings] = {}

    def __len__(self) -> int:
        return len(self.time)

    def per_row(self, per_stay: Sequence[float]) -> Floats:
        return np.array(per_stay, dtype=float)[self.stay]

    @cached_property
    def in_stay(self) -> Bools:
        """False for the rows of the admission that come before the stay."""
        return self.time >= self.per_row([stay.start for stay in self.stays])

    @cached_property
    def hour(self) -> Floats:
        """Hours since the stay began."""
        zero = [stay.start if stay.chart.hour_zero is None else stay.chart.hour_zero for stay in self.stays]
        return (self.time - self.per_row(zero)) / HOUR

    @cached_property
    def age_years(self) -> Floats:
        return (self.time - self.per_row([stay.chart.patient.born for stay in self.stays])) / YEAR

    def row_at(self, stay: Ints, time: Floats) -> Ints:
        """The first row of that stay at or after that time; one past its last row if there is none."""
        step = np.ceil((np.minimum(time, self._end[stay]) - self._first_hour[stay]) / HOUR)
        return self.offsets[stay] + np.maximum(step, 0).astype(np.int64) + (time > self._end[stay])

    def earlier(self, values: Floats, rows: int) -> Floats:
        """The values of that many rows before, NaN before the first."""
        return pick(values, np.where(self.step >= rows, np.arange(len(self)) - rows, -1))

    def history(self, values: Floats, rows: int) -> Floats:
        """The last so many rows' values, newest first: shape (rows, len(self)).

        Before a value's unbroken run began it is taken to have been what it first was, so that a short history
        looks like a steady one.
        """
        here = np.arange(len(self))
        broken = np.isnan(values) | np.isnan(self.earlier(values, 1))
        run_began = np.maximum.accumulate(np.where(broken, here, 0))
        return values[np.maximum(here - np.arange(rows)[:, None], run_began)]

    def carried(self, values: Floats) -> Floats:
        """Each NaN replaced by the stay's last value before it."""
        index = np.maximum.accumulate(np.where(np.isnan(values) & (self.step > 0), 0, np.arange(len(self))))
        return values[index]

    # Measurements

    @cached_property
    def _measurements(self) -> tuple[Series, Ints]:
        """Everything these stays may see, ordered by concept, and where each concept begins."""
        charts = [stay.chart.measurements for stay in self.stays]
        concept, time, known, value = (np.concatenate(column) for column in zip(*charts, strict=True))
        stay = np.repeat(np.arange(len(charts)), [len(chart.time) for chart in charts])
        read_from = np.array([it.read_from for it in self.stays])
        seen = np.flatnonzero((time >= read_from[stay]) & (known <= self._end[stay]))
        seen = seen[np.argsort(concept[seen].astype(np.int16), kind="stable")]
        bounds = np.searchsorted(concept[seen], np.arange(len(MEASUREMENTS) + 1))
        return Series(stay[seen], time[seen], known[seen], value[seen]), bounds

    def charted(self, concept: str) -> Series:
        """A concept's readings exactly as the chart has them."""
        every, bounds = self._measurements
        own = slice(*bounds[MEASUREMENTS[concept].index :][:2])
        return Series(every.stay[own], every.time[own], every.known[own], every.value[own])

    def series(self, concept: str) -> Series:
        """A concept's readings, with a missing MAP or GCS total worked out from its parts."""
        if concept not in self._series:
            series = self.charted(concept)
            if concept == "map":
                series = self._with_sum(series, {"sbp": 1 / 3, "dbp": 2 / 3})
            elif concept == "gcs":
                series = self._with_sum(series, {"gcs_eye": 1, "gcs_verbal": 1, "gcs_motor": 1})
            self._series[concept] = series
        return self._series[concept]

    def _with_sum(self, totals: Series, weights: dict[str, float]) -> Series:
        """Add a weighted sum wherever all its parts share a moment that has no total of its own."""
        (first, weight), *others = weights.items()
        anchor = self.charted(first)
        if not len(anchor):
            return totals
        value, known = anchor.value * weight, anchor.known
        for concept, weight in others:
            part = self.charted(concept)
            # Of two readings of one moment (cuff and line), the first to be known: a later one must not undo the sum.
            owner, index = spread(
                part.position(anchor.stay, anchor.time, "left"), part.position(anchor.stay, anchor.time)
            )
            first_known = argmax_by(owner, -np.maximum(part.known[index], anchor.known[owner]), len(anchor))
            reading = part.readings.at(np.append(index, -1)[first_known])
            value = value + reading.value * weight
            known = np.fmax(known, reading.known)
        total = totals.readings.at(totals.known_by(totals.latest(anchor.stay, anchor.time), known))
        sums = Series(anchor.stay, anchor.time, known, np.round(value, 1))
        return totals.merged(sums.where(~np.isnan(value) & (total.time != anchor.time)))

    def newest(self, series: Series) -> Ints:
        """For each row, the known event with the latest clinical time; -1 where there is none."""
        index = np.full(len(self), -1)
        if len(series):
            np.maximum.at(index, self.row_at(series.stay, series.known), np.arange(len(series)))
            index = np.maximum.accumulate(index)
            index[series.stay[index] != self.stay] = -1
        return index

    def hold(self, series: Series, hours: float) -> Readings:
        """Sample and hold: each row's newest reading, until it is older than this."""
        index = self.newest(series)
        index[self.time - pick(series.time, index) > hours * HOUR] = -1
        return series.readings.at(index)

    def held(self, concept: str) -> Readings:
        if concept not in self._held:
            self._held[concept] = self.hold(self.series(concept), MEASUREMENTS[concept].hold_hours)
        return self._held[concept]

    def value(self, concept: str) -> Floats:
        return self.held(concept).value

    def age_hours(self, concept: str) -> Floats:
        return (self.time - self.held(concept).time) / HOUR

    def window(self, series: Series, hours: float, or_held: float = 0) -> tuple[Ints, Ints]:
        """Every (event, row) where the row knows the event and it is less than this many hours old.

        A row with no such event gets its newest one instead, if that is at most `or_held` hours old.
        """
        event, row = spread(
            self.row_at(series.stay, series.known), self.row_at(series.stay, series.time + hours * HOUR)
        )
        if or_held <= hours:
            return event, row
        newest = self.newest(series)
        age = self.time - pick(series.time, newest)
        held = np.flatnonzero((age >= hours * HOUR) & (age <= or_held * HOUR))
        return np.concatenate([event, newest[held]]), np.concatenate([row, held])

    def beside(self, other: Series, series: Series, event: Ints, row: Ints) -> Readings:
        """For each (event, row) of a series, the other series' last reading up to the event, as the row knew it."""
        return other.readings.at(other.known_by(other.latest(series.stay, series.time)[event], self.time[row]))

    def highest(self, series: Series, hours: float, *, sign: float = 1, or_held: float = 0) -> Readings:
        """The highest reading in each row's window, or with sign -1 the lowest."""
        event, row = self.window(series, hours, or_held)
        return series.readings.at(np.append(event, -1)[argmax_by(row, sign * series.value[event], len(self))])

    def lowest(self, series: Series, hours: float, *, or_held: float = 0) -> Readings:
        return self.highest(series, hours, sign=-1, or_held=or_held)

    # Treatments

    @cached_property
    def _treatments(self) -> Spans:
        seen = [
            (index, it.start, it.end, it.rate, it.per_kg, it.bolus_ml, it.concept)
            for index, stay in enumerate(self.stays)
            for it in stay.chart.treatments
            if stay.read_from <= it.start <= stay.end
        ]
        types = (np.int64, float, float, float, bool, float, str)
        columns = zip(*seen, strict=True) if seen else [()] * len(types)
        return Spans(*(np.array(column, dtype=dtype) for column, dtype in zip(columns, types, strict=True)))

    def spans(self, *concepts: str) -> Spans:
        return self._treatments.where((self._treatments.concept[:, None] == np.array(concepts)).any(axis=1))

    def running(self, *concepts: str) -> Bools:
        return self.spans(*concepts).cover(self.stay, self.time)

    def overlap(self, spans: Spans, hours: float, among: Ints | None = None) -> tuple[Ints, Ints]:
        """Every (span, row) where the span was running at some time in the row's last so many hours."""
        first, stop = self.row_at(spans.stay, spans.start), self.row_at(spans.stay, spans.end + hours * HOUR)
        if among is None:
            return spread(first, stop)
        span, place = spread(np.searchsorted(among, first), np.searchsorted(among, stop))
        return span, among[place]
