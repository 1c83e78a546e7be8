"""A replay's observations as tables, and the figures that more than one part of the report shows."""

from functools import cached_property

import numpy as np
import pandas as pd

from app.alerts.policy import LEVELS
from app.chart.arrays import Floats, Ints
from app.chart.time import HOUR
from app.reports.figures import Figure, pooled, rate, share_of_total
from app.reports.groups import POOLED
from app.reports.replay.choices import CHOICES, UNCHANGED
from app.reports.replay.comparators import THRESHOLDS, TITLES, at_same_burden
from app.reports.replay.observations import (
    OWN_SETTINGS,
    RULES,
    Observations,
    ObservedAdmission,
    ObservedCase,
    UnitVisit,
)
from app.reports.replay.standards import STANDARDS

FEWEST_PRESENT = 5  # patients on a usual day: with fewer, the source is a sample of stays, not everyone in a unit
ASSUMED_PATIENTS = 20
OWN_RULE = UNCHANGED.name
FEWEST_CASES_TO_LEAD = 20


class ReplayResults:
    """The admissions, cases and unit visits of a replay.

    A `rule` is the name of a choice of settings, or the title of a bedside score that is set to raise as many alerts as
    the site's own settings do.
    """

    def __init__(self, observations: Observations) -> None:
        self.observations = observations
        admissions = pd.DataFrame(observations.admissions, columns=list(ObservedAdmission._fields))
        self._alerts = np.array(admissions.pop("alerts").tolist(), dtype=np.int64)
        self.admissions = admissions.join(pd.DataFrame(observations.statuses, columns=list(STANDARDS), dtype=float))
        self.admissions["patient"] = pd.factorize(self.admissions.pop("patient_id"))[0]

        cases = pd.DataFrame([case for _, case in observations.cases], columns=list(ObservedCase._fields))
        self._first_alerts = np.array(cases.pop("first_alert").tolist()).reshape(-1, len(RULES))
        self._cases = cases.astype({"onset": float, "antibiotic_at": float, "acted_at": float})
        self._cases["admission"] = np.array([index for index, _ in observations.cases], dtype=int)

        visits = pd.DataFrame(observations.visits, columns=list(UnitVisit._fields)).astype(
            {"hours": int, "in_icu": bool}
        )
        topics = pd.DataFrame(visits.pop("by_topic").tolist(), columns=list(LEVELS), dtype=int)
        self.visits = visits.join(topics).assign(alerts=topics.sum(axis=1), group=pooled(visits["unit"]))
        self.visits["patient"] = pd.factorize(self.visits.pop("patient_id"))[0]

    @cached_property
    def _columns(self) -> dict[str, Ints]:
        """Return, for each rule, the column of RULES that each admission takes."""
        columns = {choice.name: np.full(len(self._alerts), number) for number, choice in enumerate(CHOICES)}
        for score, thresholds in THRESHOLDS.items():
            first = RULES.index(f"{score} {thresholds[0]}")
            own = self._alerts[:, first : first + len(thresholds)]
            columns[TITLES[score]] = first + at_same_burden(own, int(self._alerts[:, OWN_SETTINGS].sum()))
        return columns

    def thresholds(self, score: str) -> list[int]:
        """Return the one or two thresholds at which a score raises as many alerts as we do, the lower first."""
        return sorted(int(RULES[column].split()[-1]) for column in np.unique(self._columns[TITLES[score]]))

    def alerts(self, rule: str = OWN_RULE) -> Ints:
        """Return the number of alerts in each admission."""
        return self._alerts[np.arange(len(self._alerts)), self._columns[rule]]

    def alert_rate(self, rule: str = OWN_RULE, among: "pd.Index[int] | slice" = slice(None)) -> Figure:
        """Return the alerts a patient-day, in all admissions or in some."""
        admissions = self.admissions.iloc[among]
        return rate(self.alerts(rule)[among], admissions["hours"] / 24, admissions["patient"])

    def cases(self, standard: str, rule: str = OWN_RULE) -> pd.DataFrame:
        """Return the cases by a standard, with whether a rule caught each and how many hours ahead."""
        cases = self._cases[self._cases["standard"] == standard]
        first = self._first_alerts[cases.index, self._columns[rule][cases["admission"]]]
        return cases.assign(
            caught=~np.isnan(first),
            before_antibiotic=first < cases["antibiotic_at"],
            before_action=first < cases["acted_at"],
            before_onset=first < cases["onset"],
            hours_before_antibiotic=_lead(first, cases["antibiotic_at"].to_numpy()),
            hours_before_onset=_lead(first, cases["onset"].to_numpy()),
        )

    def had_sepsis(self, rule: str = OWN_RULE) -> "pd.Series[float]":
        """Return, for each admission that a rule alerted in, whether it had sepsis by any standard."""
        return self.admissions.loc[self.alerts(rule) > 0, list(STANDARDS)].max(axis=1)

    @cached_property
    def main_standard(self) -> str:
        """Return the standard to lead with: one that does not rest on our own scoring, if it has enough cases.

        It needs a fifth as many as Sepsis-3 has, or its feed is probably incomplete.
        """
        sizes = self._cases["standard"].value_counts()
        enough = max(sizes.get("sepsis3", 0) / 5, FEWEST_CASES_TO_LEAD)
        return next((standard for standard in ("cdc", "coded") if sizes.get(standard, 0) >= enough), "sepsis3")

    @cached_property
    def mean_occupancy(self) -> dict[str, float] | None:
        """Return each unit's mean number of patients, or None if the source is only a sample of stays.

        The days at either end of an export, when few of its patients are present, are left out.
        """
        if not self.observations.unit_hours:
            return None
        hours = pd.Series(self.observations.unit_hours).rename_axis(["unit", "day"])
        daily = hours.groupby("day").sum().sort_values()
        typical = daily[daily.cumsum() >= daily.sum() / 2].iloc[0]  # the median day, weighted by its hours
        if typical < FEWEST_PRESENT * 24:
            return None
        usual_days = daily.index[daily >= typical / 2]
        by_unit = hours[hours.index.isin(usual_days, level="day")].groupby("unit").sum() / 24 / len(usual_days)
        groups = dict(zip(self.visits["unit"], self.visits["group"], strict=True))
        return {
            str(group): patients
            for group, patients in by_unit.groupby(lambda unit: groups.get(unit, POOLED)).sum().items()
        }

    def patients_in(self, unit: str | None = None) -> float:
        """Return how many patients a day's alerts are counted for, in a unit or in all."""
        if self.mean_occupancy is None:
            return ASSUMED_PATIENTS
        return sum(self.mean_occupancy.values()) if unit is None else self.mean_occupancy.get(unit, 0)


def share_unassessed(visits: pd.DataFrame) -> Figure:
    """Return the share of these visits' hours that could not be assessed."""
    return share_of_total(visits["unassessed_hours"], visits["hours"], visits["patient"])


def _lead(alert: Floats, event: Floats) -> Floats:
    """Return the hours from an alert to what it came before; NaN if it did not, or that never happened."""
    return np.where((alert < event) & np.isfinite(event), (event - alert) / HOUR, np.nan)
