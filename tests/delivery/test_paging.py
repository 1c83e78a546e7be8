"""Pages through Apprise, to a real SMTP server."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from app.alerts.needs import Need
from app.delivery.page_text import WORDING
from app.errors import ConfigurationError
from tests.support.command import run
from tests.support.mail import smtp_server
from tests.support.service import FaultyEhr, Service
from tests.support.story import Story
from tests.support.unit import read

PUBLIC_URL = "https://cds.hospital.example"


@pytest.fixture
def mail():
    with smtp_server() as mailboxes:
        yield mailboxes


def paging(mail, story=None, **more):
    story = story or Story().in_shock()
    story.resources[0]["name"] = [{"family": "Okafor", "given": ["Ada"]}]
    units = {
        "MICU": {"recipients": [mail.recipient("nurse"), mail.recipient("doctor", after_minutes=15)]},
        "SICU": {"recipients": [mail.recipient("surgeon"), mail.recipient("consultant", min_level=5)]},
    }
    ehr = FaultyEhr(story.resources)
    service = Service(ehr, **{"public_url": PUBLIC_URL, "units": units} | more)
    service.ehr = ehr
    return service


def admit(service, unit="micu"):
    roster = [{"patient_id": "p", "unit": unit, "place": "Bed 4"}]
    service.request("PUT", "/v1/census", json={"patients": roster}).raise_for_status()
    return after(service.poll(), 0)


def after(service, minutes):
    service.now += 60 * minutes
    service.run(service.scheduler.courier.deliver("page"))
    return service


def answer(service, action, **body):
    service.request("POST", f"/v1/alerts/{service.alerts()[0]['id']}/{action}", json=body).raise_for_status()


def test_every_need_has_words():
    assert WORDING.keys() == set(Need)


def test_a_page_says_where_and_what_with_a_link_and_no_name_or_value(mail):
    (alert,) = admit(paging(mail)).alerts()
    link = f"{PUBLIC_URL}/alerts/{alert['id']}"
    assert mail.text(0).splitlines() == ["MICU, Bed 4: Septic shock. See the patient now.", link]
    assert (mail.paged(), mail.messages[0][1]["subject"]) == (["nurse"], "MICU, Bed 4: Septic shock")
    assert [(page["recipient"], bool(page["sent_at"])) for page in alert["pages"]] == [("nurse", True)]


def test_a_site_may_turn_on_names_and_values(mail):
    (alert,) = admit(paging(mail, page_patient_details=True)).alerts()
    assert mail.text(0).splitlines()[1:3] == ["Okafor, Ada", alert["summary"]]


@pytest.mark.usefixtures("each_database")
def test_an_unanswered_alert_escalates_once_however_many_replicas_race(mail):
    first = after(admit(paging(mail)), 14)
    assert mail.paged() == ["nurse"]
    replicas = [first, paging(mail), paging(mail)]
    for replica in replicas:
        replica.now = first.now
    for minutes in (2, 60):
        with ThreadPoolExecutor() as threads:
            list(threads.map(after, replicas, [minutes] * 3))
    assert mail.paged() == ["nurse", "doctor"]
    assert mail.text(1).startswith("Unanswered for 16 min. MICU, Bed 4: Septic shock.")


def test_an_answer_stops_escalation_and_a_snooze_only_puts_it_off(mail):
    service = admit(paging(mail))
    answer(service, "acknowledge")
    after(service, 20)
    assert mail.paged() == ["nurse"]
    answer(service, "snooze", minutes=10)
    after(after(service, 10).poll(), 0)
    assert (mail.paged(), mail.text(1).startswith("Reminder.")) == (["nurse", "nurse"], True)
    answer(service, "override", reason="not-my-patient")
    after(service, 15)
    assert mail.paged() == ["nurse", "nurse", "doctor"]


def test_a_pager_that_is_down_holds_up_nobody_and_is_not_rung_once_it_is_too_late(mail, logged):
    mail.refusing = {"nurse"}
    service = after(admit(paging(mail)), 15)
    assert mail.paged() == ["doctor"]
    answer(service, "acknowledge")
    mail.refusing = set()
    nurse, doctor = after(service, 5).alerts()[0]["pages"]
    assert (mail.paged(), bool(nurse["dropped_at"]), bool(doctor["sent_at"])) == (["doctor"], True, True)
    assert "hospital.example" not in logged.getvalue()


def test_pages_go_by_level_and_follow_a_patient_who_moves(mail):
    service = admit(paging(mail, Story().septic(), recipients=[mail.recipient("outreach")]), "SICU")
    admit(admit(service, "Ward 9"), "MICU")
    assert mail.paged() == ["surgeon", "outreach", "nurse"]


def test_a_fault_of_the_service_pages_operations_and_no_clinician(mail):
    service = admit(paging(mail, Story().well(), operations_recipients=[mail.recipient("engineer")]))
    service.ehr.fault = lambda request: httpx.Response(403)
    after(service.poll(1), 0)
    assert (mail.paged(), "charts are stale" in mail.text(0)) == (["engineer"], True)
    link = mail.text(0).split()[-1].removeprefix(PUBLIC_URL)
    service.request("POST", link, data={"answer": "acknowledge"})
    assert re.search("charts are stale.*Paged engineer.*Acknowledged by", read(service, link))


def test_a_dead_database_pages_operations_once_without_it(mail, monkeypatch):
    service = paging(mail, operations_recipients=[mail.recipient("engineer")])

    async def fault():
        return "its disk is full"

    monkeypatch.setattr(service.scheduler.database_health, "fault", fault)
    for _ in range(4):
        service.run(service.scheduler.database_alarm.check())
    assert (mail.paged(), "its disk is full" in mail.text(0)) == (["engineer"], True)


def test_the_webhook_has_the_unit_bed_and_link_to_the_end(mail):
    service = admit(paging(mail, webhook_url="http://127.0.0.1:9/webhook", webhook_secret="sixteen-letters!"))
    link = f"{PUBLIC_URL}/alerts/{service.alerts()[0]['id']}"
    service.request("PUT", "/v1/census", json={"patients": []})
    service.ehr.fault = lambda request: httpx.Response(200)
    service.run(service.scheduler.courier.deliver("webhook"))
    bodies = [json.loads(request.content) for request in service.ehr.asked("/webhook")]
    assert [(it["event"], it["unit"], it["bed"], it["link"]) for it in bodies] == [
        ("raised", "MICU", "Bed 4", link),
        ("closed", "MICU", "Bed 4", link),
    ]


def test_a_url_that_apprise_does_not_know_is_refused_at_the_start_and_not_quoted(mail):
    with pytest.raises(ConfigurationError, match="'night'") as refusal:
        paging(mail, recipients=[{"name": "night", "url": "pigeon://secret@127.0.0.1"}])
    assert "secret" not in str(refusal.value)


def test_one_command_sends_a_test_page_and_says_whom_it_missed(mail, tmp_path):
    people = (f'[[units.MICU.recipients]]\nname = "{it}"\nurl = "{mail.recipient(it)["url"]}"\n' for it in "ab")
    (tmp_path / "settings.toml").write_text(f'public_url = "{PUBLIC_URL}"\n' + "".join(people))
    mail.refusing = {"b"}
    result = run("--config", tmp_path / "settings.toml", "test-page", "--unit", "micu")
    assert (mail.paged(), "No action is needed" in mail.text(0)) == (["a"], True)
    assert (result.status, "MICU, a: sent\nMICU, b: NOT SENT" in result.out) == (1, True)
