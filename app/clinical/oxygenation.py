"""Oxygenation ratios. A value is only ever divided by the FiO2 of its own moment."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from app.chart.arrays import Bools, Floats, Ints, argmax_by, filled, pick
from app.chart.grid import Grid
from app.chart.series import Readings, Series
from app.chart.time import FOREVER, HOUR
from app.clinical.definitions import SofaRules
from app.clinical.limits import LIMITS

_LIMITS = LIMITS["oxygen"]
AIR = 21.0  # the FiO2 of room air, in %
_ABOVE_ANY_RATIO = 1e4
GAS_HOURS: float = _LIMITS["gas_counts_for_hours"]
SPO2_SATURATES_ABOVE: float = _LIMITS["spo2_says_nothing_above_percent"]
_TUBE_ON_VENTILATOR = 2  # one of the values of `artificial_airway`
_TOGETHER = _LIMITS["charted_together_hours"] * HOUR
_FLOWS, _FIO2_OF_FLOWS = np.array(_LIMITS["fio2_by_flow"], dtype=float).T


class OxygenDevice(IntEnum):
    """The values of `oxygen_device`."""

    AIR = 0
    NASAL_CANNULA = 1
    MASK = 2
    RESERVOIR_MASK = 3
    HIGH_FLOW = 4
    NONINVASIVE_VENTILATOR = 5
    VENTILATOR = 6


# By device, with a last entry for none.
_DEVICE_NAMES = [*(device.name.lower() for device in OxygenDevice), ""]
_LEAST_FIO2 = np.array([_LIMITS["least_fio2"].get(name, np.nan) for name in _DEVICE_NAMES])
_MOST_FLOW = np.array([_LIMITS["most_flow"].get(name, np.inf) for name in _DEVICE_NAMES])


class RespiratorySupport(NamedTuple):
    """What a patient was breathing at each of some moments."""

    fio2: Floats  # NaN where it is neither charted nor can be estimated
    known: Floats  # when that FiO2 reached the chart
    invasive: Bools
    noninvasive: Bools
    high_flow: Bools
    estimated: Bools  # the FiO2 comes from a flow or a device
    amount_unknown: Bools  # oxygen is charted, but not how much


class Ratios(NamedTuple):
    """Every ratio in each row's window, and the support that the patient was on at the time."""

    row_count: int  # of the grid
    row: Ints  # the row that sees each ratio; the arrays below line up with it
    readings: Readings
    support: RespiratorySupport
    saturated: Bools  # an SpO2 on the flat of the dissociation curve, whose ratio is only a lower bound

    def worst(self, points: Floats) -> tuple[Readings, Floats]:
        """Return each row's ratio with the most points, and of those the lowest."""
        index = argmax_by(self.row, rank(points, self.readings.value), self.row_count)
        return self.readings.at(index), pick(points, index)


def rank(points: Floats, ratio: Floats) -> Floats:
    """Return a key that is highest for the most points, and among those for the lowest ratio."""
    return points - ratio / _ABOVE_ANY_RATIO


def estimated_fio2(flow_l_per_min: Floats, device: Floats) -> Floats:
    """Estimate the FiO2 in % from an oxygen flow, an OxygenDevice or both. Either may be NaN."""
    kind = filled(device, -1).astype(np.int64)
    by_flow = np.interp(np.minimum(flow_l_per_min, _MOST_FLOW[kind]), _FLOWS, _FIO2_OF_FLOWS)
    # A high-flow device blends air in, so its flow says nothing of its FiO2.
    blended = _is_high_flow(flow_l_per_min, device)
    return np.where(blended, _LEAST_FIO2[OxygenDevice.HIGH_FLOW], np.fmax(by_flow, _LEAST_FIO2[kind]))


def _is_high_flow(flow_l_per_min: Floats, device: Floats) -> Bools:
    fast = (flow_l_per_min > _LIMITS["high_flow_above_l_per_min"]) & (device != OxygenDevice.AIR)
    return (device == OxygenDevice.HIGH_FLOW) | fast


def ratios(grid: Grid, concept: str, rules: SofaRules, *, hours: float = 24, or_held: float = 0) -> Ratios:
    """Find `pao2` or `spo2` over FiO2, or `pf_ratio` as it was charted, in each row's last so many hours."""
    series = grid.series(concept)
    event, row = grid.window(series, hours, or_held)
    support = _support(grid, series, event, grid.time[row], rules)
    readings = series.readings.at(event)
    saturated = (readings.value > SPO2_SATURATES_ABOVE) & (concept == "spo2")
    if concept != "pf_ratio":
        readings = _over_fio2(readings, support, rules)
    return Ratios(len(grid), row, readings, support, saturated)


def saturation_ratios(grid: Grid, rules: SofaRules) -> tuple[Series, RespiratorySupport]:
    """Work out each SpO2/FiO2 once, by what was known when its SpO2 was: a monitor sends too many to redo each hour."""
    spo2 = grid.series("spo2")
    support = _support(grid, spo2, np.arange(len(spo2)), spo2.known, rules)
    return Series(spo2.stay, spo2.time, spo2.known, _over_fio2(spo2.readings, support, rules).value), support


