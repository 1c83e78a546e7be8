"""Time since infection: the match, the answers, and training and loading a library."""

import shutil
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

from app.assessment.assess import assess
from app.assessment.batch import AssessmentConfig
from app.chart.chart import NO_MEASUREMENTS, CodedProcedure
from app.chart.time import HOUR, YEAR
from app.clinical.definitions import DEFAULT
from app.errors import InputError, ModelError
from app.evaluation.names import NEIGHBOUR, NULL
from app.predictors.onset import KINDS
from app.predictors.onset.answers import Tolerances, answer
from app.predictors.onset.library import Matches, library_of
from app.predictors.onset.model import hours_since_suspicion
from app.predictors.onset.trajectories import BIOMARKERS, POINTS, Biomarker, normalised
from app.predictors.storage import SHIPPED, load_onset
from app.simulator import simulate_patient, write_ndjson
from app.sources.files import FileSource
from app.terminology.lookup import Terminology
from app.training.onset import OnsetTrainer
from app.training.onset.cases import Hours
from app.training.onset.fit import fit
from app.training.onset.times_file import read_times
from tests.predictors.courses import batch_course, live_course
from tests.support.story import Story, seconds

NAN = np.nan
PATIENTS = 40


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder, admitted = tmp_path_factory.mktemp("cohort"), datetime(2026, 3, 1, 8, 20, tzinfo=UTC)
    write_ndjson((simulate_patient(5, n, admitted=admitted, scenario="sepsis") for n in range(PATIENTS)), folder)
    with (folder / "infection_times.csv").open("a") as times:
        times.write("stranger,2026-03-01T08:00:00Z\n")
    return folder


@pytest.fixture(scope="module")
def times(cohort):
    return {"times": str(cohort / "infection_times.csv")}


@pytest.fixture(scope="module")
def charts(cohort):
    source = FileSource(cohort, Terminology([]))
    return [source.chart(id) for id in source.patient_ids()]


@pytest.fixture(scope="module")
def shipped():
    return load_onset()


@pytest.fixture(scope="module")
def as_published(shipped):
    return replace(shipped, rule=None)


def train(options, charts, folder):
    return OnsetTrainer("onset", options, DEFAULT).train(
        charts, folder, data="test", population="", seed=0, progress=lambda _: None
    )


def timeline(model, charts, ungated=False):
    course = batch_course(*charts)
    return course, model.estimate(course, np.arange(len(course.grid)), ungated=ungated)


# The match


def test_the_neighbour_is_nearest_by_summed_distance_over_the_values_the_patient_has():
    lab = [NAN] * 3
    entries = np.array([[[3, 4, 9, 9], [0, *lab]], [[0, 3, 9, 9], [3, *lab]], [[0, NAN, NAN, NAN], [NAN, *lab]]])
    biomarkers = [Biomarker("heart_rate", 0, 0, 1), Biomarker("wbc", 0, 0, 1)]
    library = library_of(entries, np.array([4, 8, 12]), biomarkers, 4)
    patients = {
        "5 + 0 beats 3 + 3": [[0, 0, NAN, NAN], [0, *lab]],
        "no lab, and the third entry is too short": [[0, 0, NAN, NAN], [NAN, *lab]],
        "no vital signs": [[NAN] * 4, [0, *lab]],
    }
    matches = library.nearest(np.array(list(patients.values()), dtype=np.float32))
    np.testing.assert_array_equal(matches.hours, [4, 8, NAN])
    np.testing.assert_allclose(matches.distance, [5 / (2**0.5 + 1), 3 / 2**0.5, NAN])


def test_an_unknown_baseline_is_estimated_by_the_regression():
    values = np.log(np.full((2, 1, POINTS), 100, dtype=np.float32))
    halfway_to_64 = [Biomarker("heart_rate", np.log(8), 0.5, 1)]
    ratios = np.exp(normalised(values, halfway_to_64, np.log([[50], [NAN]])))
    np.testing.assert_allclose(ratios[:, 0, 0], [100 / 50, 100 / 80], rtol=1e-5)


