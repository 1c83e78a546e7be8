"""The pediatric model: its inputs, its 2005 label, serving and training."""

import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from app.chart.chart import Antibiotic, Beats, Chart, Culture, Encounter, Measurements, Patient, Treatment
from app.chart.time import DAY, FOREVER, HOUR, YEAR
from app.errors import ModelError
from app.evaluation import Outcomes, auroc
from app.predictors.array_files import read_arrays
from app.predictors.pediatric import PREDICTOR
from app.predictors.pediatric.inputs import NAMES
from app.predictors.signals import dfa_slope
from app.predictors.storage import SHIPPED, load_model
from app.terminology.catalog import MEASUREMENTS
from tests.predictors.courses import batch_course, live_course

ADMITTED = 20_000 * DAY


def at(hour):
    return ADMITTED + hour * HOUR


def child(*readings, hours=24, age=4, **events):
    """Return a well child's chart with extra readings, each (concept, hours, values) and perhaps the hour known."""
    hourly = np.arange(hours + 1)
    columns = []
    for concept, hour, value, *known in [("heart_rate", hourly, 100), ("respiratory_rate", hourly, 20), *readings]:
        when = at(np.atleast_1d(hour))
        columns.append(np.broadcast_arrays(MEASUREMENTS[concept].index, when, at(known[0]) if known else when, value))
    concept, *rest = np.concatenate(columns, axis=1)
    return Chart(
        Patient("child", ADMITTED - age * YEAR, "male"),
        [Encounter(ADMITTED, at(hours), "icu", "icu", "icu")],
        Measurements.of(concept.astype(np.int64), *rest),
        **events,
    )


def on_monitor(seed=0):
    """Minute vitals that arrive in blocks of 50 minutes, and a strip of beats every 20 that is 10 minutes late."""
    random, hour = np.random.default_rng(seed), (np.arange(8 * 60) + 0.5) / 60
    streams = {"heart_rate": 100, "respiratory_rate": 20, "spo2": 95, "sbp": 95, "dbp": 55}
    return child(
        *((name, hour, random.normal(mean, 1, len(hour)), np.ceil(hour * 1.2) / 1.2) for name, mean in streams.items()),
        ("wbc", 2, 14, 5.5),
        hours=8,
        beats=[Beats(at(start), at(start + 1 / 6), tuple(random.normal(600, 15, 200))) for start in np.arange(24) / 3],
    )


def treated(culture, dose, route="parenteral", kind="blood_culture"):
    return {
        "cultures": [Culture(at(culture), at(culture), kind)],
        "antibiotics": [Antibiotic(at(dose), at(dose), at(dose + 24), "ceftriaxone", True, route, "treatment")],
    }


def febrile(hour):
    """SIRS for one hour: a fever and a fast heart."""
    return ("temperature", [hour, hour + 1], [39.2, 37]), ("heart_rate", hour, 170)


def live(chart, hour):
    return live_course(chart, at(hour))


def inputs(course, row=-1, **options):
    return dict(zip(NAMES, PREDICTOR(**options).features(course)[row], strict=False))


@pytest.fixture(scope="module")
def shipped():
    return load_model("pediatric")


# Inputs


@pytest.mark.parametrize("hour", [2, 5, 5.37])
def test_a_live_row_is_the_batch_row_and_knows_nothing_later(hour):
    chart, features = on_monitor(), PREDICTOR(cosen=True).features
    now = features(live(chart, hour))[-1]
    seen = chart.measurements.known <= at(hour)
    so_far = replace(
        chart,
        measurements=Measurements(*(column[seen] for column in chart.measurements)),
        beats=[run for run in chart.beats if run.known <= at(hour)],
    )
    ended = replace(chart, encounters=[chart.encounters[0]._replace(end=at(hour))])

    assert np.isfinite(now[:16]).all()
    np.testing.assert_array_equal(now, features(live(so_far, hour))[-1])
    np.testing.assert_array_equal(now, features(batch_course(on_monitor(1), ended))[-1])
    if hour == int(hour):
        np.testing.assert_array_equal(now, features(batch_course(chart, on_monitor(1)))[hour])


def test_a_steady_newborn_looks_the_same_on_any_day_but_for_noise_that_tells_nothing():
    features = PREDICTOR().features(batch_course(child(hours=60 * 24, age=0.01)))[:, : len(NAMES)]
    noise = features[:, NAMES.index("noise")]

    np.testing.assert_array_equal(features[1, :-1], features[-1, :-1])
    assert noise.std() == pytest.approx(12**-0.5, abs=0.01)
    assert abs(np.corrcoef(noise, np.arange(len(noise)))[0, 1]) < 0.07
    assert abs(np.corrcoef(noise[1:], noise[:-1])[0, 1]) < 0.07