def _over_fio2(readings: Readings, support: RespiratorySupport, rules: SofaRules) -> Readings:
    """Divide by the FiO2, assuming air where none is known and the patient is not ventilated.

    Assuming air can only overstate a ratio, so it invents no dysfunction. On a ventilator it would hide some.
    """
    as_if_air = np.isnan(support.fio2) & ~support.invasive & ~support.noninvasive & rules.assume_air
    ratio = np.round(readings.value / np.where(as_if_air, AIR, support.fio2) * 100, 6)
    return Readings(ratio, readings.time, np.fmax(readings.known, support.known))


def _support(grid: Grid, series: Series, event: Ints, known_by: Floats, rules: SofaRules) -> RespiratorySupport:
    """Find the support at the time of each event, going by what the chart held at the times in `known_by`."""
    time = series.time[event]
    nowhere = np.zeros(len(event), dtype=bool)
    nothing = Readings(*np.full((3, len(event)), np.nan))

    def last(concept: str, hours: float) -> Readings:
        if not len(other := grid.series(concept)) or not len(event):
            return nothing
        index = other.known_by(other.latest(series.stay, series.time)[event], known_by)
        index[time - other.time[index] > hours * HOUR] = -1
        return other.readings.at(index)

    def running(concept: str) -> Bools:
        return spans.cover(series.stay, series.time)[event] if len(spans := grid.spans(concept)) else nowhere

    tube = last("artificial_airway", _LIMITS["airway_counts_for_hours"]).value == _TUBE_ON_VENTILATOR
    invasive, noninvasive = running("invasive_ventilation") | tube, running("noninvasive_ventilation")
    if not rules.organ_support:
        fio2 = last("fio2", rules.fio2_hours)
        return RespiratorySupport(
            fio2.value, fio2.known, invasive, noninvasive, high_flow=nowhere, estimated=nowhere, amount_unknown=nowhere
        )

    hours = _LIMITS["flow_counts_for_hours"]
    fio2, flow, device = last("fio2", hours), last("oxygen_flow", hours), last("oxygen_device", hours)
    expired = time - fio2.time > rules.fio2_hours * HOUR
    usable = fio2.unless(expired, nothing) if expired.any() else fio2
    high_flow = running("high_flow_oxygen")
    charted = RespiratorySupport(
        usable.value,
        usable.known,
        invasive,
        noninvasive,
        high_flow,
        estimated=nowhere,
        amount_unknown=expired & (fio2.value > AIR),
    )
    if (flow is nothing and device is nothing and not high_flow.any()) or invasive.all():
        return charted
    return _with_flow_and_device(charted, fio2.time, flow, device)


def _with_flow_and_device(
    charted: RespiratorySupport, fio2_time: Floats, flow: Readings, device: Readings
) -> RespiratorySupport:
    """Let the flow and the device stand in for an FiO2 that is missing, or that they have since replaced."""
    replaced = (flow.time > device.time + _TOGETHER) | ((flow.value == 0) & (flow.time > device.time))
    kind = np.where(replaced, np.nan, device.value)
    kind = np.where(charted.high_flow & np.isnan(kind), OxygenDevice.HIGH_FLOW, kind)
    invasive = charted.invasive | (kind == OxygenDevice.VENTILATOR)
    noninvasive = charted.noninvasive | (kind == OxygenDevice.NONINVASIVE_VENTILATOR)
    estimate = estimated_fio2(flow.value, kind)

    newer_by = np.fmax(flow.time, device.time) - filled(fio2_time, -FOREVER)
    current = ~(newer_by < -_TOGETHER)  # negated, like `no_oxygen_by_fio2`, so that NaN gives True
    low_flow = np.where(
        np.isnan(kind), flow.value <= _MOST_FLOW[OxygenDevice.NASAL_CANNULA], kind == OxygenDevice.NASAL_CANNULA
    )
    weaned = ((estimate == AIR) & (newer_by > 0)) | (low_flow & (newer_by > _TOGETHER))
    put_on_reservoir = (kind == OxygenDevice.RESERVOIR_MASK) & (newer_by > _TOGETHER)
    no_oxygen_by_fio2 = ~(charted.fio2 > AIR) & current & ~np.isnan(estimate)
    estimated = (weaned | put_on_reservoir | no_oxygen_by_fio2) & ~invasive & ~noninvasive
    return RespiratorySupport(
        fio2=np.where(estimated, estimate, charted.fio2),
        known=np.where(estimated, np.fmax(flow.known, device.known), charted.known),
        invasive=invasive,
        noninvasive=noninvasive,
        high_flow=charted.high_flow | _is_high_flow(flow.value, kind),
        estimated=estimated & (estimate > AIR),
        amount_unknown=charted.amount_unknown & ~estimated,
    )
