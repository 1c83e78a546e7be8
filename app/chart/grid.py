"""The hourly grid: what was known at each whole UTC hour of each admission.

A grid holds many stays end to end, and a live assessment is a batch of one. A stay's rows begin at the admission,
since an episode belongs to the admission; its last row is at the stay's end, which for a live patient is now.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

import numpy as np

from app.chart.arrays import Bools, Floats, Ints, argmax_by, expand_ranges, last_marked, pick, pick_index
from app.chart.chart import Measurements
from app.chart.derived import DERIVATIONS, with_derived
from app.chart.series import Readings, Series, Spans
from app.chart.stays import Stay
from app.chart.time import HOUR, YEAR
from app.terminology.catalog import MEASUREMENTS

F = TypeVar("F", bound=Callable[..., Any])

_FEW_TIMES = 1000  # to look up at once
_DENSE_READINGS_PER_ROW = 4  # more than this is a monitor's feed
_HOLD_HOURS = np.array([concept.hold_hours for concept in MEASUREMENTS.values()])


def once_a_grid(function: F) -> F:
    """Cache a function's result on the grid that it is called with. Callers share it, so none may change it."""

    @wraps(function)
    def cached(grid: "Grid", *arguments: Any, **named: Any) -> Any:
        key = (function, *arguments, *named.items())
        if (result := grid._results.get(key)) is None:
            result = grid._results[key] = function(grid, *arguments, **named)
        return result

    return cast(F, cached)