def test_a_row_averages_all_four_windows_of_its_hour():
    minute = np.arange(1, 181)
    spo2 = np.random.default_rng(0).normal(95, 1, 180)
    row = inputs(live(child(("spo2", minute / 60, spo2)), 3))

    windows = [spo2[end - 30 : end] for end in (135, 150, 165, 180)]
    assert row["spo2 mean"] == pytest.approx(np.mean(windows))
    assert row["spo2 SD"] == pytest.approx(np.std(windows, axis=1, ddof=1).mean())


def test_streams_that_move_against_each_other_correlate_negatively():
    hour, wave = np.arange(1, 181) / 60, np.sin(np.arange(1, 181) * np.pi / 5)
    row = inputs(live(child(("heart_rate", hour, 100 + 9 * wave), ("spo2", hour, 95 - wave)), 3))
    assert row["heart_rate correlation with spo2"] == pytest.approx(-1)


def test_beat_measures_come_from_the_strip_and_cosen_only_on_request():
    beats = np.random.default_rng(0).normal(600, 15, 300)
    course = live(child(beats=[Beats(at(2.55), at(2.7), tuple(beats))]), 3)
    row = inputs(course)

    assert row["rr_interval SD"] == pytest.approx(beats.std(ddof=1))
    assert row["rr_interval DFA"] == pytest.approx(dfa_slope(beats))
    assert np.isnan(row["rr_interval COSEn"])
    assert inputs(course, cosen=True)["rr_interval COSEn"] < 0


def test_hourly_charting_gives_means_and_no_dynamics_and_labs_last_48_hours():
    course = batch_course(child(("bun", 1, 20), ("creatinine", 1, 0.5), ("temperature", 1, 38), hours=60))

    assert inputs(course)["heart_rate mean"] == 100
    assert np.isnan(inputs(course)["heart_rate SD"])
    np.testing.assert_array_equal([inputs(course, row)["bun over creatinine"] for row in (49, 50)], [40, np.nan])
    np.testing.assert_array_equal([inputs(course, row)["temperature"] for row in (25, 26)], [38, np.nan])


# The 2005 label


@pytest.mark.parametrize(
    ("chart", "onset"),
    [
        (child(*febrile(10), **treated(15.5, 17)), at(15.5)),
        (child(*febrile(15.2), **treated(15.5, 17)), FOREVER),  # gone again before any row saw it
        (child(*febrile(2), **treated(15.5, 17)), FOREVER),
        (child(*febrile(18), **treated(15.5, 17)), FOREVER),
        (child(*febrile(10), **treated(15.5, 22)), FOREVER),
        (child(*febrile(10), **treated(15.5, 17, route="enteral")), FOREVER),
        (child(*febrile(10), **treated(15.5, 17, kind="urine_culture")), FOREVER),
        (child(("temperature", 15.2, 39), ("heart_rate", 16, 170), **treated(15.5, 17)), at(15.5)),
    ],
    ids=["all three", "fleeting", "old SIRS", "late SIRS", "late dose", "by mouth", "urine", "seen by the next row"],
)
def test_an_event_is_a_blood_culture_after_sirs_and_before_a_parenteral_dose(chart, onset):
    course = batch_course(child(), chart)
    target = PREDICTOR().target(course)
    assert target.onset.tolist() == [FOREVER, onset]
    np.testing.assert_array_equal(target.rows, course.grid.time < target.onset[course.grid.stay])


def test_fourteen_days_after_sepsis_on_admission_and_time_on_ecmo_are_censored():
    first, second = treated(-0.5, 1), treated(400.5, 401)
    chart = child(
        *febrile(0),
        *febrile(399),
        hours=420,
        treatments=[Treatment(at(349.5), at(359.5), "ecmo")],
        **{kind: first[kind] + second[kind] for kind in first},
    )
    target = PREDICTOR().target(batch_course(chart))

    assert target.onset.tolist() == [at(400.5)]
    assert np.flatnonzero(target.rows).tolist() == [*range(336, 350), *range(360, 401)]


# Serving


