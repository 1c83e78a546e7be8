"""Sepsis by SIRS (Bone et al. 1992; Levy et al. 2003), hour by hour, for comparison and as InSight's label.

Septic shock has the five parts of the InSight paper: SIRS, infection, organ dysfunction, hypotension and fluids.
Nothing is remembered from one hour to the next, which is why these states flicker where Sepsis-3's do not.
"""

import numpy as np

from app.chart.arrays import Bools, Ints
from app.chart.grid import Grid
from app.clinical.bedside import POSITIVE_FROM
from app.clinical.course import Course
from app.clinical.intake_output import fluid_volume
from app.clinical.sepsis3 import DYSFUNCTION, State
from app.clinical.shock import LACTATE_RAISED

LOW_SBP = 90  # mmHg
FLUID_ML = 1200  # in 24 h
FLUID_ML_PER_KG = 20


def sepsis2_states(course: Course, infected: Bools) -> Ints:
    """Severe sepsis counts as sepsis. The caller says who is infected: by discharge code, or by culture and drug."""
    septic = infected & (course.bedside["sirs"] >= POSITIVE_FROM["sirs"])
    shocked = septic & organ_dysfunction(course) & hypotensive(course.grid) & given_fluids(course.grid)
    return np.select([shocked, septic, infected], [State.SEPTIC_SHOCK, State.SEPSIS, State.SUSPECTED_INFECTION])


def organ_dysfunction(course: Course) -> Bools:
    """The paper does not define it. Here: 2 SOFA points in one organ, or a raised lactate."""
    failing = [organ.points >= DYSFUNCTION for organ in course.sofa.organs.values()]
    return np.any(failing, axis=0) | (course.grid.value("lactate") > LACTATE_RAISED)


def hypotensive(grid: Grid) -> Bools:
    """Systolic pressure was under 90 an hour ago, and in every reading since, of which there is at least one."""
    return (grid.earlier(grid.value("sbp"), 1) < LOW_SBP) & (grid.highest(grid.series("sbp"), 1).value < LOW_SBP)


def given_fluids(grid: Grid) -> Bools:
    return fluid_volume(grid, 24) >= np.fmin(FLUID_ML, FLUID_ML_PER_KG * grid.value("weight"))
