"""From a request to its entries in the audit trail."""

import asyncio
import math
from collections.abc import Callable

from starlette.requests import Request

from app.chart.time import MINUTE
from app.store import audit
from app.store.database import Database

# A board refreshes itself every few seconds, and would bury the trail.
SAME_LOOK = 15 * MINUTE
MOST_LOOKS = 200_000


class Trail:
    def __init__(self, database: Database, clock: Callable[[], float]) -> None:
        self._database, self._clock = database, clock
        self._looked_at: dict[tuple[str, str, audit.Touch], float] = {}

    async def write(self, request: Request, status: int) -> None:
        """Each patient that it touched; and a refusal, whatever was asked for."""
        state, now = request.state, self._clock()
        if not (state.touches or status == 403):
            return
        actor = " for ".join(filter(None, (state.caller.name, getattr(state, "user", None))))
        # The route and not the path, which may name a patient.
        action = f"{request.method} {getattr(request.scope.get('route'), 'path', '')}".strip()
        touches = list(dict.fromkeys(state.touches))
        is_look = request.method == "GET" and status == 200
        if is_look:
            touches = [it for it in touches if now - self._looked_at.get((actor, action, it), -math.inf) >= SAME_LOOK]
        if not touches and status != 403:
            return

        def record() -> None:
            with self._database.transaction() as connection:
                audit.record(connection, now, actor, action, touches, status=status)

        await asyncio.to_thread(record)
        if is_look:
            if len(self._looked_at) > MOST_LOOKS:
                self._looked_at.clear()
            self._looked_at |= {(actor, action, it): now for it in touches}
