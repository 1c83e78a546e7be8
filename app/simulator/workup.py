"""The infection workup: when clinicians suspect infection, what they culture and what they prescribe."""

from dataclasses import dataclass

from numpy.random import Generator

from app.simulator.chance import draw_minutes, draw_near, happens, pick
from app.simulator.constants import DAY, HOUR, ILLNESS
from app.simulator.events import CareLog, CultureEvent, DiagnosisEvent, DoseEvent, Prescription
from app.simulator.person import Person
from app.simulator.story import Story, TrueInfection

# Adult dose in mg, a child's in mg/kg, and hours between doses.
ANTIBIOTICS = {
    "ceftriaxone": (2000, 50, 24),
    "cefepime": (2000, 50, 8),
    "piperacillin-tazobactam": (4500, 100, 6),
    "vancomycin": (1250, 15, 12),
    "meropenem": (1000, 20, 8),
    "cefazolin": (2000, 30, 8),
}
FIRST_CHOICES = {"ceftriaxone": 0.3, "cefepime": 0.35, "piperacillin-tazobactam": 0.35}
ORGANISMS = {
    "Escherichia coli": 0.3,
    "Staphylococcus aureus": 0.25,
    "Klebsiella pneumoniae": 0.2,
    "Pseudomonas aeruginosa": 0.15,
    "Enterococcus faecalis": 0.1,
}
NO_GROWTH = "No growth"
RESISTANT_SHARE = 0.15


@dataclass(frozen=True)
class Workup:
    """The two minutes of a workup that shape the rest of the stay."""

    suspected: int  # the first culture is ordered
    controlled: int  # an antibiotic that works has taken effect


def work_up(rng: Generator, person: Person, infection: TrueInfection, care: CareLog) -> Workup:
    """Log an infection's cultures and antibiotics in `care`, and return when it was suspected and controlled."""
    suspected = _recognition(rng, infection)
    organism = pick(rng, ORGANISMS)
    for test, positive in (("Blood culture", 0.3), (ILLNESS["endotypes"][infection.endotype]["culture"], 0.6)):
        care.cultures.append(_culture(rng, test, suspected, organism if happens(rng, positive) else NO_GROWTH))

    ordered = suspected + draw_minutes(rng, 45, 1.0)
    first_dose = ordered + draw_minutes(rng, 35)
    effective, stopped = first_dose, first_dose + 7 * DAY
    if infection.septic and happens(rng, 0.6):
        care.prescriptions.append(_prescribe(person, "vancomycin", ordered, first_dose + 30, first_dose + 3 * DAY))
    if happens(rng, RESISTANT_SHARE):
        stopped = first_dose + draw_minutes(rng, 30 * HOUR, 0.3)
        effective = stopped + draw_minutes(rng, 35)
        care.prescriptions.append(_prescribe(person, "meropenem", stopped, effective, effective + 7 * DAY))
    care.prescriptions.append(_prescribe(person, pick(rng, FIRST_CHOICES), ordered, first_dose, stopped))
    return Workup(suspected, controlled=effective + draw_minutes(rng, 9 * HOUR, 0.5))


def add_routine_care(rng: Generator, person: Person, story: Story, care: CareLog) -> None:
    """Log the care that is not for an infection: swabs, prophylaxis, false alarms and withdrawal treatment.

    These make an uninfected patient's chart look infected, as real charts do.
    """
    arrival = story.icu_arrival
    if story.reason == "post-surgery" or happens(rng, 0.35):
        care.cultures.append(_culture(rng, "MRSA screen, nasal swab", arrival + draw_minutes(rng, 40), NO_GROWTH))
    if story.reason == "post-surgery":
        care.prescriptions.append(_prescribe(person, "cefazolin", 5, 20, DAY + HOUR, prophylaxis=True))

    if story.infection is None and story.reason in ("withdrawal", "respiratory-failure") and happens(rng, 0.3):
        worried = arrival + draw_minutes(rng, 8 * HOUR, 0.8)
        care.cultures.append(_culture(rng, "Blood culture", worried, NO_GROWTH))
        if story.reason == "respiratory-failure" and happens(rng, 0.4):  # treated as pneumonia until nothing grows
            care.prescriptions.append(_prescribe(person, "ceftriaxone", worried, worried + HOUR, worried + 2 * DAY))

    if story.reason == "withdrawal":
        for at in sorted(rng.integers(arrival, arrival + 2 * DAY, 10).tolist()):
            care.doses.append(DoseEvent("lorazepam", at, round(min(2, 0.05 * person.weight_kg), 1), "mg"))
    if not person.child:  # a child's withdrawal is from sedatives
        if story.reason == "withdrawal":
            care.diagnoses.append(DiagnosisEvent("Alcohol dependence with withdrawal, unspecified", arrival))
        elif happens(rng, 0.06):
            care.diagnoses.append(DiagnosisEvent("Alcohol dependence, uncomplicated", arrival))


def _recognition(rng: Generator, infection: TrueInfection) -> int:
    """Return the minute at which clinicians first suspect the infection."""
    slowness = 1.3 if infection.endotype == "hypothermic" else 1.0
    if infection.from_community:
        return draw_minutes(rng, 50 * slowness, 0.8)
    noticed = infection.at + round(infection.prodrome * draw_near(rng, 1.2 * slowness, 0.25))
    if infection.shock_begins is None:
        return noticed
    shock_noticed = infection.shock_begins + draw_minutes(rng, 2 * HOUR)  # a falling pressure is not missed for long
    return min(noticed, shock_noticed)


def _culture(rng: Generator, test: str, ordered: int, result: str) -> CultureEvent:
    collected = ordered + draw_minutes(rng, 15)
    incubation = 5 * DAY if (test, result) == ("Blood culture", NO_GROWTH) else 2 * DAY
    return CultureEvent(test, ordered, collected, collected + draw_minutes(rng, incubation, 0.15), result)


def _prescribe(
    person: Person, drug: str, ordered: int, first_dose: int, stopped: int, *, prophylaxis: bool = False
) -> Prescription:
    adult_mg, mg_per_kg, every_hours = ANTIBIOTICS[drug]
    mg = min(adult_mg, round(mg_per_kg * person.weight_kg)) if person.child else adult_mg
    return Prescription(drug, ordered, first_dose, stopped, mg, every_hours, prophylaxis)
