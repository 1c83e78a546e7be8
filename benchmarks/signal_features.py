"""Time `window_features` against tsfresh on the same features, on one thread.

    python benchmarks/signal_features.py

tsfresh's calculators are called directly, which spares it the cost of its data frames.
"""

import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]
from tsfresh.feature_extraction import feature_calculators  # type: ignore[import-untyped]

from app.chart.arrays import Floats
from app.predictors.signals import FEATURE_NAMES, window_features

WINDOW_LENGTH = 120
BATCHES = ((5, 10), (300, 2))  # windows, repeats: five windows are one patient's five streams

PLAIN = {
    "mean": "mean",
    "median": "median",
    "minimum": "minimum",
    "maximum": "maximum",
    "sum": "sum_values",
    "energy": "abs_energy",
    "sd": "standard_deviation",
    "variance": "variance",
    "variance_above_sd": "variance_larger_than_standard_deviation",
    "skewness": "skewness",
    "kurtosis": "kurtosis",
    "first_minimum_position": "first_location_of_minimum",
    "first_maximum_position": "first_location_of_maximum",
    "last_minimum_position": "last_location_of_minimum",
    "last_maximum_position": "last_location_of_maximum",
    "count_above_mean": "count_above_mean",
    "count_below_mean": "count_below_mean",
    "longest_run_above_mean": "longest_strike_above_mean",
    "longest_run_below_mean": "longest_strike_below_mean",
    "has_repeats": "has_duplicate",
    "minimum_repeats": "has_duplicate_min",
    "maximum_repeats": "has_duplicate_max",
    "share_distinct": "ratio_value_number_to_time_series_length",
    "share_of_values_repeated": "percentage_of_reoccurring_values_to_all_values",
    "share_of_samples_repeated": "percentage_of_reoccurring_datapoints_to_all_datapoints",
    "sum_of_repeated_values": "sum_of_reoccurring_values",
    "sum_of_repeated_samples": "sum_of_reoccurring_data_points",
    "mean_change": "mean_change",
    "mean_abs_change": "mean_abs_change",
    "total_abs_change": "absolute_sum_of_changes",
    "mean_second_derivative": "mean_second_derivative_central",
    "sample_entropy": "sample_entropy",
}


def counterparts() -> dict[str, dict[str, dict[str, Any]]]:
    """Return, for each tsfresh calculator, our name for each of its features and the parameters that give it."""
    table: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
    for name, calculator in PLAIN.items():
        table[calculator][name] = {}
    for percent in (10, 20, 30, 40, 60, 70, 80, 90):
        table["quantile"][f"percentile_{percent}"] = {"q": percent / 100}
        table["index_mass_quantile"][f"mass_position_{percent}"] = {"q": percent / 100}
    for percent in range(5, 50, 5):
        table["symmetry_looking"][f"symmetric_within_{percent}"] = {"r": percent / 100}
        table["large_standard_deviation"][f"sd_above_{percent}"] = {"r": percent / 100}
    for low, high in combinations(range(0, 101, 20), 2):
        corridor = {"ql": low / 100, "qh": high / 100}
        table["change_quantiles"][f"mean_abs_change_{low}_{high}"] = {**corridor, "isabs": True, "f_agg": "mean"}
        table["change_quantiles"][f"change_variance_{low}_{high}"] = {**corridor, "isabs": False, "f_agg": "var"}
    for lag in (1, 2, 3):
        table["time_reversal_asymmetry_statistic"][f"time_reversal_asymmetry_{lag}"] = {"lag": lag}
    for index in range(1, 11):
        table["fft_coefficient"][f"fourier_amplitude_{index}"] = {"coeff": index, "attr": "abs"}
        table["autocorrelation"][f"autocorrelation_{index}"] = {"lag": index}
    for index in (2, 5, 8):
        table["spkt_welch_density"][f"welch_density_{index}"] = {"coeff": index}
    for width in (widths := (2, 5, 10, 20)):
        for index in range(15):
            table["cwt_coefficients"][f"wavelet_{width}_at_{index}"] = {"widths": widths, "w": width, "coeff": index}
    for index in range(5):
        table["ar_coefficient"][f"autoregression_{index or 'constant'}"] = {"k": 10, "coeff": index}
    for percent in (10, 30, 50, 70, 90):
        table["approximate_entropy"][f"approximate_entropy_{percent}"] = {"m": 2, "r": percent / 100}
    for support in (1, 3, 5, 10):
        table["number_peaks"][f"peaks_{support}"] = {"n": support}
    table["linear_trend"]["trend_slope"] = {"attr": "slope"}
    table["agg_autocorrelation"]["mean_autocorrelation"] = {"f_agg": "mean", "maxlag": 40}
    table["augmented_dickey_fuller"]["dickey_fuller"] = {"attr": "teststat", "autolag": "AIC"}
    table["binned_entropy"]["binned_entropy"] = {"max_bins": 10}
    table["cid_ce"]["complexity_estimate"] = {"normalize": True}
    return table


def tsfresh_features(windows: Floats) -> Floats:
    """Return the table that `window_features` gives, computed by tsfresh."""
    calculators = [(getattr(feature_calculators, name), wanted) for name, wanted in counterparts().items()]
    rows = []
    with warnings.catch_warnings(action="ignore"):
        for window in windows:
            row: dict[str, float] = {}
            for calculate, wanted in calculators:
                if calculate.fctype == "combiner":
                    values = [value for _, value in calculate(window, list(wanted.values()))]
                else:
                    values = [calculate(window, **parameters) for parameters in wanted.values()]
                row.update(zip(wanted, values, strict=True))
            rows.append([row[name] for name in FEATURE_NAMES])
    return np.array(rows, dtype=float)


def cpu_seconds(extract: Callable[[Floats], Floats], windows: Floats, repeats: int) -> float:
    """Return the best of several runs, in processor time, which other work disturbs least."""
    runs = []
    for _ in range(repeats):
        start = time.process_time()
        extract(windows)
        runs.append(time.process_time() - start)
    return min(runs)


def main() -> None:
    random = np.random.default_rng(0)
    print(f"{len(FEATURE_NAMES)} features of {WINDOW_LENGTH}-sample windows, in ms a window")
    print(f"{'windows':>8} {'tsfresh':>9} {'ours':>9} {'ratio':>7}")
    with threadpool_limits(1):
        for count, repeats in BATCHES:
            drift, noise = random.normal(size=(2, count, WINDOW_LENGTH))
            windows = np.round(85 + drift.cumsum(axis=1) + 2 * noise, 1)
            theirs = 1000 * cpu_seconds(tsfresh_features, windows, repeats) / count
            ours = 1000 * cpu_seconds(window_features, windows, repeats) / count
            print(f"{count:>8} {theirs:>9.2f} {ours:>9.3f} {theirs / ours:>6.0f}x")


if __name__ == "__main__":
    main()
