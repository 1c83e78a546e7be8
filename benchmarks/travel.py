"""How the shipped models do at hospitals that they never saw, and the PPV range that follows.

    python benchmarks/travel.py PHYSIONET_2019 MIMIC_FHIR EICU_CLIF EICU_KEY_CSV [--record]

For PhysioNet's hospitals A and B, `sepsis` is trained on one and judged at the other. MIMIC's sepsis is this service's
own label. eICU's feeds are too patchy for that, so its label is YAIB's (van de Water et al. 2024), from a CSV with
hospitalization_id, in_sepsis3_cohort and sepsis3_onset_dttm. The shock models' PPV is for their own stand-in outcome.

With --record, the counts are written to the shipped models' cards, whose PPV then spans them. Nothing is fitted to
MIMIC or eICU.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from app.chart.arrays import Floats
from app.chart.chart import Chart
from app.chart.time import FOREVER
from app.clinical.course import Course
from app.clinical.shock import LACTATE_RAISED, recent_lactate
from app.evaluation import Bootstrap, Estimate, Outcomes, alert_starts, auroc, auroc_difference, wilson
from app.predictors.base import Target
from app.predictors.card import AlertCounts
from app.predictors.model import Model
from app.predictors.ppv import stated_ppv
from app.predictors.shock_outcome import first_time, septic_shock, stand_in_shock, until_onset
from app.predictors.storage import SHIPPED, load_model, save_model
from app.reports.document import markdown_table
from app.reports.model.cards import model_card
from app.reports.model.risk_card import describe_cohort
from app.sources.physionet import read_2019
from app.training.cohort import build_rows
from app.training.fitting import learn
from app.training.rows import Rows
from app.training.threshold import choose_threshold, default_rule
from benchmarks.icu_charts import read_icu_charts

MODELS = ("sepsis", "preshock", "insight")
MIMIC, EICU = "the MIMIC-IV demo", "the eICU demo"
BUDGET = 0.1  # false alerts a patient-day
LOCAL_ALERTS, DRAWS = 200, 1000
Row = dict[str, str]


def shock_of_any_cause(course: Course) -> Target:
    """Return an outcome that needs no culture or antibiotic in the chart."""
    met = course.on_vasopressor & (recent_lactate(course.grid) > LACTATE_RAISED)
    return until_onset(course, first_time(course.grid, met), "vasopressors with raised lactate")


def rows_before(outcome: Callable[[Course], Target], model: Model, charts: list[Chart]) -> Rows:
    """Return the model's rows in every ICU hour before another outcome than its own."""
    predictor = model.predictor.untrained()
    predictor.target = outcome
    return build_rows(predictor, charts)


def labelled_by_key(charts: list[Chart], key: Path) -> list[Chart]:
    """Return the stays of YAIB's cohort, each with its onset of sepsis."""
    cohort = pd.read_csv(key, dtype={"hospitalization_id": str}).query("in_sepsis3_cohort")
    onset = {
        admission: FOREVER if pd.isna(time) else pd.Timestamp(time).timestamp()
        for admission, time in zip(cohort["hospitalization_id"], cohort["sepsis3_onset_dttm"], strict=True)
    }
    in_cohort = [chart for chart in charts if chart.encounters[0].admission in onset]
    return [replace(chart, labelled_onset=onset[chart.encounters[0].admission]) for chart in in_cohort]


def alert_counts(place: str, rows: Rows, probability: Floats, threshold: float, lead: float = 0) -> AlertCounts:
    """Count the stays alerted in time, and those among them that had the outcome."""
    stays, peak = rows.outcomes.peaks(probability, lead)
    scored = ~np.isnan(peak)
    return AlertCounts.of(place, rows.outcome, threshold, peak[scored], rows.outcomes.case[stays][scored])


