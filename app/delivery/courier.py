"""Sending the outbox. A message is tried until it arrives; it may arrive twice, always under one id."""

import asyncio
from collections.abc import Sequence

from app.delivery.channels.channel import Channel, Transports
from app.logs import log
from app.store import outbox

LONGEST_RETRY = 300.0  # seconds
MESSAGES_AT_ONCE = 16


class Courier:
    """Sends what is due on each channel. Any number of processes may run one: each message is leased to one of them."""

    def __init__(self, channels: Sequence[Channel], transports: Transports) -> None:
        self._database, self._clock = transports.database, transports.clock
        self.channels = {channel.name: channel for channel in channels}
        self.senders = {channel.name: channel.sender(transports) for channel in channels}

    async def deliver(self, channel_name: str) -> None:
        """Send the channel's messages until none is due, or none arrives."""
        channel = self.channels[channel_name]
        await asyncio.to_thread(channel.follow_up, self._database, self._clock())
        while due := await asyncio.to_thread(self._lease, channel):
            if not any(await asyncio.gather(*(self._send(channel, message) for message in due))):
                return

    def _lease(self, channel: Channel) -> list[outbox.DueMessage]:
        now = self._clock()
        lease_ends_at = now + 2 * channel.send_within
        with self._database.transaction() as connection:
            return outbox.lease(
                connection, channel.name, now, lease_ends_at, MESSAGES_AT_ONCE, in_order=channel.in_order
            )

    async def _send(self, channel: Channel, message: outbox.DueMessage) -> bool:
        """Send one message and record the outcome. Return True if it arrived."""
        retry_at = None
        try:
            async with asyncio.timeout(channel.send_within):
                await self.senders[channel.name](message.id, message.body.encode())
        except Exception as error:  # whatever it was, the message is kept and the others go on
            retry_at = self._clock() + _backoff(message.attempts)
            log.warning(
                "delivery failed", channel=channel.name, error=type(error).__name__, attempts=message.attempts + 1
            )
        await asyncio.to_thread(self._settle, message.number, retry_at)
        return retry_at is None

    def _settle(self, number: int, retry_at: float | None) -> None:
        with self._database.transaction() as connection:
            outbox.settle(connection, number, retry_at)


def _backoff(attempts: int) -> float:
    """Return the seconds to wait after a failure. They double with each attempt, up to a limit."""
    return min(2 ** min(attempts, 20), LONGEST_RETRY)
