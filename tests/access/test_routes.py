"""Every route, against every kind of caller."""

import re

import pytest
from fastapi.routing import iter_route_contexts

from app.access.keys import key_hash, new_key
from app.settings import ROLES
from tests.support.identity import Hospital
from tests.support.service import Service

OPEN = ("/health", "/ready", "/.well-known/jwks.json", "/static/{name}", "/login", "/launch", "/callback", "/logout")
# The first that fits. A route that none fits fails the test.
ROLES_BY_ROUTE = {
    r"GET /openapi.json": ROLES,
    r"GET /alerts/.*": ROLES,  # these two for a fault of the service; a patient's alert needs a clinician
    r"POST /alerts/.*": ("clinician", "admin"),
    r"GET /reports|GET /reports/.*/report.html": ("admin", "monitoring"),
    r"GET /reports/.*": ("clinician",),  # the files that hold patient data
    r"POST /(reports|jobs)/.*": ("admin",),
    r"GET /(v1/)?models.*|GET /metrics|GET /v1/monitoring": ("admin", "monitoring"),
    r"POST /(v1/)?models/.*|GET /v1/audit|PUT /v1/census|DELETE /v1/patients/.*": ("admin",),
    r"\w+ /(cds-services|(v1/)?(patients|alerts)|v1/assessments|v1/census).*|GET /": ("clinician",),
}


def routes_of(service):
    found = [(method, it.path) for it in iter_route_contexts(service.api.routes) for method in it.methods - {"HEAD"}]
    assert len(found) > 30
    return [(method, path, re.sub(r"\{.*?\}", "x", path)) for method, path in found]


def test_nothing_but_health_keys_static_files_and_signing_in_answers_without_credentials():
    key, hospital = new_key(), Hospital()
    service = Service(hospital, no_auth=False, api_keys=[key_hash(key)], **hospital.settings())
    invalid = ({}, {"Authorization": "Bearer "}, {"X-API-Key": key_hash(key)}, {"Authorization": f"Bearer {new_key()}"})
    for method, path, url in routes_of(service):
        for offered in (*invalid, {"Cookie": "sepsis-cds-session=guessed"}):
            assert (service.request(method, url, headers=offered).status_code == 401) is (path not in OPEN), path
        if path not in OPEN:
            as_a_browser = service.request(method, url, headers={"Accept": "text/html"})
            assert as_a_browser.status_code == 401 or as_a_browser.headers["location"].startswith("/login?")
            assert service.request(method, url, headers={"X-API-Key": key}).status_code not in (401, 403), path


@pytest.mark.parametrize("role", [*ROLES, None])
def test_each_role_gets_its_routes_and_no_other(role):
    key, hospital = new_key(), Hospital()
    service = Service(
        hospital, no_auth=False, api_keys=[f"{key_hash(key)}:{role}"] if role else [], **hospital.settings()
    )
    for method, path, url in routes_of(service):
        if path not in OPEN:
            allowed = next(
                roles for routes, roles in ROLES_BY_ROUTE.items() if re.fullmatch(routes, f"{method} {path}")
            )
            for token in [hospital.bearer(role), key] if role else [hospital.bearer(role)]:
                status = service.request(method, url, token=token).status_code
                assert status != 401
                assert (status != 403) is (role in allowed), (method, path)


def test_a_cds_client_gets_the_hooks_and_nothing_else():
    hospital = Hospital()
    service = Service(hospital, no_auth=False, **hospital.settings())
    for method, path, url in routes_of(service):
        if path not in OPEN:
            status = service.request(method, url, token=hospital.client_token(f"http://localhost{url}")).status_code
            assert (status not in (401, 403)) is path.startswith("/cds-services"), path


def test_with_nothing_set_nobody_gets_in():
    assert Service(no_auth=False).request("GET", "/cds-services", headers={"X-API-Key": ""}).status_code == 401
    assert Service(no_auth=False).request("GET", "/", headers={"Accept": "text/html"}).status_code == 401


def test_no_auth_is_for_loopback_callers_loopback_names_and_our_own_pages():
    service = Service()
    assert service.request("GET", "/cds-services").headers["cache-control"] == "no-store"
    assert service.request("GET", "/cds-services", client="elsewhere").status_code == 401
    assert service.request("GET", "/cds-services", headers={"Host": "rebound.example"}).status_code == 401
    for origin, status in (("https://elsewhere.example", 403), ("http://localhost", 404)):
        assert service.request("POST", "/v1/alerts/x/reopen", headers={"Origin": origin}).status_code == status


@pytest.mark.parametrize(
    ("origins", "allowed"), [([], False), (["https://b.example"], False), (["https://A.example/"], True)]
)
def test_cors_is_closed_unless_configured(origins, allowed):
    service, origin = Service(no_auth=False, cors_origins=origins), {"Origin": "https://a.example"}
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    for answer in (
        service.request("OPTIONS", "/cds-services/sepsis-risk", headers=origin | asking),
        service.request("GET", "/health", headers=origin),
    ):
        assert answer.headers.get("access-control-allow-origin") == ("https://a.example" if allowed else None)
        assert "access-control-allow-credentials" not in answer.headers


def test_one_caller_over_the_rate_is_told_when_to_return_and_holds_up_nobody():
    greedy, other = new_key(), new_key()
    service = Service(no_auth=False, api_keys=[key_hash(greedy), key_hash(other)], max_requests_per_second=0.001)
    first, second = (service.request("GET", "/cds-services", token=greedy) for _ in range(2))
    assert (first.status_code, second.status_code) == (200, 429)
    assert 0 < int(second.headers["retry-after"]) <= 1000
    assert service.request("GET", "/cds-services", token=other).status_code == 200
