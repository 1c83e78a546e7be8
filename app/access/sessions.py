"""A browser's sessions: one for signing in, and one for each chart that an EHR has launched.

Each has a cookie of its own and a row in the store, so that any replica knows it and signing out ends it.
A launched page names its session with `?tab=`, which is no secret: it only says which cookie to look at.
"""

import re
import secrets
import time

from sqlalchemy import Connection
from starlette.requests import Request
from starlette.responses import Response

from app.access.caller import Caller
from app.access.cookies import Cookies
from app.chart.time import HOUR
from app.settings import Settings
from app.store import audit, sessions
from app.store.database import Database

SIGNED_IN, LAUNCHED = "session", "tab-"  # the names of the cookies
TAB = "tab"  # the query parameter
MOST_TABS = 30  # a browser sends every cookie with every request
_TAB_NAME = re.compile(r"[0-9a-f]{8}")


class Sessions:
    """Begins, finds and ends sessions."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._longest = database, settings.session_hours * HOUR
        self.cookies = Cookies(settings)

    def has_any(self, request: Request) -> bool:
        """Return True if the request has a session's cookie, without reading the database."""
        return bool(self.cookies.get(request, SIGNED_IN) or self._tab_secrets(request))

    def caller(self, request: Request) -> Caller | None:
        """Return the user of the request's session, or None if it has ended.

        That is the session which `?tab=` names; with no tab, the sign-in's; and with no sign-in, the latest launch's.
        An ended session never falls back to another, which could be someone else's.
        """
        tab, secret = request.query_params.get(TAB), self.cookies.get(request, SIGNED_IN)
        with self._database.reading() as connection:
            if tab is None and secret:
                return _caller(sessions.find(connection, secret, time.time()), None)
            launches = self._launches(connection, request)
        tab = next(iter(launches), "") if tab is None else tab
        return _caller(launches.get(tab), tab)

    def sign_in(self, request: Request, response: Response, caller: Caller) -> None:
        """Begin a session in place of the browser's last sign-in."""
        with self._database.transaction() as connection:
            sessions.end(connection, self.cookies.get(request, SIGNED_IN) or "")
            self.cookies.set(response, SIGNED_IN, _begin(connection, caller, self._longest))

    def launch(self, request: Request, response: Response, caller: Caller, seconds: float) -> None:
        """Begin a session for the caller's tab. Other tabs go on, unless another user launched them."""
        with self._database.transaction() as connection:
            launches = self._launches(connection, request)
            kept = [tab for tab, session in launches.items() if session.name == caller.name][: MOST_TABS - 1]
            secret = _begin(connection, caller, min(seconds, self._longest))
            self.cookies.set(response, f"{LAUNCHED}{caller.tab}", secret)
            for tab, secret in self._tab_secrets(request).items():
                if tab not in kept:
                    sessions.end(connection, secret)
                    self.cookies.drop(response, LAUNCHED + tab)

    def end_all(self, request: Request, response: Response) -> None:
        """End every session that this browser has."""
        secret_by_cookie = {LAUNCHED + tab: secret for tab, secret in self._tab_secrets(request).items()}
        if secret := self.cookies.get(request, SIGNED_IN):
            secret_by_cookie[SIGNED_IN] = secret
        if secret_by_cookie:
            with self._database.transaction() as connection:
                for name, secret in secret_by_cookie.items():
                    sessions.end(connection, secret)
                    self.cookies.drop(response, name)

    def _tab_secrets(self, request: Request) -> dict[str, str]:
        cookies = self.cookies.starting_with(request, LAUNCHED)
        return {tab: secret for tab, secret in cookies.items() if _TAB_NAME.fullmatch(tab)}

    def _launches(self, connection: Connection, request: Request) -> dict[str, sessions.Session]:
        """Return the live sessions by tab, the one that will last longest first."""
        now, newest = time.time(), list(self._tab_secrets(request).items())[-2 * MOST_TABS :]
        live = [(tab, session) for tab, secret in newest if (session := sessions.find(connection, secret, now))]
        return dict(sorted(live, key=lambda pair: -pair[1].expires_at))


def new_tab() -> str:
    """Return a name for a launch's tab."""
    return secrets.token_hex(4)


def _begin(connection: Connection, caller: Caller, seconds: float) -> str:
    secret, now = secrets.token_urlsafe(32), time.time()
    source, patient_id = caller.patient or (None, None)
    session = sessions.Session(
        caller.name, caller.display_name, sorted(caller.roles), source, patient_id, now + seconds
    )
    sessions.begin(connection, secret, session)
    audit.record(connection, now, caller.name, "sign-in")
    return secret


def _caller(session: sessions.Session | None, tab: str | None) -> Caller | None:
    if session is None:
        return None
    patient = (session.source, session.patient_id) if session.source and session.patient_id else None
    return Caller(session.name, frozenset(session.roles), patient, display_name=session.display_name, tab=tab)
