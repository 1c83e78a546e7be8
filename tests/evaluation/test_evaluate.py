import msgspec
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, brier_score_loss, roc_auc_score

from app.evaluation import Estimate, Outcomes, Performance, Ranking, auroc, evaluate, wilson

NAN = np.nan


def test_weighted_areas_equal_scikit_learn(cohort):
    outcomes, score = cohort()
    weight = np.random.default_rng(0).poisson(1, len(score)).astype(float)
    expected = [
        area(outcomes.positive, score, sample_weight=weight) for area in (roc_auc_score, average_precision_score)
    ]
    assert Ranking(outcomes.positive, score).areas(weight) == pytest.approx(expected)


def test_areas_equal_scikit_learn_with_abstentions_ranked_lowest(cohort):
    outcomes, score = cohort()
    score[::7] = NAN
    result = evaluate(outcomes, score, 0.3, probabilities=True, lead=8, replicates=20)
    ranked, label = np.nan_to_num(score, nan=-1), outcomes.hours_to_onset <= 6
    assert result.abstained.value == pytest.approx(1 / 7, abs=1e-3)
    assert result.auroc_by_hour.value == pytest.approx(roc_auc_score(label, ranked))
    assert result.auprc_by_hour.value == pytest.approx(average_precision_score(label, ranked))

    edges = [0, 6, 12, 24, 36, 48, 60, np.inf]
    bands = [(outcomes.hour > edges[i]) & (outcomes.hour <= edges[i + 1]) for i in range(7)]
    areas = [roc_auc_score(label[band], ranked[band]) for band in bands]
    expected = np.average(areas, weights=[label[band].sum() for band in bands])
    assert result.auroc_within_bands.value == pytest.approx(expected)

    early = [(outcomes.stay == stay) & (outcomes.hours_to_onset >= 8) for stay in range(300)]
    case, peak = zip(*[(outcomes.case[rows][0], ranked[rows].max()) for rows in early if rows.any()], strict=True)
    assert result.stays_left_out == 300 - len(case) > 0
    assert result.auroc_by_stay.value == pytest.approx(roc_auc_score(case, peak))
    assert result.auprc_by_stay.value == pytest.approx(average_precision_score(case, peak))


@pytest.mark.parametrize("power", [0.01, 1, 2])
def test_calibration_equals_scikit_learn(cohort, power):
    outcomes, score = cohort()
    risk = score**power
    risk[::7] = NAN
    result = evaluate(outcomes, risk, 0.3, probabilities=True, replicates=20).calibration
    label, risk = outcomes.positive[~np.isnan(risk)], risk[~np.isnan(risk)]
    fit = LogisticRegression(C=1e12, tol=1e-10).fit(np.log(risk / (1 - risk))[:, None], label)
    assert result.slope.value == pytest.approx(fit.coef_.item(), rel=1e-3)
    assert result.brier.value == pytest.approx(brier_score_loss(label, risk))
    assert result.observed_over_expected.value == pytest.approx(label.sum() / risk.sum())
    assert len(result.reliability) == 10
    assert sum(decile.rows * decile.observed.value for decile in result.reliability) == pytest.approx(label.sum())
    assert sum(decile.rows * decile.predicted for decile in result.reliability) == pytest.approx(risk.sum())


