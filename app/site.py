"""Builds a site's working parts from its settings: terminology, alert policy, models, database and sources."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import stamina

from app.alerts.limits import DEFAULT_LIMITS
from app.alerts.policy import LEVELS, Policy, Topic
from app.assessment.batch import AssessmentConfig
from app.chart.chart import Chart
from app.clinical.definitions import BundleRules, definition_named
from app.errors import ConfigurationError, StoreUnreachableError
from app.registry.archive import NAMES, as_folder
from app.registry.serving import ModelLoader
from app.settings import SQLITE_FILE, Settings
from app.sources.fhir.client.endpoint import Credentials, Endpoint, base_url
from app.sources.fhir.profiles import Profile, profile_named
from app.sources.fhir.search.parts import EXTRA_PARTS, PARTS
from app.sources.files import FileSource
from app.sources.formats import format_of
from app.sources.server import ServerSource
from app.sources.source import ChartSource, is_server
from app.terminology.lookup import Terminology
from app.unit_settings import UnitSettings

if TYPE_CHECKING:  # only the service needs these, and they are slow to import
    from app.delivery.ledger import Ledger
    from app.registry.registry import Registry
    from app.signing import SigningKey
    from app.store.database import Database

DATABASE_WAIT = 60  # seconds
OPTIONAL_PARTS = ("Encounter", "MedicationRequest", "Procedure", "ServiceRequest", "Specimen", *EXTRA_PARTS)


class Site:
    """One hospital's configuration, checked and ready to use. Slow parts are built on first use."""

    def __init__(self, settings: Settings, *, demo: bool = False) -> None:
        """Check the settings. A `demo` lets simulated models alert, and so refuses real patients."""
        self.settings = settings
        self.profile = profile_named(settings.fhir_profile)
        self._profiles = {
            str(base_url(url)).rstrip("/"): profile_named(name) for url, name in settings.fhir_profiles.items()
        }
        overlays = ["mimic", *settings.overlays] if settings.mimic_overlay else settings.overlays
        self.terminology = Terminology(overlays, settings.timezone)
        bundle = BundleRules(**self.terminology.bundle_limits)
        self.definition = replace(definition_named(settings.definition), bundle=bundle)
        self.policy = Policy(DEFAULT_LIMITS.changed(settings.alert_limits), demo, _topics(settings.topics))
        self._unit_policies: dict[str | None, Policy] = {
            name: _unit_policy(self.policy, name, unit) for name, unit in settings.units.items()
        }
        # By unit: the site's configuration, and the unit's own that was made from it.
        self._unit_configs: dict[str | None, tuple[AssessmentConfig, AssessmentConfig]] = {}
        self.fhir_base = base_url(settings.fhir_url) if settings.fhir_url else None
        if not set(settings.fhir_lacks) <= set(OPTIONAL_PARTS):
            raise ConfigurationError(f"fhir_lacks may name only {', '.join(OPTIONAL_PARTS)}.")
        self.parts = [kind for kind in PARTS if kind not in settings.fhir_lacks]

    @property
    def source(self) -> str:
        """Return the configured FHIR server's base URL, under which its patients are stored, or "" without one."""
        return str(self.fhir_base or "")

    @cached_property
    def database(self) -> "Database":
        """Return the database, opening it on first use."""
        from app.store.database import Database, database_url

        url = self.settings.database_url
        database = Database(database_url(url.get_secret_value() if url else None, self.settings.home))
        weakref.finalize(self, database.close)  # any command may open it, just by asking for the models
        return database

    def wait_for_database(self) -> None:
        """Wait up to a minute for the database, then load the models from it.

        The service and its workers may start before the database does, or while it restarts.
        """
        from sqlalchemy.exc import OperationalError

        from app.logs import log

        unavailable = (StoreUnreachableError, OperationalError)
        for attempt in stamina.retry_context(on=unavailable, attempts=None, timeout=DATABASE_WAIT, wait_max=2):
            if attempt.num == 2:
                log.warning("waiting for the database")
            with attempt:
                self.refresh_models()

    def ledger(self) -> "Ledger":
        """Return the record of alerts, with this site's channels and each unit's policy."""
        from app.delivery.channels import channels_in
        from app.delivery.ledger import Ledger

        return Ledger(self.database, channels_in(self.settings), self.policy_for, self.settings.is_silent)

    def charted_unit(self, chart: Chart, now: float) -> str | None:
        """Return the configured unit that the chart puts the patient in, for one whom the census has not placed."""
        current = (encounter for encounter in chart.encounters if encounter.start <= now < encounter.end)
        return next(filter(None, (self.settings.configured_unit(encounter.unit) for encounter in current)), None)

    def policy_for(self, unit: str | None) -> Policy:
        """Return the alert policy of a unit, or with None that of a patient in no unit."""
        return self._unit_policies.get(self.settings.configured_unit(unit), self.policy)

    def config_for(self, unit: str | None) -> AssessmentConfig:
        """Return the assessment configuration of a unit: the live models, at the unit's own thresholds."""
        config, thresholds = self.config, self.settings.unit(unit).thresholds
        if not thresholds:
            return config
        based_on, adjusted = self._unit_configs.get(unit, (None, config))
        if based_on is not config:
            models = {
                name: model.with_threshold(thresholds[name]) if name in thresholds else model
                for name, model in config.models.items()
            }
            adjusted = replace(config, models=models)
            self._unit_configs[unit] = config, adjusted
        return adjusted

    @property
    def has_database(self) -> bool:
        """Return True if a database exists, without opening it, which would create it."""
        url = self.settings.database_url.get_secret_value() if self.settings.database_url else ""
        if url and not url.startswith("sqlite"):
            return True
        file = Path(url.partition(":///")[2].partition("?")[0]) if url else self.settings.home / SQLITE_FILE
        return file.is_file()

    @cached_property
    def registry(self) -> "Registry":
        """Return the registry of trained model versions, which opens the database."""
        from app.registry.registry import Registry

        return Registry(self.database)

    @cached_property
    def _loader(self) -> ModelLoader:
        if unknown := self.settings.models.keys() - set(NAMES):
            raise ConfigurationError(f"The setting `models` names no known model: {', '.join(sorted(unknown))}.")
        return ModelLoader(self.settings.models)

    @cached_property
    def config(self) -> AssessmentConfig:
        """Return the definition and the models to assess with.

        Read it once for each assessment, since a promotion replaces it. Only the first use goes to the database.
        """
        return self._loader.with_current_models(
            AssessmentConfig(definition=self.definition, simulated_only=self.policy.demo),
            self.registry if self.has_database else None,
        )

    def refresh_models(self) -> AssessmentConfig:
        """Catch up with promotions and rollbacks. Assessments under way end with the models they began with."""
        self.config = self._loader.with_current_models(self.config, self.registry)
        return self.config

    @contextmanager
    def served_folder(self, name: str, instead: Path | None = None) -> Iterator[Path | None]:
        """Yield the folder of the model being served, pinned or promoted, or None for the shipped one."""
        pinned = instead or self.settings.models.get(name)
        if not pinned and self.has_database and (live := self.registry.deployment(name).live):
            with as_folder(self.registry.files(name, live)) as folder:
                yield folder
        else:
            yield pinned

    def endpoint(self, url: str, *, reads_a_group: bool = False) -> Endpoint:
        """Return a server's address, credentials and profile. Our credentials go only to `fhir_url`."""
        base, credentials = base_url(url), Credentials()
        if base == self.fhir_base:
            credentials = self._credentials_for(["Group"]) if reads_a_group else self._credentials
        return Endpoint(base, credentials, self.profile_for(str(base)))

    def profile_for(self, source: str) -> Profile:
        """Return the EHR profile set for this server, or else the site's default."""
        return self._profiles.get(source.rstrip("/"), self.profile)

    @cached_property
    def _credentials(self) -> Credentials:
        return self._credentials_for([])

    def _credentials_for(self, more_types: list[str]) -> Credentials:
        settings = self.settings
        if (settings.fhir_token or settings.fhir_client_id) and not settings.may_send_token_to(self.source):
            raise ConfigurationError(
                "fhir_url is plain HTTP, so anyone on the network could read our token. Use https, or if the network "
                "is private, list the server's origin in plain_http_origins."
            )
        if not settings.fhir_client_id:
            return Credentials(settings.fhir_token.get_secret_value() if settings.fhir_token else None)
        from app.sources.fhir.client.backend import BackendServices, scopes_to_try

        if not self.signing_keys:
            raise ConfigurationError("fhir_client_id needs a key pair. Run `sepsis-cds new-keypair`.")
        types = [*self.parts, *more_types, "Medication"]
        types += ["Location"] if settings.watched_locations else []
        types += ["List"] if settings.watched_lists else []
        if settings.fhir_scope:
            scopes = [settings.fhir_scope]
        else:
            scopes = scopes_to_try(types, self.profile_for(self.source), writes_risks=settings.write_risk_assessments)
        return BackendServices(
            self.source, settings.fhir_client_id, scopes, self.signing_keys[0], settings.auth_origins
        )

    @cached_property
    def signing_keys(self) -> list["SigningKey"]:
        """Return the keys for SMART Backend Services. The first one signs."""
        from app.signing import SigningKey

        return [SigningKey(file) for file in self.settings.signing_key_files]

    def open(self, source: str) -> ChartSource:
        """Return the source of charts that a SOURCE argument names: a server, a file or a folder."""
        if is_server(source):
            return ServerSource(self.endpoint(source), self.terminology, self.parts)
        if source_format := format_of(Path(source)):
            return source_format.open_source(Path(source), self.terminology)
        return FileSource(Path(source), self.terminology, outcomes=self.profile.outcomes)


def _topics(names: list[str] | None) -> frozenset[Topic]:
    """Return the topics that may interrupt anywhere in the site. Raises ConfigurationError for an unknown one."""
    if unknown := sorted(set(names or ()) - set(LEVELS)):
        raise ConfigurationError(f"topics names {unknown[0]!r}. Choose from {', '.join(LEVELS)}.")
    return frozenset(LEVELS if names is None else map(Topic, names))


def _unit_policy(site_policy: Policy, name: str, unit: UnitSettings) -> Policy:
    """Return the site's policy with a unit's own settings. Raises ConfigurationError for an unknown topic or model."""
    risk_models = [model for model in NAMES if model != "onset"]
    for setting, given, known in (("topics", unit.topics or (), LEVELS), ("thresholds", unit.thresholds, risk_models)):
        if unknown := sorted(set(given) - set(known)):
            raise ConfigurationError(f"units.{name}.{setting} names {unknown[0]!r}. Choose from {', '.join(known)}.")
    topics = site_policy.topics if unit.topics is None else frozenset(map(Topic, unit.topics))
    return replace(site_policy, limits=site_policy.limits.changed(unit.alert_limits), topics=topics)
