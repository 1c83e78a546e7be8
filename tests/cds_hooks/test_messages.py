"""Cards, against "Card Attributes" in the CDS Hooks 2.0 specification."""

import subprocess
import sys

import msgspec
import pytest

from cds_hooks import Action, Card, Coding, Link, Source, Suggestion

REQUIRED = {"summary": "Check the lactate", "indicator": "warning", "source": Source(label="Test")}


def test_a_card_omits_its_unset_fields():
    assert msgspec.to_builtins(Card(**REQUIRED)) == REQUIRED | {"source": {"label": "Test"}}


def test_a_full_card_uses_the_specifications_names():
    action = {"type": "create", "description": "Order a lactate", "resource": {"resourceType": "ServiceRequest"}}
    reason = {"code": "done", "system": "urn:test", "display": "Already done"}
    link = {"label": "Trends", "url": "http://127.0.0.1:9/launch", "type": "smart"}
    card = Card(
        **REQUIRED | {"source": Source(label="Test", topic=Coding(code="sepsis"))},
        uuid="c1",
        detail="**Overdue**",
        suggestions=[Suggestion(label="Lactate", uuid="s1", actions=[Action(**action)])],
        selection_behavior="any",
        override_reasons=[Coding(**reason)],
        links=[Link(**link)],
    )
    assert msgspec.to_builtins(card) == REQUIRED | {
        "source": {"label": "Test", "topic": {"code": "sepsis"}},
        "uuid": "c1",
        "detail": "**Overdue**",
        "suggestions": [{"label": "Lactate", "uuid": "s1", "actions": [action]}],
        "selectionBehavior": "any",
        "overrideReasons": [reason],
        "links": [link],
    }


def test_a_summary_may_have_139_characters():
    assert len(Card(**REQUIRED | {"summary": "é" * 139}).summary) == 139


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"summary": "a" * 140}, "summary"),
        ({"summary": ""}, "summary"),
        ({"suggestions": [Suggestion(label="Lactate")]}, "selection"),
        ({"override_reasons": [Coding(code="done")]}, "display"),
    ],
)
def test_a_card_that_the_specification_forbids_cannot_be_made(fields, message):
    with pytest.raises(ValueError, match=message):
        Card(**REQUIRED | fields)


def test_the_messages_can_be_imported_without_fastapi():
    program = "import sys; from cds_hooks import Card; sys.exit('fastapi' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