def beside_news2(place: str, rows: Rows, probability: Floats) -> Row:
    """Compare the septic stays flagged at the same burden. Each score's curve is read between its own thresholds."""
    outcomes, news2 = rows.outcomes, rows.comparators["NEWS2"][0]
    stays = outcomes.first_of_each_stay(outcomes.in_time(0))
    case = outcomes.case[stays]
    days = np.bincount(outcomes.stay)[outcomes.stay[stays]] / 24
    curves = [_curve(outcomes, score, stays) for score in (probability, news2)]

    def flagged(weight: Floats) -> list[float]:
        shares = []
        for caught, false_alerts in curves:
            burden = np.maximum.accumulate(false_alerts @ weight / (weight @ np.where(case, 0, days)))
            shares.append(np.interp(BUDGET, [0, *burden], [0, *(caught @ weight / (weight @ case))]))
        return [*shares, shares[0] - shares[1]]

    ours, theirs, gain = Bootstrap(outcomes.patient).estimates(flagged, stays)
    return {
        "Hospital": place,
        "Judged on": describe_cohort(rows.summary),
        "AUROC within bands": f"{auroc(outcomes, probability, by='band'):.2f}",
        "NEWS2's": f"{auroc(outcomes, news2, by='band'):.2f}",
        f"Flagged at {BUDGET} false alerts a day": f"{ours:.0%}",
        "By NEWS2": f"{theirs:.0%}",
        "Gain": f"{gain:+.0%}",
    }


def _curve(outcomes: Outcomes, score: Floats, stays: np.ndarray) -> tuple[Floats, Floats]:
    """Return, for falling thresholds and each stay, whether it is a case caught in time, and its false alerts."""
    _, peak = outcomes.peaks(score, lead=0)
    levels = np.unique(np.nanquantile(score[~outcomes.case], 1 - np.geomspace(1e-3, 0.3, 60), method="higher"))[::-1]
    starts = (alert_starts(outcomes.stay, outcomes.hour, (score >= level) & ~outcomes.case) for level in levels)
    false_alerts = np.array([np.bincount(outcomes.stay, each)[outcomes.stay[stays]] for each in starts])
    return ((peak >= levels[:, None]) & outcomes.case[stays]).astype(float), false_alerts


def at_the_other_hospital(model: Model, folder: Path) -> Iterator[tuple[str, Rows, Floats, float]]:
    """Yield each of PhysioNet's hospitals, with the probabilities and threshold of a model trained at the other."""
    rows = {
        name: build_rows(model.predictor.untrained(), map(read_2019, sorted(folder.glob(f"*{name}/*.psv"))))
        for name in "AB"
    }
    for source, judged in ("AB", "BA"):
        training, unseen = rows[source].select(rows[source].scorable), rows[judged]
        predictor = model.predictor.untrained()
        # A quarter of the first hospital's patients set the calibration and the threshold.
        quarter = training.fold(4, seed=0) == 0
        fitting, calibrating = training.select(~quarter), training.select(quarter)
        predictor.fit(fitting.features, fitting.outcomes, seed=0)
        fitted = learn("recalibrate", predictor, Model(predictor, model.card), calibrating, 0, lambda step: None)
        threshold = choose_threshold(default_rule(predictor), calibrating.outcomes, fitted.probability)
        trained = Model(predictor, msgspec.structs.replace(model.card, calibration=fitted.calibration))
        yield f"PhysioNet 2019's hospital {judged}, trained at {source}", unseen, unseen.probability(trained), threshold


def after_local_alerts(model: Model, place: str, outcomes: Outcomes, probability: Floats, threshold: float) -> Row:
    """Draw 200 of a hospital's alerts, and see how near the PPV then stated is to that of all its alerts."""
    stays, peak = outcomes.peaks(probability, lead=0)
    case, alerted = outcomes.case[stays], np.flatnonzero(peak >= threshold)
    card = msgspec.structs.replace(model.card, threshold=threshold)
    random, errors = np.random.default_rng(0), []
    for _ in range(DRAWS):
        sample = random.choice(alerted, LOCAL_ALERTS)
        stated = stated_ppv(card, [AlertCounts.of(place, "sepsis", threshold, peak[sample], case[sample])])
        assert stated
        errors.append(abs((stated.overall.value or 0) - case[alerted].mean()))
    within = wilson(int((np.array(errors) <= 0.05).sum()), DRAWS)
    return {"Hospital": place, "Mean error": f"{np.mean(errors):.3f}", "Within 5 points": f"{within:.0%}"}


