"""The simulated stays as medicine: each scenario shows what its name promises, and sepsis is not obvious."""

from datetime import timedelta

import numpy as np
import pytest

from app.simulator import simulate_cohort, simulate_patient
from benchmarks.simulator_fit import hourly, sepsis_aurocs


def worst_sofa(patient):
    """Over the whole stay, from the chart. Enough of the score to tell 2 or more from less."""

    def values(name):
        return patient.chart[name].values

    pf_ratio = values("pao2") / patient.course.support.fio2[patient.chart["pao2"].taken]
    return sum(
        [
            (pf_ratio.min(initial=500) < np.array([400, 300])).sum(),
            (values("platelets").min(initial=200) < np.array([150, 100])).sum(),
            (values("bilirubin").max(initial=0) >= np.array([1.2, 2])).sum(),
            (values("creatinine").max() >= np.array([1.2, 2])).sum(),
            (np.nanmin(values("gcs"), initial=15) < np.array([15, 13])).sum(),
            values("map").min() < 70,
        ]
    )


def test_infection_spares_the_organs_and_sepsis_does_not(adults):
    assert np.mean([worst_sofa(patient) < 2 for patient in adults["infection"]]) >= 0.85
    assert all(worst_sofa(patient) >= 2 for patient in adults["sepsis"])
    assert not any(patient.shock_at for patient in adults["infection"] + adults["sepsis"])


def test_septic_shock_shows_on_the_chart_as_a_high_lactate_on_vasopressors(adults):
    for patient in adults["septic-shock"]:
        assert patient.infected_at < patient.shock_at < patient.discharged
        lactate = patient.chart["lactate"]
        assert lactate.values[patient.course.support.on_vasopressor[lactate.taken]].max() > 2
        assert any(dose.unit == "mL" for dose in patient.course.care.doses)
    assert 0 < sum(patient.course.died for patient in adults["septic-shock"]) < 25


def test_vasopressors_hold_the_pressure_near_its_target(adults):
    held = [np.median(each.course.vitals["map"][each.course.support.on_vasopressor]) for each in adults["septic-shock"]]
    assert 65 < np.median(held) < 78


def test_infections_begin_at_home_or_in_the_unit_and_are_noticed_late(adults):
    patients = adults["sepsis"]
    from_home = [patient for patient in patients if patient.infected_at < patient.arrived]
    assert 15 < len(from_home) < 35
    assert all(patient.course.story.through_emergency for patient in from_home)
    assert len({patient.endotype for patient in patients}) == 5
    unnoticed = [(patient.suspected_at - patient.infected_at) / timedelta(hours=1) for patient in patients]
    assert 2 < min(unnoticed) < 12 < 30 < max(unnoticed)
    assert all(patient.course.care.prescriptions for patient in patients)


@pytest.mark.parametrize("scenario", ["post-surgery", "bleeding", "withdrawal"])
def test_look_alikes_look_ill_but_get_no_treatment_for_infection(adults, scenario):
    def first_day_heart_rate(patients):
        return np.mean([patient.chart["heart_rate"].values[:24].mean() for patient in patients])

    assert first_day_heart_rate(adults[scenario]) > first_day_heart_rate(adults["well"]) + 3
    for patient in adults[scenario]:
        assert patient.infected_at is None
        drugs = [order.drug for order in patient.course.care.prescriptions]
        assert drugs == (["cefazolin"] if scenario == "post-surgery" else [])


def test_withdrawal_is_coded_as_alcohol_dependence(adults):
    (condition,) = (each for each in adults["withdrawal"][0].resources() if each["resourceType"] == "Condition")
    assert condition["code"]["coding"][0]["code"].startswith("F10.2")


def test_children_have_the_weight_and_vital_signs_of_their_age(admitted):
    children = [simulate_patient(2, index, admitted=admitted, scenario="well", child=True) for index in range(150)]
    ages = np.array([child.course.person.age_days / 365.25 for child in children])
    assert ages.min() < 1 / 12
    assert 16 < ages.max() < 18

    def typical(name, group):
        return np.median([np.median(children[index].chart[name].values) for index in np.flatnonzero(group)])

    for name, infant, teenager in (("heart_rate", 140, 80), ("respiratory_rate", 42, 18), ("weight", 6, 50)):
        assert typical(name, ages < 1) == pytest.approx(infant, rel=0.2)
        assert typical(name, ages > 12) == pytest.approx(teenager, rel=0.2)
    assert typical("map", ages < 1) < typical("map", ages > 12) - 10


def test_beat_variability_falls_in_some_septic_children_and_not_in_all(admitted):
    ratios = []
    for index in range(60):
        child = simulate_patient(4, index, admitted=admitted, scenario="sepsis", child=True, minute_vitals=True)
        variation = {strip.end: strip.intervals_ms.std() / strip.intervals_ms.mean() for strip in child.strips}
        before = [value for end, value in variation.items() if end < child.course.story.infection.at]
        during = [value for end, value in variation.items() if abs(end - child.course.suspected) < 240]
        if before and during:
            ratios.append(np.median(during) / np.median(before))
    assert np.median(ratios) < 0.9 < max(ratios)


def test_sepsis_can_be_predicted_but_not_easily(admitted):
    patients = list(simulate_cohort(700, seed=11, start=admitted))
    aurocs = sepsis_aurocs(patients, [hourly(patient) for patient in patients])
    assert 0.7 < aurocs[12].value < 0.9
    assert 0.7 < aurocs[6].value < 0.9
