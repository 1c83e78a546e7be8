"""Settings: SEPSIS_CDS_* variables, over a TOML file, over the defaults. docs/configuration.md describes each."""

import json
import logging
import os
import re
import tomllib
from difflib import get_close_matches
from functools import cached_property
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, NoDecode, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError

from app.errors import ConfigurationError
from app.unit_settings import NO_UNIT_SETTINGS, Recipient, Recipients, UnitSettings, unit_key

SIGNING_KEY = "signing-key.pem"
SQLITE_FILE = "sepsis-cds.db"
PREFIX = "SEPSIS_CDS_"
# Kubernetes sets these in every pod of a namespace that has a Service called sepsis-cds, or sepsis-cds-anything.
_SET_BY_KUBERNETES = re.compile(r"(\w+_)?(service_host|service_port(_\w+)?|port(_\d+_(tcp|udp|sctp)(_\w+)?)?)")


def is_loopback(host: str | None) -> bool:
    """Return True for `localhost` or a loopback IP address."""
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


def _parse_list(value: Any) -> Any:
    """Parse a list from an environment variable, written as JSON or separated by commas."""
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith("["):
        return json.loads(value)
    return [item.strip() for item in value.split(",") if item.strip()]


def _unset_if_blank(value: Any) -> Any:
    """Return None for a blank variable, which must not pass for an empty list."""
    return None if isinstance(value, str) and not value.strip() else value


CommaSeparated = BeforeValidator(_parse_list)
Role = Literal["clinician", "admin", "monitoring"]
ROLES: tuple[Role, ...] = get_args(Role)
_ROLE = f"({'|'.join(ROLES)})"
KeyHash = Annotated[str, Field(pattern=rf"^sha256:[0-9a-f]{{64}}(:{_ROLE}(\+{_ROLE})*)?$")]


def _require_https(text: str) -> str:
    url = urlsplit(text)
    if not url.hostname or (url.scheme != "https" and not (url.scheme == "http" and is_loopback(url.hostname))):
        raise ValueError("it must be https or on loopback")
    return text


def _origin(text: str) -> str:
    """Return an origin as a browser writes it: in lower case, without a default port."""
    origin = text.strip().lower().removesuffix("/")
    if not re.fullmatch(r"https?://([a-z0-9.-]+|\[[0-9a-f:]+\])(:\d+)?", origin):
        raise ValueError("it must look like https://host.example.org, with no path or wildcard")
    return origin.removesuffix(":443" if origin.startswith("https") else ":80")


SecureUrl = Annotated[str, AfterValidator(_require_https)]
SecureOrigin = Annotated[str, AfterValidator(_origin), AfterValidator(_require_https)]
Origin = Annotated[str, AfterValidator(_origin)]


class CdsClient(BaseModel, extra="forbid", frozen=True):
    """An EHR that may call the hooks: its JWT issuer, its keys, and the FHIR servers that it may name."""

    issuer: str
    jwks_urls: list[SecureUrl] = Field(min_length=1)
    fhir_urls: list[str] = []


