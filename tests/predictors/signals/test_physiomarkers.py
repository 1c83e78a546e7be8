"""The features of a window of minute vitals, against tsfresh and antropy."""

import subprocess
import sys
import tracemalloc
import warnings

import numpy as np
import pytest

from app.predictors.signals import FEATURE_FAMILIES, FEATURE_NAMES, Family, window_features


def windows_of(kind, count=8, length=120):
    random = np.random.default_rng(length)
    noise = random.normal(size=(count, length))
    drifting = 85 + random.normal(size=(count, length)).cumsum(axis=1) + noise
    spikes = (random.random((count, length)) < 0.06) * random.integers(20, 150, (count, length))
    return {
        "drifting": drifting,
        "about zero": noise,
        "integer": np.round(drifting),
        "few values": np.round(16 + 0.6 * noise),
        "one decimal": np.round(drifting, 1),
        "spiky": np.round(drifting) + spikes,
        "flat with spikes": 70.0 + spikes,
        "held by a cuff": np.round(drifting)[:, np.arange(length) // 15 * 15],
        "constant": np.outer([0, 1, 72, 98.5], np.ones(length)),
    }[kind]


KINDS = [
    "drifting",
    "about zero",
    "integer",
    "few values",
    "one decimal",
    "spiky",
    "flat with spikes",
    "held by a cuff",
]


def named(window):
    return dict(zip(FEATURE_NAMES, window_features(window[None])[0], strict=True))


@pytest.fixture(scope="module")
def disagreements():
    """Gives the names of the features on which we differ from tsfresh."""
    with warnings.catch_warnings(action="ignore"):
        from benchmarks.signal_features import tsfresh_features

    def compare(windows):
        theirs = tsfresh_features(windows)
        theirs[np.isinf(theirs)] = np.nan
        same = np.isclose(window_features(windows), theirs, rtol=1e-7, atol=1e-8, equal_nan=True).all(axis=0)
        return {name for name, agrees in zip(FEATURE_NAMES, same, strict=True) if not agrees}

    return compare


@pytest.mark.parametrize("kind", KINDS)
def test_every_feature_equals_tsfresh(disagreements, kind):
    assert disagreements(windows_of(kind)) == set()


def test_constant_windows_equal_tsfresh(disagreements):
    # tsfresh takes these two from pandas, which gives NaN as we do, or 0, by version.
    assert disagreements(windows_of("constant")) <= {"skewness", "kurtosis"}


@pytest.mark.parametrize("length", [30, 61, 400])
def test_other_window_lengths_equal_tsfresh(disagreements, length):
    assert disagreements(windows_of("one decimal", count=3, length=length)) == set()


@pytest.mark.parametrize("kind", ["drifting", "integer", "spiky"])
def test_approximate_entropy_equals_antropy(antropy, kind):
    windows = windows_of(kind)
    expected = [antropy.app_entropy(window, order=2, tolerance=0.3 * window.std()) for window in windows]
    assert window_features(windows, only=["approximate_entropy_30"])[:, 0] == pytest.approx(expected)


def test_rounding_does_not_make_a_flat_window_vary():
    for value in (36.6, 80.1, 97.3):
        found = named(np.full(120, value))
        assert found["sd"] == found["count_above_mean"] == found["count_below_mean"] == 0
        assert np.isnan([found["autocorrelation_1"], found["skewness"], found["kurtosis"]]).all()


def test_exactly_predictable_windows_give_no_warning_and_nothing_infinite():
    time = np.arange(120.0)
    windows = np.array([time, time % 2, np.sin(time), time >= 60, time == 0, time == 119]) + 60
    assert not np.isinf(window_features(windows)).any()
    assert np.isnan(window_features(windows[:3], only=["dickey_fuller"])).all()


def test_a_window_gets_the_same_features_alone_as_in_a_batch():
    windows = np.concatenate([*(windows_of(kind, count=12) for kind in KINDS), windows_of("constant")])
    alone = np.concatenate([window_features(window[None]) for window in windows])
    np.testing.assert_allclose(window_features(np.asfortranarray(windows)), alone, rtol=1e-12, atol=1e-12)


def test_only_gives_the_named_columns_in_their_order():
    windows = windows_of("integer")
    chosen = np.random.default_rng(0).permutation(len(FEATURE_NAMES))[:70]
    subset = window_features(windows.astype(np.uint8), only=[FEATURE_NAMES[index] for index in chosen])
    np.testing.assert_array_equal(subset, window_features(windows)[:, chosen])
    assert window_features(windows, only=[]).shape == (8, 0)
    assert window_features(windows[:0]).shape == (0, len(FEATURE_NAMES))


def test_every_feature_has_one_of_the_papers_families():
    assert tuple(FEATURE_FAMILIES) == FEATURE_NAMES
    assert set(FEATURE_FAMILIES.values()) == set(Family)
    assert FEATURE_FAMILIES["wavelet_5_at_0"] == "signal processing"


def test_memory_does_not_grow_with_the_batch():
    windows = windows_of("drifting", count=1500)  # all their distances at once would take 170 MB
    tracemalloc.start()
    try:
        window_features(windows)
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("windows", "only", "complaint"),
    [
        (np.full((1, 120), np.nan), None, "fill the gaps"),
        (np.ones((1, 29)), None, "at least 30"),
        (np.ones(120), None, "rows"),
        (np.ones((1, 120)), ["mean", "mode"], "unknown features: mode"),
    ],
)
def test_unusable_input_is_refused(windows, only, complaint):
    with pytest.raises(ValueError, match=complaint):
        window_features(windows, only)


def test_importing_loads_neither_heavy_libraries_nor_the_patented_measure():
    code = "import sys, app.predictors.signals, app.evaluation; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"scipy", "pandas", "sklearn", "app.predictors.signals.cosen"} & set(loaded)
