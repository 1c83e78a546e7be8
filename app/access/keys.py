"""API keys. They are long and random, so one round of SHA-256 is all that storing them needs."""

import secrets
from collections.abc import Iterable
from hashlib import sha256
from typing import Any

from app.access.caller import Caller
from app.settings import ROLES


def new_key() -> str:
    """Return a new random key."""
    return f"scds_{secrets.token_urlsafe(32)}"


def key_hash(key: str) -> str:
    """Return the hash that stands for a key in the settings."""
    return f"sha256:{sha256(key.encode()).hexdigest()}"


def callers_by_hash(api_keys: Iterable[str]) -> dict[str, Caller]:
    """Return the caller of each entry like `sha256:HEX:clinician+admin`, by the key's hash.

    A key is named by the start of its hash. One that lists no role has them all.
    """
    callers = {}
    for entry in api_keys:
        digest, _, listed_roles = entry.removeprefix("sha256:").partition(":")
        roles: Any = listed_roles.split("+") if listed_roles else ROLES
        callers[f"sha256:{digest}"] = Caller(f"key sha256:{digest[:12]}", frozenset(roles))
    return callers
