import pytest

from tests.story import Story, shipped_models

ILL = {"heart_rate": 118, "respiratory_rate": 27, "temperature": 38.7, "sbp": 98, "dbp": 52, "map": 67}


def risk(story, at=0):
    return story.assess(at, models={"sepsis": shipped_models()["sepsis"]}).risks["sepsis"]


@pytest.mark.parametrize("vitals", [{}, ILL])
def test_a_steady_patients_risk_is_the_same_on_any_day(vitals):
    story = Story(-240).vitals(end=1, **vitals)
    for at in range(-240, 0, 24):
        story.measure(at + 4, wbc=13, creatinine=1.1, lactate=1.6, platelets=180)
    risks = [risk(story, hour - 240).probability for hour in (12, 24, 48, 240)]
    assert max(risks) <= 1.01 * min(risks)


def test_nothing_older_than_48_hours_matters():
    recent = Story(-100).vitals(-48, **ILL)
    longer = Story(-100).vitals(end=-48, heart_rate=160).measure(-49, lactate=9, wbc=40).vitals(-48, **ILL)
    assert risk(longer).probability == risk(recent).probability


def test_relative_risk_is_over_the_average_training_hour():
    found = risk(Story().vitals(**ILL))
    assert found.relative_risk == pytest.approx(
        found.probability / shipped_models()["sepsis"].card.base_rate, abs=0.005
    )


def test_an_ill_patient_is_at_more_risk_than_a_well_one():
    assert risk(Story().vitals(**ILL)).probability > 3 * risk(Story().vitals()).probability


@pytest.mark.parametrize(
    ("story", "reason"),
    [
        (Story(years=17).vitals(), "under 18"),
        (Story().septic(), "already meets sepsis criteria"),
        (Story().measure(wbc=20), "no heart rate or blood pressure in the last 24 h"),
    ],
)
def test_it_abstains_with_the_reason(story, reason):
    found = risk(story)
    assert (found.probability, found.ppv, found.alert, found.abstained) == (None, None, False, reason)


def test_the_ppv_is_that_of_the_first_crossing_and_not_of_the_latest_score():
    story = Story(-30).vitals(end=-20).measure(-29, wbc=19, bun=45, fio2=60).measure(-9, fio2=60)
    for hour in range(-20, 1):
        story.measure(hour, heart_rate=140 + 2 * hour, temperature=40 + hour / 8, respiratory_rate=36 + hour, map=62)
    alerts = [it for at in range(-20, 1) if (it := risk(story, at)).alert]
    bands = shipped_models()["sepsis"].card.ppv_bands
    first = [band for band in bands if band.lowest <= alerts[0].probability][-1]
    assert alerts[-1].probability > bands[bands.index(first) + 1].lowest
    assert {it.ppv for it in alerts} == {round(first.ppv.value, 3)}
