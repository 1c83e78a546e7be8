"""The life of an alert, through the poller, the hook and REST."""

import pytest

from app.store import patients
from tests.support.service import EHR, FaultyEhr, Service
from tests.support.story import Story, period, when
from tests.support.timely_ehr import timely_service

pytestmark = pytest.mark.usefixtures("each_database")


def watching(story, **settings):
    return timely_service([story], **settings).poll(0)


def history(service):
    return [(it["topic"], it["closed_as"] or it["status"]) for it in service.alerts(closed=True) if it["patient_id"]]


def act(service, action, **body):
    return service.request("POST", f"/v1/alerts/{service.alerts()[-1]['id']}/{action}", json=body).raise_for_status()


def card(service):
    return service.hook(fhirServer=EHR).json()["cards"][0]


def give_feedback(service, uuid, outcome="overridden", **more):
    feedback = {"card": uuid, "outcome": outcome, "outcomeTimestamp": when(0), **more}
    service.request("POST", "/cds-services/sepsis-risk/feedback", json={"feedback": [feedback]}).raise_for_status()


def test_one_alert_an_episode_however_often_it_is_seen():
    story = Story().septic().vitals(0, 12).measure(0.5, platelets=60)
    service = watching(story).poll().poll(1)
    card(service)
    assert history(service.poll(10)) == [("sepsis", "open")]


def test_a_known_treated_patient_and_a_well_one_raise_no_alert():
    assert history(watching(Story().on_track(-1.5))) == []
    assert history(watching(Story(id="q").well())) == []


def test_dismissing_a_warning_never_hides_shock():
    story = Story().septic()
    service = watching(story)
    warning = card(service)
    give_feedback(service, warning["uuid"], overrideReason={"reason": {"code": "other-cause"}, "userComment": "CKD"})
    assert (warning["indicator"], card(service)["indicator"], history(service)) == (
        "warning",
        "info",
        [("sepsis", "overridden")],
    )

    story.measure(0.01, lactate=4.5).infuse(start=0.01)
    assert history(service.poll()) == [("sepsis", "superseded"), ("septicshock", "open")]
    give_feedback(service, warning["uuid"], "accepted")
    assert history(service)[-1] == ("septicshock", "open")
    act(service, "acknowledge")
    assert card(service)["indicator"] == "critical"


@pytest.mark.parametrize("worse", [{"platelets": 15, "bilirubin": 7}, {"lactate": 7}])
def test_a_quiet_alert_is_raised_again_when_the_patient_gets_worse(worse):
    story = Story().septic().measure(-4, platelets=200, bilirubin=0.5).vitals(0, 8)
    service = watching(story)
    act(service, "acknowledge")
    story.measure(0.01, bilirubin=1.3)
    assert history(service.poll()) == [("sepsis", "acknowledged")]
    story.measure(7, **worse)
    assert history(service.poll(7.1).poll()) == [("sepsis", "superseded"), ("worsening", "open")]
    assert (card(service)["indicator"], card(service)["source"]["topic"]["code"]) == ("warning", "worsening")


def test_a_vasopressor_that_stops_and_starts_is_one_alert_and_so_is_a_shock_that_soon_returns():
    story = Story().septic().vitals(0, 30).infection(0, until=30).infuse(start=-1, end=1).infuse(start=3, end=5)
    story.measure(4, lactate=3).measure(12, lactate=1).measure(20, lactate=3).infuse(start=20)
    service = watching(story)
    for hour in (1, 2, 3, 4, 5, 10, 16, 20, 21):
        service.poll(hour + 0.1)
    assert history(service) == [
        ("sepsisonvasopressors", "superseded"),
        ("septicshock", "open"),
    ]


@pytest.mark.parametrize("undo", ["retract", "delete", "correct"])
def test_a_lactate_that_was_wrong_withdraws_its_alert_on_the_next_cycle(undo):
    story = Story().well().measure(lactate=9)
    service = watching(story)
    assert history(service) == [("hypoperfusion", "open")]
    if undo == "delete":
        story.resources.pop()
    else:
        story.last.update(
            {"status": "entered-in-error"} if undo == "retract" else {"valueQuantity": {"value": 0.9, "code": "mmol/L"}}
        )
    assert history(service.poll()) == [("hypoperfusion", "withdrawn")]
    (raised,) = service.get(f"/v1/alerts/{service.alerts(closed=True)[0]['id']}")["history"]
    assert raised["assessment"]["values"]["lactate"]["value"] == 9


