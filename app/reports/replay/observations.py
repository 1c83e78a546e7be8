"""What the report keeps of each replayed admission: a few numbers, and never its chart."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from itertools import groupby
from typing import NamedTuple

import numpy as np

from app.alerts.policy import DEFAULT_POLICY, LEVELS, Policy
from app.assessment.batch import AssessmentConfig
from app.chart.arrays import Floats, Ints
from app.chart.chart import Chart
from app.chart.time import DAY
from app.predictors.card import AlertCounts
from app.quality.hospital_record import HospitalRecord
from app.replay.admissions import in_batches
from app.replay.records import Replay, ReplayedAlert
from app.replay.run import Answers, AssessedAdmission, Scenario, histories, play
from app.reports.groups import NOT_RECORDED, age_band, unit_name
from app.reports.replay.choices import CHOICES, UNCHANGED, Choice
from app.reports.replay.comparators import THRESHOLDS, alert_hours
from app.reports.replay.sample import ReviewSample
from app.reports.replay.standards import STANDARDS, CaseStatus, case_statuses
from app.reports.source_tally import SourceTally
from app.training.alert_counts import count_alerts, total_counts

DAY_SHIFT = range(7, 19)  # hours of the local clock
# The alerting rules that are compared: each choice of settings, and then each score at each threshold.
RULES = [choice.name for choice in CHOICES] + [
    f"{score} {points}" for score in THRESHOLDS for points in THRESHOLDS[score]
]
OWN_SETTINGS = RULES.index(UNCHANGED.name)


@dataclass(frozen=True)
class ReplaySetup:
    """The site's settings, as far as a replay needs them."""

    config: AssessmentConfig
    policy_for: Callable[[str | None], Policy] = lambda unit: DEFAULT_POLICY
    answers: Answers = "acknowledge"
    zone: tzinfo = UTC
    seed: int = 0  # of the sample for chart review
    source_name: str = "SOURCE"  # as it would be typed in a command
    config_for: Callable[[str], AssessmentConfig] | None = None  # for units with their own thresholds

    def scenario(self, history: AssessedAdmission, choice: Choice = UNCHANGED) -> Scenario:
        """Return the policies of the units that an admission passed through, under a choice of settings."""
        units = {encounter.unit for encounter in history.admission.encounters()} - {""}
        policies = {unit: choice.applied_to(self.policy_for(unit)) for unit in units}
        return Scenario(choice.applied_to(self.policy_for(None)), policies, self.answers)


class ObservedAdmission(NamedTuple):
    """One admission. The unit is its first ICU, or else where most of it was spent."""

    patient_id: str
    month: str
    age: str
    sex: str
    race: str
    unit: str
    hours: int
    unassessed_hours: int
    alerts: Ints  # by rule


class ObservedCase(NamedTuple):
    """An admission that had sepsis by one standard."""

    standard: str
    onset: float
    antibiotic_at: float
    acted_at: float
    explanation: str
    first_alert: Floats  # by rule; NaN if it was missed


class UnitVisit(NamedTuple):
    """One admission's hours in one unit."""

    patient_id: str
    unit: str
    in_icu: bool
    hours: int
    unassessed_hours: int
    day_alerts: int
    early_alerts: int  # before any antibiotic
    by_topic: tuple[int, ...]  # in the order of LEVELS


