"""A neutrophil count that is given only as a percentage of the white cells."""

import pytest

from tests.support.feeds import add_result, local_code, monitored
from tests.support.story import Story


@pytest.mark.parametrize(("percent", "alerts"), [(10, True), (70, False)])
def test_a_percentage_beside_a_white_count_shows_neutropenia(percent, alerts):
    card = monitored(temperature=38.6).measure(-3, wbc=2.5, neutrophils_percent=percent).card()
    assert bool(card and "Neutrophils 0.25" in card.summary + card.detail) == alerts


def test_the_count_is_known_when_both_parts_are():
    story = Story().measure(-5, issued=-4.5, wbc=2).measure(-4.9, issued=-2, neutrophils_percent=20)
    assert (story.value("neutrophils", at=-3), story.value("neutrophils")) == (None, 0.4)


def test_the_percentage_is_of_the_nearest_white_count_and_never_of_an_earlier_draw():
    story = Story().measure(-9, wbc=12).measure(-3, issued=-1, neutrophils_percent=20)
    assert story.value("neutrophils") is None
    assert story.measure(-3, wbc=2).measure(-2, wbc=4).value("neutrophils") == 0.4


def test_a_reported_count_beats_a_derived_one():
    assert Story().measure(wbc=2, neutrophils_percent=20, neutrophils=0.7).value("neutrophils") == 0.7


@pytest.mark.parametrize(
    ("celsius", "percent", "counts", "state"),
    [
        (38.6, 10, {}, "cannot-assess"),
        (38.6, 70, {}, "no-sepsis"),
        (38.6, 30, {"neutrophils": 0.75}, "no-sepsis"),
        (37, 10, {}, "no-sepsis"),
    ],
)
def test_an_unread_percentage_matters_only_if_it_could_hide_a_neutropenic_fever(celsius, percent, counts, state):
    story = monitored(temperature=celsius).measure(-1, wbc=2.5, **counts)
    assert add_result(story, local_code("Neutrophils %"), percent, "%").assess().state == state
