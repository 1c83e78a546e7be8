"""The first half of an Adult Sepsis Event: four qualifying antimicrobial days, begun around a blood culture."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from app.chart.chart import Antibiotic
from app.chart.time import DAY, FOREVER
from app.quality.hospital_record import HospitalRecord
from app.quality.rules import ANTIMICROBIALS, EVENT

_EITHER_ROUTE = {*ANTIMICROBIALS["either_route"], *ANTIMICROBIALS["added"]}
_QUALIFYING = {
    "parenteral": _EITHER_ROUTE.union(ANTIMICROBIALS["parenteral_only"]),
    "enteral": _EITHER_ROUTE.union(ANTIMICROBIALS["enteral_only"]),
}


class DrugCourse(NamedTuple):
    """One antimicrobial, from a day on which it was new. A single day without it does not end the course."""

    first_dose: float
    first_day: int
    last_day: int
    parenteral: bool  # on its first day


class AntimicrobialDays(NamedTuple):
    """An unbroken run of qualifying antimicrobial days."""

    first_dose: float
    days: int
    qualifies: bool
    until_discharge: bool  # it ran up to the last day of the record, or the day before


def qualifying_doses(record: HospitalRecord) -> list[Antibiotic]:
    """Return the doses of CDC's antimicrobials, in order. Where a source has no doses, an order is one a day."""
    uses = (
        use
        for use in record.chart.antibiotics
        if record.since <= use.time <= record.left and use.drug in _QUALIFYING.get(use.route, ())
    )
    if record.chart.records_doses:
        return sorted(use for use in uses if use.given)
    return sorted(dose for use in uses for dose in ([use] if use.given else _daily(use, record.left)))


def _daily(order: Antibiotic, discharge: float) -> Iterator[Antibiotic]:
    """Yield a dose for each day on which an order was in force."""
    first = order.time if order.prescribed_from == FOREVER else max(order.time, order.prescribed_from)
    if not (order.stopped and order.until <= first):
        for time in np.arange(first, min(max(order.until, first), discharge) + 1, DAY).tolist():
            yield order._replace(time=time)


def drug_courses(record: HospitalRecord, doses: list[Antibiotic]) -> list[DrugCourse]:
    """Return every course, in the order in which they began."""
    by_drug: dict[tuple[str, str], list[DrugCourse]] = defaultdict(list)
    for dose in doses:
        courses = by_drug[dose.drug, dose.route if dose.drug in ANTIMICROBIALS["differs_by_route"] else ""]
        day, parenteral = record.day(dose.time), dose.route == "parenteral"
        if courses and day - courses[-1].last_day <= EVENT["new_after_days"]:
            course = courses[-1]
            began_parenteral = course.parenteral or (parenteral and day == course.first_day)
            courses[-1] = course._replace(last_day=day, parenteral=began_parenteral)
        else:
            courses.append(DrugCourse(dose.time, day, day, parenteral))
    return sorted(course for courses in by_drug.values() for course in courses)


def antimicrobial_days(record: HospitalRecord, courses: list[DrugCourse], window: range) -> AntimicrobialDays | None:
    """Return the first qualifying run that begins in a window of days, or else the last run that does."""
    new = [course for course in courses if course.first_day >= window.start]
    found = None
    while new and new[0].first_day in window:
        run, last_day = [new[0]], new[0].last_day
        for course in new[1:]:
            if course.first_day <= last_day + 1:
                run.append(course)
                last_day = max(last_day, course.last_day)
        new = new[len(run) :]
        if any(course.parenteral and course.first_day in window for course in run):
            days = last_day - run[0].first_day + 1
            qualifies = days >= EVENT["antimicrobial_days"] or _was_cut_short(record, run[0].first_day, last_day)
            found = AntimicrobialDays(run[0].first_dose, days, qualifies, last_day >= record.day(record.left) - 1)
            if qualifies:
                break
    return found


def _was_cut_short(record: HospitalRecord, first_day: int, last_day: int) -> bool:
    """Return True if the run lasted until the day of death, comfort care, hospice or transfer, or the day before."""
    endings = [comfort.start for comfort in record.treatments("comfort_care")]
    if record.died or record.dispositions & {"hospice", "hospital"}:
        endings.append(min(record.left, max(record.chart.patient.died, record.arrived)))
    return any(first_day <= record.day(ending) <= last_day + 1 for ending in endings)
