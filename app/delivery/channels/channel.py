"""What every delivery channel does: write messages in an alert's own transaction, and send them afterwards."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import ClassVar, Literal, NamedTuple

import httpx
from sqlalchemy import Connection

from app.settings import Settings
from app.sources.fhir.client.requests import FhirClient
from app.store.alerts import AlertRecord
from app.store.database import Database

AlertEvent = Literal["raised", "reminder", "withdrawn", "closed"]
Sender = Callable[[str, bytes], Awaitable[None]]  # takes a message's id and body, and raises if it did not arrive


class Outgoing(NamedTuple):
    """A message for the outbox."""

    id: str  # the same at every attempt, so that the receiver can drop a duplicate
    body: bytes


class Transports(NamedTuple):
    """What a channel may send with."""

    http: httpx.AsyncClient
    new_fhir_client: Callable[[], FhirClient]
    database: Database
    clock: Callable[[], float]


class Channel(ABC):
    """A way to notify another system, or a person, of alerts."""

    name: ClassVar[str]  # its key in the outbox
    in_order: ClassVar[bool] = True  # an alert's message waits until its earlier ones have arrived
    send_within: ClassVar[float] = 10  # seconds

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @staticmethod
    @abstractmethod
    def is_configured(settings: Settings) -> bool:
        """Return True if the settings turn this channel on."""

    @abstractmethod
    def messages(self, connection: Connection, alert: AlertRecord, event: AlertEvent, now: float) -> list[Outgoing]:
        """Return what to send about an event. It is queued in the event's own transaction, so do not block here.

        An alert about a fault of the service has no patient.
        """

    @abstractmethod
    def sender(self, transports: Transports) -> Sender:
        """Return the function that sends one message."""

    def follow_up(self, database: Database, now: float) -> None:  # noqa: B027 (most channels have none)
        """Queue the messages that are due because time has passed, such as escalations."""

    def messages_without_store(self, alert: AlertRecord, event: AlertEvent) -> list[Outgoing]:
        """Return what to send about the alert that the database is down. It bypasses the outbox."""
        return []
