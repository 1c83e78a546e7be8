from dataclasses import replace

import pytest

from app.chart.doubts import Doubt, Reason
from app.chart.time import YEAR
from app.clinical.definitions import DEFAULT
from app.predictors.storage import load_model
from app.training.dispatch import trainer_for
from app.training.plan import Plan
from tests.support.hospital import OPENED, chart, charts


@pytest.fixture(scope="session")
def site_folder(tmp_path_factory):
    """A model trained anew on 600 patients, among them one for each reason to be left out."""
    broken, unlabelled, early, child, *rest = charts(1, 600)
    patients = [
        chart(0, readmitted_as=590),
        replace(broken, doubts=[Doubt(Reason.READ_FAILED)]),
        replace(unlabelled, labelled_onset=None),
        replace(early, measurements=early.measurements._make(it[:0] for it in early.measurements)),
        replace(child, patient=child.patient._replace(born=OPENED - 5 * YEAR)),
        *rest,
    ]
    folder = tmp_path_factory.mktemp("site")
    trainer = trainer_for("sepsis", [], DEFAULT)
    trainer.train(
        patients, folder, data="<b>St. Elsewhere</b>", population="adults", seed=0, progress=str, plan=Plan("new")
    )
    return folder


@pytest.fixture(scope="session")
def site_model(site_folder):
    return load_model("sepsis", site_folder)
