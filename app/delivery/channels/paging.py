"""Pages to people, through Apprise, and to the next person when an alert goes unanswered."""

import asyncio
from hashlib import sha256
from uuid import uuid4

import msgspec
from sqlalchemy import Connection

from app.chart.time import MINUTE
from app.delivery.channels.channel import AlertEvent, Channel, Outgoing, Sender, Transports
from app.delivery.page_text import PageText, page_text
from app.delivery.pagers import SEND_TIMEOUT, Pager
from app.links import alert_link
from app.logs import log
from app.settings import Settings
from app.store import alerts, beds, outbox, paging
from app.store.alerts import AlertRecord
from app.store.database import Database
from app.unit_settings import Recipient, unit_key

LATE_AFTER = 1 * MINUTE  # a page that is later than this is dropped if the alert has been answered meanwhile


class QueuedPage(msgspec.Struct, frozen=True):
    """A page in the outbox. It names its recipient, whose URL is a secret and stays in the settings."""

    unit: str | None
    is_operational: bool
    recipient: str
    text: PageText
    is_recorded: bool = True  # False for the page that says the database is down


class Paging(Channel):
    """Pages each of a unit's recipients once, when an alert has been unanswered for their `after_minutes`."""

    name = "page"
    in_order = False  # a pager that is down must not hold up the escalation
    send_within = SEND_TIMEOUT + 5

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._pagers = {recipient: Pager(recipient) for recipient in settings.every_recipient}

    @staticmethod
    def is_configured(settings: Settings) -> bool:
        """Return True if the settings name anyone to page."""
        return bool(settings.every_recipient)

    def messages(self, connection: Connection, alert: AlertRecord, event: AlertEvent, now: float) -> list[Outgoing]:
        """Return the pages that are due when an alert is raised or a reminder falls due."""
        if event not in ("raised", "reminder"):
            return []
        return self._claim_pages(connection, alert.id, now, is_reminder=event == "reminder")

    def follow_up(self, database: Database, now: float) -> None:
        """Escalate, and page the new unit of a patient who has moved with their alert unanswered."""
        with database.reading() as connection:
            waiting, paged = paging.unanswered(connection), paging.ids_of_active_alerts(connection)
        for alert in waiting:
            if any(_page_id(alert, recipient) not in paged for recipient in self._recipients_due(alert, now)):
                with database.transaction() as connection:
                    alerts.lock(connection, alert.id)  # an answer that is being given now is waited for
                    for page in self._claim_pages(connection, alert.id, now):
                        outbox.enqueue(connection, page.id, alert.id, self.name, page.body, now)

    def messages_without_store(self, alert: AlertRecord, event: AlertEvent) -> list[Outgoing]:
        """Page all of operations at once, since nobody can answer an alert that is not stored."""
        if event != "raised":
            return []
        text = page_text(alert, link=None)
        unrecorded = [
            QueuedPage(unit=None, is_operational=True, recipient=recipient.name, text=text, is_recorded=False)
            for recipient in self.settings.operations_recipients
        ]
        return [Outgoing(str(uuid4()), msgspec.json.encode(page)) for page in unrecorded]

    def sender(self, transports: Transports) -> Sender:
        """Return a function that sends one page in a thread, since Apprise blocks."""

        def send(page_id: str, body: bytes) -> None:
            page = msgspec.json.decode(body, type=QueuedPage)
            if page.is_recorded:
                self._send_if_needed(transports, page_id, page)
            else:
                self._send(page)

        return lambda page_id, body: asyncio.to_thread(send, page_id, body)

    def _claim_pages(
        self, connection: Connection, alert_id: str, now: float, *, is_reminder: bool = False
    ) -> list[Outgoing]:
        """Record and return the pages that are due about an alert, and that no process has recorded yet."""
        claimed = []
        for alert in paging.unanswered(connection, alert_id):
            for recipient in self._recipients_due(alert, now):
                page_id = _page_id(alert, recipient)
                kind: paging.Kind = "escalation" if recipient.after_minutes else "alert"
                is_new = paging.claim(connection, page_id, alert_id, recipient.name, kind, now)
                if not is_new and is_reminder and kind == "alert":
                    page_id, kind = str(uuid4()), "reminder"
                    is_new = paging.claim(connection, page_id, alert_id, recipient.name, kind, now)
                if is_new:
                    text = self._text(connection, alert, kind, now)
                    page = QueuedPage(alert.unit, alert.is_operational, recipient.name, text)
                    claimed.append(Outgoing(page_id, msgspec.json.encode(page)))
        return claimed

    def _text(self, connection: Connection, waiting: paging.Unanswered, kind: paging.Kind, now: float) -> PageText:
        alert, bed = alerts.record(connection, waiting.id), None
        assert alert
        if self.settings.page_patient_details and alert.source and alert.patient_id:
            bed = beds.of_patient(connection, alert.source, alert.patient_id)
        return page_text(alert, alert_link(self.settings.public_url, alert.id), kind, now - waiting.since, bed)

    def _recipients(self, unit: str | None, is_operational: bool) -> list[Recipient]:
        return self.settings.operations_recipients if is_operational else self.settings.recipients_of(unit)

    def _recipients_due(self, alert: paging.Unanswered, now: float) -> list[Recipient]:
        if not alert.is_operational and self.settings.is_silent(alert.unit):
            return []
        waited = max(now - alert.since, 0)
        return [
            recipient
            for recipient in self._recipients(alert.unit, alert.is_operational)
            if waited >= recipient.after_minutes * MINUTE
            and (alert.is_operational or alert.level >= recipient.min_level)
        ]

    def _send_if_needed(self, transports: Transports, page_id: str, page: QueuedPage) -> None:
        with transports.database.reading() as connection:
            pending = paging.pending(connection, page_id)
        if pending is None:
            return
        is_late = transports.clock() - pending.queued_at > LATE_AFTER
        is_needless = is_late and (pending.alert_closed_at is not None or pending.alert_status != "open")
        sent = not is_needless and self._send(page)
        with transports.database.transaction() as connection:
            paging.settle(connection, page_id, transports.clock(), sent=sent)

    def _send(self, page: QueuedPage) -> bool:
        """Send a page, or raise. Return False if its recipient has been taken out of the settings."""
        for recipient in self._recipients(page.unit, page.is_operational):
            if recipient.name == page.recipient:
                self._pagers[recipient].send(page.text)
                return True
        log.warning("page dropped", cause="its recipient is no longer in the settings", recipient=page.recipient)
        return False


def _page_id(alert: paging.Unanswered, recipient: Recipient) -> str:
    return sha256(msgspec.json.encode([alert.id, unit_key(alert.unit), recipient.name])).hexdigest()[:32]
