"""The pages in real Chromium."""

import socket
from html import escape

import httpx
import pytest
from playwright.async_api import expect

from app.web.markdown import markdown
from tests.support.browser import browsing, faults
from tests.support.identity import Hospital
from tests.support.service import Service
from tests.support.story import Story, seconds
from tests.support.unit import stories, watching

MARKUP = "<b id=planted>'\"&amp;</b>"


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


def chart_screen(card, fhir_url, patient):
    """As an EHR shows a card. It adds `iss` and `launch` to a SMART link."""
    (link,) = card["links"]
    assert link["type"] == "smart"
    url = httpx.URL(link["url"], params={"iss": fhir_url, "launch": patient})
    return httpx.Response(200, html=f'{markdown(card["detail"])}<a href="{escape(str(url))}">{link["label"]}</a>')


def test_from_a_card_s_link_through_smart_launch_to_acknowledgement(listener):
    origin = f"http://localhost:{listener.getsockname()[1]}"
    with Hospital(Story().in_shock().resources + Story(id="q").septic().resources).serving() as hospital:
        service = Service(no_auth=False, fhir_token=hospital.access_token(), **hospital.settings(origin))
        roster = [{"patient_id": "p", "place": "Bed 1"}, {"patient_id": "q", "place": "Bed 2"}]
        service.request("PUT", "/v1/census", json={"patients": roster}, token=hospital.bearer("admin"))
        ehr = {"fhirServer": hospital.fhir_url, "fhirAuthorization": {"access_token": hospital.access_token(["p"])}}
        token = hospital.client_token(f"{origin}/cds-services/sepsis-risk")
        (card,) = service.poll(0).hook(token=token, **ehr).json()["cards"]
        screen = chart_screen(card, hospital.fhir_url, "p")
        hospital.fault = lambda request: screen if request.url.path == "/chart" else None

        async def clinician():
            async with browsing(service.api, listener) as page:
                await page.goto(f"{hospital.origin}/chart")
                await page.get_by_role("link", name="Trends and evidence").click()
                await expect(page.get_by_role("heading", name="Septic shock")).to_be_visible()
                await page.get_by_role("button", name="Acknowledge").click()
                await expect(page.get_by_role("status")).to_have_text("Acknowledged just now")

                await page.get_by_role("link", name="Unit board").click()
                await expect(page.locator("tbody th a")).to_have_text(["Bed 1"])
                await expect(page.get_by_text("1 patient", exact=True)).to_be_visible()
                assert (await page.goto("/patients/q")).status == 403
                await page.get_by_role("link", name="Unit board").last.click()
                await page.get_by_role("link", name="sign-in").click()
                await expect(page.locator("tbody th a")).to_have_text(["Bed 2", "Bed 1"])
                await page.get_by_role("button", name="Sign out").click()
                await expect(page.get_by_role("heading", name="Signed out")).to_be_visible()
                assert page.complaints == []

        service.run(clinician())
        alerts = service.request("GET", "/v1/alerts", token=hospital.bearer("clinician")).json()["alerts"]
        trail = service.request("GET", "/v1/audit", token=hospital.bearer("admin")).json()["entries"]
    assert {it["patient_id"]: it["status"] for it in alerts} == {"p": "acknowledged", "q": "open"}
    answers = [(it["actor"], it["patient_id"]) for it in trail if it["action"].startswith("POST /alerts")]
    assert answers == [(f"user {hospital.fhir_url}/Practitioner/1", "p")]


def test_the_board_refreshes_itself_and_says_when_it_cannot(listener):
    service = watching({"Bed 1": Story().in_shock()}).poll(-6)

    async def wall():
        async with browsing(service.api, listener) as page:
            await page.clock.install(time=0)
            await page.clock.pause_at(3600)  # from here on the page's timers fire only when told to
            await page.goto("/")
            state, frozen = page.locator(".what .state"), page.get_by_text("This page has stopped updating")
            await expect(page.locator(".clock")).to_have_text("As of 2 Jan, 01:00")  # in the reader's zone
            await page.get_by_role("link", name="Bed 1").focus()
            service.now = seconds(-2.5)
            await service.scheduler.cycle()
            await page.clock.fast_forward(16_000)
            await expect(state).to_have_text("Sepsis")
            await expect(page.get_by_role("link", name="Bed 1")).to_be_focused()

            await page.context.set_offline(True)
            await page.clock.fast_forward(16_000)
            await expect(frozen).to_be_visible()
            await page.context.set_offline(False)
            await page.clock.fast_forward(16_000)
            await expect(frozen).to_be_hidden()
            assert page.complaints == []

    service.run(wall())


def test_markup_stays_text_and_axe_finds_no_serious_fault(listener):
    marked = Story(id="marked").in_shock().give(f"Vancomycin {MARKUP}", -1).culture(-1, f"Urine culture {MARKUP}")
    marked.infuse(f"Vasopressin {MARKUP}", 0.03, "U/min").give(MARKUP, -1)
    marked.resources[0] |= {"name": [{"text": MARKUP}], "gender": MARKUP}
    more = {
        MARKUP: marked,
        "Bed 6": Story(id="pressors").septic().infuse(),
        "Bed 7": Story(id="bleeding").well().measure(lactate=5),
        "Bed 8": Story(id=MARKUP),
    }
    service = watching(stories() | more).poll(0)
    (card,) = service.hook("marked", fhirServer=service.site.source).json()["cards"]
    assert ("vasopressin" in card["detail"], "planted" in str(card)) == (True, False)
    assert "<b" not in markdown(f"{MARKUP} ![a](/b.png) [c](/d)").replace("&lt;b", "")

    async def visitor():
        async with browsing(service.api, listener) as page:
            await page.goto("/")
            # Without colour, each state still has a word and a shape of its own.
            shapes = await page.locator(".what .state").evaluate_all(
                "all => all.map(it => [it.textContent, it.querySelector('use').getAttribute('href')])"
            )
            assert len(dict(shapes)) == len(set(dict(shapes).values())) >= 7
            await expect(page.locator("#planted")).to_have_count(0)
            found = await faults(page)

            await page.get_by_role("link", name=MARKUP).click()
            await expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
            await expect(page.get_by_role("img", name="Vancomycin: last given")).to_be_visible()
            await expect(page.locator("#planted")).to_have_count(0)
            await page.get_by_text("Override", exact=True).click()
            found += await faults(page)

            await page.goto("/")
            await page.get_by_role("link", name="Bed 8").click()
            await expect(page.get_by_text(MARKUP, exact=True)).to_be_visible()
            await page.goto(str(httpx.URL("/", params={"find": MARKUP})))
            await expect(page.get_by_role("searchbox")).to_have_value(MARKUP)
            await expect(page.locator("#planted")).to_have_count(0)

            for path in ("/patients/unseen", "/models", "/models/sepsis", "/models/onset/report"):
                await page.goto(path)
                found += await faults(page)
            assert (found, page.complaints) == ([], [])

    service.run(visitor())
