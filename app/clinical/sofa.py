"""SOFA (Vincent et al. 1996): six organs, each scored 0 to 4 by its worst value in the last 24 h.

The cut-offs are in terminology/data/scores.toml. An organ with no data is unmeasured, not 0.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from app.chart.arrays import filled
from app.chart.grid import Grid, once_a_grid
from app.chart.series import Readings, Spans
from app.chart.time import HOUR
from app.clinical.consciousness import Consciousness
from app.clinical.definitions import SofaRules
from app.clinical.intake_output import daily_urine, highest_dose, lowest_of_day
from app.clinical.organs import Finding, Organ, OrganScore
from app.clinical.oxygenation import ratios
from app.terminology.bands import SCORES
from app.terminology.catalog import MEASUREMENTS, VASOPRESSORS

POINTS = SCORES["sofa"]


def sofa(grid: Grid, rules: SofaRules, gcs: Consciousness) -> OrganScore:
    return OrganScore(
        "SOFA",
        {
            "respiration": respiration(grid, rules),
            "coagulation": Organ([_scored("platelets", worst_lab(grid, "platelets", rules, sign=-1))]),
            "liver": Organ([_scored("bilirubin", worst_lab(grid, "bilirubin", rules))]),
            "cardiovascular": cardiovascular(grid, rules),
            "cns": cns(gcs),
            "renal": renal(grid, rules),
        },
    )


def respiration(grid: Grid, rules: SofaRules) -> Organ:
    """Ventilation gates only 3 and 4 points."""
    findings: list[Finding] = []
    for concept in ("pao2", "pf_ratio"):
        if concept == "pf_ratio" and not len(grid.series(concept)):
            continue
        pf = ratios(grid, concept, rules, or_held=_held_for(concept, rules))
        ventilated = pf.invasive | (pf.noninvasive & rules.noninvasive_is_ventilated)
        assumed = np.isnan(pf.fio2) & (concept == "pao2")
        for chosen, bands, note in (
            (ventilated, "pf_ratio_ventilated", "ventilated"),
            (~ventilated & ~assumed, "pf_ratio", ""),
            (~ventilated & assumed, "pf_ratio", "air assumed"),
        ):
            if chosen.any() or not findings:
                points = POINTS[bands](np.where(chosen, pf.readings.value, np.nan))
                findings.append(Finding("pf_ratio", *pf.worst(points), note))
    return Organ(findings)


@once_a_grid
def cardiovascular(grid: Grid, rules: SofaRules) -> Organ:
    pressure = grid.series("map") if rules.estimate_map else grid.charted("map")
    return Organ([*infusions(grid, rules), _scored("map", grid.lowest(pressure, 24))])


def infusions(grid: Grid, rules: SofaRules) -> Iterator[Finding]:
    """A drug running at an unknown dose earns the least that the drug can."""
    for drug in (*VASOPRESSORS, "dobutamine"):
        spans = grid.spans(drug)
        if not len(spans) or not (drug in POINTS or rules.other_vasopressors):
            continue
        if rules.infusions_on_the_hour:
            spans = _on_the_hour(spans)
        dose = highest_dose(grid, drug, spans, 24, rules.dose_decimals)
        least = np.where(np.isnan(dose.time), np.nan, filled(dose.value))
        yield Finding(drug, dose, POINTS.get(drug, POINTS["other_vasopressor"])(least))


def cns(gcs: Consciousness) -> Organ:
    motor = _scored("gcs_motor", gcs.lowest(gcs.motor))._replace(note="verbal not testable")
    return Organ([_scored("gcs", gcs.lowest(gcs.total)), motor])


def renal(grid: Grid, rules: SofaRules) -> Organ:
    urine = daily_urine(grid, rules.fewest_urine_entries)
    return Organ(
        [
            _scored("creatinine", worst_lab(grid, "creatinine", rules)),
            _scored("urine_24h", lowest_of_day(grid, urine) if rules.urine == "worst" else urine),
            _scored("urine_24h", grid.held("urine_24h")),
        ]
    )


def worst_lab(grid: Grid, concept: str, rules: SofaRules, sign: float = 1) -> Readings:
    return grid.highest(grid.series(concept), 24, sign=sign, or_held=_held_for(concept, rules))


def _held_for(concept: str, rules: SofaRules) -> float:
    return MEASUREMENTS[concept].hold_hours if rules.hold_labs else 0


def _scored(concept: str, readings: Readings) -> Finding:
    return Finding(concept, readings, POINTS[concept](readings.value))


def _on_the_hour(spans: Spans) -> Spans:
    hourly = replace(spans, start=(spans.start // HOUR + 1) * HOUR, end=np.floor(spans.end / HOUR) * HOUR)
    return hourly.where((hourly.start <= hourly.end) & ~np.isnan(spans.rate))
