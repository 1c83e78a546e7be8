"""The text of a page. It may be read on a locked screen, so by default it names nobody and quotes no value."""

from typing import NamedTuple

from app.alerts.needs import Need
from app.cards.phrases import duration
from app.chart.time import HOUR
from app.store.alerts import AlertRecord
from app.store.beds import BedRow
from app.store.paging import Kind


class PageText(NamedTuple):
    """A page's title and body. The body is complete by itself, since some pagers show no title."""

    title: str
    body: str
    is_critical: bool = False


class PageWording(NamedTuple):
    """What a page says for one need."""

    finding: str
    request: str


WORDING = {
    Need.SHOCK: PageWording("Septic shock", "See the patient now."),
    Need.PRESSURE_FALLING: PageWording("Blood pressure is falling", "See the patient now."),
    Need.LACTATE_RISING: PageWording("Lactate is rising", "See the patient now."),
    Need.DOSE_RISING: PageWording("Vasopressor need is rising", "See the patient now."),
    Need.ANTIBIOTICS: PageWording("Sepsis, antibiotics overdue", "Give antibiotics."),
    Need.NEUTROPENIC_FEVER: PageWording("Fever in neutropenia", "Take cultures and start antibiotics."),
    Need.UNTREATED: PageWording("Possible sepsis, untreated", "Check lactate and cultures, and decide on antibiotics."),
    Need.VASOPRESSORS: PageWording("Sepsis on vasopressors", "See the patient."),
    Need.HYPOTENSION: PageWording("Low blood pressure", "See the patient."),
    Need.HIGH_LACTATE: PageWording("Raised lactate", "See the patient."),
    Need.SCORE_RISING: PageWording("Organ function is worse", "See the patient."),
    Need.UNCHECKED_VASOPRESSOR: PageWording("On a vasopressor, with no recent lactate", "Check lactate."),
    Need.LACTATE: PageWording("Sepsis, lactate overdue", "Check lactate."),
    Need.CULTURES: PageWording("Sepsis, blood cultures overdue", "Take blood cultures."),
    Need.REPEAT_LACTATE: PageWording("Sepsis, repeat lactate overdue", "Repeat the lactate."),
    Need.RISK: PageWording("Raised risk of sepsis or shock", "Review the patient."),
}
_DEFAULT_WORDING = PageWording("Sepsis alert", "Review the patient.")


def page_text(
    alert: AlertRecord, link: str | None, kind: Kind = "alert", waited: float = 0, bed: BedRow | None = None
) -> PageText:
    """Return the page about an alert, unanswered for `waited` seconds. With a `bed` it adds the name and values."""
    prefix = {"alert": "", "reminder": "Reminder. ", "escalation": f"Unanswered for {duration(waited / HOUR)}. "}[kind]
    if alert.patient_id is None:
        headline, request = "sepsis-cds has a fault", f"{alert.summary}."
    else:
        finding, request = WORDING.get(alert.need, _DEFAULT_WORDING) if alert.need else _DEFAULT_WORDING
        headline = f"{_where(alert)}: {finding}"
    lines = [f"{prefix}{headline}. {request}"]
    if bed:
        number = bed.record_number and f"MRN {bed.record_number}"
        lines += [", ".join(filter(None, (bed.name, number))) or bed.patient_id, alert.summary]
    return PageText(prefix + headline, "\n".join([*lines, link] if link else lines), alert.indicator == "critical")


def trial_page(unit: str | None, link: str | None) -> PageText:
    """Return the page that proves a recipient can be reached."""
    headline = f"{unit}: test page" if unit else "Test page"
    return PageText(headline, f"{headline} from sepsis-cds. No action is needed.\n{link or ''}".strip())


def _where(alert: AlertRecord) -> str:
    parts = dict.fromkeys(filter(None, (alert.unit, alert.place)))
    return " ".join(", ".join(parts).split()) or "A patient with no bed on record"
