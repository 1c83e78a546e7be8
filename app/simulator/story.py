"""The outline of a stay: why the patient came, and whether and when an infection begins."""

from dataclasses import dataclass

from numpy.random import Generator

from app.simulator.chance import draw_minutes, draw_near, happens, pick
from app.simulator.constants import HOUR, ILLNESS

SCENARIOS: tuple[str, ...] = tuple(ILLNESS["mix"])
INFECTED = ("infection", "sepsis", "septic-shock")
COMMUNITY_SHARE = 0.5


@dataclass(frozen=True)
class TrueInfection:
    """An infection's true timing, in minutes since hospital arrival, and its severity."""

    at: int  # negative when it began at home
    endotype: str
    prodrome: int  # minutes until organs begin to fail, if they are going to
    septic: bool
    shock_begins: int | None  # when the pressure starts to slide

    @property
    def from_community(self) -> bool:
        """Return True if the infection began before the patient reached the hospital."""
        return self.at < 0

    @property
    def prodrome_end(self) -> int:
        """Return the minute at which organs begin to fail, if the infection is septic."""
        return self.at + self.prodrome


@dataclass(frozen=True)
class Story:
    """The outline of one stay, from which its illness and care are simulated."""

    scenario: str
    reason: str  # the scenario that brought the patient in; "well" when nothing but an infection did
    through_emergency: bool
    icu_arrival: int
    infection: TrueInfection | None


def draw_scenario(rng: Generator, *, child: bool) -> str:
    """Draw a scenario from the usual mix. Children never draw alcohol withdrawal."""
    return pick(rng, {name: share for name, share in ILLNESS["mix"].items() if not (child and name == "withdrawal")})


def draw_story(rng: Generator, scenario: str, *, child: bool) -> Story:
    """Draw the reason for admission, the route to the ICU and the timing of any infection."""
    from_community = scenario in INFECTED and happens(rng, COMMUNITY_SHARE)
    reason = "well" if from_community or scenario == "infection" else scenario
    # Patients who become septic in the unit come for the same reasons as the rest, or they would be easy to predict.
    while reason in INFECTED:
        reason = draw_scenario(rng, child=child)

    through_emergency = from_community or (reason != "post-surgery" and happens(rng, 0.7))
    icu_arrival = draw_minutes(rng, 4 * HOUR, 0.4) if through_emergency or reason == "post-surgery" else 0
    if scenario not in INFECTED:
        return Story(scenario, reason, through_emergency, icu_arrival, None)

    prodrome = draw_minutes(rng, 16 * HOUR, 0.45)
    if from_community:
        at = -round(prodrome * draw_near(rng, 1.2, 0.25))
    else:
        recovery_first = 24 * HOUR if reason in ("post-surgery", "bleeding") else 0  # from their own shock
        at = icu_arrival + recovery_first + draw_minutes(rng, 22 * HOUR, 0.7)
    shock_begins = None
    if scenario == "septic-shock":
        shock_begins = max(at + prodrome + draw_minutes(rng, 5 * HOUR, 0.9), -HOUR)
    endotype = pick(rng, {name: endotype["share"] for name, endotype in ILLNESS["endotypes"].items()})
    infection = TrueInfection(at, endotype, prodrome, scenario != "infection", shock_begins)
    return Story(scenario, reason, through_emergency, icu_arrival, infection)
