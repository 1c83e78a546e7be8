"""The sample for chart review: each alert or miss with its card and a small timeline. This is patient data."""

from datetime import datetime

from app.alerts.policy import Message
from app.assessment.assess import assess
from app.cards.card import card_for
from app.cards.detail import detail
from app.cards.summary import summary
from app.chart.chart import Chart
from app.chart.time import HOUR
from app.reports.document import Block, Document, Facts, Note, Notice, QuotedCard, Section, Track, TrackChart
from app.reports.replay.observations import Observations, ReplaySetup
from app.reports.replay.sample import SampledAlert, SampledMiss
from app.sources.source import ChartSource
from app.terminology.catalog import MEASUREMENTS, VASOPRESSORS

HOURS = 24  # either side
READINGS = {"heart_rate": "Heart rate", "map": "MAP, mmHg", "temperature": "Temp., °C", "lactate": "Lactate, mmol/L"}


def chart_review(observations: Observations, source: ChartSource, setup: ReplaySetup) -> Document:
    """Return the sample as a document. The sampled patients' charts are read again."""
    sample = observations.sample
    alerts = [_alert(f"Alert {number}", drawn, source, setup) for number, drawn in enumerate(sample.alerts, 1)]
    misses = [_miss(f"Miss {number}", drawn, source, setup) for number, drawn in enumerate(sample.misses, 1)]
    return Document(
        "Chart review: patient data",
        f"Alerts: {len(alerts)}. Misses: {len(misses)}. Drawn at random with seed {setup.seed}.",
        [
            Notice("This file holds patient data.", "Keep it as you would a chart. Do not send it with the report."),
            *observations.source.notices(),
            "Read each against the chart. Hour 0 of a timeline is the alert, or the onset that was missed. Each card "
            "uses only what was known at that hour. The timeline has hindsight, and gives its range on the right.",
            Section("Alerts", alerts or ["There was none."]),
            Section("Misses", misses or ["There was none."], new_page=True),
        ],
        patient_data=True,
    )


def _alert(title: str, drawn: SampledAlert, source: ChartSource, setup: ReplaySetup) -> Section:
    alert = drawn.alert
    chart, policy = source.chart(alert.patient_id), setup.policy_for(alert.unit)
    assessment = assess(chart, alert.time, setup.config_for(alert.unit) if setup.config_for else setup.config)
    message = Message(alert.topic, alert.indicator, (alert.reason, *alert.other_reasons), alert.level, policy)
    text = detail(assessment, message, linked=True)
    blocks: list[Block] = [
        Facts(
            {
                "Patient": _who_and_when(alert.patient_id, alert.encounter_id, alert.time, setup),
                "In this admission": ", ".join(drawn.standards) or "No sepsis by any standard",
            }
        ),
        QuotedCard(alert.indicator, summary(assessment, message), text),
        _timeline(chart, alert.time),
        Note("Worth the interruption?  ☐ Yes, it was news  ☐ Right, but already known  ☐ No  ☐ The data were wrong"),
    ]
    return Section(title, blocks, keep_together=True)


def _miss(title: str, drawn: SampledMiss, source: ChartSource, setup: ReplaySetup) -> Section:
    chart, onset = source.chart(drawn.patient_id), drawn.status.onset
    card = card_for(assess(chart, onset, setup.config), policy=setup.policy_for(None), linked=True)
    blocks: list[Block] = [
        Facts(
            {
                "Patient": _who_and_when(drawn.patient_id, drawn.encounter_id, onset, setup),
                "Missed": f"{drawn.standard}. {drawn.status.explanation}.",
            }
        ),
        "Opening the chart then would have shown this card." if card else "There was no card at that time.",
        *([QuotedCard(card.indicator, card.summary, card.detail or "")] if card else []),
        _timeline(chart, onset),
        Note("Should it have alerted?  ☐ Yes  ☐ No, care was on track  ☐ No, it was not sepsis  ☐ Data were missing"),
    ]
    return Section(title, blocks, keep_together=True)


def _who_and_when(patient_id: str, encounter_id: str | None, time: float, setup: ReplaySetup) -> str:
    encounter = f", encounter {encounter_id}" if encounter_id else ""
    return f"{patient_id}{encounter}, at {datetime.fromtimestamp(time, setup.zone):%Y-%m-%d %H:%M %Z}"


def _timeline(chart: Chart, zero: float) -> TrackChart:
    charted, lanes = chart.measurements, []
    hours = (charted.time - zero) / HOUR
    for concept, name in READINGS.items():
        rows = (charted.concept == MEASUREMENTS[concept].index) & (abs(hours) <= HOURS)
        lanes.append(Track(name, hours[rows].tolist(), charted.value[rows].tolist()))
    infusions = [given for given in chart.treatments if given.concept in VASOPRESSORS and given.end > given.start]
    clock = (zero + hour * HOUR for hour in range(-HOURS, HOURS + 1))
    events = {
        "Culture": [
            culture.time for culture in chart.cultures if culture.collected and culture.kind != "screening_test"
        ],
        "Antibiotic order": [use.time for use in chart.antibiotics if not use.given and use.route != "local"],
        "Antibiotic dose": [use.time for use in chart.antibiotics if use.given and use.route != "local"],
        "On vasopressor": [
            time for time in clock if any(given.start <= time < given.end + HOUR for given in infusions)
        ],
    }
    for name, times in events.items():
        lanes.append(Track(name, [(time - zero) / HOUR for time in times if abs(time - zero) <= HOURS * HOUR]))
    return TrackChart(lanes, HOURS)
