import json
import re
import shutil
from datetime import timedelta

import httpx
import msgspec
import pytest

from app.access.keys import key_hash, new_key
from app.chart.time import DAY, to_datetime
from app.evaluation import Estimate
from app.monitoring.drift import Drift
from app.monitoring.figures import Level, Share
from app.monitoring.outcomes import Realised
from app.monitoring.overrides import Overrides, overrides
from app.predictors.storage import SHIPPED
from app.registry.archive import NAMES
from app.store import monitoring
from tests.support.fleet import eventually
from tests.support.identity import serving
from tests.support.monitoring import store_findings
from tests.support.registry_steps import actions, put_live
from tests.support.service import FaultyEhr, Service
from tests.support.story import Story
from tests.support.unit import read, watching, words


@pytest.fixture
def folder(tmp_path):
    folder = shutil.copytree(SHIPPED / "insight", tmp_path / "ours")
    card = json.loads((folder / "model.json").read_bytes()) | {"version": "ours-1"}
    (folder / "model.json").write_text(json.dumps(card))
    (folder / "report.html").write_text("<h1>Our report</h1>")
    return folder


def section(service, path, id):
    """Return the markup of the panel, or the group of tiles, that has this id."""
    after = service.request("GET", path).raise_for_status().text.partition(f' id="{id}"')[2].partition(">")[2]
    assert after, f"{path} has no #{id}"
    return after.partition('<div id="jobs"' if id == "served" else "</section>")[0]


def choices(service, path, id):
    select = re.search(f'<select[^>]* id="{id}">(.*?)</select>', service.request("GET", path).text)[1]
    return re.findall(r">([^<]+)</option>", select)


def test_each_shipped_model_has_its_version_its_grade_and_a_report():
    service = Service()
    overview = read(service, "/models")
    for name, model in service.site.config.models.items():
        assert f"{model.card.version} shipped" in overview
        assert ("PPV by stay" in read(service, f"/models/{name}")) is (model.card.grade != "simulated")
    assert all(len(read(service, f"/models/{name}/report")) > 2000 for name in NAMES)
    assert "unvalidated" in read(service, "/models/onset")
    unknown = ("/models/none", "/models/none/report", "/models/sepsis/report?version=none")
    assert {service.request("GET", it).status_code for it in unknown} == {404}


def test_promoting_over_the_gate_and_rolling_back(folder):
    service = watching().poll(0)
    service.site.registry.add(folder, "an analyst")
    assert "ours-1 shadow" in read(service, "/models/insight")
    report = service.request("GET", "/models/insight/report?version=ours-1")
    assert (report.text, "sandbox" in report.headers["content-security-policy"]) == ("<h1>Our report</h1>", True)

    form = {"source": "store", "override": "The committee agreed"}
    assert service.request("POST", "/models/insight/versions/ours-1/promote", data=form).status_code == 303
    page = eventually(lambda: "Running:" not in (text := read(service, "/models/insight")) and text, 300)
    expected = ("Finished: Promoting", "ours-1 live", "promoted by override", "The committee agreed", "Failed.")
    assert [it for it in expected if it not in page] == []

    form = {"version": "ours-1", "reason": "Too many alerts"}
    assert [service.request("POST", "/models/insight/rollback", data=form).status_code for _ in "12"] == [303, 303]
    assert actions(service.site.registry, "ours-1", "insight") == ["added", "overridden", "rolled-back"]


def test_the_form_starts_training_in_the_callers_name():
    service = Service()
    assert service.request("POST", "/models/sepsis/train", data={"source": "/a/folder"}).status_code == 400
    assert service.request("POST", "/models/sepsis/train", data={"source": "fhir"}).status_code == 409
    service.request("POST", "/models/sepsis/train", data={"source": "store", "adapt": "recalibrate"})
    (job,) = service.get("/v1/models/jobs")["jobs"]
    assert (job["request"]["adapt"], job["actor"]) == ("recalibrate", "a caller on loopback")
    assert "Training Sepsis risk" in read(service, "/models")


def test_monitoring_may_read_and_is_offered_nothing_to_change(folder):
    key = new_key()
    service = Service(no_auth=False, api_keys=[f"{key_hash(key)}:monitoring"])
    put_live(service.site.registry, folder)
    page = service.request("GET", "/models/insight", token=key).text
    assert ("ours-1" in page, 'action="/models' in page) == (True, False)
    assert "needs the role clinician" in words(service.request("GET", "/", token=key).text)


