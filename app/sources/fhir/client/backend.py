"""SMART Backend Services: short-lived access tokens, obtained with a JWT that we sign."""

import asyncio
import math
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from uuid import uuid4

import httpx

from app.errors import AuthServerError, FhirServerError
from app.oauth import SMART, AuthServer, ScopeRefusedError, Tokens
from app.signing import SigningKey
from app.sources.fhir.client.endpoint import Credentials
from app.sources.fhir.client.failures import TransientError
from app.sources.fhir.profiles import Profile

ASSERTION_LIFE = 240  # seconds; the limit is 300, on the server's clock
RENEW_AT = 0.8  # of a token's life
# Seconds. A server that refuses us, or every token, must not be asked again for each search of each bed.
PAUSE_AFTER_REFUSAL = 5.0
_NEVER = -math.inf
# An app that was registered for an earlier release lacks the scopes of these types, the newest first.
_ADDED_TYPES = ({"MedicationStatement"}, {"DiagnosticReport", "MedicationDispense"})


def scopes_to_try(types: Sequence[str], profile: Profile, *, writes_risks: bool) -> list[str]:
    """Return the scope for reading these types, and then narrower ones for a server that refuses it."""
    # A vendor that lacks one of these has no scope for it. It can still read a Specimen that it cannot search for.
    omissions = [{"Medication", "MedicationStatement"}.intersection(profile.lacks)]
    for added in _ADDED_TYPES:
        omissions.append(omissions[-1] | added)
    write = ["system/RiskAssessment.write"] if writes_risks else []
    reads = ([f"system/{name}.read" for name in types if name not in left_out] for left_out in omissions)
    return list(dict.fromkeys(" ".join([*read, *write]) for read in reads))


class BackendServices(Credentials):
    """Credentials that obtain and renew their own token. They ask for each of `scopes` until one is granted."""

    def __init__(
        self, base: str, client_id: str, scopes: Sequence[str], key: SigningKey, origins: Collection[str]
    ) -> None:
        super().__init__()
        self._base, self._origins = base, origins
        self._client_id, self._key = client_id, key
        self._scopes = scopes
        self._renew_at = self._expires_at = _NEVER
        self._token_rejected_at = _NEVER  # by the FHIR server
        self._grant_refused_at, self._grant_refusal = _NEVER, ""  # by the authorization server
        self._renewal: asyncio.Task[AuthServerError | None] | None = None

    def __bool__(self) -> bool:
        return True

    async def headers(self, http: httpx.AsyncClient) -> dict[str, str]:
        """Return the headers that carry our token, getting a new one if it is due."""
        if time.monotonic() >= self._renew_at:
            failure = await self._shared_renewal(http)
            if failure and time.monotonic() >= self._expires_at:
                message = f"no token was granted: {failure}"
                raise TransientError(message) if failure.transient else FhirServerError(message)
        return await super().headers(http)

    def renew(self, refused: dict[str, str]) -> bool:
        """Discard the token in these refused headers. Return True if the request is worth sending with a new one."""
        if not refused:
            return False
        if refused["Authorization"] != f"Bearer {self._token}" or self._expires_at == _NEVER:
            return True  # another request has already discarded it
        if time.monotonic() - self._token_rejected_at < PAUSE_AFTER_REFUSAL:
            return False
        self._token_rejected_at = time.monotonic()
        self._renew_at = self._expires_at = _NEVER
        return True

    async def _shared_renewal(self, http: httpx.AsyncClient) -> AuthServerError | None:
        """Get a new token, and return any failure. Callers that come together share one token request."""
        if time.monotonic() - self._grant_refused_at < PAUSE_AFTER_REFUSAL:
            return AuthServerError(self._grant_refusal)
        renewal = self._renewal
        if renewal is None or renewal.done() or renewal.get_loop() is not asyncio.get_running_loop():
            renewal = self._renewal = asyncio.create_task(self._get_token(http))
        return await asyncio.shield(renewal)

    async def _get_token(self, http: httpx.AsyncClient) -> AuthServerError | None:
        started = time.monotonic()
        try:
            server = await AuthServer.discover(http, self._base, SMART, self._origins)
            granted = await self._widest_grant(server)
        except AuthServerError as error:
            if not error.transient:
                self._grant_refused_at, self._grant_refusal = time.monotonic(), str(error)
            return error
        self._token = granted.access_token
        self._renew_at = started + RENEW_AT * granted.expires_in
        self._expires_at = started + granted.expires_in
        return None

    async def _widest_grant(self, server: AuthServer) -> Tokens:
        *wider, narrowest = self._scopes
        for scope in wider:
            with suppress(ScopeRefusedError):
                return await self._request_grant(server, scope)
        return await self._request_grant(server, narrowest)

    async def _request_grant(self, server: AuthServer, scope: str) -> Tokens:
        return await server.tokens(
            {
                "grant_type": "client_credentials",
                "scope": scope,
                "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
                "client_assertion": self._assertion(server.url("token_endpoint")),
            }
        )

    def _assertion(self, audience: str) -> str:
        now = int(time.time())
        parties = {"iss": self._client_id, "sub": self._client_id, "aud": audience}
        return self._key.sign(parties | {"iat": now, "exp": now + ASSERTION_LIFE, "jti": str(uuid4())})
