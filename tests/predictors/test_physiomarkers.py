"""The physiomarkers model: its windows, its two fits and the shipped model."""

import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from sklearn.kernel_approximation import RBFSampler
from sklearn.svm import SVC

from app.chart.chart import Chart, Encounter, Measurements, Patient
from app.chart.time import DAY, FOREVER, HOUR, MINUTE, YEAR
from app.errors import ModelError
from app.evaluation import Outcomes, auroc
from app.predictors.physiomarkers import PREDICTOR
from app.predictors.physiomarkers.streams import COLUMNS, Physiomarker, stream_windows
from app.predictors.physiomarkers.study import AlignedSets, BandStudy
from app.predictors.physiomarkers.svm import RANDOM_FEATURES, KernelSvm, Scaler
from app.predictors.storage import SHIPPED, load_model, predictor_for
from app.terminology.catalog import MEASUREMENTS
from app.training.cohort import build_rows
from tests.predictors.courses import batch_course, live_course

ADMITTED = 20_000 * DAY
TYPICAL = {"heart_rate": 85, "respiratory_rate": 18, "sbp": 120, "dbp": 65, "map": 83}


def monitored(hours=8, *, seed=0, age=60, every=None, block=30, rhythm=None):
    """A reading a minute, or `every` so many for a stream, reaching the record in blocks."""
    random, columns = np.random.default_rng(seed), []
    for concept, typical in TYPICAL.items():
        minute = np.arange(1, hours * 60 + 1, (every or {}).get(concept, 1))
        value = typical + (rhythm(minute) if rhythm else np.round(random.normal(0, 3, len(minute)), 1))
        known = ADMITTED + np.ceil(minute / block) * block * MINUTE
        columns.append(np.broadcast_arrays(MEASUREMENTS[concept].index, ADMITTED + minute * MINUTE, known, value))
    concept, *rest = np.concatenate(columns, axis=1)
    return Chart(
        Patient(f"p{seed}", ADMITTED - age * YEAR),
        [Encounter(ADMITTED, ADMITTED + hours * HOUR, "icu", "icu", "icu")],
        Measurements.of(concept.astype(np.int64), *rest),
    )


def live(chart, hours):
    return live_course(chart, ADMITTED + hours * HOUR)


def known_by(chart, hours):
    seen = chart.measurements.known <= ADMITTED + hours * HOUR
    return replace(chart, measurements=Measurements(*(column[seen] for column in chart.measurements)))


@pytest.fixture(scope="module")
def shipped():
    return load_model("physiomarkers")


@pytest.mark.parametrize("hours", [3, 5, 5.71])
def test_a_live_row_is_the_batch_row_and_knows_nothing_later(hours):
    chart = monitored(block=50)
    now = PREDICTOR().features(live(chart, hours))[-1]
    ended = replace(chart, encounters=[chart.encounters[0]._replace(end=ADMITTED + hours * HOUR)])

    assert np.isfinite(now).sum() > 990
    np.testing.assert_array_equal(now, PREDICTOR().features(live(known_by(chart, hours), hours))[-1])
    np.testing.assert_array_equal(now, PREDICTOR().features(batch_course(monitored(seed=1), ended))[-1])
    if hours == int(hours):
        np.testing.assert_array_equal(now, PREDICTOR().features(batch_course(chart, monitored(seed=1)))[hours])


def test_the_same_two_hours_look_the_same_on_any_day():
    chart = monitored(30, rhythm=lambda minute: np.random.default_rng(0).integers(-5, 5, 60)[minute % 60])
    features = PREDICTOR().features(batch_course(chart))
    np.testing.assert_array_equal(features[2], features[-1])


