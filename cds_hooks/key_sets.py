"""Checks a JWT against the keys that its issuer publishes."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import httpx
import jwt

from cds_hooks.errors import InvalidTokenError
from cds_hooks.responses import fetch_short

KEPT_FOR = 300.0  # seconds, so that a withdrawn key soon stops working
KEPT_IN_AN_OUTAGE = 3600.0
RETRY_IN_AN_OUTAGE = 60.0
BETWEEN_FETCHES = 1.0  # seconds; anyone can name an unknown key, and must not make us flood the issuer
FETCH_WITHIN = 3.0
CLOCK_SKEW = 60  # seconds by which a token may seem early; an expired one gets no leeway


@dataclass
class _KeySet:
    keys: list[jwt.PyJWK] = field(default_factory=list)
    fetched_at: float = -math.inf
    tried_at: float = -math.inf
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    def is_down(self) -> bool:
        """Return True if the last fetch was recent, and failed or has not ended."""
        return self.tried_at > self.fetched_at and time.monotonic() - self.tried_at < RETRY_IN_AN_OUTAGE

    def matching(self, kid: str | None, no_older_than: float) -> list[jwt.PyJWK]:
        fresh = time.monotonic() - self.fetched_at < no_older_than
        return [key for key in self.keys if fresh and kid in (None, key.key_id)]


def unverified(token: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return a token's header and claims, which are good only for choosing whose keys to check them with."""
    try:
        parts = jwt.decode_complete(token, options={"verify_signature": False})
    except (jwt.PyJWTError, ValueError, RecursionError):
        raise InvalidTokenError("it is not a JWT") from None
    return parts["header"], parts["payload"]


class KeySets:
    """Fetches and caches issuers' published keys.

    It fetches whatever URL it is given, so never pass it a URL taken from a token.
    """

    def __init__(self, http: httpx.AsyncClient, wait_for_renewal: float = FETCH_WITHIN) -> None:
        """`wait_for_renewal` is how long a token waits for fresh keys, if older ones would do."""
        self._http, self._wait_for_renewal = http, wait_for_renewal
        self._fetching: set[asyncio.Future[Any]] = set()
        self._sets: dict[str, _KeySet] = defaultdict(_KeySet)

    async def verified(
        self, token: str, urls: Sequence[str], algorithms: Collection[str], *, issuer: str, audience: str
    ) -> dict[str, Any]:
        """Return the claims of an unexpired token that this issuer signed for this audience."""
        header, _ = unverified(token)
        algorithm = header.get("alg")
        if not isinstance(algorithm, str) or algorithm not in algorithms:
            raise InvalidTokenError(f"its algorithm is not one of {', '.join(algorithms)}")
        for key in await self._keys(urls, header.get("kid")):
            try:
                claims = jwt.decode(
                    token,
                    key.key,
                    [algorithm],
                    {"require": ["exp"], "enforce_minimum_key_length": True},
                    issuer=issuer,
                    audience=audience,
                    leeway=CLOCK_SKEW,
                )
            except (jwt.InvalidSignatureError, jwt.InvalidKeyError, TypeError):  # the last: a key of another type
                continue
            except (jwt.PyJWTError, OverflowError) as error:
                raise InvalidTokenError(f"a claim is wrong ({type(error).__name__})") from None
            if float(claims["exp"]) <= time.time():
                raise InvalidTokenError("it has expired")
            return claims
        raise InvalidTokenError("no key that its issuer publishes has signed it")

    async def _keys(self, urls: Sequence[str], kid: str | None) -> list[jwt.PyJWK]:
        if known := [key for url in urls for key in self._sets[url].matching(kid, KEPT_FOR)]:
            return known
        # While a URL is down, a token signed with a known key must not wait for it each time.
        if not any(self._sets[url].is_down() and self._sets[url].matching(kid, KEPT_IN_AN_OUTAGE) for url in urls):
            fetching = asyncio.gather(*map(self._fetch, urls))
            self._fetching.add(fetching)
            fetching.add_done_callback(self._fetching.discard)
            has_older = any(self._sets[url].matching(kid, KEPT_IN_AN_OUTAGE) for url in urls)
            await asyncio.wait([fetching], timeout=self._wait_for_renewal if has_older else None)
        return [key for url in urls for key in self._sets[url].matching(kid, KEPT_IN_AN_OUTAGE)]

    async def _fetch(self, url: str) -> None:
        """Fetch a key set. Concurrent callers share one fetch, and one that comes too soon waits its turn."""
        held, requested_at = self._sets[url], time.monotonic()
        async with held.lock:
            if held.tried_at >= requested_at:
                return
            await asyncio.sleep(max(held.tried_at + BETWEEN_FETCHES - time.monotonic(), 0))
            held.tried_at = time.monotonic()
            try:
                async with asyncio.timeout(FETCH_WITHIN):
                    response = await fetch_short(self._http, self._http.build_request("GET", url))
                published = response.raise_for_status().json()["keys"]
                keys = jwt.PyJWKSet(published).keys if published else []
            except (httpx.HTTPError, TimeoutError, jwt.PyJWTError, ValueError, LookupError, TypeError, AttributeError):
                return
            held.keys = [key for key in keys if key.public_key_use in (None, "sig")]
            held.fetched_at = held.tried_at
