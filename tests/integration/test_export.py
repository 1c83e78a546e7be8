"""`export` from a real HAPI server."""

import signal
import sys
import time
from datetime import UTC, datetime
from subprocess import DEVNULL, Popen

import pytest

from app.simulator import simulate_cohort, write_ndjson
from app.simulator.upload import upload
from tests.support import mimic
from tests.support.command import run, timeline

GROUP = "to-export"


@pytest.fixture(scope="module")
def simulated(hapi, tmp_path_factory):
    """The folder of five patients who are in the server too, as a Group."""
    patients = list(simulate_cohort(5, seed=7301, start=datetime(2020, 1, 1, tzinfo=UTC)))
    upload(patients, hapi, None, None)
    members = [{"entity": {"reference": f"Patient/{it.id}"}} for it in patients]
    mimic.load(hapi, [{"resourceType": "Group", "id": GROUP, "type": "person", "actual": True, "member": members}])
    folder = tmp_path_factory.mktemp("simulated")
    write_ndjson(patients, folder)
    return folder


def kill_once(reached, *arguments):
    command = [sys.executable, "-c", "from app.cli.main import main; main()", *map(str, arguments)]
    with Popen(command, stderr=DEVNULL) as process:
        while not reached():
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL


@pytest.mark.parametrize("way", [[], ["--by-search"]], ids=["bulk", "search"])
def test_an_export_that_is_killed_and_resumed_gives_the_timeline_of_the_data_loaded(hapi, simulated, tmp_path, way):
    out = tmp_path / "out"
    command = ["export", hapi, "--out", out, "--group", GROUP, *way]
    kill_once(lambda: any(out.glob("*.gz")), *command)
    kept = {it: it.stat().st_ino for it in out.glob("*.gz")}
    assert "unfinished export" in run("timeline", out, "--out", tmp_path / "t.csv").err

    result = run(*command)
    assert result.status == 0, result.err
    assert {it: it.stat().st_ino for it in kept} == kept
    assert not list(out.glob(".*"))
    assert timeline(out, tmp_path) == timeline(simulated, tmp_path)


def test_since_leaves_out_the_patients_not_seen_since(hapi, simulated, tmp_path):
    result = run(
        "export", hapi, "--out", tmp_path / "out", "--group", GROUP, "--by-search", "--since", "2021-01-01T00Z"
    )
    assert (result.status, "nothing to export" in result.err) == (1, True)
