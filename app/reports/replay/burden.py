"""How many alerts each unit would get, by topic and by shift."""

import pandas as pd

from app.alerts.policy import Topic
from app.evaluation import Estimate, wilson
from app.reports.document import Axis, Bars, Block, Dot, Note, Plot, Plots, ReportTable, Section
from app.reports.figures import Figure, format_figure, plottable, rate, scaled
from app.reports.replay.observations import DAY_SHIFT
from app.reports.replay.results import ASSUMED_PATIENTS, ReplayResults

TOPICS = {
    Topic.SEPTIC_SHOCK: "Septic shock",
    Topic.SEPSIS_ON_VASOPRESSORS: "Sepsis on vasopressors",
    Topic.SEPSIS: "Sepsis, step undone",
    Topic.POSSIBLE_SEPSIS: "Possible sepsis, untreated",
    Topic.HYPOPERFUSION: "Hypoperfusion",
    Topic.WORSENING: "Much worse",
    Topic.RISK: "Raised risk",
}
ALL_UNITS = "All units"
FEWEST_FOR_HOURLY_PLOT = 100  # alerts


def units_of(results: ReplayResults) -> dict[str, tuple[pd.DataFrame, float]]:
    """Return each unit's visits and number of patients, the busiest first, then their total if there are several."""

    def alerts_a_day(unit: str, visits: pd.DataFrame) -> float:
        return float(results.patients_in(unit) * 24 * visits["alerts"].sum() / max(visits["hours"].sum(), 1))

    groups = [(str(unit), visits) for unit, visits in results.visits.groupby("group", observed=True)]
    groups.sort(key=lambda group: -alerts_a_day(*group))
    units = {unit: (visits, results.patients_in(unit)) for unit, visits in groups}
    return units | ({ALL_UNITS: (results.visits, results.patients_in())} if len(units) > 1 else {})


def alerts_per_patient_day(visits: pd.DataFrame, alerts: "pd.Series[int] | None" = None) -> Figure:
    """Return the rate of these alerts, or of all, in the hours of some visits."""
    return rate(visits["alerts"] if alerts is None else alerts, visits["hours"] / 24, visits["patient"])


def burden(results: ReplayResults, zone_name: str) -> Section:
    """Return the section on how many alerts there would be."""
    by_shift, by_topic = [], []
    for unit, (visits, patients) in units_of(results).items():
        alerts, by_day = visits["alerts"], visits["day_alerts"]
        counts = {"Alerts a day": alerts, "Day shift": by_day, "Night shift": alerts - by_day}
        by_shift.append(
            {
                "Unit": unit,
                "Patients": f"{patients:.1f}".removesuffix(".0"),
                **{name: _format_daily_alerts(visits, count, patients) for name, count in counts.items()},
                "Alerts a patient-day": format_figure(alerts_per_patient_day(visits), ".2f"),
            }
        )
        by_topic.append(
            {
                "Unit": unit,
                **{name: _format_daily_alerts(visits, visits[topic], 7 * patients) for topic, name in TOPICS.items()},
            }
        )
    everyone, patients = results.visits, results.patients_in()
    topics = {
        name: scaled(alerts_per_patient_day(everyone, everyone[topic]), patients) for topic, name in TOPICS.items()
    }
    blocks: list[Block] = [
        "Patients is the number present on a usual day. If the source holds only some of a unit's patients, multiply "
        "the alerts a patient-day by its real number of patients."
        if results.mean_occupancy
        else f"The source is only a sample of stays, so a day is counted for {ASSUMED_PATIENTS} patients.",
        ReportTable(by_shift),
        Note(f"The day shift is from {DAY_SHIFT.start:02}:00 to {DAY_SHIFT.stop}:00, {zone_name} time."),
        Bars("Alerts a day by topic, in all units", plottable(topics), ".2f"),
        *(
            [Section("Alerts a week, by unit and topic", [ReportTable(by_topic)], keep_together=True)]
            if len(by_topic) > 1
            else []
        ),
        *_by_hour(results, zone_name),
    ]
    return Section("How many alerts would each unit get?", blocks, new_page=True)


def _format_daily_alerts(visits: pd.DataFrame, alerts: "pd.Series[int]", patients: float) -> str:
    return format_figure(scaled(alerts_per_patient_day(visits, alerts), patients), ".1f")


def _by_hour(results: ReplayResults, zone_name: str) -> list[Block]:
    by_hour = results.observations.alerts_by_hour
    if by_hour.total() < FEWEST_FOR_HOURLY_PLOT or not isinstance(results.alert_rate(), Estimate):
        return []
    dots = [Dot(hour + 0.5, wilson(by_hour[hour], by_hour.total())) for hour in range(24)]
    clock = Axis(f"Hour of the day, {zone_name}", 24, "d", range(0, 25, 3))
    share = Axis("Share of alerts", max(dot.y.high or 0 for dot in dots))
    return [Plots([Plot("When they come", clock, share, dots=dots)])]
