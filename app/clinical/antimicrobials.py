"""Sort a stay's antimicrobials into prophylaxis, treatment of an infection, and treatment that would do for sepsis."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from app.chart.chart import Antibiotic
from app.chart.stays import Stay
from app.chart.time import DAY, FOREVER, HOUR
from app.clinical.admission import care_begins, diagnosed, diagnosed_in_admission, operations
from app.clinical.limits import LIMITS
from app.terminology.catalog import DRUGS

_PROPHYLAXIS, _TREATMENT = LIMITS["prophylaxis"], LIMITS["treatment"]
_LONGEST_PROPHYLAXIS = _PROPHYLAXIS["longest_hours"] * HOUR
_NEW_COURSE_AFTER = _PROPHYLAXIS["new_course_after_hours"] * HOUR
_SAME_COURSE_WITHIN = _TREATMENT["same_course_within_hours"] * HOUR
# A culture belongs to a course that began this long after it, or this long before it (Seymour et al. 2016).
_CULTURE_BEFORE_COURSE, _CULTURE_AFTER_COURSE = 3 * DAY, DAY
INFECTION_BY_DRUG: dict[str, str] = LIMITS["infection_by_drug"]
# What the published definitions mean by an antibiotic.
ANTIBIOTIC_ROLES = ("antibiotic", "antifungal", "surgical_prophylaxis")


def treating_infection(stay: Stay) -> list[Antibiotic]:
    """Return the systemic antibiotics that are not prophylaxis, judged by drug and reason alone, in time order."""
    systemic = filter(_is_absorbed, _not_topical(stay, stay.read_from))
    antibiotics = [use for use in systemic if DRUGS[use.drug].role in ANTIBIOTIC_ROLES]
    return sorted(_without_prophylaxis(stay, antibiotics))


class _DrugCourse(NamedTuple):
    began: float = FOREVER
    first_dose: float = FOREVER
    last_seen: float = -FOREVER  # ordered or given


class Antimicrobials:
    """One admission's orders and doses, each judged by what the chart held when it became known.

    A `use` is either: an order, or a dose that was given.
    """

    def __init__(self, stay: Stay) -> None:
        self._stay, self._since = stay, care_begins(stay)
        self._uses: list[Antibiotic] = []
        self._course_began: dict[Antibiotic, float] = {}
        self._first_dose: dict[Antibiotic, float] = {}
        self._follow_courses()
        self._operations = operations(stay) if self._uses else []

    def _follow_courses(self) -> None:
        """Note when each drug's course began, and give a dose the reason of its order."""
        courses: dict[str, _DrugCourse] = {}
        orders: dict[str, Antibiotic] = {}
        for use in sorted(_not_topical(self._stay, self._since), key=lambda use: (use.known, use.given, use)):
            if not use.given:
                orders[use.drug] = use
            elif use.reason == "unstated" and (order := orders.get(use.drug)) and use.time <= order.until + DAY:
                use = use._replace(reason=order.reason, indication=order.indication)
            if not (_is_absorbed(use) or names_its_infection(use)):
                continue
            began, first_dose, last_seen = courses.get(use.drug, _DrugCourse())
            if use.time - last_seen > _SAME_COURSE_WITHIN:
                began, first_dose = use.time, FOREVER
            first_dose = min(first_dose, use.time) if use.given else first_dose
            courses[use.drug] = _DrugCourse(began, first_dose, max(last_seen, use.time))
            self._course_began[use], self._first_dose[use] = began, first_dose
            self._uses.append(use)

    @cached_property
    def treatment(self) -> list[Antibiotic]:
        """Return the orders and doses that are meant to treat an infection, in time order."""
        return sorted(
            use
            for use in _without_prophylaxis(self._stay, self._uses)
            if use.reason == "treatment"
            or not (self._has_other_uses(use) or self.known_prophylaxis_at(use) <= use.known)
        )

    def _has_other_uses(self, use: Antibiotic) -> bool:
        """Return True for a drug that is usually prophylaxis, unless an infection of its kind is diagnosed."""
        drug = DRUGS[use.drug]
        if not drug.often_prophylaxis:
            return False
        group = {"azole": "fungal_infection", "antiviral": "viral_infection"}.get(drug.role, "")
        return not any(recorded <= use.known for recorded in diagnosed_in_admission(self._stay, group))

    def known_prophylaxis_at(self, use: Antibiotic) -> float:
        """Return when the chart shows this to be prophylaxis for an operation or labour; inf if it never does."""
        if use.reason == "treatment" or not (self._operations or self._stay.chart.diagnoses):
            return FOREVER
        known = min(self._covers_operation_from(use), self._covers_labour_from(use))
        return FOREVER if known == FOREVER or _after_blood_culture(self._stay, use.known) else known

    def _covers_operation_from(self, use: Antibiotic) -> float:
        """Return the start of the operation that this is prophylaxis for; inf if there is none."""
        drug = DRUGS[use.drug]
        if not self._operations or not (drug.perioperative or drug.joins_prophylaxis):
            return FOREVER
        began = self._course_began[use]
        return min(
            (
                operation.start
                for operation in self._operations
                if began >= operation.start - _PROPHYLAXIS["ordered_before_surgery_hours"] * HOUR
                and self._first_dose[use] >= operation.start - _PROPHYLAXIS["given_before_surgery_hours"] * HOUR
                and began <= operation.start + _PROPHYLAXIS["begun_after_incision_hours"] * HOUR
                and use.time <= operation.start + _PROPHYLAXIS["ends_after_incision_hours"] * HOUR
            ),
            default=FOREVER,
        )

    def _covers_labour_from(self, use: Antibiotic) -> float:
        """Return when the chart showed the pregnancy or delivery that this is prophylaxis for; inf if it does not."""
        if use.drug not in _PROPHYLAXIS["labour_drugs"] or use.time - self._course_began[use] > _LONGEST_PROPHYLAXIS:
            return FOREVER
        conceived = use.time - _PROPHYLAXIS["pregnancy_lasts_days"] * DAY
        pregnant = [diagnosis.known for diagnosis in diagnosed(self._stay, "pregnancy") if diagnosis.known >= conceived]
        deliveries = [operation.start for operation in self._operations if operation.concept == "delivery"]
        earliest_covered = self._course_began[use] - _PROPHYLAXIS["begun_after_incision_hours"] * HOUR
        if any(start < earliest_covered for start in deliveries):
            return FOREVER  # begun after the birth, so for an infection
        return min([*pregnant, *(start for start in deliveries if start <= use.time + DAY)], default=FOREVER)

    @cached_property
    def surgical_prophylaxis(self) -> list[Antibiotic]:
        """Return the order and the first dose of each course that suggests an operation, charted or not."""
        treatment = set(self.treatment)
        return [
            use
            for use in self._uses
            if DRUGS[use.drug].role == "surgical_prophylaxis" and use not in treatment
            if use.time in (self._course_began[use], self._first_dose[use])
        ]

    @cached_property
    def effective(self) -> list[Antibiotic]:
        """Return the orders and doses that could treat sepsis, each known from when the chart showed that."""
        judged = ((use, self._effective_from(use)) for use in self.treatment if DRUGS[use.drug].treats_sepsis)
        return [use if known == use.known else use._replace(known=known) for use, known in judged if known < FOREVER]

    def _effective_from(self, use: Antibiotic) -> float:
        """Return the time from which this dose counts as treatment, or FOREVER if it never does.

        Tablets count only in a new course that began with a culture, since the others are mostly prophylaxis.
        """
        if use.route == "parenteral" or names_its_infection(use):
            return use.known
        began = self._course_began[use]
        if use.time - began > _TREATMENT["standing_course_after_hours"] * HOUR:
            return FOREVER
        first, last = max(self._since, began - _CULTURE_BEFORE_COURSE), began + _CULTURE_AFTER_COURSE
        cultures = (culture for culture in self._stay.chart.cultures if culture.kind != "screening_test")
        near = (culture.known for culture in cultures if first <= culture.time <= last)
        return max(use.known, min(near, default=FOREVER))

    @cached_property
    def effective_doses(self) -> list[Antibiotic]:
        """Return the doses that could treat sepsis. Where a source has no doses, an order stands for one a day."""
        doses = [use for use in self.effective if use.given]
        if not self._stay.chart.records_doses:
            for order in self.effective_orders:
                first = order.time if order.prescribed_from == FOREVER else max(order.time, order.prescribed_from)
                times = np.arange(first, min(max(order.until, first), self._stay.end) + 1, DAY).tolist()
                doses += [order._replace(time=time, known=max(time, order.known)) for time in times]
        return sorted(doses)

    @cached_property
    def effective_orders(self) -> list[Antibiotic]:
        """Return the orders that could treat sepsis, each in force up to its `until`.

        One that was stopped at once was never in force. Any other allows time for its dose to be charted.
        """
        grace = LIMITS["bundle"]["order_withdrawn_after_hours"] * HOUR
        return [
            order if order.stopped else order._replace(until=max(order.until, order.time + grace))
            for order in self.effective
            if not order.given and not (order.stopped and order.until <= order.time)
        ]


