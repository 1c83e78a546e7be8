"""Saves and loads models: a folder each, with the card in model.json beside the method's own files."""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TypeVar
from zipfile import BadZipFile

import msgspec

from app.errors import ModelError
from app.packaged import packaged
from app.predictors.base import Option, Predictor
from app.predictors.card import FORMAT, Identity, ModelCard
from app.predictors.model import Model
from app.predictors.onset import OnsetCard, OnsetModel

# Each is a package here that names its class as PREDICTOR, and is imported only when it is used.
METHODS = ("sepsis", "preshock", "insight", "pediatric", "physiomarkers")
ONSET = "onset"  # an estimate of time, not a risk
CARD = "model.json"
SHIPPED = packaged("models")

AnyModel = Model | OnsetModel
Card = TypeVar("Card", bound=Identity)


def method(name: str) -> type[Predictor]:
    """Return the predictor class of a risk model."""
    if name not in METHODS:
        raise ModelError(f"There is no model called {name!r}. Choose from {', '.join(METHODS)} or {ONSET}.")
    return import_module(f"app.predictors.{name}").PREDICTOR


def predictor_for(name: str, options: Mapping[str, Option], format: int = FORMAT) -> Predictor:
    """Return an untrained predictor with these options, and the inputs of that format of folder."""
    return method(name).variant(options, format)(**options)


def save_model(model: AnyModel, folder: Path) -> None:
    """Write a model of any kind, with its card."""
    folder.mkdir(parents=True, exist_ok=True)
    model.save_weights(folder)
    (folder / CARD).write_bytes(msgspec.json.format(msgspec.json.encode(model.card), indent=1) + b"\n")


def load_any(name: str, folder: Path | None = None) -> AnyModel:
    """Load a model of any kind from a folder, or else the shipped one."""
    return load_onset(folder) if name == ONSET else load_model(name, folder)


def load_model(name: str, folder: Path | None = None) -> Model:
    """Load a risk model from a folder, or else the shipped one."""
    method(name)  # an unknown name is not a damaged folder
    with _opened(name, folder, ModelCard) as (card, files):
        predictor = predictor_for(name, card.options, card.format)
        predictor.load(files)
        return Model(predictor, card)


def load_onset(folder: Path | None = None) -> OnsetModel:
    """Load the model of time since infection from a folder, or else the shipped one."""
    with _opened(ONSET, folder, OnsetCard) as (card, files):
        return OnsetModel.load(card, files)


@contextmanager
def _opened(name: str, folder: Path | None, card_type: type[Card]) -> Iterator[tuple[Card, Path]]:
    """Read a folder's card, and turn any failure to read it or the weights into one clear error."""
    folder = folder or SHIPPED / name
    try:
        saved = (folder / CARD).read_bytes()
        identity = msgspec.json.decode(saved, type=Identity)
        if identity.format > FORMAT or identity.name != name:
            raise ValueError(f"it is a {identity.name} model in format {identity.format}")
        yield msgspec.json.decode(saved, type=card_type), folder
    except (OSError, EOFError, ValueError, KeyError, BadZipFile, zlib.error, msgspec.DecodeError) as error:
        kind = f"an {name}" if name[0] in "aeiou" else f"a {name}"
        raise ModelError(f"{folder} does not hold {kind} model that this version can read: {error}") from error
