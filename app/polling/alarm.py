"""Raises the one alert that cannot be stored: that the database does not work."""

import asyncio
from collections import deque
from collections.abc import Callable
from uuid import uuid4

from msgspec.structs import replace

from app.chart.time import to_datetime
from app.delivery.channels.channel import AlertEvent, Outgoing
from app.delivery.courier import Courier
from app.logs import log
from app.store.alerts import AlertRecord
from app.store.health import DatabaseHealth

TOPIC = "databasefault"
FAILED_CHECKS = 2  # in a row; one may be a restart or a brief lock
MOST_UNSENT = 100  # on each channel


class DatabaseAlarm:
    """Logs the fault, and sends it directly on each channel, in the form of any other operational alert."""

    def __init__(self, health: DatabaseHealth, courier: Courier, clock: Callable[[], float]) -> None:
        self._health, self._courier, self._clock = health, courier, clock
        self._failures = 0
        self._alert: AlertRecord | None = None
        self._unsent: dict[str, deque[Outgoing]] = {name: deque(maxlen=MOST_UNSENT) for name in courier.channels}

    async def check(self) -> None:
        """Probe the database, raise or close the alarm, and send what is still unsent."""
        fault, now = await self._health.fault(), to_datetime(self._clock())
        self._failures = self._failures + 1 if fault else 0
        if self._failures >= FAILED_CHECKS and not self._alert:
            summary = f"The database does not work: {fault}. Alerts are not being raised or delivered"
            log.error(summary)
            self._alert = AlertRecord(
                id=str(uuid4()),
                topic=TOPIC,
                indicator="warning",
                summary=summary,
                raised_at=now,
                level=0,
                status="open",
            )
            self._announce(self._alert, "raised")
        elif self._alert and not fault:
            log.info("the database works again")
            self._announce(replace(self._alert, closed_at=now, closed_as="resolved"), "closed")
            self._alert = None
        await asyncio.gather(*map(self._deliver, self._unsent))

    def _announce(self, alert: AlertRecord, event: AlertEvent) -> None:
        for name, channel in self._courier.channels.items():
            self._unsent[name] += channel.messages_without_store(alert, event)

    async def _deliver(self, name: str) -> None:
        channel, unsent = self._courier.channels[name], self._unsent[name]
        for message in list(unsent):
            try:
                async with asyncio.timeout(channel.send_within):
                    await self._courier.senders[name](*message)
                unsent.remove(message)
            except Exception as error:
                log.warning("delivery failed", channel=name, error=type(error).__name__)
                if channel.in_order:
                    return
