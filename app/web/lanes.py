"""One patient's course as lanes on one time axis."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

import numpy as np

from app.assessment.batch import STATES, Batch
from app.assessment.evidence import value_of
from app.cards.phrases import ago, amount, capital, percent
from app.cards.reasons import ORGANS
from app.chart.arrays import Floats
from app.chart.series import Spans
from app.chart.time import HOUR, to_datetime
from app.clinical.intake_output import highest_dose, running_dose
from app.clinical.shock import LACTATE_RAISED, LOW_MAP
from app.terminology.catalog import CARE, DRUGS, INOTROPES, MEASUREMENTS, VASOPRESSORS
from app.web import wording
from app.web.plot import COLUMNS, PlotScale, line, runs

# The least that each axis spans, so that noise in a steady patient does not look like a swing.
AXES = {
    "heart_rate": (60, 120),
    "sbp": (60, 120),  # for a child, whose hypotension is judged by it
    "map": (55, 95),
    "respiratory_rate": (10, 30),
    "spo2": (90, 100),
    "temperature": (36, 39),
    "lactate": (0, 4),
}
# A line is broken at a longer gap between readings.
LONGEST_BEDSIDE_GAP = 6 * HOUR
LONGEST_LABORATORY_GAP = 24 * HOUR
MOST_DOTS = 80  # with more readings than this, only the last has a dot
# Positions and widths are percentages of the time axis.
NEWEST_WIDTH = 1.5  # what began this minute is drawn this wide
NARROWEST_INFUSION = 0.2
FLAG_WIDTH = 5  # onsets that are closer than this are stacked
FIRST_TICK, LAST_TICK = 4, 92  # so that no label is cut off, or runs into "now"
TICK_HOURS = (1, 2, 3, 6, 12, 24, 48, 96, 168, 336, 720, 2160)
MOST_TICKS = 6
DARKEST_SHADE = 4  # the last of the classes points-N in style.css
BLOCKS_READ_ALOUD = 8
_ONSETS = (  # the column of `Episodes.times`, the label, and the tone
    ("suspected_at", "Infection suspected", "infection"),
    ("sepsis_onset", "Sepsis onset", "sepsis"),
    ("shock_onset", "Shock onset", "shock"),
)


class LaneBlock(NamedTuple):
    """A stretch of time in a lane."""

    x: float
    width: float
    text: str
    tone: str


class LanePoint(NamedTuple):
    """A moment in a lane."""

    x: float
    y: float
    text: str
    time: datetime
    shape: str = "dot"


class AxisLabel(NamedTuple):
    """A value that is marked on a lane's vertical axis."""

    y: float
    text: str


class _CareEvent(NamedTuple):
    """A dose or a culture."""

    name: str
    time: float
    known: float
    status: str  # given, ordered or charted


@dataclass
class CourseLane:
    """One row of the drawing. A plot has a path; a strip has only blocks or points."""

    label: str
    description: str  # the lane in words, for a screen reader
    latest: str = ""
    unit: str = ""
    grade: str | None = None
    path: str = ""  # for SVG
    dense: bool = False
    axis: list[AxisLabel] = field(default_factory=list)
    guide: AxisLabel | None = None  # a dashed line at a limit or an alert level
    blocks: list[LaneBlock] = field(default_factory=list)
    points: list[LanePoint] = field(default_factory=list)


