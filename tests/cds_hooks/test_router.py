"""The three routes, against the rules of the CDS Hooks 2.0 specification."""

import asyncio
import codecs
import json
from datetime import UTC, datetime

import httpx
import pytest
from fastapi import FastAPI

from cds_hooks import BodyReader, Card, HookRequest, HookResponse, MissingDataError, Service, Source, json_response
from cds_hooks.errors import OverloadedError
from cds_hooks.router import Handler, router

CALL = {"hook": "patient-view", "hookInstance": "5b1f0c9e-6f0e-4a57-9d3b-0c1f6f2f7a11", "context": {"patientId": "p"}}
OVERRIDDEN = {"card": "c1", "outcome": "overridden", "outcomeTimestamp": "2027-01-02T05:00:00.52Z"}


def card(summary):
    return Card(summary=summary, indicator="info", source=Source(label="Test"))


class Recorder(Handler):
    """Keeps what it is sent, and answers with the name of its hook, or as `respond` does."""

    def __init__(self, hook="patient-view", respond=None, **fields):
        self.service = Service(hook=hook, id="advice", description="Advice", **fields)
        self.requests, self.feedback, self._respond = [], [], respond or (lambda: [card(hook)])

    async def cards(self, request, http):
        self.requests.append(request)
        return self._respond()

    async def take_feedback(self, batch):
        self.feedback += batch

    def fallback_response(self):
        return json_response(HookResponse(cards=[card("overloaded")]))


def send(handlers, method, path, bodies=None, **options):
    api = FastAPI()
    api.include_router(router(handlers, bodies=bodies or BodyReader(10_000), wait_for_memory=1))
    client = httpx.AsyncClient(transport=httpx.ASGITransport(api))
    return asyncio.run(client.request(method, f"http://localhost/cds-services{path}", **options))


def summaries(response):
    return [shown["summary"] for shown in response.raise_for_status().json()["cards"]]


def test_discovery_with_no_services_is_an_empty_array():
    assert send([], "GET", "").json() == {"services": []}


def test_discovery_uses_the_specifications_names_and_omits_what_is_unset():
    prefetch = {"patient": "Patient/{{context.patientId}}"}
    handlers = [Recorder(), Recorder("order-sign", title="Orders", prefetch=prefetch, usage_requirements="None")]
    shared = {"id": "advice", "description": "Advice"}
    assert send(handlers, "GET", "").json()["services"] == [
        shared | {"hook": "patient-view"},
        shared | {"hook": "order-sign", "title": "Orders", "prefetch": prefetch, "usageRequirements": "None"},
    ]


@pytest.mark.parametrize("hook", ["patient-view", "order-sign"])
def test_one_id_may_serve_several_hooks(hook):
    handlers = [Recorder(), Recorder("order-sign")]
    assert summaries(send(handlers, "POST", "/advice", json=CALL | {"hook": hook})) == [hook]


def test_a_hook_cannot_be_registered_twice_under_one_id():
    with pytest.raises(ValueError, match="two handlers"):
        send([Recorder(), Recorder()], "GET", "")


def test_no_guidance_is_a_200_with_an_empty_array():
    response = send([Recorder(respond=list)], "POST", "/advice", json=CALL)
    assert (response.status_code, response.headers["content-type"]) == (200, "application/json")
    assert response.json() == {"cards": []}


def test_data_that_cannot_be_had_is_a_412():
    def respond():
        raise MissingDataError("No Observations.")

    response = send([Recorder(respond=respond)], "POST", "/advice", json=CALL)
    assert (response.status_code, response.json()) == (412, {"detail": "No Observations."})