class Settings(BaseSettings):
    """Every setting of the service and the commands. Use `load_settings` to read them."""

    model_config = SettingsConfigDict(env_prefix=PREFIX, env_nested_delimiter="__", frozen=True)

    home: Path = Field(default_factory=lambda: Path.home() / ".sepsis-cds")
    api_keys: Annotated[list[KeyHash], NoDecode, CommaSeparated] = []
    public_url: SecureOrigin | None = None
    cds_clients: list[CdsClient] = []
    oidc_issuer: SecureUrl | None = None
    oidc_audience: str | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_scope: str = "openid profile"
    oidc_roles_claim: str = "roles"
    oidc_roles: dict[str, Role] = {role: role for role in ROLES}
    smart_client_id: str | None = None
    smart_client_secret: SecretStr | None = None
    smart_scope: str = "launch openid fhirUser patient/Patient.read"
    session_hours: float = Field(default=12, gt=0)
    auth_origins: Annotated[list[SecureOrigin], NoDecode, CommaSeparated] = []
    cors_origins: Annotated[list[Origin], NoDecode, CommaSeparated] = []
    frame_ancestors: Annotated[list[Origin], NoDecode, CommaSeparated] = []

    fhir_url: str | None = None
    fhir_token: SecretStr | None = None
    fhir_client_id: str | None = None
    fhir_scope: str | None = None
    signing_keys: Annotated[list[Path], NoDecode, CommaSeparated] = []
    fhir_origins: Annotated[list[str], NoDecode, CommaSeparated] = []
    plain_http_origins: Annotated[list[Origin], NoDecode, CommaSeparated] = []
    fhir_profile: str = "hapi"
    fhir_profiles: dict[str, str] = {}
    fhir_timeout: float = Field(default=10, gt=0)
    fhir_lacks: Annotated[list[str], NoDecode, CommaSeparated] = []
    overlays: Annotated[list[str], NoDecode, CommaSeparated] = []
    mimic_overlay: bool = True
    timezone: ZoneInfo | None = None
    definition: str = "default"
    models: dict[str, Path] = {}
    alert_limits: dict[str, float] = {}
    topics: Annotated[list[str] | None, NoDecode, CommaSeparated, BeforeValidator(_unset_if_blank)] = None

    database_url: SecretStr | None = None
    retention_days: float | None = Field(default=None, gt=0)

    census_locations: Annotated[list[str], NoDecode, CommaSeparated] = []
    census_list: str | None = None
    census_hold_hours: float = Field(default=12, ge=0)
    poll_seconds: float = Field(default=60, gt=0)
    reread_minutes: float = Field(default=30, ge=0)
    stale_seconds: float = Field(default=300, gt=0)
    vitals_due_hours: float = Field(default=4, gt=0)
    roster_stale_hours: float = Field(default=12, gt=0)
    fhir_requests_per_second: float = Field(default=50, gt=0)

    silent: bool = False
    units: dict[str, UnitSettings] = {}
    recipients: Recipients = []
    operations_recipients: Recipients = []
    page_patient_details: bool = False

    write_risk_assessments: bool = False
    webhook_url: SecureUrl | None = None
    webhook_secret: SecretStr | None = None

    hook_deadline_seconds: float = Field(default=5, gt=0)
    polled_hook_deadline_seconds: float = Field(default=0.5, gt=0)
    max_body_bytes: int = Field(default=2**30, gt=0)
    max_requests_per_second: float = Field(default=500, gt=0)

    @property
    def stale_after(self) -> float:
        """Return the seconds after which the census, or a chart in no unit, is too old to trust."""
        return self.stale_after_in(None)

    def stale_after_in(self, unit: str | None) -> float:
        """Return the seconds after which a chart in this unit is too old to trust."""
        return max(self.unit(unit).stale_seconds or self.stale_seconds, 2 * self.poll_seconds)

    def configured_unit(self, name: str | None) -> str | None:
        """Return the NAME of the `[units.NAME]` that matches a unit's name, ignoring case and punctuation."""
        return self._unit_names.get(unit_key(name)) if name else None

    @cached_property
    def _unit_names(self) -> dict[str, str]:
        return {unit_key(name): name for name in self.units}

    def unit(self, name: str | None) -> UnitSettings:
        """Return a unit's own settings, which are empty if it has none."""
        return self.units[known] if (known := self.configured_unit(name)) else NO_UNIT_SETTINGS

    def is_silent(self, unit: str | None) -> bool:
        """Return True if alerts are withheld for a unit's patients, or with None for a patient in no unit."""
        own = self.unit(unit).silent
        return self.silent if own is None else own

    def recipients_of(self, unit: str | None) -> list[Recipient]:
        """Return who is paged about a unit's patients."""
        own = self.unit(unit).recipients
        return self.recipients if own is None else own

    @property
    def every_recipient(self) -> list[Recipient]:
        """Return everyone who may be paged about anything."""
        of_units = [recipient for unit in self.units.values() for recipient in unit.recipients or ()]
        return [*of_units, *self.recipients, *self.operations_recipients]

    @property
    def watched_locations(self) -> list[str]:
        """Return the ids of the Locations whose patients are the census."""
        of_units = [location for unit in self.units.values() for location in unit.census_locations]
        return list(dict.fromkeys([*self.census_locations, *of_units]))

    @property
    def watched_lists(self) -> dict[str, str | None]:
        """Return the Lists whose patients are the census, each with the unit that names it, if one does."""
        lists: dict[str, str | None] = {self.census_list: None} if self.census_list else {}
        return lists | {unit.census_list: name for name, unit in self.units.items() if unit.census_list}

    @property
    def signing_key_files(self) -> list[Path]:
        """Return the private key files. The first one signs, and all are published."""
        default = self.home / SIGNING_KEY
        return self.signing_keys or ([default] if default.is_file() else [])

    def may_send_token_to(self, url: str) -> bool:
        """Return True if the URL is https, on loopback, or at an origin listed in `plain_http_origins`."""
        parts = urlsplit(url.strip())
        origin = f"{parts.scheme}://{parts.netloc}".lower().removesuffix(":80")
        return parts.scheme == "https" or is_loopback(parts.hostname) or origin in self.plain_http_origins

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if (self.watched_locations or self.watched_lists or self.write_risk_assessments) and not self.fhir_url:
            raise ValueError("a census and write_risk_assessments need fhir_url")
        if self.watched_locations and self.watched_lists:
            raise ValueError("set census_locations or census_list, not both")
        if len(set(map(unit_key, self.units))) < len(self.units):
            raise ValueError("two units have spellings of one name")
        if self.every_recipient and not self.public_url:
            raise ValueError("recipients need public_url, for the link in a page")
        if self.webhook_url and len(self.webhook_secret or "") < 16:
            raise ValueError("webhook_url needs a webhook_secret of at least 16 characters")
        if self.fhir_client_id and (self.fhir_token or not self.fhir_url):
            raise ValueError("fhir_client_id needs fhir_url, and takes the place of fhir_token")
        return self

    @model_validator(mode="after")
    def _check_authentication(self) -> Self:
        if (self.cds_clients or self.oidc_client_id or self.smart_client_id) and not self.public_url:
            raise ValueError("cds_clients, oidc_client_id and smart_client_id need public_url")
        if bool(self.oidc_issuer) != bool(self.oidc_audience or self.oidc_client_id):
            raise ValueError("oidc_issuer goes with oidc_audience, for REST, or oidc_client_id, for the pages")
        clients = self.cds_clients
        if len({client.issuer for client in clients}) < len(clients):
            raise ValueError("two cds_clients have one issuer")
        if len(clients) > 1 and not all(client.fhir_urls for client in clients):
            raise ValueError("each of several cds_clients needs fhir_urls, or it could ask for another's patients")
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
        """Give environment variables priority over the settings file."""
        return env_settings, init_settings


