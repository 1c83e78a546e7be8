"""Each event as signed JSON, posted to one URL."""

import hmac
from uuid import uuid4

import msgspec
from sqlalchemy import Connection

from app.delivery.channels.channel import AlertEvent, Channel, Outgoing, Sender, Transports
from app.links import alert_link
from app.settings import Settings
from app.store.alerts import AlertRecord


class Webhook(Channel):
    """Posts every event of every alert to `webhook_url`."""

    name = "webhook"

    @staticmethod
    def is_configured(settings: Settings) -> bool:
        """Return True if `webhook_url` is set."""
        return settings.webhook_url is not None

    def messages(self, connection: Connection, alert: AlertRecord, event: AlertEvent, now: float) -> list[Outgoing]:
        """Return one message for any event, with a link to the alert."""
        return [_message(alert, event, alert_link(self.settings.public_url, alert.id))]

    def messages_without_store(self, alert: AlertRecord, event: AlertEvent) -> list[Outgoing]:
        """Return the message with no link, since the alert could not be stored."""
        return [_message(alert, event, link=None)]

    def sender(self, transports: Transports) -> Sender:
        """Return a function that signs a message and posts it, raising unless it is accepted."""
        url, secret = self.settings.webhook_url, self.settings.webhook_secret
        assert url
        assert secret

        async def send(message_id: str, body: bytes) -> None:
            now = int(transports.clock())
            headers = {
                "Content-Type": "application/json",
                "Sepsis-Cds-Id": message_id,
                "Sepsis-Cds-Timestamp": str(now),
                "Sepsis-Cds-Signature": signature(secret.get_secret_value(), message_id, now, body),
            }
            async with transports.http.stream("POST", url, content=body, headers=headers) as response:
                response.raise_for_status()  # the status is the receipt, so the body is never read

        return send


def signature(secret: str, message_id: str, timestamp: int, body: bytes) -> str:
    """Return the value of the signature header."""
    return "sha256=" + hmac.new(secret.encode(), f"{message_id}.{timestamp}.".encode() + body, "sha256").hexdigest()


def _message(alert: AlertRecord, event: AlertEvent, link: str | None) -> Outgoing:
    message_id = str(uuid4())
    body = {"id": message_id, "event": event, "unit": alert.unit, "bed": alert.place, "link": link, "alert": alert}
    return Outgoing(message_id, msgspec.json.encode(body))
