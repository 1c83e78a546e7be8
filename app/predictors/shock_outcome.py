"""Shock as an outcome: septic shock where the chart can show it, and a stand-in where it holds no drugs or cultures."""

import numpy as np

from app.chart.arrays import Bools, Floats
from app.chart.grid import Grid
from app.chart.time import FOREVER, HOUR
from app.clinical.course import Course
from app.clinical.sepsis3 import State
from app.clinical.shock import LACTATE_RAISED, LOW_MAP
from app.errors import ModelError
from app.predictors.base import Abstentions, Target
from app.predictors.targets import first_onset

STAND_IN = "sustained hypotension with raised lactate"
HOLD_HOURS = 24


def needs_stand_in(course: Course) -> bool:
    """Return True if these charts hold no drugs or cultures, and so cannot show septic shock."""
    kinds = {stay.chart.has_care_data for stay in course.grid.stays}
    if len(kinds) > 1:
        raise ModelError("This source mixes FHIR and PhysioNet records, whose outcomes differ. Use one kind at a time.")
    return kinds == {False}


def stand_in_shock(course: Course) -> Target:
    """Return the stand-in outcome: lactate over 2 with MAP under 65, for two hours running.

    Onset is the first of the two hours, so that no row at risk is already part of the outcome.
    """
    grid = course.grid
    lactate, pressure = (grid.hold(grid.charted(concept), HOLD_HOURS).value for concept in ("lactate", "map"))
    met = (lactate > LACTATE_RAISED) & (pressure < LOW_MAP) & (grid.time % HOUR == 0)
    second_hour = met & (grid.earlier(met.astype(float), 1) == 1)
    return until_onset(course, first_time(grid, second_hour) - HOUR, STAND_IN)._replace(stand_in=True)


def septic_shock(course: Course) -> Target:
    """Return Sepsis-3 shock as the outcome."""
    return until_onset(course, first_onset(course, State.SEPTIC_SHOCK), "septic shock")


def not_in_shock(course: Course) -> Abstentions:
    """Abstain for patients who are already in septic shock."""
    return {"already in septic shock": course.episodes.state == State.SEPTIC_SHOCK}


def until_onset(course: Course, onset: Floats, name: str) -> Target:
    """Return an outcome for which adults are at risk until these onsets."""
    grid = course.grid
    return Target(onset, (grid.time < onset[grid.stay]) & ~course.child, name)


def first_time(grid: Grid, met: Bools) -> Floats:
    """Return the time of each stay's first row at which `met` holds, or infinity if there is none."""
    return np.minimum.reduceat(np.where(met & grid.in_stay, grid.time, FOREVER), grid.offsets[:-1])
