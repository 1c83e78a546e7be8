"""Reads one administration of a vasoactive, a sedative or a fluid as a rate and a period."""

import math
from contextlib import suppress

from app.chart.chart import Treatment
from app.chart.periods import TreatmentEntry
from app.chart.time import DAY, FOREVER, HOUR, MINUTE
from app.sources.fhir import resources as fhir
from app.sources.fhir.read.elements import Span, UnusableError, number, status_of
from app.sources.fhir.read.products import amount
from app.terminology.concepts import Drug
from app.terminology.units import Dose

# How long an infusion charted at a single moment is taken to run, unless a later entry changes it.
RUNS_FOR_IF_IN_PROGRESS = DAY
RUNS_FOR_WITH_A_RATE = 4 * HOUR
RUNS_FOR_WITHOUT_A_RATE = HOUR
LONGEST_PUSH = 5 * MINUTE
LONGEST_BAG = 2 * DAY

_NO_DOSAGE = fhir.Dosage()


def entry(
    given: fhir.MedicationAdministration, drug: Drug, per_ml: Dose | None, start: float, end: float | None
) -> TreatmentEntry | None:
    """Return what an intravenous administration says; None for a single push, or a fluid with no volume."""
    dosage, status = given.dosage or _NO_DOSAGE, status_of(given)
    duration = 0 if end is None else end - start
    rate, dose = _rate_and_dose(dosage, drug, duration)
    if drug.role == "fluid":
        return _fluid(given, drug, rate, dose, start, end)

    has_rate = bool(rate or dosage.rate_ratio or dosage.rate_quantity)
    at_zero = rate.value == 0 if rate else _is_zero(dosage.rate_quantity if has_rate else dosage.dose)
    if at_zero or (status in ("stopped", "on-hold") and end is None):
        return TreatmentEntry(Treatment(start, start, drug.name))
    if not has_rate and drug.acts_hours:  # it is given as repeated injections, each of which lasts for hours
        return TreatmentEntry(
            Treatment(start, max(end or start, start + drug.acts_hours * HOUR), drug.name), overrules=False
        )
    if drug.bolus and not (has_rate or duration > LONGEST_PUSH or status == "in-progress"):
        return None
    value, per_kg = _infusion_rate(drug, rate, per_ml)
    if end is not None and end > start:
        return TreatmentEntry(Treatment(start, end, drug.name, value, per_kg), overrules=has_rate)
    running = Treatment(start, start + _runs_for(given, has_rate), drug.name, value, per_kg)
    return TreatmentEntry(running, provisional=True, overrules=has_rate)


def _rate_and_dose(dosage: fhir.Dosage, drug: Drug, duration: float) -> tuple[Dose | None, Dose | None]:
    """Return the rate and the amount. With no rate charted, an amount that is given over a period implies one."""
    ratio, dose = dosage.rate_ratio, amount(dosage.dose)
    rate = amount(ratio.numerator, ratio.denominator) if ratio else amount(dosage.rate_quantity)
    # Beside a pump's mL/h, the dose may be the rate of the drug itself, which needs no concentration.
    pumped = rate and rate.value and rate.of == "mL" and drug.role != "fluid"
    if dose and dose.per_minute and (rate is None or (pumped and dose.of != "mL")):
        return dose, None
    if rate is None and dose and duration > LONGEST_PUSH:
        rate = dose._replace(value=dose.value / duration * MINUTE, per_minute=True)
    return rate, dose


def _is_zero(quantity: fhir.Quantity | None) -> bool:
    """Return True for an amount of 0, which needs no unit."""
    with suppress(UnusableError):
        return number(quantity) == 0
    return False


def longest_span(given: fhir.MedicationAdministration, start: float, end: float | None) -> Span:
    """Return how long an administration would last if it were an infusion; one moment if nothing says that it is."""
    dosage, last = given.dosage or _NO_DOSAGE, max(start, end or start)
    has_rate = bool(dosage.rate_quantity or dosage.rate_ratio)
    has_end = given.effective_period and given.effective_period.end
    if has_end or not (has_rate or status_of(given) == "in-progress"):
        return start, last
    return start, last + _runs_for(given, has_rate)


def _runs_for(given: fhir.MedicationAdministration, has_rate: bool) -> float:
    """Return how long an infusion whose end is not charted is taken to run."""
    if status_of(given) == "in-progress":
        return FOREVER if given.effective_period else RUNS_FOR_IF_IN_PROGRESS
    return max(_infused_over(given), RUNS_FOR_WITH_A_RATE if has_rate else RUNS_FOR_WITHOUT_A_RATE)


def _fluid(
    given: fhir.MedicationAdministration,
    fluid: Drug,
    rate: Dose | None,
    dose: Dose | None,
    start: float,
    end: float | None,
) -> TreatmentEntry | None:
    """Return a fluid as a rate over a period, or else as a bolus; None if it has no volume."""
    if end is None and dose and not dose.per_minute and (took := _infused_over(given)):
        rate, end = dose._replace(value=dose.value / took * MINUTE, per_minute=True), start + took
    if rate and rate.of == "mL" and not rate.per_kg and (end or not dose or status_of(given) == "in-progress"):
        # An open bag runs until it is empty.
        until = end or start + (dose.value / rate.value * MINUTE if dose and rate.value else HOUR)
        return TreatmentEntry(Treatment(start, until, fluid.name, rate.value))
    if dose and dose.of == "mL" and not dose.per_kg:
        return TreatmentEntry(Treatment(start, start, fluid.name, 0.0, bolus_ml=dose.value))
    return None


def _infused_over(given: fhir.MedicationAdministration) -> float:
    """Return how long a bag took, which Oracle charts in an extension; 0 if it does not say."""
    for extension in given.extension:
        minutes = extension.value_quantity
        if extension.url.endswith("/infuse-over-time") and minutes and minutes.code in (None, "min"):
            with suppress(UnusableError):
                took = number(minutes) * MINUTE
                if MINUTE <= took <= LONGEST_BAG:
                    return took
    return 0


def _infusion_rate(drug: Drug, rate: Dose | None, per_ml: Dose | None) -> tuple[float, bool]:
    """Return the rate, and whether it is per kilogram. It is NaN if the drug runs at a dose that we cannot tell."""
    if rate and rate.of == "mL" and per_ml:
        rate = rate._replace(value=rate.value * per_ml.value, of=per_ml.of)
    if not rate or not rate.per_minute or rate.of != drug.rate_unit.partition("/")[0]:
        return math.nan, False
    if rate.per_kg and rate.value > drug.max_rate:
        return math.nan, False
    return round(rate.value, 9), rate.per_kg
