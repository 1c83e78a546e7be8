"""The Surviving Sepsis bundle as a clock, from the moment that sepsis or shock was knowable.

Care given before that moment counts, in the emergency department or on a ward too.
"""

from itertools import takewhile
from typing import Literal, NamedTuple

import numpy as np

from app.chart.time import DAY, HOUR
from app.clinical.course import Course
from app.clinical.infection import treating_infection
from app.clinical.intake_output import fluid_volume
from app.clinical.sepsis3 import Episode
from app.clinical.shock import LACTATE_HIGH, LACTATE_RAISED, LOW_MAP

StepName = Literal["lactate", "cultures", "antibiotics", "fluids", "repeat-lactate", "map"]
Status = Literal["done", "due", "overdue", "not-indicated", "not-found"]

DUE_WITHIN = HOUR
REPEAT_WITHIN = 6 * HOUR
EARLY_CARE = 6 * HOUR  # before onset: a lactate or fluids this recent are part of this resuscitation
EARLY_CULTURES = 2 * DAY  # before suspicion
EARLY_DOSES = DAY
FLUID_ML_PER_KG = 30


class Step(NamedTuple):
    name: StepName
    status: Status
    time: float | None = None  # when it was done, or is or was due
    value: float | None = None  # the lactate, the MAP, or the mL recorded


class Clock:
    def __init__(self, course: Course, row: int, episode: Episode) -> None:
        assert episode.sepsis
        moment = episode.shock.moment if episode.shock else episode.sepsis
        self.zero, self._since = moment.knowable, moment.happened - EARLY_CARE
        self._course, self._row, self._suspected = course, row, episode.suspicion.time
        self._grid, self._now = course.grid, float(course.grid.time[row])
        self._stay = self._grid.stays[self._grid.stay[row]]
        self._unread = any(gap.start <= self._now <= gap.end for gap in self._stay.chart.gaps)

    def steps(self) -> list[Step]:
        lactates, pressures = self._since_onset("lactate"), self._since_onset("map")
        supported = self._course.hours_off_vasopressors[self._row] <= (self._now - self._since) / HOUR
        if self._course.child[self._row]:  # a child's volumes and pressures go by age, and are the team's call
            return [self._lactate(lactates), self._cultures(), self._antibiotics(), self._repeat_lactate(lactates)]
        hypotensive = bool(supported) or any(value < LOW_MAP for _, value in pressures)
        hypoperfused = hypotensive or any(value >= LACTATE_HIGH for _, value in lactates)
        return [
            self._lactate(lactates),
            self._cultures(),
            self._antibiotics(),
            self._fluids() if hypoperfused else Step("fluids", "not-indicated"),
            self._repeat_lactate(lactates),
            self._map(pressures, hypotensive),
        ]

    def _lactate(self, lactates: list[tuple[float, float]]) -> Step:
        if lactates:
            return Step("lactate", "done", *lactates[0])
        return self._outstanding("lactate", self.zero + DUE_WITHIN)

    def _repeat_lactate(self, lactates: list[tuple[float, float]]) -> Step:
        raised = next((time for time, value in lactates if value > LACTATE_RAISED), None)
        if raised is None:
            return Step("repeat-lactate", "not-indicated")
        if repeats := [it for it in lactates if it[0] > raised]:
            return Step("repeat-lactate", "done", *repeats[0])
        return self._outstanding("repeat-lactate", raised + REPEAT_WITHIN)

    def _cultures(self) -> Step:
        cultures = (it for it in self._stay.chart.cultures if it.kind == "blood_culture" and it.known <= self._now)
        if times := [it.time for it in cultures if it.time >= self._suspected - EARLY_CULTURES]:
            return Step("cultures", "done", times[-1])
        return self._outstanding("cultures", self.zero + DUE_WITHIN)

    def _antibiotics(self) -> Step:
        """An order is not a dose."""
        doses = (it for it in treating_infection(self._stay) if it.given and it.known <= self._now)
        if times := [it.time for it in doses if it.time >= self._suspected - EARLY_DOSES]:
            return Step("antibiotics", "done", times[0])
        return self._outstanding("antibiotics", self.zero + DUE_WITHIN)

    def _fluids(self) -> Step:
        """Never due or overdue: much fluid goes uncharted, and nobody must be prompted to give it twice."""
        volume = float(fluid_volume(self._grid, (self._now - self._since) / HOUR, np.array([self._row]))[0])
        enough = volume >= FLUID_ML_PER_KG * self._grid.value("weight")[self._row]
        return Step("fluids", "done" if enough else "not-found", value=round(volume))

    def _map(self, pressures: list[tuple[float, float]], hypotensive: bool) -> Step:
        if not pressures:
            return Step("map", "not-found")
        time, value = pressures[-1]
        if value >= LOW_MAP:
            return Step("map", "done", time, value) if hypotensive else Step("map", "not-indicated")
        low_since = min(time for time, _ in takewhile(lambda it: it[1] < LOW_MAP, reversed(pressures)))
        return self._outstanding("map", max(low_since, self.zero) + DUE_WITHIN)._replace(value=value)

    def _outstanding(self, name: StepName, deadline: float) -> Step:
        if self._unread and name != "map":
            return Step(name, "not-found")
        return Step(name, "overdue" if self._now > deadline else "due", deadline)

    def _since_onset(self, concept: str) -> list[tuple[float, float]]:
        it = self._grid.series(concept)
        own = it.where((it.stay == self._grid.stay[self._row]) & (it.time >= self._since) & (it.known <= self._now))
        return list(zip(own.time.tolist(), own.value.tolist(), strict=True))
