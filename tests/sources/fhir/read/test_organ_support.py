"""Ventilation, lines and airways, from Procedures, settings and Epic's LDA Observations."""

import pytest

from app.terminology.concepts import SNOMED
from tests.support.feeds import add_answer, coded_and_named, periods_of, treatments
from tests.support.story import Story, coded, period, when
from tests.support.vendor_shapes import EPIC_CATEGORY


def lda(story, name, start=-10, end=None, kind="LDA-property", **fields):
    category = [coded("LDA", EPIC_CATEGORY), coded(kind, EPIC_CATEGORY)]
    base = {"status": "final", "category": category, "code": {"text": name}, "effectivePeriod": period(start, end)}
    return story.add("Observation", **base | fields)


@pytest.mark.parametrize(
    ("name", "fields", "expected"),
    [
        ("ETT 7.5 mm", {}, "invasive_ventilation"),
        ("Airway", {"valueCodeableConcept": {"text": "Endotracheal tube"}}, "invasive_ventilation"),
        ("Art Line Right Femoral", {}, "arterial_line"),
        ("Peripheral IV", {"component": [{"code": {"text": "Comment"}, "valueString": "by the art line"}]}, None),
        ("Pulmonary arterial catheter", {}, None),
        ("Surgical Airway Tracheostomy", {}, None),
        ("ETT / LMA", {"component": [{"code": {"text": "Type"}, "valueString": "Laryngeal mask"}]}, None),
        ("ETT", {"status": "entered-in-error"}, None),
        ("ETT position", {"kind": "LDA-assessment"}, None),
        ("ETT", {"category": [coded("survey")]}, None),
    ],
)
def test_which_lines_and_airways_count(name, fields, expected):
    assert treatments(lda(Story(), name, -10, -2, **fields)) == ([(expected, -10, -2)] if expected else [])


def test_a_tube_is_in_until_its_removal_an_extubation_or_discharge():
    removal = [{"code": {"text": "Removal Date/Time"}, "valueDateTime": when(-4)}]
    removed = lda(Story(), "ETT", effectivePeriod=None, effectiveDateTime=when(-10), component=removal)
    extubated = lda(Story(), "ETT").add("Procedure", code={"text": "Extubation"}, performedDateTime=when(-3))
    forgotten = lda(Story(), "ETT", -400).add("Encounter", status="finished", period=period(-410, -300))
    brought_in = lda(Story(), "ETT", -40)
    ends = [treatments(story)[0][2] for story in (removed, extubated, forgotten, brought_in)]
    assert ends == [-4, -3, -300, float("inf")]


def test_a_tube_with_no_hour_is_counted_as_set_aside():
    story = lda(Story().well(), "ETT", effectivePeriod={"start": "2027-01-01"})
    assert story.assess().set_aside == {"Line or airway: time without an hour or a time zone": 1}


def procedure(story, code, at):
    return story.add("Procedure", status="completed", code=code, performedDateTime=when(at))


@pytest.mark.parametrize(
    ("chart_it", "points"),
    [
        (lambda story: procedure(story, coded_and_named("52765003", SNOMED, "Intubation"), -7), 4),
        (
            lambda story: procedure(
                procedure(story, coded("112798008", SNOMED), -7), {"text": "Extubation readiness assessment"}, -4
            ),
            4,
        ),
        (lambda story: procedure(procedure(story, coded("112798008", SNOMED), -7), {"text": "Extubation"}, -4), 2),
        (lambda story: story.measure(-3, peep=10, tidal_volume=420), 4),
        (lambda story: procedure(story.measure(-6, peep=5), {"text": "Extubation"}, -4), 2),
        (lambda story: story.measure(-3, peep=0), 2),
    ],
)
def test_what_shows_ventilation(chart_it, points):
    assert chart_it(Story().measure(-2, pao2=70, fio2=80)).assess().sofa.respiration == points


def test_settings_under_a_mask_are_not_a_tube():
    story = add_answer(Story().measure(-5, peep=6), "oxygen_device", {"text": "BiPAP"}, at=-5)
    add_answer(story, "oxygen_device", {"text": "Nasal cannula"}, at=-2)
    for resource in story.resources[-2:]:
        resource["code"] = coded("oxygen_device", "urn:sepsis-cds:concept")
    assert (periods_of(story, "noninvasive_ventilation"), periods_of(story, "invasive_ventilation")) == ([(-5, -2)], [])


def test_a_procedure_under_way_is_no_billing_code():
    code = coded("5A1945Z", "http://www.cms.gov/Medicare/Coding/ICD10") | {"text": "Mechanical ventilation"}
    story = Story().add("Procedure", status="in-progress", code=code, performedPeriod=period(-5))
    assert [treatment.concept for treatment in story.chart().treatments] == ["invasive_ventilation"]