def test_a_withdrawn_alert_gives_way_to_the_one_it_displaced_as_it_was_left():
    story = Story().septic().infuse()
    service = watching(story)
    act(service, "acknowledge")
    story.measure(0.01, lactate=5)
    service.poll()
    story.last["status"] = "entered-in-error"
    assert history(service.poll()) == [("sepsisonvasopressors", "acknowledged"), ("septicshock", "withdrawn")]


def test_a_stop_that_is_charted_late_does_not_withdraw_an_alert_that_was_right():
    story = Story().septic().vitals(0, 9).infuse()
    service = watching(story).poll(1)
    story.last.update(status="completed", effectivePeriod=period(-2, 0.5))
    assert history(service.poll()) == [("sepsisonvasopressors", "open")]
    assert [it["level"] for it in service.poll(8).alerts()] == [3]


def test_recovery_resolves_an_alert():
    service = watching(Story().well().vitals(0, 9).measure(lactate=5).measure(1, lactate=1))
    assert history(service.poll(2)) == [("hypoperfusion", "open")]
    assert history(service.poll(7)) == [("hypoperfusion", "resolved")]


def test_a_snooze_ends():
    service = watching(Story().septic())
    act(service, "snooze", minutes=30)
    assert card(service.poll(0.4))["indicator"] == "info"
    assert (history(service.poll(0.6)), card(service)["indicator"]) == ([("sepsis", "open")], "warning")


def test_a_comfort_care_override_silences_even_shock_until_it_is_reversed():
    story = Story().septic()
    service = watching(story)
    as_epic_spells_it = {"overrideReasons": {"reason": {"code": "comfort-care"}}}
    give_feedback(service, card(service)["uuid"], **as_epic_spells_it)
    story.measure(0.01, lactate=4.5).infuse(start=0.01)
    assert (history(service.poll()), card(service)["summary"][:12]) == ([("sepsis", "overridden")], "Comfort care")
    act(service, "reopen")
    assert card(service)["indicator"] == "critical"
    assert history(service)[-1] == ("septicshock", "open")


def test_an_override_does_not_outlast_its_admission():
    story = Story().septic()
    service = Service(FaultyEhr(story.resources))
    give_feedback(service, card(service)["uuid"], overrideReason={"reason": {"code": "comfort-care"}})
    story.resources[1] |= {"status": "finished", "period": period(-24, 5)}
    story.add("Encounter", period=period(500), **{"class": {"code": "IMP"}}).vitals(500, 502).measure(501, lactate=6)
    service.now += 502 * 3600
    assert card(service)["indicator"] == "warning"


def test_not_my_patient_quiets_nothing():
    service = watching(Story().septic())
    give_feedback(service, card(service)["uuid"], overrideReason={"reason": {"code": "not-my-patient"}})
    assert history(service) == [("sepsis", "open")]


def test_feedback_is_kept_once_with_the_card_its_values_and_its_models():
    service = watching(Story().septic())
    shown = card(service)
    for _ in range(2):
        give_feedback(service, shown["uuid"].upper(), overrideReasons={"extension": {"x": 1}, "userComment": "a\0b"})
    give_feedback(service, "not-a-card-of-ours")
    entry = service.get("/v1/patients/p/history")["history"][0]
    (kept,) = entry["cards"]
    assert (kept["card"], kept["shown_to"], [it["comment"] for it in kept["feedback"]]) == (
        shown,
        "Practitioner/1",
        ["a\ufffdb"],
    )
    assert entry["assessment"]["risks"]["sepsis"]["version"]


def test_two_ehrs_with_one_patient_id_never_mix():
    other = "http://127.0.0.1:10/fhir"
    service = watching(Story().septic(), fhir_origins=[other])
    act(service, "acknowledge")
    assert [service.headlines(fhirServer=it)[0][0] for it in (EHR, other)] == ["info", "warning"]
    assert service.request("DELETE", "/v1/patients/p").status_code == 409


