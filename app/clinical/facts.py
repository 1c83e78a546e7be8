"""What an alert needs to know of a patient's care, row by row and whatever the state. No row sees the future."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from app.chart.arrays import Bools, Floats
from app.chart.chart import Antibiotic, Culture
from app.chart.grid import Grid
from app.chart.time import FOREVER, HOUR
from app.clinical.admission import blood_cultures, latest_by_row, operations, rows_of
from app.clinical.antimicrobials import Antimicrobials, suits_failing_circulation
from app.clinical.intake_output import norepinephrine_equivalent
from app.clinical.limits import LIMITS

_LIMITS = LIMITS["treatment"]


class CareFacts:
    """The care of this admission. "Effective" means able to treat sepsis: not prophylaxis, nor too weak a drug."""

    def __init__(self, grid: Grid, antimicrobials: list[Antimicrobials]) -> None:
        self._grid, self._antimicrobials = grid, antimicrobials

    @cached_property
    def last_effective_dose(self) -> Floats:
        """Return when the last effective dose was given; -inf before the first."""
        return self._latest([stay.effective_doses for stay in self._antimicrobials])

    @cached_property
    def antibiotic_given(self) -> Bools:
        """Return True while an effective dose still covers the patient."""
        return self._covers(self.last_effective_dose)

    @cached_property
    def antibiotic_injected(self) -> Bools:
        """Return True while a dose that would do for a failing circulation still covers the patient."""
        doses = [list(filter(suits_failing_circulation, stay.effective_doses)) for stay in self._antimicrobials]
        if doses == [stay.effective_doses for stay in self._antimicrobials]:
            return self.antibiotic_given
        return self._covers(self._latest(doses))

    def _covers(self, last_dose: Floats) -> Bools:
        """Return True while a dose at that time is recent enough, which is for longer if an order is in force."""
        covers = np.where(
            self.antibiotic_ordered, _LIMITS["dose_covers_while_ordered_hours"], _LIMITS["dose_covers_hours"]
        )
        return self._hours_since(last_dose) <= covers

    @cached_property
    def antibiotic_ordered_at(self) -> Floats:
        """Return when the earliest effective order still in force was placed; NaN with none."""
        grid = self._grid
        placed = np.full(len(grid), np.nan)
        for index, stay in enumerate(self._antimicrobials):
            rows = rows_of(grid, index)
            times, own = grid.time[rows], placed[rows]
            for order in reversed(stay.effective_orders):
                own[times.searchsorted(order.known) : times.searchsorted(order.until, side="right")] = order.time
        return placed

    @cached_property
    def antibiotic_ordered(self) -> Bools:
        """Return True while an effective order is in force."""
        return ~np.isnan(self.antibiotic_ordered_at)

    @cached_property
    def blood_culture_at(self) -> Floats:
        """Return when a blood culture was last ordered or drawn; -inf before the first."""
        return self._latest([blood_cultures(stay) for stay in self._grid.stays])

    @cached_property
    def norepinephrine_equivalent(self) -> Floats:
        """Return the running vasopressors in ug/kg/min of norepinephrine: 0 with none, NaN if no dose is known."""
        return norepinephrine_equivalent(self._grid)

    @cached_property
    def hours_since_surgery(self) -> Floats:
        """Return the hours since an operation, or since surgical prophylaxis began as a sign of one; inf with none."""
        began = self._latest([stay.surgical_prophylaxis for stay in self._antimicrobials])
        return np.minimum(self._hours_since(began), self._hours_since_operation("surgery", "cardiac_surgery"))

    @cached_property
    def after_surgery(self) -> Bools:
        """Return True while an operation may explain a fever, a vasopressor or a lactate."""
        return (self.hours_since_surgery <= _LIMITS["after_surgery_hours"]) | self.after_cardiac_surgery

    @cached_property
    def after_cardiac_surgery(self) -> Bools:
        """Return True while a charted heart operation may explain a fever, a vasopressor or a lactate."""
        return self._hours_since_operation("cardiac_surgery") <= _LIMITS["after_cardiac_surgery_hours"]

    def _hours_since_operation(self, *kinds: str) -> Floats:
        """Return the hours since an operation ended. One with no charted end is given the longest usual length."""
        grid = self._grid
        if not len(grid.spans(*kinds)):
            return np.full(len(grid), FOREVER)
        longest = _LIMITS["longest_operation_hours"] * HOUR

        def starts_and_ends(stay: int) -> list[tuple[float, float]]:
            found = operations(grid.stays[stay], kinds)
            return [(operation.start, min(operation.end, operation.start + longest)) for operation in found]

        return np.maximum(self._hours_since(latest_by_row(grid, starts_and_ends)), 0)

    def _latest(self, by_stay: Sequence[Sequence[Antibiotic | Culture]]) -> Floats:
        """Return the time of the latest of its stay's events that each row knows; -inf before the first."""
        return latest_by_row(self._grid, lambda stay: [(event.known, event.time) for event in by_stay[stay]])

    def _hours_since(self, times: Floats) -> Floats:
        return (self._grid.time - times) / HOUR
