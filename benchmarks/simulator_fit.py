"""Measures the same statistics on real and simulated ICU stays, and how hard simulated sepsis is to predict.

python benchmarks/simulator_fit.py --physionet2019 FOLDER --mimic FOLDER --minute-vitals FOLDER

Each folder is optional. Prints Markdown tables.
"""

import argparse
import gzip
import json
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, cross_val_predict
from xgboost import XGBClassifier

from app.evaluation import Bootstrap, Estimate, Ranking
from app.simulator import SimulatedPatient, simulate_cohort

START = datetime(2027, 1, 1, tzinfo=UTC)
SEPTIC = ("sepsis", "septic-shock")
VITALS = {
    "HR": "heart_rate",
    "Resp": "respiratory_rate",
    "O2Sat": "spo2",
    "Temp": "temperature",
    "SBP": "sbp",
    "MAP": "map",
    "DBP": "dbp",
}
LABS = {
    "WBC": "wbc",
    "Platelets": "platelets",
    "Hgb": "hemoglobin",
    "Creatinine": "creatinine",
    "BUN": "bun",
    "Bilirubin_total": "bilirubin",
    "Lactate": "lactate",
    "Glucose": "glucose",
    "Potassium": "potassium",
    "Chloride": "chloride",
    "HCO3": "bicarbonate",
    "PaCO2": "paco2",
    "PTT": "aptt",
    "Fibrinogen": "fibrinogen",
}
STREAMS = {"HR": "heart_rate", "RESP": "respiratory_rate", "SpO2": "spo2", "ABPSys": "sbp", "ABPMean": "map"}
MIMIC_LABS = {"50912": "creatinine", "51265": "platelets", "51237": "inr", "50813": "lactate"}


