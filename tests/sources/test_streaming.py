"""A source too large for memory gives the same charts as one that fits."""

import gzip
import json
import random
import tracemalloc
from datetime import UTC, datetime

import pytest

from app.errors import PatientNotFoundError
from app.simulator import simulate_cohort, write_ndjson
from app.sources.files import FileSource
from tests.support.feeds import contents
from tests.support.story import TERMINOLOGY, Story


def charts(path, **options):
    source = FileSource(path, TERMINOLOGY, **options)
    return {id: contents(source.chart(id)) for id in source.patient_ids()}, source.unreadable_lines


def written(folder, lines):
    folder.mkdir(exist_ok=True)
    (folder / "all.ndjson").write_text("\n".join(line if isinstance(line, str) else json.dumps(line) for line in lines))
    return folder


@pytest.fixture(scope="module")
def shuffled(tmp_path_factory):
    """Forty patients with their lines all mixed, and two lines that are not JSON."""
    folder = tmp_path_factory.mktemp("cohort")
    write_ndjson(simulate_cohort(40, seed=3, start=datetime(2020, 1, 1, tzinfo=UTC)), folder)
    lines = [line for file in sorted(folder.glob("*.gz")) for line in gzip.decompress(file.read_bytes()).splitlines()]
    lines = [line.decode() for line in lines] + ['{"resourceType": "Obs', "oops"]
    random.Random(0).shuffle(lines)
    return written(tmp_path_factory.mktemp("shuffled"), lines)


@pytest.mark.parametrize("memory_bytes", [1000, 1_000_000])
def test_spilling_changes_no_chart_and_no_count(shuffled, memory_bytes):
    expected = charts(shuffled)
    assert (len(expected[0]), expected[1]) == (40, 2)
    assert charts(shuffled, memory_bytes=memory_bytes) == expected


def peak_bytes(read):
    tracemalloc.start()
    try:
        read()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_small_budget_or_one_patient_takes_a_fraction_of_the_memory(shuffled):
    whole = peak_bytes(FileSource(shuffled, TERMINOLOGY).patient_ids)
    assert peak_bytes(FileSource(shuffled, TERMINOLOGY, memory_bytes=400_000).patient_ids) < whole / 5
    assert peak_bytes(lambda: FileSource(shuffled, TERMINOLOGY).chart("sim-3-00007")) < whole / 5


def test_a_patient_asked_for_alone_is_the_same_and_the_others_can_still_be_had(shuffled):
    expected, _ = charts(shuffled)
    source = FileSource(shuffled, TERMINOLOGY)
    for id in ("sim-3-00007", "sim-3-00008"):
        assert (contents(source.chart(id)), source.unreadable_lines) == (expected[id], 2)
    with pytest.raises(PatientNotFoundError):
        FileSource(shuffled, TERMINOLOGY).chart("nobody")


@pytest.mark.parametrize("order", [1, -1])
def test_a_retraction_wins_on_either_side_of_the_spill(tmp_path, order):
    story = Story().measure(lactate=9)
    versions = [story.last, story.last | {"status": "entered-in-error"}][::order]
    folder = written(tmp_path, [versions[0], *story.resources[:-1], versions[1]])
    assert len(FileSource(folder, TERMINOLOGY, memory_bytes=1).chart("p").measurements.value) == 0


@pytest.mark.parametrize("memory_bytes", [1, 10**9])
def test_beside_a_lone_patient_what_is_anothers_is_counted(tmp_path, memory_bytes):
    strays = Story(id="q", admitted=None).measure(lactate=9, wbc=20).resources[1:]
    folder = written(tmp_path, [*Story().well().resources, *strays, *strays])
    chart = FileSource(folder, TERMINOLOGY, memory_bytes=memory_bytes).chart("p")
    assert [doubt.reason for doubt in chart.doubts] == ["other-patient"] * 2
