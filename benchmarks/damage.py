"""Damage one thing in a real septic chart, thousands of times. Is the patient ever quietly better?

    python -m benchmarks.damage MIMIC_FOLDER [TRIALS]

Each patient is assessed at the first hour of their worst state, in the first stay with sepsis. What is damaged is one
test, drug or order that the state depends on: either all of its resources, or one of them.
"""

import json
import random
import sys
from collections import Counter
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from app.assessment.assess import assess
from app.assessment.batch import AssessmentConfig, Batch
from app.chart.stays import all_stays
from app.chart.time import DAY
from app.clinical.sepsis3 import State
from app.sources.files import FileSource
from tests.support.damage import KINDS, RANK, TIME, grouped_by_code, trial
from tests.support.mimic import read_patients, with_what_they_refer_to
from tests.support.story import TERMINOLOGY, chart_of

PATIENTS = 12
LATEST_ONSET = DAY / 2  # after admission, so that the charts are quick to read
ACCEPTABLE = ("unchanged", "named", "refused")


def septic_moments(folder: Path) -> dict[str, tuple[float, float]]:
    """Return, by patient, when their chart begins to count and the hour to assess."""
    source, moments = FileSource(folder, TERMINOLOGY), {}
    for patient in source.patient_ids():
        for stay in all_stays(source.chart(patient)):
            batch = Batch([stay._replace(end=min(stay.end, stay.admitted + LATEST_ONSET))], AssessmentConfig())
            states = batch.course.episodes.state
            if states.max() >= State.SEPSIS:
                moments.setdefault(patient, (stay.read_from, float(batch.grid.time[states.argmax()])))
    return dict(list(moments.items())[:PATIENTS])


def within(line: str, start: float, end: float) -> bool:
    """Return True if a resource has no time, or overlaps a period."""
    times = [datetime.fromisoformat(found[0]).timestamp() for found in TIME.finditer(line)]
    return not times or (min(times) <= end and max(times) >= start)


def main(folder: Path, trials: int) -> None:
    """Print the verdicts by kind of damage, and exit with 1 if any is quiet."""
    moments, rng = septic_moments(folder), random.Random(0)
    lines = read_patients(folder, list(moments))
    verdicts: Counter[tuple[str, str]] = Counter()
    tried = set()
    with TemporaryDirectory() as scratch:
        for patient, (start, at) in moments.items():
            own = [json.loads(line) for line in lines[patient] if within(line, start, at)]
            own = [resource for resource in own if resource["resourceType"] != "Observation" or _is_read(resource)]
            resources = with_what_they_refer_to(folder, own)
            state = assess(chart_of(resources, patient), at, AssessmentConfig()).state
            decisive = [
                indices for indices in grouped_by_code(resources) if _lowers(resources, indices, patient, at, state)
            ]
            for _ in range(trials // len(moments) if decisive else 0):
                tried.add(patient)
                indices = rng.choice(decisive)
                indices = indices if rng.random() < 0.7 else [rng.choice(indices)]
                result = trial(resources, patient, at, state, indices, rng.choice(KINDS), Path(scratch), rng)
                verdicts[result.kind, result.verdict] += 1
                if result.verdict not in ACCEPTABLE:
                    print(f"{patient}: {state} is {result.verdict} after damage to {result.kind}: {result.example}")
    print(f"{verdicts.total():,} trials on {len(tried)} patients; no other's state rests on any one thing")
    for kind in KINDS:
        print(f"{kind:12}", {verdict: count for (of, verdict), count in sorted(verdicts.items()) if of == kind})
    sys.exit(any(verdict not in ACCEPTABLE for _, verdict in verdicts))


def _is_read(observation: dict[str, Any]) -> bool:
    """Return False for the flowsheet rows that we never read, which would only slow each trial."""
    meaning = TERMINOLOGY.meaning((coding["system"], coding["code"]) for coding in observation["code"]["coding"])
    return bool(meaning and not meaning.irrelevant)


def _lowers(resources: list[dict[str, Any]], indices: list[int], patient: str, at: float, state: str) -> bool:
    removed = set(indices)
    rest = [resource for index, resource in enumerate(resources) if index not in removed]
    return RANK[assess(chart_of(rest, patient), at, AssessmentConfig()).state] < RANK[state]


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 4800)
