"""Models on disk: a folder each, with model.json beside the method's own files."""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from zipfile import BadZipFile

import msgspec

from app.errors import ModelError
from app.packaged import packaged
from app.predictors.base import Option, Predictor
from app.predictors.card import FORMAT, ModelCard
from app.predictors.model import Model
from app.predictors.onset import OnsetModel

# Each is a module here that names its class as PREDICTOR, and is imported only when it is used.
METHODS = ("sepsis", "preshock", "insight", "pediatric", "physiomarkers")
ONSET = "onset"  # an estimate of time, not a risk

SHIPPED = packaged("models")


def method(name: str) -> type[Predictor]:
    if name not in METHODS:
        raise ModelError(f"There is no model called {name!r}. Choose from {', '.join(METHODS)} or {ONSET}.")
    return import_module(f"app.predictors.{name}").PREDICTOR


def predictor_for(name: str, options: Mapping[str, Option], format: int = FORMAT) -> Predictor:
    return method(name).variant(options, format)(**options)


def save_model(model: Model, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    model.predictor.save(folder)
    (folder / "model.json").write_bytes(msgspec.json.format(msgspec.json.encode(model.card), indent=1) + b"\n")


@contextmanager
def _reading(name: str, folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, ValueError, KeyError, BadZipFile, zlib.error, msgspec.DecodeError) as error:
        kind = f"an {name}" if name[0] in "aeiou" else f"a {name}"
        raise ModelError(f"{folder} does not hold {kind} model that this version can read: {error}") from error


def load_model(name: str, folder: Path | None = None) -> Model:
    method(name)  # an unknown name is not a damaged folder
    folder = folder or SHIPPED / name
    with _reading(name, folder):
        card = msgspec.json.decode((folder / "model.json").read_bytes(), type=ModelCard)
        if card.format > FORMAT or card.name != name:
            raise ValueError(f"it is a {card.name} model in format {card.format}")
        predictor = predictor_for(name, card.options, card.format)
        predictor.load(folder)
    return Model(predictor, card)


def load_onset(folder: Path | None = None) -> OnsetModel:
    folder = folder or SHIPPED / ONSET
    with _reading(ONSET, folder):
        return OnsetModel.load(folder)
