"""Numbers and times in the words of a handover. Nothing here prints text that came from the chart."""

import math
from collections.abc import Iterable
from datetime import datetime, timedelta

from app.assessment.assessment import Risk, Value
from app.terminology.catalog import DRUGS

GRADES = {
    "site": "trained at this hospital",
    "public": "trained on other hospitals' patients",
    "proxy": "trained elsewhere, on this stand-in for septic shock",
    "simulated": "trained on simulated patients, unvalidated",
}
DAYS_FROM_HOURS = 72  # a longer time is given in days
# Every limit on these is "under" a whole number, so rounding down never contradicts a verdict.
_ROUNDED_DOWN = ("map", "sbp", "dbp")


def duration(hours: float) -> str:
    """Return a length of time in the one unit that suits it."""
    if hours < 1:
        return f"{max(round(hours * 60), 1)} min"
    return f"{round(hours)} h" if hours < DAYS_FROM_HOURS else f"{round(hours / 24)} days"


def ago(hours: float) -> str:
    """Return how long ago something was, such as "3 h ago"."""
    return "just now" if hours < 1 / 60 else f"{duration(hours)} ago"


def hours_since(moment: datetime, now: datetime) -> float:
    """Return the hours from a moment until now."""
    return (now - moment) / timedelta(hours=1)


def listed(items: Iterable[str]) -> str:
    """Join items as in "a, b and c"."""
    *most, last = items
    return f"{', '.join(most)} and {last}" if most else last


def capital(text: str) -> str:
    """Return the text with a capital, without turning pH into PH."""
    return text if text[1:2].isupper() else text[:1].upper() + text[1:]


def amount(value: Value) -> str:
    """Return a value with its label and unit, such as "lactate 4.2 mmol/L"."""
    is_abbreviation = any(map(str.isupper, value.label[1:4]))
    label = value.label if is_abbreviation else value.label[0].lower() + value.label[1:]
    if value.value is None:
        return label
    if value.concept == "vasoactives":
        return f"{value.value:.0f} vasoactive drug{'s' if value.value > 1 else ''}"
    unit = value.unit if value.unit in ("", "%", "/min") else f" {value.unit}"
    return f"{label} {value.comparator}{_rounded(value.concept, value.value):.10g}{unit}"


def _rounded(concept: str, number: float) -> float:
    """Round a value for display.

    Limits are round numbers, so a value that is merely near one keeps the digits that show which side it is on.
    """
    if concept in _ROUNDED_DOWN:
        return math.floor(number)
    low_dose = concept in DRUGS and number < 0.2
    decimals = 3 if low_dose else 2
    digits = 0 if abs(number) >= 50 else decimals
    shown = round(number, digits)
    high_dose = concept in DRUGS and number > 1  # above every limit
    while not high_dose and shown != number and shown == round(shown, digits - 1) and digits < 4:
        digits += 1
        shown = round(number, digits)
    return shown


def dated(value: Value) -> str:
    """Return a value with its note and age, such as "P/F 180 (ventilated, 2 h ago)"."""
    when = ago(value.age_hours)
    if value.concept in DRUGS or value.concept == "vasoactives" or value.value is None:
        when = "running" if value.age_hours == 0 else f"until {when}"
    notes = ["dose unknown" if value.value is None and value.concept in DRUGS else value.note, when]
    return f"{amount(value)} ({', '.join(filter(None, notes))})"


def percent(share: float) -> str:
    """Return a share as a percentage, such as "12%", and never "0%"."""
    return "under 1%" if share < 0.01 else f"{share:.0%}"


def chance(share: float) -> str:
    """Return a natural frequency, which is misread less often than a percentage."""
    if share <= 0:
        return "none"
    return f"about 1 in {round(1 / share)}" if share < 0.36 else f"about {min(round(share * 10), 9)} in 10"


def ppv_words(risk: Risk, ppv: float, interval: tuple[float, float]) -> tuple[str, str]:
    """Return a PPV as a figure, and whose it is. One from other hospitals is given as a range."""
    span = f"{interval[0] * 100:.0f} to {interval[1]:.0%}"
    outcome = "" if risk.ppv_outcome in (None, risk.outcome) else f"for {risk.ppv_outcome} "
    if risk.ppv_basis == "elsewhere":
        return span, f"{outcome}at other hospitals, typically {ppv:.0%}"
    if risk.ppv_basis == "site":
        return f"{ppv:.0%}", f"({span}) {outcome}here, from {risk.ppv_alerts:,} alerts"
    return f"{ppv:.0%}", f"({span}) among its training patients"


def ppv_sentence(risk: Risk) -> str:
    """Return an alert's PPV, and what that means, for the patient's page."""
    if risk.ppv is None or risk.ppv_interval is None:
        return "There is no PPV for this model."
    figure, whose = ppv_words(risk, risk.ppv, risk.ppv_interval)
    share = "That is the share" if risk.ppv_basis == "elsewhere" else f"That is {chance(risk.ppv)}"
    outcome = risk.ppv_outcome or risk.outcome
    return f"PPV {figure} {whose}. {share} of patients with such an alert going on to {outcome}."
