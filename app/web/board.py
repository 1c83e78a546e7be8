"""The unit board: unanswered alerts first, and then every bed, sickest first."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Query, Request, Response

from app.access.routes import audit_access, caller_of, needs
from app.polling.status import Bed, census_status
from app.site import Site
from app.store import alerts
from app.unit_settings import unit_key
from app.web.plot import sparkline
from app.web.rendering import PageRenderer
from app.web.search import matching, words_of
from app.web.wording import look_of_bed

BEDS_A_PAGE = 60
# The board works these two faults out for itself, since their alerts keep the counts that they were raised with.
_COUNTED_BY_THE_BOARD = ("censusstale", "chartsstale")

QueryText = Annotated[str, Query(max_length=256)]


class UnitTab(NamedTuple):
    """A unit in the picker."""

    name: str
    unanswered: int
    is_chosen: bool


def board_router(pages: PageRenderer, site: Site) -> APIRouter:
    """Return the board's route."""
    routes = pages.router()

    @routes.get("/", dependencies=[needs("clinician")])
    def board(
        request: Request, unit: QueryText = "", find: QueryText = "", page: Annotated[int, Query(ge=1)] = 1
    ) -> Response:
        caller = caller_of(request)
        with site.database.reading() as connection:
            census = census_status(connection, site.settings, pages.clock())
            faults = [alert for alert in alerts.operational(connection) if alert.topic not in _COUNTED_BY_THE_BOARD]
        visible = [bed for bed in census.patients if caller.may_see(bed.source, bed.patient_id)]
        tabs = [] if caller.patient else _unit_tabs(visible, list(site.settings.units), unit)
        in_unit = [bed for bed in visible if not unit or unit_key(bed.unit) == unit_key(unit)]
        beds = sorted(matching(in_unit, find), key=_unanswered_first)
        unanswered = sum(map(_is_unanswered, beds))
        page_size = max(BEDS_A_PAGE, unanswered)  # so that none of them is on a later page
        last_page = max(math.ceil(len(beds) / page_size), 1)
        page = min(page, last_page)
        shown = beds[(page - 1) * page_size : page * page_size]
        for source in {bed.source for bed in shown}:
            audit_access(request, source, *(bed.patient_id for bed in shown if bed.source == source))
        return pages.render(
            request,
            "board.html",
            census=census,
            faults=faults,
            tabs=tabs,
            unit=next((tab.name for tab in tabs if tab.is_chosen), unit),
            is_unknown_unit=bool(unit) and not in_unit and not any(tab.is_chosen for tab in tabs),
            shows_units=not unit and len(tabs) > 1,
            beds=shown,
            total=len(beds),
            counts=Counter(map(look_of_bed, beds)),
            unanswered=unanswered,
            unanswered_out_of_sight=sum(map(_is_unanswered, in_unit)) - sum(map(_is_unanswered, shown)),
            stale=sum(bed.stale for bed in beds),
            find=find,
            page=page,
            last_page=last_page,
            sparkline=sparkline,
        )

    return routes


def _is_unanswered(bed: Bed) -> bool:
    return bed.alert is not None and bed.alert.status == "open"


def _unanswered_first(bed: Bed) -> int:
    """Return a sort key that puts the gravest unanswered alerts first, and leaves the other beds in their order."""
    return -max(bed.alert.level, bed.level, 1) if bed.alert and _is_unanswered(bed) else 0


def _unit_tabs(beds: Sequence[Bed], configured: Sequence[str], chosen: str) -> list[UnitTab]:
    """Return every unit that has a patient or settings, in natural order: ICU 2 before ICU 10."""
    names = {unit_key(name): name for name in (*(bed.unit for bed in beds), *configured) if name}
    unanswered = Counter(unit_key(bed.unit) for bed in beds if _is_unanswered(bed))
    tabs = [UnitTab(name, unanswered[key], key == unit_key(chosen)) for key, name in names.items()]
    return sorted(tabs, key=lambda tab: [word.zfill(9) if word.isdigit() else word for word in words_of(tab.name)])
