"""Life support: fluids, vasopressors, oxygen and ventilation, given in response to the patient's vital signs."""

from itertools import pairwise

import numpy as np
from numpy.random import Generator

from app.chart.arrays import Bools, Floats
from app.simulator.chance import draw_minutes, draw_near, happens, pick
from app.simulator.constants import HOUR
from app.simulator.events import ARTERIAL_LINE, ECMO, SURGERY, VENTILATION, CareLog, DoseEvent, Infusion, ProcedureEvent
from app.simulator.illness import Illness
from app.simulator.person import Person
from app.simulator.physiology import LifeSupport, Physiology
from app.simulator.story import Story

REVIEW_MINUTES = 20  # between reviews of the pressure
FLUIDS = {"Lactated Ringer's": 0.6, "Sodium chloride 0.9%": 0.4}
# Doses are norepinephrine equivalents, in ug/kg/min.
HALF_EFFECT_DOSE = 0.35
SECOND_AGENT_DOSE = 0.3
HIGHEST_DOSE = 1.0
FIO2_STEPS = np.array([0.21, 0.28, 0.32, 0.4, 0.5, 0.6, 0.8, 1.0])


def give_support(
    rng: Generator,
    person: Person,
    story: Story,
    illness: Illness,
    body: Physiology,
    suspected: int | None,
    care: CareLog,
) -> LifeSupport:
    """Return the support given in each minute, and log its doses, infusions and procedures in `care`."""
    ventilated = _ventilate(rng, person, illness, care)
    fluid_gain = _give_fluids(rng, person, story, illness, body, suspected, care)
    dose = _titrate(rng, person, illness, body.vitals["map"] * fluid_gain)
    _record_vasopressors(rng, person, story, dose, care)

    if story.reason == "post-surgery":
        care.procedures.append(ProcedureEvent(SURGERY, 30, story.icu_arrival - 10))
    unstable = np.flatnonzero((dose > 0) | ventilated)
    if unstable.size and happens(rng, 0.85):
        placed = int(unstable[0]) + draw_minutes(rng, 40)
        removed = int(unstable[-1]) + draw_minutes(rng, 12 * HOUR, 0.3)
        care.procedures.append(ProcedureEvent(ARTERIAL_LINE, placed, removed))
    _consider_ecmo(rng, body, ventilated, care)
    gain = fluid_gain * (1 + dose / (dose + HALF_EFFECT_DOSE))
    return LifeSupport(gain, dose > 0, ventilated, _oxygen(rng, body, ventilated))


def _give_fluids(
    rng: Generator,
    person: Person,
    story: Story,
    illness: Illness,
    body: Physiology,
    suspected: int | None,
    care: CareLog,
) -> Floats:
    """Give boluses for low pressure and for most recognised sepsis. Return the factor by which they raise MAP."""
    pressure = body.vitals["map"]
    gain = np.ones(illness.end)
    fading = np.arange(6 * HOUR)
    bolus_effect = draw_near(rng, 0.035, 0.6) * np.minimum(fading / 20, 1) * np.exp(-fading / (2 * HOUR))
    fluid = pick(rng, FLUIDS)
    ml = min(1000 if person.weight_kg > 75 else 750, 10 * round(person.weight_kg))
    septic = story.infection is not None and story.infection.septic
    bundle_due = None
    if suspected is not None and septic and happens(rng, 0.7):
        bundle_due = suspected + draw_minutes(rng, 30)
    bolus_times: list[int] = []
    for now, mean_pressure in _reviews(pressure):
        today = sum(now - at < 24 * HOUR for at in bolus_times)
        low = mean_pressure * gain[now] < person.map_target * (1 if _in_shock(illness, now) else 0.9)
        bundle = bundle_due is not None and bundle_due <= now < bundle_due + 2 * HOUR
        if (low or bundle) and today < 3 and happens(rng, 0.5):
            bolus_times.append(now)
            care.doses.append(DoseEvent(fluid, now, ml, "mL"))
            gain[now : now + len(fading)] += bolus_effect[: illness.end - now]
    if story.reason == "bleeding":
        for unit in range(int(rng.integers(1, 4))):
            hung = story.icu_arrival + 20 + unit * 90
            care.doses.append(DoseEvent("Packed red blood cells", hung, min(300, round(10 * person.weight_kg)), "mL"))
    return gain


