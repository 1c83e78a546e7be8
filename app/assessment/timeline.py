"""Every stay, hour by hour, as CSV."""

import csv
from collections.abc import Iterable, Iterator
from io import StringIO
from typing import NamedTuple, TextIO

import numpy as np
from numpy.typing import NDArray

from app.assessment.batch import STATES, AssessmentConfig, Batch
from app.assessment.evidence import score_or_none
from app.chart.arrays import Floats, Ints
from app.chart.chart import Chart
from app.chart.stays import batches
from app.chart.time import HOUR, iso
from app.predictors.onset import KINDS

Column = NDArray[np.object_]
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_SMALL_INTEGERS = np.array([*map(str, range(100))], dtype=object)


class Part(NamedTuple):
    """Some stays' share of a timeline."""

    header: str
    rows: str  # as CSV
    stays: int
    hours: int


def write_timeline(charts: Iterable[Chart], config: AssessmentConfig, out: TextIO) -> tuple[int, int]:
    """Write every stay's hours as CSV, and return how many stays and hours were written."""
    return write_parts(timeline_parts(charts, config), out)


def timeline_parts(charts: Iterable[Chart], config: AssessmentConfig) -> Iterator[Part]:
    """Assess every stay, and yield the CSV rows of its whole hours, one batch of stays at a time."""
    for group in batches(charts):
        batch = Batch(group, config)
        rows = np.flatnonzero(batch.grid.in_stay & (batch.grid.time % HOUR == 0))
        columns = {name: column[rows].tolist() for name, column in _columns(batch)}
        columns |= {name: column.tolist() for name, column in _onset_columns(batch, rows)}
        yield Part(_csv([columns]), _csv(zip(*columns.values(), strict=True)), len(group), len(rows))


def write_parts(parts: Iterable[Part], out: TextIO) -> tuple[int, int]:
    """Write the parts under one header, and return how many stays and hours they held."""
    stays = hours = 0
    for part in parts:
        out.write(part.rows if stays else part.header + part.rows)
        stays, hours = stays + part.stays, hours + part.hours
    return stays, hours


def _csv(rows: Iterable[Iterable[object]]) -> str:
    text = StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def _columns(batch: Batch) -> Iterator[tuple[str, Column]]:
    grid, course = batch.grid, batch.course
    yield "patient_id", _text([stay.chart.patient.id for stay in grid.stays])[grid.stay]
    yield "encounter_id", _text([stay.encounter_id or "" for stay in grid.stays])[grid.stay]
    yield "time", _times(grid.time)
    yield "hour", np.floor(grid.hour).astype(int).astype(object)
    yield "state", np.array(STATES, dtype=object)[batch.state]

    yield "sofa", _scores(np.where(course.child, np.nan, course.sofa.total))
    for name, organ in course.sofa.organs.items():
        yield f"sofa_{name}", _scores(np.where(course.child, np.nan, organ.points))
    for name, scored in batch.risks.items():
        yield f"risk_{name}", _decimal(scored.probability)
        yield f"alert_{name}", _scores(np.where(np.isnan(scored.probability), np.nan, scored.alert))
        for column, ppv in zip(("ppv", "ppv_low", "ppv_high"), np.round(scored.ppvs, 3), strict=True):
            yield f"{column}_{name}", _decimal(ppv)
    for name, points in course.bedside.items():
        yield name, _scores(points)
    children, nothing = course.child.any(), np.full(len(grid), np.nan)
    yield "phoenix", _scores(np.where(course.child, course.phoenix.total, np.nan) if children else nothing)
    yield "psofa", _scores(np.where(course.child, course.psofa.total, np.nan) if children else nothing)
    yield "on_vasopressor", _scores(course.on_vasopressor.astype(float))
    yield "hypoperfusion", _scores(course.hypoperfusion.astype(float))
    for name, times in course.episodes.times.items():
        yield name, _times(np.where(batch.deceased, np.nan, times))


def _onset_columns(batch: Batch, rows: Ints) -> Iterator[tuple[str, Column]]:
    onsets = batch.onsets(rows)
    yield "onset_hours", _decimal(onsets.hours)
    yield "onset_low", _decimal(onsets.low)
    yield "onset_high", _decimal(onsets.high)
    yield "onset_kind", np.array(["", *KINDS[1:]], dtype=object)[onsets.kind]
    yield "onset_at", _times(onsets.at)


def _text(texts: list[str]) -> Column:
    """Return a text column, with a quote before any value that a spreadsheet would run as a formula."""
    return np.array([f"'{text}" if text.startswith(_FORMULA_STARTS) else text for text in texts], dtype=object)


def _scores(values: Floats) -> Column:
    """Return a column of scores or flags. Nearly all are small integers, whose text is quicker looked up than made."""
    column = np.full(len(values), "", dtype=object)
    small = (values >= 0) & (values < len(_SMALL_INTEGERS)) & (values == np.floor(values))
    column[small] = _SMALL_INTEGERS[values[small].astype(int)]
    others = ~small & np.isfinite(values)
    column[others] = [str(score_or_none(value)) for value in values[others].tolist()]
    return column


def _decimal(values: Floats) -> Column:
    column = np.full(len(values), "", dtype=object)
    present = ~np.isnan(values)
    column[present] = values[present]
    return column


def _times(times: Floats) -> Column:
    distinct, index = np.unique(np.nan_to_num(times, nan=-np.inf, neginf=-np.inf), return_inverse=True)
    return np.array([iso(time) if time > -np.inf else "" for time in distinct], dtype=object)[index]
