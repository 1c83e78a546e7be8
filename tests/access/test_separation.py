"""Nobody gets a patient whom their EHR would not give them, and two EHRs' patients stay two."""

import pytest

from app.access.keys import key_hash
from tests.support.identity import Hospital
from tests.support.service import Service
from tests.support.story import Story, bundle

HOOK = "http://localhost/cds-services/sepsis-risk"
SHOCK, WELL = ({"all": bundle(it.resources)} for it in (Story().in_shock(), Story().well()))


@pytest.mark.parametrize("prefetch", [{}, {"observations": None, "patient": Story().resources[0]}])
def test_a_token_that_cannot_read_the_patient_learns_nothing_from_the_store(prefetch):
    hospital = Hospital(Story().in_shock().resources)
    service = Service(hospital, fhir_token=hospital.access_token())

    def cards(may_read):
        proof = {"access_token": hospital.access_token([may_read])}
        return service.headlines(fhirServer=hospital.fhir_url, fhirAuthorization=proof, prefetch=prefetch)

    of_a_stranger = cards("q")
    service.request("PUT", "/v1/census", json={"patients": ["p"]})
    (alert,) = service.poll().alerts()
    assert cards("p")[0][0] == "critical"
    service.request("POST", f"/v1/alerts/{alert['id']}/override", json={"reason": "comfort-care"})
    assert "omfort" in cards("p")[0][1]
    assert cards("q") == of_a_stranger
    assert "cannot be assessed" in of_a_stranger[0][1]


@pytest.mark.usefixtures("each_database")
def test_two_ehrs_with_one_patient_id():
    hospital = Hospital()
    servers = {name: f"{hospital.origin}/{name}/" for name in "ab"}
    clients = [{"issuer": it, "jwks_urls": [f"{hospital.origin}/keys"], "fhir_urls": [servers[it]]} for it in "ab"]
    service = Service(hospital, no_auth=False, **hospital.settings() | {"cds_clients": clients})

    def hook(issuer, server, prefetch=SHOCK):
        return service.hook(token=hospital.client_token(HOOK, iss=issuer), fhirServer=server, prefetch=prefetch)

    def get(path):
        return service.request("GET", path, token=hospital.bearer("clinician"))

    assert hook("a", servers["a"]).json()["cards"][0]["indicator"] == "critical"
    assert hook("b", servers["b"], WELL).json()["cards"] == []
    assert [hook("b", it, {}).status_code for it in (servers["a"], hospital.fhir_url)] == [403, 403]
    assert (
        hook("b", servers["b"], {"all": bundle(Story().septic().resources)}).json()["cards"][0]["indicator"]
        != "critical"
    )
    assert [get(it).status_code for it in ("/v1/patients/p/history", "/v1/alerts?patient=p")] == [409, 409]
    for name, topic in (("a", "septicshock"), ("b", "sepsis")):
        assert [it["topic"] for it in get(f"/v1/alerts?patient=p&source={servers[name]}").json()["alerts"]] == [topic]
        assert {it["source"] for it in get(f"/v1/patients/p/history?source={servers[name]}").json()["history"]} == {
            servers[name]
        }


@pytest.mark.parametrize(("other_servers", "patients"), [([], 1), (["https://other.example.org"], 4)])
def test_callers_that_name_no_server_have_their_own_patients_unless_they_can_mean_only_ours(other_servers, patients):
    hospital = Hospital()
    settings = hospital.settings() | {"api_keys": list(map(key_hash, "ab")), "fhir_origins": other_servers}
    service = Service(hospital, no_auth=False, **settings)
    for token in ("a", "b", "b", *(hospital.client_token(HOOK, tenant=it) for it in "122")):
        service.hook(token=token, prefetch=SHOCK).raise_for_status()
    assert len(service.request("GET", "/v1/alerts", token="a").json()["alerts"]) == patients