class CourseTimeline:
    """The lanes of a batch of one stay, over its last `hours`, or with None all of it."""

    def __init__(self, batch: Batch, hours: float | None, ended_by: str | None = None) -> None:
        self.ended_by = ended_by
        self._batch, self._grid = batch, batch.grid
        self._stay = batch.grid.stays[0]
        self._now = self._stay.end
        start = max(self._stay.admitted, self._now - (hours or math.inf) * HOUR)
        self._axis = PlotScale(min(start, self._now - HOUR), self._now)
        self._rows = np.flatnonzero(batch.grid.time >= self._axis.low)
        self._x = self._axis.x(batch.grid.time[self._rows])
        self.when_empty = "none in what could be read" if batch.gaps else "none charted in this time"

    def groups(self) -> dict[str, list[CourseLane]]:
        """Return the lanes under their headings."""
        is_child = self._batch.course.child[-1]
        score = self._batch.course.defining_score(-1)
        organs = [self._points(ORGANS[name], organ.points) for name, organ in score.organs.items()]
        return {
            "State and risk": [self._state(), *self._risks()],
            f"{score.name} by organ": [self._points("Total", score.total, points_per_shade=3), *organs],
            "Vital signs and lactate": [self._measured(concept) for concept in AXES if is_child or concept != "sbp"],
            "Vasoactives": list(self._vasoactives()),
            "Antibiotics": list(self._antibiotics()),
            "Cultures": list(self._cultures()),
        }

    def ticks(self) -> list[tuple[float, datetime]]:
        """Return where the axis is labelled, and with which times."""
        low, high = self._axis
        step = HOUR * next((hours for hours in TICK_HOURS if high - low <= MOST_TICKS * hours * HOUR), TICK_HOURS[-1])
        times = np.arange(math.ceil(low / step), high // step + 1) * step
        return [(x, to_datetime(time)) for time in times if FIRST_TICK < (x := self._at(time)) < LAST_TICK]

    def onsets(self) -> list[LanePoint]:
        """Return every episode's onsets, as last dated. One that would cover another goes in the next row."""
        flags: list[LanePoint] = []
        for column, label, tone in _ONSETS:
            times = self._batch.course.episodes.times[column]
            known = ~np.isnan(times)
            is_last_of_its_episode = known & ~np.append(known[1:], False)
            for time in times[is_last_of_its_episode]:
                if time >= self._axis.low:
                    x = self._at(time)
                    row = max((flag.y + 1 for flag in flags if abs(flag.x - x) < FLAG_WIDTH), default=0)
                    flags.append(LanePoint(x, row, label, to_datetime(time), tone))
        return flags

    def _at(self, time: float) -> float:
        return float(self._axis.x(time))

    def _stretches(self, values: Floats) -> Iterator[tuple[float, float, float]]:
        """Yield the x, width and value of each run of one value. A grid row's value holds until the next."""
        shown = values[self._rows]
        edges = np.append(np.minimum(self._x, 100 - NEWEST_WIDTH), 100)
        for first, stop in runs(shown):
            if width := round(float(edges[stop] - edges[first]), 2):
                yield float(edges[first]), width, float(shown[first])

    def _state(self) -> CourseLane:
        looks = [
            (x, width, wording.STATES[STATES[int(state)]])
            for x, width, state in self._stretches(self._batch.state.astype(float))
        ]
        blocks = [LaneBlock(x, width, look.label, look.tone) for x, width, look in looks]
        return CourseLane("State", ", then ".join(block.text for block in blocks), blocks=blocks)

    def _risks(self) -> Iterator[CourseLane]:
        for scored in self._batch.risks.values():
            values, card = scored.probability[self._rows], scored.model.card
            if np.isnan(values).all():
                continue
            highest, level = float(np.nanmax(values)), f"alert level {wording.alert_level(card.threshold)}"
            scale = PlotScale(0, min(math.ceil(max(highest, 1.5 * card.threshold, 0.01) * 100) / 100, 1))
            yield CourseLane(
                scored.model.predictor.title,
                f"at most {percent(highest)}, with an {level}",
                latest="" if np.isnan(values[-1]) else percent(values[-1]),
                grade=card.grade,
                path=line(self._x, scale.y(values)),
                axis=[_label(scale, end, f"{end:.0%}") for end in scale],
                guide=_label(scale, card.threshold, level),
            )

    def _points(self, label: str, points: Floats, points_per_shade: int = 1) -> CourseLane:
        blocks = [
            LaneBlock(x, width, "unmeasured", "unknown")
            if math.isnan(score)
            else LaneBlock(
                x, width, f"{score:.0f}", f"points-{min(math.ceil(score / points_per_shade), DARKEST_SHADE)}"
            )
            for x, width, score in self._stretches(points)
        ]
        latest = "?" if np.isnan(points[-1]) else f"{points[-1]:.0f}"
        return CourseLane(
            label, ", then ".join(block.text for block in blocks[-BLOCKS_READ_ALOUD:]), latest, blocks=blocks
        )

    def _measured(self, concept: str) -> CourseLane:
        measurement, series = MEASUREMENTS[concept], self._grid.series(concept)
        series = series.where((series.time >= self._axis.low) & (series.time <= self._now))
        if not len(series):
            return CourseLane(
                measurement.label, self.when_empty, blocks=[LaneBlock(0, 100, capital(self.when_empty), "calm")]
            )
        lowest, highest = float(series.value.min()), float(series.value.max())
        scale = PlotScale(min(AXES[concept][0], math.floor(lowest)), max(AXES[concept][1], math.ceil(highest)))
        x, y = self._axis.x(series.time), scale.y(series.value)
        longest_gap = LONGEST_LABORATORY_GAP if measurement.laboratory else LONGEST_BEDSIDE_GAP
        lane = CourseLane(
            measurement.label,
            f"from {lowest:g} to {highest:g} {measurement.unit}",
            path=line(x, y, 100 * longest_gap / (self._now - self._axis.low)),
            dense=len(series) > COLUMNS,
            axis=[_label(scale, end, f"{end:g}") for end in scale],
        )
        if not np.isnan(held := self._grid.value(concept)[-1]):
            value = value_of(concept, held, self._now, self._now)
            lane.latest = f"{value.comparator}{round(held, 0 if held >= 50 else 1):g}"
            when = "last" if self.ended_by else ago(self._grid.age_hours(concept)[-1])
            lane.unit = f"{measurement.unit}, {when}"
        guides = {"lactate": LACTATE_RAISED} | ({} if self._batch.course.child[-1] else {"map": LOW_MAP})
        if concept in guides:
            lane.guide = _label(scale, guides[concept], f"{guides[concept]:g}")
        for index in range(len(series)) if len(series) <= MOST_DOTS else [-1]:
            reading = value_of(concept, series.value[index], series.time[index], self._now)
            lane.points.append(LanePoint(float(x[index]), float(y[index]), capital(amount(reading)), reading.time))
        return lane

    def _vasoactives(self) -> Iterator[CourseLane]:
        for drug in (*VASOPRESSORS, *INOTROPES):
            spans = self._grid.spans(drug)
            spans = spans.where(spans.end > self._axis.low)
            if len(spans):
                yield self._infusion(drug, spans)

    def _infusion(self, drug: str, spans: Spans) -> CourseLane:
        """Return a drug's dose over a bar for as long as it ran, so that it shows even where the dose is unknown."""
        # An hour in which it stopped has no running dose, and shows the highest that ran in it.
        running, in_the_hour = running_dose(self._grid, drug), highest_dose(self._grid, drug, spans, 1).value
        doses = np.where(self._grid.running(drug), running, in_the_hour)[self._rows]
        highest, unit = float(np.nanmax(in_the_hour[self._rows], initial=0)), value_of(drug, 0, 0, 0).unit
        scale = PlotScale(0, highest or 1)
        bars = [
            LaneBlock(start, round(max(end - start, NARROWEST_INFUSION), 2), "", "ran")
            for start, end in zip(self._axis.x(spans.start), self._axis.x(spans.end), strict=True)
        ]
        lane = CourseLane(
            capital(DRUGS[drug].label),
            f"at most {highest:g} {unit}" if highest else "dose unknown",
            latest="Stopped",
            unit=f"from at most {highest:g} {unit}" if highest else "dose unknown",
            path=line(self._x, scale.y(doses)) or "M0 0",  # an empty path would make it a strip
            axis=[_label(scale, end, f"{end:g}") for end in scale] if highest else [],
            blocks=bars,
        )
        if (spans.end >= self._now).any():
            lane.latest, lane.unit = "Running", "dose unknown"
            if not np.isnan(dose := running[-1]):
                lane.latest, lane.unit = f"{dose:g}", f"{unit}, {'last' if self.ended_by else 'running'}"
                lane.description = f"{lane.latest} {lane.unit}; {lane.description}"
                lane.points = [LanePoint(100, float(scale.y(dose)), f"{dose:g} {unit}", to_datetime(self._now))]
        return lane

    def _antibiotics(self) -> Iterator[CourseLane]:
        return self._events(
            _CareEvent(
                f"{dose.drug} (prophylaxis)" if dose.reason == "prophylaxis" else dose.drug,
                dose.time,
                dose.known,
                "given" if dose.given else "ordered",
            )
            for dose in self._stay.chart.antibiotics
            if dose.route != "local"
        )

    def _cultures(self) -> Iterator[CourseLane]:
        return self._events(
            _CareEvent(CARE[culture.kind].label, culture.time, culture.known, "charted")
            for culture in self._stay.chart.cultures
        )

    def _events(self, events: Iterator[_CareEvent]) -> Iterator[CourseLane]:
        """Yield a lane of dots for each name. What was not yet known is left out."""
        by_name: dict[str, list[LanePoint]] = defaultdict(list)
        for name, time, known, status in events:
            if self._axis.low <= time and max(time, known) <= self._now:
                by_name[capital(name)].append(LanePoint(self._at(time), 50, capital(status), to_datetime(time), status))
        for name, points in by_name.items():
            yield CourseLane(name, f"last {points[-1].shape} at {points[-1].time:%d %b %H:%M} UTC", points=points)


def _label(scale: PlotScale, value: float, text: str) -> AxisLabel:
    return AxisLabel(float(scale.y(value)), text)
