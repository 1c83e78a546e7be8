"""Draft orders for the tests that are missing. Never a drug or a dose."""

from typing import NamedTuple
from uuid import uuid4

from msgspec.structs import replace

from app.alerts.policy import Message
from app.assessment.assessment import Assessment
from app.cards.next_steps import missing_tests
from app.sources.fhir.profiles import Orders
from app.terminology.lookup import LOINC
from cds_hooks import Action, Suggestion


class _Test(NamedTuple):
    loinc: str
    name: str


_TESTS = {"lactate": _Test("32693-4", "Lactate"), "cultures": _Test("600-7", "Blood cultures")}


def suggestions(assessment: Assessment, message: Message) -> list[Suggestion]:
    """Return a draft for each test that the card asks for and that nobody has ordered."""
    return [_draft(assessment, _TESTS[test]) for test in missing_tests(assessment, message)]


def in_site_terms(suggestion: Suggestion, orders: Orders) -> Suggestion:
    """Return the suggestion with the site's own code for the test, where it has given one."""
    (action,) = suggestion.actions
    order = dict(action.resource or {})
    if orders.category:
        order["category"] = [{"coding": [orders.category]}]
    for test, code in orders.codes.items():
        if order["code"] == _code(_TESTS[test]):
            order["code"] = {"coding": [{"system": orders.system, "code": code}], "text": _TESTS[test].name}
    return replace(suggestion, actions=[replace(action, resource=order)])


def _code(test: _Test) -> dict[str, object]:
    return {"coding": [{"system": LOINC, "code": test.loinc}], "text": test.name}


def _draft(assessment: Assessment, test: _Test) -> Suggestion:
    order = {
        "resourceType": "ServiceRequest",
        "status": "draft",
        "intent": "proposal",
        "priority": "stat",
        "code": _code(test),
        "subject": {"reference": f"Patient/{assessment.patient_id}"},
    }
    if assessment.encounter_id:
        order["encounter"] = {"reference": f"Encounter/{assessment.encounter_id}"}
    label = f"Order {test.name.lower()}"  # Epic shows the action's description, and others the label
    return Suggestion(
        label=label, uuid=str(uuid4()), actions=[Action(type="create", description=label, resource=order)]
    )
