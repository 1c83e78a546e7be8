"""A call is parsed in one go where it can be, and value by value where it cannot."""

import pytest

from tests.api.test_hook import OUTCOME, prefetch
from tests.support.service import EHR, Service, searchset
from tests.support.story import Story

STORY = Story().septic()
VALUES = {
    "null": None,
    "failed": OUTCOME,
    "page one": searchset([], next=f"{EHR}/Procedure?page=2"),
    "whole": searchset([]),
}


@pytest.mark.parametrize("name", VALUES)
def test_a_value_of_a_type_that_we_do_not_read_changes_nothing(name):
    def card(**more):
        (it,) = Service().hook(prefetch=prefetch(STORY) | {"procedures": VALUES[name]} | more).json()["cards"]
        return it["summary"], it["detail"]

    plain = card()
    assert card(user={"resourceType": "Practitioner", "id": "1"}) == plain
    assert ("the EHR" in " ".join(plain)) == (name in ("failed", "page one"))