@pytest.mark.parametrize(
    ("chart", "reason"),
    [
        (child(age=30), "18 or older"),
        (child(age=np.nan), "age unknown"),
        (child(treatments=[Treatment(at(3), FOREVER, "ecmo")]), "on ECMO"),
        (child(*febrile(10), **treated(15.5, 17)), "in the last 14 days"),
        (child(("lactate", 17, 12), **treated(15.5, 17)), "already meets sepsis criteria"),
    ],
)
def test_it_abstains_outside_its_population(shipped, chart, reason):
    scored = shipped.score(live(chart, 18))
    assert np.isnan(scored.probability[-1])
    assert reason in scored.abstention(-1)


def test_a_culture_stops_the_score_only_once_the_dose_is_known(shipped):
    scored = shipped.score(batch_course(child(*febrile(10), **treated(15.5, 17))))
    assert np.flatnonzero(np.isnan(scored.probability))[0] == 17


def test_from_hourly_charting_a_fever_raises_the_risk_and_is_the_reason(shipped):
    well, ill = (shipped.score(live(child(("temperature", 5, degrees), ("wbc", 1, 10)), 6)) for degrees in (36.9, 39.3))
    risk = ill.probability[-1]

    assert risk > 2 * well.probability[-1]
    assert shipped.predictor.explain(ill.course, ill.features, -1)[0].concept == "temperature"


def test_the_shipped_model_is_simulated_small_and_needs_neither_scikit_learn_nor_cosen(shipped):
    assert (shipped.card.grade, shipped.card.options["cosen"]) == ("simulated", False)
    assert sum(file.stat().st_size for file in (SHIPPED / "pediatric").iterdir()) < 2e6
    code = "from app.predictors.storage import load_model as load; load('pediatric'); import sys"
    check = "assert not {'sklearn', 'app.predictors.signals.cosen'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", f"{code}; {check}"], check=True)


def test_the_method_check_takes_only_records_with_their_own_label():
    course = batch_course(child(age=70, has_care_data=False, labelled_onset=at(20)), child())
    check = PREDICTOR(adults=True)

    np.testing.assert_array_equal(check.target(course).onset, [at(20), np.nan])
    np.testing.assert_array_equal(*check.outside_population(course).values(), course.grid.stay == 1)
    assert np.isnan(PREDICTOR().target(course).onset[0])


@pytest.mark.parametrize("options", [{"learner": "svm"}, {"cosen": "no"}])
def test_a_wrong_option_is_refused(options):
    with pytest.raises(ModelError, match=next(iter(options))):
        PREDICTOR(**options)


# Learning


def cohort(seed):
    """Both a low and a high white count mark a case. No patient has beat intervals."""
    random = np.random.default_rng(seed)
    patient, hour = np.divmod(np.arange(1200), 4)
    case = patient % 5 == 0
    features = random.normal(size=(len(patient), len(NAMES) + 4))
    features[case, NAMES.index("wbc")] += random.choice([-3, 3], case.sum())
    features[:, [name.startswith("rr_interval") for name in NAMES] + [False] * 4] = np.nan
    return features, Outcomes(patient, patient, hour.astype(float), np.where(case, 4.0 - hour, FOREVER), 12)


@pytest.mark.parametrize("learner", ["forest", "logistic"])
def test_each_learner_finds_a_u_shaped_risk_and_survives_saving(learner, tmp_path):
    trained, loaded = PREDICTOR(learner=learner), PREDICTOR(learner=learner)
    trained.fit(*cohort(0), seed=0)
    trained.save(tmp_path)
    loaded.load(tmp_path)
    features, outcomes = cohort(1)

    np.testing.assert_array_equal(loaded.predict(features), trained.predict(features))
    assert auroc(outcomes, loaded.predict(features)).value > 0.9

    marker, _, importance, profiles = loaded.findings(features, outcomes).values()
    assert float(marker[0]["AUROC, SIRS marker"].split()[0]) == 0.5
    assert (importance[0]["Input"], importance[0]["Above the noise"]) == ("wbc", "yes")
    low, middle, high = (float(profiles[0][f"{centile}th centile"].split()[2]) for centile in (5, 50, 95))
    assert low > 2 * middle < high


def test_a_forest_whose_branches_loop_is_refused_and_never_scored(tmp_path):
    file = shutil.copytree(SHIPPED / "pediatric", tmp_path / "model") / "learner.npz"
    arrays = read_arrays(file)
    arrays["left"][0] = 0
    np.savez(file, **arrays)
    with pytest.raises(ModelError, match="not a tree"):
        load_model("pediatric", file.parent)
