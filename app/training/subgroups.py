"""A model's performance in each group of patients. The figures of small groups are withheld."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from app.chart.arrays import Bools, Floats
from app.evaluation import Bootstrap, Outcomes, alerting, auroc
from app.predictors.model import Model
from app.reports.groups import NOT_RECORDED, SMALLEST_GROUP, TRAITS
from app.training.rows import Rows

TOO_FEW = f"under {SMALLEST_GROUP}"


def by_demographics(model: Model, rows: Rows, probability: Floats) -> Iterator[dict[str, Any]]:
    """Yield a table row for each group by age, sex, race and unit."""
    if not rows.stay_log.entries:
        return
    stays = np.unique(rows.outcomes.stay)
    for trait in TRAITS:
        groups = rows.stay_log.groups(trait, stays)
        if list(groups) == [NOT_RECORDED]:
            yield {"Group": f"{trait.title()}: {NOT_RECORDED}"}
            continue
        members = {f"{trait.title()}: {name}": by_stay[rows.outcomes.stay] for name, by_stay in groups.items()}
        yield from _table_rows(model, rows.outcomes, probability, members)


def by_method(model: Model, rows: Rows, probability: Floats) -> Iterator[dict[str, Any]]:
    """Yield a table row for each group that the method names."""
    return _table_rows(model, rows.outcomes, probability, rows.subgroups)


def _table_rows(
    model: Model, everyone: Outcomes, probability: Floats, groups: Mapping[str, Bools]
) -> Iterator[dict[str, Any]]:
    sizes = {
        name: np.bincount(everyone.case[everyone.first_of_each_stay(members)], minlength=2).tolist()
        for name, members in groups.items()
    }
    # Exact counts for the other groups would give a withheld one away by subtraction.
    rounded = any(min(size) < SMALLEST_GROUP for size in sizes.values())
    for name, members in groups.items():
        controls, cases = sizes[name]
        if min(controls, cases) < SMALLEST_GROUP:
            yield {"Group": name, "Cases": TOO_FEW if cases < SMALLEST_GROUP else f"all but {TOO_FEW}"}
            continue
        outcomes, score, lead = everyone.select(members), probability[members], model.predictor.lead
        alerts = alerting(outcomes, score >= model.card.threshold, lead, Bootstrap(outcomes.patient))
        yield {
            "Group": name,
            "Cases": f"about {round(cases, -1)}" if rounded else cases,
            "Stays": f"about {round(cases + controls, -1)}" if rounded else cases + controls,
            "AUROC by hour": f"{auroc(outcomes, score):.2f}",
            "AUROC by stay": f"{auroc(outcomes, score, by='stay', lead=lead):.2f}",
            "Sensitivity by stay": f"{alerts.sensitivity:.0%}",
            "PPV by stay": f"{alerts.ppv:.0%}",
        }
