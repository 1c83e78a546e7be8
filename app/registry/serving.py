"""The models that one process serves, kept in step with the registry."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from app.assessment.batch import AssessmentConfig
from app.errors import ModelError
from app.predictors.model import Model
from app.predictors.onset import OnsetModel
from app.predictors.storage import CARD, ONSET, SHIPPED, AnyModel, load_any
from app.registry.archive import NAMES
from app.registry.deployment import Deployment, deployments_from

if TYPE_CHECKING:  # a command with no database must not pay for importing SQLAlchemy
    from app.registry.registry import Registry

REFRESH_SECONDS = 2.0


@cache
def shipped_model(name: str) -> AnyModel | None:
    """Return the model of that name that comes with the package, if there is one."""
    return load_any(name) if (SHIPPED / name / CARD).exists() else None


class ModelLoader:
    """Loads the models to serve. Each version is loaded once, and one that cannot be is logged once."""

    def __init__(self, pins: Mapping[str, Path] = {}) -> None:
        self._pinned = {name: load_any(name, folder) for name, folder in pins.items()}
        self._loaded: dict[tuple[str, str], AnyModel | None] = {}

    def with_current_models(self, config: AssessmentConfig, registry: "Registry | None") -> AssessmentConfig:
        """Return a copy of `config` with the models that are live and in shadow now."""
        deployments = registry.deployments() if registry else deployments_from([])
        live = {name: self.live(registry, name, deployments[name]) for name in NAMES}
        shadow = {name: self._version(registry, name, deployments[name].shadow) for name in NAMES}
        wanted = {
            (name, version)
            for name, deployment in deployments.items()
            for version in (*deployment.promoted, deployment.shadow)
        }
        self._loaded = {key: model for key, model in self._loaded.items() if key in wanted}
        risks, shadow_risks = _risks(live), _risks(shadow)
        if registry:
            risks, shadow_risks = registry.with_local_ppv(risks), registry.with_local_ppv(shadow_risks)
        return replace(config, models=risks, onset=_onset(live), shadow=shadow_risks, shadow_onset=_onset(shadow))

    def live(self, registry: "Registry | None", name: str, deployment: Deployment) -> AnyModel | None:
        """Return the model to serve: the pinned one, the latest promoted one that loads, or the shipped one."""
        promoted = (self._version(registry, name, version) for version in reversed(deployment.promoted))
        return self._pinned.get(name) or next(filter(None, promoted), None) or shipped_model(name)

    def _version(self, registry: "Registry | None", name: str, version: str | None) -> AnyModel | None:
        if registry is None or version is None:
            return None
        if (name, version) not in self._loaded:
            try:
                self._loaded[name, version] = registry.load(name, version)
            except ModelError as error:
                # The standard logger, which outside the service writes to standard error and not into a command's JSON.
                logging.getLogger(__name__).error("Not serving %s %s. %s", name, version, error)
                self._loaded[name, version] = None
        return self._loaded[name, version]


def _risks(models: Mapping[str, AnyModel | None]) -> dict[str, Model]:
    return {name: model for name, model in models.items() if isinstance(model, Model)}


def _onset(models: Mapping[str, AnyModel | None]) -> OnsetModel | None:
    model = models[ONSET]
    return model if isinstance(model, OnsetModel) else None


def served_versions(config: AssessmentConfig) -> dict[str, str]:
    """Return the version of each live model."""
    live: Mapping[str, AnyModel | None] = {**config.models, ONSET: config.onset}
    return {name: model.card.version for name, model in live.items() if model}


@contextmanager
def following_registry(refresh: Callable[[], AssessmentConfig], config: AssessmentConfig) -> Iterator[None]:
    """Call `refresh` regularly in a thread until the block ends. While the database is down, the models stay."""
    from app.logs import log, log_crash

    def follow(served: dict[str, str]) -> None:
        failing = False
        while not stop.wait(REFRESH_SECONDS):
            try:
                latest = served_versions(refresh())
                if latest != served:
                    log.info("models changed", models=latest)
                served, failing = latest, False
            except Exception as error:
                if not failing:
                    log_crash(error)
                failing = True

    stop = threading.Event()
    thread = threading.Thread(target=follow, args=[served_versions(config)], name="registry", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(REFRESH_SECONDS)
