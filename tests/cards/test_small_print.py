"""What `assess` prints in a terminal, beside the card."""

import json

from tests.support.command import run
from tests.support.story import Story, bundle, when


def assessed(folder, *stories):
    source = folder / "chart.json"
    source.write_text(json.dumps(bundle([resource for story in stories for resource in story.resources])))
    return run("assess", source, "--at", when(0))


def test_with_no_card_it_still_gives_the_state_and_the_scores(tmp_path):
    printed = assessed(tmp_path, Story().well().measure(platelets=120)).out
    for phrase in ("No card", "State: Sepsis-3 criteria not met", "SOFA 1", "NEWS2 0", "Platelets 120"):
        assert phrase in printed


def test_with_several_patients_it_lists_them_to_choose_from(tmp_path):
    result = assessed(tmp_path, Story(id="first"), Story(id="second"))
    assert (result.status, result.err.split()[-2:]) == (1, ["first", "second"])
