"""A client of an OAuth 2.0 authorization server: its discovery document and its token endpoint."""

import asyncio
from collections.abc import Collection, Mapping
from typing import Annotated, Any, TypeVar

import httpx
import msgspec

from app.certificates import certificate_fault
from app.errors import AuthServerError
from cds_hooks.responses import ResponseTooLongError, fetch_short

T = TypeVar("T")
SMART, OPENID = ".well-known/smart-configuration", ".well-known/openid-configuration"
# RFC 6749's error codes. Anything else that a server puts there may quote what we sent.
_ERRORS = ("invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "invalid_scope")


class ScopeRefusedError(AuthServerError):
    """The server will not grant all that was asked for."""


class Tokens(msgspec.Struct, frozen=True):
    """A token endpoint's response. Its repr hides the tokens."""

    access_token: Annotated[str, msgspec.Meta(pattern=r"^[!-~]+\Z")]
    expires_in: Annotated[float, msgspec.Meta(gt=0)] = 300
    id_token: str | None = None
    patient: str | None = None

    def __repr__(self) -> str:
        return "Tokens(...)"


class AuthServer:
    """An OAuth 2.0 authorization server, whose endpoints are used only at trusted origins."""

    def __init__(self, http: httpx.AsyncClient, metadata: Mapping[str, Any], origins: Collection[str]) -> None:
        self._http, self._metadata, self._origins = http, metadata, origins
        issuer = metadata.get("issuer")
        self.issuer = issuer if isinstance(issuer, str) else None

    @classmethod
    async def discover(
        cls, http: httpx.AsyncClient, base: str, document: str, origins: Collection[str]
    ) -> "AuthServer":
        """Fetch the discovery document. It may point to its own origin, and to `origins`."""
        request = http.build_request("GET", f"{base.rstrip('/')}/{document}", headers={"Accept": "application/json"})
        return cls(http, await _fetch_json(http, request, dict[str, Any], document), [base, *origins])

    def has_endpoint(self, endpoint: str) -> bool:
        """Return True if the discovery document lists this endpoint."""
        return endpoint in self._metadata

    def url(self, endpoint: str) -> str:
        """Return an endpoint's URL. Raises AuthServerError if it is missing or at an untrusted origin."""
        if not isinstance(link := self._metadata.get(endpoint), str):
            raise AuthServerError(f"the authorization server names no {endpoint}")
        return require_trusted(link, self._origins, endpoint)

    async def tokens(self, form: Mapping[str, str], secret: httpx.BasicAuth | None = None) -> Tokens:
        """Post a grant to the token endpoint and return the tokens."""
        headers = {"Accept": "application/json"}
        request = self._http.build_request("POST", self.url("token_endpoint"), data=form, headers=headers)
        return await _fetch_json(self._http, request, Tokens, "the token endpoint", secret)


def require_trusted(link: str, origins: Collection[str], what: str) -> str:
    """Return the link if it is at one of these origins, or else raise AuthServerError naming `what` it is."""
    try:
        url = httpx.URL(link)
        allowed = (url.scheme, url.netloc) in {(origin.scheme, origin.netloc) for origin in map(httpx.URL, origins)}
    except (httpx.InvalidURL, ValueError):
        raise AuthServerError(f"the authorization server's {what} is unreadable") from None
    if not allowed or url.userinfo:
        place = f"{url.scheme}://{url.netloc.decode()}"
        raise AuthServerError(f"the {what} is at {place}. If you trust that, add it to auth_origins")
    return link


async def _fetch_json(
    http: httpx.AsyncClient, request: httpx.Request, shape: type[T], what: str, secret: httpx.BasicAuth | None = None
) -> T:
    """Send a request and decode its JSON as `shape`. Raises AuthServerError, naming `what` was asked."""
    try:
        async with asyncio.timeout(http.timeout.read):  # httpx's own is for each read, and an answer may drip
            response = await fetch_short(http, request, secret)
    except TimeoutError:
        raise AuthServerError(f"{what} did not answer in time", transient=True) from None
    except ResponseTooLongError as error:
        raise AuthServerError(f"the answer of {what} is {error}") from None
    except httpx.HTTPError as error:
        if fault := certificate_fault(error):
            raise AuthServerError(f"at {what}, {fault}") from None
        raise AuthServerError(f"{what} could not be reached", transient=True) from None
    if not response.is_success:
        reason = next((f", {code}" for code in _ERRORS if code in response.text), "")
        transient = response.is_server_error or response.status_code == 429
        error_type = ScopeRefusedError if "invalid_scope" in response.text else AuthServerError
        raise error_type(f"{what} answered {response.status_code}{reason}", transient=transient)
    try:
        return msgspec.json.decode(response.content, type=shape, strict=False)  # expires_in may be quoted
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise AuthServerError(f"the answer of {what} is unreadable") from None
