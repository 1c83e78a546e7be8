"""Splitting a source among processes changes nothing but the time."""

import json
import os
import signal
import sys

import pytest

from app.cli.parallel import parallel_map
from app.errors import SepsisCdsError
from app.sources.files import FileSource
from tests.support.command import run
from tests.support.story import Story

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked on Linux only")


@pytest.fixture
def timeline_on(monkeypatch, tmp_path):
    def timeline(cores, source):
        monkeypatch.setattr("app.cli.reading.cores", lambda: cores)
        out = tmp_path / "out" / "timeline.csv"
        return run("timeline", source, "--out", out), out.read_text() if out.exists() else None

    return timeline


@pytest.mark.parametrize("memory_bytes", [10**9, 1000], ids=["held", "spilled"])
def test_three_processes_write_and_report_what_one_does(timeline_on, tmp_path, monkeypatch, memory_bytes):
    monkeypatch.setattr(FileSource.__init__, "__defaults__", (memory_bytes,))
    stories = [Story(-3 - n, id=f"p{n:02}").septic(-2).measure(-1, heart_rate=9000) for n in range(40)]
    source = tmp_path / "all.ndjson"
    source.write_text("\n".join(json.dumps(it) for story in stories for it in story.resources))
    result, text = timeline_on(3, source)
    assert (result, text) == timeline_on(1, source)
    assert "Set aside 40 values" in result.err
    assert "of 40 stays" in result.err


def test_a_workers_bad_file_is_named_and_nothing_is_written(timeline_on, tmp_path):
    for number in range(40):
        (tmp_path / f"p{number:02}.psv").write_text(f"HR|ICULOS\n{'high' if number == 30 else 80}|1\n")
    result, text = timeline_on(2, tmp_path)
    assert (result.status, text) == (1, None)
    assert "p30.psv: value 1 of data row 1 is not a number" in result.err


def test_a_killed_worker_is_an_error_and_not_a_wait():
    here = os.getpid()

    def die(_):
        assert os.getpid() != here
        os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(SepsisCdsError, match="killed"), parallel_map(die, [1, 2], 2) as results:
        list(results)
