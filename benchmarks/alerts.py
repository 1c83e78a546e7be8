"""The alert policy on the MIMIC-IV and eICU demo stays: how often it interrupts, whom it finds, and how fast it runs.

    python benchmarks/alerts.py DATA_FOLDER

DATA_FOLDER holds mimic-iv-fhir/, mimic-iv-key/coded.csv, eicu-clif/ and eicu-clif-key.csv. The policy's own limits were
chosen on these same stays, so the figures flatter it somewhat. docs/validation.md has the results.
"""

import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from app.alerts.lifecycle import NO_ALERTS, advance
from app.alerts.needs import SEPTIC, WORSENING
from app.alerts.policy import DEFAULT_POLICY
from app.assessment.assess import assess
from app.assessment.batch import AssessmentConfig
from app.cards.card import card_for
from app.chart.chart import Chart
from app.chart.time import DAY
from app.evaluation import Bootstrap, Estimate, wilson
from app.replay.admissions import in_batches
from app.replay.records import Replay, ReplayedAlert, ReplayedStay
from app.replay.run import AssessedAdmission, Scenario, histories, play, replay
from app.settings import Settings
from app.site import Site

Figure = tuple[str, str]
Played = list[tuple[AssessedAdmission, Replay]]
CARDS_SAMPLED = 300


def alerts_a_day(stays: list[ReplayedStay], *, icu_only: bool) -> Estimate:
    """Return the alerts a patient-day. The interval is by resampling patients."""
    pairs = [(stay.icu_alerts, stay.icu_hours) if icu_only else (stay.alerts, stay.hours) for stay in stays]
    counts = np.array(pairs, float)
    return _by_patient(stays).ratio(counts[:, 0], counts[:, 1] / 24) if stays else Estimate()


def share_before_antibiotics(alerts: list[ReplayedAlert]) -> Estimate:
    """Return the share of alerts that came with no antibiotic ordered or lately given."""
    before = np.array([alert.before_antibiotics for alert in alerts], float)
    return _by_patient(alerts).ratio(before, np.ones(len(alerts))) if alerts else Estimate()


def median_lead(alerts: list[ReplayedAlert]) -> Estimate:
    """Return the median hours from such an alert to antibiotics, of those that antibiotics followed."""
    followed = [alert for alert in alerts if alert.hours_to_antibiotics is not None]
    hours = np.array([alert.hours_to_antibiotics for alert in followed], float)
    if not followed:
        return Estimate()
    return _by_patient(followed).median(hours)


def _by_patient(records: list[ReplayedStay] | list[ReplayedAlert]) -> Bootstrap:
    return Bootstrap(np.unique([record.patient_id for record in records], return_inverse=True)[1])


def share(hits: Iterable[bool]) -> str:
    """Return such as "19 of 20, 95% (76% to 99%)", with Wilson's interval."""
    counted = list(map(bool, hits))
    return f"{sum(counted):,} of {len(counted):,}, {wilson(sum(counted), len(counted)):.0%}"


def alert_is_active(history: AssessedAdmission) -> list[bool]:
    """Return for each hour whether an alert is active once that hour has been taken in."""
    states = accumulate(
        history.situations, lambda state, now: advance(state, now, DEFAULT_POLICY).state, initial=NO_ALERTS
    )
    return [state.active is not None for state in states][1:]


def in_icu(history: AssessedAdmission) -> Iterator[int]:
    """Yield the index of each hour that was spent in an ICU."""
    return (hour for hour, place in enumerate(history.places) if place and place.kind == "icu")


def burden(played: Played) -> Iterator[Figure]:
    """Yield the alert rates, and how many alerts come ahead of treatment."""
    stays = [stay for _, found in played for stay in found.stays]
    unanswered = [stay for history, _ in played for stay in play(history, Scenario(answers="none")).stays]
    alerts = [alert for _, found in played for alert in found.alerts if alert.setting == "icu"]
    yield "ICU patient-days", f"{sum(stay.icu_hours for stay in stays) / 24:,.0f}"
    yield "Alerts an ICU patient-day, each answered at once", f"{alerts_a_day(stays, icu_only=True):.2f}"
    yield "The same, never answered", f"{alerts_a_day(unanswered, icu_only=True):.2f}"
    yield "Alerts a patient-day, anywhere in the hospital", f"{alerts_a_day(stays, icu_only=False):.2f}"
    yield "ICU alerts before any antibiotic", f"{share_before_antibiotics(alerts):.0%}"
    yield (
        "Of those, antibiotics followed",
        share(it.hours_to_antibiotics is not None for it in alerts if it.before_antibiotics),
    )
    yield "Median hours until they did", f"{median_lead(alerts):.0f}"


def safety(played: Played) -> Iterator[Figure]:
    """Yield what must never happen: silence on shock or on sustained hypotension, and a repeated critical alert."""
    repeats, covered, shocks = [], [], []
    for history, found in played:
        hours, last_shock = history.situations, -np.inf
        shocked_at = np.array([it.time for it in hours if it.state == "septic-shock"])
        for before, alert in pairwise([None, *(it for it in found.alerts if it.indicator == "critical")]):
            returned = not ((shocked_at < alert.time) & (shocked_at > alert.time - DAY)).any()
            repeats.append(before is not None and alert.reason not in WORSENING and not returned)
        for now in hours:
            if now.state == "septic-shock":
                if now.time - last_shock >= DAY and not now.comfort_care:
                    shocks.append(any(it.time == now.time and it.indicator == "critical" for it in found.alerts))
                last_shock = now.time
        active = alert_is_active(history)
        for hour in in_icu(history):
            now, pressures = hours[hour], [it.signs.map for it in hours[max(hour - 1, 0) : hour + 1]]
            low = len(pressures) == 2 and all(it is not None and it < 60 for it in pressures)
            if low and now.state in SEPTIC and not (now.signs.on_vasopressor or now.comfort_care):
                covered.append(active[hour])
    yield "Critical alerts that repeat with no large step, and no day out of shock", share(repeats)
    yield "New septic shock with a critical alert in that hour", share(shocks)
    yield "Septic hours off vasopressors, MAP under 60 two hours running, with an alert standing", share(covered)


