"""One stay from start to end, as it truly went."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from app.simulator.constants import Floats
from app.simulator.events import Care
from app.simulator.illness import unfold
from app.simulator.person import Person, draw_person
from app.simulator.physiology import Body, Support, live, respond
from app.simulator.story import Story, draw_story
from app.simulator.support import give_support
from app.simulator.workup import admit, work_up


@dataclass(frozen=True)
class Course:
    person: Person
    story: Story
    care: Care
    body: Body
    support: Support
    vitals: dict[str, Floats]
    suspected: int | None
    end: int
    died: bool

    @property
    def shock_onset(self) -> int | None:
        """The first minute of sepsis with a vasopressor running and a true lactate above 2 mmol/L."""
        infection = self.story.infection
        if infection is None or infection.shock_begins is None:
            return None
        minutes = np.flatnonzero(self.support.on_vasopressor)
        minutes = minutes[(minutes >= infection.shock_begins) & (self.body.at("lactate", minutes) > 2)]
        return int(minutes[0]) if minutes.size else None


def run_course(rng: Generator, scenario: str, *, child: bool) -> Course:
    """Draws again in the rare case that chance spares a patient the shock that the scenario promises."""
    while True:
        course = _attempt(rng, scenario, child)
        if scenario != "septic-shock" or course.shock_onset is not None:
            return course


def _attempt(rng: Generator, scenario: str, child: bool) -> Course:
    person = draw_person(rng, child=child, sound_organs=scenario == "infection")
    story = draw_story(rng, scenario, child=child)
    care = Care()
    admit(rng, person, story, care)
    workup = work_up(rng, person, story.infection, care) if story.infection else None
    suspected = workup.suspected if workup else None
    illness = unfold(rng, person, story, workup.controlled if workup else None)
    body = live(rng, person, illness)
    support = give_support(rng, person, story, illness, body, suspected, care)
    vitals = respond(person, body, support)
    return Course(person, story, care, body, support, vitals, suspected, illness.end, illness.died)
