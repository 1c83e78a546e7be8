"""Each interface, small and large, as a multiple of the least that any program must do with the same input.

    python benchmarks/speed.py [--mimic FOLDER] [--physionet2019 FOLDER] [--hapi URL]

The hook and REST go over HTTP to a real `serve`, with a key, every model and the store.
"""

import argparse
import gc
import gzip
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import httpx

from app.api.keys import key_hash
from app.simulator import simulate_patient
from app.simulator.upload import upload
from tests.fleet import eventually
from tests.postgresql import free_port
from tests.story import NOW, Story, bundle, coded

COMMAND = [sys.executable, "-c", "from app.cli.main import main; main()"]
# What an EHR adds to an Observation, which brings each to about 0.85 kB.
TRIMMINGS = {
    "meta": {"versionId": "1", "profile": ["http://hl7.org/fhir/us/core/StructureDefinition/us-core-vital-signs"]},
    "category": [
        coded("vital-signs", "http://terminology.hl7.org/CodeSystem/observation-category") | {"text": "Vital Signs"}
    ],
    "encounter": {"reference": "Encounter/p-1", "display": "Hospital encounter"},
    "performer": [{"reference": "Practitioner/1", "display": "Bedside monitor"}],
    "text": {"status": "generated", "div": f'<div xmlns="http://www.w3.org/1999/xhtml">{"Observation " * 12}</div>'},
}


def timed(work: Callable[[], object], repeats: int = 1) -> float:
    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return median(once() for _ in range(repeats))


def report(name: str, ours: float, floor: float, floor_name: str) -> None:
    print(
        f"| {name} | {floor_name} | {ours / floor:.1f} |  ({ours * 1000:,.0f} ms against {floor * 1000:,.1f})",
        flush=True,
    )


def septic_chart(observations: int) -> dict[str, Any]:
    """Three days, charted as densely as it takes."""
    now = (time.time() - NOW.timestamp()) / 3600
    story = Story(now - 72).vitals(end=now, every=72 * 7 / observations, heart_rate=112)
    story.culture(now - 5).give("meropenem", now - 4).measure(now - 3, creatinine=2.5, lactate=1.8, wbc=15)
    return bundle([it | TRIMMINGS if it["resourceType"] == "Observation" else it for it in story.resources])


def over_http(http: httpx.Client, hapi: str | None) -> None:
    hook = {"hook": "patient-view", "hookInstance": "1", "context": {"patientId": "p"}}
    for size, repeats in ((200, 41), (2000, 41), (10_000, 11), (100_000, 3)):
        chart = septic_chart(size)
        for name, path, message in (
            ("`patient-view`", "/cds-services/sepsis-risk", hook | {"prefetch": {"chart": chart}}),
            ("`POST /v1/assessments`", "/v1/assessments", chart),
        ):
            body = json.dumps(message).encode()
            ours = timed(lambda path=path, body=body: http.post(path, content=body).raise_for_status(), repeats)
            report(
                f"{name}, {size:,} Observations",
                ours,
                timed(lambda body=body: json.loads(body), repeats),
                "`json.loads`",
            )
    if hapi:
        now = datetime.now(UTC)
        patients = (simulate_patient(8, it, admitted=now - timedelta(days=3), scenario="sepsis") for it in range(99))
        patient = next(it for it in patients if it.discharged > now)
        upload([patient], hapi, None, now)
        call = hook | {"context": {"patientId": patient.id}, "fhirServer": hapi}
        ours = timed(lambda: http.post("/cds-services/sepsis-risk", json=call).raise_for_status(), 21)
        search = f"{hapi}/Observation?patient={patient.id}&_count=1000"
        with httpx.Client(headers={"Cache-Control": "no-cache"}, timeout=60) as plain:
            report("`patient-view` from HAPI, a 3-day stay", ours, timed(lambda: plain.get(search), 21), "One search")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--mimic", "--physionet2019", "--hapi"):
        parser.add_argument(name)
    given = parser.parse_args()
    gc.disable()
    with TemporaryDirectory() as home:
        settings = {"HOME": home, "API_KEYS": key_hash("key")} | ({"FHIR_URL": given.hapi} if given.hapi else {})
        os.environ.update({f"SEPSIS_CDS_{name}": value for name, value in settings.items()})

        def run(*arguments: str) -> None:
            subprocess.run(arguments, check=True, capture_output=True)

        floor = timed(lambda: run(sys.executable, "-c", "import typer, rich"), 5)
        report("`--help`", timed(lambda: run(*COMMAND, "--help"), 5), floor, "Importing typer and rich")
        port = free_port()
        with (
            subprocess.Popen([*COMMAND, "serve", "--port", str(port)], stderr=subprocess.DEVNULL) as server,
            httpx.Client(base_url=f"http://127.0.0.1:{port}", headers={"X-API-Key": "key"}, timeout=120) as http,
        ):
            try:
                eventually(lambda: http.get("/ready").is_success)
                over_http(http, given.hapi)
            finally:
                server.terminate()

        def parse_lines() -> None:
            for file in Path(given.mimic).glob("*.gz"):
                with gzip.open(file) as lines:
                    for line in lines:
                        json.loads(line)

        out = ("--out", f"{home}/timeline.csv")
        if given.mimic:
            ours = timed(lambda: run(*COMMAND, "timeline", given.mimic, *out))
            report("`timeline`, MIMIC demo", ours, timed(parse_lines), "gunzip and `json.loads`")
        if given.physionet2019:
            import pandas as pd

            ours = timed(lambda: run(*COMMAND, "timeline", given.physionet2019, *out))
            floor = timed(lambda: sum(len(pd.read_csv(it, sep="|")) for it in Path(given.physionet2019).rglob("*.psv")))
            report("`timeline`, PhysioNet 2019", ours, floor, "`pandas.read_csv` of each file")


if __name__ == "__main__":
    main()
