"""The model card and the evaluation of any kind of model, as Markdown."""

from app.predictors.card import Evaluation
from app.predictors.model import Model
from app.predictors.onset.card import OnsetEvaluation
from app.predictors.storage import AnyModel
from app.reports.document import markdown
from app.reports.model import onset_card, risk_card


def model_card(model: AnyModel) -> str:
    """Return the text of the README.md in a model's folder."""
    return markdown(risk_card.card_of(model) if isinstance(model, Model) else onset_card.card_of(model)) + "\n"


def evaluation_report(evaluation: Evaluation | OnsetEvaluation) -> str:
    """Return the performance sections of a model card, for one evaluation."""
    if isinstance(evaluation, Evaluation):
        return markdown(risk_card.performance_section(evaluation), level=2)
    return markdown(*onset_card.performance_sections(evaluation), level=2)
