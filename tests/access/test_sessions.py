"""Signing out, several tabs in one browser, and what real providers put in their tokens."""

import httpx
import pytest

from tests.support.identity import Hospital
from tests.support.service import Service
from tests.support.sign_in import browser_at, launch
from tests.support.story import Story

PAGE = {"Accept": "text/html"}
TENANT = "8f0c6e2a-5b1d-4c7e-9a3f-2d4b6c8e0a1f"


@pytest.fixture
def hospital():
    return Hospital(Story().in_shock().resources + Story(id="q").septic().resources)


def opened(browser, hospital, patient):
    return browser.sign_in(launch(hospital, patient)).headers["location"]


def statuses(browser, *pages):
    return [browser.request("GET", page, headers=PAGE).status_code for page in pages]


def test_a_launch_by_someone_else_ends_the_last_users_tabs(hospital):
    browser = browser_at(hospital)
    first, second = opened(browser, hospital, "p"), opened(browser, hospital, "q")
    assert statuses(browser, first, second, first.replace("/p?", "/q?")) == [200, 200, 403]
    hospital.user = hospital.user | {"fhirUser": "Practitioner/2"}
    assert statuses(browser, opened(browser, hospital, "q"), first, second) == [200, 401, 401]


def test_a_tab_whose_launch_has_ended_does_not_pass_to_whoever_signed_in(hospital):
    browser = browser_at(hospital)
    browser.sign_in()
    refused = browser.request("GET", "/patients/p?tab=0123abcd&hours=24", headers=PAGE)
    assert refused.status_code == 401
    assert 'href="/login?next=%2Fpatients%2Fp%3Fhours%3D24"' in refused.text


def test_a_launched_user_is_named_from_their_own_resource(hospital):
    name = [{"given": ["Ada"], "family": "Okafor"}]
    hospital.ehr.resources.append({"resourceType": "Practitioner", "id": "1", "name": name})
    browser = browser_at(hospital)
    assert "Ada Okafor" in browser.request("GET", opened(browser, hospital, "p")).text


def test_signing_out_ends_every_tab_and_a_provider_with_no_logout_must_ask_again(hospital):
    browser = browser_at(hospital)
    assert "prompt" not in browser.request("GET", "/login").headers["location"]
    browser.sign_in()
    tab, cookies = opened(browser, hospital, "p"), httpx.Cookies(browser.http.cookies)
    assert browser.request("POST", "/logout").status_code == 200
    assert httpx.URL(browser.request("GET", "/login").headers["location"]).params["prompt"] == "login"
    browser.http.cookies = cookies
    assert statuses(browser, "/", tab) == [303, 401]


@pytest.mark.parametrize(("subject", "status"), [("u-1", 303), ("someone-else", 403)])
def test_roles_that_the_id_token_lacks_come_from_the_same_users_access_token(hospital, subject, status):
    hospital.access_claims = {"sub": subject, "realm_access": {"roles": ["clinician"]}}
    assert browser_at(hospital, oidc_roles_claim="realm_access.roles").sign_in().status_code == status


@pytest.mark.parametrize(
    ("issuer", "audience", "status"),
    [
        (f"https://sts.windows.net/{TENANT}/", "sepsis-api", 200),
        (f"https://sts.windows.net/{TENANT}/", "api://sepsis-api", 200),
        (f"https://sts.windows.net/{TENANT}/", "api://another", 401),
        ("https://sts.windows.net/another-tenant/", "sepsis-api", 401),
    ],
)
def test_entras_v1_access_tokens_are_accepted_for_the_same_tenant(hospital, issuer, audience, status):
    settings = hospital.settings() | {"oidc_issuer": f"{hospital.origin}/{TENANT}/v2.0"}
    token = hospital.bearer("clinician", iss=issuer, aud=audience)
    assert Service(hospital, no_auth=False, **settings).request("GET", "/v1/census", token=token).status_code == status
