"""The `patient-view` hook: its prefetch, what it fetches itself, and its refusals."""

import httpx
import pytest

from app.api.hooks.prefetch import KEYS
from tests.support.service import EHR, FaultyEhr, Service, searchset
from tests.support.story import Story, bundle

OUTCOME = {"resourceType": "OperationOutcome", "issue": [{"severity": "error", "code": "timeout"}]}


def prefetch(story, keys=KEYS):
    """Return the story as an EHR would prefetch it under these keys."""
    found = {key: [it for it in story.resources if it["resourceType"] == kind] for key, kind in keys.items()}
    return {key: resources[0] if keys[key] == "Patient" else searchset(resources) for key, resources in found.items()}


def indicators(service, **fields):
    return [indicator for indicator, _ in service.headlines(**fields)]


def values_in(node):
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return [node, *(it for child in children for it in values_in(child))]


def test_discovery_and_cards_have_no_null_or_empty_field():
    discovery = Service().request("GET", "/cds-services").json()
    services = {(service["id"], service["hook"]): service for service in discovery["services"]}
    service = services["sepsis-risk", "patient-view"]
    assert all("{{context.patientId}}" in query for query in service["prefetch"].values())
    cards = Service().hook(prefetch=prefetch(Story().in_shock())).json()
    assert cards["cards"][0].keys() >= {"uuid", "summary", "indicator", "detail", "source", "overrideReasons"}
    assert not [it for it in values_in([discovery, cards]) if it in (None, "", [], {})]


def test_a_full_prefetch_needs_no_request():
    ehr = FaultyEhr([])
    assert Service(ehr).hook(prefetch=prefetch(Story().well()), fhirServer=EHR).json() == {"cards": []}
    assert ehr.requests == []


def test_prefetch_is_read_by_content_whatever_its_keys():
    keys = {f"item{number}": kind for number, kind in enumerate(KEYS.values())}
    assert indicators(Service(), prefetch=prefetch(Story().in_shock(), keys)) == ["critical"]
    assert indicators(Service(), prefetch=prefetch(Story().well(), keys)) == []
    assert indicators(Service(), prefetch={"all": bundle(Story().well().resources)}) == []


@pytest.mark.parametrize(
    ("procedures", "is_incomplete"),
    [(None, False), (searchset([]), False), (OUTCOME, True), (searchset([], next=f"{EHR}/Procedure?page=2"), True)],
    ids=["null", "empty", "failed", "first page"],
)
def test_a_prefetched_type_that_we_do_not_read_changes_nothing(procedures, is_incomplete):
    """Such a call cannot be parsed in one pass, and is parsed value by value."""

    def card_text(**more):
        given = prefetch(Story().septic()) | {"procedures": procedures} | more
        (card,) = Service().hook(prefetch=given).json()["cards"]
        return f"{card['summary']} {card['detail']}"

    plain = card_text()
    assert card_text(user={"resourceType": "Practitioner", "id": "1"}) == plain
    assert ("the EHR" in plain) == is_incomplete


def test_null_is_no_data_and_is_not_fetched():
    ehr = FaultyEhr(Story().in_shock().resources)
    given = prefetch(Story().well()) | {"medicationAdministrations": None, "serviceRequests": None}
    assert indicators(Service(ehr), prefetch=given, fhirServer=EHR) == []
    assert ehr.requests == []


@pytest.mark.parametrize("value", [..., OUTCOME, "nonsense"])
def test_what_is_absent_or_failed_is_fetched_with_the_callers_token(value):
    story = Story().in_shock()
    given = prefetch(story) | {"medicationAdministrations": value}
    ehr = FaultyEhr(story.resources)
    fields = {"fhirServer": EHR, "fhirAuthorization": {"access_token": "theirs", "token_type": "Bearer"}}
    given = {key: it for key, it in given.items() if it is not ...}
    assert indicators(Service(ehr, fhir_token="ours"), prefetch=given, **fields) == ["critical"]
    assert {(it.url.path, it.headers["authorization"]) for it in ehr.requests} == {
        ("/fhir/MedicationAdministration", "Bearer theirs")
    }


