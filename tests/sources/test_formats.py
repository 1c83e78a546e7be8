"""A new file format takes one module and one registration."""

import json
from types import SimpleNamespace

from app.sources import formats
from tests.support.command import run, timeline
from tests.support.story import Story, when


class OnePatient:
    unreadable_lines = 0
    caveats = ("This format has one patient.",)

    def patient_ids(self):
        return ["p"]

    def chart(self, patient_id, at=None):
        return Story().in_shock().chart()


def test_the_commands_read_a_format_once_it_is_registered(tmp_path, monkeypatch):
    module = SimpleNamespace(recognises=lambda path: path.suffix == ".new", open_source=lambda *_: OnePatient())
    monkeypatch.setattr(formats, "FORMATS", [*formats.FORMATS, module])
    source = tmp_path / "ward.new"
    source.touch()
    assert json.loads(run("assess", source, "--at", when(0), "--json").out)["state"] == "septic-shock"
    assert timeline(source, tmp_path)[-1]["state"] == "septic-shock"
    assert "This format has one patient." in run("check", source, "--out", tmp_path / "draft.toml").err
