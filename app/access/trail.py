"""Writes each request's entries in the audit trail."""

import asyncio
from collections.abc import Callable
from functools import partial

from starlette.requests import Request

from app.chart.time import MINUTE
from app.store import audit
from app.store.nonblocking import NonBlockingDatabase

# The board refreshes every few seconds, so one caller's view of a patient by one route is recorded only this often.
RECORD_VIEW_EVERY = 15 * MINUTE
MOST_VIEWS_REMEMBERED = 200_000

_View = tuple[str, str, audit.AuditEvent]  # the actor, the action and the patient


class AuditRecorder:
    """Records each patient whom a request showed or changed, and every request that was refused with 403."""

    def __init__(self, database: NonBlockingDatabase, clock: Callable[[], float]) -> None:
        self._database, self._clock = database, clock
        self._view_recorded_at: dict[_View, float] = {}

    async def write(self, request: Request, status: int) -> None:
        """Record the request, or raise."""
        if not (request.state.audit_events or status == 403):
            return
        now, (actor, action) = self._clock(), _actor_and_action(request)
        events = list(dict.fromkeys(request.state.audit_events))
        is_view = request.method == "GET" and status == 200
        if is_view:
            events = [event for event in events if not self._was_just_recorded((actor, action, event), now)]
        if not events and status != 403:
            return

        def record() -> None:
            with self._database.database.transaction() as connection:
                audit.record(connection, now, actor, action, events, status=status)

        await asyncio.to_thread(record)
        if is_view:
            if len(self._view_recorded_at) > MOST_VIEWS_REMEMBERED:
                self._view_recorded_at.clear()
            self._view_recorded_at |= {(actor, action, event): now for event in events}

    async def write_soon(self, request: Request, status: int) -> None:
        """Queue the request's record, in one commit with what its route left in `state.writes`, and wait briefly."""
        state, now = request.state, self._clock()
        if state.audit_events or status == 403:
            (actor, action), events = _actor_and_action(request), list(dict.fromkeys(state.audit_events))
            record = partial(audit.record, time=now, actor=actor, action=action, events=events, status=status)
            written = self._database.queue([*state.writes, record], getattr(state, "bytes_held", 0))
            await self._database.wait_briefly_for(written)

    def _was_just_recorded(self, view: _View, now: float) -> bool:
        return view in self._view_recorded_at and abs(now - self._view_recorded_at[view]) < RECORD_VIEW_EVERY


def _actor_and_action(request: Request) -> tuple[str, str]:
    """Return the caller's name and the route's template. The path itself may name a patient."""
    actor = " for ".join(filter(None, (request.state.caller.name, getattr(request.state, "user", None))))
    return actor, f"{request.method} {getattr(request.scope.get('route'), 'path', '')}".strip()
