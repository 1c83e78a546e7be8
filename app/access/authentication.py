"""Authenticates a request: works out who sent it from its key, token or cookie."""

import asyncio

import httpx
from sqlalchemy import Connection
from starlette.requests import Request

from app.access.caller import LOOPBACK, Caller, printable
from app.access.keys import callers_by_hash, key_hash
from app.access.openid import OpenIdProvider
from app.access.sessions import Sessions
from app.errors import AuthServerError
from app.logs import log
from app.settings import Settings, is_loopback
from app.sources.fhir.client.endpoint import base_url
from app.store import sessions
from app.store.nonblocking import NonBlockingDatabase
from cds_hooks import ClientVerifier, InvalidTokenError, KeySets, unverified


class Authentication:
    """Identifies the caller from an API key, a token or a session's cookie."""

    def __init__(
        self, settings: Settings, database: NonBlockingDatabase, http: httpx.AsyncClient, *, no_auth: bool
    ) -> None:
        self.settings, self.no_auth, self._database = settings, no_auth, database
        self._being_spent: set[str] = set()  # one-time tokens whose use is not yet on record
        self.keys = KeySets(http, wait_for_renewal=settings.polled_hook_deadline_seconds / 5)
        self.sessions = Sessions(database.database, settings)
        self.openid = OpenIdProvider(settings, settings.oidc_issuer, http, self.keys) if settings.oidc_issuer else None
        self._by_key = callers_by_hash(settings.api_keys)
        key_urls = {client.issuer: client.jwks_urls for client in settings.cds_clients}
        self._clients = ClientVerifier(key_urls, self.keys, self._spend)
        self._sources = {
            client.issuer: frozenset(str(base_url(url)) for url in client.fhir_urls) or None
            for client in settings.cds_clients
        }

    async def by_header(self, request: Request) -> Caller | None:
        """Return the caller whom the request's API key or bearer token identifies."""
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        bearer = bearer.strip() if scheme.lower() == "bearer" else ""
        for key in filter(None, (bearer, request.headers.get("x-api-key"))):
            if caller := self._by_key.get(key_hash(key)):
                return caller
        try:
            return await self._by_token(bearer, request.scope["path"]) if bearer else None
        except (InvalidTokenError, AuthServerError) as error:
            log.warning("token refused", cause=str(error))  # the 401 gives no reason, so this is the only clue
            return None

    async def by_browser(self, request: Request) -> Caller | None:
        """Return the caller by their cookie, or with `no_auth` by loopback. Both need a check against CSRF."""
        if self.no_auth:
            # The Host is checked too, or any web page could reach us by pointing its own name at loopback.
            local = request.client is not None and is_loopback(request.client.host) and is_loopback(_host(request))
            return LOOPBACK if local else None
        return await asyncio.to_thread(self.sessions.caller, request) if self.sessions.has_any(request) else None

    async def _by_token(self, token: str, path: str) -> Caller:
        issuer, audience = unverified(token)[1].get("iss"), self.settings.oidc_audience
        is_client = isinstance(issuer, str) and issuer in self._sources and path.split("/")[1:2] == ["cds-services"]
        if is_client:
            return await self._cds_client(token, path)
        if self.openid and audience:
            return self.openid.caller(await self.openid.access_token_claims(token, audience))
        raise InvalidTokenError("its issuer is not trusted for this route")

    async def _cds_client(self, token: str, path: str) -> Caller:
        claims = await self._clients.claims(token, f"{self.settings.public_url}{path}")
        tenant = f", tenant {printable(claims['tenant'])}" if claims.get("tenant") else ""
        issuer = claims["iss"]
        return Caller(f"client {issuer}{tenant}", frozenset(["cds-client"]), sources=self._sources[issuer])

    async def _spend(self, token_id: str, expires_at: float) -> bool:
        """Return True at a token's first use. If that cannot be written in time, reading that it is unused will do."""
        if token_id in self._being_spent:
            return False
        self._being_spent.add(token_id)
        was_first: list[bool] = []

        def spend(connection: Connection) -> None:
            was_first.append(sessions.spend(connection, token_id, expires_at))

        written = self._database.queue([spend])
        written.add_done_callback(lambda _: self._being_spent.discard(token_id))
        if not await self._database.wait_briefly_for(written):
            unspent = not await self._database.read(lambda connection: sessions.is_spent(connection, token_id))
            return was_first[0] if was_first else unspent
        return was_first[0]


def _host(request: Request) -> str:
    host = request.headers.get("host", "")
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
