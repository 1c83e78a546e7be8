import re

import numpy as np
import pytest
from sklearn.metrics import precision_recall_curve, roc_curve

from app.evaluation import Ranking
from app.evaluation.names import BY_DEMOGRAPHICS
from app.predictors.storage import METHODS, SHIPPED, load_any
from app.reports.model.cards import model_card
from tests.support.hospital import ODD_UNIT, RARE_RACE
from tests.support.page import Page
from tests.support.site_model import site_model_folder


@pytest.fixture(scope="module")
def site_folder(tmp_path_factory):
    return site_model_folder(tmp_path_factory.getbasetemp())


@pytest.fixture(scope="module")
def site_model(site_folder):
    return load_any("sepsis", site_folder)


@pytest.fixture(scope="module")
def page(site_folder):
    return Page((site_folder / "report.html").read_text("utf-8"))


def test_the_report_stands_alone_and_outside_text_stays_text(page, site_folder):
    assert not {"script", "link", "img", "iframe"} & set(page.tags)
    assert not {"src", "href"} & page.attributes
    assert ODD_UNIT in page.text
    assert "<b>St. Elsewhere</b>" in page.text
    assert not re.search(r"(?<!\\)<(script|b)>", (site_folder / "README.md").read_text("utf-8"))


def test_the_report_answers_the_committee(page, site_model):
    plots = ("ROC curve", "Precision and recall", "Calibration, by", "PPV, by", "Warning time", "Alerts a day")
    for words in (*plots, "Current model", "NEWS2", "SIRS", "Clock only", "Left out: ", "AUROC lost when shuffled"):
        assert words in page.text
    assert f"at least {int(site_model.card.evaluation.ppv_bound * 100)}% of the stays it flags" in page.text
    assert next(iter(site_model.card.evaluation.importance)) == "heart_rate"


def test_a_small_group_is_withheld_and_cannot_be_worked_out_by_subtraction(page, site_model):
    groups = {row["Group"]: row for row in site_model.card.evaluation.tables[BY_DEMOGRAPHICS]}
    assert groups["Race: Asian"] == {"Group": "Race: Asian", "Cases": "under 10"}
    assert groups["Race: White"]["Cases"].startswith("about")
    assert RARE_RACE not in page.text


def test_the_curves_are_scikit_learns():
    random = np.random.default_rng(0)
    positive = random.random(500) < 0.2
    score = np.round(positive + random.normal(size=500), 1)
    false_rate, recall, precision = Ranking(positive, score).curves(points=1000)
    assert set(zip(false_rate, recall, strict=True)) <= set(
        zip(*roc_curve(positive, score, drop_intermediate=False)[:2], strict=True)
    )
    assert set(zip(precision, recall, strict=True)) <= set(
        zip(*precision_recall_curve(positive, score)[:2], strict=True)
    )
    assert len(recall) == len(set(score[positive]))


@pytest.mark.parametrize("name", [*METHODS, "onset"])
def test_a_shipped_card_is_what_its_records_say_in_nine_groups(name):
    card = model_card(load_any(name))
    assert re.findall(r"^## (\d)\. ", card, re.MULTILINE) == list("123456789")
    assert (SHIPPED / name / "README.md").read_text("utf-8") == card
