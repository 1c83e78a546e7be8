"""What happens on a shift, in real Chromium. Every test here takes `desk`, and they share one browser."""

import re

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.identity import Hospital
from tests.support.live_browser import refresh
from tests.support.service import FaultyEhr, Service
from tests.support.story import Story, period, when
from tests.support.unit import watching

WALL, PHONE = {"width": 1920, "height": 1080}, {"width": 390, "height": 844}


def statuses(service):
    return {alert["patient_id"]: alert["status"] for alert in service.alerts()}


def row(page, bed):
    return page.locator("tbody tr", has=page.get_by_role("link", name=bed, exact=True))


def button(page, name):
    return page.get_by_role("button", name=name)


def going_into_shock(story):
    """Septic with an alert from hour -3, and in shock from hour -2."""
    return story.septic(-8).measure(-2, lactate=4.6).infuse()


@pytest.fixture
def hospital(desk):
    """Its service is behind sign-in, and watches two patients with alerts."""
    with Hospital(Story().in_shock().resources + Story(id="q").septic().resources).serving() as hospital:
        service = Service(no_auth=False, fhir_token=hospital.access_token(), **hospital.settings(desk.origin))
        roster = [{"patient_id": "p", "place": "Bed 1"}, {"patient_id": "q", "place": "Bed 2"}]
        service.request("PUT", "/v1/census", json={"patients": roster}, token=hospital.bearer("admin"))
        hospital.service = desk.serve(service.poll(0))
        yield hospital


def signed_in(desk, hospital, name, path):
    hospital.user = {"sub": name, "name": name, "roles": ["clinician"]}
    return desk.open(path)


def test_a_double_tap_as_a_new_shock_sorts_to_the_top_answers_one_alert_which_can_be_undone(desk):
    beds = {"Bed 1": Story(id="first").septic(-8), "Bed 2": Story(id="second").on_track(-8).measure(-2, lactate=4.6)}
    beds["Bed 2"].infuse()
    service = desk.serve(watching(beds).poll(-2.5))
    page = desk.open("/")
    box = button(page, "Acknowledge Bed 1").bounding_box()
    spot = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    service.poll(0)

    page.mouse.dblclick(*spot)
    expect(row(page, "Bed 1")).to_contain_text("Acknowledged just now")
    page.mouse.click(*spot)
    expect(page.locator("tbody th a")).to_have_text(["Bed 2", "Bed 1"])
    answers = {alert["patient_id"]: [it["action"] for it in alert["answers"]] for alert in service.alerts()}
    assert answers == {"first": ["acknowledge"], "second": []}

    button(page, "Undo Bed 1").click()
    expect(button(page, "Acknowledge Bed 1")).to_be_visible()
    assert statuses(service) == {"first": "open", "second": "open"}


def test_a_button_that_has_just_moved_under_a_finger_takes_no_tap(desk):
    beds = {"Bed 1": Story(id="first").septic(-8), "Bed 2": Story(id="second").on_track(-8).measure(-2, lactate=4.6)}
    beds["Bed 2"].infuse()
    service = desk.serve(watching(beds).poll(-2.5))
    page = desk.open("/")
    service.poll(0)
    takes_the_tap = """async () => {
        await refresh();
        const button = document.querySelector("tbody button");
        const { x, y, width, height } = button.getBoundingClientRect();
        return [button.ariaLabel, document.elementFromPoint(x + width / 2, y + height / 2) === button];
    }"""
    assert page.evaluate(takes_the_tap) == ["Acknowledge Bed 2", False]
    button(page, "Acknowledge Bed 2").click()  # it waits until the button takes taps again
    expect(row(page, "Bed 2")).to_contain_text("Acknowledged")


def test_someone_on_an_older_page_is_told_who_has_just_answered_and_the_history_names_both(desk, hospital):
    ada, bo = (signed_in(desk, hospital, name, "/patients/p") for name in ("Ada Okafor", "Bo Lindqvist"))
    board = desk.open("/", beside=bo)
    board.evaluate("clearTimeout(refreshTimer)")
    expect(ada.locator("#status")).to_contain_text("Ada Okafor")
    button(ada, "Snooze 1 h").click()
    expect(ada.get_by_role("status")).to_contain_text("Snoozed")
    button(bo, "Acknowledge").click()
    expect(bo.locator("#toast")).to_contain_text("snoozed by Ada Okafor just now")

    button(ada, "Reopen").click()
    ada.get_by_text("Override", exact=True).click()
    ada.get_by_label("Comment").fill("Agreed with <the family>")
    button(ada, "Comfort care only").click()
    expect(ada.get_by_role("status")).to_contain_text("Overridden")
    for page, name in ((bo, "Reopen"), (board, "Acknowledge Bed 1")):
        button(page, name).click()
        expect(page.locator("#toast")).to_contain_text("overridden by Ada Okafor just now (Comfort care only)")
    expect(row(board, "Bed 1")).to_contain_text(re.compile("Comfort care.*Ada Okafor", re.DOTALL))

    expect(bo.get_by_role("status")).to_contain_text("Overridden")
    button(bo, "Reopen").click()  # now that he has seen it
    expect(bo.locator(".past-alert li span")).to_have_text(
        [
            re.compile("Snoozed by Ada Okafor, until"),
            "Reopened by Ada Okafor",
            "Overridden by Ada Okafor: Comfort care only Agreed with <the family>",
            "Reopened by Bo Lindqvist",
        ]
    )
    expect(row(desk.open("/", beside=bo), "Bed 1")).to_contain_text("Septic shock")


