"""Pediatric SOFA (Matics and Sanchez-Pinto 2017): SOFA with MAP and creatinine by age, and SpO2 for a missing gas."""

import numpy as np

from app.chart.grid import Grid
from app.clinical.definitions import SofaRules
from app.clinical.organs import Finding, Organ, OrganScore
from app.clinical.oxygenation import ratios
from app.clinical.sofa import infusions, worst_lab
from app.terminology.bands import SCORES

POINTS = SCORES["psofa"]


def psofa(grid: Grid, rules: SofaRules, adult: OrganScore) -> OrganScore:
    months = grid.age_years * 12
    pressure, creatinine = grid.lowest(grid.series("map"), 24), worst_lab(grid, "creatinine", rules)
    sf = ratios(grid, "spo2")
    value = sf.readings.value
    points = np.where(sf.invasive | sf.noninvasive, POINTS["sf_ratio_ventilated"](value), POINTS["sf_ratio"](value))
    saturation = Finding("sf_ratio", *sf.worst(points * ~sf.saturated))
    by_age = {
        "respiration": Organ([*adult.organs["respiration"].findings, saturation]),
        "cardiovascular": Organ(
            [*infusions(grid, rules), Finding("map", pressure, POINTS["map"](pressure.value, months))]
        ),
        "renal": Organ([Finding("creatinine", creatinine, POINTS["creatinine"](creatinine.value, months))]),
    }
    return OrganScore("pSOFA", adult.organs | by_age)