def test_the_window_ends_with_the_monitors_last_block_and_not_a_nurses_entry():
    chart = monitored(block=50, rhythm=lambda minute: minute / 100)
    nurse = MEASUREMENTS["heart_rate"].index, ADMITTED + 4 * HOUR, ADMITTED + 4 * HOUR, 140
    chart = replace(chart, measurements=Measurements.of(*map(np.append, chart.measurements, nurse)))

    _, windows = stream_windows(live(chart, 4).grid)

    np.testing.assert_allclose(windows["heart_rate"][-1], 85 + np.arange(81, 201) / 100)


def test_a_cuff_pressure_is_held_between_cycles():
    chart = monitored(every={"sbp": 60, "dbp": 60, "map": 60}, rhythm=lambda minute: minute // 60)
    _, windows = stream_windows(live(chart, 4).grid)
    assert windows["sbp"][-1].tolist() == [122] * 60 + [123] * 60


@pytest.mark.parametrize(
    ("chart", "hours", "reason"),
    [
        (monitored(every=dict.fromkeys(TYPICAL, 60)), 6, "minute-by-minute"),
        (monitored(every={"respiratory_rate": 60}), 6, "minute-by-minute"),
        (monitored(), 1, "minute-by-minute"),
        (known_by(monitored(), 4), 5.1, "minute-by-minute"),
        (monitored(age=12), 6, "under 18"),
    ],
    ids=["hourly charting", "no respiratory trace", "just arrived", "off the monitor", "a child"],
)
def test_it_abstains_with_a_reason(shipped, chart, hours, reason):
    scored = shipped.score(live(chart, hours))
    assert np.isnan(scored.probability[-1])
    assert reason in scored.abstention(-1)


def test_a_source_without_minute_data_is_refused():
    with pytest.raises(ModelError, match="No stay"):
        build_rows(PREDICTOR(), [monitored(every=dict.fromkeys(TYPICAL, 60))])


def test_a_fitted_model_computes_only_what_it_reads_and_scores_the_same(shipped):
    course = batch_course(monitored())
    scored = shipped.score(course)

    assert np.isfinite(scored.features[-1]).sum() <= 71
    np.testing.assert_array_equal(scored.probability[2:], shipped.probability(PREDICTOR().features(course)[2:]))


def test_the_shipped_model_is_simulated_small_and_served_without_scikit_learn(shipped):
    assert shipped.card.grade == "simulated"
    assert sum(file.stat().st_size for file in (SHIPPED / "physiomarkers").iterdir()) < 2e6
    code = "from app.predictors.storage import load_model as load; load('physiomarkers'); import sys"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'sklearn' not in sys.modules"], check=True)


@pytest.mark.parametrize("kept", [0, 1000])
def test_a_truncated_model_is_refused(tmp_path, kept):
    file = shutil.copytree(SHIPPED / "physiomarkers", tmp_path / "model") / "svm.npz"
    file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(ModelError, match="damaged"):
        load_model("physiomarkers", file.parent)


def test_the_svm_is_scikit_learns_and_close_to_the_exact_kernels():
    features = np.random.default_rng(0).normal(size=(600, 10))
    label = features[:, 0] ** 2 + features[:, 1] > 1
    svm = KernelSvm.fit(features[:400], label[:400], np.arange(10), seed=3)
    standard = Scaler(svm.centre, svm.scale)(features)
    mapped = RBFSampler(gamma=0.1, n_components=RANDOM_FEATURES, random_state=3).fit_transform(standard)

    linear = SVC(kernel="linear").fit(mapped[:400], label[:400]).decision_function(mapped[400:])
    exact = SVC(gamma=0.1).fit(standard[:400], label[:400]).decision_function(standard[400:])

    np.testing.assert_allclose(svm.margin(features[400:]), linear, atol=1e-6)
    assert np.corrcoef(svm.margin(features[400:]), exact)[0, 1] > 0.98
    assert not any(400 in array.shape for array in svm)


def test_of_two_equally_good_models_the_one_that_is_right_earlier_wins():
    band, case = np.array([0, 0, 1, 1]), np.array([True, False, True, False])
    sets = AlignedSets(np.arange(4), band, case, np.arange(4), leads=np.array([1, 17]))
    results = BandStudy(
        sets, np.empty(0), svm_predictions=np.array([case & (band == 0), case & (band == 1)]), predictions={}
    )

    early_share = np.mean([(1 + 17 * n) / (2 + 18 * n) for n in (0, 0.05, 0.08, 0.10, 0.15)])
    np.testing.assert_allclose(results.weighted_f1(1), [1 - early_share, early_share])
    assert results.best_band == 1


def cohort(seed, patients=60):
    """Four hours of each patient. A case's heart rate is marked in all of them, its MAP only in the last two."""
    patient, hour = np.divmod(np.arange(4 * patients), 4)
    to_onset = np.where(patient % 2, 4.0 - hour, FOREVER)
    features = np.random.default_rng(seed).normal(size=(len(patient), len(COLUMNS)))
    marked = [
        COLUMNS.index(Physiomarker("heart_rate", name)) for name in ("sd", "variance", "energy", "maximum", "mean")
    ]
    features[np.ix_(to_onset <= 4, marked)] += 3
    features[np.ix_(to_onset <= 2, PREDICTOR().feature_groups()["map"])] += 6
    return features, Outcomes(patient, patient, hour.astype(float), to_onset, PREDICTOR.horizon)


def test_the_papers_fit_finds_a_planted_marker_and_its_window_and_remembers_them(tmp_path):
    trained, loaded = (predictor_for("physiomarkers", {"fit": "paper"}) for _ in range(2))
    trained.fit(*cohort(0), seed=0)
    trained.save(tmp_path)
    loaded.load(tmp_path)
    features, outcomes = cohort(1)
    early = outcomes.hour < 2

    np.testing.assert_array_equal(loaded.predict(features), trained.predict(features))
    assert auroc(outcomes.select(early), loaded.predict(features[early])).value > 0.95
    assert loaded.explain(None, features, row=4)[0].concept == "heart_rate"
    _, learners, windows, importance = loaded.findings(features, outcomes).values()
    assert [row["Learner"] for row in learners] == ["SVM", "Random forest", "k-nearest neighbours"]
    assert [row["Before onset"] for row in windows if row["Chosen"]] == ["3-5 h"]
    assert importance[0]["Stream"] == "heart_rate"
    assert importance[0]["3-5 h"] >= 5


def test_from_twenty_cases_it_does_about_as_well_as_its_one_good_input(tmp_path):
    """Each patient has a level of their own in every column, so that a thousand columns can fit any twenty cases."""
    level = [
        COLUMNS.index(Physiomarker("map", name)) for name in ("mean", "median", "minimum", "maximum", "sum", "energy")
    ]

    def patients(seed, count):
        random = np.random.default_rng(seed)
        patient, hour = np.divmod(np.arange(12 * count), 12)
        features = random.normal(size=(len(patient), len(COLUMNS))) + random.normal(size=(count, len(COLUMNS)))[patient]
        features[:, level] = features[:, level[:1]] - 2.2 * (patient % 2)[:, None]
        return features, Outcomes(patient, patient, hour.astype(float), np.where(patient % 2, 12.0 - hour, FOREVER), 24)

    trained, loaded = PREDICTOR(), PREDICTOR()
    trained.fit(*patients(0, 40), seed=0)
    trained.save(tmp_path)
    loaded.load(tmp_path)
    features, outcomes = patients(1, 200)
    ours, its_input = (auroc(outcomes, score).value for score in (loaded.predict(features), -features[:, level[0]]))
    assert ours > its_input - 0.05


@pytest.mark.parametrize("fit", ["pooled", "paper"])
def test_too_few_cases_are_refused(fit):
    with pytest.raises(ModelError, match="at least 10 patients"):
        predictor_for("physiomarkers", {"fit": fit}).fit(*cohort(0, patients=12), seed=0)
