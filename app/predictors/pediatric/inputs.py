"""The pediatric inputs: the paper's 36 predictors, its white noise, and the SIRS criteria of its reference marker."""

from zlib import crc32

import numpy as np

from app.chart.arrays import Floats
from app.chart.grid import Grid
from app.chart.time import HOUR
from app.clinical import pediatric_sirs
from app.clinical.course import Course
from app.predictors.pediatric.monitor import BEAT_COLUMNS, VITAL_COLUMNS, beat_measures, vital_measures

FLOWSHEET = ("spo2", "temperature", "fio2")
LABS = (
    "sodium", "potassium", "chloride", "bicarbonate", "bun", "creatinine", "glucose", "calcium", "wbc", "hematocrit",
    "platelets",
)  # fmt: skip
SUPPORT = ("arterial_line", "invasive_ventilation")
FLOWSHEET_HOURS, LAB_HOURS = 24, 48

# Each is (concept, summary).
COLUMNS = [
    *VITAL_COLUMNS,
    *BEAT_COLUMNS,
    *((concept, "") for concept in (*FLOWSHEET, "gcs", *LABS)),
    ("bun", "over creatinine"),
    *((covariate, "") for covariate in ("age", "male", *SUPPORT, "noise")),
]
NAMES = [f"{concept} {summary}".strip() for concept, summary in COLUMNS]
PREDICTORS, SIRS = slice(len(COLUMNS)), slice(len(COLUMNS), None)


def inputs(course: Course, *, with_cosen: bool) -> Floats:
    """Return a row for each hour, with a column for each of COLUMNS and then each SIRS criterion."""
    grid = course.grid
    labs = {concept: grid.hold(grid.series(concept), LAB_HOURS).value for concept in LABS}
    sexes = [{"male": 1, "female": 0}.get(stay.chart.patient.sex or "", np.nan) for stay in grid.stays]
    columns = [
        *vital_measures(grid),
        *beat_measures(grid, with_cosen=with_cosen),
        *(grid.hold(grid.series(concept), FLOWSHEET_HOURS).value for concept in FLOWSHEET),
        course.gcs.latest.value,
        *labs.values(),
        labs["bun"] / labs["creatinine"],
        age_on_admission(grid),
        grid.per_row(sexes),
        *map(grid.running, SUPPORT),
        _white_noise(grid),
        *pediatric_sirs.criteria(grid).values(),
    ]
    return np.array(columns, dtype=float).T


def age_on_admission(grid: Grid) -> Floats:
    """Return each row's age at admission, in years, rounded down to the month.

    A newborn's current age would tell the model how long the stay has lasted.
    """
    return np.floor(grid.age_years[grid.offsets[:-1]] * 12)[grid.stay] / 12


def _white_noise(grid: Grid) -> Floats:
    """Return uniform noise on 0 to 1, hashed (SplitMix64) from patient and hour so that it is reproducible."""
    patient = np.array([crc32(stay.chart.patient.id.encode()) for stay in grid.stays], dtype=np.uint64)
    bits = (patient[grid.stay] << 32) + (grid.time // HOUR).astype(np.int64).view(np.uint64)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> shift)) * np.uint64(multiplier)
    return (bits ^ (bits >> 31)) / 2.0**64