def _titrate(rng: Generator, person: Person, illness: Illness, pressure: Floats) -> Floats:
    """Return the vasopressor dose in each minute: started late, moved in steps, and weaned once not needed."""
    doses = np.zeros(illness.end)
    tolerated_minutes = draw_minutes(rng, 50)  # of hypotension, before this team starts a vasopressor
    dose, minutes_low, minutes_unneeded = 0.0, 0, 0
    if not illness.shocks:
        return doses
    for now, mean_pressure in _reviews(pressure):
        in_shock = _in_shock(illness, now)
        shortfall = min(max(1.09 * person.map_target / mean_pressure - 1, 0), 0.9) if in_shock else 0
        needed = min(HALF_EFFECT_DOSE * shortfall / (1 - shortfall), HIGHEST_DOSE)
        minutes_low = (
            minutes_low + REVIEW_MINUTES
            if in_shock and mean_pressure < person.map_target
            else max(0, minutes_low - REVIEW_MINUTES)
        )
        minutes_unneeded = minutes_unneeded + REVIEW_MINUTES if needed < 0.02 else 0
        if dose == 0:
            dose = 0.05 if minutes_low > tolerated_minutes and needed > 0.02 else 0
        elif minutes_unneeded > 2 * HOUR:
            dose, minutes_low = 0, 0
        elif abs(needed - dose) > max(0.03, 0.3 * dose):
            dose = max(0.02, round(dose + (0.7 if needed > dose else 0.35) * (needed - dose), 2))
        doses[now : now + REVIEW_MINUTES] = dose
    return doses


def _record_vasopressors(rng: Generator, person: Person, story: Story, dose: Floats, care: CareLog) -> None:
    drug, potency = "norepinephrine", 1.0
    if person.child and happens(rng, 0.5):
        drug = "epinephrine"
    elif not person.child and story.scenario == "post-surgery" and happens(rng, 0.5):
        drug, potency = "phenylephrine", 0.1
    for start, end in _runs(dose):
        care.infusions.append(Infusion(drug, start, end, round(float(dose[start]) / potency, 2)))

    units_a_minute = round(min(0.03, 0.0005 * person.weight_kg), 4) if person.child else 0.03
    for start, end in _runs(dose > 0):
        high = start + np.flatnonzero(dose[start:end] >= SECOND_AGENT_DOSE)
        if high.size > HOUR:
            stopped = min(int(high[-1]) + 2 * HOUR, end)
            care.infusions.append(Infusion("vasopressin", int(high[HOUR]), stopped, units_a_minute, "U/min"))


def _ventilate(rng: Generator, person: Person, illness: Illness, care: CareLog) -> Bools:
    ventilated = np.zeros(illness.end, dtype=bool)
    for start, end in illness.airway_needed:
        ventilated[start:end] = True
    sedative, usual_rate = ("midazolam", 1.5) if person.child else ("propofol", 30)
    for start, end in _runs(ventilated):
        care.procedures.append(ProcedureEvent(VENTILATION, start, end))
        for change in range(start, end, 12 * HOUR):
            rate = round(draw_near(rng, usual_rate, 0.3), 1)
            care.infusions.append(Infusion(sedative, change, min(change + 12 * HOUR, end), rate))
    return ventilated


def _oxygen(rng: Generator, body: Physiology, ventilated: Bools) -> Floats:
    """Return the FiO2 in each minute, set hourly to the lowest step that reaches this team's PaO2 target."""
    hours = np.arange(0, len(ventilated), HOUR)
    needed = draw_near(rng, 84, 0.12) / body.at("pf_ratio", hours)
    step = np.minimum(np.searchsorted(FIO2_STEPS, needed), len(FIO2_STEPS) - 1)
    fio2 = np.repeat(FIO2_STEPS[step], HOUR)[: len(ventilated)]
    return np.where(ventilated, np.maximum(fio2, 0.4), np.minimum(fio2, 0.8))


def _consider_ecmo(rng: Generator, body: Physiology, ventilated: Bools, care: CareLog) -> None:
    minutes = np.flatnonzero(ventilated)
    refractory = minutes[body.at("pf_ratio", minutes) < 80]
    if refractory.size > 6 * HOUR and happens(rng, 0.2):
        care.procedures.append(ProcedureEvent(ECMO, int(refractory[6 * HOUR]), int(minutes[-1]) + 1))


def _in_shock(illness: Illness, now: int) -> bool:
    return any(shock.start <= now < shock.peak + 2 * shock.recovery for shock in illness.shocks)


def _reviews(pressure: Floats) -> list[tuple[int, float]]:
    """Return the time of each review, and the mean pressure since the one before."""
    count = (len(pressure) - 1) // REVIEW_MINUTES
    means = pressure[: count * REVIEW_MINUTES].reshape(count, REVIEW_MINUTES).mean(axis=1)
    return list(zip(range(REVIEW_MINUTES, len(pressure), REVIEW_MINUTES), means.tolist(), strict=True))


def _runs(values: Floats | Bools) -> list[tuple[int, int]]:
    """Return the start and end of each run of one non-zero value."""
    edges = [0, *(np.flatnonzero(values[1:] != values[:-1]) + 1).tolist(), len(values)]
    return [(start, end) for start, end in pairwise(edges) if values[start]]
