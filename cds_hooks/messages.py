"""What a client and a service say to each other. An optional field that is unset is left out, as the spec demands."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Raw, Struct

Text = Annotated[str, Meta(min_length=1)]
LONGEST_SUMMARY = 139


class Message(Struct, rename="camel", omit_defaults=True, frozen=True, kw_only=True):
    pass


class Service(Message, frozen=True, kw_only=True):
    hook: str
    id: str
    description: str
    title: str | None = None
    prefetch: dict[str, str] = {}
    usage_requirements: str | None = None


class Discovery(Message, frozen=True):
    services: list[Service]


class FhirAuthorization(Struct, frozen=True):
    access_token: Annotated[str, Meta(pattern=r"^[!-~]+\Z")]

    def __repr__(self) -> str:
        return "FhirAuthorization(...)"  # the token must never reach a log


class HookRequest(Message, frozen=True, kw_only=True):
    hook: Text
    hook_instance: Text
    context: dict[str, Any]
    prefetch: dict[str, Raw] | None = None  # unparsed, since each service reads FHIR its own way
    fhir_server: str | None = None
    fhir_authorization: FhirAuthorization | None = None


class Coding(Message, frozen=True, kw_only=True):
    code: str
    system: str | None = None
    display: str | None = None


class Source(Message, frozen=True, kw_only=True):
    label: str
    url: str | None = None
    topic: Coding | None = None


class Card(Message, frozen=True, kw_only=True):
    summary: str
    indicator: Literal["info", "warning", "critical"]
    source: Source
    uuid: str | None = None
    detail: str | None = None

    def __post_init__(self) -> None:
        if not 0 < len(self.summary) <= LONGEST_SUMMARY:
            raise ValueError(f"A card's summary has 1 to {LONGEST_SUMMARY} characters.")


class HookResponse(Message, frozen=True):
    cards: list[Card]