def names_its_infection(use: Antibiotic) -> bool:
    """Return True if the chart says what it treats, or the drug has only one use."""
    return use.reason == "treatment" or (use.reason == "unstated" and use.drug in INFECTION_BY_DRUG)


def suits_failing_circulation(dose: Antibiotic) -> bool:
    """Return False for tablets, which a poorly perfused gut may not absorb, and for antivirals."""
    return dose.route == "parenteral" and DRUGS[dose.drug].role != "antiviral"


def _is_absorbed(use: Antibiotic) -> bool:
    return use.route == "parenteral" or DRUGS[use.drug].absorbed


def _not_topical(stay: Stay, since: float) -> list[Antibiotic]:
    return [
        use
        for use in stay.chart.antibiotics
        if use.time >= since and use.known <= stay.end and DRUGS[use.drug].role != "local_antibiotic"
        if use.route != "local"
    ]


def _without_prophylaxis(stay: Stay, uses: list[Antibiotic]) -> list[Antibiotic]:
    """Leave out stated prophylaxis, and a short course of cefazolin with what is given beside it."""
    treatment = []
    began = last = -FOREVER  # the current course of cefazolin
    for use in sorted(uses, key=lambda use: (use.known, DRUGS[use.drug].role != "surgical_prophylaxis")):
        drug = DRUGS[use.drug]
        prophylaxis = use.reason == "prophylaxis"
        if drug.role == "surgical_prophylaxis" and use.reason != "treatment":
            if use.known - last > _NEW_COURSE_AFTER:
                began = use.known
            last = use.known
            prophylaxis |= use.known - began <= _LONGEST_PROPHYLAXIS
        elif drug.joins_prophylaxis and use.reason != "treatment":
            alongside = use.known - last <= _NEW_COURSE_AFTER and use.known - began <= _LONGEST_PROPHYLAXIS
            prophylaxis |= alongside and not _after_blood_culture(stay, use.known)
        if not prophylaxis:
            treatment.append(use)
    return treatment


def _after_blood_culture(stay: Stay, time: float) -> bool:
    """Return True if a blood culture of the day before was known by this time."""
    return any(
        culture.kind == "blood_culture" and time - DAY <= culture.time and culture.known <= time
        for culture in stay.chart.cultures
    )
