"""Signing in and out at the hospital's OpenID provider."""

import asyncio

import httpx
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from app.access.authentication import Authentication
from app.access.code_flow import Attempt, CodeFlow, SignInRefusedError
from app.access.cookies import LONGEST_VALUE
from app.access.notice import SIGN_IN, notice
from app.access.openid import OpenIdProvider
from app.chart.time import DAY
from app.errors import AuthServerError
from app.logs import log
from cds_hooks import InvalidTokenError

SIGNED_OUT = "signed-out"  # the state that the provider's logout comes back with, and the name of a cookie
ID_TOKEN = "id-token"  # a cookie: the provider wants the token back, to end its own session without asking
REMEMBER_SIGNING_OUT = int(30 * DAY)


class SignIn:
    """Signs people in with OpenID Connect, and out with its RP-initiated logout."""

    def __init__(self, authentication: Authentication, flow: CodeFlow) -> None:
        self._settings, self._openid, self._flow = authentication.settings, authentication.openid, flow
        self._sessions, self._cookies = authentication.sessions, authentication.sessions.cookies

    async def begin(self, request: Request, next: str) -> Response:
        """Send the browser to the provider. After a sign-out it must prompt, even if its own session survived."""
        provider, client_id = self._provider()
        query = {"client_id": client_id, "scope": self._settings.oidc_scope}
        if self._cookies.get(request, SIGNED_OUT):
            query["prompt"] = "login"
        return self._flow.begin(await provider.server(), query, fhir_server=None, next=next)

    async def finish(self, request: Request, attempt: Attempt, code: str) -> Response:
        """Exchange the code, begin the user's session, and redirect to the page that they asked for."""
        provider, client_id = self._provider()
        server, secret = await provider.server(), self._settings.oidc_client_secret
        tokens = await self._flow.redeem(server, attempt, code, client_id, secret)
        id_token = tokens.id_token or ""
        claims = await provider.id_token_claims(id_token, client_id)
        if claims.get("nonce") != attempt.nonce:
            raise InvalidTokenError("it is from another sign-in")
        caller = provider.caller(claims, tokens.access_token)
        if not caller.roles:
            log.warning("sign-in failed", cause=f"the claim {self._settings.oidc_roles_claim} has none of oidc_roles")
            raise SignInRefusedError("You have no role in this service. Ask your administrator for one.")
        response = RedirectResponse(attempt.destination, 303)
        await asyncio.to_thread(self._sessions.sign_in, request, response, caller)
        self._cookies.set(response, ID_TOKEN, id_token if len(id_token) <= LONGEST_VALUE else "")
        self._cookies.drop(response, SIGNED_OUT)
        return response

    async def sign_out(self, request: Request) -> Response:
        """End the browser's sessions, and send it to the provider to end that one too."""
        logout_url = await self._logout_url(self._cookies.get(request, ID_TOKEN))
        response = RedirectResponse(logout_url, 303) if logout_url else self.signed_out()
        await asyncio.to_thread(self._sessions.end_all, request, response)
        self._cookies.drop(response, ID_TOKEN)
        self._cookies.set(response, SIGNED_OUT, "yes", REMEMBER_SIGNING_OUT)
        return response

    def signed_out(self) -> Response:
        """Return the page that ends a sign-out."""
        link = SIGN_IN if self._settings.oidc_client_id else None
        return notice(200, "Signed out", "You may close this window.", link)

    async def _logout_url(self, id_token: str | None) -> str | None:
        """Return the provider's logout URL, or None if it has none or this browser did not sign in there."""
        if id_token is None or not (self._openid and self._settings.oidc_client_id):
            return None
        try:
            endpoint = (await self._openid.server()).url("end_session_endpoint")
        except AuthServerError as error:
            log.warning("not signed out at the provider", cause=str(error))
            return None
        # Coming back by the redirect URL means that a site has no second address to register.
        query = {"client_id": self._settings.oidc_client_id, "post_logout_redirect_uri": self._flow.redirect_uri}
        query["state"] = SIGNED_OUT
        if id_token:
            query["id_token_hint"] = id_token
        return str(httpx.URL(endpoint).copy_merge_params(query))

    def _provider(self) -> tuple[OpenIdProvider, str]:
        if not (self._openid and self._settings.oidc_client_id):
            raise SignInRefusedError(
                "Signing in is not set up here. Open this page from the patient's chart in the EHR."
            )
        return self._openid, self._settings.oidc_client_id
