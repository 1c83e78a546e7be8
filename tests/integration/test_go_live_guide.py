import json
import re
import shutil

from tests.conftest import require
from tests.support.guide import commands, follow


def objects(step):
    return [json.loads(line) for line in step.output.splitlines() if line.startswith("{")]


def test_the_guide_runs_as_written(hapi, tmp_path):
    require(all(map(shutil.which, ("bash", "curl", "jq"))), "needs bash, curl and jq")
    steps = follow(commands("go-live.md"), tmp_path, hapi, timeout=900)
    failed = {number: step.output for number, step in steps.items() if step.failed}
    assert (list(steps), failed) == (list(range(7)), {}), (tmp_path / "transcript").read_text()

    assert "Server: connected" in steps[2].output
    assert len((tmp_path / "before" / "stays.csv").read_text().splitlines()) == 1 + 5
    assert objects(steps[4]) == [{"topic": "septicshock", "withheld": True}, {"cards": []}, {"written": 0}]
    assert re.search("sim-312-00000,.*,septicshock,.*,MICU,", (tmp_path / "trial" / "alerts.csv").read_text())
    assert "sim-312-00000" not in (tmp_path / "trial" / "report.html").read_text("utf-8")
    assert objects(steps[6]) == [{"topic": "septicshock", "withheld": False}, {"cards": ["critical"]}, {"written": 1}]