def hourly(patient: SimulatedPatient) -> pd.DataFrame:
    """Return the last value that became known in each hour of the ICU stay. Hour 0 holds all before it."""
    arrival = patient.course.story.icu_arrival
    hours = (patient.course.end - arrival) // 60 + 1
    columns = {}
    for name in [*VITALS.values(), *LABS.values(), "fio2"]:
        series = patient.chart[name]
        known = series.taken if series.issued is None else series.issued
        hour = np.maximum(-((arrival - known) // 60), 0)
        columns[name] = np.full(hours, np.nan)
        columns[name][hour[hour < hours]] = series.values[hour < hours].round(0 if name == "spo2" else 2)
    return pd.DataFrame(columns | {"stay": patient.id, "hour": np.arange(hours)})


def physionet_stays(folder: Path, count: int, seed: int) -> Iterator[pd.DataFrame]:
    """Yield the stays without sepsis among a random sample of PhysioNet 2019's."""
    paths = sorted(folder.rglob("*.psv"))
    for index in np.random.default_rng(seed).permutation(len(paths))[:count]:
        stay = pd.read_csv(paths[index], sep="|")
        if not stay["SepsisLabel"].any():
            yield stay.rename(columns=VITALS | LABS | {"ICULOS": "hour"}).assign(stay=paths[index].stem)


def first_two_days(stays: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Return the rows of the first 48 hours of these stays, as one table."""
    rows = pd.concat(stays, ignore_index=True)
    rows["temperature"] = rows["temperature"].where(rows["temperature"] < 45)  # Fahrenheit slips would swamp the SD
    return rows[rows["hour"] <= 48]


def vital_statistics(rows: pd.DataFrame) -> pd.DataFrame:
    """Return each vital sign's level, spread, autocorrelation and frequency of charting."""
    table = {}
    for name in VITALS.values():
        stays = rows[name].groupby(rows["stay"])
        residual = rows[name] - stays.transform("mean")
        table[name] = {
            "mean": stays.mean().mean(),
            "SD between stays": stays.mean().std(),
            "SD within a stay": residual.std(),
            **{f"r at {lag} h": residual.corr(residual.groupby(rows["stay"]).shift(lag)) for lag in (1, 4)},
            "hours charted": rows[name].notna().mean(),
        }
    return pd.DataFrame(table).T


def lab_statistics(rows: pd.DataFrame) -> pd.DataFrame:
    """Return each lab's level, spread and frequency."""
    table = {}
    for name in LABS.values():
        logs = np.log(rows[name].where(rows[name] > 0)).dropna()
        stays = logs.groupby(rows["stay"])
        squares = ((logs - stays.transform("mean")) ** 2).sum()
        table[name] = {
            "median": np.exp(stays.mean().median()),
            "log SD between stays": stays.mean().std(),
            "log SD within a stay": np.sqrt(squares / (len(logs) - stays.ngroups)),
            "results a day": 24 * len(logs) / len(rows),
        }
    return pd.DataFrame(table).T


def minute_statistics(records: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Return each stream's variability, as medians over records that are cut into two-hour windows."""
    rows = []
    for record in records:
        for name in record.columns.intersection(list(STREAMS.values())):
            values = record[name].where(record[name] > 0)
            if values.count() < 240:
                continue
            values = values.loc[values.first_valid_index() : values.last_valid_index()].iloc[: 3 * 24 * 60]
            windows = values.groupby(values.index // 120)
            residual = values - windows.transform("mean")
            rows.append(
                {
                    "stream": name,
                    "mean step a minute": values.diff().abs().mean(),
                    "SD in 2 h": windows.std().median(),
                    **{f"r at {lag} min": residual.autocorr(lag) for lag in (1, 10)},
                    "minutes missing": values.isna().mean(),
                }
            )
    return pd.DataFrame(rows).groupby("stream").median().loc[list(STREAMS.values())]


def mimic_turnarounds(folder: Path) -> Iterator[tuple[str, float]]:
    """Yield the name of each of MIMIC's results, and its minutes from draw to issue."""
    with gzip.open(folder / "MimicObservationLabevents.ndjson.gz", "rt", encoding="utf-8") as lines:
        for result in map(json.loads, lines):
            name = MIMIC_LABS.get(result["code"]["coding"][0]["code"])
            if name and "issued" in result:
                delay = datetime.fromisoformat(result["issued"]) - datetime.fromisoformat(result["effectiveDateTime"])
                yield name, delay / timedelta(minutes=1)


def simulated_turnarounds(patients: list[SimulatedPatient]) -> Iterator[tuple[str, float]]:
    """Yield the name of each simulated result, and its minutes from draw to issue."""
    for patient in patients:
        for name in MIMIC_LABS.values():
            series = patient.chart[name]
            if series.issued is not None:
                yield from ((name, minutes) for minutes in series.issued - series.taken)


def turnaround_statistics(delays: Iterable[tuple[str, float]]) -> pd.DataFrame:
    """Return each test's centiles of turnaround time."""
    minutes = pd.DataFrame(delays, columns=["test", "minutes"]).groupby("test")["minutes"]
    return pd.DataFrame({f"{centile}th centile": minutes.quantile(centile / 100) for centile in (10, 50, 90)})


def sepsis_aurocs(patients: list[SimulatedPatient], stays: list[pd.DataFrame]) -> dict[int, Estimate]:
    """Return XGBoost's out-of-fold AUROC by hour for sepsis within 6 and 12 h. Onset is the first culture."""
    rows = pd.concat(stays, ignore_index=True)
    onsets = {
        patient.id: (patient.suspected_at - patient.admitted) / timedelta(hours=1)
        for patient in patients
        if patient.scenario in SEPTIC and patient.suspected_at
    }
    hours_left = rows["stay"].map(onsets).fillna(np.inf) - rows["hour"]
    held = rows.drop(columns=["stay", "hour"]).groupby(rows["stay"]).ffill(limit=48)
    by_stay = held[list(VITALS.values())].groupby(rows["stay"])
    recent, day = (by_stay.rolling(hours, min_periods=1).mean().droplevel(0) for hours in (4, 24))
    changes = held.groupby(rows["stay"]).diff(12)
    features = pd.concat([held, recent, recent - day, changes], axis=1).sort_index().to_numpy()

    at_risk = (hours_left > 0).to_numpy()
    model = XGBClassifier(n_estimators=150, max_depth=4, learning_rate=0.06, min_child_weight=10)
    bootstrap = Bootstrap(pd.factorize(rows["stay"][at_risk])[0])
    aurocs = {}
    for horizon in (6, 12):
        labels = (hours_left <= horizon)[at_risk]
        risks = cross_val_predict(
            model, features[at_risk], labels, groups=rows["stay"][at_risk], cv=GroupKFold(3), method="predict_proba"
        )
        aurocs[horizon] = bootstrap.estimate(Ranking(labels.to_numpy(), risks[:, 1]).auroc)
    return aurocs


def show(title: str, real: pd.DataFrame, simulated: pd.DataFrame) -> None:
    """Print real and simulated figures side by side, as a Markdown table."""

    def figure(value: float) -> str:
        return f"{value:.0f}" if value >= 100 else f"{value:.1f}" if value >= 3 else f"{value:.2f}"

    print(f"\n| {title} (real / simulated) | {' | '.join(real.columns)} |\n|{'---|' * (len(real.columns) + 1)}")
    for name in real.index:
        cells = (f"{figure(real.at[name, column])} / {figure(simulated.at[name, column])}" for column in real.columns)
        print(f"| {name} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--physionet2019", type=Path, help="holds .psv files, at any depth")
    parser.add_argument("--mimic", type=Path, help="the MIMIC-IV demo on FHIR")
    parser.add_argument("--minute-vitals", type=Path, help="holds a .csv.gz for each PhysioNet 2009 record")
    parser.add_argument("--patients", type=int, default=2000, help="how many to simulate, and to sample from 2019")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    patients = list(simulate_cohort(options.patients, seed=options.seed, start=START))
    stays = [hourly(patient) for patient in patients]
    if options.physionet2019:
        real = first_two_days(physionet_stays(options.physionet2019, options.patients, options.seed))
        simulated = first_two_days(
            stay for stay, patient in zip(stays, patients, strict=True) if patient.scenario not in SEPTIC
        )
        show("Hourly vitals", vital_statistics(real), vital_statistics(simulated))
        show("Labs", lab_statistics(real), lab_statistics(simulated))
    if options.mimic:
        real = turnaround_statistics(mimic_turnarounds(options.mimic))
        show("Minutes to a result", real, turnaround_statistics(simulated_turnarounds(patients)))
    if options.minute_vitals:
        records = (pd.read_csv(path).rename(columns=STREAMS) for path in options.minute_vitals.rglob("*n.csv.gz"))
        monitored = simulate_cohort(100, seed=options.seed, start=START, minute_vitals=True)
        simulated = minute_statistics(pd.DataFrame(patient.streams).round(1) for patient in monitored)
        show("Minute vitals", minute_statistics(records), simulated)

    children = list(simulate_cohort(options.patients, seed=options.seed, start=START, children=1))
    print("\n| Simulated AUROC | Sepsis within 6 h | Within 12 h |\n|---|---|---|")
    for group, aurocs in (
        ("Adults", sepsis_aurocs(patients, stays)),
        ("Children", sepsis_aurocs(children, [hourly(child) for child in children])),
    ):
        print(f"| {group} | {aurocs[6]:.2f} | {aurocs[12]:.2f} |")


if __name__ == "__main__":
    main()
