"""The commands, each in a process of its own."""

import gzip
import json
import re
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from app.packaged import packaged
from benchmarks.timing.product import python, run, scratch, serving
from benchmarks.timing.stopwatch import against, row, small_and_large, timed

SERVING_LIBRARIES = "fastapi, uvicorn, httpx, sqlalchemy, numpy, xgboost"
PATIENTS = 20, 200
STAYS_TO_LEARN_FROM = 2000, 8000


def timelines(given: Namespace) -> None:
    with scratch() as home:
        out = "--out", home / "timeline.csv"
        if given.mimic:
            ours = timed(run, home, "timeline", given.mimic, *out, repeats=3)
            floor = timed(_parse_lines, Path(given.mimic), repeats=3)
            against("`timeline`, the MIMIC-IV demo", ours, "gunzip and `json.loads`", floor)
        if given.physionet2019:
            seconds = timed(run, home, "timeline", given.physionet2019, *out)
            hours = out[1].read_bytes().count(b"\n") - 1
            row("`timeline`, PhysioNet 2019", "Patient-hours a second", f"{hours / seconds:,.0f}", f"{seconds:.1f} s")


def _parse_lines(folder: Path) -> None:
    for file in folder.glob("*.gz"):
        with gzip.open(file) as lines:
            for line in lines:
                json.loads(line)


def starting(_: Namespace) -> None:
    with scratch() as home:
        floor = timed(python, "import typer, rich", repeats=9)
        against("`--help`", timed(run, home, "--help", repeats=9), "Importing typer and rich", floor)
    floor = timed(python, f"import {SERVING_LIBRARIES}", repeats=3)
    ours = sorted(_until_ready() for _ in range(3))[1]
    against("`serve` until ready, with a new database", ours, f"Importing {SERVING_LIBRARIES}", floor)


def _until_ready() -> float:
    start = time.perf_counter()
    with scratch() as home, serving(home):
        return time.perf_counter() - start


def the_others(given: Namespace) -> None:
    row("Command", "Small", "Large", "As multiples of `--help`")
    sizes = []
    for patients, stays in zip(PATIENTS, STAYS_TO_LEARN_FROM, strict=True):
        with scratch() as home:
            calls = _calls(home, patients, stays, given)
            sizes.append({f"`{name}`": timed(run, home, *name.split(), *more) for name, *more in calls})
    with scratch() as home:
        small_and_large(*sizes, timed(run, home, "--help", repeats=5))


def _calls(home: Path, patients: int, stays: int, given: Namespace) -> Iterator[tuple[object, ...]]:
    """Each is run before the next is asked for."""
    cohort = home / "cohort"
    yield "simulate", "--out", cohort, "--patients", patients, "--in-icu-now"
    with gzip.open(next(cohort.glob("Patient*"))) as lines:
        first = json.loads(next(lines))["id"]
    yield "assess", cohort, "--patient", first
    yield "timeline", cohort, "--out", home / "timeline.csv"
    yield "check", cohort, "--out", home / "draft.toml"
    if given.hapi:
        yield "simulate --to", given.hapi, "--patients", patients // 20
        yield "export --by-search", given.hapi, "--out", home / "export"
    if given.physionet2019:
        files, records = sorted(Path(given.physionet2019).resolve().rglob("*.psv")), home / "records"
        records.mkdir()
        for file in files[:: max(len(files) // stays, 1)][:stays]:
            (records / file.name).symlink_to(file)
        yield "evaluate sepsis", records
        yield "train insight", records, "--out", home / "trained"
    yield "models add", packaged("models") / "preshock"
    yield ("models list",)
    version = re.search(r"\b[0-9a-f]{8,}\b", run(home, "models", "list").partition("preshock")[2])
    assert version
    yield "models show", "preshock", version[0]
    yield "models promote", "preshock", version[0], "--on", cohort, "--override", "a timing"
    yield "models rollback", "preshock"
    yield ("new-key",)
    yield ("new-keypair",)
