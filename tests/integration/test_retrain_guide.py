"""docs/retrain.md, run as written against a real FHIR server."""

import json
import re
import shutil

from tests.conftest import require
from tests.support.guide import commands, follow
from tests.support.story import shipped_models


def json_objects(step):
    return [json.loads(text) for text in re.findall(r"^\{$.*?^\}$", step.output, re.M | re.S)]


def test_the_guide_runs_as_written(hapi, tmp_path):
    require(all(map(shutil.which, ("bash", "curl", "jq"))), "needs bash, curl and jq")
    steps = follow(commands(), tmp_path, hapi)
    failed = {number: step.output for number, step in steps.items() if step.failed}
    assert (list(steps), list(failed)) == (list(range(10)), [6]), failed
    shipped = shipped_models()["sepsis"].card.version
    new = re.search(r"^sepsis +(\w+) +shadow +simulated", steps[3].output, re.M)[1]

    assert re.search(r" 35 +Stays in the source", steps[3].output)
    assert "<svg" in (tmp_path / "review" / "report.html").read_text("utf-8")
    (scores,) = json_objects(steps[5])
    assert (scores["live"]["version"], scores["shadow"]["version"]) == (shipped, new)
    assert 0 < scores["shadow"]["probability"] != scores["live"]["probability"]

    assert re.search(r"Events: \d; required: at least 50. Failed", steps[6].output)
    assert f"{new}: It is live, by a recorded override" in steps[7].output

    card, stored_risk = json_objects(steps[8])
    assert card["summary"].startswith("Raised risk of sepsis (unvalidated model)")
    assert card["source"] == "sepsis-cds demo (simulated patient)"
    assert stored_risk == {"version": new, "alert": True}

    (status,) = json_objects(steps[9])
    assert (status["live"], status["serving"], status["shadow"]) == (None, shipped, new)
    assert re.findall(r"UTC +(\S+) by", steps[9].output) == ["added", "refused", "overridden", "rolled-back"]
    assert "A rehearsal on simulated patients" in steps[9].output
