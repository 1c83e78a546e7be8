"""An admin with no terminal, in real Chromium. Every test here takes `desk`, and they share one browser."""

import json
import re
import shutil
from datetime import timedelta

import httpx
import msgspec
import pytest
from playwright.sync_api import expect

from app.chart.time import DAY, to_datetime
from app.evaluation import Estimate
from app.monitoring.drift import Drift
from app.monitoring.figures import Level, Share
from app.monitoring.findings import FIGURES, Monitoring
from app.monitoring.outcomes import Realised
from app.monitoring.overrides import overrides
from app.predictors.storage import SHIPPED
from app.store import monitoring
from tests.support.hospital import charts
from tests.support.registry_steps import actions, put_live
from tests.support.service import FaultyEhr, Service
from tests.support.story import Story
from tests.support.unit import watching
from tests.web.jobs import JobThreads, on_loopback


@pytest.fixture
def jobs(monkeypatch):
    threads = JobThreads(monkeypatch)
    yield threads
    threads.finish()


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


def with_figures(service, **figures):
    stored = Monitoring(as_of=to_datetime(service.now), **figures)
    with service.site.database.transaction() as connection:
        monitoring.save_finding(connection, FIGURES, msgspec.json.encode(stored).decode())


def test_with_an_empty_store_the_page_says_why_and_offers_only_what_can_work(desk):
    desk.serve(Service())
    page = desk.open("/models/sepsis")
    expect(page.locator("#training")).to_contain_text("no charts to read yet. The service keeps the chart of each")
    expect(button(page, "Train")).to_have_count(0)


def test_forms_offer_only_the_sources_and_approaches_that_can_work(desk):
    desk.serve(Service(FaultyEhr([])))
    page = desk.open("/models/insight")
    expect(page.get_by_label("Training data").locator("option")).to_have_text(["The FHIR server"])
    expect(page.get_by_label("Approach")).not_to_contain_text("Continue training")
    page.goto("/models/sepsis")
    expect(page.get_by_label("Approach")).to_contain_text("Continue training")
    page.goto("/models/onset")
    expect(page.locator("#training")).to_contain_text("cannot be trained here")
    expect(button(page, "Train")).to_have_count(0)


@pytest.mark.parametrize(
    ("refused", "status", "cause"),
    [
        ("", 401, r"refused this service's credentials \(HTTP 401\)"),
        ("Observation", 403, "vital signs and results .* answered 403"),
    ],
)
def test_a_server_that_refuses_gives_the_cause_and_a_step(desk, jobs, refused, status, cause):
    ehr = FaultyEhr(
        Story().well().resources, lambda request: httpx.Response(status) if refused in request.url.path else None
    )
    with on_loopback(ehr) as url:
        desk.serve(Service(fhir_url=url))
        job = run_job(desk.open("/models/sepsis"), jobs, "Train")
    expect(job).to_contain_text(re.compile(rf"Failed.*{cause}.*Ask whoever runs the EHR.*start it again", re.DOTALL))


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


def test_five_overrides_of_131_alerts_are_shown_as_that_with_their_reasons(desk):
    reasons = ["already-treating"] * 3 + ["data-error", ""] + [None] * 126
    raised = [
        monitoring.RaisedAlert(number % 54, "risk", "open" if reason is None else "overridden", reason, None)
        for number, reason in enumerate(reasons)
    ]
    with_figures(desk.serve(Service()), overrides=overrides(raised))
    cells = desk.open("/models").locator("#overrides tbody td")
    expect(cells).to_contain_text(["5 of 131 alerts", "Aware, and already treating: 3"])
    expect(cells.last).to_contain_text(re.compile("A value is wrong: 1.*No reason: 1", re.DOTALL))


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
    with on_loopback(FaultyEhr([])) as url:
        desk.serve(Service(fhir_url=url if has_server else None)).site.registry.add(version("ours"), "an analyst")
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


def test_the_monitoring_tables_explain_themselves(desk):
    service, share = desk.serve(Service()), Share(40, Estimate(0.91, 0.78, 0.97))
    about = {"label": "sepsis", "outcome": "sepsis", "note": None, "lead_hours": 0, "ppv": share, "alerted": share}
    models = [
        Realised(model=name, version=model.card.version, shadow=True, sensitivity=Share(), **about)
        for name, model in service.site.config.models.items()
    ]
    models[0] = msgspec.structs.replace(models[0], days_to_wait={"sensitivity": 12})
    with_figures(service, since=to_datetime(service.now - 4 * DAY), models=models)
    page = desk.open("/models")
    table, tiles = page.locator("#realised"), page.locator("#served h2 a").all_inner_texts()
    assert {text.splitlines()[0] for text in table.locator("tbody th").all_inner_texts()} <= set(tiles)
    expect(table).not_to_contain_text("in shadow")
    for words in ("watched from", "Of stays with an alert", "91% (78% to 97%)of 40 patients", "about 12 more days"):
        expect(table).to_contain_text(words)
    expect(page.locator("#served")).to_contain_text("Test results")
    expect(page.locator("#drift")).to_contain_text(f"not before {(to_datetime(service.now) + timedelta(11)).day} ")

    both = {"reference_missing": share, "recent_missing": share, "missing_p": 1.0, "shift": Estimate(0.8)}
    lactate = Drift(kind="input", name="lactate", drifted=True, reference=Level(40, 1.4), recent=Level(40, 3), **both)
    with_figures(service, drift=[lactate])
    page.reload()
    expect(page.locator("#drift tbody").first.locator("td")).to_contain_text(["Drifted", "1.4 mmol/L", "3 mmol/L"])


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