def left_out_in_turn(name: str, model: Model) -> Iterator[Row]:
    """Yield each hospital's PPV beside the range that the other hospitals alone would have given."""
    card = model.card
    for counts in card.elsewhere:
        others = [other for other in card.elsewhere if other is not counts]
        stated = stated_ppv(msgspec.structs.replace(card, elsewhere=others))
        right, flagged = counts.at(card.threshold)
        span = stated.overall if stated else Estimate()
        holds = flagged and (span.low or 0) <= right / flagged <= (span.high or 0)
        yield {
            "Model": name,
            "Hospital": counts.place,
            "Right": f"{right} of {flagged}",
            "PPV": f"{wilson(right, flagged):.0%}",
            "Stated without it": f"{span:.0%}",
            "Holds": "yes" if holds else "no",
        }


def against_shock(model: Model, place: str, charts: list[Chart]) -> Iterator[Row]:
    """Yield the pre-shock model's AUROC by hour beside lactate's."""
    for outcome in (septic_shock, shock_of_any_cause):
        rows = rows_before(outcome, model, charts)
        ours, lactate = rows.probability(model), rows.comparators["Lactate alone"][0]
        yield {
            "Hospital": place,
            "Outcome": rows.outcome,
            "Judged on": describe_cohort(rows.summary),
            "AUROC by hour": f"{auroc(rows.outcomes, ours):.2f}",
            "Lactate alone": f"{auroc(rows.outcomes, lactate):.2f}",
            "Gain": f"{auroc_difference(rows.outcomes, ours, lactate):+.2f}",
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("physionet", "mimic", "eicu", "eicu_key"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--record", action="store_true", help="write the counts to the shipped cards")
    options = parser.parse_args()
    models = {name: load_model(name) for name in MODELS}
    sepsis, elsewhere = models["sepsis"], {name: list[AlertCounts]() for name in MODELS}
    flagging, local, shock = [], [], []

    for place, rows, probability, threshold in at_the_other_hospital(sepsis, options.physionet):
        counts = alert_counts(place, rows, probability, threshold)
        # That model's own threshold stands for the shipped one's, since the same rule chose both.
        elsewhere["sepsis"].append(msgspec.structs.replace(counts, threshold=sepsis.card.threshold))
        flagging.append(beside_news2(place, rows, probability))
        local.append(after_local_alerts(sepsis, place, rows.outcomes, probability, threshold))
    for place, folder in {MIMIC: options.mimic, EICU: options.eicu}.items():
        charts = read_icu_charts(folder)
        rows = build_rows(sepsis.predictor, labelled_by_key(charts, options.eicu_key) if place == EICU else charts)
        judged = {"sepsis": rows.select(rows.outcomes.in_time(0))}
        judged |= {name: rows_before(stand_in_shock, models[name], charts) for name in ("preshock", "insight")}
        for name, rows in judged.items():
            model = models[name]
            probability = rows.probability(model)
            elsewhere[name].append(alert_counts(place, rows, probability, model.card.threshold, model.predictor.lead))
        flagging.append(beside_news2(place, judged["sepsis"], judged["sepsis"].probability(sepsis)))
        shock += against_shock(models["preshock"], place, charts)

    models = {
        name: replace(model, card=msgspec.structs.replace(model.card, elsewhere=elsewhere[name]))
        for name, model in models.items()
    }
    tables = {
        "Sepsis risk beside NEWS2": flagging,
        "PPV at each hospital": [row for name, model in models.items() for row in left_out_in_turn(name, model)],
        f"The site's own PPV after {LOCAL_ALERTS} alerts": local,
        "Pre-shock against true shock": shock,
    }
    for title, table in tables.items():
        print(f"## {title}\n\n{markdown_table(table)}\n")
    if options.record:
        for name, model in models.items():
            save_model(model, SHIPPED / name)
            (SHIPPED / name / "README.md").write_text(model_card(model), "utf-8")


if __name__ == "__main__":
    main()
