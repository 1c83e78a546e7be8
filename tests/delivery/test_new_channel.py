"""A channel that a newcomer might write: one class, listed in CHANNELS."""

import pytest

from app.delivery import channels
from app.delivery.channels.channel import Channel, Outgoing
from tests.support.story import Story
from tests.support.unit import watching


class Whiteboard(Channel):
    name = "whiteboard"

    def __init__(self, settings):
        super().__init__(settings)
        self.lines = []

    @staticmethod
    def is_configured(settings):
        return True

    def messages(self, connection, alert, event, now):
        return [Outgoing(f"{alert.id} {event}", f"{alert.place}: {alert.topic} {event}".encode())]

    def sender(self, transports):
        async def send(message_id, body):
            self.lines.append(body.decode())

        return send


class Broken(Whiteboard):
    name = "broken"

    def messages(self, connection, alert, event, now):
        raise KeyError(alert.patient_id)


def whiteboard_after_shock(monkeypatch, *listed):
    monkeypatch.setattr(channels, "CHANNELS", listed)
    service = watching({"Bed 1": Story().in_shock()}).poll(0)
    courier = service.scheduler.courier
    service.run(courier.deliver("whiteboard"))
    return courier.channels["whiteboard"].lines


def test_a_listed_channel_needs_nothing_else_to_get_alerts(monkeypatch):
    assert whiteboard_after_shock(monkeypatch, Whiteboard) == ["Bed 1: septicshock raised"]


@pytest.mark.usefixtures("each_database")
def test_a_channel_that_cannot_write_its_message_stops_neither_the_alert_nor_the_others(monkeypatch, logged):
    assert whiteboard_after_shock(monkeypatch, Broken, Whiteboard) == ["Bed 1: septicshock raised"]
    assert '"channel": "broken"' in logged.getvalue()
