"""Settings: SEPSIS_CDS_* variables, over a TOML file, over the defaults. docs/configuration.md describes each."""

import json
import os
import tomllib
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, NoDecode, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError

from app.errors import ConfigurationError


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


def _items(value: Any) -> Any:
    """A variable holds a list as JSON, or separated by commas."""
    if not isinstance(value, str):
        return value
    return (
        json.loads(value) if value.lstrip().startswith("[") else [it.strip() for it in value.split(",") if it.strip()]
    )


Listed = BeforeValidator(_items)
KeyHash = Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SEPSIS_CDS_", env_nested_delimiter="__", frozen=True)

    home: Path = Field(default_factory=lambda: Path.home() / ".sepsis-cds")
    api_keys: Annotated[list[KeyHash], NoDecode, Listed] = []
    fhir_url: str | None = None
    fhir_token: SecretStr | None = None
    fhir_origins: Annotated[list[str], NoDecode, Listed] = []
    fhir_profile: str = "hapi"
    fhir_profiles: dict[str, str] = {}
    fhir_timeout: float = Field(default=10, gt=0)
    fhir_lacks: Annotated[list[str], NoDecode, Listed] = []
    overlays: Annotated[list[str], NoDecode, Listed] = []
    mimic_overlay: bool = True
    definition: str = "default"
    models: dict[str, Path] = {}

    database_url: SecretStr | None = None
    retention_days: float | None = Field(default=None, gt=0)

    census_locations: Annotated[list[str], NoDecode, Listed] = []
    census_list: str | None = None
    poll_seconds: float = Field(default=60, gt=0)
    reread_minutes: float = Field(default=30, ge=0)
    stale_seconds: float = Field(default=300, gt=0)
    roster_stale_hours: float = Field(default=12, gt=0)
    fhir_requests_per_second: float = Field(default=50, gt=0)

    write_risk_assessments: bool = False
    webhook_url: str | None = None
    webhook_secret: SecretStr | None = None

    max_body_bytes: int = Field(default=128 * 2**20, gt=0)

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if (self.census_locations or self.census_list or self.write_risk_assessments) and not self.fhir_url:
            raise ValueError("a census and write_risk_assessments need fhir_url")
        if self.census_locations and self.census_list:
            raise ValueError("set census_locations or census_list, not both")
        if self.webhook_url:
            url = urlsplit(self.webhook_url)
            if url.scheme != "https" and not (url.scheme == "http" and is_loopback(url.hostname)):
                raise ValueError("webhook_url carries patient data, so it must be https or on loopback")
            if not self.webhook_secret or len(self.webhook_secret.get_secret_value()) < 16:
                raise ValueError("webhook_url needs a webhook_secret of at least 16 characters")
        return self

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        *_: Any,
        **__: Any,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings


def load_settings(file: Path | None = None) -> Settings:
    """From the file given, or SEPSIS_CDS_CONFIG, or settings.toml in the home folder if it is there."""
    try:
        if file is None and (named := os.environ.get("SEPSIS_CDS_CONFIG")):
            file = Path(named)
        elif file is None and (usual := Settings().home / "settings.toml").is_file():
            file = usual
        return Settings(**_read(file)) if file else Settings()
    except ValidationError as error:
        # Pydantic's own text quotes the value, which may be a token.
        faults = "; ".join(f"{'.'.join(map(str, it['loc'])) or 'together'}: {it['msg']}" for it in error.errors())
        raise ConfigurationError(f"A setting is wrong. {faults}. See docs/configuration.md.") from None
    except SettingsError as error:
        raise ConfigurationError(f"A setting is wrong: {error}.") from None


def _read(file: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(file.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise ConfigurationError(f"Cannot read the settings file {file}: {error}") from None
    # A path in the file is relative to the file.
    if isinstance(overlays := values.get("overlays"), list):
        values["overlays"] = [str(file.parent / str(it)) for it in overlays]
    if isinstance(models := values.get("models"), dict):
        values["models"] = {name: file.parent / str(it) for name, it in models.items()}
    return values
