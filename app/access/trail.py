"""From a request to its entries in the audit trail."""

import asyncio
import math
from collections.abc import Callable
from functools import partial

from starlette.requests import Request

from app.chart.time import MINUTE
from app.store import audit
from app.store.nonblocking import NonBlockingDatabase

# A board refreshes itself every few seconds, and would bury the trail.
SAME_LOOK = 15 * MINUTE
MOST_LOOKS = 200_000


class AuditRecorder:
    """Records each patient that a request touched; and a refusal, whatever was asked for."""

    def __init__(self, database: NonBlockingDatabase, clock: Callable[[], float]) -> None:
        self._database, self._clock = database, clock
        self._looked_at: dict[tuple[str, str, audit.AuditEvent], float] = {}

    async def write(self, request: Request, status: int) -> None:
        """Record the request, or raise."""
        if not (request.state.audit_events or status == 403):
            return
        now, (actor, action) = self._clock(), _actor_and_action(request)
        events = list(dict.fromkeys(request.state.audit_events))
        is_look = request.method == "GET" and status == 200
        if is_look:
            events = [
                event
                for event in events
                if abs(now - self._looked_at.get((actor, action, event), math.inf)) >= SAME_LOOK
            ]
        if not events and status != 403:
            return

        def record() -> None:
            with self._database.database.transaction() as connection:
                audit.record(connection, now, actor, action, events, status=status)

        await asyncio.to_thread(record)
        if is_look:
            if len(self._looked_at) > MOST_LOOKS:
                self._looked_at.clear()
            self._looked_at |= {(actor, action, event): now for event in events}

    async def write_soon(self, request: Request, status: int) -> None:
        """Queue the request's record, in one commit with what its route left in `state.writes`, and wait briefly."""
        state, now = request.state, self._clock()
        if state.audit_events or status == 403:
            (actor, action), events = _actor_and_action(request), list(dict.fromkeys(state.audit_events))
            record = partial(audit.record, time=now, actor=actor, action=action, events=events, status=status)
            written = self._database.queue([*state.writes, record], getattr(state, "bytes_held", 0))
            await self._database.wait_briefly_for(written)


def _actor_and_action(request: Request) -> tuple[str, str]:
    """Return who asked, and the route. That is not the path, which may name a patient."""
    actor = " for ".join(filter(None, (request.state.caller.name, getattr(request.state, "user", None))))
    return actor, f"{request.method} {getattr(request.scope.get('route'), 'path', '')}".strip()
