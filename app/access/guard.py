"""Middleware that authenticates every request before its body is read. A new route is closed by default."""

import math
from collections.abc import Callable, Mapping

from sqlalchemy.exc import SQLAlchemyError
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.access.authentication import Authentication
from app.access.notice import NoticeLink, notice, refusal, wants_a_page
from app.access.rate import RateLimit
from app.access.sessions import TAB
from app.access.trail import AuditRecorder
from app.errors import StoreError
from app.links import with_query
from app.logs import log_crash

JWKS_PATH = "/.well-known/jwks.json"
LOGIN_PATHS = {"/login", "/launch", "/callback", "/logout"}
OPEN_PATHS = {"/health", "/ready", JWKS_PATH, *LOGIN_PATHS}
LOGINS_A_SECOND = 20  # from one address; each one costs a request to the authorization server


class _NotAuditedError(Exception):
    """The request could not be audited, so its response is not sent."""


def unavailable(request: Request) -> Response:
    """Return the response for when the database cannot be reached."""
    return refusal(request, 503, "The database cannot be reached. Try again.", {"Retry-After": "5"})


def login_link(request: Request) -> str:
    """Return the address that signs someone in and brings them back to this page."""
    if request.method != "GET":
        return "/login"
    path = request.scope.get("raw_path", b"/").partition(b"?")[0].decode("latin-1")
    parameters = request.scope["query_string"].decode("latin-1").split("&")
    query = "&".join(parameter for parameter in parameters if parameter.partition("=")[0] != TAB)
    return with_query("/login", next=f"{path}?{query}" if query else path)


class Guard:
    """Middleware that authenticates, limits and audits each request, and sets the security headers."""

    def __init__(
        self,
        app: ASGIApp,
        authentication: Authentication,
        recorder: AuditRecorder,
        hook_failures: Mapping[str, Callable[[], Response]],
    ) -> None:
        """Wrap the app.

        `hook_failures` maps each hook's path to the response to give when its caller cannot be checked. A hook is
        answered even if its audit record has to wait.
        """
        self._app, self._authentication, self._recorder = app, authentication, recorder
        self._hook_failures = hook_failures
        settings = self._settings = authentication.settings
        self._call_limit, self._login_limit = RateLimit(settings.max_requests_per_second), RateLimit(LOGINS_A_SECOND)
        self._headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
        self._headers["Referrer-Policy"] = "same-origin"
        self._frame_policy = " ".join(["frame-ancestors", *(settings.frame_ancestors or ["'none'"])])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope)
        request.state.caller, request.state.audit_events, request.state.writes = None, [], []

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in self._headers.items():
                    headers.setdefault(name, value)
                headers.append("Content-Security-Policy", self._frame_policy)
            await send(message)

        async def send_once_audited(message: Message) -> None:
            if message["type"] == "http.response.start" and request.state.caller:
                try:
                    write = self._recorder.write_soon if scope["path"] in self._hook_failures else self._recorder.write
                    await write(request, message["status"])
                except SQLAlchemyError as error:
                    log_crash(error)
                    raise _NotAuditedError from None
            await send_with_headers(message)

        try:
            respond = await self._refusal(request) or self._app
            await respond(scope, receive, send_once_audited)
        except ClientDisconnect:
            pass
        except _NotAuditedError:
            await unavailable(request)(scope, receive, send_with_headers)
        except Exception as error:
            log_crash(error)
            failure = refusal(request, 500, "The service failed; nothing was assessed.")
            await failure(scope, receive, send_with_headers)
        return None

    async def _refusal(self, request: Request) -> Response | None:
        """Return the response that refuses a request, or None to let it in. Sets `request.state.caller`."""
        path = request.scope["path"]
        if path in LOGIN_PATHS:
            address = str(request.client and request.client.host)
            return self._refuse_if_cross_site(request) or _refuse_if_too_fast(request, self._login_limit, address)
        if path in OPEN_PATHS or path.startswith("/static/"):
            return None
        try:
            by_header = await self._authentication.by_header(request)
            caller = by_header or await self._authentication.by_browser(request)
        except (SQLAlchemyError, StoreError) as error:
            log_crash(error)
            return self._hook_failures[path]() if path in self._hook_failures else unavailable(request)
        if caller is None:
            return self._unauthenticated(request)
        if not by_header and (refused := self._refuse_if_cross_site(request)):
            return refused
        if refused := _refuse_if_too_fast(request, self._call_limit, caller.name):
            return refused
        request.state.caller = caller
        if not caller.roles:
            return refusal(request, 403, "You have no role in this service.")
        return None

    def _unauthenticated(self, request: Request) -> Response:
        """Send a person to sign in, or tell them how to. A program, or a page's own script, gets a bare 401."""
        if not wants_a_page(request) or request.headers.get("sec-fetch-mode", "navigate") != "navigate":
            return JSONResponse({"detail": "Not authenticated."}, 401, {"WWW-Authenticate": "Bearer"})
        link = NoticeLink("Sign in", login_link(request)) if self._settings.oidc_client_id else None
        if request.method != "GET":
            return notice(401, "Not signed in", "Your session has ended, so nothing was changed.", link)
        if link and TAB not in request.query_params:
            return RedirectResponse(link.url, 303)
        return notice(401, "Not signed in", "Open this page from the patient's chart in the EHR.", link)

    def _refuse_if_cross_site(self, request: Request) -> Response | None:
        """Refuse a cross-site request (CSRF): a form on any site could use our cookie, or reach loopback."""
        origin = request.headers.get("origin")
        if request.method in ("GET", "HEAD") or origin is None or origin == self._settings.public_url:
            return None
        if self._authentication.no_auth and origin in (
            f"http://{request.headers.get('host')}",
            *self._settings.cors_origins,
        ):
            return None
        return refusal(request, 403, "This request came from another site.")


def _refuse_if_too_fast(request: Request, limit: RateLimit, caller: str) -> Response | None:
    if wait := limit.retry_after(caller):
        detail = f"Over the limit of {limit.per_second:g} requests a second."
        return refusal(request, 429, detail, {"Retry-After": str(math.ceil(wait))})
    return None