def test_a_call_with_every_optional_field_an_extension_and_a_byte_order_mark_is_read():
    grant = {"access_token": "secret", "token_type": "Bearer", "expires_in": 300, "scope": "user/*.r", "subject": "us"}
    body = CALL | {"fhirServer": "http://127.0.0.1:9", "fhirAuthorization": grant, "extension": {"org.example.a": 1}}
    body |= {"prefetch": {"patient": {"resourceType": "Patient"}, "none": None}}
    handler = Recorder()
    send([handler], "POST", "/advice", content=codecs.BOM_UTF8 + json.dumps(body).encode()).raise_for_status()
    (request,) = handler.requests
    assert (request.fhir_server, request.fhir_authorization.access_token) == ("http://127.0.0.1:9", "secret")
    assert {key: json.loads(bytes(value)) for key, value in request.prefetch.items()} == body["prefetch"]
    assert "secret" not in repr(request)


@pytest.mark.parametrize("field", CALL)
def test_a_call_without_a_required_field_is_a_400_that_names_it(field):
    response = send([Recorder()], "POST", "/advice", json={name: CALL[name] for name in CALL if name != field})
    assert (response.status_code, f"`{field}`" in response.json()["detail"]) == (400, True)


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/other", CALL, 404),
        ("/other/feedback", {"feedback": [OVERRIDDEN]}, 404),
        ("/advice", CALL | {"hook": "order-select"}, 400),
        ("/advice", CALL | {"fhirAuthorization": {"access_token": "two\nlines"}}, 400),
        ("/advice", CALL | {"extension": {"padding": " " * 10_000}}, 413),
        ("/advice/feedback", {"feedback": [OVERRIDDEN | {"outcome": "ignored"}]}, 400),
        ("/advice/feedback", {"feedback": [OVERRIDDEN | {"outcomeTimestamp": "2027-01-02T05:00:00"}]}, 400),
    ],
)
def test_a_refused_request_never_reaches_the_handler(path, body, status):
    handler = Recorder()
    assert send([handler], "POST", path, json=body).status_code == status
    assert (handler.requests, handler.feedback) == ([], [])


def test_a_call_arrives_as_the_handlers_own_type_only_if_it_fits():
    class Counted(HookRequest, frozen=True, kw_only=True):
        prefetch: dict[str, int] | None = None

    first, second = Recorder(), Recorder("order-sign")
    first.request_type = Counted
    for value in (1, "one"):
        send([first, second], "POST", "/advice", json=CALL | {"hook": "order-sign", "prefetch": {"count": value}})
    assert list(map(type, second.requests)) == [Counted, HookRequest]


def test_a_call_that_finds_no_memory_gets_the_fallback_response():
    class Full(BodyReader):
        def read(self, *_):
            raise OverloadedError("Busy.")

    handlers = [Recorder(), Recorder("order-sign")]
    assert summaries(send(handlers, "POST", "/advice", bodies=Full(1), json=CALL)) == ["overloaded"]


def test_feedback_may_cover_several_cards():
    handler, accepted = Recorder(), {"card": "c2", "outcome": "accepted", "acceptedSuggestions": [{"id": "s1"}]}
    response = send([handler], "POST", "/advice/feedback", json={"feedback": [OVERRIDDEN, OVERRIDDEN | accepted]})
    first, second = handler.feedback
    assert (response.status_code, first.reason.reason, second.accepted_suggestions[0].id) == (200, None, "s1")
    assert first.outcome_timestamp == datetime(2027, 1, 2, 5, 0, 0, 520_000, UTC)


@pytest.mark.parametrize(
    "spell",
    [
        lambda reason: {"overrideReason": reason},
        lambda reason: {"overrideReasons": reason},
        lambda reason: {"overrideReasons": [reason]},
    ],
    ids=["the specification's", "Epic's", "as an array"],
)
def test_an_overrides_reason_is_read_in_each_spelling(spell):
    handler, reason = Recorder(), {"reason": {"code": "other-cause", "system": "urn:test"}, "userComment": "Bleeding"}
    send([handler], "POST", "/advice/feedback", json={"feedback": [OVERRIDDEN | spell(reason)]})
    (feedback,) = handler.feedback
    assert (feedback.reason.reason.code, feedback.reason.user_comment) == ("other-cause", "Bleeding")