def made_up_cases(values_of):
    """30 patients with 12 time points each, and no baselines."""
    patient, hours = np.repeat(np.arange(30), 12), np.tile(np.arange(4.0, 49, 4), 30)
    values = values_of(np.random.default_rng(0), patient, hours).astype(np.float32)
    return Hours(patient, hours, hours * NAN, hours, values, np.full((len(hours), len(BIOMARKERS)), NAN))


def test_the_search_finds_the_one_biomarker_that_keeps_time():
    def values_of(rng, patient, hours):
        values = rng.normal(size=(len(hours), len(BIOMARKERS), POINTS))
        values[:, BIOMARKERS.index("temperature")] = hours[:, None] + rng.normal(size=(len(hours), POINTS))
        return values

    fitted = fit(made_up_cases(values_of), spacing=4, coverage=0.9, seed=0)
    assert fitted.library.concepts == ["temperature"]
    assert fitted.search["Temperature"][-1].value > 0.95 > 0.4 > fitted.search["Random null"][-1].value
    assert max(fitted.tolerances.margins[-1]) <= 4


def test_no_one_is_their_own_neighbour():
    def values_of(rng, patient, hours):  # each patient is like no one else, and only their own values tell the time
        return rng.normal(size=(30, len(BIOMARKERS), POINTS))[patient] + hours[:, None, None] / 1e4

    fitted = fit(made_up_cases(values_of), spacing=4, coverage=0.9, seed=0)
    assert max(share.value for accuracy in fitted.search.values() for share in accuracy) < 0.5
    assert sum(fitted.tolerances.margins[-1]) > 24


# The answers


@pytest.mark.parametrize(
    ("matched", "distance", "points", "since_suspicion", "expected"),
    [
        (24, 0.5, 4, 2, (24, 14, 30, "estimate")),
        (24, 0.5, 4, 20, (24, 20, 30, "estimate")),
        (8, 0.5, 4, 20, (20, 20, 26, "estimate")),
        (4, 0.5, 4, NAN, (4, 0, 10, "estimate")),
        (48, 0.5, 4, 2, (38, 38, NAN, "at-least")),
        (NAN, NAN, 0, 70, (70, 70, NAN, "at-least")),
        (24, 1.5, 4, 2, (NAN, NAN, NAN, "no-close-match")),
        (24, 0.5, 1, 2, (NAN, NAN, NAN, "no-close-match")),
        (NAN, NAN, 0, 2, (NAN, NAN, NAN, "not-estimated")),
    ],
)
def test_answers(matched, distance, points, since_suspicion, expected):
    matches = Matches(np.array([matched], dtype=float), np.array([distance]), np.array([points]))
    onsets = answer(matches, np.array([since_suspicion], dtype=float), 48, Tolerances([0.3, 1, 1, 1], [(10, 6)] * 5))
    np.testing.assert_equal((*(column[0] for column in onsets[:3]), KINDS[onsets.kind[0]]), expected)


@pytest.mark.parametrize("model", ["shipped", "as_published"])
def test_it_answers_during_a_suspected_infection_and_never_below_the_time_since(request, model, charts):
    course, onsets = timeline(request.getfixturevalue(model), charts)
    since, given = hours_since_suspicion(course), ~np.isnan(onsets.hours)
    assert not onsets.kind[course.episodes.state == 0].any()
    assert given[course.episodes.state > 0].mean() > 0.9
    assert ((since <= onsets.low) & (onsets.low <= onsets.hours))[given].all()
    assert np.array_equal(onsets.hours <= onsets.high, onsets.kind == KINDS.index("estimate"))


