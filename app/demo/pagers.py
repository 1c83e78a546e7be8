"""The simulated staff's pagers. Pages reach them through the real outbox and Apprise, and never leave this process."""

import secrets
from collections import defaultdict, deque
from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from apprise import NotifyType
from apprise.decorators import notify
from fastapi import APIRouter, Request, Response
from pydantic import SecretStr

from app.access.routes import needs
from app.chart.time import to_datetime
from app.settings import Settings
from app.unit_settings import Recipient
from app.web.rendering import PageRenderer

PAGES_KEPT = 8  # on each pager


class ReceivedPage(NamedTuple):
    """A page as it arrived."""

    time: datetime
    text: str
    link: str
    is_critical: bool


class Pagers:
    """What each simulated recipient has been sent, newest first."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._host = clock, f"pagers-{secrets.token_hex(4)}"
        self._received: dict[str, deque[ReceivedPage]] = defaultdict(lambda: deque(maxlen=PAGES_KEPT))
        _BY_HOST[self._host] = self

    def recipient(self, name: str, **settings: Any) -> Recipient:
        """Return the settings of someone who carries a new pager."""
        return Recipient(name=name, url=SecretStr(f"simulated://{self._host}/{secrets.token_hex(4)}"), **settings)

    def received_by(self, recipient: Recipient) -> list[ReceivedPage]:
        """Return what is on a recipient's pager."""
        return list(self._received[recipient.url.get_secret_value().rpartition("/")[2]])

    def receive(self, number: str, body: str, *, is_critical: bool) -> None:
        """Put a page on the pager with this number."""
        text, _, link = body.rpartition("\n")
        self._received[number].appendleft(ReceivedPage(to_datetime(self._clock()), text.strip(), link, is_critical))


_BY_HOST: WeakValueDictionary[str, Pagers] = WeakValueDictionary()


def _deliver(body: str, title: str, notify_type: NotifyType, *_: object, meta: dict[str, Any], **__: object) -> None:
    """Take a page that Apprise sends to a `simulated://HOST/NUMBER` URL."""
    _BY_HOST[meta["host"]].receive(meta["fullpath"].strip("/"), body, is_critical=notify_type == NotifyType.FAILURE)


notify(on="simulated")(_deliver)  # type: ignore[no-untyped-call]


def pagers_router(pages: PageRenderer, settings: Settings, pagers: Pagers) -> APIRouter:
    """Return the route that shows every pager."""
    routes = pages.router()

    @routes.get("/pagers", dependencies=[needs("clinician")])
    def show(request: Request) -> Response:
        return pages.render(request, "pagers.html", units=settings.units, received_by=pagers.received_by)

    return routes
