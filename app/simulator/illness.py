"""Models an illness as overlapping episodes that build and fade.

They determine the length and outcome of the stay. Every duration and probability here is assumed, and none is fitted.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.random import Generator

from app.chart.arrays import Floats
from app.simulator.chance import draw_minutes, draw_near, happens, pick
from app.simulator.constants import DAY, HOUR, ILLNESS, Minutes
from app.simulator.person import Person
from app.simulator.story import Story, TrueInfection

EFFECTS = ILLNESS["effects"]
MINOR_EVENTS = {"sterile-fever": 0.3, "pain": 0.3, "dehydration": 0.2, "atelectasis": 0.2}
MINOR_EVENTS_PER_DAY = 0.5
LONGEST_STAY = 21 * DAY


@dataclass(frozen=True)
class IllnessEpisode:
    """One disturbance of the physiology, with its effect on each measure.

    It builds from `start` over about `rise` minutes, stops building at `peak`, then fades over `recovery`.
    """

    start: int
    rise: int
    peak: int
    recovery: int
    effects: Mapping[str, float]

    def level(self, minutes: Minutes) -> Floats:
        """Return the episode's intensity, from 0 to 1, at each of these minutes."""
        building = np.maximum(np.minimum(minutes, self.peak) - self.start, 0) / self.rise
        return (1 - np.exp(-(building**2))) * np.exp(-np.maximum(minutes - self.peak, 0) / self.recovery)


@dataclass
class Illness:
    """All the episodes of one stay, and how the stay ends."""

    end: int  # discharge or death
    died: bool = False
    episodes: list[IllnessEpisode] = field(default_factory=list)
    shocks: list[IllnessEpisode] = field(default_factory=list)  # the episodes that may be treated with vasopressors
    airway_needed: list[tuple[int, int]] = field(default_factory=list)  # from intubation to extubation


def simulate_illness(rng: Generator, person: Person, story: Story, controlled: int | None) -> Illness:
    """Draw the episodes for the reason for admission, any infection, and minor events such as pain.

    `controlled` is the minute at which treatment controls the infection. Until then the infection keeps building.
    """
    illness = Illness(end=story.icu_arrival + 12 * HOUR + draw_minutes(rng, 34 * HOUR, 0.75))
    _add_reason(rng, person, story, illness)
    if story.infection and controlled is not None:
        _add_infection(rng, person, story.infection, max(controlled, story.icu_arrival), illness)
    illness.end = min(illness.end, story.icu_arrival + LONGEST_STAY)

    span = illness.end + 12 * HOUR  # some are under way on arrival
    for start in rng.integers(-12 * HOUR, illness.end, rng.poisson(MINOR_EVENTS_PER_DAY * span / DAY)).tolist():
        rise = draw_minutes(rng, 4 * HOUR)
        effects = _individualised(rng, EFFECTS[pick(rng, MINOR_EVENTS)], 0.8)
        illness.episodes.append(IllnessEpisode(start, rise, start + 2 * rise, draw_minutes(rng, 5 * HOUR), effects))
    return illness


def _add_reason(rng: Generator, person: Person, story: Story, illness: Illness) -> None:
    """Add the episodes of whatever brought the patient to the ICU, other than an infection."""
    if story.reason == "post-surgery":
        _add_surgery(rng, person, story.icu_arrival, illness)
    elif story.reason == "bleeding":
        _add_bleeding(rng, person, story.icu_arrival, illness)
    elif story.reason in ("withdrawal", "respiratory-failure"):
        _add_medical_illness(rng, story.reason, story.icu_arrival, illness)
    illness.end = max([illness.end, *(end + 8 * HOUR for _, end in illness.airway_needed)])


def _add_surgery(rng: Generator, person: Person, arrival: int, illness: Illness) -> None:
    effects = _individualised(rng, EFFECTS["surgery"])
    recovery = draw_minutes(rng, 30 * HOUR, 0.3)
    illness.episodes.append(IllnessEpisode(0, arrival, arrival + 10 * HOUR, recovery, effects))
    illness.airway_needed.append((15, arrival + draw_minutes(rng, 4 * HOUR)))
    if happens(rng, 0.4):
        peak = arrival + draw_minutes(rng, 4 * HOUR, 0.3)
        shock = IllnessEpisode(start=arrival - HOUR, rise=HOUR, peak=peak, recovery=4 * HOUR, effects={})
        _add_shock(rng, person, illness, shock, depth=0.92, lactate=1.5)


def _add_bleeding(rng: Generator, person: Person, arrival: int, illness: Illness) -> None:
    peak = arrival + draw_minutes(rng, 4 * HOUR, 0.3)
    effects = _individualised(rng, EFFECTS["bleeding"])
    illness.episodes.append(IllnessEpisode(-3 * HOUR, 4 * HOUR, peak, 20 * HOUR, effects))
    if happens(rng, 0.5):
        shock = IllnessEpisode(start=arrival - 2 * HOUR, rise=2 * HOUR, peak=peak, recovery=3 * HOUR, effects={})
        _add_shock(rng, person, illness, shock, depth=0.96, lactate=2.8)


