"""Adds, reads, promotes and rolls back model versions. Each change is one transaction, and a line in the log."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
from sqlalchemy import Connection

from app.chart.chart import Chart
from app.clinical.definitions import Sepsis3Definition
from app.errors import ConflictError, InputError, ModelError, NotFoundError
from app.predictors.card import AlertCounts, Identity
from app.predictors.model import Model
from app.predictors.storage import AnyModel
from app.registry import archive
from app.registry.archive import NAMES, Files
from app.registry.deployment import Deployment, deployments_from
from app.registry.local_ppv import NEWEST_FIRST, read_counts, save_counts, version_key
from app.reports.chunks import ChunkMapper
from app.store import model_versions as store
from app.store.database import Database
from app.store.model_versions import Action, LogEntry, Version
from app.training.alert_counts import count_alerts, total_counts

LONGEST_REASON = 1000  # characters
_SETTINGS = ("options", "definition", "split", "adaptation", "parent", "threshold_rule", "threshold", "alert_budget")


class VersionRecord(Version, frozen=True):
    """A model version, with its present stage and its log."""

    stage: str  # live, shadow, superseded or idle
    log: list[LogEntry]  # oldest first


class Registry:
    """The trained model versions kept in the database."""

    def __init__(self, database: Database) -> None:
        self.database = database

    def deployments(self) -> dict[str, Deployment]:
        """Return each model's live and shadow versions."""
        with self.database.reading() as connection:
            return deployments_from(store.actions(connection))

    def deployment(self, name: str) -> Deployment:
        """Return one model's live and shadow versions."""
        return self.deployments()[checked_name(name)]

    def versions(self, name: str) -> list[VersionRecord]:
        """Return a model's versions, newest first."""
        with self.database.reading() as connection:
            log, described = store.log(connection, checked_name(name)), store.described(connection, name)
        deployment = deployments_from((entry.name, entry.version, entry.action) for entry in log)[name]
        return [
            VersionRecord(
                **msgspec.structs.asdict(described[version]),
                stage=deployment.stage(version),
                log=[entry for entry in log if entry.version == version],
            )
            for version in reversed(deployment.added)
        ]

    def version(self, name: str, version: str) -> VersionRecord:
        """Return one version with its stage and its log."""
        for record in self.versions(name):
            if record.version == version:
                return record
        raise _no_such_version(name)

    def files(self, name: str, version: str) -> Files:
        """Return the files of a version's folder."""
        with self.database.reading() as connection:
            stored = store.archive(connection, checked_name(name), version)
        if stored is None:
            raise _no_such_version(name)
        return archive.unpack(*stored)

    def load(self, name: str, version: str) -> AnyModel:
        """Load a version, and check that it can score."""
        with archive.as_folder(self.files(name, version)) as folder:
            return archive.load_and_try(name, folder)

    def add(self, folder: Path, actor: str) -> VersionRecord:
        """Keep the model in this folder, in shadow. Adding one again changes nothing."""
        model, files = archive.read_folder(folder)
        card, packed = model.card, archive.pack(files)
        with self._changing(card.name) as (connection, _):
            if (stored := store.archive(connection, card.name, card.version)) is None:
                store.add(connection, _described(card, archive.digest(packed)), packed)
                _record(connection, card.name, card.version, "added", actor)
            elif not archive.same_model(archive.unpack(*stored), files):
                raise ConflictError(f"{card.name} {card.version} is already another model, and versions never change.")
        return self.version(card.name, card.version)

    def record_verdict(
        self, card: Identity, action: Action, actor: str, reason: str | None, verdict: Any, *, against: str | None
    ) -> None:
        """Log the gate's verdict. Unless the action is `refused`, this makes the version live.

        `against` is the live version that the gate compared it with. If another is live by now, it is refused.
        """
        with self._changing(card.name) as (connection, deployment):
            overtaken = deployment.live != against
            if overtaken:
                action, reason = "refused", "The live model changed while the gate ran."
            _record(connection, card.name, card.version, action, actor, reason, msgspec.to_builtins(verdict))
        if overtaken:
            raise ConflictError(f"{reason} Promote again, to be judged beside the new one.")

    def roll_back(self, name: str, actor: str, reason: str | None = None, version: str | None = None) -> str | None:
        """Withdraw the live version, which must be `version` if that is given.

        Return the version that is live afterwards, or None for the shipped model. A damaged version is passed over.
        """
        before = self.deployment(name)
        if before.live is None:
            raise ConflictError(f"The shipped {name} model is live, so there is nothing to roll back.")
        if version not in (None, before.live):
            raise ConflictError(f"The live {name} version is {before.live}, so nothing was rolled back.")
        withdrawn = {before.live: reason}
        for earlier in reversed(before.promoted[:-1]):
            try:
                self.load(name, earlier)
                break
            except ModelError as error:
                withdrawn[earlier] = _as_reason(f"Passed over in a rollback. {error}")
        with self._changing(name) as (connection, deployment):
            if deployment.promoted != before.promoted:
                raise ConflictError(f"Someone has just changed the live {name} model, so nothing was rolled back.")
            for withdrawn_version, why in withdrawn.items():
                _record(connection, name, withdrawn_version, "rolled-back", actor, why)
            return deployments_from(store.actions(connection))[name].live

    def with_local_ppv(self, models: Mapping[str, Model]) -> dict[str, Model]:
        """Return these models, each with the counts of how its alerts have turned out at this hospital."""
        if not models:
            return {}
        with self.database.reading() as connection:
            kept = [read_counts(connection, source) for source in NEWEST_FIRST]
        updated = dict(models)
        for name, model in models.items():
            key = version_key(name, model.card.version)
            if counts := tuple(by_version[key] for by_version in kept if key in by_version):
                updated[name] = replace(model, local_counts=counts)
        return updated

    def adopt_ppv(
        self, models: Mapping[str, Model], map_chunks: ChunkMapper, definition: Sepsis3Definition
    ) -> dict[str, AlertCounts]:
        """Replay these models over the hospital's past stays, and keep the counts as the source of their PPV."""

        def count(charts: Iterator[Chart]) -> dict[str, AlertCounts]:
            return count_alerts(models, map(_own_patient, charts), definition, "this hospital")

        counts = total_counts(map_chunks(count))
        if not any(model_counts.stays for model_counts in counts.values()):
            raise InputError("No finished stay in this source could be scored and labelled, so nothing was adopted.")
        by_version = {version_key(name, model.card.version): counts[name] for name, model in models.items()}
        with self.database.transaction() as connection:
            store.lock(connection)
            save_counts(connection, "replayed", read_counts(connection, "replayed") | by_version)
        return counts

    def forget_replayed_ppv(self) -> None:
        """Drop what `adopt_ppv` kept."""
        with self.database.transaction() as connection:
            save_counts(connection, "replayed", {})

    @contextmanager
    def _changing(self, name: str) -> Iterator[tuple[Connection, Deployment]]:
        """Lock the registry for one transaction, and yield the model's deployment as it is under that lock."""
        with self.database.transaction() as connection:
            store.lock(connection)
            yield connection, deployments_from(store.actions(connection))[name]


