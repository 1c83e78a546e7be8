"""OAuth's authorization code flow with PKCE, which signing in and SMART launch both use."""

import re
import secrets
from base64 import urlsafe_b64decode, urlsafe_b64encode
from hashlib import sha256
from urllib.parse import quote_plus

import httpx
import msgspec
from pydantic import SecretStr
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from app.access.cookies import Cookies
from app.oauth import AuthServer, Tokens

TIME_TO_SIGN_IN = 600  # seconds
_OUR_PATH = re.compile(r"/(?![/\\])[!-~]{0,1000}")


class SignInRefusedError(Exception):
    """A sign-in or launch was refused. The message is shown to the user."""


class Attempt(msgspec.Struct, frozen=True):
    """A flow under way. It is kept in a cookie, so that no other browser can finish it; nothing in it is trusted."""

    verifier: str
    nonce: str
    fhir_server: str | None  # the EHR of a SMART launch; None for a sign-in
    next: str  # the page that was asked for

    @property
    def destination(self) -> str:
        """Return where to go afterwards. Only our own pages are allowed, so that this is no open redirect."""
        return self.next if _OUR_PATH.fullmatch(self.next) else "/"


class CodeFlow:
    """Sends a browser to an authorization server, and exchanges the code that it brings back."""

    def __init__(self, public_url: str | None, cookies: Cookies) -> None:
        self.redirect_uri, self._cookies = f"{public_url}/callback", cookies

    def begin(self, server: AuthServer, query: dict[str, str], *, fhir_server: str | None, next: str) -> Response:
        """Return the redirect to the server's authorization endpoint."""
        state = secrets.token_hex(16)
        attempt = Attempt(secrets.token_urlsafe(48), secrets.token_urlsafe(24), fhir_server, next)
        attempt = msgspec.structs.replace(attempt, next=attempt.destination)
        query = query | {
            "response_type": "code",
            "redirect_uri": self.redirect_uri,
            "state": state,
            "nonce": attempt.nonce,
            "code_challenge": _base64(sha256(attempt.verifier.encode()).digest()),
            "code_challenge_method": "S256",
        }
        response = RedirectResponse(str(httpx.URL(server.url("authorization_endpoint")).copy_merge_params(query)), 303)
        # The cookie is named for the attempt, since several charts may be opening at once.
        self._cookies.set(response, state, _base64(msgspec.json.encode(attempt)), TIME_TO_SIGN_IN)
        return response

    def attempt(self, request: Request, state: str) -> Attempt:
        """Return the attempt that this browser began under this state."""
        try:
            return msgspec.json.decode(urlsafe_b64decode(f"{self._cookies.get(request, state) or ''}=="), type=Attempt)
        except (ValueError, msgspec.DecodeError):
            raise SignInRefusedError("This sign-in took too long, or began in another browser. Start again.") from None

    async def redeem(
        self, server: AuthServer, attempt: Attempt, code: str, client_id: str, secret: SecretStr | None
    ) -> Tokens:
        """Exchange the code for tokens."""
        form = {
            "grant_type": "authorization_code",
            "code": code,
            "redirect_uri": self.redirect_uri,
            "code_verifier": attempt.verifier,
        }
        if secret is None:
            return await server.tokens(form | {"client_id": client_id})
        return await server.tokens(form, httpx.BasicAuth(quote_plus(client_id), quote_plus(secret.get_secret_value())))


def _base64(data: bytes) -> str:
    return urlsafe_b64encode(data).decode().rstrip("=")
