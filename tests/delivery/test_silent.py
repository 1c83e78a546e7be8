"""Silent mode: all is recorded, no clinician is notified, and going live announces what is still active."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from app.cache.kept_charts import KeptCharts
from app.delivery.going_live import SERVICE
from app.errors import StoreUnreachableError
from app.replay.run import replay
from app.store import beds
from app.store.nonblocking import NonBlockingDatabase
from tests.support.mail import smtp_server
from tests.support.service import EHR, FaultyEhr, Service
from tests.support.story import Story


class RestartableSite:
    """One patient, every channel, and a service that can be restarted with other settings."""

    def __init__(self, mail):
        self.mail, self.story, self.sent, self.service = mail, Story().in_shock(), [], None

    def restart(self, **settings):
        channels = {
            "public_url": "https://cds.hospital.example",
            "recipients": [self.mail.recipient("nurse"), self.mail.recipient("doctor", after_minutes=15)],
            "operations_recipients": [self.mail.recipient("engineer")],
            "webhook_url": "http://127.0.0.1:9/webhook",
            "webhook_secret": "sixteen-letters!",
            "write_risk_assessments": True,
        }
        before, self.service = (
            self.service,
            Service(FaultyEhr(self.story.resources, self._receive), **channels | settings),
        )
        self.service.now = before.now if before else self.service.now
        return self

    def admit(self, unit="MICU"):
        roster = [{"patient_id": "p", "unit": unit}]
        self.service.request("PUT", "/v1/census", json={"patients": roster}).raise_for_status()
        return self.after(1)

    def after(self, minutes, poll=True):
        self.service.now += 60 * (minutes - 1 if poll else minutes)  # a poll takes a minute itself
        self.service.poll() if poll else self.service.scheduler.run_housekeeping()
        for channel in self.service.scheduler.courier.senders:
            self.service.run(self.service.scheduler.courier.deliver(channel))
        return self

    @property
    def notified(self):
        return sorted([*self.sent, *self.mail.paged()])

    def cards(self):
        return self.service.headlines(fhirServer=EHR)

    def _receive(self, request):
        if request.url.path != "/webhook" and request.method != "PUT":
            return None
        body = json.loads(request.content)
        self.sent.append(body.get("resourceType") or f"{body['alert']['topic']} {body['event']}")
        return httpx.Response(200)


ANNOUNCED = ["RiskAssessment", "nurse", "septicshock raised"]


@pytest.fixture
def hospital():
    with smtp_server() as mail:
        yield RestartableSite(mail)


@pytest.mark.parametrize("settings", [{"silent": True}, {"units": {"micu": {"silent": True}}}])
def test_everything_is_recorded_and_nobody_is_notified(hospital, settings):
    assert hospital.restart(**settings).admit().after(30).cards() == []
    (alert,) = hospital.service.alerts()
    assert (alert["topic"], alert["withheld"], alert["pages"]) == ("septicshock", True, [])
    (card,) = hospital.service.get("/v1/patients/p/history")["history"][0]["cards"]
    assert (card["withheld"], card["card"]["indicator"]) == (True, "critical")

    hospital.service.request("POST", f"/v1/alerts/{alert['id']}/snooze", json={"minutes": 5}).raise_for_status()
    assert hospital.after(10).service.alerts()[0]["status"] == "open"
    assert hospital.notified == []


def test_a_unit_can_be_live_while_the_site_is_silent(hospital):
    assert hospital.restart(silent=True, units={"MICU": {"silent": False}}).admit().notified == ANNOUNCED
    assert len(hospital.cards()) == 1


def test_operational_alerts_still_go_out(hospital):
    assert hospital.restart(silent=True).admit().after(30, poll=False).notified == ["chartsstale raised", "engineer"]


@pytest.mark.usefixtures("each_database")
def test_going_live_announces_an_active_alert_once_and_escalates_from_then(hospital):
    hospital.restart(silent=True).admit().after(60)
    replicas = [hospital.restart().service for _ in range(2)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda replica: replica.scheduler.run_housekeeping(), replicas))
    assert hospital.after(1).after(10).notified == ANNOUNCED
    assert (len(hospital.cards()), hospital.service.alerts()[0]["withheld"]) == (1, False)
    assert hospital.after(6).mail.paged() == ["nurse", "doctor"]


@pytest.mark.parametrize(("reason", "notified"), [("already-treating", ANNOUNCED), ("comfort-care", [])])
def test_an_answer_given_in_silent_mode_hides_nothing_afterwards_but_for_comfort_care(hospital, reason, notified):
    (alert,) = hospital.restart(silent=True).admit().service.alerts()
    hospital.service.request("POST", f"/v1/alerts/{alert['id']}/override", json={"reason": reason}).raise_for_status()
    assert hospital.restart().after(1).notified == notified
    if notified:
        assert hospital.service.alerts()[0]["answers"][-1]["by"] == SERVICE
        assert hospital.cards()[0][0] == "critical"


def test_a_patient_who_moves_to_a_live_unit_is_announced_and_escalation_stops_in_a_silent_one(hospital):
    hospital.restart(units={"MICU": {"silent": True}}).admit()
    assert hospital.admit("SICU").notified == ANNOUNCED
    assert hospital.admit("MICU").after(30).notified == ANNOUNCED


def test_an_alert_that_ended_in_silence_is_never_heard_of(hospital):
    hospital.story = Story().well().measure(lactate=9)
    hospital.restart(silent=True).admit()
    hospital.story.last["status"] = "entered-in-error"
    assert hospital.after(60).service.alerts(closed=True)[0]["closed_as"] == "withdrawn"
    assert hospital.restart().after(1).notified == []


def test_a_patient_whom_only_hooks_see_is_announced_once_a_hook_finds_them_still_ill(hospital):
    assert hospital.restart(silent=True).cards() == []
    assert hospital.after(90).restart().after(1).notified == []
    assert len(hospital.cards()) == 1
    assert {"RiskAssessment", "septicshock raised"} <= set(hospital.after(1).notified)


def test_the_chart_places_a_patient_whom_the_census_has_not(hospital):
    encounter = next(it for it in hospital.story.resources if it["resourceType"] == "Encounter")
    encounter["location"] = [{"location": {"display": "Medical ICU"}}]
    assert hospital.restart(units={"Medical ICU": {"silent": True}}).cards() == []
    assert hospital.after(1).notified == []


def test_opening_the_page_of_such_a_patient_notifies_nobody_either(hospital):
    hospital.story = Story().septic(-8).measure(0.5, lactate=4.6).infuse(start=0.5)
    encounter = next(resource for resource in hospital.story.resources if resource["resourceType"] == "Encounter")
    encounter["location"] = [{"location": {"display": "Medical ICU"}}]
    assert hospital.restart(units={"Medical ICU": {"silent": True}}).cards() == []
    hospital.after(60).service.request("GET", "/patients/p").raise_for_status()
    (alert,) = hospital.after(1).service.alerts()
    assert (alert["topic"], alert["unit"], alert["withheld"]) == ("septicshock", "Medical ICU", True)
    assert hospital.notified == []


def test_a_silent_unit_shows_no_card_when_the_database_is_away_or_the_assessment_fails(hospital, monkeypatch):
    async def unreachable(*_):
        raise StoreUnreachableError

    hospital.restart(units={"MICU": {"silent": True}}).admit()
    monkeypatch.setattr(NonBlockingDatabase, "read", unreachable)
    assert hospital.cards() == []
    monkeypatch.setattr("app.api.hooks.patient_view.assess", lambda *_, **__: 1 / 0)
    assert hospital.cards() == []


def test_a_replay_of_the_store_counts_patients_under_their_unit_even_after_they_have_left(hospital):
    service = hospital.restart(silent=True).admit("Neuro ICU").service
    for _ in ("on the census", "discharged"):
        (alert, *_) = replay([KeptCharts(service.site).chart("p")], service.site.config).alerts
        assert alert.unit == "Neuro ICU"
        with service.site.database.transaction() as connection:
            for bed in beds.occupied(connection):
                beds.discharge(connection, bed.key, service.now)
