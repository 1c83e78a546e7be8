"""Whom we call, and with which token."""

import json

import httpx
import pytest

from app.settings import load_settings
from app.sources.fhir.client import backend
from tests.support.command import run
from tests.support.identity import Hospital, serving
from tests.support.service import Service, searchset
from tests.support.story import NOW, Story


def registered(algorithm="ES384"):
    hospital = Hospital(Story().in_shock().resources)
    hospital.client_keys = json.loads(run("new-keypair", "--algorithm", algorithm).out)
    return hospital


def state(service):
    answer = service.request("GET", "/v1/patients/p/assessment").json()
    return answer.get("state") or answer["detail"]


@pytest.mark.parametrize("algorithm", ["RS384", "ES384"])
def test_backend_services_with_one_token_for_many_requests(algorithm):
    hospital = registered(algorithm)
    service = Service(hospital, fhir_client_id="backend")
    assert service.get("/.well-known/jwks.json") == hospital.client_keys
    assert "d" not in hospital.client_keys["keys"][0]
    service.request("PUT", "/v1/census", json={"patients": ["p"]})
    assert (state(service), service.poll().alerts()[0]["topic"]) == ("septic-shock", "septicshock")
    (asked,) = hospital.asked("/token")
    assert b"system%2FMedication.read" in asked.content


def test_a_profile_beside_the_settings_file_decides_the_scopes(tmp_path):
    (tmp_path / "ours.toml").write_text('extends = "oracle"')
    (tmp_path / "settings.toml").write_text('fhir_profile = "ours.toml"')
    hospital = registered()
    state(
        Service(hospital, fhir_client_id="backend", fhir_profile=load_settings(tmp_path / "settings.toml").fhir_profile)
    )
    assert b"system%2FMedication.read" not in hospital.asked("/token")[0].content


def test_an_app_that_is_not_registered_for_the_extra_types_still_gets_a_token():
    hospital = registered()
    refusal = httpx.Response(400, json={"error": "invalid_scope"})
    hospital.fault = lambda request: refusal if b"DiagnosticReport.read" in request.content else None
    assert state(Service(hospital, fhir_client_id="backend")) == "septic-shock"
    assert len(hospital.asked("/token")) == 3


@pytest.mark.parametrize("options", [[], ["--group", "icu"]])
def test_the_group_scope_is_asked_for_only_to_read_a_group(monkeypatch, tmp_path, options):
    with registered().serving() as hospital:
        monkeypatch.setenv("SEPSIS_CDS_FHIR_URL", hospital.fhir_url)
        monkeypatch.setenv("SEPSIS_CDS_FHIR_CLIENT_ID", "backend")
        run("export", hospital.fhir_url, "--by-search", "--out", tmp_path / "out", *options)
    assert (b"system%2FGroup.read" in hospital.asked("/token")[0].content) == bool(options)


def test_a_token_is_renewed_before_it_ends_and_when_it_is_revoked(monkeypatch):
    hospital = registered()
    service = Service(hospital, fhir_client_id="backend")
    assert state(service) == "septic-shock"
    hospital.readable.clear()
    monkeypatch.setattr(backend, "RENEW_AT", 0)  # from here on each token is due at once, and still good
    assert state(service) == "septic-shock"
    assert len(hospital.readable) > 1
    hospital.fault = lambda request: httpx.Response(503) if request.url.path == "/token" else None
    assert state(service) == "septic-shock"


def test_a_server_that_does_not_know_us_is_named_as_the_cause_and_not_pestered():
    hospital = registered()
    service = Service(hospital, fhir_client_id="unregistered")
    assert all("invalid_client" in state(service) for _ in range(3))
    assert (len(hospital.asked("/token")), hospital.ehr.requests) == (1, [])
    assert "cannot be assessed" in service.headlines(fhirServer=hospital.fhir_url)[0][1]


def test_the_commands_use_backend_services_too(monkeypatch):
    with registered().serving() as hospital:
        monkeypatch.setenv("SEPSIS_CDS_FHIR_URL", hospital.fhir_url)
        monkeypatch.setenv("SEPSIS_CDS_FHIR_CLIENT_ID", "backend")
        found = run("assess", hospital.fhir_url, "--patient", "p", "--at", NOW.isoformat(), "--json")
    assert json.loads(found.out)["state"] == "septic-shock"


def test_the_private_key_is_its_owners_alone_and_never_overwritten(tmp_path):
    file = tmp_path / "key.pem"
    assert run("new-keypair", "--out", file, "--algorithm", "es384").status == 0
    made = file.read_bytes()
    assert "exists" in run("new-keypair", "--out", file, "--algorithm", "es384").err
    assert (file.read_bytes(), file.stat().st_mode & 0o077) == (made, 0)


def test_no_request_leaves_for_an_origin_that_is_not_configured():
    """Over real sockets. Each lure is offered twice: the second time its origin is configured, and some are taken."""
    reached = []

    def elsewhere(request):
        reached.append(request)
        return httpx.Response(404)

    with registered().serving() as hospital, serving(elsewhere) as other:
        dose = next(it for it in hospital.ehr.resources if it["resourceType"] == "MedicationAdministration")
        far = {
            "id": "far",
            "medicationReference": {"reference": f"{other}/Medication/1"},
            "request": {"reference": f"{other}/MedicationRequest/1"},
        }
        hospital.ehr.resources.append({name: it for name, it in dose.items() if "medication" not in name} | far)
        redirect, next_page = (
            httpx.Response(307, headers={"Location": f"{other}/x"}),
            searchset([], next=f"{other}/page"),
        )

        def lured(**settings):
            for part, answer in (
                (None, None),
                ("Observation", httpx.Response(200, json=next_page)),
                ("Observation", redirect),
                ("/keys", redirect),
                ("/token", redirect),
                ("-configuration", redirect),
                ("discovery", None),
            ):
                hospital.fault = lambda it, part=part, answer=answer: answer if part and part in it.url.path else None
                hospital.discovery = (
                    dict.fromkeys(("token_endpoint", "jwks_uri"), f"{other}/x") if part == "discovery" else {}
                )
                service = Service(no_auth=False, fhir_client_id="backend", **hospital.settings() | settings)
                nurse = hospital.bearer("clinician")
                service.request("GET", "/v1/patients/p/assessment", token=nurse)
                service.request("GET", f"/launch?iss={other}&launch=p")
                for header in ({}, {"jku": f"{other}/keys"}):
                    for server in (hospital.fhir_url, other):
                        token = hospital.client_token("http://localhost/cds-services/sepsis-risk", header=header)
                        service.hook(token=token, fhirServer=server, prefetch={"procedures": next_page})
                Service.close_all()

        lured()
        assert reached == []
        assert hospital.asked("/Observation") + hospital.asked("/Observation/_search")
        lured(fhir_origins=[other])
        assert reached
        assert not any("authorization" in it.headers or b"assertion" in it.content for it in reached)
