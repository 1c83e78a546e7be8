"""The words of a page. It may be read on a locked screen, so it names nobody and quotes no value unless asked to."""

from typing import NamedTuple

from app.alerts.needs import Need
from app.cards.phrases import duration
from app.chart.time import HOUR
from app.store.alerts import AlertRecord
from app.store.beds import BedRow
from app.store.paging import Kind


class PageText(NamedTuple):
    """The body stands alone, since some pagers show no title."""

    title: str
    body: str
    is_critical: bool = False


# What has happened, and what is wanted.
WORDS = {
    Need.SHOCK: ("Septic shock", "See the patient now."),
    Need.PRESSURE_FALLING: ("Blood pressure is falling", "See the patient now."),
    Need.LACTATE_RISING: ("Lactate is rising", "See the patient now."),
    Need.DOSE_RISING: ("Vasopressor need is rising", "See the patient now."),
    Need.ANTIBIOTICS: ("Sepsis, antibiotics overdue", "Give antibiotics."),
    Need.NEUTROPENIC_FEVER: ("Fever in neutropenia", "Take cultures and start antibiotics."),
    Need.UNTREATED: ("Possible sepsis, untreated", "Check lactate and cultures, and decide on antibiotics."),
    Need.VASOPRESSORS: ("Sepsis on vasopressors", "See the patient."),
    Need.HYPOTENSION: ("Low blood pressure", "See the patient."),
    Need.HIGH_LACTATE: ("Raised lactate", "See the patient."),
    Need.SCORE_RISING: ("Organ function is worse", "See the patient."),
    Need.UNCHECKED_VASOPRESSOR: ("On a vasopressor, with no recent lactate", "Check lactate."),
    Need.LACTATE: ("Sepsis, lactate overdue", "Check lactate."),
    Need.CULTURES: ("Sepsis, blood cultures overdue", "Take blood cultures."),
    Need.REPEAT_LACTATE: ("Sepsis, repeat lactate overdue", "Repeat the lactate."),
    Need.RISK: ("Raised risk of sepsis or shock", "Review the patient."),
}
_OTHERWISE = ("Sepsis alert", "Review the patient.")


def page_text(
    alert: AlertRecord, link: str | None, kind: Kind = "alert", waited: float = 0, details_of: BedRow | None = None
) -> PageText:
    """Return the page about an alert that has waited so many seconds. With a bed, it has the name and values too."""
    prefix = {"alert": "", "reminder": "Reminder. ", "escalation": f"Unanswered for {duration(waited / HOUR)}. "}[kind]
    if alert.patient_id is None:
        headline, wanted = "sepsis-cds has a fault", f"{alert.summary}."
    else:
        what, wanted = WORDS.get(alert.need, _OTHERWISE) if alert.need else _OTHERWISE
        headline = f"{_where(alert)}: {what}"
    lines = [f"{prefix}{headline}. {wanted}"]
    if details_of:
        number = details_of.record_number and f"MRN {details_of.record_number}"
        lines += [", ".join(filter(None, (details_of.name, number))) or details_of.patient_id, alert.summary]
    return PageText(prefix + headline, "\n".join([*lines, link] if link else lines), alert.indicator == "critical")


def trial_page(unit: str | None, link: str | None) -> PageText:
    """Return the page that proves a recipient can be reached."""
    headline = f"{unit}: test page" if unit else "Test page"
    return PageText(headline, f"{headline} from sepsis-cds. No patient needs anything.\n{link or ''}".strip())


def _where(alert: AlertRecord) -> str:
    parts = dict.fromkeys(filter(None, (alert.unit, alert.place)))
    return " ".join(", ".join(parts).split()) or "A watched patient"
