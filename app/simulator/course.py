"""The true course of one stay, before any of it is charted."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from app.chart.arrays import Floats
from app.simulator.events import CareLog
from app.simulator.illness import simulate_illness
from app.simulator.person import Person, draw_person
from app.simulator.physiology import LifeSupport, Physiology, simulate_physiology, supported_vitals
from app.simulator.story import Story, draw_story
from app.simulator.support import give_support
from app.simulator.workup import add_routine_care, work_up


@dataclass(frozen=True)
class TrueCourse:
    """What really happened in one stay. `suspected` and `end` are minutes since hospital arrival."""

    person: Person
    story: Story
    care: CareLog
    body: Physiology
    support: LifeSupport
    vitals: dict[str, Floats]
    suspected: int | None
    end: int
    died: bool

    @property
    def shock_onset(self) -> int | None:
        """Return the first minute of sepsis with a vasopressor running and a true lactate above 2 mmol/L."""
        infection = self.story.infection
        if infection is None or infection.shock_begins is None:
            return None
        minutes = np.flatnonzero(self.support.on_vasopressor)
        minutes = minutes[(minutes >= infection.shock_begins) & (self.body.at("lactate", minutes) > 2)]
        return int(minutes[0]) if minutes.size else None


def run_course(rng: Generator, scenario: str, *, child: bool) -> TrueCourse:
    """Simulate one stay of the given scenario.

    A `septic-shock` stay that by chance never meets the shock criteria is drawn again.
    """
    while True:
        course = _attempt(rng, scenario, child)
        if scenario != "septic-shock" or course.shock_onset is not None:
            return course


def _attempt(rng: Generator, scenario: str, child: bool) -> TrueCourse:
    person = draw_person(rng, child=child, healthy_organs=scenario == "infection")
    story = draw_story(rng, scenario, child=child)
    care = CareLog()
    add_routine_care(rng, person, story, care)
    workup = work_up(rng, person, story.infection, care) if story.infection else None
    suspected = workup.suspected if workup else None
    illness = simulate_illness(rng, person, story, workup.controlled if workup else None)
    body = simulate_physiology(rng, person, illness)
    support = give_support(rng, person, story, illness, body, suspected, care)
    vitals = supported_vitals(person, body, support)
    return TrueCourse(person, story, care, body, support, vitals, suspected, illness.end, illness.died)
