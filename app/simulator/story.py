"""What befalls the patient: why they came, and whether and when an infection takes hold."""

from dataclasses import dataclass

from numpy.random import Generator

from app.simulator.chance import around, happens, pick, wait
from app.simulator.constants import HOUR, ILLNESS

SCENARIOS: tuple[str, ...] = tuple(ILLNESS["mix"])
INFECTED = ("infection", "sepsis", "septic-shock")
COMMUNITY_SHARE = 0.5


@dataclass(frozen=True)
class Infection:
    at: int  # negative when it began at home
    endotype: str
    prodrome: int  # minutes until organs begin to fail, if they are going to
    septic: bool
    shock_begins: int | None  # when the pressure starts to slide

    @property
    def from_community(self) -> bool:
        return self.at < 0

    @property
    def declares_itself(self) -> int:
        return self.at + self.prodrome


@dataclass(frozen=True)
class Story:
    scenario: str
    reason: str  # the scenario that brought the patient in; "well" when nothing but an infection did
    through_emergency: bool
    icu_arrival: int
    infection: Infection | None


def draw_scenario(rng: Generator, *, child: bool) -> str:
    return pick(rng, {name: share for name, share in ILLNESS["mix"].items() if not (child and name == "withdrawal")})


def draw_story(rng: Generator, scenario: str, *, child: bool) -> Story:
    from_community = scenario in INFECTED and happens(rng, COMMUNITY_SHARE)
    reason = "well" if from_community or scenario == "infection" else scenario
    while reason in INFECTED:  # sepsis caught in the unit strikes patients like any others, or it is easy to foresee
        reason = draw_scenario(rng, child=child)

    through_emergency = from_community or (reason != "post-surgery" and happens(rng, 0.7))
    icu_arrival = wait(rng, 4 * HOUR, 0.4) if through_emergency or reason == "post-surgery" else 0
    if scenario not in INFECTED:
        return Story(scenario, reason, through_emergency, icu_arrival, None)

    prodrome = wait(rng, 16 * HOUR, 0.45)
    if from_community:
        at = -round(prodrome * around(rng, 1.2, 0.25))
    else:
        settled = 24 * HOUR if reason in ("post-surgery", "bleeding") else 0  # their own shock is over by then
        at = icu_arrival + settled + wait(rng, 22 * HOUR, 0.7)
    shock_begins = None
    if scenario == "septic-shock":
        shock_begins = max(at + prodrome + wait(rng, 5 * HOUR, 0.9), -HOUR)
    endotype = pick(rng, {name: endotype["share"] for name, endotype in ILLNESS["endotypes"].items()})
    infection = Infection(at, endotype, prodrome, scenario != "infection", shock_begins)
    return Story(scenario, reason, through_emergency, icu_arrival, infection)
