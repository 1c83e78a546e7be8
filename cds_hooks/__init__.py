"""The service side of CDS Hooks 2.0.1: messages, prefetch states and a FastAPI router. It knows nothing of sepsis."""

from cds_hooks.errors import BadRequestError, CdsHooksError, MissingDataError, TooLargeError, UnknownServiceError
from cds_hooks.http import json_body, json_response, read_body, read_message
from cds_hooks.messages import (
    Action,
    Card,
    Coding,
    Discovery,
    Feedback,
    FeedbackBatch,
    HookRequest,
    HookResponse,
    Service,
    Source,
    Suggestion,
)
from cds_hooks.prefetch import PrefetchState, prefetch_state
from cds_hooks.router import Handler, router

__all__ = [
    "Action",
    "BadRequestError",
    "Card",
    "CdsHooksError",
    "Coding",
    "Discovery",
    "Feedback",
    "FeedbackBatch",
    "Handler",
    "HookRequest",
    "HookResponse",
    "MissingDataError",
    "PrefetchState",
    "Service",
    "Source",
    "Suggestion",
    "TooLargeError",
    "UnknownServiceError",
    "json_body",
    "json_response",
    "prefetch_state",
    "read_body",
    "read_message",
    "router",
]
