"""`assess` under a hospital's own protocol, and with an EHR whose clock is ahead."""

import json

import pytest

from app.errors import ConfigurationError
from app.terminology.lookup import Terminology
from tests.support.command import run
from tests.support.story import Story, bundle, when


def assessed(story, folder, *options, at=0):
    (folder / "chart.json").write_text(json.dumps(bundle(story.resources)))
    result = run(*options, "assess", folder / "chart.json", "--at", when(at), "--json")
    return json.loads(result.out), result.err


def test_an_overlay_sets_the_bundles_deadline(tmp_path):
    story = Story().vitals().culture(-2).order("Meropenem", -2).measure(-2, creatinine=2.4)
    (tmp_path / "site.toml").write_text("[bundle]\ndue_within_hours = 3\n")
    (tmp_path / "settings.toml").write_text(f"overlays = ['{tmp_path / 'site.toml'}']\n")
    for options, status in (((), "overdue"), (("--config", tmp_path / "settings.toml"), "due")):
        steps = assessed(story, tmp_path, *options)[0]["bundle"]["steps"]
        assert [step["status"] for step in steps if step["name"] == "antibiotics"] == [status]


@pytest.mark.parametrize("line", ["due_within_hours = 0", "due_within_hours = 60", "due_within_minutes = 60"])
def test_a_limit_that_cannot_be_meant_is_refused_by_name(tmp_path, line):
    (tmp_path / "site.toml").write_text(f"[bundle]\n{line}\n")
    with pytest.raises(ConfigurationError, match=line.split()[0]):
        Terminology([str(tmp_path / "site.toml")])


def test_a_chart_that_lies_all_ahead_of_the_time_asked_for_is_a_doubt(tmp_path):
    found, _ = assessed(Story(0.5).vitals(1, 3).measure(2, lactate=6), tmp_path)
    assert (found["state"], [doubt["reason"] for doubt in found["doubts"]]) == ("cannot-assess", ["future-time"])


def test_a_look_back_is_undisturbed_and_says_what_it_leaves_out(tmp_path):
    then, stderr_then = assessed(Story().vitals(), tmp_path)
    looking_back, stderr = assessed(Story().vitals().measure(2, lactate=6), tmp_path)
    assert (looking_back, stderr_then) == (then, "")
    assert "up to 2 h after this time are left out" in stderr


def test_shock_after_a_finished_course_is_not_dated_to_the_old_infection():
    story = Story(-290).vitals(every=4).infection(-288, until=-40).measure(-286, creatinine=2.4)
    for hour in range(-270, 0, 20):
        story.measure(hour, creatinine=2.4)
    story.measure(-3, lactate=5.5).infuse()
    assert "**This may be a new infection.** The last was suspected 12 days ago." in story.card().detail
    assert "new infection" not in Story().in_shock().card().detail
