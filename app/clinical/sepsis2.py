"""Sepsis by SIRS (Bone et al. 1992; Levy et al. 2003), hour by hour, for comparison and as InSight's label.

Septic shock has the five parts of the InSight paper: SIRS, infection, organ dysfunction, hypotension and fluids.
Nothing is remembered from one hour to the next, which is why these states flicker where Sepsis-3's do not.
"""

from dataclasses import replace

import numpy as np

from app.chart.arrays import Bools, Ints
from app.chart.grid import Grid
from app.clinical.course import Course
from app.clinical.intake_output import fluid_volume
from app.clinical.limits import LIMITS
from app.clinical.sepsis3 import DYSFUNCTION_POINTS, State
from app.clinical.shock import LACTATE_RAISED
from app.clinical.sofa import sofa

LOW_SBP: float = LIMITS["sepsis2"]["low_sbp_mmhg"]
FLUID_ML: float = LIMITS["sepsis2"]["fluid_ml_per_day"]
FLUID_ML_PER_KG: float = LIMITS["sepsis2"]["fluid_ml_per_kg"]


def sepsis2_states(course: Course, infected: Bools) -> Ints:
    """Return each row's State, with severe sepsis as sepsis. The caller says who is infected."""
    septic = infected & (course.bedside["sirs"] >= LIMITS["positive_from"]["sirs"])
    shocked = septic & organ_dysfunction(course) & hypotensive(course.grid) & given_fluids(course.grid)
    return np.select([shocked, septic, infected], [State.SEPTIC_SHOCK, State.SEPSIS, State.SUSPECTED_INFECTION])


def organ_dysfunction(course: Course) -> Bools:
    """Return True for 2 points of the 1996 SOFA in one organ, or a raised lactate. The paper does not define it."""
    score = sofa(course.grid, replace(course.definition.sofa, table="1996", organ_support=False), course.gcs)
    failing = [organ.points >= DYSFUNCTION_POINTS for organ in score.organs.values()]
    return np.any(failing, axis=0) | (course.grid.value("lactate") > LACTATE_RAISED)


def hypotensive(grid: Grid) -> Bools:
    """Return True if systolic pressure was low an hour ago, and in each of one or more readings since."""
    return (grid.earlier(grid.value("sbp"), 1) < LOW_SBP) & (grid.highest(grid.series("sbp"), 1).value < LOW_SBP)


def given_fluids(grid: Grid) -> Bools:
    """Return True if the last 24 h hold enough fluid to count as resuscitation."""
    return fluid_volume(grid, 24) >= np.fmin(FLUID_ML, FLUID_ML_PER_KG * grid.value("weight"))
