"""The hospital's OpenID provider: whom its tokens name, and in which roles."""

import math
import re
import time
from typing import Any

import httpx

from app.access.caller import AnyRole, Caller, printable
from app.errors import AuthServerError
from app.oauth import OPENID, AuthServer
from app.settings import Settings
from cds_hooks import InvalidTokenError, KeySets, unverified

Claims = dict[str, Any]

ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384")
REDISCOVER_AFTER = 3600.0  # seconds
RETRY_AFTER = 1.0  # seconds
_ENTRA_V2_ISSUER = re.compile(r"https?://[^/]+/(?P<tenant>[^/]+)/v2\.0/?")


class OpenIdProvider:
    """Checks the provider's tokens, and maps their claims to a caller with roles."""

    def __init__(self, settings: Settings, issuer: str, http: httpx.AsyncClient, keys: KeySets) -> None:
        self._settings, self.issuer, self._http, self._keys = settings, issuer, http, keys
        self._server: AuthServer | None = None
        self._rediscover_at = -math.inf
        self._failure = ""
        # Unless an app asks otherwise, Entra ID gives it v1 access tokens: same tenant and keys, another issuer.
        entra = _ENTRA_V2_ISSUER.fullmatch(issuer)
        self.access_token_issuers = (issuer, f"https://sts.windows.net/{entra['tenant']}/") if entra else (issuer,)

    async def server(self) -> AuthServer:
        """Return the provider's endpoints. While it is down, the last that were discovered are used."""
        if time.monotonic() >= self._rediscover_at:
            try:
                self._server = await AuthServer.discover(self._http, self.issuer, OPENID, self._settings.auth_origins)
                self._rediscover_at = time.monotonic() + REDISCOVER_AFTER
            except AuthServerError as error:
                self._rediscover_at, self._failure = time.monotonic() + RETRY_AFTER, str(error)
        if self._server is None:
            raise AuthServerError(self._failure)
        return self._server

    async def id_token_claims(self, token: str, client_id: str) -> Claims:
        """Return the claims of an ID token that the provider signed for our pages."""
        return await self._verified(token, self.issuer, client_id)

    async def access_token_claims(self, token: str, audience: str) -> Claims:
        """Return the claims of an access token that the provider signed for our REST API."""
        unchecked = unverified(token)[1]
        issuer = unchecked.get("iss")
        if issuer not in self.access_token_issuers:
            raise InvalidTokenError("its issuer is not trusted for this route")
        if issuer != self.issuer and unchecked.get("aud") == f"api://{audience}":  # how Entra's v1 writes a client id
            audience = unchecked["aud"]
        return await self._verified(token, unchecked["iss"], audience)

    async def _verified(self, token: str, issuer: str, audience: str) -> Claims:
        key_urls = [(await self.server()).url("jwks_uri")]
        return await self._keys.verified(token, key_urls, ALGORITHMS, issuer=issuer, audience=audience)

    def caller(self, claims: Claims, access_token: str | None = None) -> Caller:
        """Return the caller whom verified claims identify.

        If they are an ID token's and lack the roles claim, as Keycloak's do by default, it is looked for in the access
        token that the token endpoint gave us along with it.
        """
        if not claims.get("sub"):
            raise InvalidTokenError("it names no subject")
        path, role_for = self._settings.oidc_roles_claim, self._settings.oidc_roles
        claimed = _claim_at(claims, path)
        if claimed is None and access_token:
            claimed = _claim_at(_claims_of_the_same_user(access_token, claims), path)
        roles: set[AnyRole] = {role_for[name] for name in _as_list(claimed, path) if name in role_for}
        # The subject is what cannot change, so the audit trail has it beside what people can read.
        username = claims.get("preferred_username") or claims.get("upn") or claims.get("email")
        name = f"{username} ({claims['sub']})" if username else claims["sub"]
        display_name = full_name(claims) or printable(username or claims["sub"])
        return Caller(f"user {printable(name)}", frozenset(roles), display_name=display_name)


def full_name(claims: Claims) -> str | None:
    """Return the person's name from OpenID's standard claims, if they have it."""
    parts = [claims.get("name")] if claims.get("name") else [claims.get("given_name"), claims.get("family_name")]
    return printable(" ".join(part for part in parts if isinstance(part, str))).strip() or None


def _claims_of_the_same_user(access_token: str, identity: Claims) -> Claims:
    """Return an access token's claims. It came straight from the provider, which vouches for it as a signature does."""
    try:
        claims = unverified(access_token)[1]
    except InvalidTokenError:  # an access token need not be a JWT
        return {}
    return claims if all(claims.get(name) == identity[name] for name in ("iss", "sub")) else {}


def _claim_at(claims: Any, path: str) -> Any:
    """Return a claim, or None. Its name may have dots in it, or be a path through nested claims."""
    for step in [path] if path in claims else path.split("."):
        claims = claims.get(step) if isinstance(claims, dict) else None
    return claims


def _as_list(claim: Any, path: str) -> list[str]:
    if isinstance(claim, str):
        return [claim, *claim.split()] if path in ("scope", "scp") else [claim]
    return [entry for entry in claim if isinstance(entry, str)] if isinstance(claim, list) else []
