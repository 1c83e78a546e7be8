"""The history of answers, over REST and from what the last release stored."""

from hashlib import sha256

import pytest
from alembic import command
from sqlalchemy import MetaData, text
from sqlalchemy.exc import DBAPIError

from app.settings import Settings
from app.site import Site
from tests.support.service import EHR, FaultyEhr, Service
from tests.support.story import Story, seconds, when
from tests.support.unit import watching


def post(service, action, **body):
    return service.request("POST", f"/v1/alerts/{service.alerts()[0]['id']}/{action}", json=body)


def answers_of(alert):
    return [(answer["action"], answer["by"], answer["reason"], answer["comment"]) for answer in alert["answers"]]


@pytest.mark.usefixtures("each_database")
def test_every_answer_is_kept_in_order_cannot_be_changed_and_goes_with_a_purge():
    service, me = watching({"Bed 1": Story().septic()}).poll(0), "someone at this computer"
    post(service, "override", reason="data-error", comment="Wrong patient's sample")
    assert post(service, "acknowledge", seen=0).status_code == 409
    assert answers_of(post(service, "reopen", seen=1).json()) == [
        ("override", me, "data-error", "Wrong patient's sample"),
        ("reopen", me, None, None),
    ]
    with pytest.raises(DBAPIError, match="append-only"), service.site.database.transaction() as connection:
        connection.execute(text("UPDATE answers SET reason = NULL"))
    service.request("DELETE", "/v1/patients/p").raise_for_status()
    with service.site.database.reading() as connection:
        assert connection.scalar(text("SELECT count(*) FROM answers")) == 0


def test_an_order_accepted_on_an_older_card_is_recorded_and_undoes_no_override():
    service = watching({"Bed 1": Story().septic()}).poll(0)
    (card,) = service.hook().json()["cards"]
    post(service, "override", reason="other-cause")
    accepted = {"outcome": "accepted", "acceptedSuggestions": [{"id": "any"}], "outcomeTimestamp": when(0)}
    feedback = {"feedback": [{"card": card["uuid"], **accepted}]}
    service.request("POST", "/cds-services/sepsis-risk/feedback", json=feedback).raise_for_status()
    (alert,) = service.alerts()
    assert (alert["status"], answers_of(alert)[1]) == ("overridden", ("acknowledge", "Practitioner/1", None, None))


@pytest.mark.usefixtures("each_database")
def test_what_revision_0004_stored_becomes_the_first_answers(monkeypatch):
    upgrade, schema, now = command.upgrade, MetaData(), seconds(0)
    with monkeypatch.context() as then:
        then.setattr(command, "upgrade", lambda config, _: upgrade(config, "0004"))
        database = Site(Settings()).database
    severity = {"score": 2, "hypoperfusion": False}
    alert = {"patient": 1, "topic": "sepsis", "indicator": "warning", "summary": "", "level": 3, **severity}
    alert |= {"raised_at": now, "last_met": now, "reason": None}
    audited = {"action": "POST /alerts/{alert_id}", "source": f"{EHR}/", "patient": sha256(b"p").hexdigest()}
    feedback = {"card": "c", "outcome": "overridden", "reason": "not-my-patient", "comment": "Ask Bo"}
    stored = {
        "patients": [{"key": 1, "source": f"{EHR}/", "id": "p", "seen_at": now}],
        "assessments": [{"id": 1, "patient": 1, "time": now, "body": "{}"}],
        "alerts": [
            alert | {"id": "overridden", "status": "overridden", "status_at": now + 100, "reason": "data-error"},
            alert | {"id": "unaudited", "status": "acknowledged", "status_at": now + 200},
            alert | {"id": "snooze ran out", "status": "open", "status_at": now + 300},
        ],
        "cards": [
            {"uuid": "c", "assessment": 1, "alert": "overridden", "shown_to": "Practitioner/1", "body": ""} | severity
        ],
        "feedback": [{"digest": "d", "patient": 1, "time": now, "received_at": now + 50, "suggestions": []} | feedback],
        "audit": [audited | {"time": now + 100.2, "actor": "user aokafor (u-1)", "status": 303}],
    }
    with database.transaction() as connection:
        schema.reflect(connection)
        for table, rows in stored.items():
            connection.execute(schema.tables[table].insert(), rows)
    database.close()

    assert {alert["id"]: answers_of(alert) for alert in Service(FaultyEhr([])).alerts(closed=True)} == {
        "overridden": [
            ("override", "Practitioner/1", "not-my-patient", "Ask Bo"),
            ("override", "aokafor", "data-error", None),
        ],
        "unaudited": [("acknowledge", None, None, None)],
        "snooze ran out": [],
    }
