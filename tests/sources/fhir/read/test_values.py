"""An Observation's value, in the shapes, units and words that hospitals send."""

import pytest

from app.terminology.concepts import LOINC
from tests.support.feeds import add_answer, add_result, coded_and_named, infected, monitored
from tests.support.story import WELL, Story, coded, quantity


@pytest.mark.parametrize(
    ("code", "value", "unit", "concept", "expected"),
    [
        ("30241-4", 45, "mg/dL", "lactate", 5),
        ("19255-9", 70, "mm[Hg]", "pao2", 70),
        ("777-3", 40, "Thousand/uL", "platelets", 40),
        ("777-3", 40, "10*3/mm3", "platelets", 40),
    ],
)
def test_other_codes_and_units(code, value, unit, concept, expected):
    assert Story().observe(code, value, unit).value(concept) == pytest.approx(expected, abs=0.01)


def test_a_unit_whose_code_and_words_disagree_is_not_guessed():
    story = Story().observe("2524-7", 0, "", valueQuantity={"value": 9, "code": "mg/dL", "unit": "mmol/L"})
    assert (story.value("lactate"), story.assess().set_aside) == (None, {"Lactate: unknown unit": 1})


@pytest.mark.parametrize(
    ("code", "low", "high", "concept", "expected"),
    [("2524-7", 4, 6, "lactate", 6), ("2524-7", 15, None, "lactate", 15), ("777-3", 40, 60, "platelets", 40)],
)
def test_a_range_is_read_at_its_worse_end(code, low, high, concept, expected):
    unit = "mmol/L" if concept == "lactate" else "10*3/uL"
    limits = {"low": quantity(low, unit), "high": high and quantity(high, unit)}
    assert Story().observe(code, 0, "", valueQuantity=None, valueRange=limits).value(concept) == expected


@pytest.mark.parametrize("with_words", [True, False])
def test_the_coma_scale_as_answers(with_words):
    story = Story()
    for code, value, words in (
        ("9267-6", "LA6554-5", "Eye opening to pain"),
        ("9270-0", "LA6558-6", "Incomprehensible sounds"),
        ("9268-4", "LA6565-1", "Withdrawl from pain"),
    ):
        add_answer(story, code, coded_and_named(value, LOINC, words) if with_words else coded(value))
    assert story.assess().sofa.cns == 3


def test_responds_to_pain_scores_3_in_news2():
    before = monitored().measure(-0.5, heart_rate=72).assess().scores["news2"]
    story = add_answer(monitored().measure(-0.5, heart_rate=72), "67775-7", {"text": "Responds to pain"}, at=-0.5)
    assert story.assess().scores["news2"] == before + 3


def test_oxygen_that_has_been_turned_off_divides_nothing():
    story = infected().measure(-4, fio2=60).measure(-2, oxygen_flow=0).measure(-1, pao2=94)
    assert (story.assess().sofa.respiration, story.assess().state) == (0, "suspected-infection")


@pytest.mark.parametrize(
    ("second", "renal"),
    [({}, 0), ({"bodySite": {"text": "Left nephrostomy"}}, 0), ({"identifier": [{"value": "same"}]}, 3)],
)
def test_two_drains_add_up_and_one_entry_sent_twice_does_not(second, renal):
    story = Story(-30)
    for hour in range(-26, 0):
        story.observe("9187-6", 20, "mL", hour, identifier=second.get("identifier", []))
        story.observe("9187-6", 20, "mL", hour, **second)
    assert story.assess().sofa.renal == renal


@pytest.mark.parametrize("system", ["LN", "https://loinc.org/"])
def test_what_a_converter_leaves_of_hl7_v2(system):
    sent = quantity(4.1, "mmol/L") | {"comparator": "="}
    assert add_result(Story(), coded("2524-7", system), valueQuantity=sent).value("lactate") == 4.1


def test_a_blood_pressure_as_it_is_written():
    story = add_result(Story(), coded("55284-4"), valueString="66/34")
    assert (story.value("sbp"), story.value("dbp")) == (66, 34)


@pytest.mark.parametrize(
    "answers", [("E2", "V2", "M4"), ("auf Schmerzreiz", "unverständliche Laute", "ungezielte Abwehr")]
)
def test_the_parts_of_the_gcs_in_other_words(answers):
    story = Story()
    for code, answer in zip(("9267-6", "9270-0", "9268-4"), answers, strict=True):
        add_result(story, coded(code), valueString=answer)
    assert story.assess().sofa.cns == 3


def test_two_drains_still_add_up_beside_a_chance_repeat():
    story = Story(-30).vitals().measure(-2, heart_rate=WELL["heart_rate"])
    for hour in [*range(-29, 1)] * 2:
        story.measure(hour, urine=20)
    assert story.assess().sofa.renal == 0
