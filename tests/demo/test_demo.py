import asyncio
import os
import re
import signal
import socket
import subprocess
import sys
from datetime import timedelta

import httpx
import pytest
from playwright.async_api import expect

from app.demo.icu import OPENINGS, Icu
from app.demo.simulation import Simulation
from tests.support.browser import browsing, faults
from tests.support.command import run
from tests.support.story import NOW
from tests.support.unit import words

COMMAND = [sys.executable, "-c", "from app.cli.main import main; main()", "demo", "--port", "0", "--no-browser"]


def test_beds_turn_over_for_as_long_as_the_clock_runs():
    icu, seen = Icu(NOW), {}
    for _ in range(20 * 12):
        icu.advance(timedelta(hours=2))
        assert len(icu.occupied()) >= len(OPENINGS) - 4
        for bed in icu.occupied():
            seen.setdefault(bed.name, {})[bed.patient.id] = bed.patient.course.person.child
    assert all(len(it) > 1 and set(it.values()) == {bed.startswith("PICU")} for bed, it in seen.items())


async def each_button_of_a_card_is_confirmed_and_on_the_board_at_once(page, beds):
    bed = next(
        bed
        for bed in beds.values()
        if bed["alert"] and re.search("(measure|repeat) lactate", bed["summary"] or "", re.I)
    )
    await page.request.post(f"/v1/alerts/{bed['alert']['id']}/reopen")
    for button, confirmed, on_the_board in (
        ("Not my patient", "stays open", "Acknowledge.*Not my patient"),
        ("Order lactate", "Order lactate", "Acknowledged just now"),
        ("Comfort care only", "Comfort care", "Comfort care.*Overridden just now"),
    ):
        await page.goto(f"/ehr?patient={bed['patient_id']}")
        await page.get_by_text("Override", exact=True).click()
        await page.get_by_role("button", name=button).click()
        await expect(page.locator("#toast")).to_contain_text(re.compile(f"Recorded for {bed['place']}.*{confirmed}"))
        await page.goto(f"/?find={bed['place']}")
        await expect(page.locator("tbody tr")).to_contain_text(re.compile(on_the_board, re.DOTALL))


def test_the_demo_opens_on_a_living_unit_whose_cards_come_from_the_hook(tmp_path):
    async def visitor(simulation, listener):
        await simulation.live_through_history()
        async with browsing(simulation.api, listener) as page:

            async def beds():
                return {it["place"]: it for it in (await (await page.request.get("/v1/census")).json())["patients"]}

            opening = await beds()
            states = {bed: opening[bed]["state"] for bed in ("ICU 4", "ICU 2", "PICU 1", "ICU 8", "ICU 1")}
            assert list(states.values()) == ["septic-shock", "sepsis", "sepsis", "suspected-infection", "cannot-assess"]
            assert len(opening["ICU 5"]["trends"]["sepsis"]["hourly"]) == 13

            figures = await (await page.request.get("/v1/monitoring")).json()
            assert any(model["sensitivity"]["share"] for model in figures["models"])
            assert any(topic["counts"] for topic in figures["overrides"])
            assert (any(row["shift"] for row in figures["drift"]), figures["feeds"]) == (True, [])

            await page.goto("/")
            await page.get_by_role("button", name="Pause").click()
            await expect(page.get_by_text("Clock stopped")).to_be_visible()
            assert simulation.paused
            await expect(page.get_by_label("Units").get_by_role("link")).to_have_count(3)
            await page.get_by_role("link", name="Pagers").click()
            await expect(page.get_by_label("Adult ICU, charge nurse")).to_contain_text("ICU 4: Septic shock")
            await expect(page.get_by_label("Adult ICU, ICU doctor")).to_contain_text("Unanswered for")
            found = await faults(page)
            await page.get_by_role("link", name="EHR cards").click()
            card = page.get_by_role("article")
            await expect(card).to_contain_text(re.compile(r"Critical.*simulated patient.*Septic shock", re.DOTALL))
            found += await faults(page)
            await page.get_by_text("Override", exact=True).click()
            await page.get_by_role("button", name="Aware, and already treating").click()
            await expect(card).to_contain_text("This alert was overridden")
            await card.get_by_role("link").click()
            await expect(page.get_by_role("status")).to_have_text("Overridden just now")
            await each_button_of_a_card_is_confirmed_and_on_the_board_at_once(page, opening)
            assert (found, page.complaints) == ([], [])

            await simulation.step(timedelta(hours=9))
            later = await beds()
            assert (later["ICU 2"]["state"], later["ICU 1"]["error"]) == ("septic-shock", None)
            await simulation.step(timedelta(days=4))
            assert {it["patient_id"] for it in (await beds()).values()} - {it["patient_id"] for it in later.values()}

    with socket.create_server(("127.0.0.1", 0)) as listener:
        simulation = Simulation(tmp_path, f"http://127.0.0.1:{listener.getsockname()[1]}", NOW)
        try:
            asyncio.run(visitor(simulation, listener))
        finally:
            simulation.site.database.close()


@pytest.mark.parametrize(("stop", "when_serving"), [(signal.SIGTERM, True), (signal.SIGINT, False)])
def test_the_command_ignores_this_machine_s_settings_and_leaves_nothing_behind(tmp_path, stop, when_serving):
    settings = {"SEPSIS_CDS_DATABASE_URL": f"sqlite:///{tmp_path}/real.db", "SEPSIS_CDS_POLL_SECONDS": "never"}
    env = os.environ | settings | {"TMPDIR": str(tmp_path)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(COMMAND, env=env, **pipes) as demo:
        try:
            assert "simulated" in demo.stdout.readline() + demo.stdout.readline()
            if when_serving:
                url = re.search(r"http://127.0.0.1:\d+/", demo.stdout.readline())[0]
                board = words(httpx.get(url, timeout=60, trust_env=False).text)
                assert ("Simulated patients" in board, "Septic shock" in board) == (True, True)
            demo.send_signal(stop)
            _, errors = demo.communicate(timeout=60)
        finally:
            demo.kill()
    assert (demo.returncode, errors, list(tmp_path.iterdir())) == (0, "", [])


def test_a_port_that_is_taken_is_said_plainly():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = run("demo", "--port", taken.getsockname()[1])
    assert (result.status, "is taken" in result.err) == (1, True)
