"""The hospital's OpenID provider: whom its tokens name, and in which roles."""

import math
import time
from typing import Any

import httpx

from app.access.caller import AnyRole, Caller
from app.errors import AuthServerError
from app.oauth import OPENID, AuthServer
from app.settings import Settings
from cds_hooks import InvalidTokenError, KeySets

ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384")
REDISCOVER_AFTER = 3600.0  # seconds
RETRY_AFTER = 1.0


class OpenIdProvider:
    def __init__(self, settings: Settings, issuer: str, http: httpx.AsyncClient, keys: KeySets) -> None:
        self._settings, self.issuer, self._http, self._keys = settings, issuer, http, keys
        self._server: AuthServer | None = None
        self._due = -math.inf
        self._failure = ""

    async def server(self) -> AuthServer:
        if time.monotonic() >= self._due:
            try:
                self._server = await AuthServer.discover(self._http, self.issuer, OPENID, self._settings.auth_origins)
                self._due = time.monotonic() + REDISCOVER_AFTER
            except AuthServerError as error:
                self._due, self._failure = time.monotonic() + RETRY_AFTER, str(error)
        if self._server is None:
            raise AuthServerError(self._failure)
        return self._server

    async def claims(self, token: str, audience: str) -> dict[str, Any]:
        urls = [(await self.server()).url("jwks_uri")]
        return await self._keys.verified(token, urls, ALGORITHMS, issuer=self.issuer, audience=audience)

    def caller(self, claims: dict[str, Any]) -> Caller:
        """The subject is what cannot change, so it stands in the name beside what people can read."""
        if not claims.get("sub"):
            raise InvalidTokenError("it names no subject")
        known_as = claims.get("preferred_username") or claims.get("email")
        name = f"{known_as} ({claims['sub']})" if known_as else claims["sub"]
        granted = self._settings.oidc_roles
        roles: set[AnyRole] = {granted[it] for it in _listed(claims, self._settings.oidc_roles_claim) if it in granted}
        return Caller(f"user {printable(name)}", frozenset(roles))


def printable(text: object) -> str:
    return "".join(filter(str.isprintable, str(text)))[:256]


def _listed(claims: Any, path: str) -> list[str]:
    """A claim's name may have dots in it, or be a path through nested ones."""
    for step in [path] if path in claims else path.split("."):
        claims = claims.get(step) if isinstance(claims, dict) else None
    if isinstance(claims, str):
        return [claims, *claims.split()] if path in ("scope", "scp") else [claims]
    return [it for it in claims if isinstance(it, str)] if isinstance(claims, list) else []
