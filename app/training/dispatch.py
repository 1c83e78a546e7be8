"""Chooses the trainer for a model by its name."""

from collections.abc import Mapping, Sequence

import msgspec

from app.clinical.definitions import Sepsis3Definition
from app.errors import InputError
from app.predictors.base import Option
from app.predictors.storage import ONSET, method
from app.training.risk_trainer import RiskTrainer
from app.training.trainer import Trainer


def trainer_for(name: str, options: Sequence[str], definition: Sepsis3Definition) -> Trainer:
    """Return the trainer of the model of that name, given its options as KEY=VALUE."""
    if name == ONSET:
        from app.training import onset

        return onset.OnsetTrainer(name, parse_options(options, onset.DEFAULTS), definition)
    return RiskTrainer(name, parse_options(options, method(name).defaults), definition)


def parse_options(typed: Sequence[str], defaults: Mapping[str, Option]) -> dict[str, Option]:
    """Parse options written as KEY=VALUE. Each value takes the type of its default."""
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