@pytest.mark.parametrize("ungated", [False, True])
@pytest.mark.parametrize("model", ["shipped", "as_published"])
def test_a_live_row_equals_the_batch_row(request, model, charts, ungated):
    shipped = request.getfixturevalue(model)
    course, batch = timeline(shipped, charts[:5], ungated)
    grid = course.grid
    rows = np.flatnonzero(grid.time % HOUR == 0)[::7]
    assert (batch.kind[rows] == KINDS.index("estimate")).sum() > 20
    for row in rows:
        live = live_course(grid.stays[grid.stay[row]].chart, grid.time[row])
        onsets = shipped.estimate(live, np.array([len(live.grid) - 1]), ungated=ungated)
        np.testing.assert_array_equal(np.ravel(onsets), [column[row] for column in batch])


@pytest.mark.parametrize("age", [9, NAN])
def test_only_adults_are_estimated_unless_ungated(shipped, charts, age):
    chart = replace(charts[0], patient=charts[0].patient._replace(born=charts[0].encounters[0].start - age * YEAR))
    assert not timeline(shipped, [chart])[1].kind.any()
    assert timeline(shipped, [chart], ungated=True)[1].kind.any()


def test_the_onset_is_set_at_suspicion_and_refined_once(shipped, charts):
    course, onsets = timeline(shipped, charts)
    suspected = course.episodes.state > 0
    assert (onsets.kind[suspected] == KINDS.index("estimate")).all()
    np.testing.assert_allclose(
        (course.grid.time - onsets.hours * HOUR)[suspected], onsets.at[suspected], rtol=0, atol=1
    )
    moments = [len(set(onsets.at[suspected & (course.grid.stay == stay)])) for stay in range(PATIENTS)]
    assert max(moments) == 2


def test_a_later_fever_means_a_later_onset(shipped):
    def hours_ago(fever_from):
        story = Story(-80).vitals(end=fever_from)
        for at in range(fever_from, 0):
            grown = min((at - fever_from) / (-14 - fever_from), 1)
            story.vitals(
                at, at + 1, temperature=36.8 + 2 * grown, heart_rate=72 + 35 * grown, respiratory_rate=14 + 9 * grown
            )
        return assess(story.infection(-14).chart(), seconds(0), AssessmentConfig(onset=shipped)).onset.hours

    assert [hours_ago(-24), hours_ago(-36), hours_ago(-50)] == pytest.approx([24, 36, 50], abs=4)


def test_without_vital_signs_the_papers_method_has_no_estimate(as_published, charts):
    onsets = timeline(as_published, [replace(charts[0], measurements=NO_MEASUREMENTS)], ungated=True)[1]
    assert {KINDS[kind] for kind in onsets.kind} <= {"not-estimated", "at-least"}


