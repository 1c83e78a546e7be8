"""Past a limit there is a clear refusal, and never a partial answer that passes for a complete one."""

import json

import httpx
import pytest

from app.sources.fhir.client import requests as client
from app.sources.fhir.limits import MAX_ENTRIES, MAX_NESTING, LimitError
from app.sources.fhir.read import decoding
from cds_hooks import bodies as body_limits
from tests.support.service import FaultyEhr, Service, searchset
from tests.support.story import Story, bundle

BAD = {"resourceType": "Observation", "status": 7}  # sends every Bundle around it down the slow path


def nested(depth, *more):
    inner = json.dumps(bundle([*Story().in_shock().resources, *more]))
    return '{"resourceType":"Bundle","entry":[{"resource":' * (depth - 1) + inner + "}]}" * (depth - 1)


def containing(depth):
    inner = '{"resourceType":"Medication","contained":[' * depth + "]}" * depth
    story = Story().in_shock().give("Saline", -1, contained=["here"])
    return json.dumps(bundle(story.resources)).replace('"here"', inner)


def entries(count, entry="{}"):
    return '{"resourceType":"Bundle","entry":[' + ",".join([entry] * count) + "]}"


def by_rest_and_hook(*bodies):
    prefetch = ",".join(f'"{number}":{it}' for number, it in enumerate(bodies))
    call = f'{{"hook":"patient-view","hookInstance":"1","context":{{"patientId":"p"}},"prefetch":{{{prefetch}}}}}'
    body_of_all = bodies[0] if len(bodies) == 1 else f'{{"resourceType":"Bundle","entry":[{_as_entries(bodies)}]}}'
    service = Service()
    sent = (("/v1/assessments", body_of_all), ("/cds-services/sepsis-risk", call))
    return [service.request("POST", path, content=body) for path, body in sent]


def _as_entries(bodies):
    return ",".join(f'{{"resource":{it}}}' for it in bodies)


@pytest.mark.parametrize("write", [nested, lambda depth: nested(depth, BAD), containing])
def test_nesting_up_to_the_limit_is_read(write):
    rest, _ = by_rest_and_hook(write(MAX_NESTING))
    assert rest.json()["state"] == "septic-shock"


@pytest.mark.parametrize("depth", [MAX_NESTING + 1, 200, 50_000])
@pytest.mark.parametrize("write", [nested, lambda depth: nested(depth, BAD), containing])
def test_deeper_nesting_is_refused(write, depth):
    rest, hook = by_rest_and_hook(write(depth))
    assert (rest.status_code, hook.status_code in (400, 413)) == (400, True)
    assert f"nested deeper than the limit of {MAX_NESTING}" in rest.json()["detail"]


def test_the_slow_path_stops_at_the_limit_however_deep_the_rest_goes(monkeypatch):
    parsed = []
    real = decoding._SlowDecoder._bundle
    monkeypatch.setattr(decoding._SlowDecoder, "_bundle", lambda *given: parsed.append(1) or real(*given))
    with pytest.raises(LimitError, match="nested deeper"):
        decoding.decode(nested(100, BAD).encode())
    assert len(parsed) == MAX_NESTING + 1


@pytest.mark.parametrize(
    "bodies",
    [
        lambda: [entries(MAX_ENTRIES + 1)],
        lambda: [entries(MAX_ENTRIES + 1, "7")],
        lambda: [entries(MAX_ENTRIES // 2 + 1)] * 2,
    ],
)
def test_too_many_entries_are_refused(bodies):
    responses = by_rest_and_hook(*bodies())
    assert [(it.status_code, "limit of 1,000,000" in it.json()["detail"]) for it in responses] == [
        (400, True),
        (413, True),
    ]


def test_too_many_values_are_refused_unparsed(monkeypatch):
    monkeypatch.setattr(body_limits, "MOST_VALUES", 1000)
    monkeypatch.setattr(body_limits, "SMALL", 0)
    assert [it.status_code for it in by_rest_and_hook(entries(2000))] == [413, 413]
    assert all(it.status_code != 413 for it in by_rest_and_hook(entries(900)))


def test_a_servers_response_past_a_limit_is_a_gap_and_is_not_asked_for_again(monkeypatch):
    monkeypatch.setattr(client, "MAX_ENTRIES", 500)

    def fault(request):
        if "Procedure" in request.url.path:
            return httpx.Response(200, content=nested(MAX_NESTING + 1))
        if "Specimen" in request.url.path:
            return searchset([None] * 100, next=f"Specimen?page={len(ehr.requests)}")
        return None

    ehr = FaultyEhr(Story().well().resources, fault)
    found = Service(ehr).get("/v1/patients/p/assessment")
    procedures, specimens = found["cannot_assess"]
    assert (found["state"], "nested deeper" in procedures, "limit of 500" in specimens) == ("cannot-assess", True, True)
    assert (len(ehr.asked("Procedure")), len(ehr.asked("Specimen"))) == (1, 6)
