"""Training and evaluating by name: what the commands call, whatever the kind of model."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path

import msgspec

from app.chart.chart import Chart
from app.clinical.definitions import Sepsis3Definition
from app.errors import InputError, ModelError
from app.predictors.base import Option, Predictor
from app.predictors.model import Model
from app.predictors.storage import ONSET, load_model, method, predictor_for
from app.reports.model.cards import evaluation_report, model_card
from app.reports.model.risk_report import write_risk_report
from app.training.adaptation import require_possible
from app.training.cohort import build_rows
from app.training.evaluate import evaluate_model
from app.training.plan import Plan
from app.training.train import set_aside, train
from app.training.trainer import Progress, Trained, Trainer, TrainingRun


class RiskTrainer(Trainer):
    """Training and evaluation of any risk model."""

    def fit(self, charts: Iterable[Chart], run: TrainingRun) -> Trained:
        """Build the hourly rows, then train a new model or adapt the current one, as the plan asks."""
        plan = run.plan
        current = self._current(plan, run.progress)
        predictor = self._predictor(current, adapting=plan.adapt not in (None, "new"))
        require_possible(plan, predictor, current)
        if plan.adapt is None and current and current.predictor.format != predictor.format:
            # On a site's own patients the default is to adapt, which takes the current model's inputs.
            first = list(islice(charts := iter(charts), 1))
            charts = chain(first, charts)
            predictor = self._predictor(current, adapting=any(chart.patient.origin == "site" for chart in first))
        rows = build_rows(predictor, charts, self.definition, current)
        model = train(predictor, rows, current=current, **run._asdict())
        assert model.card.evaluation
        return Trained(
            model,
            model_card(model),
            partial(write_risk_report, model=model, set_aside=set_aside(rows, model.card), current=current),
            f"AUROC by stay on the patients set aside: {model.card.evaluation.model.auroc_by_stay}.",
        )

    def evaluate(self, charts: Iterable[Chart], folder: Path | None, data: str) -> tuple[msgspec.Struct, str]:
        """Evaluate a saved model on these charts, and return the figures and their Markdown report."""
        model = load_model(self.name, folder)
        if type(model.predictor) is not type(self._predictor(model, adapting=True)):
            raise InputError("That option changes the model's inputs, so it is for `train` only. Leave it out.")
        model.predictor.options |= self.options
        rows = build_rows(model.predictor, charts, self.definition)
        cohort_table = rows.stay_log.table(used={"Judged": rows.summary.stays})
        evaluation = msgspec.structs.replace(evaluate_model(model, rows, data), cohort_table=cohort_table)
        return evaluation, evaluation_report(evaluation)

    def _predictor(self, current: Model | None, *, adapting: bool) -> Predictor:
        if not (current and adapting):
            return predictor_for(self.name, self.options)
        parent = current.predictor
        asked = predictor_for(self.name, parent.options | self.options)
        # A parent of an older format can be adapted only on the inputs that it learned from.
        return parent.untrained() if asked.options == predictor_for(self.name, parent.options).options else asked

    def _current(self, plan: Plan, progress: Progress) -> Model | None:
        try:
            return load_model(self.name, plan.current)
        except ModelError as error:
            if plan.adapt not in (None, "new"):
                raise
            progress(f"Going on with no model to compare with. {error}")
            return None


def trainer_for(name: str, options: Sequence[str], definition: Sepsis3Definition) -> Trainer:
    """Return the job that trains and evaluates the model of that name, given its options as KEY=VALUE."""
    if name == ONSET:
        from app.training import onset

        return onset.OnsetTrainer(name, parse_options(options, onset.DEFAULTS), definition)
    return RiskTrainer(name, parse_options(options, method(name).defaults), definition)


def parse_options(typed: Sequence[str], defaults: Mapping[str, Option]) -> dict[str, Option]:
    """Read KEY=VALUE, each as the type of its default."""
    options: dict[str, Option] = {}
    for key, equals, value in (text.partition("=") for text in typed):
        key = key.strip().replace("-", "_")
        if key not in defaults or not equals:
            raise InputError(f"Write an option as KEY=VALUE. This model's are: {', '.join(defaults) or 'none'}.")
        try:
            options[key] = msgspec.convert(value.strip(), type(defaults[key]), strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"The option {key} is wrong: {error}.") from None
    return options
