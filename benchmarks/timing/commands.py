"""Times the commands, each in a process of its own."""

import gzip
import json
import re
import time
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from app.packaged import packaged
from benchmarks.timing.ehr import stand_in
from benchmarks.timing.product import python, run, scratch, seconds_until_it_prints, serving
from benchmarks.timing.stopwatch import Timings, against, row, small_and_large, timed
from tests.support.mail import smtp_server
from tests.support.postgresql import PostgreSql, programs

SERVING_LIBRARIES = "fastapi, uvicorn, httpx, sqlalchemy, numpy, xgboost"
SIZES = (20, 2000), (400, 8000)  # simulated patients, and PhysioNet stays to learn from


def timelines(options: Namespace) -> None:
    """Time `timeline` on the public data sets."""
    with scratch() as home:
        out = home / "timeline.csv"
        if options.mimic:
            ours = timed(run, home, "timeline", options.mimic, "--out", out, repeats=3)
            floor = timed(_parse_lines, Path(options.mimic), repeats=3)
            against("`timeline`, the MIMIC-IV demo", ours, "gunzip and `json.loads`", floor)
        if options.physionet2019:
            seconds = timed(run, home, "timeline", options.physionet2019, "--out", out)
            hours = out.read_bytes().count(b"\n") - 1
            row("`timeline`, PhysioNet 2019", "Patient-hours a second", f"{hours / seconds:,.0f}", f"{seconds:.1f} s")


def _parse_lines(folder: Path) -> None:
    for file in folder.glob("*.gz"):
        with gzip.open(file) as lines:
            for line in lines:
                json.loads(line)


def start_up(_: Namespace) -> None:
    """Time the commands that run until they are stopped, up to the moment that they are ready."""
    floor = timed(python, f"import {SERVING_LIBRARIES}", repeats=3)
    beside_imports = partial(against, floor_name=f"Importing {SERVING_LIBRARIES}", floor=floor)
    beside_imports("`serve`, with a new database", median(_seconds_until_serving() for _ in range(3)))
    with scratch() as home:
        beside_imports("`demo`", seconds_until_it_prints("Ctrl-C", home, "demo", "--port", 0, "--no-browser"))
    if programs():
        with scratch() as home, PostgreSql() as server, stand_in(beds=1, observations=200) as ehr:
            settings = {"database_url": server.new_database(), "fhir_url": ehr}
            beside_imports("`worker`", seconds_until_it_prints("worker started", home, "worker", **settings))


def _seconds_until_serving() -> float:
    start = time.perf_counter()
    with scratch() as home, serving(home):
        return time.perf_counter() - start


def every_command(options: Namespace) -> None:
    """Time the commands that end by themselves. `purge` needs a polled unit, so it is timed with the endpoints."""
    small, large = (_time_commands(patients, stays, options) for patients, stays in SIZES)
    small_and_large(small, large, "`--help`")


def _time_commands(patients: int, stays: int, options: Namespace) -> Timings:
    with scratch() as home, smtp_server() as mailboxes:
        recipients = json.dumps([mailboxes.recipient("nurse")])
        run_here = partial(run, home, recipients=recipients, public_url="https://cds.example.org")
        timings = {"`--help`": timed(run_here, "--help", repeats=5)}
        for name, *arguments in _command_lines(home, patients, stays, options):
            timings[f"`{name}`"] = timed(run_here, *name.split(), *arguments)
        return timings


def _command_lines(home: Path, patients: int, stays: int, options: Namespace) -> Iterator[tuple[object, ...]]:
    """Yield each command with its arguments. It must have run before the next is asked for."""
    cohort = home / "cohort"
    yield "simulate", "--out", cohort, "--patients", patients, "--seed", options.seed
    with gzip.open(next(cohort.glob("Encounter*"))) as lines:
        stay = json.loads(next(lines))
    patient = stay["subject"]["reference"].removeprefix("Patient/")
    yield "assess", cohort, "--patient", patient, "--at", stay["period"]["end"]
    yield "timeline", cohort, "--out", home / "timeline.csv"
    yield "check", cohort, "--out", home / "draft.toml"
    yield "replay", cohort, "--out", home / "replay"
    yield "quality", cohort, "--out", home / "quality"
    if options.hapi:
        yield "simulate --to", options.hapi, "--patients", patients // 20, "--seed", options.seed
        yield "export --by-search", options.hapi, "--out", home / "export"
    if options.physionet2019:
        files, records = sorted(Path(options.physionet2019).resolve().rglob("*.psv")), home / "records"
        records.mkdir()
        for file in files[:: max(len(files) // stays, 1)][:stays]:
            (records / file.name).symlink_to(file)
        yield "evaluate sepsis", records
        yield "train sepsis", records, "--out", home / "sepsis"
        yield "train insight", records, "--out", home / "insight"
    yield "models add", packaged("models") / "preshock"
    yield ("models list",)
    version = re.search(r"\b[0-9a-f]{8,}\b", run(home, "models", "list").partition("preshock")[2])
    assert version
    yield "models show", "preshock", version[0]
    yield "models promote", "preshock", version[0], "--on", cohort, "--override", "a timing"
    yield "models rollback", "preshock"
    _remove_simulated_tags(cohort)  # a PPV is adopted only from a hospital's own patients
    yield "models adopt-ppv", cohort
    yield ("test-page",)
    yield ("new-key",)
    yield ("new-keypair",)


def _remove_simulated_tags(cohort: Path) -> None:
    file = next(cohort.glob("Patient*"))
    patients = (json.loads(line) | {"meta": {}} for line in gzip.decompress(file.read_bytes()).splitlines())
    file.write_bytes(gzip.compress("\n".join(map(json.dumps, patients)).encode()))
