"""Who had sepsis by each reference standard, and the hours in which an alert counts as having caught it."""

from collections.abc import Sequence
from math import nan
from typing import NamedTuple

from app.alerts.needs import SEPTIC
from app.alerts.situation import Situation
from app.chart.time import FOREVER, HOUR
from app.clinical.admission import blood_cultures
from app.quality.hospital_record import HospitalRecord
from app.quality.sepsis_events import Surveillance, why_not_surveyed
from app.replay.run import has_antibiotics

STANDARDS = {
    "sepsis3": "Sepsis-3",
    "cdc": "CDC Adult Sepsis Event",
    "coded": "Discharge code",
    "shock": "Septic shock",
}
WINDOW_HOURS = 24  # either side of onset
PROMPT_HOURS = 3  # from onset to an antibiotic
UNTREATED, TREATED, COMFORT_CARE, UNASSESSED = EXPLANATIONS = (
    f"No antibiotic by {PROMPT_HOURS} h",
    f"Antibiotic by {PROMPT_HOURS} h",
    "Comfort care",
    "Chart could not be assessed",
)


class CaseStatus(NamedTuple):
    """One admission by one standard. Times are NaN unless it is a case."""

    case: float  # 1 or 0; NaN if the standard cannot be applied
    onset: float = nan
    opens: float = nan  # the window in which an alert counts
    closes: float = nan
    antibiotic_at: float = nan  # ordered or given; inf for never
    acted_at: float = nan  # that, or a blood culture: from then on an alert is hardly news
    explanation: str = ""  # one of EXPLANATIONS, which is shown if there was no alert

    @property
    def is_case(self) -> bool:
        """Return True if the standard applies and is met."""
        return self.case == 1

    def first_alert_in_window(self, alert_times: Sequence[float]) -> float:
        """Return the first of these alerts that counts; NaN if none does."""
        return next((time for time in alert_times if self.opens <= time <= self.closes), nan)


def case_statuses(record: HospitalRecord, situations: Sequence[Situation]) -> list[CaseStatus]:
    """Return an admission's status by each of STANDARDS, in that order. Only its first sepsis counts."""
    chart, window = record.chart, WINDOW_HOURS * HOUR

    def case(onset: float, evident: float) -> CaseStatus:
        return _case(record, situations, onset, onset - window, evident + window)

    def first_hour_in(states: Sequence[str]) -> CaseStatus:
        onset = next((situation.time for situation in situations if situation.state in states), None)
        assessed = chart.has_care_data and any(situation.state != "cannot-assess" for situation in situations)
        return CaseStatus(0 if assessed else nan) if onset is None else case(onset, onset)

    sepsis3 = first_hour_in(SEPTIC)
    labelled = chart.labelled_onset
    if labelled is not None:
        sepsis3 = CaseStatus(0) if labelled == FOREVER else case(labelled, labelled)
    cdc = CaseStatus(nan if why_not_surveyed(record) else 0)
    if cdc.case == 0 and record.blood_cultures and (events := Surveillance(record).events()):
        cdc = case(events[0].onset, max(events[0].culture, min(events[0].dysfunction.values())))
    coded = CaseStatus(nan if record.coded_sepsis is None else 0)
    if record.coded_sepsis:  # a code has no time, so any alert of the admission counts
        onset = next((status.onset for status in (sepsis3, cdc) if status.is_case), record.arrived)
        coded = _case(record, situations, onset, -FOREVER, FOREVER)
    return [sepsis3, cdc, coded, first_hour_in(["septic-shock"])]


def _case(
    record: HospitalRecord, situations: Sequence[Situation], onset: float, opens: float, closes: float
) -> CaseStatus:
    antibiotic_at = _first_antibiotic(situations, onset)
    around = [situation for situation in situations if abs(situation.time - onset) <= PROMPT_HOURS * HOUR]
    if any(situation.comfort_care for situation in around):
        explanation = COMFORT_CARE
    elif antibiotic_at <= onset + PROMPT_HOURS * HOUR:
        explanation = TREATED
    else:
        explanation = UNASSESSED if all(situation.state == "cannot-assess" for situation in around) else UNTREATED
    earliest = onset - WINDOW_HOURS * HOUR
    cultures = (culture.time for culture in blood_cultures(record.stay) if culture.time >= earliest)
    return CaseStatus(1, onset, opens, closes, antibiotic_at, min([antibiotic_at, *cultures]), explanation)


def _first_antibiotic(situations: Sequence[Situation], onset: float) -> float:
    """Return when the antibiotics that were in force at onset began, or else the next."""
    began = FOREVER
    for situation in situations:
        treated = has_antibiotics(situation)
        began = min(began, situation.time) if treated else FOREVER
        if treated and situation.time >= onset:
            break
    return began
