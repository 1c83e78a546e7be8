"""The illness as episodes that build, turn and fade, and the stay that they add up to."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from app.simulator.chance import around, happens, pick, wait
from app.simulator.constants import DAY, HOUR, ILLNESS, Floats, Minutes
from app.simulator.person import Person
from app.simulator.story import Infection, Story

EFFECTS = ILLNESS["effects"]
UPSETS = {"sterile-fever": 0.3, "pain": 0.3, "dehydration": 0.2, "atelectasis": 0.2}
UPSETS_A_DAY = 0.5
LONGEST_STAY = 21 * DAY


@dataclass(frozen=True)
class Episode:
    """Builds from `start` over about `rise` minutes, stops building at `turn`, then fades over `recovery`."""

    start: int
    rise: int
    turn: int
    recovery: int
    effects: Mapping[str, float]

    def level(self, minutes: Minutes) -> Floats:
        building = np.maximum(np.minimum(minutes, self.turn) - self.start, 0) / self.rise
        return (1 - np.exp(-(building**2))) * np.exp(-np.maximum(minutes - self.turn, 0) / self.recovery)


@dataclass
class Illness:
    end: int  # discharge or death
    died: bool = False
    episodes: list[Episode] = field(default_factory=list)
    shocks: list[Episode] = field(default_factory=list)  # those of the episodes in which vasopressors are an option
    airway_needed: list[tuple[int, int]] = field(default_factory=list)


def unfold(rng: Generator, person: Person, story: Story, controlled: int | None) -> Illness:
    """`controlled` is when treatment gets the better of the infection: until then it goes on building."""
    illness = Illness(end=story.icu_arrival + 12 * HOUR + wait(rng, 34 * HOUR, 0.75))
    _add_reason(rng, person, story, illness)
    if story.infection and controlled is not None:
        _add_infection(rng, person, story.infection, max(controlled, story.icu_arrival), illness)
    illness.end = min(illness.end, story.icu_arrival + LONGEST_STAY)

    span = illness.end + 12 * HOUR  # some are under way on arrival
    for start in rng.integers(-12 * HOUR, illness.end, rng.poisson(UPSETS_A_DAY * span / DAY)).tolist():
        rise = wait(rng, 4 * HOUR)
        effects = _personal(rng, EFFECTS[pick(rng, UPSETS)], 0.8)
        illness.episodes.append(Episode(start, rise, start + 2 * rise, wait(rng, 5 * HOUR), effects))
    return illness


def _add_reason(rng: Generator, person: Person, story: Story, illness: Illness) -> None:
    arrival = story.icu_arrival
    if story.reason == "post-surgery":
        effects = _personal(rng, EFFECTS["surgery"])
        illness.episodes.append(Episode(0, arrival, arrival + 10 * HOUR, wait(rng, 30 * HOUR, 0.3), effects))
        illness.airway_needed.append((15, arrival + wait(rng, 4 * HOUR)))
        if happens(rng, 0.4):
            turn = arrival + wait(rng, 4 * HOUR, 0.3)
            _add_shock(rng, person, illness, Episode(arrival - HOUR, HOUR, turn, 4 * HOUR, {}), 0.92, lactate=1.5)
    elif story.reason == "bleeding":
        turn = arrival + wait(rng, 4 * HOUR, 0.3)
        illness.episodes.append(Episode(-3 * HOUR, 4 * HOUR, turn, 20 * HOUR, _personal(rng, EFFECTS["bleeding"])))
        if happens(rng, 0.5):
            _add_shock(
                rng, person, illness, Episode(arrival - 2 * HOUR, 2 * HOUR, turn, 3 * HOUR, {}), 0.96, lactate=2.8
            )
    elif story.reason in ("withdrawal", "respiratory-failure"):
        turn = arrival + wait(rng, 22 * HOUR, 0.5)
        effects = _personal(rng, EFFECTS[story.reason])
        illness.episodes.append(Episode(-10 * HOUR, wait(rng, 10 * HOUR, 0.4), turn, 30 * HOUR, effects))
        illness.end = max(illness.end, turn + wait(rng, 36 * HOUR))
        if story.reason == "respiratory-failure" and happens(rng, 0.5):
            intubated = arrival + wait(rng, HOUR)
            illness.airway_needed.append((intubated, max(turn, intubated) + wait(rng, 16 * HOUR)))
    illness.end = max([illness.end, *(end + 8 * HOUR for _, end in illness.airway_needed)])


def _add_infection(rng: Generator, person: Person, infection: Infection, controlled: int, illness: Illness) -> None:
    endotype = ILLNESS["endotypes"][infection.endotype]
    shock_begins, failing = infection.shock_begins, infection.declares_itself
    turn = max(controlled, failing + 10 * HOUR, (shock_begins or 0) + wait(rng, 16 * HOUR, 0.3))
    recovery = wait(rng, 30 * HOUR, 0.4)
    illness.end = turn + wait(rng, 2 * recovery if infection.septic else recovery, 0.3)

    mortality = (0.28 if shock_begins is not None else 0.06 if infection.septic else 0) * (0.35 if person.child else 1)
    if happens(rng, mortality * min(2, 0.6 + (controlled - failing) / (2 * DAY))):  # delay kills
        illness.died = True
        illness.end = turn = turn + wait(rng, DAY)

    response = _personal(rng, EFFECTS["inflammation"] | endotype["inflammation"])
    illness.episodes.append(Episode(infection.at, round(0.65 * infection.prodrome), turn, recovery, response))
    margination = _personal(rng, EFFECTS["margination"])
    illness.episodes.append(Episode(infection.at, HOUR, infection.at + 2 * HOUR, 2 * HOUR, margination))
    if not infection.septic:
        return

    shared, own = EFFECTS["organ-failure"], endotype["organs"]
    organs = {name: shared.get(name, 0) + own.get(name, 0) for name in shared | own}
    if person.child:  # Phoenix asks more of the organs than SOFA does, but calls any failing circulation shock
        organs = {name: effect * (0.6 if name in ("map", "lactate") else 1.3) for name, effect in organs.items()}
    effects = _personal(rng, organs, spread=0.2)
    illness.episodes.append(Episode(failing - HOUR, wait(rng, 5 * HOUR, 0.3), turn, round(1.5 * recovery), effects))
    if shock_begins is not None:
        shock = Episode(shock_begins, wait(rng, 3 * HOUR, 0.4), turn, recovery // 2, _personal(rng, EFFECTS["shock"]))
        _add_shock(rng, person, illness, shock, 0.82 if illness.died else 0.96, lactate=5.5 if illness.died else 3.6)
    if happens(rng, endotype["ventilated"] + (0.35 if shock_begins is not None else 0)):
        intubated = max(30, (failing if shock_begins is None else shock_begins) + wait(rng, 5 * HOUR, 0.4))
        illness.airway_needed.append((intubated, illness.end if illness.died else (turn + illness.end) // 2))


def _add_shock(rng: Generator, person: Person, illness: Illness, shape: Episode, depth: float, lactate: float) -> None:
    """Takes pressure to about `depth` of its target and lactate to about `lactate`; other episodes add to that."""
    floor = person.map_target * around(rng, depth, 0.06)
    effects = {
        **shape.effects,
        "map": math.log(floor / person.baseline["map"]),
        "lactate": max(0.0, math.log(around(rng, lactate, 0.2) / person.baseline["lactate"])),
    }
    shock = Episode(shape.start, shape.rise, shape.turn, shape.recovery, effects)
    illness.episodes.append(shock)
    illness.shocks.append(shock)


def _personal(
    rng: Generator, effects: Mapping[str, float], severity: float = 1.0, spread: float = 0.35
) -> dict[str, float]:
    """No two patients show an illness alike: one has the fever, another the tachycardia."""
    severity = around(rng, severity, spread * 0.6)
    return {name: around(rng, effect * severity, spread) for name, effect in effects.items()}
