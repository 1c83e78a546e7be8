"""The patient's true state, minute by minute: baseline, plus illness, plus noise, plus the response to support."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from app.chart.arrays import Bools, Floats
from app.simulator.chance import correlated_noise, draw_near, lagged
from app.simulator.constants import DAY, FITTED, HOUR, Minutes
from app.simulator.illness import Illness
from app.simulator.person import ADDITIVE, Person

STEP = 15  # labs and illness move slowly: they are worked out this many minutes apart, and interpolated
MOVE_WITH_AROUSAL = ("heart_rate", "respiratory_rate", "map")
DIASTOLIC_SHARE = 0.31  # of the pulse pressure lies below the mean, in PhysioNet 2019


@dataclass(frozen=True)
class Physiology:
    """The patient's true values with antibiotics, but without support for circulation or breathing."""

    vitals: dict[str, Floats]  # one value a minute
    knots: Minutes  # STEP minutes apart
    slow: dict[str, Floats]  # one value at each of `knots`

    def at(self, name: str, minutes: Minutes) -> Floats:
        """Return a slowly changing value, such as a lab, interpolated at these minutes."""
        return np.interp(minutes, self.knots, self.slow[name])


@dataclass(frozen=True)
class LifeSupport:
    """The circulatory and respiratory support that the patient receives in each minute."""

    pressure_gain: Floats  # the factor by which fluids and vasopressors raise the pressure
    on_vasopressor: Bools
    ventilated: Bools
    fio2: Floats


def simulate_physiology(rng: Generator, person: Person, illness: Illness) -> Physiology:
    """Combine the patient's baseline, the illness's effects and noise into true vital signs and labs."""
    knots = np.arange(-3 * DAY, illness.end + STEP, STEP)  # labs trail an infection that began at home
    effects: dict[str, Floats] = defaultdict(lambda: np.zeros(len(knots)))
    for episode in illness.episodes:
        level = episode.level(knots)
        for name, effect in episode.effects.items():
            effects[name] += effect * level

    slow = {"gcs_lost": effects["gcs_lost"], "variability": np.exp(effects["variability"])}
    drifts = correlated_noise(rng, len(FITTED["labs"]), len(knots), DAY / STEP)
    for (name, lab), drift in zip(FITTED["labs"].items(), drifts, strict=True):
        change = lagged(effects[name], lab["lag"] * HOUR / STEP) + lab["drift"] * drift
        slow[name] = within_limits(name, person.baseline[name] * np.exp(change))
    slow["paco2"] *= (slow["bicarbonate"] / 24) ** 0.7  # the lungs make up for most of an acidosis

    minutes = np.arange(illness.end)
    noise = _vital_noise(rng, np.interp(minutes, knots, slow["variability"]))
    vitals = {}
    for name, fluctuation in noise.items():
        change = np.interp(minutes, knots, effects[name])
        if name in ADDITIVE:
            vitals[name] = person.baseline[name] + _saturate(change, 4.0) + fluctuation
        elif name == "map":
            vitals[name] = person.baseline[name] * np.exp(change + fluctuation)
        else:
            reserve = 0.45 if person.child else 0.8  # an infant's heart starts nearer its limit
            vitals[name] = person.baseline[name] * np.exp(_saturate(change, reserve) + fluctuation)
    return Physiology(vitals, knots, slow)


def supported_vitals(person: Person, body: Physiology, support: LifeSupport) -> dict[str, Floats]:
    """Return the vital signs under life support, as a perfect monitor would show them."""
    vitals = body.vitals
    mean = vitals["map"] * support.pressure_gain
    pulse = np.minimum(vitals["pulse_pressure"] * (mean / person.baseline["map"]) ** 0.6, 1.4 * mean)
    set_rate = person.baseline["respiratory_rate"]
    breathing = vitals["respiratory_rate"]
    pao2 = body.at("pf_ratio", np.arange(len(mean))) * support.fio2
    return {
        "heart_rate": np.minimum(vitals["heart_rate"], 225 if person.child else 190),
        "respiratory_rate": np.minimum(np.where(support.ventilated, 0.35 * set_rate + 0.65 * breathing, breathing), 95),
        "spo2": np.clip(_saturation(pao2) + vitals["spo2"], 50, 100),
        "sbp": mean + (1 - DIASTOLIC_SHARE) * pulse,
        "dbp": mean - DIASTOLIC_SHARE * pulse,
        "map": mean,
        "temperature": np.minimum(vitals["temperature"], 41.5),
    }


def within_limits(name: str, values: Floats) -> Floats:
    """Clip a lab's values to its possible range."""
    return np.clip(values, *FITTED["limits"].get(name, (0, np.inf)))


def _vital_noise(rng: Generator, variability: Floats) -> dict[str, Floats]:
    """Return each vital sign's noise by the minute: a sum of slow and fast processes, partly shared between signs."""
    names, waves = list(FITTED["vitals"]), FITTED["waves"]
    shared = np.array([[waves["shared"] if name in MOVE_WITH_AROUSAL else 0.0] for name in names])
    fast_scale = variability * draw_near(rng, 1, waves["restlessness"])
    total = np.zeros((len(names), len(variability)))
    for index, time_constant in enumerate(waves["minutes"]):
        noise = correlated_noise(rng, len(names) + 1, len(variability), time_constant)
        size = np.array([[FITTED["vitals"][name]["waves"][index]] for name in names])
        wave = size * np.sqrt(1 - shared) * noise[1:] + size * np.sqrt(shared) * noise[0]
        total += wave * fast_scale if time_constant < 10 else wave
    return dict(zip(names, total, strict=True))


def _saturate(change: Floats, limit: float) -> Floats:
    return limit * np.tanh(change / limit)


def _saturation(pao2: Floats) -> Floats:
    """Return the oxygen saturation at a PaO2, by Severinghaus's dissociation curve (1979)."""
    return 100 / (1 + 23400 / (pao2 * (pao2 * pao2 + 150)))
