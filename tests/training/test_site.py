"""A hospital trains on its own patients."""

from datetime import date

import numpy as np
import pytest

from app.errors import InputError, ModelError
from app.predictors.card import ThresholdRule
from app.predictors.sepsis import SepsisPredictor
from app.predictors.storage import load_model, save_model
from app.training.adaptation import adapted_grade, recommended_adaptation
from app.training.cohort import build_rows
from app.training.plan import Plan
from app.training.splitting import split_by
from app.training.train import held_out_rows, split, train
from tests.support.command import run
from tests.support.hospital import chart, charts


def trained(patients, current, *plan, seed=0, data="here", **more):
    predictor = current.predictor.untrained()
    rows = build_rows(predictor, patients, current=current)
    return train(predictor, rows, data=data, population="", seed=seed, plan=Plan(*plan, **more), current=current), rows


def test_the_cohort_table_accounts_for_every_stay(site_model):
    source, *rest = site_model.card.cohort_table
    assert source.stays == 601 == sum(step.stays for step in rest)
    assert {step.text: step.stays for step in rest if step.left_out} == {
        "the chart could not be read in full": 1,
        "the outcome cannot be established, or comes too early to foresee": 1,
        "not the model's population (under 18)": 1,
        "an earlier patient, readmitted during the period set aside": 1,
        "no hour has the model's inputs": 1,
    }
    assert [step.stays for step in rest[-2:]] == [
        site_model.card.trained_on.stays,
        site_model.card.evaluation.cohort.stays,
    ]


def test_the_latest_patients_are_set_aside_and_a_readmission_among_them_is_on_neither_side():
    rows = build_rows(SepsisPredictor(), [*charts(1, 100)[::-1], chart(0, readmitted_as=95)])
    training, held_out = split(rows, seed=0)
    admitted = rows.stay_log.column("admitted")
    assert admitted[training.outcomes.stay].max() < admitted[held_out.outcomes.stay].min()
    assert (training.summary.stays, held_out.summary.stays) == (80, 20)
    assert not set(training.outcomes.patient) & set(held_out.outcomes.patient)


def test_public_dates_are_never_trusted():
    rows = build_rows(SepsisPredictor(), charts(0, 20, origin="public"))
    assert (split_by(rows.stay_log), rows.stay_log.span(rows.outcomes.stay)) == ("patient", None)
    with pytest.raises(InputError, match="no real dates"):
        split_by(rows.stay_log, "time")


def test_the_card_records_the_run_and_names_no_patient(site_model, site_folder):
    card = site_model.card
    assert (card.grade, card.split, card.definition) == ("site", "time", "default")
    assert (card.span.first, card.span.last) == (date(2024, 1, 1), date(2024, 4, 30))
    assert card.threshold_rule == ThresholdRule("budget", 0.09)
    assert card.evaluation.ppv_bound < card.evaluation.model.alerting.ppv.value
    assert not any(word in file.read_bytes() for file in site_folder.iterdir() for word in (b"mrn-", b"visit-"))


def test_the_version_follows_data_and_settings_but_not_what_the_data_is_called(site_model):
    def card(first=600, **how):
        return trained(charts(first, 700), site_model, "recalibrate", **how)[0].card

    usual, renamed, fewer = card(), card(data="there"), card(first=601)
    other_rule = card(threshold=ThresholdRule("sensitivity", 0.5))
    assert usual.version == renamed.version
    assert len({usual.version, fewer.version, other_rule.version}) == 3
    assert usual.data_digest == other_rule.data_digest != fewer.data_digest


def test_a_small_site_recalibrates_the_shipped_model_by_default():
    shipped = load_model("sepsis")
    model, rows = trained(charts(0, 100), shipped)
    assert (model.card.adaptation, model.card.grade) == ("recalibrate", "site")
    assert model.card.parent.version == shipped.card.version
    assert np.array_equal(model.predictor.predict(rows.features), shipped.predictor.predict(rows.features))
    training, _ = split(rows, seed=0)
    assert training.probability(model).mean() == pytest.approx(training.outcomes.positive.mean(), rel=1e-3)


def test_a_parent_that_is_no_better_than_chance_is_neither_recommended_nor_turned_upside_down(site_model):
    contrary = charts(600, 1200, signal=-25)
    card = trained(contrary, site_model, "recalibrate")[0].card
    assert card.advice.startswith("Recommended: new, since the current model does no better than chance")
    assert card.calibration[0] > 0


def test_public_data_trains_anew_by_default_and_the_refusal_offers_a_way_out():
    with pytest.raises(ModelError, match=r"at least 40 stays.*times as many patients.*recalibrate needs only"):
        trained(charts(0, 100, origin="public"), load_model("sepsis"))


def test_continuing_learns_the_site_and_leaves_the_parent_as_it_was(tmp_path):
    shipped = load_model("sepsis")
    model, rows = trained(charts(0, 250), shipped, "continue")
    assert np.array_equal(rows.probability(shipped), rows.current)
    unseen = held_out_rows(rows, model.card)
    positive, ours = unseen.outcomes.positive, unseen.probability(model)
    assert np.mean((ours - positive) ** 2) < 0.8 * np.mean((unseen.current - positive) ** 2)
    save_model(model, tmp_path)
    assert np.array_equal(unseen.probability(load_model("sepsis", tmp_path)), ours)


def test_patients_that_the_parent_learned_from_are_left_out_and_its_span_is_inherited(site_model):
    card = trained(charts(400, 700), site_model, "recalibrate")[0].card
    seen = next(step for step in card.cohort_table if "may have seen" in step.text)
    assert seen.stays == 84  # those admitted up to the end of 30 April
    assert card.span.first == site_model.card.span.first
    assert card.span.last > site_model.card.span.last


@pytest.mark.parametrize(
    ("data", "parent", "grade"),
    [
        ("site", "public", "site"),
        ("site", "proxy", "site"),
        ("site", "simulated", "simulated"),
        ("public", "proxy", "proxy"),
        ("public", "site", "public"),
        ("proxy", "public", "proxy"),
        ("simulated", "site", "simulated"),
    ],
)
def test_an_adapted_grade(data, parent, grade):
    assert adapted_grade(data, parent) == grade


def test_more_events_call_for_more_learning():
    assert [recommended_adaptation(events, can_continue=True) for events in (12, 100, 5000)] == [
        "recalibrate",
        "continue",
        "new",
    ]
    assert "continue" not in {recommended_adaptation(events, can_continue=False) for events in range(5000)}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("sepsis", "--threshold", "ppv=30"), "between 0 and 1"),
        (("sepsis", "--from", "."), "does not hold a sepsis model"),
        (("insight", "--adapt", "continue"), "cannot continue"),
        (("insight", "--adapt", "recalibrate", "--option", "level=mean"), "other options"),
        (("onset", "--adapt", "continue"), "always built anew"),
    ],
)
def test_a_wrong_request_is_refused_before_any_patient_is_read(arguments, cause):
    assert cause in run("train", arguments[0], "no-such-source", *arguments[1:]).err


def test_one_command_trains_each_adult_model_that_it_can_and_says_why_not_the_others(tmp_path, monkeypatch):
    monkeypatch.setattr("app.cli.models.every_chart", lambda site, source: charts(0, 100))
    result = run("train", "all", "here", "--out", tmp_path / "models")
    assert result.status == 0, result.err
    assert [folder.name for folder in (tmp_path / "models").iterdir()] == ["sepsis"]
    assert all(f"{name} was not trained. " in result.out for name in ("preshock", "insight", "physiomarkers"))