def load_settings(file: Path | None = None) -> Settings:
    """Load the file given, or SEPSIS_CDS_CONFIG, or settings.toml in the home folder, and the variables over it."""
    _refuse_unknown_variables()
    try:
        file = file.expanduser() if file else _default_file()
        return _with_home_located(Settings(**_read_file(file)) if file else Settings(), file)
    except ValidationError as error:
        # Pydantic's own text quotes the value, which may be a token.
        faults = "; ".join(_describe_fault(fault["loc"], fault["msg"]) for fault in error.errors())
        raise ConfigurationError(f"A setting is wrong. {faults}. See docs/configuration.md.") from None
    except SettingsError as error:
        raise ConfigurationError(f"A setting is wrong: {error}.") from None


def _default_file() -> Path | None:
    if named := os.environ.get("SEPSIS_CDS_CONFIG"):
        return Path(named).expanduser()
    usual = _home_in_use(Settings().home, Path()) / "settings.toml"
    return usual if usual.is_file() else None


def _describe_fault(location: tuple[int | str, ...], message: str) -> str:
    """Return a validation error under its setting's name. One about a combination of settings has no name."""
    return f"{'.'.join(map(str, location))}: {message}" if location else message


def _refuse_unknown_variables() -> None:
    """Raise for a SEPSIS_CDS_ variable that names no setting, since a misspelt one would be silently ignored."""
    known = [*Settings.model_fields, "config"]
    for variable in sorted(name for name in os.environ if name.upper().startswith(PREFIX)):
        name = variable[len(PREFIX) :].lower().partition("__")[0]
        if name not in known and not _SET_BY_KUBERNETES.fullmatch(name):
            likely = get_close_matches(name, known, n=1)
            advice = f"Did you mean {PREFIX}{likely[0].upper()}?" if likely else "See docs/configuration.md."
            raise ConfigurationError(f"The variable {variable} names no setting. {advice}")


def _with_home_located(settings: Settings, file: Path | None) -> Settings:
    """Return the settings with `home` as an absolute path."""
    from_variable = any(name.upper() == f"{PREFIX}HOME" for name in os.environ)
    beside = file.parent if file and not from_variable else Path()
    home, intended = _home_in_use(settings.home, beside), (beside / settings.home.expanduser()).absolute()
    if home.resolve() != intended.resolve():
        logging.getLogger(__name__).warning(
            "`home` means %s, but the data is in %s, which is used for now. Stop the service and move it.",
            intended,
            home,
        )
    return settings.model_copy(update={"home": home})


def _home_in_use(written: Path, beside: Path) -> Path:
    """Return the folder that `home` names, unless release 0.1.0, which took it literally, has stored data elsewhere."""
    holds_data = any((written / name).is_file() for name in (SQLITE_FILE, SIGNING_KEY))
    return (written if holds_data else beside / written.expanduser()).absolute()


def _read_file(file: Path) -> dict[str, Any]:
    """Return the settings in a TOML file, with each path made relative to that file."""
    try:
        values = tomllib.loads(file.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise ConfigurationError(f"Cannot read the settings file {file}: {error}") from None
    for name in ("overlays", "signing_keys"):
        if isinstance(paths := values.get(name), list):
            values[name] = [str(_path_beside(file, path)) for path in paths]
    if "fhir_profile" in values:
        values["fhir_profile"] = _profile_beside(file, values["fhir_profile"])
    if isinstance(profiles := values.get("fhir_profiles"), dict):
        values["fhir_profiles"] = {url: _profile_beside(file, profile) for url, profile in profiles.items()}
    if isinstance(models := values.get("models"), dict):
        values["models"] = {name: _path_beside(file, folder) for name, folder in models.items()}
    return values


def _path_beside(file: Path, path: object) -> Path:
    return file.parent / Path(str(path)).expanduser()


def _profile_beside(file: Path, profile: object) -> object:
    return str(_path_beside(file, profile)) if isinstance(profile, str) and profile.endswith(".toml") else profile
