"""API keys. They are long and random, so one round of SHA-256 is all that storing them needs."""

import hmac
import secrets
from collections.abc import Iterable
from hashlib import sha256


def new_key() -> str:
    return f"scds_{secrets.token_urlsafe(32)}"


def key_hash(key: str) -> str:
    return f"sha256:{sha256(key.encode()).hexdigest()}"


def is_known(key: str, hashes: Iterable[str]) -> bool:
    offered = key_hash(key)
    return bool(key) and any(hmac.compare_digest(offered, known) for known in hashes)