def test_a_patient_like_no_one_in_the_library_has_no_close_match(as_published, charts):
    measurements = charts[0].measurements
    wild = measurements.value * np.where(measurements.time // (4 * HOUR) % 2, 2, 0.5)
    onsets = timeline(as_published, [replace(charts[0], measurements=measurements._replace(value=wild))])[1]
    assert (onsets.kind == KINDS.index("no-close-match")).sum() > 10 * (onsets.kind == KINDS.index("estimate")).sum()


# Training, judging and loading


def test_a_library_from_a_csv_or_a_procedure_is_the_same_and_names_no_one(cohort, times, charts, tmp_path):
    version, summary = train(times, charts, tmp_path / "csv")
    model = load_onset(tmp_path / "csv")
    assert "1 are not in the source" in summary
    assert (model.card.version, model.card.grade) == (version, "simulated")
    assert model.card.patients + model.card.evaluation.patients <= PATIENTS
    saved = "".join(file.read_text() for file in (tmp_path / "csv").iterdir())
    assert not any(private in saved for private in ("sim-5", "2026-", "infection_times"))

    known = read_times(cohort / "infection_times.csv")
    operated = [
        replace(
            chart,
            procedures=[CodedProcedure(known[chart.patient.id][0], "urn:x", "1"), CodedProcedure(0, "urn:x", "2")],
        )
        for chart in charts
    ]
    assert train({"index_procedure": "urn:x|1"}, operated, tmp_path / "procedure")[0] == version


def test_a_library_that_cannot_beat_a_fixed_lead_falls_back_on_it_and_says_so(charts, tmp_path):
    course, random = timeline(load_onset(), charts)[0], np.random.default_rng(0)
    suspected = np.fmin.reduceat(course.episodes.times["suspected_at"], course.grid.offsets[:-1])
    at_random = [
        replace(chart, procedures=[CodedProcedure(time - random.uniform(8, 12) * HOUR, "urn:x", "1")])
        for chart, time in zip(charts, suspected, strict=True)
    ]
    _, summary = train({"index_procedure": "urn:x|1"}, at_random, tmp_path)
    model = load_onset(tmp_path)
    assert model.basis == "fixed-lead"
    assert "falls back" in summary
    assert "falls back" in (tmp_path / "README.md").read_text()
    onset = assess(Story().septic(-4).chart(), seconds(0), AssessmentConfig(onset=model)).onset
    assert (onset.basis, onset.hours) == ("fixed-lead", pytest.approx(4 + model.card.usual_lead_hours, abs=0.02))


def test_the_papers_method_can_still_be_trained(times, charts, tmp_path):
    train(times | {"method": "paper"}, charts, tmp_path)
    model = load_onset(tmp_path)
    assert (model.basis, model.card.evaluation.moment) == ("paper", None)
    assert model.card.evaluation.shown.coverage.value > 0.6


def test_the_shipped_library_beats_the_null_and_its_intervals_cover_new_simulated_patients(times, charts):
    figures, report = OnsetTrainer("onset", times, DEFAULT).evaluate(charts, None, "test")
    assert figures.accuracy[NEIGHBOUR].within_one_point.low > figures.accuracy[NULL].within_one_point.high
    assert figures.moment.accuracy.coverage.value > 0.8
    assert figures.moment.accuracy.error_saved.value > 0
    assert figures.unknown_patients == 1
    assert "(simulated)" in report


def test_against_suspicion_it_says_so_and_leaves_out_the_floor(shared_data):
    source = FileSource(shared_data / "mimic-iv-fhir", Terminology(["mimic"]))
    figures, report = OnsetTrainer("onset", {}, DEFAULT).evaluate(
        map(source.chart, source.patient_ids()), None, "MIMIC"
    )
    assert "against the charted time of suspicion" in report
    assert figures.moment.accuracy is None
    assert figures.moment.moved.value < 0.01
    assert figures.patients > 30
    assert not figures.simulated


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs known times"),
        ({"times": "a.csv", "index_procedure": "urn:x|1"}, "not both"),
        ({"times": "absent.csv"}, "cannot be read"),
        ({"index_procedure": "80146002"}, "SYSTEM.CODE"),
        ({"index_procedure": "urn:x|1"}, "No adult"),
        ({"spacing_hours": 0.5}, "whole number"),
        ({"range_hours": 50.0}, "multiple"),
        ({"method": "best"}, "combined or paper"),
        ({"coverage": 90.0}, "share"),
    ],
)
def test_training_says_what_is_wrong_with_an_option(charts, tmp_path, options, message):
    with pytest.raises((InputError, ModelError), match=message):
        train(options, charts, tmp_path)


def test_too_few_cases_are_refused_with_a_count(times, charts, tmp_path):
    with pytest.raises(ModelError, match="Of 41 patients listed, 5 could be used and 36 are not in the source"):
        train(times, charts[:5], tmp_path)


@pytest.mark.parametrize("file", ["library.json", "rule.json", "model.json"])
def test_a_damaged_folder_does_not_load(tmp_path, file):
    shutil.copytree(SHIPPED / "onset", tmp_path, dirs_exist_ok=True)
    (tmp_path / file).write_bytes((tmp_path / file).read_bytes()[:-20])
    with pytest.raises(ModelError, match="does not hold an onset model"):
        load_onset(tmp_path)