def test_a_small_ward_worked_by_hand(stays):
    outcomes, score = stays(
        (4, [0, 0.5, 0, 0.9, 0.9]),  # warned 3 h ahead, at the threshold exactly
        (2, [0, 0.8, 0.8]),  # warned 1 h ahead
        (2, [0, NAN, 0.9, 0.9]),  # flagged only at onset
        (0, [0.9, 0.9]),  # septic on arrival
        (None, [0.6, 0, 0.6] + [0] * 21),  # one false alert, as the second crossing comes too soon
        (None, [0] * 12),
        (None, [0] * 6),
        (None, [NAN] * 6),
    )
    result = evaluate(outcomes, score, 0.5, probabilities=False)
    alerts = result.alerting
    assert (result.stays, result.case_stays, result.stays_left_out, result.calibration) == (7, 3, 1, None)
    assert (alerts.true_positives, alerts.false_positives, alerts.false_negatives, alerts.true_negatives) == (
        2,
        1,
        1,
        3,
    )
    assert (alerts.sensitivity.value, alerts.specificity.value, alerts.ppv.value) == (2 / 3, 3 / 4, 2 / 3)
    assert alerts.diagnostic_odds_ratio.value == 6
    assert alerts.median_warning_hours.value == 2
    assert alerts.false_alerts_per_day.value == 0.5

    earlier = evaluate(outcomes, score, 0.5, probabilities=False, lead=2).alerting
    assert (earlier.true_positives, earlier.median_warning_hours.value) == (1, 3)


def test_five_of_five_is_not_reported_as_certain(stays):
    outcomes, score = stays(*[(2, [1, 1])] * 5, *[(None, [0, 0])] * 5)
    result = evaluate(outcomes, score, 0.5, probabilities=True)
    assert result.alerting.sensitivity == wilson(5, 5)
    assert result.alerting.diagnostic_odds_ratio.value == 5.5**2 / 0.5**2
    assert result.calibration.slope == Estimate()


@pytest.mark.parametrize(
    "ward",
    [[], [(None, [0.1, 0.7])] * 3, [(1, [0.1, 0.7])] * 3, [(0, [0.9])], [(None, [NAN, NAN])] * 2],
    ids=["empty", "no events", "only events", "nobody in time", "no scores"],
)
def test_degenerate_cohorts_give_undefined_figures(stays, ward):
    result = evaluate(*stays(*ward), 0.5, probabilities=True)
    undefined = [result.auroc_by_hour, result.auprc_by_hour, result.auroc_within_bands, result.auroc_by_stay]
    assert {*undefined, result.alerting.diagnostic_odds_ratio, result.calibration.slope} == {Estimate()}
    assert msgspec.json.decode(msgspec.json.encode(result), type=Performance) == result


def test_performance_survives_json(cohort):
    outcomes, score = cohort()
    result = evaluate(outcomes, score.astype(np.float32), np.float32(0.3), probabilities=True)
    assert msgspec.json.decode(msgspec.json.encode(result), type=Performance) == result
    assert result.auroc_by_stay.low < result.auroc_by_stay.value < result.auroc_by_stay.high


def test_scores_that_do_not_fit_are_refused(stays):
    outcomes, score = stays((None, [0, 3]))
    with pytest.raises(ValueError, match="each of 2 rows"):
        evaluate(outcomes, score[:1], 1, probabilities=False)
    with pytest.raises(ValueError, match="between 0 and 1"):
        evaluate(outcomes, score, 1, probabilities=True)


@pytest.mark.parametrize(
    ("stay", "hour", "to_onset", "complaint"),
    [
        ([0, 1, 0], [0, 0, 1], [1, 1, 0], "contiguous"),
        ([0, 0, 0], [0, 2, 1], [2, 0, 1], "time order"),
        ([0, 0, 0], [0, 1, 2], [NAN] * 3, "use inf"),
    ],
)
def test_malformed_outcomes_are_refused(stay, hour, to_onset, complaint):
    with pytest.raises(ValueError, match=complaint):
        Outcomes(np.array(stay), np.array(stay), np.array(hour), np.array(to_onset), 6)


def test_a_perfect_auroc_in_a_few_patients_is_not_reported_as_certain(stays):
    outcomes, score = stays(*[(2, [1, 1])] * 3, *[(None, [0, 0])] * 8)
    result = evaluate(outcomes, score, 0.5, probabilities=False)
    assert {result.auroc_by_hour, result.auroc_within_bands, result.auroc_by_stay} == {wilson(3, 3)}
    assert auroc(outcomes, -score) == wilson(0, 3)
    assert result.auprc_by_hour == result.auprc_by_stay == Estimate(1)
