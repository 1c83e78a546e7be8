"""Time and memory of `replay` and `quality` on a simulated hospital, as gzipped NDJSON. Linux only.

    python benchmarks/reports.py [--patient-days 18000 180000] [--commands replay quality]

Some hundreds of simulated ICU patients are repeated under new ids: good for timing, and for nothing else. Memory is the
peak of the proportional set sizes of the command and its workers, added up.
"""

import argparse
import os
import subprocess
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from isal import igzip

from app.reports.document import markdown_table
from app.simulator import simulate_cohort, write_ndjson

COMMAND = Path(sys.executable).with_name("sepsis-cds")
DISTINCT_PATIENTS = 250
ID_PREFIX = b"sim-0-"


def simulate(folder: Path) -> float:
    """Write the distinct patients, and return their patient-days."""
    patients = list(simulate_cohort(DISTINCT_PATIENTS, seed=0, start=datetime(2020, 1, 1, tzinfo=UTC)))
    write_ndjson(patients, folder)
    return sum((patient.discharged - patient.arrived) / timedelta(days=1) for patient in patients)


def repeat(original: Path, folder: Path, times: int) -> None:
    """Write so many copies of every patient."""
    folder.mkdir()
    for file in original.glob("*.ndjson.gz"):
        lines = igzip.decompress(file.read_bytes())
        with igzip.open(folder / file.name, "wb", compresslevel=1) as copy:
            for number in range(times if ID_PREFIX in lines else 1):
                copy.write(lines.replace(ID_PREFIX, b"sim-%d-" % number))


def memory_of(pid: int) -> int:
    """Return the bytes that a process and its children hold, with what they share counted once."""
    with suppress(OSError, StopIteration):
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        own = 1024 * int(next(line for line in lines if line.startswith("Pss:")).split()[1])
        children = (file.read_text().split() for file in Path(f"/proc/{pid}/task").glob("*/children"))
        return own + sum(memory_of(int(child)) for pids in children for child in pids)
    return 0


def measure(command: str, source: Path, out: Path) -> dict[str, str]:
    """Run one command."""
    began, peak = time.perf_counter(), 0
    run = subprocess.Popen([COMMAND, command, source, "--out", out], stdout=sys.stderr)
    while not (ended := os.wait4(run.pid, os.WNOHANG))[0]:
        peak = max(peak, memory_of(run.pid))
        time.sleep(0.5)
    _, status, usage = ended
    if status:
        sys.exit(f"{command} failed.")
    return {
        "Elapsed, s": f"{time.perf_counter() - began:.0f}",
        "CPU, s": f"{usage.ru_utime + usage.ru_stime:.0f}",
        "Peak memory, GB": f"{peak / 1e9:.2f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patient-days", type=int, nargs="+", default=[18_000])
    parser.add_argument("--commands", nargs="+", choices=["replay", "quality"], default=["replay", "quality"])
    options = parser.parse_args()
    rows = []
    with TemporaryDirectory() as scratch:
        original = Path(scratch, "original")
        days = simulate(original)
        for wanted in options.patient_days:
            times, source = -(-wanted // int(days)), Path(scratch, str(wanted))
            repeat(original, source, times)
            size = {"Patients": f"{times * DISTINCT_PATIENTS:,}", "Patient-days": f"{times * days:,.0f}"}
            for command in options.commands:
                rows.append({"Command": command, **size, **measure(command, source, Path(scratch, "out"))})
                print(rows[-1], file=sys.stderr)
    print(markdown_table(rows))


if __name__ == "__main__":
    main()
