"""Verifies the JWT by which a CDS client proves who it is ("Trusting CDS Clients" in the specification)."""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from cds_hooks.errors import InvalidTokenError
from cds_hooks.key_sets import CLOCK_SKEW, KeySets, unverified

ALGORITHMS = ("ES384", "RS384")
LONGEST_LIFE = 3600  # seconds; each token is remembered for as long as it lives

# Records the use of a token, given its id and expiry. Returns True the first time, and never again.
Spend = Callable[[str, float], Awaitable[bool]]


class ClientVerifier:
    """Accepts tokens only from the listed issuers, and each token only once."""

    def __init__(self, key_urls_by_issuer: Mapping[str, Sequence[str]], keys: KeySets, spend: Spend) -> None:
        self._key_urls, self._keys, self._spend = key_urls_by_issuer, keys, spend

    async def claims(self, token: str, url_called: str) -> dict[str, Any]:
        """Return the claims of a known client's token for this URL, at its first use. Raises InvalidTokenError."""
        header, stated = unverified(token)
        issuer = stated.get("iss")
        if not isinstance(issuer, str) or issuer not in self._key_urls:
            raise InvalidTokenError("its issuer is not a known CDS client")
        if str(header.get("typ")).upper() != "JWT" or not header.get("kid"):
            raise InvalidTokenError("its header lacks typ or kid")
        urls = [url for url in self._key_urls[issuer] if header.get("jku", url) == url]
        if not urls:
            raise InvalidTokenError("its jku is not one of its issuer's key URLs")
        claims = await self._keys.verified(token, urls, ALGORITHMS, issuer=issuer, audience=url_called)
        if "iat" not in claims or not claims.get("jti"):
            raise InvalidTokenError("it lacks iat or jti")
        if (expires_at := float(claims["exp"])) > time.time() + LONGEST_LIFE + CLOCK_SKEW:
            raise InvalidTokenError(f"it is good for over {LONGEST_LIFE} seconds")
        if not await self._spend(f"{issuer}\n{claims['jti']}", expires_at):
            raise InvalidTokenError("it has been used before")
        return claims
