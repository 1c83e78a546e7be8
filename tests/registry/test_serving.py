import json
import time
from dataclasses import replace

import pytest

from app.assessment.assess import assess
from app.cards.card import card_for
from app.predictors.storage import SHIPPED
from tests.support.command import run
from tests.support.fleet import Fleet, admitted_now, eventually
from tests.support.registry_steps import damage, put_live
from tests.support.service import EHR, FaultyEhr, Service
from tests.support.standin import StandIn
from tests.support.story import Story, bundle, seconds, shipped_config, shipped_models

ALWAYS_ALERTS = {"threshold": 0}


def test_a_shadow_model_is_stored_and_never_alerts_until_it_is_promoted(registry, variant):
    registry.add(variant("v1"), "an analyst")
    registry.add(folder := variant("v2", **ALWAYS_ALERTS), "an analyst")
    onset = registry.add(SHIPPED / "onset", "an analyst")
    service = Service(FaultyEhr(Story().well().resources))
    service.request("PUT", "/v1/census", json={"patients": ["p"]})
    stored = service.poll().get("/v1/patients/p/history")["history"][0]["assessment"]
    assert (stored["shadow"]["sepsis"]["version"], stored["shadow"]["sepsis"]["alert"]) == ("v2", True)
    assert stored["shadow_onset"]["version"] == onset.version
    assert service.alerts() == service.headlines(fhirServer=EHR) == []

    put_live(registry, folder)
    service.site.refresh_models()
    assert service.headlines(fhirServer=EHR)[0][1].startswith("Raised risk of sepsis")


def test_a_shadow_model_that_crashes_changes_nothing_else():
    config, chart = shipped_config(), Story().septic().chart()
    preshock = config.models["preshock"]
    broken = replace(
        config,
        shadow={"preshock": replace(preshock, predictor=preshock.predictor.untrained())},
        shadow_onset=replace(config.onset, library=None),
    )
    plain, shadowed = assess(chart, seconds(0), config), assess(chart, seconds(0), broken)
    assert shadowed.shadow["preshock"].abstained.startswith("the model failed")
    assert (shadowed.risks, shadowed.onset) == (plain.risks, plain.onset)
    assert card_for(shadowed).detail == card_for(plain).detail


def with_crashing_models(config):
    models = {name: replace(model, predictor=model.predictor.untrained()) for name, model in config.models.items()}
    return replace(config, models=models, onset=replace(config.onset, library=None))


def test_live_models_that_crash_cost_no_other_alert_and_are_themselves_an_alert_until_mended(logged):
    stories = [Story(id="shocked").in_shock(), Story(id="well").well()]
    service = Service(FaultyEhr([resource for story in stories for resource in story.resources]))
    working = service.site.config
    service.site.config = with_crashing_models(working)
    service.request("PUT", "/v1/census", json={"patients": ["shocked", "well"]})

    alerts = {alert["topic"]: alert for alert in service.poll().alerts()}
    assert alerts.keys() == {"septicshock", "modelfailed"}
    assert "sepsis) fails on 2 of 2 patients" in alerts["modelfailed"]["summary"]
    assert service.headlines("shocked", fhirServer=EHR)[0][0] == "critical"
    risk = service.get("/v1/patients/well/assessment")["risks"]["sepsis"]
    assert (risk["probability"], risk["failed"]) == (None, True)
    assert '"crash"' in logged.getvalue()

    service.site.config = working
    assert [alert["topic"] for alert in service.poll(1).alerts()] == ["septicshock"]


def test_a_promoted_simulated_model_still_raises_no_card(registry, variant):
    put_live(registry, variant("v1", grade="simulated", **ALWAYS_ALERTS))
    assert Service().headlines(prefetch={"all": bundle(Story().well().resources)}) == []


def test_in_a_demo_a_simulated_model_alerts_but_only_for_simulated_patients(registry, variant):
    put_live(registry, variant("v1", grade="simulated", **ALWAYS_ALERTS))
    service, story = Service(demo=True), Story().well()
    service.site.refresh_models()
    assert service.hook(prefetch={"all": bundle(story.resources)}).status_code == 412
    assert "demo" in service.request("POST", "/v1/assessments", json=bundle(story.resources)).json()["detail"]
    story.resources[0]["meta"] = {"tag": [{"system": "urn:sepsis-cds:origin", "code": "simulated"}]}
    (card,) = service.hook(prefetch={"all": bundle(story.resources)}).json()["cards"]
    assert "unvalidated" in card["summary"]
    assert "simulated patient" in card["source"]["label"]


def test_a_demo_listens_on_loopback_only():
    assert "loopback only" in run("serve", "--demo", "--host", "not-loopback.invalid").err


def test_a_version_damaged_in_the_database_leaves_the_one_before_it_serving(each_database, registry, variant, caplog):
    put_live(registry, variant("v1"))
    running = Service()
    put_live(registry, variant("v2"))
    damage(registry, "v2")
    running.site.refresh_models()
    running.site.refresh_models()
    assert caplog.text.count("Not serving sepsis v2") == 1
    for service in (running, Service()):
        status = service.get("/v1/models")["models"][0]
        assert (status["live"], status["serving"]) == ("v2", "v1")


@pytest.fixture
def shared_database(postgresql, monkeypatch):
    url = postgresql.new_database()
    monkeypatch.setenv("SEPSIS_CDS_DATABASE_URL", url)
    return url


def test_promotion_and_rollback_reach_replicas_and_workers(shared_database, registry, variant, tmp_path, postgresql):
    ehr, story = StandIn(), admitted_now("p")
    ehr.add(story.resources)
    settings = {"database_url": shared_database, "poll_seconds": 1}
    with ehr.serving() as origin, Fleet(tmp_path, 2, 1, fhir_url=f"{origin}/fhir", **settings) as fleet:

        def all_serve(version):
            answers = (
                fleet.call("POST", "/v1/assessments", replica, json=bundle(story.resources)) for replica in (0, 1)
            )
            changes = [json.loads(line) for line in fleet.log.read_text().splitlines() if "models changed" in line]
            logged = sum(change["models"]["sepsis"] == version for change in changes)
            return logged == 3 and {answer.json()["risks"]["sepsis"]["version"] for answer in answers} == {version}

        fleet.wait_until_up()
        put_live(registry, variant("v1"))
        eventually(lambda: all_serve("v1"), within=20)
        fleet.call("PUT", "/v1/census", json={"patients": ["p"]})
        polled = eventually(lambda: fleet.call("GET", "/v1/patients/p/history").json()["history"])
        assert polled[0]["assessment"]["risks"]["sepsis"]["version"] == "v1"

        postgresql.crash()
        try:
            time.sleep(3)
            assert all_serve("v1")
        finally:
            postgresql.start()
        eventually(lambda: fleet.call("POST", "/v1/models/sepsis/rollback", json={"version": "v1"}))
        eventually(lambda: all_serve(shipped_models()["sepsis"].card.version), within=20)