def card_length(played: Played, config: AssessmentConfig) -> Iterator[Figure]:
    """Yield the words in a card's detail, for a seeded sample of ICU hours and for alerts."""
    random = np.random.default_rng(0)
    hours = [(history, history.situations[hour].time) for history, _ in played for hour in in_icu(history)]
    alerts = [(history, alert.time) for history, found in played for alert in found.alerts if alert.setting == "icu"]
    for name, moments in (("any card", hours), ("an alert's card", alerts)):
        words = []
        for index in random.permutation(len(moments))[:CARDS_SAMPLED]:
            history, moment = moments[index]
            if card := card_for(assess(history.admission.hospital_stay.chart, moment, config)):
                words.append(len(card.detail.split()))
        low, high = np.quantile(np.median(random.choice(words, (1000, len(words))), axis=1), [0.025, 0.975])
        yield f"Median words in {name}, with no link", f"{np.median(words):.0f} ({low:.0f} to {high:.0f})"


def by_stay(played: Played) -> pd.DataFrame:
    """Return for each stay what happened in its ICU hours, and whether its admission had any alert."""
    rows: dict[str | None, dict[str, bool]] = defaultdict(dict)
    for history, found in played:
        for stay in found.stays:
            hours = [it for it in history.situations if stay.start <= it.time <= stay.end]
            rows[stay.encounter_id] = {
                "icu_alert": stay.icu_alerts > 0,
                "any_alert": stay.alerts > 0,
                "septic": any(it.state in SEPTIC for it in hours),
                "shock": any(
                    it.state == "septic-shock" or (it.state in SEPTIC and it.signs.on_vasopressor) for it in hours
                ),
            }
    return pd.DataFrame.from_dict(rows, orient="index")


def against_discharge_codes(played: Played, key: Path) -> Iterator[Figure]:
    """Yield whom the policy finds, by MIMIC's discharge codes."""
    stays = pd.read_csv(key).join(by_stay(played), on="encounter_id", how="inner")
    admissions, surgical = (
        stays.drop(columns="encounter_id").groupby("hadm_id").max(),
        stays[stays.cardiac_surgery == 1],
    )
    yield "Cardiac-surgery stays with an alert in the ICU", share(surgical.icu_alert)
    yield "The same, anywhere in the hospital", share(surgical.any_alert)
    yield "Coded sepsis, labelled sepsis in the ICU", share(admissions.septic[admissions.coded_sepsis == 1])
    yield "Coded sepsis with an alert", share(admissions.any_alert[admissions.coded_sepsis == 1])
    yield "Coded shock, labelled shock or sepsis on vasopressors", share(admissions.shock[admissions.coded_shock == 1])
    yield "Coded shock with an alert", share(admissions.any_alert[admissions.coded_shock == 1])


def against_doctors_notes(played: Played, key: Path) -> Iterator[Figure]:
    """Yield whom the policy finds, by what eICU's doctors noted."""
    stays = pd.read_csv(key, dtype={"hospitalization_id": str}).join(
        by_stay(played), on="hospitalization_id", how="inner"
    )
    shock, sepsis = stays.septic_shock_noted_dttm.notna(), stays.sepsis_noted_dttm.notna()
    yield "Septic shock noted by a doctor, with an alert raised in the ICU", share(stays.icu_alert[shock])
    yield "The same, anywhere in the hospital", share(stays.any_alert[shock])
    yield "Sepsis noted by a doctor, with an alert", share(stays.any_alert[sepsis])
    yield "Neither noted, with an alert", share(stays.any_alert[~shock & ~sepsis])


def speed(charts: list[Chart], config: AssessmentConfig) -> Iterator[Figure]:
    """Yield how fast charts that have been read are replayed, by processor time."""
    began = time.process_time()
    hours = sum(stay.hours for stay in replay(charts, config).stays)
    yield "Patient-hours a second on one core, once read", f"{hours / (time.process_time() - began):,.0f}"


def play_all(charts: list[Chart], config: AssessmentConfig) -> Played:
    """Return each admission's hours, with its alerts under the default policy."""
    assessed = (history for admissions in in_batches(charts) for history in histories(admissions, config))
    return [(history, play(history, Scenario())) for history in assessed]


def main(data: Path) -> None:
    """Print every figure for both data sets."""
    site = Site(Settings.model_construct())
    judges = {
        "mimic-iv-fhir": lambda played: against_discharge_codes(played, data / "mimic-iv-key" / "coded.csv"),
        "eicu-clif": lambda played: against_doctors_notes(played, data / "eicu-clif-key.csv"),
    }
    for folder, judge in judges.items():
        source = site.open(str(data / folder))
        charts = [source.chart(id) for id in source.patient_ids()]
        played = play_all(charts, site.config)
        print(f"\n| {folder} | 95% interval in brackets |\n|---|---|")
        parts = (
            burden(played),
            safety(played),
            judge(played),
            card_length(played, site.config),
            speed(charts, site.config),
        )
        for part in parts:
            for name, figure in part:
                print(f"| {name} | {figure} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
