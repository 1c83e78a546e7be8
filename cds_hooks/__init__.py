"""The service side of CDS Hooks 2.0.1: messages, client JWTs and, in `cds_hooks.router`, a FastAPI router.

All but the messages is imported on first use, so that a command which only prints a card does not wait for FastAPI.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from cds_hooks.messages import (
    Action,
    Card,
    Coding,
    Discovery,
    Feedback,
    FeedbackBatch,
    HookRequest,
    HookResponse,
    Link,
    Service,
    Source,
    Suggestion,
)

_SERVER_MODULES = ("errors", "http", "bodies", "key_sets", "clients")

if TYPE_CHECKING:
    from cds_hooks.bodies import BodyReader
    from cds_hooks.clients import ClientVerifier
    from cds_hooks.errors import (
        BadRequestError,
        CdsHooksError,
        InvalidTokenError,
        MissingDataError,
        TooLargeError,
        UnknownServiceError,
    )
    from cds_hooks.http import json_body, json_response, read_body, read_message
    from cds_hooks.key_sets import KeySets, unverified
else:

    def __getattr__(name: str) -> object:
        for module in _SERVER_MODULES if name in __all__ else ():
            if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "Action",
    "BadRequestError",
    "BodyReader",
    "Card",
    "CdsHooksError",
    "ClientVerifier",
    "Coding",
    "Discovery",
    "Feedback",
    "FeedbackBatch",
    "HookRequest",
    "HookResponse",
    "InvalidTokenError",
    "KeySets",
    "Link",
    "MissingDataError",
    "Service",
    "Source",
    "Suggestion",
    "TooLargeError",
    "UnknownServiceError",
    "json_body",
    "json_response",
    "read_body",
    "read_message",
    "unverified",
]
