"""conftest.py searches each test's log and metrics. This shows that the search would find something."""

import json

import pytest

from app.access.keys import new_key
from tests.support.identity import Hospital
from tests.support.privacy import assert_private
from tests.support.service import FaultyEhr, Service
from tests.support.story import Story


def test_the_search_finds_names_values_ids_and_tokens():
    story = Story().in_shock()
    observation = next(it for it in story.resources if "valueQuantity" in it)
    leaks = (story.resources[0]["name"], observation, story.card().detail, "GET Patient/p")
    for leak in (*leaks, new_key(), Hospital().bearer(), Hospital().access_token()):
        with pytest.raises(AssertionError, match="got out"):
            assert_private(json.dumps(leak, ensure_ascii=False))


def test_a_crash_that_quotes_the_chart_is_logged_without_it(logged):
    resources = Story(id="secret-1").in_shock().resources

    def quote(request):
        raise RuntimeError(resources, request.url, request.headers["authorization"])

    service = Service(FaultyEhr(resources, quote), fhir_token="secret-token")
    service.request("PUT", "/v1/census", json={"patients": ["secret-1"]})
    assert service.poll().request("GET", "/v1/patients/secret-1/assessment").status_code == 500
    assert "RuntimeError" in logged.getvalue()
    assert_private(logged.getvalue())