def test_answering_a_closed_or_unknown_alert_is_refused():
    story = Story().well().measure(lactate=9)
    service = watching(story)
    id = service.alerts()[0]["id"]
    story.resources.pop()
    service.poll()
    assert [service.request("POST", f"/v1/alerts/{it}/acknowledge").status_code for it in (id, "x")] == [409, 404]


def untreated():
    return Story(-4).vitals(end=30, temperature=39.2, heart_rate=118).measure(-3, creatinine=2.4)


def test_confirming_infection_starts_the_bundle_and_reopening_takes_that_back():
    service = watching(untreated())
    assert (history(service), service.get("/v1/census")["patients"][0]["bundle"]) == (
        [("possiblesepsis", "open")],
        None,
    )
    give_feedback(service, card(service)["uuid"], overrideReason={"reason": {"code": "confirm-infection"}})
    (bed,) = service.poll(0.2).get("/v1/census")["patients"]
    assert (bed["state"], history(service)) == ("sepsis", [("possiblesepsis", "acknowledged")])
    assert {step["name"] for step in bed["bundle"]["steps"]} == {"lactate", "cultures", "antibiotics"}
    assert "confirmed by a clinician" in card(service)["detail"]
    assert card(service.poll(2))["indicator"] == "warning"  # the hour has passed with no dose
    act(service, "reopen")
    assert service.poll(2.2).get("/v1/census")["patients"][0]["state"] == "no-sepsis"


def test_not_sepsis_stops_the_bundles_prompts_until_there_is_shock():
    story = Story().vitals(end=30).culture(-4).order("cefepime", -4).measure(-4, creatinine=2.4)
    service = watching(story)
    assert "Give antibiotics" in card(service)["summary"]
    act(service, "override", reason="other-cause")
    quiet = card(service.poll(8))
    assert (quiet["indicator"], quiet.get("suggestions", []), "ntibiotics" in quiet["detail"]) == ("info", [], False)
    assert (history(service), service.get("/v1/census")["patients"][0]["bundle"]) == ([("sepsis", "overridden")], None)
    story.measure(9, lactate=5).infuse(start=9)
    assert "Give antibiotics" in card(service.poll(9.1))["summary"]
    assert history(service)[-1] == ("septicshock", "open")


def test_an_alert_that_comes_back_is_the_same_one_and_its_card_warns_again():
    story = Story().infection(-20, until=16).measure(-20, creatinine=2.4, lactate=1.4).vitals(end=-2, every=6)
    service = watching(story.vitals(-2, 1, map=57).vitals(1, 12, 3).vitals(12, 16, map=57))
    act(service, "acknowledge")
    assert card(service)["indicator"] == "info"
    assert history(service.poll(8)) == [("hypoperfusion", "resolved")]
    assert (history(service.poll(14)), card(service)["indicator"]) == ([("hypoperfusion", "acknowledged")], "warning")


@pytest.mark.parametrize(("reason", "indicator"), [("already-treating", "critical"), ("comfort-care", "info")])
def test_an_answer_lasts_for_the_admission_though_the_patient_leaves_the_census(reason, indicator):
    service = watching(Story().in_shock())
    act(service, "override", reason=reason)
    service.request("PUT", "/v1/census", json={"patients": []})
    with service.site.database.transaction() as connection:
        service.site.ledger().close_on_leaving(
            connection, patients.find(connection, service.site.source, "p").key, service.now
        )
    assert history(service) == [("septicshock", "left")]
    service.request("PUT", "/v1/census", json={"patients": ["p"]})
    assert (history(service.poll(0.5)), card(service)["indicator"]) == ([("septicshock", "overridden")], indicator)


@pytest.mark.parametrize("reason", ["already-treating", "comfort-care"])
def test_an_alert_from_before_states_were_stored_stands_as_it_was_answered(reason):
    service = watching(Story().in_shock())
    act(service, "override", reason=reason)
    with service.site.database.transaction() as connection:
        patients.change(connection, patients.find(connection, service.site.source, "p").key, alert_state=None)
    assert history(service.poll(0.5)) == [("septicshock", "overridden")]
    assert card(service)["summary"].startswith("Comfort care") == (reason == "comfort-care")


def test_a_site_can_change_a_limit():
    story = Story().well().measure(lactate=3.5)
    assert history(watching(story, alert_limits={"lactate_high": 3})) == [("hypoperfusion", "open")]
