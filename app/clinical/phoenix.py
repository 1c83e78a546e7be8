"""The Phoenix sepsis score for children (Schlapbach et al. 2024), and the shock and hypoperfusion that go with it.

Sepsis is suspected infection with 2 points or more; shock is sepsis with a cardiovascular point.
Its items are meant to be concurrent, so each is the worst of the last hour, or else the value still held.
The cut-offs are in terminology/data/pediatric_scores.toml.
"""

import numpy as np

from app.chart.arrays import Bools, Floats
from app.chart.grid import Grid
from app.chart.series import Readings
from app.chart.time import HOUR
from app.clinical.consciousness import Consciousness
from app.clinical.organs import Finding, Organ, OrganScore
from app.clinical.oxygenation import AIR, ratios
from app.clinical.shock import LACTATE_HIGH, LACTATE_HOURS, ShockEvidence, recent_lactate
from app.terminology.bands import SCORES
from app.terminology.catalog import INOTROPES, MEASUREMENTS, VASOPRESSORS

POINTS = SCORES["phoenix"]
VASOACTIVES = ("dobutamine", "dopamine", "epinephrine", "milrinone", "norepinephrine", "vasopressin")
GAS_HOURS = 6  # how long a blood gas speaks for the lungs


def phoenix(grid: Grid, gcs: Consciousness) -> OrganScore:
    return OrganScore(
        "Phoenix",
        {
            "respiration": respiration(grid),
            "cardiovascular": cardiovascular(grid),
            "coagulation": coagulation(grid),
            "cns": cns(grid, gcs),
        },
    )


def respiration(grid: Grid) -> Organ:
    findings = []
    for concept, ratio in (("pao2", "pf_ratio"), ("pf_ratio", "pf_ratio"), ("spo2", "sf_ratio")):
        held = MEASUREMENTS["spo2"].hold_hours if concept == "spo2" else GAS_HOURS
        each = ratios(grid, concept, hours=1, or_held=held)
        value = each.readings.value
        supported = POINTS[f"{ratio}_supported"](value) * (each.noninvasive | (each.fio2 > AIR))
        points = np.where(each.invasive, POINTS[f"{ratio}_invasive"](value), supported)
        findings.append(Finding(ratio, *each.worst(points * ~each.saturated)))
    return Organ(findings)


def cardiovascular(grid: Grid) -> Organ:
    count, began = np.zeros(len(grid)), np.full(len(grid), np.nan)
    for drug in VASOACTIVES:
        spans = grid.spans(drug)
        count += spans.cover(grid.stay, grid.time)
        span, row = grid.overlap(spans, 0)
        np.fmin.at(began, row, spans.start[span])
    drugs = Readings(np.where(count > 0, count, np.nan), grid.time, began)
    pressure = grid.lowest(grid.series("map"), 1, or_held=MEASUREMENTS["map"].hold_hours)
    findings = [
        _scored("vasoactives", drugs),
        _scored("lactate", grid.highest(grid.series("lactate"), 1, or_held=LACTATE_HOURS)),
        Finding("map", pressure, POINTS["map"](pressure.value, grid.age_years * 12)),
    ]
    return Organ(findings, adds_up_to=6)


def coagulation(grid: Grid) -> Organ:
    return Organ([_scored(it, grid.held(it)) for it in ("platelets", "inr", "d_dimer", "fibrinogen")], adds_up_to=2)


def cns(grid: Grid, gcs: Consciousness) -> Organ:
    left, right = grid.held("pupil_left_fixed"), grid.held("pupil_right_fixed")
    pupils = Readings(left.value + right.value, np.fmax(left.time, right.time), np.fmax(left.known, right.known))
    return Organ([_scored("fixed_pupils", pupils), _scored("gcs", gcs.latest)])


def shock(score: OrganScore, row: int) -> ShockEvidence | None:
    if not score.organs["cardiovascular"].points[row] >= 1:
        return None
    return ShockEvidence(score.only("cardiovascular").reached(1, row), row)


def hours_since_cardiovascular_point(grid: Grid, score: OrganScore) -> Floats:
    scoring = np.where(score.organs["cardiovascular"].points >= 1, grid.time, np.nan)
    return np.nan_to_num((grid.time - grid.carried(scoring)) / HOUR, nan=np.inf)


def hypoperfusion(grid: Grid) -> Bools:
    """Hypotension for age, by mean or systolic pressure; a lactate of 4 or more; or any vasoactive."""
    hypotensive = np.zeros(len(grid), dtype=bool)
    for concept, bands in (("map", POINTS["map"]), ("sbp", SCORES["pediatric_sirs"]["sbp"])):
        low = bands(grid.value(concept), grid.age_years * 12) > 0
        hypotensive |= low & (grid.age_hours(concept) <= LACTATE_HOURS)
    return hypotensive | (recent_lactate(grid) >= LACTATE_HIGH) | grid.running(*VASOPRESSORS, *INOTROPES)


def _scored(item: str, readings: Readings) -> Finding:
    return Finding(item, readings, POINTS[item](readings.value))
