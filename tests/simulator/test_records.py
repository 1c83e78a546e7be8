"""The simulator's output as FHIR: valid, self-contained, repeatable, and true to the moment it is read at."""

import csv
import gzip
import json
import re
from datetime import datetime, timedelta, timezone

import pytest
from fhir.resources.R4B import get_fhir_model_class

from app.simulator import SCENARIOS, shared_resources, simulate_cohort, simulate_patient, write_ndjson

INSTANT = re.compile(r"\d{4}-\d\d-\d\dT[\d:]{8}Z")


def key(resource):
    return f"{resource['resourceType']}/{resource['id']}"


def assert_loadable(resources):
    keys = {key(resource) for resource in resources + shared_resources()}
    text = json.dumps(resources, allow_nan=False)
    assert len({resource["id"] for resource in resources}) == len(resources)
    assert all(re.fullmatch(r"sim-[A-Za-z0-9.-]{1,60}", resource["id"]) for resource in resources)
    assert set(re.findall(r'"reference": "([^"]+)"', text)) <= keys
    assert not re.search(r"null|\[\]|\{\}", text)


@pytest.mark.parametrize("child", [False, True])
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_records_are_valid_fhir_during_and_after_the_stay(scenario, child, admitted):
    patient = simulate_patient(3, 0, admitted=admitted, scenario=scenario, child=child, minute_vitals=True)
    for until in (None, admitted + timedelta(hours=2)):
        resources = patient.resources(until)
        assert_loadable(resources)
        # Validation is slow, so take one of each series of Observations and all of the rest.
        for resource in resources + shared_resources():
            if "category" not in resource or not re.search(r"-[1-9]\d*$", resource["id"]):
                get_fhir_model_class(resource["resourceType"]).model_validate(resource)


def test_a_chart_read_early_holds_nothing_from_later(adults):
    for patient in adults["septic-shock"][:12]:
        whole = {key(resource): resource for resource in patient.resources()}
        for until in (patient.arrived, patient.shock_at, patient.discharged - timedelta(minutes=1)):
            resources = patient.resources(until)
            assert_loadable(resources)
            assert max(map(datetime.fromisoformat, INSTANT.findall(json.dumps(resources)))) <= until
            assert all(each == whole[key(each)] for each in resources if each["resourceType"] == "Observation")


def test_what_is_under_way_is_in_progress_and_has_no_end(adults):
    patient = next(patient for patient in adults["septic-shock"] if patient.shock_at > patient.admitted)
    running = [each for each in patient.resources(patient.shock_at) if each.get("status") == "in-progress"]
    assert {each["class"]["code"] for each in running if "class" in each} == {"IMP", "ACUTE"}
    assert "norepinephrine" in {each.get("medicationCodeableConcept", {}).get("text") for each in running}
    assert '"end"' not in json.dumps(running)
    assert not any(each.get("status") == "in-progress" for each in patient.resources())


def test_a_lab_appears_when_issued_and_not_when_drawn(adults):
    patient = adults["well"][0]
    result = next(each for each in patient.resources() if each["id"].endswith("creatinine-0"))
    issued = datetime.fromisoformat(result["issued"])
    assert issued > datetime.fromisoformat(result["effectiveDateTime"])
    assert result in patient.resources(issued)
    assert result not in patient.resources(issued - timedelta(seconds=1))
    assert patient.resources(patient.arrived - timedelta(seconds=1)) == []


def test_the_admission_time_only_shifts_the_stay(admitted):
    shift = timedelta(days=40, hours=7, minutes=3)
    first, later = (simulate_patient(5, 2, admitted=at, scenario="sepsis") for at in (admitted, admitted + shift))
    shifted_back = INSTANT.sub(
        lambda match: f"{datetime.fromisoformat(match[0]) - shift:%Y-%m-%dT%H:%M:%SZ}",
        json.dumps(later.resources()[1:]),
    )
    assert json.loads(shifted_back) == first.resources()[1:]
    assert later.infected_at - first.infected_at == shift
    elsewhere = admitted.astimezone(timezone(timedelta(hours=5, minutes=30)))
    assert simulate_patient(5, 2, admitted=elsewhere, scenario="sepsis").resources() == first.resources()


def test_minute_vitals_only_add_to_the_record(admitted):
    plain, monitored = (simulate_patient(5, 2, admitted=admitted, child=True, minute_vitals=on) for on in (False, True))
    assert [each for each in monitored.resources() if "valueSampledData" not in each] == plain.resources()

    sampled = [each for each in monitored.resources() if "valueSampledData" in each]
    samples = {}
    for each in sampled:
        assert each["issued"] == each["effectivePeriod"]["end"]
        samples.setdefault(each["code"]["coding"][0]["code"], []).append(each["valueSampledData"]["data"].split())
    assert set(samples) == {"8867-4", "9279-1", "59408-5", "8480-6", "8462-4", "8478-0", "rr_interval"}
    assert {len(block) for block in samples["8867-4"][:-1]} == {30}
    assert {len(strip) for strip in samples["rr_interval"]} == {300}
    assert any("E" in block for block in samples["8867-4"])


def test_an_intubated_patient_has_no_verbal_score_or_total(adults):
    scores = [each for each in adults["post-surgery"][0].resources() if "-gcs-" in each["id"]]
    intubated, awake = scores[0], scores[-1]
    assert "valueQuantity" not in intubated
    assert [part["code"]["coding"][0]["code"] for part in intubated["component"]] == ["9267-6", "9268-4"]
    assert awake["valueQuantity"]["value"] == sum(part["valueQuantity"]["value"] for part in awake["component"])


def test_ndjson_holds_the_charts_and_the_infection_times(tmp_path, admitted):
    patients = list(simulate_cohort(12, seed=7, start=admitted, children=0.5))
    write_ndjson(iter(patients), tmp_path)
    written = [
        json.loads(line) for path in tmp_path.glob("*.gz") for line in gzip.decompress(path.read_bytes()).splitlines()
    ]
    expected = shared_resources() + [resource for patient in patients for resource in patient.resources()]
    assert sorted(written, key=key) == sorted(expected, key=key)
    times = {
        row["patient_id"]: row["time"]
        for row in csv.DictReader((tmp_path / "infection_times.csv").read_text().splitlines())
    }
    assert times
    assert times == {each.id: f"{each.infected_at:%Y-%m-%dT%H:%M:%SZ}" for each in patients if each.infected_at}

    write_ndjson(patients, tmp_path, until=admitted - timedelta(days=9))
    assert gzip.decompress((tmp_path / "Observation.ndjson.gz").read_bytes()) == b""
    assert (tmp_path / "infection_times.csv").read_text() == "patient_id,time\n"


def test_bad_arguments_are_refused_with_the_reason(admitted):
    with pytest.raises(ValueError, match="choose from well"):
        simulate_patient(1, 0, admitted=admitted, scenario="flu")
    with pytest.raises(ValueError, match="time zone"):
        simulate_patient(1, 0, admitted=admitted.replace(tzinfo=None))
    with pytest.raises(ValueError, match="0 or more"):
        simulate_patient(-1, 0, admitted=admitted)
    with pytest.raises(ValueError, match="share from 0 to 1"):
        simulate_cohort(5, seed=1, start=admitted, children=20)