def test_drift_and_realised_performance_are_shown_and_small_groups_are_not():
    service, share = Service(), Share(40, Estimate(0.25, 0.14, 0.4))
    both = {"reference_missing": share, "recent_missing": share, "missing_p": 1.0, "shift": Estimate(0.8)}
    levels = {"reference": Level(40, 1.4), "recent": Level(40, 12.6)}
    about = {"model": "sepsis", "version": "v1", "label": "sepsis", "outcome": "sepsis", "note": None, "lead_hours": 0}
    store_findings(
        service,
        drift=[Drift(kind="input", name=it, drifted=it == "lactate", **both, **levels) for it in ("lactate", "map")],
        models=[Realised(**about, shadow=False, ppv=share, sensitivity=Share(), alerted=share)],
        overrides=[Overrides("risk", share, {})],
    )
    page = read(service, "/models")
    expected = (
        "1 of 2 has drifted",
        "Lactate Drifted 1.4 mmol/L 12.6 mmol/L",
        "25% (14% to 40%) of 40 patients Not yet",
    )
    assert [it for it in expected if it not in page] == []
    service.now += 4 * 3600
    assert "These figures are stale" in read(service, "/models/sepsis")


def test_with_an_empty_store_the_page_says_why_and_offers_no_training():
    training = section(Service(), "/models/sepsis", "training")
    assert "no charts to read yet. The service keeps the chart of each" in training
    assert "<button" not in training


def test_forms_offer_only_the_sources_and_approaches_that_can_work():
    service = Service(FaultyEhr([]))
    assert choices(service, "/models/insight", "train-source") == ["The FHIR server"]
    assert "Continue training the live version" not in choices(service, "/models/insight", "adapt")
    assert "Continue training the live version" in choices(service, "/models/sepsis", "adapt")
    training = section(service, "/models/onset", "training")
    assert ("cannot be trained here" in training, "<button" in training) == (True, False)


@pytest.mark.parametrize(
    ("refused", "status", "cause"),
    [
        ("", 401, r"refused this service's credentials \(HTTP 401\)"),
        ("Observation", 403, "vital signs and results .* answered 403"),
    ],
)
def test_a_server_that_refuses_gives_the_cause_and_a_next_step(jobs, refused, status, cause):
    def refuse(request):
        return httpx.Response(status) if refused in request.url.path else None

    with serving(FaultyEhr(Story().well().resources, refuse)) as origin:
        service = Service(fhir_url=f"{origin}/fhir")
        service.request("POST", "/models/sepsis/train", data={"source": "fhir"})
        jobs.finish()
    job = words(section(service, "/models/sepsis", "jobs"))
    assert re.search(rf"Failed.*{cause}.*Ask whoever runs the EHR.*start it again", job)


def test_five_overrides_of_131_alerts_are_shown_as_that_with_their_reasons():
    reasons = ["already-treating"] * 3 + ["data-error", ""] + [None] * 126
    raised = [
        monitoring.RaisedAlert(number % 54, "risk", "open" if reason is None else "overridden", reason, None)
        for number, reason in enumerate(reasons)
    ]
    service = Service()
    store_findings(service, overrides=overrides(raised))
    table = words(section(service, "/models", "overrides"))
    assert re.search("5 of 131 alerts .* Aware, and already treating: 3 A value is wrong: 1 No reason: 1", table)


def test_the_monitoring_tables_explain_themselves():
    service, share = Service(), Share(40, Estimate(0.91, 0.78, 0.97))
    about = {"label": "sepsis", "outcome": "sepsis", "note": None, "lead_hours": 0, "ppv": share, "alerted": share}
    models = [
        Realised(model=name, version=model.card.version, shadow=True, sensitivity=Share(), **about)
        for name, model in service.site.config.models.items()
    ]
    models[0] = msgspec.structs.replace(models[0], days_to_wait={"sensitivity": 12})
    store_findings(service, since=to_datetime(service.now - 4 * DAY), models=models)
    table, tiles, drift = (section(service, "/models", id) for id in ("realised", "served", "drift"))
    titles = re.findall('<th scope="row">([^<]+)', table)
    assert len(titles) == len(models)
    assert set(titles) <= set(re.findall("<h2><a [^>]*>([^<]+)", tiles))
    assert "in shadow" not in table
    expected = ("watched from", "Of stays with an alert", "91% (78% to 97%) of 40 patients", "about 12 more days")
    assert [text for text in expected if text not in words(table)] == []
    assert "Test results" in tiles
    assert f"not before {to_datetime(service.now) + timedelta(11):%d %b}" in words(drift)
