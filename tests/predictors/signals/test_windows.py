"""The statistics of windows with gaps, against pandas."""

import numpy as np
import pandas as pd

from app.predictors.signals import window_correlation, window_mean, window_sd

NAN = np.nan


def test_summaries_equal_pandas_with_gaps():
    random = np.random.default_rng(0)
    heart = random.normal(120, 8, (40, 30))
    breath = heart / 4 + random.normal(0, 2, heart.shape)
    heart[random.random(heart.shape) < 0.2] = breath[random.random(heart.shape) < 0.2] = NAN
    hearts, breaths = pd.DataFrame(heart.T), pd.DataFrame(breath.T)
    np.testing.assert_allclose(window_mean(heart), hearts.mean())
    np.testing.assert_allclose(window_sd(heart), hearts.std())
    np.testing.assert_allclose(window_correlation(heart, breath), hearts.corrwith(breaths))


def test_a_flat_signal_has_no_spread_and_no_correlation():
    flat = np.full((1, 30), 97.3)
    assert window_sd(flat) == 0
    assert np.isnan(window_correlation(flat, np.arange(30.0)[None]))


def test_too_few_samples_give_nothing():
    windows = np.array([[NAN, NAN, NAN], [1, NAN, NAN], [1, 3, NAN]])
    np.testing.assert_array_equal(window_mean(windows), [NAN, 1, 2])
    np.testing.assert_array_equal(window_mean(windows, min_samples=2), [NAN, NAN, 2])
    np.testing.assert_array_equal(window_sd(windows), [NAN, NAN, np.sqrt(2)])
    assert np.isnan(window_correlation(windows, windows)).all()


def test_a_signal_never_recorded_gives_undefined_summaries():
    windows = np.empty((2, 0))
    for summary in (window_mean(windows), window_sd(windows), window_correlation(windows, windows)):
        np.testing.assert_array_equal(summary, [NAN, NAN])