def test_a_search_narrower_than_ours_is_not_taken_for_the_whole():
    story = Story().well().measure(lactate=6)
    vitals = searchset(Story().vitals().resources[2:], self=f"{EHR}/Observation?patient=p&category=vital-signs")
    assert indicators(Service(FaultyEhr(story.resources)), prefetch={"v": vitals}, fhirServer=EHR) == ["warning"]


def test_a_prefetched_first_page_is_not_taken_for_the_whole_search():
    story = Story().well().measure(lactate=6)
    given = prefetch(story) | {"observations": searchset(story.resources[2:-1], next=f"{EHR}?page=2")}
    ehr = FaultyEhr([], lambda request: searchset(story.resources[-1:]))
    assert Service(ehr).headlines(prefetch=given, fhirServer=EHR)[0][1].startswith("Hypoperfusion")
    assert Service().headlines(prefetch=given) == [
        ("warning", "Sepsis cannot be assessed: the EHR sent only part of the chart")
    ]


def test_what_cannot_be_had_is_named_on_the_card():
    given = prefetch(Story().well(), {"patient": "Patient", "observations": "Observation"})
    ((indicator, summary),) = Service().headlines(prefetch=given)
    assert (indicator, "did not send admissions, medications given" in summary) == ("warning", True)


@pytest.mark.parametrize(
    "fields", [{}, {"prefetch": {"observations": OUTCOME}}, {"fhirServer": "http://127.0.0.1:10/fhir"}]
)
def test_412_when_the_data_is_neither_prefetched_nor_fetchable(fields):
    ehr = FaultyEhr(Story().well().resources)
    assert Service(ehr).hook(**fields).status_code == 412
    assert ehr.requests == []


def test_412_for_a_patient_the_server_does_not_have():
    assert Service(FaultyEhr([])).hook(fhirServer=EHR).status_code == 412


def test_our_token_goes_to_our_server_only():
    ehr, other = FaultyEhr(Story().well().resources), "http://127.0.0.1:10/fhir"
    service = Service(ehr, fhir_token="ours", fhir_origins=[other])
    service.hook(fhirServer=EHR)
    service.hook(fhirServer=other)
    assert {(it.url.port, it.headers.get("authorization")) for it in ehr.requests} == {(9, "Bearer ours"), (10, None)}


def test_a_crash_is_never_a_200_with_no_cards_and_its_message_is_not_logged(monkeypatch, logged):
    def crash(*_):
        raise ValueError("lactate 4.6 of patient 12345")

    monkeypatch.setattr("app.api.hooks.patient_view.assess", crash)
    monkeypatch.setattr("app.api.assessments.assess", crash)
    ((indicator, summary),) = Service().headlines(prefetch=prefetch(Story().well()))
    assert (indicator, summary.startswith("Sepsis cannot be assessed")) == ("warning", True)
    assert Service().request("POST", "/v1/assessments", json=bundle(Story().well().resources)).status_code == 500
    logged = logged.getvalue()
    assert "ValueError" in logged
    assert "12345" not in logged


def test_a_server_that_is_down_gives_a_card_that_says_so():
    def down(request):
        raise httpx.ConnectError("refused")

    ((indicator, summary),) = Service(FaultyEhr([], down)).headlines(fhirServer=EHR)
    assert (indicator, "could not be reached" in summary) == ("warning", True)


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("other", b"{}", 404),
        ("sepsis-risk", b"{", 400),
        ("sepsis-risk", b"\xff", 400),
        ("sepsis-risk", b'{"hook": "order-sign", "hookInstance": "1", "context": {"patientId": "p"}}', 400),
        ("sepsis-risk", b'{"hook": "patient-view", "hookInstance": "1", "context": {}}', 400),
        ("sepsis-risk", b'{"x": ' + b"[" * 99_000, 400),
        ("sepsis-risk", b" " * 100_001, 413),
    ],
    ids=range(7),
)
def test_refusals(path, body, status):
    response = Service(max_body_bytes=100_000).request("POST", f"/cds-services/{path}", content=body)
    assert (response.status_code, bool(response.json()["detail"])) == (status, True)
