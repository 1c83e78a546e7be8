"""The outcomes that more than one method learns."""

import numpy as np

from app.chart.arrays import Floats
from app.chart.time import FOREVER
from app.clinical.course import Course
from app.clinical.sepsis3 import State
from app.predictors.base import Target

OUTCOME_NAMES = {State.SEPSIS: "sepsis", State.SEPTIC_SHOCK: "septic shock"}


def first_onset(course: Course, state: State) -> Floats:
    """Return each stay's first onset of this state, or infinity if it has none."""
    grid, episodes = course.grid, course.episodes
    onset = np.full(len(grid.stays), FOREVER)
    rows = np.flatnonzero((episodes.state >= state) & grid.in_stay)
    stays, first = np.unique(grid.stay[rows], return_index=True)
    onset[stays] = episodes.times["shock_onset" if state == State.SEPTIC_SHOCK else "sepsis_onset"][rows[first]]
    return onset


def sepsis_onset(course: Course) -> Target:
    """Return sepsis as the outcome to learn.

    Data with its own label keeps that label and all its rows. Other charts are labelled by our definition.
    """
    grid = course.grid
    charts = [stay.chart for stay in grid.stays]
    labelled = np.array([np.nan if chart.labelled_onset is None else chart.labelled_onset for chart in charts])
    by_definition = np.where([chart.has_care_data for chart in charts], first_onset(course, State.SEPSIS), np.nan)
    onset = np.where(np.isnan(labelled), by_definition, labelled)
    at_risk = ~np.isnan(labelled)[grid.stay] | (grid.time < onset[grid.stay])
    return Target(onset, at_risk & ~course.child, "sepsis")
