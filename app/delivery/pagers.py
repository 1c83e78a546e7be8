"""Reaching one recipient through Apprise: by email, Teams, an SMS gateway, a pager service and many more."""

import logging

from app.delivery.page_text import PageText
from app.errors import ConfigurationError, DeliveryError
from app.unit_settings import Recipient

SEND_TIMEOUT = 25  # seconds


class Pager:
    """One recipient's device or mailbox."""

    def __init__(self, recipient: Recipient) -> None:
        import apprise  # slow to import, and only a site that pages needs it

        logging.getLogger("apprise").propagate = False  # it quotes URLs, which hold passwords, and what was sent
        self._apprise = apprise.Apprise(asset=apprise.AppriseAsset(app_id="sepsis-cds", async_mode=False))
        if not self._apprise.add(recipient.url.get_secret_value()) or len(self._apprise) != 1:
            raise ConfigurationError(
                f"The url of the recipient {recipient.name!r} is not one URL that Apprise knows. See docs/units.md."
            )

    def send(self, text: PageText) -> None:
        """Send a page, and wait until its gateway has taken it."""
        from apprise import NotifyFormat, NotifyType

        urgency = NotifyType.FAILURE if text.is_critical else NotifyType.WARNING
        if not self._apprise.notify(text.body, text.title, urgency, NotifyFormat.TEXT, timeout=SEND_TIMEOUT):
            raise DeliveryError("the gateway could not be reached, or refused the page")
