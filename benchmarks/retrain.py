"""The guide "Retrain on your patients", on a simulated cohort that is large enough for the gate.

    python benchmarks/retrain.py FHIR_URL [--patients 3000]

FHIR_URL is a test server, such as the one that tests/support/hapi/run starts. The cohort goes to files instead,
since at some 550 resources a patient HAPI would take over half an hour to load it. The patient on the card does come
from the server.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.guide import commands, follow

FILL, EXPORT, OVERRIDE, CARD = 1, 2, 7, 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("fhir_url")
    parser.add_argument("--patients", type=int, default=3000)
    parser.add_argument("--seed", type=int, default=67)
    asked = parser.parse_args()

    steps = commands()
    steps[FILL] = "".join(line for line in steps[FILL].splitlines(keepends=True) if "--in-icu-now" in line)
    steps[EXPORT] = f"sepsis-cds simulate --out cohort --patients {asked.patients} --seed {asked.seed}\n"
    del steps[OVERRIDE]
    with TemporaryDirectory() as folder:
        done = follow(steps, Path(folder), asked.fhir_url, timeout=3600)
    for number, step in done.items():
        print(f"== Step {number}, {step.seconds} s\n{step.output}")
    passed = list(done) == list(steps) and not any(step.failed for step in done.values())
    passed = passed and '"alert": true' in done[CARD].output  # a card that only says "cannot assess" does not count
    print("Every step passed, with no override." if passed else "A step failed.", "Every patient was simulated.")
    sys.exit(not passed)


if __name__ == "__main__":
    main()
