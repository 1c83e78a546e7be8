"""Which results under an unknown code raise a doubt that a clinician sees."""

import pytest

from tests.support.feeds import add_result, infected, local_code, monitored, on_a_vasopressor
from tests.support.story import Story


@pytest.mark.parametrize(
    ("name", "normal", "abnormal", "unit"),
    [("Lactate POC", 1.0, 4.1, "mmol/L"), ("Acide lactique", 1.0, 4.1, "mmol/L"), ("PLT", 240, 40, "10*3/uL")],
)
def test_a_normal_value_under_an_unknown_code_disturbs_nobody(name, normal, abnormal, unit):
    calm, doubtful = (add_result(infected(), local_code(name), value, unit).assess() for value in (normal, abnormal))
    assert (calm.state, len(calm.doubts), doubtful.state) == ("suspected-infection", 1, "cannot-assess")


def test_a_normal_value_is_still_named_where_we_would_ask_for_the_test():
    assert add_result(on_a_vasopressor(), local_code("Lactate POC"), 1.0, "mmol/L").assess().cannot_assess


@pytest.mark.parametrize(
    ("name", "value", "matters"),
    [("BP", "66/34", True), ("BP", "120/80", False), ("BP goal", "90/60", False), ("Visual acuity", "20/40", False)],
)
def test_a_blood_pressure_under_an_unknown_code(name, value, matters):
    story = Story(-12).vitals(end=-2.5)
    assert bool(add_result(story, local_code(name), valueString=value).assess().cannot_assess) == matters


def test_unread_neutrophils_matter_in_a_fever():
    for celsius, state in ((38.6, "cannot-assess"), (37, "no-sepsis")):
        assert add_result(monitored(temperature=celsius), local_code("ANC"), 0.2, "10*3/uL").assess().state == state


def test_a_vasopressor_that_is_charted_only_in_a_flowsheet_is_a_doubt():
    assert (
        add_result(infected(), local_code("Norepinephrine dose"), 0.2, "mcg/kg/min").assess().state == "cannot-assess"
    )
    assert not add_result(infected(), local_code("Norepinephrine, plasma"), 300, "pg/mL").assess().doubts
