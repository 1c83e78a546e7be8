from dataclasses import replace

import msgspec
import pytest
from scipy.special import expit, logit

from app.chart.stays import all_stays
from app.clinical.definitions import DEFAULT
from app.predictors.storage import load_model
from app.training.gate import Verdict, judge
from app.training.stay_log import StayLog
from tests.support.hospital import chart, charts


@pytest.fixture(scope="module")
def later():
    return charts(600, 1200)


def changed(model, **fields):
    return replace(model, card=msgspec.structs.replace(model.card, **fields))


def failures(candidate, current, patients):
    verdict = judge(candidate, current, iter(patients), DEFAULT)
    assert msgspec.json.decode(msgspec.json.encode(verdict), type=Verdict) == verdict
    assert verdict.passed == all(check.passed for check in verdict.checks)
    return [check.name for check in verdict.checks if not check.passed]


def test_a_better_model_passes_on_later_patients(site_model, later):
    assert failures(site_model, load_model("sepsis"), later) == []


def test_a_worse_model_fails_on_its_auprc(site_model, later):
    assert "AUPRC by hour" in failures(load_model("sepsis"), site_model, later)


def test_overconfidence_fails_on_its_slope_and_not_on_its_ranking(site_model, later):
    slope, intercept = site_model.card.calibration
    same_threshold = float(expit(1.5 * logit(site_model.card.threshold)))
    bold = changed(site_model, calibration=(1.5 * slope, 1.5 * intercept), threshold=same_threshold)
    assert failures(bold, site_model, later) == ["Calibration slope"]


def test_a_low_threshold_fails_on_its_budget(site_model, later):
    eager = changed(site_model, threshold=site_model.card.base_rate)
    assert failures(eager, site_model, later) == ["False alerts a patient-day"]


@pytest.mark.parametrize("card_lacks", [{}, {"training_counts": None}], ids=["format 3", "format 2"])
def test_a_model_that_never_alerts_fails_on_its_sensitivity(site_model, later, card_lacks):
    assert failures(changed(site_model, threshold=1, **card_lacks), site_model, later) == ["Sensitivity by stay"]


def test_a_model_that_catches_few_of_the_cases_that_it_used_to_fails(site_model, later):
    quiet = changed(site_model, threshold=float(expit(logit(site_model.card.threshold) + 2)))
    sensitivity = judge(quiet, site_model, iter(later), DEFAULT).checks[-1]
    assert sensitivity.figure.value > 0
    assert not sensitivity.passed


@pytest.mark.parametrize("patients", [5, 150])
def test_on_too_few_events_nothing_passes(site_model, later, patients):
    verdict = judge(site_model, site_model, [*charts(0, 3), *later[:patients]], DEFAULT)
    assert [str(check).rpartition(". ")[2] for check in verdict.checks] == ["Failed.", *["Not judged."] * 4]
    assert not any(check.passed for check in verdict.checks)
    assert verdict.patients.startswith(f"{patients} stays")
    assert "3 other patients were left out" in verdict.patients


def test_no_patient_counts_whom_either_model_may_have_seen(site_model):
    shipped = load_model("sepsis")
    doubtful = [*charts(0, 484), chart(3, readmitted_as=900), *charts(600, 620, origin="public")]
    for candidate, current in ((site_model, shipped), (shipped, site_model)):
        verdict = judge(candidate, current, doubtful, DEFAULT)
        assert (verdict.passed, verdict.checks[0].figure.value) == (False, 0)
    assert judge(site_model, shipped, [*doubtful, chart(484)], DEFAULT).patients.startswith(
        "1 stay of patients first admitted after"
    )


def test_training_beside_public_patients_does_not_make_our_own_look_unseen():
    stay_log = StayLog()
    stays = [stay for patient in (*charts(0, 3, origin="public"), *charts(10, 13)) for stay in all_stays(patient)]
    span = stay_log.span(stay_log.enter(stays, [""] * len(stays)))
    assert not stay_log.came_after(span).any()
