"""A unit from end to end: a real `serve`, HAPI, Keycloak, an SMTP server and Chromium."""

import json
import re
import shutil
import time

import pytest
from playwright.sync_api import expect

from tests.conftest import require
from tests.support import mimic
from tests.support.fleet import Fleet, eventually, hours_from_story
from tests.support.keycloak.server import PASSWORD, keycloak_starting
from tests.support.live_browser import launched_chromium
from tests.support.mail import smtp_server
from tests.support.postgresql import free_port
from tests.support.story import Story


@pytest.fixture(scope="module")
def keycloak(tmp_path_factory):
    require(shutil.which("mvn") and shutil.which("java"), "needs JDK 17 and Maven")
    with keycloak_starting(tmp_path_factory.mktemp("keycloak") / "log") as server:
        yield server


def hospital_of_two_units(id):
    """Each has a Bed 1. The patient in the MICU's is in septic shock, and the other is well."""

    def location(name, kind, part_of=None, key=None):
        parent = {"partOf": {"reference": f"Location/{id}-{part_of}"}} if part_of else {}
        kind = {"coding": [{"system": "http://terminology.hl7.org/CodeSystem/location-physical-type", "code": kind}]}
        return {"resourceType": "Location", "id": f"{id}-{key}", "name": name, "physicalType": kind, **parent}

    now, resources = hours_from_story(0), [location("General Hospital", "bu", key="hospital")]
    for key, name in (("micu", "MICU"), ("neuro", "Neuro ICU")):
        resources += [location(name, "wa", "hospital", key), location("Room 1", "ro", key, f"{key}-room")]
        resources.append(location("Bed 1", "bd", f"{key}-room", f"{key}-bed"))
        story = Story(now - 6, id=f"{id}-{key}-patient").vitals(end=now)
        story.resources[1]["location"] = [{"location": {"reference": f"Location/{id}-{key}-bed"}}]
        if key == "micu":
            story.culture(now - 4).give("Meropenem", now - 3.5).measure(now - 3, creatinine=2.4, lactate=4.6)
            story.infuse(start=now - 2)
        resources += story.resources
    return resources


def sign_in(page, username):
    page.get_by_label("Username or email").fill(username)
    page.get_by_label("Password", exact=True).fill(PASSWORD)
    page.get_by_role("button", name="Sign In").click()


def test_an_alert_pages_escalates_once_through_restarts_and_is_answered_by_name(keycloak, hapi, tmp_path):
    id, port = f"unit-{time.time_ns()}", free_port()
    mimic.load(hapi, hospital_of_two_units(id))
    origin = f"http://localhost:{port}"
    identity = keycloak.new_realm(origin)
    with smtp_server() as mail, launched_chromium() as chromium:

        def service(escalate_after_minutes):
            micu = [mail.recipient("nurse"), mail.recipient("doctor", after_minutes=escalate_after_minutes)]
            units = {"MICU": {"recipients": micu}, "Neuro ICU": {"recipients": [mail.recipient("neurologist")]}}
            settings = identity | {"oidc_roles": json.dumps(identity["oidc_roles"]), "units": json.dumps(units)}
            settings |= {"fhir_url": hapi, "fhir_timeout": 60, "census_locations": f"{id}-hospital", "poll_seconds": 5}
            return Fleet(tmp_path, 1, 0, api_keys="", ports=[port], **settings)

        headers = {"Authorization": f"Bearer {keycloak.access_token(identity, 'aokafor')}"}

        def alert():
            beds = fleet.call("GET", "/v1/census?unit=MICU", headers=headers).json()["patients"]
            return (beds and beds[0]["alert"]) or {"pages": []}

        def sent():
            return [page["recipient"] for page in alert()["pages"] if page["sent_at"]]

        with service(escalate_after_minutes=60) as fleet:
            assert eventually(sent) == ["nurse"]
        # It has been killed. A shorter wait stands in for the hour, which would pass while it was down.
        with service(escalate_after_minutes=0.01) as fleet:
            eventually(lambda: "doctor" in sent())
            fleet.kill(0)
            eventually(sent)
            assert mail.text(0).startswith("MICU, Bed 1: Septic shock. See the patient now.")

            page = chromium.new_context().new_page()
            page.set_default_timeout(120_000)
            page.goto(mail.text(1).split()[-1])
            sign_in(page, "aokafor")
            expect(page.get_by_role("heading", level=1)).to_have_text("Bed 1 MICU")
            page.get_by_role("button", name="Acknowledge").click()
            expect(page.locator(".past-alert li span")).to_have_text(
                ["Paged nurse", "Escalated to doctor", "Acknowledged by Ada Okafor"]
            )
            assert [(answer["action"], answer["by"]) for answer in alert()["answers"]] == [
                ("acknowledge", "Ada Okafor")
            ]

            board = page.context.new_page()
            board.goto(origin)
            expect(board.locator("tbody .bed")).to_have_text([re.compile("Bed 1 MICU"), re.compile("Bed 1 Neuro ICU")])
            page.get_by_role("button", name="Sign out").click()
            expect(page.get_by_role("heading", name="Signed out")).to_be_visible()
            expect(board.locator("main")).to_be_empty()
            page.go_back()
            sign_in(page, "porter")  # Keycloak asks anew, and not just for the last user's password
            expect(page.get_by_text("You have no role in this service")).to_be_visible()
        assert mail.paged() == ["nurse", "doctor"]
