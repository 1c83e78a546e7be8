"""Pre-shock: its outcome, its features and the shipped model."""

from dataclasses import replace

import numpy as np
import pytest

from app.chart.grid import Grid
from app.chart.stays import stay_at
from app.clinical.course import Course
from app.errors import ModelError
from app.predictors.preshock import PREDICTOR
from app.predictors.preshock.features import CANDIDATES, EXTENDED, SELECTED, STEPS, ShockInput
from app.predictors.storage import load_model
from app.sources.files import FileSource
from app.sources.physionet import ADMITTED, read_2012
from tests.predictors.courses import batch_course, course_of
from tests.support.story import TERMINOLOGY, Story, seconds, shipped_models


def worsening_sepsis():
    """In sepsis, with a falling pressure and a lactate that is an hour coming back."""
    story = Story().vitals(end=-5).vitals(-5, heart_rate=118, sbp=92, dbp=48, map=63).infection(-12)
    return story.measure(-12, creatinine=2.4, lactate=1.4, urine=60).measure(-3, issued=-2, lactate=4.8, urine=10)


@pytest.fixture
def record(tmp_path):
    def course(*lines):
        path = tmp_path / "1.txt"
        path.write_text("\n".join(["Time,Parameter,Value", "00:00,Age,60", *lines, "47:30,HR,80"]))
        return batch_course(read_2012(path))

    return course


@pytest.mark.parametrize(
    ("lines", "hour"),
    [
        (["05:10,Lactate,3", "09:30,MAP,60", "10:30,NIMAP,62", "11:30,MAP,80"], 10),
        (["05:10,Lactate,3", "09:30,MAP,60", "10:30,NIMAP,70"], np.inf),  # one hour only
        (["05:10,Lactate,3", "09:10,MAP,50", "09:50,NIMAP,70", "10:30,MAP,60", "11:30,MAP,70"], np.inf),
        (["05:10,Lactate,2", "09:30,MAP,60"], np.inf),
        (["05:10,Lactate,3", "30:30,MAP,60"], np.inf),  # the lactate has expired
        (["09:30,MAP,60", "12:10,Lactate,3"], 13),
        (["05:10,Lactate,3", "09:30,SysABP,70", "09:30,DiasABP,40"], np.inf),  # a MAP is never worked out
    ],
)
def test_the_stand_in_outcome(record, lines, hour):
    course = record(*lines)
    target = PREDICTOR().target(course)
    assert target.stand_in
    assert target.onset.tolist() == [ADMITTED + hour * 3600]
    assert (target.rows == (course.grid.hour < hour)).all()


def test_a_record_that_arrives_in_shock_is_left_out(record):
    assert np.isnan(PREDICTOR().target(record("01:10,Lactate,3", "02:30,MAP,60")).onset).all()


def test_the_true_outcome_is_learned_from_the_hours_of_sepsis_before_shock():
    course = course_of(Story().septic(-8).measure(-2, lactate=4.6).infuse())
    target = PREDICTOR().target(course)
    assert (target.name, target.stand_in, target.onset.tolist()) == ("septic shock", False, [seconds(-2)])
    assert course.grid.time[target.rows].tolist() == [seconds(hour) for hour in range(-7, -2)]


def test_records_with_different_outcomes_are_not_mixed():
    stay = stay_at(Story().well().chart(), seconds(0))
    with pytest.raises(ModelError, match="one kind at a time"):
        PREDICTOR().target(Course(Grid([stay, stay._replace(chart=replace(stay.chart, has_care_data=False))])))


def test_the_papers_inputs():
    assert (len(set(CANDIDATES)), len(SELECTED)) == (28, 10)
    course = course_of(worsening_sepsis().infuse(rate=0.05))
    now = dict(zip(map(str, CANDIDATES), PREDICTOR(inputs="paper").features(course)[-1, :-1], strict=True))
    assert (now["cardiovascular SOFA"], now["renal SOFA"], now["heart_rate"]) == (3, 2, 118)
    assert now["urine rate 24 h"] == pytest.approx(70 / 13, abs=0.001)
    steps = PREDICTOR(learner="gru", inputs="paper").features(course)[-1, :-1].reshape(STEPS, -1)
    assert steps[:, SELECTED.index(ShockInput("lactate"))].tolist() == pytest.approx([1.4] * 10 + [4.8] * 3)


