"""Plots, bars and timelines, worked out to the coordinates that the templates draw."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from app.evaluation import Estimate

LEFT, RIGHT, TOP, BOTTOM = 58, 404, 12, 262  # of the plotting area, in a picture of 420 by 310
MOST_TICKS = 5
LANE_LEFT, LANE_RIGHT, LANE_HEIGHT = 110, 700, 34  # in a timeline that is 760 wide


@dataclass(frozen=True)
class Axis:
    """An axis from zero to a round number that is at least `highest`."""

    label: str
    highest: float = 1
    spec: str = ".0%"
    marks: Sequence[float] = ()  # instead of round numbers
    names: Sequence[str] = ()  # to write at the marks, instead of their numbers

    @property
    def ticks(self) -> Sequence[float]:
        """Return the values at which the axis is marked."""
        if self.marks:
            return self.marks
        highest = self.highest or 1
        power = 10 ** math.floor(math.log10(highest / MOST_TICKS))
        needed = highest * 0.999  # so that a rounding error adds no tick
        step = next(digit * power for digit in (1, 2, 5, 10) if digit * power * MOST_TICKS >= needed)
        return [step * number for number in range(math.ceil(needed / step) + 1)]

    def text(self, tick: float) -> str:
        """Return what is written at a tick."""
        if self.names:
            return self.names[list(self.marks).index(tick)]
        return f"{tick * 100:.3g}%" if self.spec.endswith("%") else format(tick, self.spec)

    def place(self, value: float, start: float, end: float) -> float:
        """Return the coordinate of a value, on an axis that is drawn from `start` to `end`."""
        top = self.highest if self.marks else self.ticks[-1]
        return round(start + (end - start) * min(max(value / top, 0), 1), 1)


@dataclass(frozen=True)
class Line:
    """A curve, with its name for the legend."""

    name: str
    style: str  # a class of the style sheet
    x: ArrayLike
    y: ArrayLike


class Dot(NamedTuple):
    """A dot with its interval, and perhaps a short label."""

    x: float
    y: Estimate
    label: str = ""


@dataclass(frozen=True)
class Plot:
    """Lines and dots on two axes."""

    title: str
    x: Axis
    y: Axis
    lines: Sequence[Line] = ()
    dots: Sequence[Dot] = ()
    area = (LEFT, RIGHT, TOP, BOTTOM)

    def x_coordinate(self, value: float) -> float:
        """Return the horizontal coordinate of a value."""
        return self.x.place(value, LEFT, RIGHT)

    def y_coordinate(self, value: float) -> float:
        """Return the vertical coordinate of a value."""
        return self.y.place(value, BOTTOM, TOP)

    @property
    def back_to_front(self) -> list[Line]:
        """Return the lines in drawing order. The current model's dashes go last, or an equal curve would hide them."""
        current = [line for line in self.lines if line.style == "current"]
        return [line for line in reversed(self.lines) if line.style != "current"] + current

    def points(self, line: Line) -> str:
        """Return a line's coordinates as SVG takes them."""
        pairs = np.column_stack([line.x, line.y]).astype(float)
        return " ".join(
            f"{self.x_coordinate(x)},{self.y_coordinate(y)}" for x, y in pairs[np.isfinite(pairs).all(axis=1)].tolist()
        )


@dataclass(frozen=True)
class Plots:
    """Plots side by side."""

    plots: Sequence[Plot]


@dataclass(frozen=True)
class Bars:
    """A bar and a whisker for each figure."""

    title: str
    values: Mapping[str, Estimate]
    spec: str
    full: float | None = None  # the value of a bar of full width; by default the longest

    def percent(self, value: float | None) -> float:
        """Return a value as a percentage of the full width."""
        longest = self.full or max(figure.high or figure.value or 0 for figure in self.values.values())
        return round(100 * max(value or 0, 0) / longest, 1) if longest > 0 else 0


class Track(NamedTuple):
    """One row of a timeline: readings if it has values, or else events."""

    name: str
    hours: Sequence[float]
    values: Sequence[float] = ()

    def height(self, value: float) -> float:
        """Return how far down the lane a value is drawn."""
        lowest, highest = min(self.values), max(self.values)
        share = (value - lowest) / (highest - lowest) if highest > lowest else 0.5
        return round(LANE_HEIGHT - 6 - share * (LANE_HEIGHT - 12), 1)


@dataclass(frozen=True)
class TrackChart:
    """What was charted in the hours around one moment, which is hour zero."""

    lanes: Sequence[Track]
    hours: int  # either side
    area = (LANE_LEFT, LANE_RIGHT, LANE_HEIGHT)

    def x_coordinate(self, hour: float) -> float:
        """Return the horizontal coordinate of an hour."""
        return round(LANE_LEFT + (LANE_RIGHT - LANE_LEFT) * (hour + self.hours) / (2 * self.hours), 1)
