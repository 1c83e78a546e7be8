"""Real stays, fed into HAPI hour by hour and watched by the poller."""

import json
import time

import httpx
import pytest

from app.chart.time import parse_moment
from tests.support import mimic
from tests.support.command import timeline
from tests.support.service import Service
from tests.support.story import Story, bundle

# One goes from hypoperfusion to shock, and one is on and off vasopressors in sepsis. Patient, first hour, alerts.
STAYS = [
    ("a7bbf9a2-f7fe-5815-a637-fa59bd70b374", "2111-11-14T06:00:00Z", ["hypoperfusion", "septicshock"]),
    (
        "807d2a03-9c57-55e3-a443-09fc8f1de866",
        "2166-08-22T05:00:00Z",
        ["possiblesepsis", "hypoperfusion", "sepsisonvasopressors"],
    ),
]
HOURS = 24


def renamed(resources):
    """Under ids of their own, since other tests load some of the same patients."""
    text = json.dumps(resources)
    shared = {it["id"] for it in resources if it["resourceType"] in ("Organization", "Location", "Medication")}
    return json.loads(mimic.UUID.sub(lambda it: it[0] if it[0] in shared else f"r{it[0]}", text))


@pytest.mark.parametrize(("id", "start", "topics"), STAYS, ids=["shock", "vasopressors"])
def test_the_poller_gives_the_timelines_states_and_risks_and_each_alert_once(
    hapi, shared_data, tmp_path, id, start, topics
):
    folder = shared_data / "mimic-iv-fhir"
    resources = mimic.with_what_they_refer_to(folder, mimic.shifted(mimic.read_patients(folder, [id])[id], 0))
    resources, id, start = renamed(resources), f"r{id}", parse_moment(start)
    (tmp_path / "chart.json").write_text(json.dumps(bundle(resources)))
    expected = {parse_moment(row["time"]): row for row in timeline(tmp_path / "chart.json", tmp_path)}

    loaded = {}
    service = Service(fhir_url=hapi, fhir_timeout=60, reread_minutes=6 * 60, roster_stale_hours=99)
    service.now = start
    service.request("PUT", "/v1/census", json={"patients": [id]})
    hours = [hour for hour in sorted(expected) if start <= hour < start + HOURS * 3600]
    assert len(hours) >= 12
    for hour in hours:
        charted = {(it["resourceType"], it["id"]): it for it in mimic.charted_by(hour, resources)}
        mimic.load(hapi, [it for key, it in charted.items() if loaded.get(key) != it])
        loaded = charted
        service.now = hour - 60
        (bed,) = service.poll().get("/v1/census")["patients"]
        row = expected[hour]
        assert (bed["state"], str(bed["score"]), bed["error"]) == (row["state"], row["sofa"], None)
        assert bed["risks"] == {
            name: float(row[f"risk_{name}"]) if row[f"risk_{name}"] else None for name in bed["risks"]
        }
    assert [it["topic"] for it in service.alerts(closed=True) if it["topic"] != "risk"] == topics


def test_by_location_a_retraction_withdraws_the_alert_and_its_risk_assessment(hapi):
    id = f"watched-{time.time_ns()}"
    story = Story(id=id).well().measure(lactate=9)
    story.resources[1]["location"] = [{"location": {"reference": f"Location/bed-{id}"}}]
    unit = {"resourceType": "Location", "id": f"icu-{id}"}
    bed = {
        "resourceType": "Location",
        "id": f"bed-{id}",
        "name": "Bed 2",
        "partOf": {"reference": f"Location/icu-{id}"},
    }
    mimic.load(hapi, [unit, bed, *story.resources])
    service = Service(fhir_url=hapi, fhir_timeout=60, census_locations=[unit["id"]], write_risk_assessments=True)

    def written():
        service.run(service.scheduler.courier.deliver("fhir"))
        found = httpx.get(
            f"{hapi}/RiskAssessment?patient={id}", headers={"Cache-Control": "no-cache"}, timeout=60
        ).json()
        return [it["resource"]["status"] for it in found["entry"]]

    (alert,) = service.poll().poll().alerts()
    assert (alert["place"], written()) == ("Bed 2", ["final"])
    mimic.load(hapi, [story.last | {"status": "entered-in-error"}])
    assert [it["closed_as"] for it in service.poll().alerts(closed=True)] == ["withdrawn"]
    assert written() == ["entered-in-error"]
