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

_FEW = 1000  # times
_DENSE = 4  # readings a row, as from a monitor
_HOLD_HOURS = np.array([it.hold_hours for it in MEASUREMENTS.values()])


def once_a_grid(function: F) -> F:
    """Remember a function's result for each grid. Its callers share that result, so none may change it."""

    @wraps(function)
    def remembering(grid: "Grid", *arguments: Any, **named: Any) -> Any:
        key = (function, *arguments, *named.items())
        if (result := grid._results.get(key)) is None:
            result = grid._results[key] = function(grid, *arguments, **named)
        return result

    return cast(F, remembering)


class Grid:
    """The rows of some stays. `stay`, `step` and `time` give each row's stay, its place in that stay, and its time."""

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
        if len(self.stays) == 1 and len(time) < _FEW:  # one search is then several times quicker than the arithmetic
            return self.time.searchsorted(time)
        end = self._end[stay]
        step = np.ceil((np.minimum(time, end) - self._first_hour[stay]) / HOUR)
        return self.offsets[stay] + np.maximum(step, 0).astype(np.int64) + (time > end)

    def earlier(self, values: Floats, rows: int) -> Floats:
        """Return the values of that many rows before, NaN before the first."""
        return pick(values, np.where(self.step >= rows, np.arange(len(self)) - rows, -1))

    def history(self, values: Floats, rows: int) -> Floats:
        """Return the last so many rows' values, newest first, along a new first axis.

        `values` is one line of the grid's length, or several. Before a value's unbroken run began it is taken to have
        been what it first was, so that a short history looks like a steady one.
        """
        missing = np.isnan(values)
        broken = missing | self._is_first
        broken[..., 1:] |= missing[..., :-1]
        lagged = np.arange(values.size) - np.arange(rows)[:, None]
        return values.take(np.maximum(lagged, last_marked(broken).reshape(-1))).reshape(rows, *values.shape)

    def carried(self, values: Floats) -> Floats:
        """Replace each NaN by the stay's last value before it, in one line of the grid's length or in several."""
        return values.take(last_marked(~np.isnan(values) | self._is_first))

    # Measurements

    @cached_property
    def _measurements(self) -> tuple[Series, list[int]]:
        """Return everything that these stays may see, ordered by concept, and where each concept begins."""
        each = [_seen_in(stay) for stay in self.stays]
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
        every, bounds = self._measurements
        index = MEASUREMENTS[concept].index
        return every.where(slice(bounds[index], bounds[index + 1]))

    @once_a_grid
    def series(self, concept: str) -> Series:
        """Return a concept's readings. A missing MAP, GCS total or neutrophil count is derived from its parts."""
        if derivation := DERIVATIONS.get(concept):
            return with_derived(self.charted(concept), [self.charted(part) for part in derivation.parts], derivation)
        return self.charted(concept)

    @once_a_grid
    def _arrival(self, series: Series) -> Ints:
        """Return the first row that knows each event."""
        return self.row_at(series.stay, series.known)

    def newest(self, series: Series) -> Ints:
        """Return, for each row, the known event with the latest clinical time; -1 where there is none."""
        return self._newest_of_each(series, 0, 1)[0]

    def _newest_of_each(self, series: Series, kind: Ints | int, kinds: int) -> Ints:
        """Return `newest` for several series laid end to end, given which each event is of: a line for each kind."""
        index = np.full((kinds, len(self)), -1)
        if len(series):
            arrival = kind * len(self) + self._arrival(series)
            np.maximum.at(index.reshape(-1), arrival, np.arange(len(series)))
            index = np.maximum.accumulate(index, axis=1)
            if len(self.stays) > 1:
                index[series.stay[index] != self.stay] = -1
        return index

    def hold(self, series: Series, hours: float) -> Readings:
        """Return each row's newest reading, until it is older than this."""
        return self._unexpired(series, self.newest(series), hours) if len(series) else self._nothing

    def _unexpired(self, series: Series, index: Ints, hours: Floats | float) -> Readings:
        index[self.time - pick(series.time, index) > hours * HOUR] = -1
        return series.readings.at(index)

    @cached_property
    def _held(self) -> dict[str, Readings]:
        """Hold every charted concept in one pass, which for a short stay costs little more than holding one."""
        every, bounds = self._measurements
        indices = [MEASUREMENTS[name].index for name in self.concepts]
        kind = np.arange(len(indices)).repeat(np.diff(bounds)[indices])
        held = self._unexpired(every, self._newest_of_each(every, kind, len(indices)), _HOLD_HOURS[indices, None])
        each = dict(zip(self.concepts, map(Readings, *held), strict=True))
        for name in DERIVATIONS:
            if name in each and self.series(name) is not self.charted(name):
                each[name] = self.hold(self.series(name), MEASUREMENTS[name].hold_hours)
        return dict.fromkeys(MEASUREMENTS, self._nothing) | each

    @cached_property
    def _nothing(self) -> Readings:
        return Readings(*np.full((3, len(self)), np.nan))

    def held(self, concept: str) -> Readings:
        """Return each row's newest reading of a concept, for as long as the dictionary lets it stand."""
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
        event, row = expand_ranges(self._arrival(series), self.row_at(series.stay, series.time + hours * HOUR))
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
        """Return, for each (event, row) of a series, the other's last reading up to the event, as the row knew it."""
        if not len(other) or not len(event):
            return Readings(*np.full((3, len(event)), np.nan))
        return other.readings.at(other.known_by(other.latest(series.stay, series.time)[event], self.time[row]))

    def highest(self, series: Series, hours: float, *, sign: float = 1, or_held: float = 0) -> Readings:
        """Return the highest reading in each row's `window`, or with sign -1 the lowest; of equals, the last."""
        if not len(series):
            return self._nothing
        best = self._highest_event(series, hours, sign)
        if or_held > hours and best.min() < 0:
            best = np.where(best < 0, self._newest_within(series, or_held), best)
        return series.readings.at(best)

    @once_a_grid
    def _highest_event(self, series: Series, hours: float, sign: float) -> Ints:
        first, stop = self._arrival(series), self.row_at(series.stay, series.time + hours * HOUR)
        key = series.value if sign > 0 else -series.value
        if len(series) <= _DENSE * len(self):
            ranked = key.argsort(kind="stable")
        else:  # of neighbours that count in the same rows, only the highest matters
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
            (index, it.start, it.end, it.rate, it.per_kg, it.bolus_ml, it.concept)
            for index, stay in enumerate(self.stays)
            for it in stay.chart.treatments
            if stay.read_from <= it.start <= stay.end
        ]
        types = (np.int64, float, float, float, bool, float, str)
        columns = zip(*seen, strict=True) if seen else [()] * len(types)
        return Spans(*(np.array(column, dtype=dtype) for column, dtype in zip(columns, types, strict=True)))

    @cached_property
    def _given(self) -> set[str]:
        return set(self._treatments.concept.tolist())

    def spans(self, *concepts: str) -> Spans:
        """Return the treatments of any of these concepts."""
        if self._given.isdisjoint(concepts):
            return self._no_spans
        return self._spans(frozenset(self._given.intersection(concepts)))

    @cached_property
    def _no_spans(self) -> Spans:
        return self._treatments.where(np.empty(0, dtype=np.int64))

    @once_a_grid
    def _spans(self, concepts: frozenset[str]) -> Spans:
        every = self._treatments
        return every.where((every.concept[:, None] == np.array([*concepts], dtype=str)).any(axis=1))

    @once_a_grid
    def running(self, *concepts: str) -> Bools:
        """Return True while a treatment of any of these concepts runs."""
        return self.spans(*concepts).cover(self.stay, self.time)

    def overlap(self, spans: Spans, hours: float, among: Ints | None = None) -> tuple[Ints, Ints]:
        """Return every (span, row) where the span was running at some time in the row's last so many hours."""
        if not len(spans):
            return spans.stay, spans.stay
        first, stop = self.row_at(spans.stay, spans.start), self.row_at(spans.stay, spans.end + hours * HOUR)
        if among is None:
            return expand_ranges(first, stop)
        span, place = expand_ranges(np.searchsorted(among, first), np.searchsorted(among, stop))
        return span, among[place]


def _seen_in(stay: Stay) -> Measurements:
    """Return the measurements that a stay may see."""
    every = stay.chart.measurements
    seen = (every.time >= stay.read_from) & (every.known <= stay.end)
    return every if seen.all() else Measurements._make(column[seen] for column in every)
