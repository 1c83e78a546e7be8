"""Results that come inside a DiagnosticReport, or that it names and we were not sent."""

from tests.support.feeds import add_report, add_result, on_a_vasopressor
from tests.support.story import coded, quantity, when


def test_results_that_exist_only_inside_their_report():
    inside = {"resourceType": "Observation", "id": "a", "code": coded("2518-9"), "valueQuantity": quantity(5, "mmol/L")}
    fields = {"contained": [{"resourceType": "Specimen"}, inside], "result": [{"reference": "#a"}], "issued": when(-1)}
    story = add_report(on_a_vasopressor(), coded("24336-0"), **fields)
    assert (story.assess(-1.5).state, story.assess().state) == ("sepsis", "septic-shock")
    story.last["status"] = "entered-in-error"
    assert story.assess().state == "sepsis"


def test_a_report_whose_result_was_not_sent_is_a_doubt():
    story = add_report(on_a_vasopressor(), coded("2524-7"), result=[{"reference": "Observation/gone"}])
    assert story.assess().cannot_assess == ["1 lactate result could not be used (no value)"]
    assert add_result(story, coded("2524-7"), 1, "mmol/L", id="gone").assess().cannot_assess == []