def test_shock_in_a_patient_off_the_census_is_a_new_alert_though_their_sepsis_was_acknowledged(desk):
    service = desk.serve(Service(FaultyEhr(going_into_shock(Story()).resources)))
    service.poll(-2.5).headlines(fhirServer=service.site.source)
    page = desk.open("/patients/p")
    button(page, "Acknowledge").click()
    expect(page.get_by_role("status")).to_have_text("Acknowledged just now")
    service.poll(0)
    refresh(page)
    expect(page.get_by_role("heading", name="Septic shock")).to_be_visible()
    expect(button(page, "Acknowledge")).to_be_visible()
    assert [(alert["topic"], alert["status"]) for alert in service.alerts()] == [("septicshock", "open")]


def test_an_answer_that_fails_is_a_message_on_a_board_that_goes_on_refreshing(desk):
    service = desk.serve(watching({"Bed 1": going_into_shock(Story())}).poll(-2.5))
    page = desk.open("/")
    toast, frozen = page.locator("#toast"), page.get_by_text("This page has stopped updating")
    page.context.set_offline(True)
    button(page, "Acknowledge").click()
    expect(toast).to_contain_text("The service did not answer")
    expect(frozen).to_be_visible()

    service.poll(0)
    page.evaluate("clearTimeout(refreshTimer)")
    page.context.set_offline(False)
    button(page, "Acknowledge").click()
    expect(toast).to_contain_text("replaced by a newer one")
    expect(row(page, "Bed 1")).to_contain_text("Septic shock")
    expect(frozen).to_be_hidden()
    assert statuses(service) == {"p": "open"}

    for path in ("/patient/p", "/v1/censsu", "/logout"):
        page.goto(path)
        expect(page.get_by_text("There is no page at this address")).to_be_visible()


def test_a_proxys_own_page_in_place_of_the_board_does_not_pass_for_a_refresh(desk):
    desk.serve(watching({"Bed 1": Story().well()}).poll(0))
    page = desk.open("/")
    page.route(f"{desk.origin}/", lambda route: route.fulfill(content_type="text/html", body="<h1>Maintenance</h1>"))
    refresh(page)
    assert page.get_by_text("This page has stopped updating").is_visible()
    page.unroute_all()
    refresh(page)
    expect(page.get_by_text("This page has stopped updating")).to_be_hidden()


def test_when_the_session_has_ended_the_board_says_so_and_comes_back_after_a_sign_in(desk, hospital):
    page = desk.open("/")
    page.evaluate("clearTimeout(refreshTimer)")
    page.context.clear_cookies()
    button(page, "Acknowledge Bed 1").click()
    expect(page.locator("#toast")).to_contain_text("Your sign-in has ended, so nothing was changed")
    expect(page.get_by_text("You are no longer signed in")).to_be_visible()
    expect(page.locator("tbody")).to_have_count(0)
    desk.open("/", beside=page)
    page.evaluate("void refresh()")
    expect(button(page, "Acknowledge Bed 1")).to_be_visible()


def test_two_launches_and_an_open_board_each_keep_working_until_one_signs_out(desk, hospital):
    board = desk.open("/")
    tabs = [desk.open(f"/launch?iss={hospital.fhir_url}&launch={patient}", beside=board) for patient in "pq"]
    for tab in tabs:
        tab.get_by_role("link", name="24 h").click()
        button(tab, "Acknowledge").click()
        expect(tab.get_by_role("status")).to_have_text("Acknowledged just now")
    refresh(board)
    expect(board.locator(".answer")).to_have_text([re.compile("Acknowledged just now")] * 2)

    button(tabs[0], "Sign out").click()
    expect(tabs[0].get_by_role("heading", name="Signed out")).to_be_visible()
    for page in (board, tabs[1]):
        expect(page.get_by_text("You are no longer signed in")).to_be_visible()
        expect(page.locator("main")).to_be_empty()
    tabs[0].go_back()
    expect(tabs[0].get_by_role("heading", name="Not signed in")).to_be_visible()


