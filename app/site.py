"""What the settings come to: this site's terminology, its method of assessment and its sources."""

from functools import cached_property
from typing import TYPE_CHECKING

from app.assessment.batch import Method
from app.clinical.definitions import definition_named
from app.errors import ConfigurationError
from app.predictors.storage import METHODS, ONSET, SHIPPED, load_models, load_onset
from app.settings import Settings
from app.sources.fhir.client import base_url
from app.sources.fhir.fetch import PARTS
from app.sources.source import Source, open_source
from app.terminology.lookup import Terminology

if TYPE_CHECKING:  # only the service needs these, and they are slow to import
    from app.alerts.ledger import Ledger
    from app.store.database import Database

OPTIONAL_PARTS = ("Encounter", "MedicationRequest", "Procedure", "ServiceRequest", "Specimen")


class Site:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.terminology = Terminology(["mimic"] * settings.mimic_overlay + settings.overlays)
        self.definition = definition_named(settings.definition)
        self.fhir_base = base_url(settings.fhir_url) if settings.fhir_url else None
        if not set(settings.fhir_lacks) <= set(OPTIONAL_PARTS):
            raise ConfigurationError(f"fhir_lacks may name only {', '.join(OPTIONAL_PARTS)}.")
        self.parts = [kind for kind in PARTS if kind not in settings.fhir_lacks]

    @property
    def source(self) -> str:
        """The name that our own server's patients are stored under."""
        return str(self.fhir_base or "")

    @cached_property
    def database(self) -> "Database":
        from app.store.database import Database, database_url

        url = self.settings.database_url
        return Database(database_url(url.get_secret_value() if url else None, self.settings.home))

    def ledger(self, *, demo: bool = False) -> "Ledger":
        from app.alerts.ledger import Ledger
        from app.alerts.messages import Channel

        webhook = (Channel("webhook"),) if self.settings.webhook_url else ()
        fhir = (Channel("fhir", self.source),) if self.settings.write_risk_assessments else ()
        return Ledger(self.database, webhook + fhir, demo=demo)

    @cached_property
    def method(self) -> Method:
        folders = self.settings.models
        if unknown := folders.keys() - {*METHODS, ONSET}:
            raise ConfigurationError(f"The setting `models` names no known model: {', '.join(sorted(unknown))}.")
        onset = load_onset(folders.get(ONSET)) if (SHIPPED / ONSET / "model.json").exists() else None
        return Method(load_models(folders), self.definition, onset=onset)

    def token_for(self, url: str) -> str | None:
        """Our own token goes to our own server and no other."""
        token = self.settings.fhir_token
        ours = token and url.lower().startswith(("http://", "https://")) and base_url(url) == self.fhir_base
        return token.get_secret_value() if token and ours else None

    def open(self, source: str) -> Source:
        return open_source(source, self.terminology, self.token_for(source), self.parts)
