"""The routes for signing in, launching from an EHR and signing out."""

from collections.abc import Awaitable

import httpx
from fastapi import APIRouter, Request, Response

from app.access.authentication import Authentication
from app.access.code_flow import CodeFlow, SignInRefusedError
from app.access.launch import ClientFor, Launch
from app.access.notice import SIGN_IN, notice
from app.access.sign_in import SIGNED_OUT, SignIn
from app.errors import AuthServerError
from app.logs import log
from cds_hooks import InvalidTokenError


def login_router(authentication: Authentication, http: httpx.AsyncClient, client_for: ClientFor) -> APIRouter:
    """Return the routes for OpenID sign-in, SMART launch and signing out."""
    routes, cookies = APIRouter(include_in_schema=False), authentication.sessions.cookies
    flow = CodeFlow(authentication.settings.public_url, cookies)
    sign_in, smart = SignIn(authentication, flow), Launch(authentication, flow, http, client_for)
    try_again = SIGN_IN if authentication.settings.oidc_client_id else None

    async def with_error_page(step: Awaitable[Response]) -> Response:
        """Return a step's response, or a page that says why it failed."""
        try:
            return await step
        except SignInRefusedError as error:
            return notice(403, "Not signed in", str(error), try_again)
        except (AuthServerError, InvalidTokenError) as error:
            log.warning("sign-in failed", cause=str(error))
            text = "Signing in failed. If it fails again, tell your administrator: the service's log has the cause."
            return notice(502 if isinstance(error, AuthServerError) else 403, "Not signed in", text, try_again)

    async def finish(request: Request, state: str, code: str) -> Response:
        attempt = flow.attempt(request, state)
        if not code:
            raise SignInRefusedError("Signing in was cancelled or denied.")
        if attempt.fhir_server is None:
            response = await sign_in.finish(request, attempt, code)
        else:
            response = await smart.finish(request, attempt, attempt.fhir_server, code)
        cookies.drop(response, state)
        return response

    @routes.get("/login")
    async def login(request: Request, next: str = "/") -> Response:
        return await with_error_page(sign_in.begin(request, next))

    @routes.get("/launch")
    async def launch(iss: str = "", launch: str = "") -> Response:
        return await with_error_page(smart.begin(iss, launch))

    @routes.get("/callback")
    async def callback(request: Request, state: str = "", code: str = "") -> Response:
        return sign_in.signed_out() if state == SIGNED_OUT else await with_error_page(finish(request, state, code))

    @routes.post("/logout")
    async def logout(request: Request) -> Response:
        return await sign_in.sign_out(request)

    return routes
