import json
import shutil

import msgspec
import pytest

from app.access.keys import key_hash, new_key
from app.chart.time import to_datetime
from app.evaluation import Estimate
from app.monitoring.drift import Drift
from app.monitoring.figures import Level, Share
from app.monitoring.findings import FIGURES, Monitoring
from app.monitoring.outcomes import Realised
from app.monitoring.overrides import Overrides
from app.predictors.storage import SHIPPED
from app.registry.archive import NAMES
from app.store import monitoring
from tests.support.fleet import eventually
from tests.support.registry_steps import actions, put_live
from tests.support.service import Service
from tests.support.unit import read, watching, words


@pytest.fixture
def folder(tmp_path):
    folder = shutil.copytree(SHIPPED / "insight", tmp_path / "ours")
    card = json.loads((folder / "model.json").read_bytes()) | {"version": "ours-1"}
    (folder / "model.json").write_text(json.dumps(card))
    (folder / "report.html").write_text("<h1>Our report</h1>")
    return folder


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
    page = eventually(lambda: "Running:" not in (it := read(service, "/models/insight")) and it, 300)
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
    figures = Monitoring(
        as_of=to_datetime(service.now),
        drift=[Drift(kind="input", name=it, drifted=it == "lactate", **both, **levels) for it in ("lactate", "map")],
        models=[Realised(**about, shadow=False, ppv=share, sensitivity=Share(), alerted=share)],
        overrides=[Overrides("risk", share, {})],
    )
    with service.site.database.transaction() as connection:
        monitoring.save_finding(connection, FIGURES, msgspec.json.encode(figures).decode())
    page = read(service, "/models")
    expected = ("1 of 2 has drifted", "Lactate Drifted 1.4 mmol/L 12.6", "25% (14% to 40%) of 40 patients Not yet")
    assert [it for it in expected if it not in page] == []
    service.now += 4 * 3600
    assert "These figures are stale" in read(service, "/models/sepsis")
