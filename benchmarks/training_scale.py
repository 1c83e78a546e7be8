"""Time and memory of `sepsis-cds train sepsis`, report included, on a tenth of PhysioNet 2019 and on all of it.

    python benchmarks/training_scale.py PHYSIONET_2019_FOLDER [--times 0.1 1 10]

A multiple above 1 repeats the records under new names: good for timing, and for nothing else.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from app.reports.document import markdown_table

COMMAND = Path(sys.executable).with_name("sepsis-cds")
MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024  # bytes


def measure(records: list[Path], times: float) -> dict[str, str]:
    chosen = np.linspace(0, len(records), round(times * len(records)), endpoint=False).astype(int)
    with TemporaryDirectory() as scratch:
        source = Path(scratch, "records")
        source.mkdir()
        for number, index in enumerate(chosen):
            (source / f"p{number}.psv").symlink_to(records[index])
        began = time.perf_counter()
        run = subprocess.Popen([COMMAND, "train", "sepsis", source, "--out", Path(scratch, "model")], stdout=sys.stderr)
        _, status, usage = os.wait4(run.pid, 0)
        if status:
            sys.exit("Training failed.")
        return {
            "Stays": f"{len(chosen):,}",
            "Elapsed, s": f"{time.perf_counter() - began:.0f}",
            "CPU, s": f"{usage.ru_utime + usage.ru_stime:.0f}",
            "Peak memory, GB": f"{usage.ru_maxrss * MAXRSS_UNIT / 1e9:.2f}",
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--times", type=float, nargs="+", default=[0.1, 1])
    options = parser.parse_args()
    records = sorted(options.folder.resolve().rglob("*.psv"))
    print(markdown_table(measure(records, times) for times in options.times))


if __name__ == "__main__":
    main()