@dataclass
class Observations:
    """What was seen in some patients' replays."""

    admissions: list[ObservedAdmission] = field(default_factory=list)
    statuses: list[tuple[float, ...]] = field(default_factory=list)  # each admission's CaseStatus.case, by standard
    cases: list[tuple[int, ObservedCase]] = field(default_factory=list)  # with the admission's index
    visits: list[UnitVisit] = field(default_factory=list)
    unit_hours: Counter[tuple[str, int]] = field(default_factory=Counter)  # by unit and UTC day
    alerts_by_hour: Counter[int] = field(default_factory=Counter)  # of the local clock
    hours_to_antibiotics: list[float] = field(default_factory=list)  # from each alert that came before them
    model_counts: dict[str, AlertCounts] = field(default_factory=dict)
    source: SourceTally = field(default_factory=SourceTally)
    sample: ReviewSample = field(default_factory=ReviewSample)

    def extend(self, other: "Observations") -> None:
        """Append the records of more patients."""
        self.cases += [(index + len(self.admissions), case) for index, case in other.cases]
        self.admissions += other.admissions
        self.statuses += other.statuses
        self.visits += other.visits
        self.unit_hours.update(other.unit_hours)
        self.alerts_by_hour.update(other.alerts_by_hour)
        self.hours_to_antibiotics += other.hours_to_antibiotics
        self.model_counts = total_counts([self.model_counts, other.model_counts])
        self.source.add(other.source)
        self.sample.merge(other.sample)

    def observe(self, history: AssessedAdmission, alerts: Sequence[ReplayedAlert], setup: ReplaySetup) -> None:
        """Record one admission, with the alerts that it had under the site's own settings."""
        record = HospitalRecord(history.admission, setup.zone)
        patient, times = record.chart.patient, _times_by_rule(history, alerts, setup)
        statuses = dict(zip(STANDARDS, case_statuses(record, history.situations), strict=True))
        for standard, status in statuses.items():
            if status.is_case:
                self.cases.append((len(self.admissions), _case(standard, status, times)))
        self.statuses.append(tuple(status.case for status in statuses.values()))
        self.sample.offer(setup.seed, patient.id, record.encounter_id, alerts, statuses)

        self.hours_to_antibiotics += [
            alert.hours_to_antibiotics for alert in alerts if alert.hours_to_antibiotics is not None
        ]
        visits = self._visits(history, alerts, setup.zone)
        self.visits += visits
        self.admissions.append(
            ObservedAdmission(
                patient_id=patient.id,
                month=record.month(record.arrived),
                age=age_band(record.age_years),
                sex=patient.sex or NOT_RECORDED,
                race=patient.race or NOT_RECORDED,
                unit=_main_unit(visits),
                hours=sum(visit.hours for visit in visits),
                unassessed_hours=sum(visit.unassessed_hours for visit in visits),
                alerts=np.array([len(alert_times) for alert_times in times], dtype=np.int16),
            )
        )

    def _visits(self, history: AssessedAdmission, alerts: Sequence[ReplayedAlert], zone: tzinfo) -> list[UnitVisit]:
        """Return an admission's visits, and add its hours and alerts to `unit_hours` and `alerts_by_hour`."""
        counts: dict[tuple[str, bool], Counter[str]] = defaultdict(Counter)  # by unit, and whether it is an ICU
        raised = {alert.time: alert for alert in alerts}
        for place, hours in groupby(zip(history.places, history.situations, strict=True), key=lambda hour: hour[0]):
            unit, situations = unit_name(place), [situation for _, situation in hours if not situation.deceased]
            count = counts[unit, place is not None and place.kind == "icu"]
            count["hours"] += len(situations)
            count["unassessed"] += sum(situation.state == "cannot-assess" for situation in situations)
            self.unit_hours.update((unit, int(situation.time // DAY)) for situation in situations)
            for alert in (raised[situation.time] for situation in situations if situation.time in raised):
                clock = datetime.fromtimestamp(alert.time, zone).hour
                self.alerts_by_hour[clock] += 1
                count.update({alert.topic: 1, "day": int(clock in DAY_SHIFT), "early": int(alert.before_antibiotics)})
        return [
            UnitVisit(
                patient_id=history.admission.hospital_stay.chart.patient.id,
                unit=unit,
                in_icu=in_icu,
                hours=count["hours"],
                unassessed_hours=count["unassessed"],
                day_alerts=count["day"],
                early_alerts=count["early"],
                by_topic=tuple(count[topic] for topic in LEVELS),
            )
            for (unit, in_icu), count in counts.items()
        ]


def observe_charts(charts: Iterable[Chart], setup: ReplaySetup) -> tuple[Replay, Observations]:
    """Replay some charts, and return their alerts and stays, with what the report needs."""
    replayed, observations, config = Replay(), Observations(), setup.config
    validated = {name: model for name, model in config.models.items() if model.card.grade != "simulated"}
    for admissions in in_batches(observations.source.counting(charts)):
        for history in histories(admissions, config, config_for=setup.config_for):
            played = play(history, setup.scenario(history))
            replayed.extend(played)
            observations.observe(history, played.alerts, setup)
        batch = dict.fromkeys(admission.hospital_stay.chart for admission in admissions)
        counts = count_alerts(validated, batch, config.definition, "this source")
        observations.model_counts = total_counts([observations.model_counts, counts])
    return replayed, observations


def _main_unit(visits: Sequence[UnitVisit]) -> str:
    """Return an admission's first ICU, or else the unit where most of it was spent."""
    if not visits:
        return NOT_RECORDED
    longest = max(visits, key=lambda visit: visit.hours)
    return next((visit for visit in visits if visit.in_icu), longest).unit


def _times_by_rule(
    history: AssessedAdmission, alerts: Sequence[ReplayedAlert], setup: ReplaySetup
) -> list[list[float]]:
    """Return the times at which each of RULES alerts. `alerts` are those under the site's own settings."""
    others = (play(history, setup.scenario(history, choice)).alerts for choice in CHOICES[1:])
    times = [[alert.time for alert in raised] for raised in (alerts, *others)]
    hours = [situation.time for situation in history.situations]
    # The scores get the same exemptions as the policy.
    exempt = [situation.deceased or situation.comfort_care for situation in history.situations]
    for score, thresholds in THRESHOLDS.items():
        points = np.where(exempt, np.nan, history.scores[score])
        times += [[hours[hour] for hour in alert_hours(points, threshold)] for threshold in thresholds]
    return times


def _case(standard: str, status: CaseStatus, times_by_rule: list[list[float]]) -> ObservedCase:
    first_alert = np.array([status.first_alert_in_window(times) for times in times_by_rule])
    return ObservedCase(standard, status.onset, status.antibiotic_at, status.acted_at, status.explanation, first_alert)