def checked_name(name: str) -> str:
    """Return the name, or raise an error if no model is called that."""
    if name not in NAMES:
        raise NotFoundError(f"There is no such model. Choose from {', '.join(NAMES)}.")
    return name


def checked_reason(reason: str | None) -> str | None:
    """Return the reason, or raise an error unless it is one line of text."""
    if reason is not None and not (reason.strip() and reason.isprintable() and len(reason) <= LONGEST_REASON):
        raise InputError(f"A reason is one line of text, of at most {LONGEST_REASON:,} characters.")
    return reason


def _as_reason(text: str) -> str:
    """Return any text, such as a library's error, in a form that `checked_reason` accepts."""
    return "".join(character if character.isprintable() else " " for character in text)[:LONGEST_REASON]


def _own_patient(chart: Chart) -> Chart:
    if chart.patient.origin != "site":
        raise InputError(f"This source holds {chart.patient.origin} patients, whose PPV is not this hospital's.")
    return chart


def _no_such_version(name: str) -> NotFoundError:
    return NotFoundError(f"The registry has no such version of {name}. `sepsis-cds models list` shows those it has.")


def _described(card: Identity, sha256: str) -> Version:
    settings = {name: msgspec.to_builtins(getattr(card, name)) for name in _SETTINGS if hasattr(card, name)}
    return Version(card.name, card.version, card.grade, card.data, card.data_digest, settings, card.seed, sha256)


def _record(
    connection: Connection,
    name: str,
    version: str,
    action: Action,
    actor: str,
    reason: str | None = None,
    verdict: Any = None,
) -> None:
    store.record(
        connection,
        time=time.time(),
        name=name,
        version=version,
        action=action,
        actor=actor,
        reason=checked_reason(reason),
        verdict=verdict,
    )
