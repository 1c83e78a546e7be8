"""Sepsis models other than the shipped kind: those of an earlier format, and those that read the length of stay."""

import numpy as np
import pytest

from app.clinical.definitions import DEFAULT
from app.errors import InputError
from app.predictors.storage import load_model
from app.training.cohort import build_rows
from app.training.dispatch import trainer_for
from app.training.plan import Plan
from tests.predictors.released.patients import RELEASED
from tests.support.command import run
from tests.support.hospital import charts


def trained(folder, patients, plan, *options):
    trainer_for("sepsis", options, DEFAULT).train(
        patients, folder, data="here", population="", seed=0, progress=str, plan=plan
    )
    return load_model("sepsis", folder)


@pytest.mark.parametrize(("adaptation", "format"), [("recalibrate", 2), ("continue", 2), ("new", 3)])
def test_a_model_stored_in_format_2_can_be_adapted_or_replaced(tmp_path, adaptation, format):
    model = trained(tmp_path, charts(0, 250), Plan(adaptation, RELEASED / "sepsis"))
    assert (model.card.format, model.card.adaptation) == (format, adaptation)
    assert model.card.evaluation.model.auroc_by_hour.value > 0.7


def test_with_stay_time_the_model_learns_the_clock_and_without_it_cannot(tmp_path):
    """Nothing foretells sepsis here but the hour."""
    patients, unseen = charts(0, 250, signal=0), charts(250, 300, signal=0)
    timed = trained(tmp_path / "timed", patients, Plan("new"), "stay_time=true")
    assert (timed.card.options, timed.card.threshold_rule.kind) == ({"stay_time": True}, "utility")
    assert "complete stays" in (tmp_path / "timed" / "README.md").read_text("utf-8")

    def late_over_early(model):
        rows = build_rows(model.predictor, unseen)
        probability, hour = rows.probability(model), rows.outcomes.hour
        return np.mean(probability[hour >= 20]) / np.mean(probability[(hour >= 12) & (hour < 16)])

    assert late_over_early(timed) > 5
    assert late_over_early(load_model("sepsis")) == pytest.approx(1, abs=0.1)


def test_stay_time_is_refused_where_it_has_no_meaning():
    assert "sepsis model only" in run("train", "insight", "no-such-source", "--with-stay-time").err
    assert "other options" in run("train", "sepsis", "no-such-source", "--with-stay-time", "--adapt", "continue").err
    with pytest.raises(InputError, match="for `train` only"):
        trainer_for("sepsis", ["stay_time=true"], DEFAULT).evaluate([], None, "here")
