"""The wording of doubts, for cards and reports. No logic depends on it."""

from collections.abc import Sequence

from app.chart import doubts
from app.chart.doubts import Doubt, Reason
from app.terminology.catalog import CARE, MEASUREMENTS

_DESCRIPTIONS = {
    Reason.READ_FAILED: "could not be read",
    Reason.WITHHELD: "withheld by the EHR",
    Reason.UNREADABLE_FILE: "could not be read in full",
    Reason.VANISHED: "no longer returned",
    Reason.OUT_OF_DATE: "out of date",
    Reason.MISSING_MEDICATION: "refers to a Medication that was not sent",
    Reason.MALFORMED: "malformed",
    Reason.OTHER_PATIENT: "filed under another patient, or none",
    Reason.UNKNOWN_CODE: "unknown code",
    Reason.UNKNOWN_DRUG: "unknown drug",
    Reason.UNKNOWN_SPECIMEN: "unknown specimen",
    Reason.UNKNOWN_UNIT: "unknown unit",
    Reason.NO_UNIT: "no unit",
    Reason.IMPLAUSIBLE_VALUE: "implausible value",
    Reason.NOT_A_NUMBER: "not a number",
    Reason.NO_VALUE: "no value",
    Reason.UNKNOWN_COMPARATOR: "unknown comparator",
    Reason.UNREADABLE_SAMPLES: "unreadable samples",
    Reason.NO_TIME: "no time",
    Reason.UNREADABLE_TIME: "unreadable time",
    Reason.NO_TIME_ZONE: "time without an hour or a time zone",
    Reason.REVERSED_PERIOD: "period that ends before it starts",
    Reason.FUTURE_TIME: "dated in the future",
}
# For a doubt about the whole chart, where the source gives no description of its own.
_WHOLE_CHART = {
    Reason.READ_FAILED: "part of the chart could not be read",
    Reason.WITHHELD: "the EHR withheld or could not return some data",
    Reason.VANISHED: "data that the EHR sent earlier is now missing",
    Reason.OUT_OF_DATE: "the chart may be out of date",
}
_GROUP_LABELS = {
    doubts.ANYTHING: "chart",
    doubts.MEASUREMENT: "vital sign or result",
    doubts.ANTIBIOTIC: "antibiotic",
    doubts.VASOPRESSOR: "vasopressor",
    doubts.CULTURE: "culture",
    doubts.INFECTION: "infection",
    doubts.ENCOUNTER: "admission",
}


def plain_words(reason: Reason, concepts: Sequence[str], count: int = 1, detail: str = "") -> str:
    """Return a clause for a card, such as "2 drugs could not be identified", for this many doubts of one kind."""
    if description := _about_whole_chart(reason, detail):
        return description
    if reason == Reason.UNREADABLE_FILE:
        return f"{detail or 'a file'} {_DESCRIPTIONS[reason]}"
    if reason in (Reason.UNKNOWN_DRUG, Reason.MISSING_MEDICATION):
        return f"{count} {'drug' if count == 1 else 'drugs'} could not be identified"
    what = " or ".join(_in_a_sentence(_label(concept)) for concept in concepts[:2])
    one, many = ("result", "results") if concepts and concepts[0] in MEASUREMENTS else ("entry", "entries")
    noun = one if count == 1 else many
    if not concepts or doubts.ANYTHING in concepts:
        return f"{count} {noun} could not be used ({_DESCRIPTIONS[reason]})"
    if reason == Reason.UNKNOWN_CODE:
        return f"{count} {noun} with an unknown code may be {what}"
    return f"{count} {what} {noun} could not be used ({_DESCRIPTIONS[reason]})"


def heading(doubt: Doubt) -> str:
    """Return the heading that a doubt is counted under, such as "Platelets: unknown unit"."""
    if description := _about_whole_chart(doubt.reason, doubt.detail):
        return description
    if doubt.reason == Reason.OTHER_PATIENT:
        return "not this patient's"
    subject = doubt.detail or " or ".join(map(_label, doubt.concepts)) or "Entry"
    return f"{subject}: {_DESCRIPTIONS[doubt.reason]}"


def describe(reason: Reason) -> str:
    """Return a reason in a few words, such as "unknown unit"."""
    return _DESCRIPTIONS[reason]


def _about_whole_chart(reason: Reason, detail: str) -> str:
    """Return the words for a doubt about the whole chart, or "" for a doubt about one entry."""
    if reason in _WHOLE_CHART:
        return detail or _WHOLE_CHART[reason]
    return detail if reason == Reason.FUTURE_TIME else ""  # a wrong clock has a detail, and a mistyped date has none


def _label(concept: str) -> str:
    known = MEASUREMENTS.get(concept) or CARE.get(concept)
    return _GROUP_LABELS.get(concept) or (known.label if known else "") or concept.replace("_", " ")


def _in_a_sentence(label: str) -> str:
    """Lower the first letter, except in an abbreviation such as GCS or PaO2."""
    return label[0].lower() + label[1:] if label.split()[0][1:].islower() else label
