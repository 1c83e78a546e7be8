"""The measures of heartbeat intervals, against reference values and antropy."""

import math

import numpy as np
import pytest

from app.predictors.signals import dfa_slope, local_dynamics, window_sd
from app.predictors.signals.cosen import cosen
from app.predictors.signals.entropy import sample_entropy


@pytest.fixture
def record_100(shared_data):
    return np.loadtxt(shared_data / "minute-vitals" / "mitdb_100_rr.csv", delimiter=",", skiprows=1, usecols=1)


def rhythm(beats, seed=0):
    drift, noise = np.random.default_rng(seed).normal(size=(2, beats))
    return 600 + 3 * drift.cumsum() + 15 * noise


def measures(rr_ms):
    return window_sd(rr_ms), dfa_slope(rr_ms), *local_dynamics(rr_ms)


def test_mit_bih_record_100_gives_the_reference_values(record_100):
    assert window_sd(record_100) == pytest.approx(48.846, abs=1e-3)
    assert sample_entropy(record_100, order=2, tolerance=0.2 * record_100.std()) == pytest.approx(1.498401, abs=1e-6)
    assert sample_entropy(record_100, order=1, tolerance=30) == pytest.approx(0.595511, abs=1e-6)
    assert cosen(record_100) == pytest.approx(-1.987975, abs=1e-6)


@pytest.mark.parametrize(("beats", "order"), [(120, 2), (1000, 2), (1000, 3), (5200, 2)])
def test_sample_entropy_equals_antropy(antropy, beats, order):
    for series in (rhythm(beats), np.round(rhythm(beats))):
        ours = sample_entropy(series, order, tolerance=0.2 * series.std())
        assert ours == pytest.approx(antropy.sample_entropy(series, order))


def test_dfa_is_twice_antropys_exponent_at_its_scales(antropy):
    series = rhythm(130)  # antropy's boxes then run from 4 to 11 beats
    assert dfa_slope(series, [4, 5, 6, 8, 9, 11]) == pytest.approx(2 * antropy.detrended_fluctuation(series))


def test_dfa_tells_white_noise_from_a_random_walk():
    noise = np.random.default_rng(0).normal(size=20_000)
    assert dfa_slope(noise, [16, 32, 64, 128]) / 2 == pytest.approx(0.5, abs=0.05)
    assert dfa_slope(noise.cumsum(), [16, 32, 64, 128]) / 2 == pytest.approx(1.5, abs=0.05)
    assert 0.5 < dfa_slope(noise) / 2 < 0.7  # short scales read high


def test_local_dynamics_worked_by_hand():
    one_ectopic = np.array([800.0] * 11 + [500])  # eleven match ten others, and one matches none
    bigeminy = np.array([800.0, 500] * 6)  # each matches five
    assert local_dynamics(one_ectopic) == pytest.approx((4, 110 / 132))
    assert local_dynamics(bigeminy) == pytest.approx((0, 5 / 11))
    assert local_dynamics(np.concatenate([one_ectopic, bigeminy, [800]])) == pytest.approx((2, 170 / 264))


def test_cosen_widens_its_tolerance_until_five_pairs_match():
    # Six runs of two, 50 ms apart: at r = 50 the five neighbouring pairs match at both lengths.
    assert cosen(500 + 50 * np.arange(7.0)) == pytest.approx(math.log(2 * 50 / 650))


def test_cosen_is_higher_in_fibrillation():
    fibrillation = np.random.default_rng(0).uniform(350, 900, 600)
    assert cosen(fibrillation) > -1 > -1.5 > cosen(rhythm(600))


def test_rejected_beats_barely_move_the_measures():
    series = rhythm(3000)
    gapped = np.where(np.arange(3000) % 97 == 0, np.nan, series)
    assert measures(gapped) == pytest.approx(measures(series), rel=0.06)
    assert cosen(gapped) == pytest.approx(cosen(series), rel=0.01)


def test_a_paced_rhythm_has_no_variability():
    assert measures(np.full(100, 857.1)) == pytest.approx((0, np.nan, 4, 1), nan_ok=True)


@pytest.mark.parametrize("series", [[], [800], [800, 900, 700], [np.nan] * 20])
def test_too_few_beats_leave_the_dynamics_undefined(series):
    rr_ms = np.array(series, dtype=float)
    assert np.isnan([*measures(rr_ms)[1:], cosen(rr_ms)]).all()
