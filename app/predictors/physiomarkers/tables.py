"""The paper's tables and figures, for the model card."""

from collections import Counter
from functools import partial

import numpy as np

from app.chart.arrays import Bools, Floats, Ints
from app.evaluation import Bootstrap, Outcomes, auroc
from app.evaluation.estimate import ratio
from app.predictors.base import Table
from app.predictors.physiomarkers.streams import COLUMNS, STREAMS
from app.predictors.physiomarkers.study import BAND_HOURS, LEADS, BandStudy, strongest
from app.predictors.signals import FEATURE_FAMILIES, Family

MEASURES = ("Accuracy", "Sensitivity", "Specificity", "PPV", "F1")
FEATURES_SHOWN = 30  # physiomarkers at each lead, as in the paper's heat map
FEWEST_CASES = 10  # patients, for a figure to be given


def training_tables(study: BandStudy) -> dict[str, Table]:
    """Return the learners compared, the choice of window, and importance by lead time."""
    bootstrap = Bootstrap(study.sets.patient)
    best = study.best_band
    return {
        "Learners, cross-validated on the training patients' balanced sets": [
            {"Learner": name} | _measures(predicted, study.sets.case, bootstrap)
            for name, predicted in study.predictions.items()
        ],
        "The window to learn from, by earliness-weighted F1 among the training patients": [
            {"Before onset": _band(lead), "Weighted F1": str(score), "Chosen": "yes" if band == best else ""}
            for band, (lead, score) in enumerate(
                zip(study.sets.leads, bootstrap.estimates(study.weighted_f1), strict=True)
            )
        ],
    } | importance_by_lead(study.sets.leads, study.importance, "the forest's top")


def importance_by_lead(leads: Ints, importance: Floats, ranked_as: str) -> dict[str, Table]:
    """Return the paper's heat map as a table: which streams and families matter, band by band before onset."""
    title = f"Importance by lead time: how many of {ranked_as} {FEATURES_SHOWN}, among the training patients"
    return {title: _by_lead(leads, importance)}


def held_out_table(outcomes: Outcomes, margin: Floats) -> Table:
    """Tabulate performance by band before onset, against all rows of the stays without sepsis.

    The two classes are weighted equally, as in the paper.
    """
    bands = {_band(lead): (lead, lead + BAND_HOURS) for lead in LEADS} | {
        "All of these": (LEADS[0], LEADS[-1] + BAND_HOURS)
    }
    table = []
    for name, (nearest, furthest) in bands.items():
        cases = (outcomes.hours_to_onset >= nearest) & (outcomes.hours_to_onset < furthest)
        if (patients := len(np.unique(outcomes.patient[cases]))) >= FEWEST_CASES:
            rows = cases | ~outcomes.case
            selected = outcomes.select(rows)
            measures = _measures(margin[rows] > 0, selected.case, Bootstrap(selected.patient))
            table.append(
                {"Before onset": name, "Cases": patients, "AUROC": str(auroc(selected, margin[rows]))} | measures
            )
    return table


def _measures(predicted: Bools, case: Bools, bootstrap: Bootstrap) -> dict[str, str]:
    # From 0 to 3: true negative, false positive, false negative, true positive.
    cell = np.where(case, 2, 0) + np.where(predicted, 1, 0)
    return dict(zip(MEASURES, map(str, bootstrap.estimates(partial(_balanced, cell))), strict=True))


def _balanced(cell: Ints, weight: Floats) -> list[float]:
    """Return MEASURES as they would be with as many controls as cases."""
    true_negative, false_positive, false_negative, true_positive = np.bincount(cell, weight, minlength=4)
    sensitivity = ratio(true_positive, true_positive + false_negative)
    specificity = ratio(true_negative, true_negative + false_positive)
    flagged = sensitivity + 1 - specificity
    accuracy = (sensitivity + specificity) / 2
    return [accuracy, sensitivity, specificity, ratio(sensitivity, flagged), 2 * sensitivity / (1 + flagged)]


def _by_lead(leads: Ints, importance: Floats) -> Table:
    counts = {
        _band(lead): Counter(
            (COLUMNS[index].stream, FEATURE_FAMILIES[COLUMNS[index].feature])
            for index in strongest(row, FEATURES_SHOWN)
        )
        for lead, row in zip(leads, importance, strict=True)
    }
    return [
        {"Stream": stream, "Family": family.value} | {band: count[stream, family] for band, count in counts.items()}
        for stream in STREAMS
        for family in Family
    ]


def _band(lead: int) -> str:
    return f"{lead}-{lead + BAND_HOURS} h"
