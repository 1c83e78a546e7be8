"""Whose PPV an alert states, and at which threshold."""

import re
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from app.cards.predictions import ppv_line
from app.errors import ModelError
from app.evaluation import wilson
from app.predictors.card import AlertCounts, PpvBand
from app.predictors.storage import load_model
from tests.predictors.released.patients import RELEASED, worsening
from tests.support.command import timeline
from tests.support.story import bundle, shipped_models

WITHOUT_COUNTS = load_model("sepsis", RELEASED / "sepsis")
THRESHOLD = WITHOUT_COUNTS.card.threshold


def counts(right, flagged, place="there", outcome="sepsis"):
    peak = np.full(flagged, 1.01 * THRESHOLD)
    return AlertCounts.of(place, outcome, THRESHOLD, peak, np.arange(flagged) < right)


def model(*local, **card):
    return replace(WITHOUT_COUNTS, card=msgspec.structs.replace(WITHOUT_COUNTS.card, **card), local_counts=local)


def card_line(sepsis_model):
    return ppv_line(worsening().assess(models={"sepsis": sepsis_model}).risks["sepsis"])


ELSEWHERE = [counts(300, 1000), counts(9, 100), counts(200, 1000), counts(8, 16), counts(3, 3)]


def test_without_local_outcomes_the_interval_spans_every_other_hospital_and_the_point_is_not_the_best():
    stated = model(elsewhere=ELSEWHERE).ppv
    assert (stated.basis, stated.alerts, stated.overall.value) == ("elsewhere", 2116, 0.2)
    assert (stated.overall.low, stated.overall.high) == (wilson(9, 100).low, wilson(8, 16).high)
    assert all(band.ppv.low < 0.09 and band.ppv.high > 0.5 for band in stated.bands)
    assert re.fullmatch(
        r"..PPV \d+ to \d+%.. at other hospitals, typically 2\d%.", card_line(model(elsewhere=ELSEWHERE))
    )


def test_it_moves_to_the_hospitals_own_and_says_on_how_many_alerts():
    assert model(counts(2, 49), elsewhere=ELSEWHERE).ppv.basis == "elsewhere"
    own = model(counts(24, 200), elsewhere=ELSEWHERE)
    assert (own.ppv.basis, own.ppv.overall, own.card.threshold) == ("site", wilson(24, 200), THRESHOLD)
    assert np.mean([band.ppv.value for band in own.ppv.bands]) == pytest.approx(0.12, abs=0.005)
    assert card_line(own).endswith("here, from 200 alerts.")
    assert "for septic shock here" in card_line(model(counts(24, 200, outcome="septic shock")))


@pytest.mark.parametrize(("monitored", "used"), [(60, 900), (199, 900), (200, 200)])
def test_recent_outcomes_replace_a_larger_replay_once_there_are_enough(monitored, used):
    assert model(counts(10, monitored), counts(300, 900)).ppv.alerts == used


def test_a_band_keeps_its_odds_against_the_others_only_where_they_are_more_than_chance():
    def spread(alerts):
        bands = [PpvBand(THRESHOLD * step, alerts, wilson(alerts * step // 5, alerts)) for step in (1, 2, 3)]
        stated = [band.ppv.value for band in model(counts(20, 100), ppv_bands=bands).ppv.bands]
        return stated[-1] - stated[0]

    assert spread(5000) > 0.2
    assert spread(5) == 0


def test_a_simulated_model_states_none_whatever_was_counted():
    assert model(counts(24, 200), grade="simulated").ppv is None


@pytest.mark.parametrize("threshold", [0.02, 0.05, 0.11, 0.3])
@pytest.mark.parametrize("whose", ["site", "elsewhere", "training"])
def test_a_changed_threshold_gets_the_ppv_that_was_observed_at_it(threshold, whose):
    random = np.random.default_rng(0)
    peak = random.beta(1, 6, 20_000)
    case = random.random(len(peak)) < peak
    seen = AlertCounts.of("there", "sepsis", THRESHOLD, peak, case)
    before = {"site": model(seen), "elsewhere": model(elsewhere=[seen]), "training": model(training_counts=seen)}
    changed = before[whose].with_threshold(threshold)
    assert (changed.card.threshold, changed.ppv.basis, changed.ppv.bands[0].lowest) == (threshold, whose, threshold)
    assert changed.ppv.overall.value == pytest.approx(case[peak >= threshold].mean(), rel=0.02)


def test_at_a_threshold_where_nothing_was_counted_it_alerts_with_no_ppv():
    risk = worsening().assess(models={"sepsis": WITHOUT_COUNTS.with_threshold(0.1)}).risks["sepsis"]
    assert (risk.alert, risk.threshold, risk.ppv, risk.overall_ppv) == (True, 0.1, None, None)
    assert model(elsewhere=ELSEWHERE).with_threshold(1e-5).ppv is None
    with pytest.raises(ModelError, match="between 0 and 1"):
        WITHOUT_COUNTS.with_threshold(20)


def test_the_shipped_sepsis_model_gives_a_range_from_four_hospitals_in_the_timeline(tmp_path):
    assert len(shipped_models()["sepsis"].card.elsewhere) == 4
    (tmp_path / "p.json").write_bytes(msgspec.json.encode(bundle(worsening().resources)))
    rows = timeline(tmp_path / "p.json", tmp_path)
    low, point, high = (float(rows[-1][f"{column}_sepsis"]) for column in ("ppv_low", "ppv", "ppv_high"))
    assert low < 0.15 < 0.3 < high
    assert low < point < high
    assert rows[0]["ppv_low_sepsis"] == rows[0]["ppv_high_sepsis"] == ""
