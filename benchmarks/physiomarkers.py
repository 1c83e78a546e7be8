"""Method check: physiomarkers on real minute vitals. No open set has sepsis labels, so the outcome is hypotension.

    python benchmarks/physiomarkers.py FOLDER [--seed N] [--fit paper]

FOLDER holds the PhysioNet 2009 Challenge's training records as `records/NAME.csv.gz`, a row a minute with its time as
`min_from_t0`, and `index.csv` with each `record` and its `group`. Groups H1 and H2 have an acute hypotensive episode
in the hour after t0. The whole fit, the choice of features included, is cross-validated by record.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from app.chart.chart import Chart, Encounter, Measurements, Patient
from app.chart.time import DAY, FOREVER, HOUR, MINUTE, YEAR
from app.evaluation import auroc, auroc_difference
from app.predictors.physiomarkers.streams import COLUMNS, Physiomarker
from app.predictors.storage import predictor_for
from app.reports.document import markdown_table
from app.terminology.catalog import MEASUREMENTS
from app.training.cohort import build_rows
from app.training.fitting import out_of_fold

T0 = 1000 * DAY  # on a whole hour, so that a row falls on it
STREAMS = {"HR": "heart_rate", "RESP": "respiratory_rate", "ABPSys": "sbp", "ABPDias": "dbp", "ABPMean": "map"}
HOURS = 22  # of rows before t0: the first has a whole window in the day that is read
PERIODS = {"At t0": (0, 0), "1 to 6 h before": (1, 6), "7 to 22 h before": (7, HOURS)}


def chart(file: Path, hypotensive: bool) -> Chart:
    """Return a chart of the day up to t0. The records give no age, so each is given an adult's."""
    record = pd.read_csv(file).query("-24 * 60 < min_from_t0 <= 0")
    samples = record.melt("min_from_t0", [name for name in STREAMS if name in record]).query(
        "value > 0"
    )  # 0 is no signal
    concept = np.array([MEASUREMENTS[STREAMS[name]].index for name in samples["variable"]], dtype=np.int64)
    time = T0 + samples["min_from_t0"].to_numpy() * MINUTE
    return Chart(
        Patient(file.name, born=T0 - 60 * YEAR, origin="public"),
        [Encounter(T0 - HOURS * HOUR, T0, file.name, file.name, "icu")],
        Measurements.of(concept, time, time, samples["value"].to_numpy()),
        has_care_data=False,
        labelled_onset=T0 + HOUR if hypotensive else FOREVER,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--fit", choices=("pooled", "paper"), default="pooled")
    options = parser.parse_args()

    index = pd.read_csv(options.folder / "index.csv")
    charts = [
        chart(options.folder / "records" / f"{record}.csv.gz", group.startswith("H"))
        for record, group in zip(index["record"], index["group"], strict=True)
    ]
    predictor = predictor_for("physiomarkers", {"fit": options.fit})
    rows = build_rows(predictor, charts)
    rows = rows.select(rows.scorable)
    print(f"Of {len(charts)} records, those with a usable window: {rows.summary}\n")

    margin = out_of_fold(predictor, rows, options.seed, progress=lambda step: None)
    low_pressure = -rows.features[:, COLUMNS.index(Physiomarker("map", "mean"))]
    results = []
    for name, (nearest, furthest) in PERIODS.items():
        before_t0 = HOURS - rows.outcomes.hour
        within = (before_t0 >= nearest) & (before_t0 <= furthest)
        outcomes = rows.outcomes.select(within)
        results.append(
            {
                "Window ends": name,
                "Records": len(outcomes.first_rows),
                "Physiomarkers SVM": f"{auroc(outcomes, margin[within]):.2f}",
                "Mean MAP of the window": f"{auroc(outcomes, low_pressure[within]):.2f}",
                "Difference": f"{auroc_difference(outcomes, margin[within], low_pressure[within]):.2f}",
            }
        )
    print(markdown_table(results))


if __name__ == "__main__":
    main()