def test_the_board_says_what_could_not_be_read_and_marks_a_bed_with_no_vital_signs(desk):
    doubted = Story(id="doubted").septic().observe("2524-7", 9, "furlongs")
    unmeasured = Story(id="unmeasured").vitals(end=-10.5).measure(-5, platelets=240)
    beds = {
        "Bed 1": Story(id="well").well(),
        "Bed 2": unmeasured,
        "Bed 3": doubted,
        "Bed 4": Story(id="refused").well(),
    }
    service = desk.serve(watching(beds).poll(-0.02))

    def refuse(request):
        about = f"{request.url} {request.content.decode()}"
        return httpx.Response(403) if "refused" in about and "Observation" in about else None

    service.ehr.fault = refuse
    service.poll(0)
    page = desk.open("/")
    expect(row(page, "Bed 4").locator(".what small")).to_have_text(
        re.compile("^Vital signs and results could not.*403")
    )
    expect(row(page, "Bed 3")).to_contain_text("May be worse: 1 lactate result could not be used (unknown unit)")
    expect(row(page, "Bed 2")).to_contain_text(re.compile("Old vital signs.*No vitals for 11 h", re.DOTALL))
    expect(page.locator("tbody tr").last).to_contain_text("Bed 1")
    page.get_by_role("link", name="Bed 2").click()
    expect(page.get_by_text("No vital signs for 11 h")).to_be_visible()


def test_a_patient_who_died_recovered_or_went_home_has_their_course(desk):
    died = Story(id="died").in_shock()
    died.resources[0]["deceasedDateTime"] = when(-0.5)
    recovered = Story(-300, id="recovered").vitals(every=4).infection(-290, until=-250).measure(-290, creatinine=2.4)
    recovered.measure(-240, creatinine=0.8).measure(-5, creatinine=0.8)
    home = Story(-1000, id="home").vitals(end=-960, every=4).infection(-990, until=-960).measure(-990, creatinine=2.4)
    home.resources[1] |= {"status": "finished", "period": period(-1000, -960)}
    desk.serve(Service(FaultyEhr(died.resources + recovered.resources + home.resources)))
    page = desk.open("/patients/died")
    began = ["Infection suspected", "Sepsis onset"]
    for patient, happened in (
        ("died", [*began, "Shock onset", "Died"]),
        ("recovered", [*began, "Sepsis resolved", "Episode ended"]),
        ("home", [*began, "Discharged"]),
    ):
        page.goto(f"/patients/{patient}?hours=all")
        expect(page.locator(".history strong")).to_have_text(happened)
        expect(page.locator(".history")).to_contain_text("Blood culture and meropenem")
        expect(page.get_by_role("img", name="Meropenem: last given")).to_be_visible()
        expect(page.get_by_text("No suspected infection")).to_have_count(0)


def test_the_course_gives_the_dose_now_and_a_childs_systolic_pressure(desk):
    weaned = (
        Story().on_track().measure(-4, weight=70).infuse(rate=0.45, start=-3, end=-0.2).infuse(rate=0.08, start=-0.2)
    )
    desk.serve(watching({"Bed 1": weaned, "Cot": Story(id="child", years=4).vitals(sbp=68)}).poll(0))
    page = desk.open("/patients/p")
    lane = page.locator(".lane", has_text="Norepinephrine")
    expect(lane.locator(".name")).to_have_text("Norepinephrine 0.08 µg/kg/min, running")
    heights = [float(height) for height in re.findall(r" ([\d.]+)", lane.locator("path").get_attribute("d"))]
    assert heights[-1] > heights[0]  # lower on the screen
    page.goto("/patients/child")
    expect(page.locator(".lane", has_text="Systolic").locator(".name b")).to_have_text("68")


def test_each_unit_has_a_board_that_fits_a_wall_with_its_unanswered_alerts_on_top(desk):
    stories = {"shock": Story(id="shock").in_shock(), "septic": Story(id="septic").septic()}
    stories |= {f"b{number}": Story(-3, id=f"b{number}").vitals() for number in range(19)}
    service = desk.serve(watching(stories))
    roster = [{"patient_id": id, "unit": "MICU", "place": f"Bed {number}"} for number, id in enumerate(stories, 1)]
    roster[-1] |= {"unit": "Neuro ICU", "place": "Bed 1"}
    service.request("PUT", "/v1/census", json={"patients": roster})
    shock = next(alert for alert in service.poll(0).alerts() if alert["patient_id"] == "shock")
    service.request("POST", f"/v1/alerts/{shock['id']}/acknowledge")

    page = desk.open("/", viewport=WALL)
    expect(page.get_by_role("link", name=re.compile("^Bed 1, "))).to_have_count(2)
    page.get_by_role("link", name="MICU 1", exact=True).click()
    expect(page).to_have_url(f"{desk.origin}/?unit=MICU")
    expect(page.locator("tbody tr")).to_have_count(20)
    assert page.locator("tbody th a").all_text_contents()[:2] == ["Bed 2", "Bed 1"]
    assert page.evaluate("document.documentElement.scrollHeight") <= WALL["height"]
    assert page.evaluate("parseFloat(getComputedStyle(document.querySelector('main')).fontSize)") >= 14

    page.set_viewport_size(PHONE)
    page.locator("tbody tr").last.scroll_into_view_if_needed()
    button(page, "1 more alert to answer").click()
    expect(button(page, "Acknowledge Bed 2")).to_be_in_viewport()
