"""A client's JWT, against "Trusting CDS Clients" in the CDS Hooks 2.0 specification."""

import asyncio
import time

import httpx
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from cds_hooks import ClientVerifier, InvalidTokenError, KeySets

ISSUER, CALLED = "http://127.0.0.1:9", "http://localhost/cds-services/advice"
KEY_URL = f"{ISSUER}/keys"  # answered by a mock transport
KEYS = {"ES384": ec.generate_private_key(ec.SECP384R1()), "RS384": rsa.generate_private_key(65537, 2048)}


def token(algorithm="ES384", key=None, header=None, **changes):
    """Return a valid token, but for the changes. A claim that is changed to None is left out."""
    now = int(time.time())
    claims = {"iss": ISSUER, "aud": CALLED, "iat": now, "exp": now + 300, "jti": "1"} | changes
    given = {name: value for name, value in claims.items() if value is not None}
    return jwt.encode(given, key or KEYS.get(algorithm), algorithm, {"kid": algorithm} | (header or {}))


def verify(*tokens):
    """Verify each token in turn, and return the last one's claims."""
    spent = set()

    def publish(request):
        assert request.url == KEY_URL
        keys = [
            jwt.get_algorithm_by_name(name).to_jwk(key.public_key(), as_dict=True) | {"kid": name, "alg": name}
            for name, key in KEYS.items()
        ]
        return httpx.Response(200, json={"keys": keys})

    async def spend(token_id, _):
        is_new = token_id not in spent
        spent.add(token_id)
        return is_new

    async def verify_all():
        async with httpx.AsyncClient(transport=httpx.MockTransport(publish)) as http:
            verifier = ClientVerifier({ISSUER: [KEY_URL]}, KeySets(http), spend)
            return [await verifier.claims(each, CALLED) for each in tokens]

    return asyncio.run(verify_all())[-1]


@pytest.mark.parametrize("algorithm", KEYS)
@pytest.mark.parametrize("changes", [{}, {"aud": ["another", CALLED]}, {"header": {"jku": KEY_URL}}])
def test_the_recommended_algorithms_are_accepted(algorithm, changes):
    assert verify(token(algorithm, tenant="north", **changes))["tenant"] == "north"


@pytest.mark.parametrize("claim", ["iss", "aud", "exp", "iat", "jti"])
def test_each_required_claim_is_required(claim):
    with pytest.raises(InvalidTokenError):
        verify(token(**{claim: None}))


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"algorithm": "none"}, "algorithm"),
        ({"algorithm": "HS384", "key": "k" * 48}, "algorithm"),
        ({"key": ec.generate_private_key(ec.SECP384R1())}, "no key"),
        ({"header": {"kid": ""}}, "kid"),
        ({"header": {"typ": "at+jwt"}}, "typ"),
        ({"header": {"jku": f"{ISSUER}/other-keys"}}, "jku"),
        ({"iss": "another"}, "issuer"),
        ({"aud": f"{CALLED}/feedback"}, "Audience"),
        ({"exp": 1}, "Expired"),
        ({"exp": 2**40}, "good for over"),
    ],
)
def test_an_invalid_token_is_refused_for_its_own_reason(changes, reason):
    with pytest.raises(InvalidTokenError, match=reason):
        verify(token(**changes))


def test_a_token_is_accepted_only_once():
    assert verify(token(), token(jti="2"))["jti"] == "2"
    with pytest.raises(InvalidTokenError, match="used before"):
        verify(token(), token())
