"""Valid and invalid requests, generated from the OpenAPI document, against a real process on PostgreSQL."""

import os
import subprocess
import sys
from pathlib import Path

from app.access.keys import key_hash
from tests.support.fleet import Fleet, admitted_now, hours_from_story
from tests.support.standin import StandIn

# A schema cannot say what a FHIR Bundle must hold; and Starlette's Allow header names one route's methods only.
NOT_CHECKED = "positive_data_acceptance,allow_header_conformance"


def test_no_request_crashes_the_service_and_every_answer_is_as_described(postgresql, tmp_path):
    ehr, now, key = StandIn(), hours_from_story(0), {"Authorization": "Bearer a-key"}
    ehr.add(admitted_now("p").measure(now - 1, lactate=5).resources)
    settings = {"database_url": postgresql.new_database(), "api_keys": key_hash("a-key")}
    with ehr.serving() as origin, Fleet(tmp_path, 1, 0, fhir_url=f"{origin}/fhir", **settings) as fleet:
        fleet.wait_until_up()
        hook = {
            "hook": "patient-view",
            "hookInstance": "1",
            "fhirServer": f"{origin}/fhir",
            "context": {"patientId": "p"},
        }
        fleet.call("POST", "/cds-services/sepsis-risk", json=hook, headers=key)
        (alert,) = fleet.call("GET", "/v1/alerts?patient=p", headers=key).json()["alerts"]
        (tmp_path / "schemathesis.toml").write_text(
            f'[parameters]\n"path.service_id" = "sepsis-risk"\n"path.alert_id" = "{alert["id"]}"\n'
        )
        document = f"http://127.0.0.1:{fleet.ports[0]}/openapi.json"
        options = {
            "header": "Authorization: Bearer a-key",
            "exclude-checks": NOT_CHECKED,
            "phases": "coverage,fuzzing",
            "seed": 1,
            "max-examples": os.environ.get("TEST_EXAMPLES", "5"),
            "suppress-health-check": "all",
        }
        command = [Path(sys.executable).with_name("schemathesis"), "run", document]
        command += [f"--{name}={value}" for name, value in options.items()]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert '"crash"' not in fleet.log.read_text()
