import hmac
import json
import time

import httpx
import jwt
import pytest
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from jwt.utils import base64url_encode

from app.errors import ConfigurationError
from app.settings import load_settings
from cds_hooks import key_sets
from tests.support.identity import Hospital, private_key
from tests.support.service import Service
from tests.support.story import Story, bundle

DISCOVERY, HOOK = "http://localhost/cds-services", "http://localhost/cds-services/sepsis-risk"


@pytest.fixture
def hospital(monkeypatch):
    monkeypatch.setattr(key_sets, "BETWEEN_FETCHES", 0)
    return Hospital(Story().in_shock().resources)


def service_of(hospital, **settings):
    return Service(hospital, no_auth=False, **hospital.settings() | settings)


def status(service, token, path="/cds-services"):
    return service.request("GET", path, token=token).status_code


def resigned(token, algorithm, sign):
    header = jwt.get_unverified_header(token) | {"alg": algorithm}
    signed = base64url_encode(json.dumps(header).encode()) + b"." + token.split(".")[1].encode()
    return (signed + b"." + base64url_encode(sign(signed))).decode()


def with_the_public_key_as_secret(signed):
    secret = private_key("es-1").public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    return hmac.digest(secret, signed, "sha384")


@pytest.mark.parametrize("kid", ["es-1", "rs-1"])
@pytest.mark.parametrize("audience", [DISCOVERY, ["another", DISCOVERY]])
def test_a_client_token_is_good_once(hospital, kid, audience):
    service, token = service_of(hospital), hospital.client_token(audience, kid, nbf=int(time.time()) - 300, sub="epic")
    assert [status(service, token), status(service, token)] == [200, 401]


@pytest.mark.usefixtures("each_database")
def test_a_replay_is_refused_by_another_replica_and_after_tidying(hospital):
    token, first = hospital.client_token(DISCOVERY), service_of(hospital)
    assert status(first, token) == 200
    first.scheduler.run_housekeeping()
    assert status(service_of(hospital), token) == 401


@pytest.mark.parametrize("kind", ["client", "openid"])
def test_invalid_tokens_are_refused_with_a_bare_401(hospital, kind):
    def token(kid="es-1", key=None, **claims):
        if kind == "client":
            return hospital.client_token(DISCOVERY, kid, key, **claims)
        return hospital.sign({"aud": "sepsis-api"} | hospital.user | claims, kid, key)

    head, body, signature = token().split(".")
    invalid = {
        "forged": token(key="es-forger"),
        "forged with another type of key": token(key="rs-1"),
        "unknown key": token("es-forger"),
        "altered": f"{head}.{token(sub='other').split('.')[1]}.{signature}",
        "unsigned": f"{head}.{body}.",
        "none": resigned(token(), "none", lambda signed: b""),
        "hmac": resigned(token(), "HS384", with_the_public_key_as_secret),
        "no algorithm": resigned(token(), ["ES384"], lambda signed: b""),
        "expired": token(exp=int(time.time()) - 1),
        "everlasting": token(exp=None),
        "infinite": token(exp=float("inf")),
        "early": token(nbf=int(time.time()) + 3600),
        "another route's": token(aud=HOOK),
        "an ID token": token(aud="pages"),
        "no audience": token(aud=None),
        "another issuer": token(iss="http://127.0.0.1:8"),
        "not a JWT": "a.b.c",
    }
    if kind == "client":
        invalid |= {name: token(**{name: None}) for name in ("jti", "iat")}
        invalid |= {"typ": token(header={"typ": "at+jwt"}), "long-lived": token(exp=int(time.time()) + 86400)}
        invalid |= {"jku": token(header={"jku": f"{hospital.origin}/keys?forged"})}
    service = service_of(hospital)
    answers = {name: service.request("GET", "/cds-services", token=it) for name, it in invalid.items()}
    assert {name: it.status_code for name, it in answers.items()} == dict.fromkeys(invalid, 401)
    assert len({it.text for it in answers.values()}) == 1
    assert status(service, token()) == 200
    assert not any(it.url.query for it in hospital.requests)


def test_keys_are_fetched_once_and_rotate(hospital, monkeypatch):
    service = service_of(hospital)

    def works(kid):
        return status(service, hospital.client_token(DISCOVERY, kid)) == 200

    assert [works("es-1"), works("rs-1"), len(hospital.asked("/keys"))] == [True, True, 1]
    hospital.kids = ["es-2", "rs-1"]
    assert [works("es-2"), works("es-1")] == [True, False]
    monkeypatch.setattr(key_sets, "KEPT_FOR", 0)
    hospital.kids = ["es-2"]
    assert not works("rs-1")
    hospital.fault = lambda request: httpx.Response(503)
    hospital.requests.clear()
    assert [works("es-2"), works("es-2"), len(hospital.asked("/keys"))] == [True, True, 1]
    monkeypatch.setattr(key_sets, "KEPT_IN_AN_OUTAGE", 0)
    assert not works("es-2")


@pytest.mark.parametrize(
    ("path", "claims"),
    [
        ("realm.groups", {"realm": {"groups": ["ICU"]}}),
        ("https://a.b/g", {"https://a.b/g": "ICU"}),
        ("scope", {"scope": "x ICU"}),
    ],
)
def test_roles_come_from_the_claim_and_the_names_that_the_site_uses(hospital, path, claims):
    service = service_of(hospital, oidc_roles_claim=path, oidc_roles={"ICU": "clinician"})
    assert [status(service, hospital.bearer("admin", **claims), it) for it in ("/v1/census", "/v1/audit")] == [200, 403]


def test_with_no_way_to_tell_a_replay_the_card_says_that_nothing_was_assessed(hospital, postgresql):
    service = service_of(hospital, database_url=postgresql.new_database())
    postgresql.crash()
    try:
        (card,) = service.hook(
            token=hospital.client_token(HOOK), prefetch={"all": bundle(hospital.ehr.resources)}
        ).json()["cards"]
    finally:
        postgresql.start()
    assert "cannot be assessed" in card["summary"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('oidc_issuer = "http://id.example"\noidc_audience = "a"', "https"),
        ('oidc_issuer = "https://id.example"', "oidc_audience"),
        ('cors_origins = ["*"]', "wildcard"),
        ('smart_client_id = "a"', "public_url"),
        ('public_url = "https://a.example/sepsis"', "no path"),
        (f'api_keys = ["sha256:{"0" * 64}:root"]', "api_keys"),
        (
            'public_url = "https://a.example"\n'
            + "".join(f'[[cds_clients]]\nissuer = "{it}"\njwks_urls = ["https://b.example"]\n' for it in "ab"),
            "fhir_urls",
        ),
    ],
)
def test_an_unsafe_setting_is_refused(tmp_path, text, cause):
    (tmp_path / "settings.toml").write_text(text)
    with pytest.raises(ConfigurationError, match=cause):
        load_settings(tmp_path / "settings.toml")
