"""A sepsis model of grade `site`, trained once in each test process."""

from dataclasses import replace
from functools import cache

from app.chart.doubts import Doubt, Reason
from app.chart.time import YEAR
from app.clinical.definitions import DEFAULT
from app.training.dispatch import trainer_for
from app.training.plan import Plan
from tests.support.hospital import OPENED, chart, charts


@cache
def site_model_folder(parent):
    """Return the folder of a model trained anew on 600 patients, among them one for each reason to be left out."""
    broken, unlabelled, early, child, *rest = charts(1, 600)
    patients = [
        chart(0, readmitted_as=590),
        replace(broken, doubts=[Doubt(Reason.READ_FAILED)]),
        replace(unlabelled, labelled_onset=None),
        replace(early, measurements=early.measurements._make(column[:0] for column in early.measurements)),
        replace(child, patient=child.patient._replace(born=OPENED - 5 * YEAR)),
        *rest,
    ]
    folder = parent / "site-model"
    trainer = trainer_for("sepsis", [], DEFAULT)
    trainer.train(
        patients, folder, data="<b>St. Elsewhere</b>", population="adults", seed=0, progress=str, plan=Plan("new")
    )
    return folder
