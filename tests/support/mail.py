"""A real SMTP server on loopback."""

from contextlib import contextmanager
from email import message_from_bytes, policy

from aiosmtpd.controller import Controller

from tests.support.postgresql import free_port


class Mailboxes:
    def __init__(self):
        self.port, self.messages, self.refusing = free_port(), [], set()

    def recipient(self, name, **more):
        """The settings of someone who is paged at NAME@hospital.example."""
        url = f"mailto://127.0.0.1:{self.port}?from=cds@hospital.example&to={name}@hospital.example"
        return {"name": name, "url": url, **more}

    def paged(self):
        return [name for name, _ in self.messages]

    def text(self, index):
        return self.messages[index][1].get_body(["plain"]).get_content()

    async def handle_DATA(self, server, session, envelope):
        name = envelope.rcpt_tos[0].partition("@")[0]
        if name in self.refusing:
            return "451 Try again later"
        self.messages.append((name, message_from_bytes(envelope.content, policy=policy.default)))
        return "250 OK"


@contextmanager
def smtp_server():
    mailboxes = Mailboxes()
    controller = Controller(mailboxes, "127.0.0.1", mailboxes.port, server_hostname="localhost", ready_timeout=60)
    controller.start()
    try:
        yield mailboxes
    finally:
        controller.stop()
