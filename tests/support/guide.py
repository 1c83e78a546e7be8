"""Running a guide as it is written, in one shell."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from tests.support.postgresql import free_port

DOCS = Path(__file__).parents[2] / "docs"
FAILED = "@@failed"


class Step(NamedTuple):
    output: str
    failed: bool
    seconds: float


def commands(guide="retrain.md"):
    """By step number. Step 0 comes before the first heading."""
    parts = re.split(r"^## (\d+)\. .*$", (DOCS / guide).read_text("utf-8"), flags=re.M)
    sections = zip([0, *map(int, parts[1::2])], parts[::2], strict=True)
    return {number: "".join(re.findall(r"^```sh\n(.*?)^```", text, re.M | re.S)) for number, text in sections}


def follow(steps, folder, fhir, timeout=900):
    mark = 'echo "@@step $(date +%s)"\n'
    script = f"set -u -o pipefail; trap 'echo {FAILED}' ERR\n{mark}" + "".join(it + mark for it in steps.values())
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {name: it for name, it in os.environ.items() if not name.startswith("SEPSIS_CDS_")}
    environment |= {"PATH": path, "FHIR": fhir, "PORT": str(free_port())}
    with (folder / "transcript").open("w") as out:
        shell = subprocess.Popen(
            ["bash", "-c", script], cwd=folder, env=environment, stdout=out, stderr=out, start_new_session=True
        )
    try:
        shell.wait(timeout)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)  # the guide's server, if a step did not get as far as stopping it
        shell.wait()
    parts = re.split(r"@@step (\d+)\n", (folder / "transcript").read_text())
    done = zip(steps, parts[2::2], pairwise(map(int, parts[1::2])), strict=False)
    return {number: Step(output, FAILED in output, end - start) for number, output, (start, end) in done}