def _add_medical_illness(rng: Generator, reason: str, arrival: int, illness: Illness) -> None:
    peak = arrival + draw_minutes(rng, 22 * HOUR, 0.5)
    effects = _individualised(rng, EFFECTS[reason])
    illness.episodes.append(IllnessEpisode(-10 * HOUR, draw_minutes(rng, 10 * HOUR, 0.4), peak, 30 * HOUR, effects))
    illness.end = max(illness.end, peak + draw_minutes(rng, 36 * HOUR))
    if reason == "respiratory-failure" and happens(rng, 0.5):
        intubated = arrival + draw_minutes(rng, HOUR)
        illness.airway_needed.append((intubated, max(peak, intubated) + draw_minutes(rng, 16 * HOUR)))


def _add_infection(rng: Generator, person: Person, infection: TrueInfection, controlled: int, illness: Illness) -> None:
    """Add an infection's episodes, and let it decide how and when the stay ends."""
    shock_peak = (infection.shock_begins or 0) + draw_minutes(rng, 16 * HOUR, 0.3)
    peak = max(controlled, infection.prodrome_end + 10 * HOUR, shock_peak)
    recovery = draw_minutes(rng, 30 * HOUR, 0.4)
    illness.end = peak + draw_minutes(rng, 2 * recovery if infection.septic else recovery, 0.3)
    if happens(rng, _mortality(person, infection, controlled)):
        peak += draw_minutes(rng, DAY)
        illness.died, illness.end = True, peak

    endotype = ILLNESS["endotypes"][infection.endotype]
    response = _individualised(rng, EFFECTS["inflammation"] | endotype["inflammation"])
    illness.episodes.append(IllnessEpisode(infection.at, round(0.65 * infection.prodrome), peak, recovery, response))
    margination = _individualised(rng, EFFECTS["margination"])
    illness.episodes.append(IllnessEpisode(infection.at, HOUR, infection.at + 2 * HOUR, 2 * HOUR, margination))
    if infection.septic:
        _add_organ_failure(rng, person, infection, peak, recovery, illness)


def _mortality(person: Person, infection: TrueInfection, controlled: int) -> float:
    """Return the chance of dying of the infection, which rises with the delay until it is controlled."""
    if not infection.septic:
        return 0.0
    mortality = 0.06 if infection.shock_begins is None else 0.28
    if person.child:
        mortality *= 0.35
    return mortality * min(2, 0.6 + (controlled - infection.prodrome_end) / (2 * DAY))


def _add_organ_failure(
    rng: Generator, person: Person, infection: TrueInfection, peak: int, recovery: int, illness: Illness
) -> None:
    """Add the failing organs of sepsis, with any shock and any need for a ventilator."""
    endotype = ILLNESS["endotypes"][infection.endotype]
    shared, of_endotype = EFFECTS["organ-failure"], endotype["organs"]
    organs = {name: shared.get(name, 0) + of_endotype.get(name, 0) for name in shared | of_endotype}
    if person.child:  # Phoenix asks more of the organs than SOFA does, but calls any failing circulation shock
        organs = {name: effect * (0.6 if name in ("map", "lactate") else 1.3) for name, effect in organs.items()}
    effects = _individualised(rng, organs, spread=0.2)
    rise = draw_minutes(rng, 5 * HOUR, 0.3)
    illness.episodes.append(IllnessEpisode(infection.prodrome_end - HOUR, rise, peak, round(1.5 * recovery), effects))

    ventilated_share, worsens = endotype["ventilated"], infection.prodrome_end
    if infection.shock_begins is not None:
        ventilated_share, worsens = ventilated_share + 0.35, infection.shock_begins
        rise = draw_minutes(rng, 3 * HOUR, 0.4)
        shock = IllnessEpisode(worsens, rise, peak, recovery // 2, _individualised(rng, EFFECTS["shock"]))
        depth, lactate = (0.82, 5.5) if illness.died else (0.96, 3.6)
        _add_shock(rng, person, illness, shock, depth, lactate)
    if happens(rng, ventilated_share):
        intubated = max(30, worsens + draw_minutes(rng, 5 * HOUR, 0.4))
        illness.airway_needed.append((intubated, illness.end if illness.died else (peak + illness.end) // 2))


def _add_shock(
    rng: Generator, person: Person, illness: Illness, shape: IllnessEpisode, depth: float, lactate: float
) -> None:
    """Add a shock that takes MAP to about `depth` times its target, and lactate to about `lactate`."""
    lowest_map = person.map_target * draw_near(rng, depth, 0.06)
    effects = {
        **shape.effects,
        "map": math.log(lowest_map / person.baseline["map"]),
        "lactate": max(0.0, math.log(draw_near(rng, lactate, 0.2) / person.baseline["lactate"])),
    }
    shock = replace(shape, effects=effects)
    illness.episodes.append(shock)
    illness.shocks.append(shock)


def _individualised(
    rng: Generator, effects: Mapping[str, float], severity: float = 1.0, spread: float = 0.35
) -> dict[str, float]:
    """Scale each effect at random, so that one patient shows more fever and another more tachycardia."""
    severity = draw_near(rng, severity, spread * 0.6)
    return {name: draw_near(rng, effect * severity, spread) for name, effect in effects.items()}
