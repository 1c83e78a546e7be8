import re

import pytest
from sqlalchemy import update

from app.cards.brief import TREND_HOURS
from app.store import tables
from app.web import board
from tests.support.service import Service
from tests.support.story import Story
from tests.support.unit import read, rows, watching, words


def alert_of(service, patient):
    return next(it for it in reversed(service.alerts(closed=True)) if it["patient_id"] == patient)


def answer(service, alert, **form):
    return service.request("POST", f"/alerts/{alert['id']}", data=form)


@pytest.mark.usefixtures("each_database")
def test_every_bed_is_listed_sickest_first_with_its_state_in_words():
    service = watching().poll(0)
    beds = rows(service)
    assert list(beds) == ["Bed 3", "Bed 2", "Bed 4", "Bed 5", "Bed 1"]
    states = (
        "Septic shock",
        "Sepsis Bundle step overdue",
        "Cannot assess",
        "Infection suspected",
        "Sepsis criteria not met",
    )
    assert [state in row for state, row in zip(states, beds.values(), strict=True)] == [True] * 5
    assert "Repeat lactate due in 4 h Began 4 h ago" in beds["Bed 3"]
    assert "Vitals 1 h ago Read just now" in beds["Bed 1"]
    assert re.search(r"% trained elsewhere Sepsis risk, next \d+ h", beds["Bed 1"])
    assert "5 patients 2 alerts to answer" in read(service, "/")


@pytest.mark.parametrize("poller_lives", [True, False])
def test_old_news_of_illness_stays_and_old_news_of_health_does_not(poller_lives):
    service = watching().poll(0)
    service.ehr.down = True
    service.now += 3600
    if poller_lives:
        service.poll()
    beds = rows(service)
    assert "5 of 5 charts are stale" in read(service, "/")
    assert "Septic shock Last known" in beds["Bed 3"]
    assert all(it in beds["Bed 1"] for it in ("Cannot assess", "Stale Not read for 1 h", "Not current"))
    assert not any(it in beds["Bed 1"] for it in ("%", "not met"))


@pytest.mark.parametrize(
    ("story", "threshold", "heading"),
    [
        (lambda: Story().on_track(), 0.0, "Sepsis, risk of shock"),
        (lambda: Story().on_track(-8).measure(-0.5, lactate=5), 1.0, "Sepsis, hypoperfusion"),
    ],
)
def test_a_septic_patient_is_headed_and_counted_as_septic_whatever_the_alert(story, threshold, heading):
    service = watching({"Bed 1": story()}, threshold).poll(0)
    assert rows(service)["Bed 1"].startswith(f"Testpatient {heading}")
    assert f"1 {heading.lower()}" in read(service, "/")
    assert heading in read(service, "/patients/p")


def test_a_unit_that_nobody_watches_says_so():
    assert "Nobody is being watched" in read(Service(), "/")
    assert "Cannot assess" in rows(watching())["Bed 3"]


def test_a_fault_of_the_service_is_on_the_board():
    service = watching().poll(0)
    with service.site.database.transaction() as connection:
        service.site.ledger().set_fault(connection, "undelivered", "Alerts are not being delivered", service.now)
    assert "Service fault. Alerts are not being delivered" in read(service, "/")


def test_a_trend_holds_the_last_risk_of_each_hour_and_a_gap_where_there_was_none():
    service, seen = watching({"Bed 1": Story().well()}), {}
    for hour in (-15, -12, -3.5, -3.2, -1, 0):
        (bed,) = service.poll(hour).get("/v1/census")["patients"]
        seen[hour // 1] = bed["risks"]["sepsis"]
    assert bed["trends"]["sepsis"]["hourly"] == [seen.get(hour) for hour in range(-TREND_HOURS, 1)]


def test_a_brief_stored_before_the_board_existed_still_shows_its_warning():
    service = watching({"Bed 1": Story().well()}).poll(0)
    old = {"state": "no-sepsis", "score": 1, "level": 2, "indicator": "warning", "summary": "As it was", "risks": {}}
    with service.site.database.transaction() as connection:
        connection.execute(update(tables.patients).values(brief=old))
    assert "Hypoperfusion As it was" in rows(service)["Bed 1"]
    assert "As it was" not in rows(service.poll(1))["Bed 1"]


def test_a_large_unit_is_paged_and_searched_and_only_the_beds_shown_are_audited(monkeypatch):
    monkeypatch.setattr(board, "BEDS_A_PAGE", 2)
    service = watching().poll(0)
    service.request("GET", "/")
    looks = [it["patient_id"] for it in service.get("/v1/audit")["entries"] if it["action"] == "GET /"]
    assert sorted(looks) == ["septic", "shock"]
    assert [list(rows(service, f"/?page={it}")) for it in (2, 3, 9)] == [["Bed 4", "Bed 5"], ["Bed 1"], ["Bed 1"]]
    assert [list(rows(service, f"/?find={it}")) for it in ("bed 4", "WELL", "nobody")] == [["Bed 4"], ["Bed 1"], []]
    assert service.request("GET", "/?page=none").status_code == 400


@pytest.mark.parametrize(
    ("given", "status", "said"),
    [
        ("acknowledge", "acknowledged", "Acknowledged just now"),
        ("snooze", "snoozed", "Snoozed until 02 Jan 13:00 UTC"),
        ("other-cause", "overridden", "Overridden just now"),
    ],
)
def test_an_answer_is_stored_and_shown_and_can_be_undone(given, status, said):
    service = watching().poll(0)
    alert = alert_of(service, "septic")
    assert answer(service, alert, answer=given, back="board", find="Bed 2").headers["location"] == "/?find=Bed+2"
    assert (alert_of(service, "septic")["status"], said in rows(service)["Bed 2"]) == (status, True)
    assert answer(service, alert, answer="reopen").headers["location"].startswith("/patients/septic?")
    assert rows(service)["Bed 2"].endswith("Acknowledge Just now Reopened by someone at this computer")


def test_a_button_on_an_old_page_never_answers_a_graver_alert():
    service = watching({"Bed 1": Story().septic(-8).measure(-2, lactate=4.6).infuse()}).poll(-2.5)
    earlier = alert_of(service, "p")
    refusal = answer(service.poll(0), earlier, answer="acknowledge")
    assert (refusal.status_code, "Nothing was changed" in words(refusal.text)) == (409, True)
    assert [(it["topic"], it["status"]) for it in service.alerts()] == [("septicshock", "open")]


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"answer=shrug",
        b"answer=%ff",
        b"\xff",
        b"answer=reopen&back=//elsewhere.example",
        pytest.param(b"a" * 20_000, id="long"),
    ],
)
def test_a_form_that_cannot_be_read_changes_nothing(body):
    service = watching({"Bed 1": Story().septic()}).poll(0)
    (before,) = service.alerts()
    refusal = service.request("POST", f"/alerts/{before['id']}", content=body)
    assert (refusal.status_code, "Nothing was changed" in refusal.text, service.alerts()) == (400, True, [before])
