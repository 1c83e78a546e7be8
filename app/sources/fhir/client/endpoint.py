"""A FHIR server's base URL and vendor profile, and our credentials there."""

from dataclasses import dataclass, field

import httpx

from app.errors import ConfigurationError
from app.sources.fhir.profiles import Profile, profile_named

Origin = tuple[str, str, int | None]


def base_url(text: str) -> httpx.URL:
    """Return a base URL with a closing slash, so that relative references resolve beneath it."""
    try:
        url = httpx.URL(text.strip().rstrip("/") + "/")
        is_valid = url.scheme in ("http", "https") and url.host and not (url.userinfo or url.query or url.fragment)
    except (httpx.InvalidURL, ValueError) as error:
        raise ConfigurationError(f"A FHIR base URL cannot be read: {error}") from None
    if not is_valid:
        raise ConfigurationError("A FHIR base URL looks like https://ehr.example.org/fhir, with no password or query.")
    return url


def origin(url: httpx.URL) -> Origin:
    """Return a URL's scheme, host and port."""
    return url.scheme, url.host, url.port


class Credentials:
    """A bearer token that never changes, or none."""

    def __init__(self, token: str | None = None) -> None:
        self._token = token

    def __bool__(self) -> bool:
        return self._token is not None

    async def headers(self, http: httpx.AsyncClient) -> dict[str, str]:
        """Return the Authorization header, or nothing if there is no token."""
        return {"Authorization": f"Bearer {self._token}"} if self._token else {}

    def renew(self, refused: dict[str, str]) -> bool:
        """Return True if a request that got a 401 with these headers is worth sending again with new ones."""
        return False


@dataclass(frozen=True)
class Endpoint:
    """A FHIR server's base URL, with the credentials and the vendor profile to use there."""

    base: httpx.URL
    credentials: Credentials = field(default_factory=Credentials)
    profile: Profile = field(default_factory=profile_named)
