"""Signing in with OpenID Connect, and launching from an EHR with SMART."""

import httpx
import pytest
from sqlalchemy import text

from tests.support.identity import Hospital
from tests.support.service import Service
from tests.support.sign_in import Browser, browser_at, launch
from tests.support.story import Story


@pytest.fixture
def hospital():
    return Hospital(Story().in_shock().resources + Story(id="q").septic().resources)


def beds(browser):
    return [it["patient_id"] for it in browser.request("GET", "/v1/census").raise_for_status().json()["patients"]]


@pytest.mark.usefixtures("each_database")
def test_a_person_is_sent_to_sign_in_comes_back_to_their_page_and_signs_out(hospital):
    browser = browser_at(hospital)
    login = browser.request("GET", "/v1/census?a=b%20c", headers={"Accept": "text/html"}).headers["location"]
    assert browser.sign_in(login).headers["location"] == "/v1/census?a=b%20c"
    assert beds(browser) == ["p", "q"]
    assert browser.request("GET", "/v1/audit").status_code == 403

    on_another_replica = Browser(Service(hospital, no_auth=False, **hospital.settings()), hospital)
    on_another_replica.http.cookies = browser.http.cookies
    assert beds(on_another_replica) == ["p", "q"]
    browser.request("POST", "/logout")
    assert on_another_replica.request("GET", "/v1/census").status_code == 401


@pytest.mark.parametrize("next", ["//elsewhere.example", "/\\elsewhere.example", "https://elsewhere.example", "/%09/x"])
def test_signing_in_never_ends_on_another_site(hospital, next):
    assert browser_at(hospital).sign_in(f"/login?next={next}").headers["location"] == "/"


@pytest.mark.parametrize("claims", [{"roles": ["porter"]}, {"nonce": "another"}, {"aud": "another"}, {"exp": 1}])
def test_an_invalid_identity_gets_no_session(hospital, claims):
    browser = browser_at(hospital)
    hospital.user = hospital.user | claims
    assert browser.sign_in().status_code == 403
    assert browser.request("GET", "/v1/census").status_code == 401


def test_a_sign_in_is_finished_once_and_only_by_the_browser_that_began_it(hospital):
    browser = browser_at(hospital)
    callback = browser.callback()
    assert Browser(browser.service, hospital).request("GET", callback).status_code == 403
    assert [browser.request("GET", callback).status_code for _ in range(2)] == [303, 403]


@pytest.mark.parametrize("discovery", [{}, {"issuer": None}], ids=["SMART 2", "no issuer"])
def test_a_launch_from_one_chart_opens_that_patient_and_no_other(hospital, discovery):
    browser = browser_at(hospital)
    hospital.discovery = discovery
    alerts = browser.service.request("GET", "/v1/alerts", token=hospital.bearer("clinician")).json()["alerts"]
    alert = {it["patient_id"]: it["id"] for it in alerts}
    assert browser.sign_in(launch(hospital)).headers["location"].startswith("/patients/p?source=")

    assert beds(browser) == ["p"]
    assert [it["patient_id"] for it in browser.request("GET", "/v1/alerts").json()["alerts"]] == ["p"]
    assert browser.request("GET", "/v1/alerts?patient=q").json() == {"alerts": []}
    assert browser.request("GET", "/v1/patients/q/history").json() == {"history": []}
    for id, status in (("p", 200), ("q", 403)):
        hook = {
            "hook": "patient-view",
            "hookInstance": "1",
            "context": {"patientId": id},
            "fhirServer": hospital.fhir_url,
        }
        assert browser.request("POST", "/cds-services/sepsis-risk", json=hook).status_code == status
        for path in (f"/v1/patients/{id}/assessment", f"/v1/patients/{id}/timeline", f"/v1/alerts/{alert[id]}"):
            assert browser.request("GET", path).status_code == status
        for answer in ("acknowledge", "snooze", "reopen"):
            assert browser.request("POST", f"/v1/alerts/{alert[id]}/{answer}").status_code == status


def test_a_launch_needs_a_known_ehr_a_clinician_and_a_patient_whom_they_may_read(hospital):
    browser = browser_at(hospital)
    assert browser.request("GET", "/launch?iss=http://127.0.0.1:8/fhir&launch=p").status_code == 403
    assert browser.sign_in(launch(hospital, "nobody")).status_code == 403
    hospital.fault = lambda request: httpx.Response(403) if request.url.path == "/fhir/Patient/q" else None
    assert browser.sign_in(launch(hospital, "q")).status_code == 403
    hospital.user = hospital.user | {"fhirUser": "Patient/p"}
    assert browser.sign_in(launch(hospital)).status_code == 403
    assert browser.request("GET", "/v1/census").status_code == 401


def test_a_session_ends_with_the_token_that_began_it_and_no_secret_is_stored(hospital):
    browser = browser_at(hospital)
    browser.sign_in(launch(hospital))
    stored = b"".join(it.read_bytes() for it in browser.service.site.settings.home.iterdir())
    assert not any(it.encode() in stored for it in (*hospital.readable, *browser.http.cookies.values()))
    assert beds(browser) == ["p"]
    with browser.service.site.database.transaction() as connection:
        connection.execute(text(f"UPDATE sessions SET expires_at = expires_at - {hospital.token_life}"))
    assert browser.request("GET", "/v1/census").status_code == 401


def test_another_site_cannot_use_the_session(hospital):
    browser = browser_at(hospital)
    browser.sign_in()
    path = f"/v1/alerts/{browser.request('GET', '/v1/alerts').json()['alerts'][0]['id']}/acknowledge"
    origins = ("https://elsewhere.example", "null", "http://localhost:81", "http://localhost")
    assert [browser.request("POST", path, headers={"Origin": it}).status_code for it in origins] == [403, 403, 403, 200]


@pytest.mark.parametrize(
    ("framers", "same_site", "policy"),
    [([], "SameSite=Lax", "'none'"), (["https://ehr.example"], "SameSite=None; Partitioned", "https://ehr.example")],
)
def test_the_cookie_and_who_may_frame_us(hospital, framers, same_site, policy):
    answer = browser_at(hospital, "https://cds.example", frame_ancestors=framers).sign_in()
    cookie = answer.headers.get_list("set-cookie")[0]
    assert cookie.startswith("__Host-")
    assert cookie.endswith(f"; Path=/; HttpOnly; {same_site}; Secure")
    assert answer.headers["content-security-policy"] == f"frame-ancestors {policy}"


def test_a_card_links_to_the_sign_in_that_is_set_up(hospital):
    def links(**settings):
        service = browser_at(hospital, **settings).service
        (card,) = service.hook(fhirServer=hospital.fhir_url, token=hospital.bearer("clinician")).json()["cards"]
        return [(it["type"], it["url"].partition("?")[0]) for it in card.get("links", [])]

    assert links() == [("smart", "http://localhost/launch")]
    assert links(smart_client_id=None) == [("absolute", "http://localhost/patients/p")]
    assert links(smart_client_id=None, oidc_client_id=None) == []