@pytest.mark.parametrize("learner", ["xgboost", "gru"])
def test_features_know_neither_the_future_nor_the_length_of_the_stay(learner):
    features, story = PREDICTOR(learner=learner).features, worsening_sepsis()
    batch = features(Course(Grid([stay_at(each.chart(), seconds(0)) for each in (Story().in_shock(), story)])))
    for hours_ago in (0, 2, 3, 6):
        np.testing.assert_array_equal(features(course_of(story, -hours_ago))[-1], batch[-1 - hours_ago])

    def steady(admitted):
        story = Story(admitted).vitals()
        for hour in range(admitted, 1):
            story.measure(hour, urine=50, lactate=1.2, creatinine=1.3)
        return features(course_of(story))[-1]

    np.testing.assert_array_equal(steady(-2), steady(-70))


@pytest.mark.parametrize("learner", ["xgboost", "gru"])
def test_nothing_older_than_two_days_counts(learner):
    plain = Story(-70).vitals()
    once_ill = Story(-70).vitals().measure(-48.5, lactate=9, pao2=50, fio2=80, creatinine=5, urine=5, map=40, gcs=3)
    np.testing.assert_array_equal(
        *(PREDICTOR(learner=learner).features(course_of(each))[-1] for each in (plain, once_ill))
    )


def test_the_shipped_model_ignores_what_its_training_data_lacks():
    model = load_model("preshock")
    features = model.predictor.features(course_of(worsening_sepsis()))
    lacking = [*map(ShockInput, ("respiratory_rate", "cvp", "hemoglobin")), ShockInput("map", "cardiovascular SOFA")]
    for value in (np.nan, 4, 40):
        changed = features.copy()
        changed[:, [EXTENDED.index(column) for column in lacking]] = value
        np.testing.assert_array_equal(model.probability(changed), model.probability(features))
    assert (model.card.grade, model.card.population) == ("proxy", "general ICU patients")


def test_the_shipped_model_enters_pre_shock_when_the_lactate_is_back_and_says_why():
    model = load_model("preshock")
    scored = model.score(course_of(worsening_sepsis()))
    assert scored.alerting_since[-1] == seconds(-2)
    assert 0 < scored.ppv(-1).value < 1
    reasons = model.predictor.explain(scored.course, scored.features, len(scored.probability) - 1)
    assert {reason.concept for reason in reasons[:2]} == {"lactate", "map"}
    assert not model.score(course_of(Story().septic())).alert.any()


def hypotensive(pressure, lactate=None, drawn=-1):
    story = Story().vitals(end=-3).infection(-12).measure(-12, creatinine=2.4)
    story.vitals(-3, heart_rate=112, sbp=pressure + 22, dbp=pressure - 11, map=pressure)
    story = story.measure(drawn, lactate=lactate) if lactate else story
    return story.assess(models={"preshock": shipped_models()["preshock"]}).risks["preshock"]


@pytest.mark.parametrize("pressure", [85, 66, 58, 52, 45, 35])
def test_a_lactate_that_nobody_drew_never_reassures(pressure):
    normal, untested, raised = (hypotensive(pressure, lactate).probability for lactate in (1.4, None, 4))
    assert normal <= untested < raised


@pytest.mark.parametrize("lactate", [None, 1.1])
def test_deep_hypotension_with_no_recent_lactate_alerts_and_says_why(lactate):
    risk = hypotensive(45, lactate, drawn=-20)
    assert risk.alert
    assert risk.probability > 2 * hypotensive(45, 1.1).probability
    assert risk.other_reasons == ["low pressure with no recent lactate"]


@pytest.mark.parametrize(
    ("story", "reason"),
    [
        (Story().well(), "does not meet sepsis criteria"),
        (Story().in_shock(), "already in septic shock"),
        (Story(years=9).septic(), "under 18"),
    ],
)
def test_abstentions(story, reason):
    model, course = load_model("preshock"), course_of(story)
    assert model.score(course).abstention(-1) == reason
    assert model.score(course, ungated=True).probability[-1] > 0


def test_both_shipped_models_alert_in_few_of_mimics_hours(shared_data):
    source = FileSource(shared_data / "mimic-iv-fhir", TERMINOLOGY)
    course = batch_course(*map(source.chart, source.patient_ids()))
    for name in ("preshock", "insight"):
        scored = load_model(name).score(course)
        assert 0.001 < scored.alert[course.grid.in_stay & ~np.isnan(scored.probability)].mean() < 0.06
