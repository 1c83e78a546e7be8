"""Find the values for SOFA's respiratory score: blood gases, SpO2 where there is no recent gas, and ECMO."""

from collections.abc import Iterator

import numpy as np

from app.chart.arrays import Bools, Floats, Ints, argmax_by, pick, pick_index
from app.chart.grid import Grid
from app.chart.time import HOUR
from app.clinical.definitions import SofaRules
from app.clinical.intake_output import treatment_in_last
from app.clinical.organs import Organ, OrganCriterion
from app.clinical.oxygenation import (
    GAS_HOURS,
    SPO2_SATURATES_ABOVE,
    RespiratorySupport,
    rank,
    ratios,
    saturation_ratios,
)
from app.clinical.tables.sofa_shared import BY_VERSION
from app.terminology.catalog import MEASUREMENTS

_NOTES = ("ventilated", "high flow", "FiO2 estimated", "at best: FiO2 not charted", "air assumed", "")


def respiration(grid: Grid, rules: SofaRules) -> Organ:
    """Score the lungs by the worst ratio of the last 24 h."""
    criteria = list(_blood_gases(grid, rules))
    if rules.organ_support:
        criteria += _saturations(grid, rules)
        if len(grid.spans("ecmo")):
            ecmo = treatment_in_last(grid, 24, "ecmo")
            criteria.insert(
                0, OrganCriterion("ecmo", ecmo, BY_VERSION[rules.table].respiration(ecmo=~np.isnan(ecmo.time)))
            )
    return Organ(criteria)


def _blood_gases(grid: Grid, rules: SofaRules) -> Iterator[OrganCriterion]:
    """Score the P/F ratios, as one criterion for each of the notes that they carry."""
    if not len(grid.series("pao2")):
        yield OrganCriterion("pf_ratio", grid.held("pao2"), grid.value("pao2"))  # unmeasured in every row
    for concept in ("pao2", "pf_ratio"):
        if len(grid.series(concept)):
            gases = ratios(grid, concept, rules, or_held=MEASUREMENTS[concept].hold_hours if rules.hold_labs else 0)
            ventilated = _ventilated(gases.support, rules)
            points = BY_VERSION[rules.table].respiration(
                gases.readings.value, ventilated=ventilated | gases.support.high_flow
            )
            note = _note_index(gases.support, ventilated, needs_fio2=concept == "pao2")
            for index in sorted(set(note.tolist())):
                yield OrganCriterion("pf_ratio", *gases.worst(np.where(note == index, points, np.nan)), _NOTES[index])


def _saturations(grid: Grid, rules: SofaRules) -> Iterator[OrganCriterion]:
    """Score the SpO2 readings that were taken once the newest blood gas had become too old to rely on."""
    if not len(grid.series("spo2")):
        return
    sf_ratios, support = saturation_ratios(grid, rules)
    ventilated = _ventilated(support, rules)
    points = BY_VERSION[rules.table].respiration(sf_ratio=sf_ratios.value, ventilated=ventilated | support.high_flow)
    scoring = np.flatnonzero((points > 0) & (grid.series("spo2").value <= SPO2_SATURATES_ABOVE))
    normal = np.flatnonzero(points == 0)

    # A normal reading matters only where none scores, so the newest will do.
    worst = pick_index(normal, grid.newest(sf_ratios.where(normal)))
    gas_expires = _last_gas_time(grid) + GAS_HOURS * HOUR
    taken = pick(sf_ratios.time, worst)
    worst[(grid.time - taken >= 24 * HOUR) | (taken <= gas_expires)] = -1
    if len(scoring):
        event, row = grid.window(sf_ratios.where(scoring), 24)
        event = scoring[event]
        severity = np.where(
            sf_ratios.time[event] <= gas_expires[row], np.nan, rank(points[event], sf_ratios.value[event])
        )
        worst_scoring = pick_index(event, argmax_by(row, severity, len(grid)))
        worst = np.where(worst_scoring >= 0, worst_scoring, worst)

    note = np.where(worst >= 0, _note_index(support, ventilated, needs_fio2=True)[worst], -1)
    readings, earned = sf_ratios.readings.at(worst), pick(points, worst)
    for index in sorted(set(note.tolist()) - {-1}):
        yield OrganCriterion("sf_ratio", readings, np.where(note == index, earned, np.nan), _NOTES[index])


def _last_gas_time(grid: Grid) -> Floats:
    """Return when each row's newest blood gas was drawn, or NaN."""
    return np.fmax(grid.held("pao2").time, grid.held("pf_ratio").time)


def _ventilated(support: RespiratorySupport, rules: SofaRules) -> Bools:
    return support.invasive | (support.noninvasive & rules.noninvasive_is_ventilated)


def _note_index(support: RespiratorySupport, ventilated: Bools, *, needs_fio2: bool) -> Ints:
    """Choose the first of _NOTES that applies to each ratio."""
    about_fio2 = [flag & needs_fio2 for flag in (support.estimated, support.amount_unknown, np.isnan(support.fio2))]
    return np.array([ventilated, support.high_flow, *about_fio2, np.ones(len(ventilated), dtype=bool)]).argmax(axis=0)