class Grid:
    """The hourly rows of some stays, end to end.

    `stay`, `step` and `time` give each row's stay, its number within that stay, and its time. Stay `i` has the rows
    from `offsets[i]` up to `offsets[i + 1]`.
    """

    def __init__(self, stays: Sequence[Stay]) -> None:
        self.stays = stays
        self._end = np.array([stay.end for stay in stays])
        self._first_hour = np.ceil(np.array([stay.admitted for stay in stays]) / HOUR) * HOUR
        counts = np.ceil(self._end / HOUR).astype(np.int64) - (self._first_hour / HOUR).astype(np.int64) + 1
        self.offsets: Ints = np.concatenate([[0], np.cumsum(counts)])
        self.stay, self.step = expand_ranges(np.zeros_like(counts), counts)
        self.time: Floats = np.minimum(self._first_hour[self.stay] + self.step * HOUR, self._end[self.stay])
        self._is_first = self.step == 0
        self._results: dict[tuple[Any, ...], Any] = {}

    def __len__(self) -> int:
        return len(self.time)

    def per_row(self, per_stay: Sequence[float]) -> Floats:
        """Repeat each stay's number for each of its rows."""
        return np.array(per_stay, dtype=float)[self.stay]

    @cached_property
    def in_stay(self) -> Bools:
        """Return False for the rows of the admission that come before the stay."""
        return self.time >= self.per_row([stay.start for stay in self.stays])

    @cached_property
    def hour(self) -> Floats:
        """Return the hours since the stay began."""
        zero = [stay.start if stay.chart.hour_zero is None else stay.chart.hour_zero for stay in self.stays]
        return (self.time - self.per_row(zero)) / HOUR

    @cached_property
    def age_years(self) -> Floats:
        """Return the patient's age at each row; NaN if it is unknown."""
        return (self.time - self.per_row([stay.chart.patient.born for stay in self.stays])) / YEAR

    def row_at(self, stay: Ints, time: Floats) -> Ints:
        """Return the first row of that stay at or after that time; one past its last row if there is none."""
        if len(self.stays) == 1 and len(time) < _FEW_TIMES:  # one search is then quicker than the arithmetic
            return self.time.searchsorted(time)
        end = self._end[stay]
        step = np.ceil((np.minimum(time, end) - self._first_hour[stay]) / HOUR)
        return self.offsets[stay] + np.maximum(step, 0).astype(np.int64) + (time > end)

    def earlier(self, values: Floats, rows: int) -> Floats:
        """Return the values shifted later by that many rows, with NaN at the start of each stay."""
        return pick(values, np.where(self.step >= rows, np.arange(len(self)) - rows, -1))

    def history(self, values: Floats, rows: int) -> Floats:
        """Return the values of each row and of the `rows` - 1 before it, newest first, along a new first axis.

        The last axis of `values` is the grid's rows. The first value after a gap, or of a stay, is repeated backwards,
        so that a short history looks like a steady one.
        """
        missing = np.isnan(values)
        broken = missing | self._is_first
        broken[..., 1:] |= missing[..., :-1]
        lagged = np.arange(values.size) - np.arange(rows)[:, None]
        return values.take(np.maximum(lagged, last_marked(broken).reshape(-1))).reshape(rows, *values.shape)

    def carried(self, values: Floats) -> Floats:
        """Carry each value forward over the NaNs that follow it in its stay. The last axis is the grid's rows."""
        return values.take(last_marked(~np.isnan(values) | self._is_first))

    # Measurements

    @cached_property
    def _measurements(self) -> tuple[Series, list[int]]:
        """Return all the stays' readings, ordered by concept, and the index at which each concept begins."""
        each = [_visible_to(stay) for stay in self.stays]
        stay = np.arange(len(each)).repeat([len(seen.time) for seen in each])
        concept, time, known, value = each[0]
        if len(each) > 1:
            concept, time, known, value = (np.concatenate(column) for column in zip(*each, strict=True))
            order = np.argsort(concept.astype(np.int16), kind="stable")
            stay, concept, time, known, value = stay[order], concept[order], time[order], known[order], value[order]
        return Series(stay, time, known, value), concept.searchsorted(np.arange(len(MEASUREMENTS) + 1)).tolist()

    @cached_property
    def concepts(self) -> list[str]:
        """Return the concepts that may have a reading in some stay."""
        _, bounds = self._measurements
        charted = {name for index, name in enumerate(MEASUREMENTS) if bounds[index] < bounds[index + 1]}
        possible = charted.union(name for name, derivation in DERIVATIONS.items() if derivation.parts[0] in charted)
        return [name for name in MEASUREMENTS if name in possible]

    @once_a_grid
    def charted(self, concept: str) -> Series:
        """Return a concept's readings exactly as the chart has them."""
        readings, bounds = self._measurements
        index = MEASUREMENTS[concept].index
        return readings.where(slice(bounds[index], bounds[index + 1]))

    @once_a_grid
    def series(self, concept: str) -> Series:
        """Return a concept's readings. A missing MAP, GCS total or neutrophil count is derived from its parts."""
        if derivation := DERIVATIONS.get(concept):
            return with_derived(self.charted(concept), [self.charted(part) for part in derivation.parts], derivation)
        return self.charted(concept)

    @once_a_grid
    def _first_row_knowing(self, series: Series) -> Ints:
        """Return the first row that knows each event."""
        return self.row_at(series.stay, series.known)

    def newest(self, series: Series) -> Ints:
        """Return the index of the latest event, by clinical time, that each row knows; -1 where there is none."""
        return self._newest_of_each(series, 0, 1)[0]

    def _newest_of_each(self, series: Series, kind: Ints | int, kinds: int) -> Ints:
        """Return `newest` for several series laid end to end, one along the first axis for each `kind` of event."""
        index = np.full((kinds, len(self)), -1)
        if len(series):
            arrival = kind * len(self) + self._first_row_knowing(series)
            np.maximum.at(index.reshape(-1), arrival, np.arange(len(series)))
            index = np.maximum.accumulate(index, axis=1)
            if len(self.stays) > 1:
                index[series.stay[index] != self.stay] = -1
        return index

    def hold(self, series: Series, hours: float) -> Readings:
        """Sample and hold: return each row's newest reading, unless it is more than `hours` old."""
        return self._unexpired(series, self.newest(series), hours) if len(series) else self._no_readings

    def _unexpired(self, series: Series, index: Ints, hours: Floats | float) -> Readings:
        """Return the reading at each row's index, or NaN where it is more than `hours` old. `index` is changed."""
        index[self.time - pick(series.time, index) > hours * HOUR] = -1
        return series.readings.at(index)

    @cached_property
    def _held(self) -> dict[str, Readings]:
        """Hold every charted concept in one pass, which for a short stay costs little more than holding one."""
        readings, bounds = self._measurements
        indices = [MEASUREMENTS[name].index for name in self.concepts]
        kind = np.arange(len(indices)).repeat(np.diff(bounds)[indices])
        newest = self._newest_of_each(readings, kind, len(indices))
        held = self._unexpired(readings, newest, _HOLD_HOURS[indices, None])
        each = dict(zip(self.concepts, map(Readings, *held), strict=True))
        for name in DERIVATIONS:
            if name in each and self.series(name) is not self.charted(name):
                each[name] = self.hold(self.series(name), MEASUREMENTS[name].hold_hours)
        return dict.fromkeys(MEASUREMENTS, self._no_readings) | each

    @cached_property
    def _no_readings(self) -> Readings:
        return Readings(*np.full((3, len(self)), np.nan))

    def held(self, concept: str) -> Readings:
        """Return each row's newest reading of a concept, unless it is older than the concept's `hold_hours`."""
        return self._held[concept]

    def held_at(self, row: int) -> Iterator[tuple[str, float, float]]:
        """Yield the concept, value and time of each reading that one row holds."""
        for concept in self.concepts:
            held = self._held[concept]
            if not math.isnan(value := held.value.item(row)):
                yield concept, value, held.time.item(row)

    def value(self, concept: str) -> Floats:
        """Return each row's held value of a concept."""
        return self._held[concept].value

    @once_a_grid
    def age_hours(self, concept: str) -> Floats:
        """Return how old each row's held value of a concept is."""
        return (self.time - self._held[concept].time) / HOUR

    def window(self, series: Series, hours: float, or_held: float = 0) -> tuple[Ints, Ints]:
        """Return every (event, row) where the row knows the event and it is less than this many hours old.

        A row with no such event gets its newest one instead, if that is at most `or_held` hours old.
        """
        if not len(series):
            return series.stay, series.stay
        event, row = expand_ranges(
            self._first_row_knowing(series), self.row_at(series.stay, series.time + hours * HOUR)
        )
        if or_held <= hours:
            return event, row
        newest = self._newest_within(series, or_held)
        (held,) = (self.time - pick(series.time, newest) >= hours * HOUR).nonzero()
        return np.concatenate([event, newest[held]]), np.concatenate([row, held])

    def _newest_within(self, series: Series, hours: float) -> Ints:
        newest = self.newest(series)
        newest[self.time - pick(series.time, newest) > hours * HOUR] = -1
        return newest

    def beside(self, other: Series, series: Series, event: Ints, row: Ints) -> Readings:
        """Return the last reading of `other` at or before each event of `series`, as the event's row knew it."""
        if not len(other) or not len(event):
            return Readings(*np.full((3, len(event)), np.nan))
        return other.readings.at(other.known_by(other.latest(series.stay, series.time)[event], self.time[row]))

    def highest(self, series: Series, hours: float, *, sign: float = 1, or_held: float = 0) -> Readings:
        """Return the highest reading in each row's `window`, or with sign -1 the lowest; of equals, the last."""
        if not len(series):
            return self._no_readings
        best = self._highest_event(series, hours, sign)
        if or_held > hours and best.min() < 0:
            best = np.where(best < 0, self._newest_within(series, or_held), best)
        return series.readings.at(best)

    @once_a_grid
    def _highest_event(self, series: Series, hours: float, sign: float) -> Ints:
        """Return the index of the extreme event in each row's window; -1 where the window is empty."""
        first, stop = self._first_row_knowing(series), self.row_at(series.stay, series.time + hours * HOUR)
        key = series.value if sign > 0 else -series.value
        if len(series) <= _DENSE_READINGS_PER_ROW * len(self):
            ranked = key.argsort(kind="stable")
        else:  # of consecutive readings that fall in the same rows' windows, only the highest can matter
            run = np.append(0, ((first[1:] != first[:-1]) | (stop[1:] != stop[:-1])).cumsum())
            candidates = argmax_by(run, key, run[-1] + 1)
            ranked = candidates[key[candidates].argsort(kind="stable")]
        rank, row = expand_ranges(first[ranked], stop[ranked])
        best = np.full(len(self), -1)
        np.maximum.at(best, row, rank)
        return pick_index(ranked, best)

    def lowest(self, series: Series, hours: float, *, or_held: float = 0) -> Readings:
        """Return the lowest reading in each row's `window`."""
        return self.highest(series, hours, sign=-1, or_held=or_held)

    # Treatments

    @cached_property
    def _treatments(self) -> Spans:
        seen = [
            (index, given.start, given.end, given.rate, given.per_kg, given.bolus_ml, given.concept)
            for index, stay in enumerate(self.stays)
            for given in stay.chart.treatments
            if stay.read_from <= given.start <= stay.end
        ]
        types = (np.int64, float, float, float, bool, float, str)
        columns = zip(*seen, strict=True) if seen else [()] * len(types)
        return Spans(*(np.array(column, dtype=dtype) for column, dtype in zip(columns, types, strict=True)))

    @cached_property
    def _treatment_concepts(self) -> set[str]:
        return set(self._treatments.concept.tolist())

    def spans(self, *concepts: str) -> Spans:
        """Return the treatments of any of these concepts."""
        if self._treatment_concepts.isdisjoint(concepts):
            return self._no_spans
        return self._spans(frozenset(self._treatment_concepts.intersection(concepts)))

    @cached_property
    def _no_spans(self) -> Spans:
        return self._treatments.where(np.empty(0, dtype=np.int64))

    @once_a_grid
    def _spans(self, concepts: frozenset[str]) -> Spans:
        treatments = self._treatments
        return treatments.where((treatments.concept[:, None] == np.array([*concepts], dtype=str)).any(axis=1))

    @once_a_grid
    def running(self, *concepts: str) -> Bools:
        """Return True while a treatment of any of these concepts runs."""
        return self.spans(*concepts).cover(self.stay, self.time)

    def overlap(self, spans: Spans, hours: float, among: Ints | None = None) -> tuple[Ints, Ints]:
        """Return every (span, row) where the span was running at some time in the `hours` up to the row.

        Given `among`, a sorted array of rows, only those rows are returned.
        """
        if not len(spans):
            return spans.stay, spans.stay
        first, stop = self.row_at(spans.stay, spans.start), self.row_at(spans.stay, spans.end + hours * HOUR)
        if among is None:
            return expand_ranges(first, stop)
        span, place = expand_ranges(np.searchsorted(among, first), np.searchsorted(among, stop))
        return span, among[place]


def _visible_to(stay: Stay) -> Measurements:
    """Return the measurements that were made from the stay's lead-in onwards, and known by its end."""
    charted = stay.chart.measurements
    visible = (charted.time >= stay.read_from) & (charted.known <= stay.end)
    return charted if visible.all() else Measurements._make(column[visible] for column in charted)
