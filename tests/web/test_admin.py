"""An admin with no terminal, in real Chromium. What needs no browser is in test_models.py."""

import json
import re
import shutil

import pytest
from playwright.sync_api import expect

from app.predictors.storage import SHIPPED
from tests.support.hospital import charts
from tests.support.identity import serving
from tests.support.registry_steps import actions, put_live
from tests.support.service import FaultyEhr, Service
from tests.support.unit import watching


@pytest.fixture
def version(tmp_path):
    """The folder of the shipped sepsis model, as a version of this hospital's."""

    def make(name, **card):
        folder = shutil.copytree(SHIPPED / "sepsis", tmp_path / name)
        changed = json.loads((folder / "model.json").read_bytes()) | {"version": name} | card
        (folder / "model.json").write_text(json.dumps(changed))
        return folder

    return make


def button(page, name):
    return page.get_by_role("button", name=name)


def run_job(page, jobs, name):
    """Press a button, and return the job's entry once it has ended."""
    with page.expect_navigation():
        button(page, name).click()
    jobs.finish()
    page.reload()
    return page.locator("#jobs li").first


def click_twice(page, name):
    """Send a form twice at once, as a double-click can, and return the two answers' statuses."""
    send_twice = """async (button) => {
        const body = new URLSearchParams(new FormData(button.form));
        const send = () => fetch(button.form.action, {method: "POST", body});
        return (await Promise.all([send(), send()])).map((answer) => answer.status);
    }"""
    return button(page, name).evaluate(send_twice)


def test_training_twice_promoting_and_training_again(desk, jobs):
    jobs.charts = source = charts(0, 260)
    service = desk.serve(Service(FaultyEhr([])))
    page = desk.open("/models/sepsis")

    def train():
        page.get_by_label("Approach").select_option(label="Recalibrate the live version")
        return run_job(page, jobs, "Train")

    expect(train()).to_contain_text("It runs in shadow")
    (trained,) = service.site.registry.deployment("sepsis").added
    expect(train()).to_contain_text(f"Nothing new: the same patients and choices give version {trained}, which exists")

    jobs.charts = [*charts(0, 20), *charts(300, 305)]
    expect(run_job(page, jobs, "Promote")).to_contain_text("The gate refused it (Events)")
    log = page.locator("#versions")
    expect(log).to_contain_text(re.compile(r"Judged on 5 stays of patients first admitted after .*20 other patients"))
    expect(log.locator(".step.done")).to_have_count(0)
    page.get_by_label("Reason to go live").fill("The committee agreed")
    run_job(page, jobs, "Promote")
    expect(page.locator("#served")).to_contain_text(trained)

    jobs.charts = source
    expect(train()).to_contain_text(
        re.compile(r"Left out: the model being adapted may have seen the patient \(\d+\).*Choose “Train from scratch”")
    )


def test_train_twice_at_once_starts_one_job_which_can_be_cancelled(desk, jobs):
    jobs.may_run.clear()
    jobs.charts = charts(0, 260)
    service = desk.serve(Service(FaultyEhr([])))
    page = desk.open("/models/sepsis")
    assert click_twice(page, "Train") == [200, 200]
    page.goto("/models/preshock")
    expect(page.locator("#training")).to_contain_text("One job runs at a time")
    button(page, "Cancel").click()
    expect(button(page, "Train")).to_be_visible()
    jobs.finish()
    assert [job["status"] for job in service.get("/v1/models/jobs")["jobs"]] == ["cancelled"]
    assert service.site.registry.versions("sepsis") == []


def test_roll_back_twice_at_once_goes_back_once_with_no_complaint(desk, version):
    service = desk.serve(Service())
    for name in ("first", "second"):
        put_live(service.site.registry, version(name))
    page = desk.open("/models/sepsis")
    page.get_by_label("Reason to roll back").fill("Too many alerts")
    assert click_twice(page, "Roll back") == [200, 200]
    assert service.site.registry.deployment("sepsis").live == "first"
    assert actions(service.site.registry, "second") == ["added", "overridden", "rolled-back"]


@pytest.mark.parametrize("has_server", [False, True])
def test_an_override_needs_no_charts(desk, jobs, version, has_server):
    with serving(FaultyEhr([])) as origin:
        desk.serve(Service(fhir_url=f"{origin}/fhir" if has_server else None)).site.registry.add(
            version("ours"), "an analyst"
        )
        page = desk.open("/models/sepsis")
        page.get_by_label("Reason to go live").fill("The committee agreed")
        expect(run_job(page, jobs, "Promote")).to_contain_text("It is live, by a recorded override")
    expect(page.locator("#served")).to_contain_text("Live version: ours")
    expect(page.locator("#versions")).to_contain_text(re.compile("The committee agreed.*Judged on nobody", re.DOTALL))


def test_promoting_an_unvalidated_version_warns_that_risk_cards_will_stop(desk, jobs, version):
    service = desk.serve(Service())
    service.site.registry.add(version("rehearsal", grade="simulated"), "an analyst")
    page = desk.open("/models/sepsis")
    expect(page.locator("#versions .notice")).to_contain_text("risk cards and alerts.")
    unconfirmed = service.request("POST", "/models/sepsis/versions/rehearsal/promote", data={"override": "A test"})
    assert (unconfirmed.status_code, service.get("/v1/models/jobs")["jobs"]) == (409, [])

    page.get_by_label("Reason to go live").fill("A rehearsal")
    page.get_by_label("Risk cards").select_option(label="I understand that they will stop")
    run_job(page, jobs, "Promote")
    expect(page.locator("#served")).to_contain_text("it raises no alert or risk card")
    expect(page.locator("#served")).not_to_contain_text("alerts at")


def test_both_reports_are_started_and_read_from_the_page(desk, jobs):
    desk.serve(watching(silent=True).poll(0))
    page = desk.open("/")
    expect(page.locator("#silent-mode")).to_contain_text("Silent mode is on for the whole site")
    page.get_by_role("link", name="Reports").click()
    for title, heading in (("alert report", "alerts"), ("quality report", "Sepsis Event")):
        run_job(page, jobs, f"Write the {title}")
        page.get_by_role("link", name=f"{title} of").click()
        expect(page.locator("body")).to_contain_text(heading)
        page.go_back()
    with page.expect_download() as download:
        page.get_by_role("link", name="Every alert").click()
    assert "septicshock" in download.value.path().read_text()
