"""A signed-in browser. The session is in the store, so that any replica knows it and signing out ends it."""

import secrets
import time

from starlette.requests import Request
from starlette.responses import Response

from app.access.caller import Caller
from app.access.cookies import Cookies
from app.chart.time import HOUR
from app.settings import Settings
from app.store import audit, sessions
from app.store.database import Database

COOKIE = "session"


class Sessions:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._longest = database, settings.session_hours * HOUR
        self.cookies = Cookies(settings)

    def secret_of(self, request: Request) -> str | None:
        return self.cookies.get(request, COOKIE)

    def caller(self, secret: str) -> Caller | None:
        with self._database.reading() as connection:
            row = sessions.find(connection, secret, time.time())
        if row is None:
            return None
        return Caller(row.name, frozenset(row.roles), (row.source, row.patient_id) if row.source else None)

    def begin(self, request: Request, response: Response, caller: Caller, seconds: float | None = None) -> None:
        """It takes the place of any session that this browser had."""
        secret, now = secrets.token_urlsafe(32), time.time()
        source, patient_id = caller.patient or (None, None)
        with self._database.transaction() as connection:
            sessions.end(connection, self.secret_of(request) or "")
            sessions.begin(
                connection,
                secret,
                name=caller.name,
                roles=sorted(caller.roles),
                source=source,
                patient_id=patient_id,
                expires_at=now + min(seconds or self._longest, self._longest),
            )
            audit.record(connection, now, caller.name, "sign-in")
        self.cookies.set(response, COOKIE, secret)

    def end(self, request: Request, response: Response) -> None:
        if secret := self.secret_of(request):
            with self._database.transaction() as connection:
                sessions.end(connection, secret)
            self.cookies.drop(response, COOKIE)
