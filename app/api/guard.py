"""The door that every request comes through, before its body is read. A new route is closed without being told."""

from collections.abc import Sequence

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.keys import is_known
from app.logs import log_crash
from app.settings import is_loopback

OPEN_PATHS = {"/health", "/ready"}


class Guard:
    def __init__(self, app: ASGIApp, key_hashes: Sequence[str], no_auth: bool) -> None:
        self._app, self._key_hashes, self._no_auth = app, key_hashes, no_auth

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_uncached(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update({"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"})
            await send(message)

        if scope["path"] not in OPEN_PATHS and not self._admits(Request(scope)):
            refusal = JSONResponse({"detail": "Not authenticated."}, 401, {"WWW-Authenticate": "Bearer"})
            return await refusal(scope, receive, send_uncached)
        try:
            await self._app(scope, receive, send_uncached)
        except ClientDisconnect:
            pass
        except Exception as error:
            log_crash(error)
            await JSONResponse({"detail": "The service failed; nothing was assessed."}, 500)(
                scope, receive, send_uncached
            )
        return None

    def _admits(self, request: Request) -> bool:
        if self._no_auth:
            # The Host is checked too, or any web page could reach us by pointing its own name at loopback.
            return request.client is not None and is_loopback(request.client.host) and is_loopback(_host(request))
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        offered = (bearer.strip() if scheme.lower() == "bearer" else "", request.headers.get("x-api-key", ""))
        return any(is_known(key, self._key_hashes) for key in offered)


def _host(request: Request) -> str:
    host = request.headers.get("host", "")
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
