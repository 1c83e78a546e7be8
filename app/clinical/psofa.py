"""Pediatric SOFA (Matics and Sanchez-Pinto 2017): SOFA with MAP and creatinine by age, and SpO2 for a missing gas."""

from dataclasses import replace

import numpy as np

from app.chart.grid import Grid
from app.clinical.consciousness import Consciousness
from app.clinical.definitions import SofaRules
from app.clinical.organs import Organ, OrganCriterion, OrganScore
from app.clinical.oxygenation import ratios
from app.clinical.sofa import infusions, sofa, worst_lab
from app.terminology.bands import SCORES

POINTS = SCORES["psofa"]


def psofa(grid: Grid, rules: SofaRules, gcs: Consciousness) -> OrganScore:
    """Score every row by pSOFA. It builds on the 1996 table as published, whichever one adults are scored by."""
    adult = sofa(grid, replace(rules, table="1996", organ_support=False), gcs)
    months = grid.age_years * 12
    pressure, creatinine = grid.lowest(grid.series("map"), 24), worst_lab(grid, "creatinine", rules)
    by_age = {
        "respiration": Organ([*adult.organs["respiration"].criteria, _saturation(grid, rules)]),
        "cardiovascular": Organ(
            [*infusions(grid, rules), OrganCriterion("map", pressure, POINTS["map"](pressure.value, months))]
        ),
        "renal": Organ([OrganCriterion("creatinine", creatinine, POINTS["creatinine"](creatinine.value, months))]),
    }
    return OrganScore("pSOFA", adult.organs | by_age)


def _saturation(grid: Grid, rules: SofaRules) -> OrganCriterion:
    """Score SpO2/FiO2. A saturated reading earns no points, since its ratio is only a lower bound."""
    sf_ratios = ratios(grid, "spo2", SofaRules(organ_support=rules.organ_support))
    ventilated, ratio = sf_ratios.support.invasive | sf_ratios.support.noninvasive, sf_ratios.readings.value
    points = np.where(ventilated, POINTS["sf_ratio_ventilated"](ratio), POINTS["sf_ratio"](ratio))
    return OrganCriterion("sf_ratio", *sf_ratios.worst(np.where(sf_ratios.saturated, np.minimum(points, 0), points)))
