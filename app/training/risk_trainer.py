"""The trainer of every model that predicts a risk."""

from collections.abc import Iterable
from functools import partial
from itertools import chain, islice
from pathlib import Path

import msgspec

from app.chart.chart import Chart
from app.errors import InputError, ModelError
from app.predictors.base import Predictor
from app.predictors.card import Evaluation
from app.predictors.model import Model
from app.predictors.storage import load_model, predictor_for
from app.reports.model.risk_report import HeldOutScores, write_risk_report
from app.training.adaptation import require_possible
from app.training.cohort import build_rows
from app.training.evaluate import evaluate_model
from app.training.plan import Plan
from app.training.rows import Rows
from app.training.train import held_out_rows, train
from app.training.trainer import Progress, Trained, Trainer, TrainingRun


class RiskTrainer(Trainer):
    """Trains a new risk model or adapts the current one, from a cohort's hourly rows."""

    def _fit(self, charts: Iterable[Chart], run: TrainingRun) -> Trained:
        plan = run.plan
        current = self._current_model(plan, run.progress)
        predictor = self._predictor(current, adapting=plan.adapts)
        require_possible(plan, predictor, current)
        if plan.adapt is None and current and current.predictor.format != predictor.format:
            # On a site's own patients the default is to adapt, which takes the current model's inputs.
            remaining = iter(charts)
            first = list(islice(remaining, 1))
            charts = chain(first, remaining)
            predictor = self._predictor(current, adapting=any(chart.patient.origin == "site" for chart in first))
        rows = build_rows(predictor, charts, self.definition, current)
        model = train(predictor, rows, current=current, **run._asdict())
        assert model.card.evaluation
        return Trained(
            model,
            partial(_write_report, model, rows, current),
            f"AUROC by stay on the patients set aside: {model.card.evaluation.model.auroc_by_stay}.",
        )

    def _evaluate(self, charts: Iterable[Chart], folder: Path | None, data: str) -> Evaluation:
        model = load_model(self.name, folder)
        if type(model.predictor) is not type(self._predictor(model, adapting=True)):
            raise InputError("That option changes the model's inputs, so it is for `train` only. Leave it out.")
        model.predictor.options |= self.options
        rows = build_rows(model.predictor, charts, self.definition)
        cohort_table = rows.stay_log.table(used={"Judged": rows.summary.stays})
        return msgspec.structs.replace(evaluate_model(model, rows, data), cohort_table=cohort_table)

    def _predictor(self, current: Model | None, *, adapting: bool) -> Predictor:
        """Return an untrained predictor. One that adapts the current model inherits that model's options."""
        if not (current and adapting):
            return predictor_for(self.name, self.options)
        parent = current.predictor
        requested = predictor_for(self.name, parent.options | self.options)
        same_options = requested.options == predictor_for(self.name, parent.options).options
        # A parent of an older format can be adapted only on the inputs that it learned from.
        return parent.untrained() if same_options else requested

    def _current_model(self, plan: Plan, progress: Progress) -> Model | None:
        """Load the model to adapt and compare with. A new model can be trained without one."""
        try:
            return load_model(self.name, plan.current)
        except ModelError as error:
            if plan.adapts:
                raise
            progress(f"Going on with no model to compare with. {error}")
            return None


def _write_report(model: Model, rows: Rows, current: Model | None, folder: Path) -> None:
    held_out = held_out_rows(rows, model.card)
    scores = HeldOutScores(held_out.outcomes, held_out.probability(model), held_out.current, held_out.comparators)
    write_risk_report(folder, model, scores, current)
