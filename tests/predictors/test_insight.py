"""InSight: its outcome, its features, its score and the shipped model."""

import numpy as np
import pytest

from app.clinical.sepsis2 import sepsis2_states
from app.clinical.sepsis3 import State
from app.errors import ModelError
from app.evaluation import Ranking
from app.predictors.insight import PREDICTOR
from app.predictors.insight.features import INPUTS
from app.predictors.insight.score import TRENDS, InsightScore, RiskCurve
from app.predictors.storage import load_model, save_model
from tests.predictors.courses import course_of
from tests.support.story import Story, coded, quantity, seconds

ICD10 = "http://hl7.org/fhir/sid/icd-10-cm"


def shocked(*, sirs=True, infection="J18.9", creatinine=2.5, low_for=3, fluid_ml=1500, weight=80):
    """The paper's five parts, each of which can be taken away. Pressure falls 6 h ago."""
    fever = {"heart_rate": 115, "temperature": 39} if sirs else {}
    story = Story().vitals(end=-6, **fever).vitals(-6, -6 + low_for, sbp=82, **fever).vitals(-6 + low_for, **fever)
    story.measure(-12, creatinine=creatinine, weight=weight).add("Condition", code=coded(infection, ICD10))
    return story.give("Lactated Ringer's", -10, dosage={"dose": quantity(fluid_ml, "mL")})


@pytest.mark.parametrize("story", [shocked(), shocked(fluid_ml=1000, weight=45)])
def test_the_papers_shock_begins_after_an_hour_of_hypotension(story):
    course = course_of(story)
    target = PREDICTOR().target(course)
    assert target.onset.tolist() == [seconds(-5)]
    assert course.grid.time[target.rows].max() == seconds(-5)
    assert not target.stand_in


@pytest.mark.parametrize(
    "lacking", [{"sirs": False}, {"infection": "I21.9"}, {"creatinine": 1.0}, {"low_for": 1}, {"fluid_ml": 1000}]
)
def test_the_papers_shock_needs_all_five_parts(lacking):
    assert PREDICTOR().target(course_of(shocked(**lacking))).onset.tolist() == [np.inf]


def test_a_culture_and_antibiotic_stand_in_only_where_the_admission_has_no_codes():
    story = shocked(infection="I21.9").infection(-20)
    assert PREDICTOR().target(course_of(story)).onset.tolist() == [np.inf]
    story.resources = [resource for resource in story.resources if resource["resourceType"] != "Condition"]
    assert PREDICTOR().target(course_of(story)).onset.tolist() == [seconds(-5)]


def test_sepsis_2_shock_ends_in_the_hour_that_the_pressure_recovers():
    course = course_of(shocked())
    states = sepsis2_states(course, np.ones(len(course.grid), dtype=bool))
    assert states[-7:-2].tolist() == [State.SEPSIS, State.SEPTIC_SHOCK, State.SEPTIC_SHOCK, State.SEPSIS, State.SEPSIS]


def test_the_label_can_be_sepsis_3():
    predictor = PREDICTOR(label="sepsis3")
    assert predictor.target(course_of(Story().in_shock())).onset.tolist() == [seconds(-2)]
    assert predictor.target(course_of(shocked())).onset.tolist() == [np.inf]
    with pytest.raises(ModelError, match="label=paper or sepsis3"):
        PREDICTOR(label="sepsis4")


def test_the_alcohol_subgroup_comes_from_conditions():
    drinker = Story().well().add("Condition", code=coded("F10.20", ICD10))
    assert PREDICTOR().subgroups(course_of(drinker))["Alcohol use disorder"].all()
    assert not PREDICTOR().subgroups(course_of(shocked()))["Alcohol use disorder"].any()


def test_features_are_levels_and_changes_over_five_hours():
    course = course_of(Story().vitals(end=-1).measure(heart_rate=122, sbp=100, dbp=60))
    rate, pulse = INPUTS.index("heart_rate"), INPUTS.index("pulse_pressure")
    levels, changes = np.split(PREDICTOR().features(course)[-1], 2)
    assert (levels[rate], changes[rate], levels[pulse], changes[pulse]) == (122, 50, 40, -12)
    assert PREDICTOR(level="mean").features(course)[-1, rate] == 82


def test_features_know_neither_the_future_nor_the_length_of_the_stay():
    story = shocked().measure(-8, issued=-3, wbc=21)
    features = PREDICTOR().features
    for hours_ago in (7, 4, 2):
        np.testing.assert_array_equal(
            features(course_of(story, -hours_ago))[-1], features(course_of(story))[-1 - hours_ago]
        )
    np.testing.assert_array_equal(*(features(course_of(Story(admitted).vitals()))[-1] for admitted in (-2, -90)))


def test_a_risk_curve_finds_danger_at_both_ends_and_none_in_a_missing_value():
    random = np.random.default_rng(0)
    temperature = random.normal(37, 1, 40_000)
    curve = RiskCurve.fit(temperature, random.random(40_000) < np.where(abs(temperature - 37) > 1.5, 0.3, 0.02))
    cold, normal, hot, missing = curve(np.array([35, 37, 39, np.nan]))
    assert min(cold, hot) > 1
    assert normal < -0.5
    assert missing == 0


def test_a_triplet_table_finds_what_no_single_trend_or_pair_shows():
    random = np.random.default_rng(0)
    features = random.normal(size=(30_000, 2 * len(INPUTS)))
    changes = features[:, len(INPUTS) :][:, :3]
    together = np.prod(np.sign(changes) * (abs(changes) > 0.67), axis=1)
    label = random.random(len(features)) < 0.2 + 0.19 * together
    score = InsightScore.fit(features[:20_000], label[:20_000])
    assert TRENDS[np.argmax(score.correlations[len(INPUTS) :])] == (0, 1, 2)
    assert Ranking(label[20_000:], score.log_odds(features[20_000:])).auroc(np.ones(10_000)) > 0.55


def test_the_shipped_model_alerts_on_a_collapsing_patient_and_says_why(tmp_path):
    save_model(load_model("insight"), tmp_path)
    model = load_model("insight", tmp_path)
    story = Story().vitals(end=-2).vitals(-2, heart_rate=135, sbp=78, dbp=50).measure(-1, ph=7.15, wbc=24)
    collapsing, well = model.score(course_of(story)), model.score(course_of(Story().well()))
    assert collapsing.alert[-1]
    assert well.probability[-1] < model.card.threshold / 5
    reasons = model.predictor.explain(collapsing.course, collapsing.features, len(collapsing.probability) - 1)
    assert set(reasons[:2]) == {("sbp", "falling"), ("ph", "")}
    assert model.card.grade == "proxy"


@pytest.mark.parametrize(
    ("story", "reason"),
    [
        (Story().in_shock(), "already in septic shock"),
        (Story(years=9).well(), "under 18"),
        (Story().measure(wbc=9), "no heart rate or blood pressure in the last 24 h"),
    ],
)
def test_abstentions(story, reason):
    assert load_model("insight").score(course_of(story)).abstention(-1) == reason
