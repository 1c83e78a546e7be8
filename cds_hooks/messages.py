"""The messages of CDS Hooks, named as in the specification. An unset optional field is left out, as it requires."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Raw, Struct

Text = Annotated[str, Meta(min_length=1)]
LONGEST_SUMMARY = 139


class HookMessage(Struct, rename="camel", omit_defaults=True, frozen=True, kw_only=True):
    """The base of every message: immutable, in camelCase, and without its unset fields."""


class Service(HookMessage, frozen=True, kw_only=True):
    """One CDS service, as discovery describes it."""

    hook: str
    id: str
    description: str
    title: str | None = None
    prefetch: dict[str, str] = {}
    usage_requirements: str | None = None


class Discovery(HookMessage, frozen=True):
    """The response to discovery: every service on offer."""

    services: list[Service]


class FhirAuthorization(Struct, frozen=True):
    """The access token with which the service may read the client's FHIR server."""

    access_token: Annotated[str, Meta(pattern=r"^[!-~]+\Z")]

    def __repr__(self) -> str:
        return "FhirAuthorization(...)"  # the token must never reach a log


class HookRequest(HookMessage, frozen=True, kw_only=True):
    """A client's call of a service, with the hook's context and any prefetched data."""

    hook: Text
    hook_instance: Text
    context: dict[str, Any]
    prefetch: dict[str, Raw] | None = None  # unparsed, since each service reads FHIR its own way
    fhir_server: str | None = None
    fhir_authorization: FhirAuthorization | None = None


class Coding(HookMessage, frozen=True, kw_only=True):
    """A code, with its system and display."""

    code: str
    system: str | None = None
    display: str | None = None


class Source(HookMessage, frozen=True, kw_only=True):
    """Who a card's guidance comes from, and its topic."""

    label: str
    url: str | None = None
    topic: Coding | None = None


class Action(HookMessage, frozen=True, kw_only=True):
    """A change to a FHIR resource that a suggestion proposes."""

    type: Literal["create", "update", "delete"]
    description: str
    resource: dict[str, Any] | None = None


class Suggestion(HookMessage, frozen=True, kw_only=True):
    """A set of actions that the clinician can accept together."""

    label: str
    uuid: str | None = None
    actions: list[Action] = []


class Link(HookMessage, frozen=True, kw_only=True):
    """A link from a card to a web page or a SMART app."""

    label: str
    url: str
    type: Literal["absolute", "smart"]


class Card(HookMessage, frozen=True, kw_only=True):
    """One piece of decision support, for the EHR to display."""

    summary: str
    indicator: Literal["info", "warning", "critical"]
    source: Source
    uuid: str | None = None
    detail: str | None = None
    suggestions: list[Suggestion] = []
    selection_behavior: Literal["at-most-one", "any"] | None = None
    override_reasons: list[Coding] = []
    links: list[Link] = []

    def __post_init__(self) -> None:
        if not 0 < len(self.summary) <= LONGEST_SUMMARY:
            raise ValueError(f"A card's summary has 1 to {LONGEST_SUMMARY} characters.")
        if self.suggestions and not self.selection_behavior:
            raise ValueError("A card with suggestions needs a selection behaviour.")
        if not all(reason.display for reason in self.override_reasons):
            raise ValueError("Each of a card's override reasons needs a display.")


class HookResponse(HookMessage, frozen=True):
    """The response to a call. It has no cards when there is nothing to show."""

    cards: list[Card]


class ReasonCode(HookMessage, frozen=True, kw_only=True):
    """The coded reason for an override. Unlike a Coding it may lack its code, as Epic's sometimes does."""

    code: str | None = None
    system: str | None = None


class OverrideReason(HookMessage, frozen=True, kw_only=True):
    """Why a clinician overrode a card: a coded reason, a comment, or both."""

    reason: ReasonCode | None = None
    user_comment: str | None = None


class AcceptedSuggestion(HookMessage, frozen=True, kw_only=True):
    """The uuid of a suggestion that the clinician accepted."""

    id: str


class Feedback(HookMessage, frozen=True, kw_only=True):
    """What a clinician did with one card."""

    card: Annotated[str, Meta(min_length=1, max_length=256)]  # not always a UUID
    outcome: Literal["accepted", "overridden"]
    outcome_timestamp: Annotated[datetime, Meta(tz=True)]
    accepted_suggestions: list[AcceptedSuggestion] = []
    override_reason: OverrideReason | None = None
    override_reasons: OverrideReason | list[OverrideReason] | None = None  # Epic's spelling

    @property
    def reason(self) -> OverrideReason:
        """Return the override's reason, in whichever spelling it came."""
        given = self.override_reason or self.override_reasons or OverrideReason()
        return given[0] if isinstance(given, list) else given


class FeedbackBatch(HookMessage, frozen=True):
    """The body of a feedback call, which may cover several cards."""

    feedback: Annotated[list[Feedback], Meta(max_length=1000)]
