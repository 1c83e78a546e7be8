"""Models on disk: a folder each, with model.json beside the method's own files."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path

import msgspec

from app.errors import ModelError
from app.predictors.base import Predictor
from app.predictors.card import FORMAT, ModelCard
from app.predictors.model import Model

# Each is a module here that names its class as PREDICTOR, and is imported only when it is used.
METHODS = ("sepsis", "preshock", "insight", "pediatric", "physiomarkers")

_PACKAGE = Path(__file__).parents[1]
SHIPPED = _PACKAGE / "models" if (_PACKAGE / "models").is_dir() else _PACKAGE.parent / "models"  # wheel or checkout


def method(name: str) -> type[Predictor]:
    if name not in METHODS:
        raise ModelError(f"There is no model called {name!r}. Choose from {', '.join(METHODS)}.")
    return import_module(f"app.predictors.{name}").PREDICTOR


def save_model(model: Model, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    model.predictor.save(folder)
    (folder / "model.json").write_bytes(msgspec.json.format(msgspec.json.encode(model.card), indent=1) + b"\n")


def load_model(name: str, folder: Path | None = None) -> Model:
    kind = method(name)
    folder = folder or SHIPPED / name
    try:
        card = msgspec.json.decode((folder / "model.json").read_bytes(), type=ModelCard)
        if card.format > FORMAT or card.name != name:
            raise ValueError(f"it is a {card.name} model in format {card.format}")
        predictor = kind(**card.options)
        predictor.load(folder)
    except (OSError, ValueError, KeyError, msgspec.DecodeError) as error:
        raise ModelError(f"{folder} does not hold a {name} model that this version can read: {error}") from error
    return Model(predictor, card)


def load_models(folders: Mapping[str, Path] = {}) -> dict[str, Model]:
    """Every model: the shipped one, unless a folder is named for it."""
    present = [name for name in METHODS if name in folders or (SHIPPED / name / "model.json").exists()]
    return {name: load_model(name, folders.get(name)) for name in present}
