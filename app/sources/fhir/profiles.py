"""EHR vendor profiles: how to search each vendor's server, and how to code orders for it.

Reading what comes back needs no profile.
"""

import tomllib
from collections.abc import Iterable
from functools import cache, reduce
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from app.errors import ConfigurationError
from app.terminology.catalog import MEASUREMENTS

SHIPPED = Path(__file__).parent / "data"
VENDORS = ("hapi", "epic", "oracle")

Group = Literal["bedside", "results", "chronic", "devices", "unlisted"]
DatedType = Literal[
    "Observation",
    "MedicationAdministration",
    "MedicationRequest",
    "Procedure",
    "Specimen",
    "DiagnosticReport",
    "MedicationDispense",
    "MedicationStatement",
]
OptionalType = Literal[
    "Specimen", "Medication", "DiagnosticReport", "MedicationDispense", "MedicationStatement", "Condition"
]


class _Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True, eq=False):
    """A table of a profile's TOML file."""


class Selection(_Table, frozen=True):
    """One search for Observations. An empty one asks for all of them."""

    category: str | None = None
    codes: bool = False
    dated: bool = True
    excluded: frozenset[str] = msgspec.field(default=frozenset(), name="but")  # concepts whose codes are left out

    def __post_init__(self) -> None:
        if unknown := self.excluded - {*MEASUREMENTS, "panel"}:
            raise ValueError(f"unknown concepts: {', '.join(sorted(unknown))}")


class WarningRules(_Table, frozen=True):
    """How to judge the warnings that come inside a successful response."""

    withheld: frozenset[str] = frozenset()
    restricted: frozenset[str] = frozenset()
    harmless: frozenset[str] = frozenset()
    unneeded: frozenset[str] = frozenset()

    def overruled_by(self, other: "WarningRules") -> "WarningRules":
        """Merge two sets of rules. Where they conflict, `other` wins."""
        return WarningRules(
            withheld=self.withheld | other.withheld,
            restricted=self.restricted | other.restricted,
            harmless=(self.harmless | other.harmless) - other.withheld - other.restricted,
            unneeded=(self.unneeded | other.unneeded) - other.withheld,
        )


class Orders(_Table, frozen=True):
    """The site's own codes for the orders that cards suggest."""

    system: str | None = None
    codes: dict[Literal["lactate", "cultures"], str] = {}
    category: dict[Literal["system", "code"], str] = {}

    def __post_init__(self) -> None:
        if self.codes and not self.system:
            raise ValueError("codes need a system")


class Profile(_Table, frozen=True):
    """What one EHR vendor's FHIR server supports. data/hapi.toml explains each key."""

    name: str
    fingerprints: tuple[str, ...] = ()  # parts of the vendor's system URLs
    fall_back_to: tuple[str, ...] = ()
    batch: bool = False
    post: bool = False
    bare_loinc: bool = False
    unused_systems: tuple[str, ...] = ()
    includes: bool = False
    page_size: Annotated[int, msgspec.Meta(ge=0)] = 0
    offset: bool = False
    search_patient: bool = False
    lacks: frozenset[OptionalType] = frozenset()
    export_lacks: frozenset[str] = frozenset()
    dates: dict[DatedType, str] = {}
    by_day: frozenset[DatedType] = frozenset()
    closed_ranges: bool = False
    observations: dict[Group, tuple[Selection, ...]] = {}
    poll_devices: bool = True
    overlooked: frozenset[Group] = frozenset()
    outcomes: WarningRules = WarningRules()
    orders: Orders = Orders()

    @property
    def with_fallbacks(self) -> list["Profile"]:
        """Return this profile, then the profiles whose searches are tried when the server refuses its own."""
        return [self, *map(_shipped, self.fall_back_to)]


def profile_named(name: str = "hapi") -> Profile:
    """Return a shipped profile by its name, or a site's own by its path."""
    if name.strip().lower() in VENDORS:
        return _shipped(name.strip().lower())
    if not Path(name).is_file():
        raise ConfigurationError(f"There is no EHR profile {name!r}. Choose {', '.join(VENDORS)}, or a file's path.")
    return _read(Path(name))


def vendor_of(systems: Iterable[str | None]) -> Profile | None:
    """Return the profile of the vendor whose fingerprint is in one of these code or identifier systems."""
    known = set(filter(None, systems))
    for profile in map(_shipped, VENDORS):
        if any(fingerprint in system for fingerprint in profile.fingerprints for system in known):
            return profile
    return None


@cache
def known_outcomes() -> WarningRules:
    """Return the rules of every vendor together, since a Bundle may come from any."""
    return reduce(WarningRules.overruled_by, (_own_outcomes(_shipped_file(name)) for name in VENDORS))


def _own_outcomes(path: Path) -> WarningRules:
    """Read the `[outcomes]` table of one file, without those of the profile that it extends."""
    lists = tomllib.loads(path.read_text("utf-8-sig")).get("outcomes", {})
    if isinstance(lists, dict):  # a code may be typed without its quotes
        lists = {key: list(map(str, codes)) if isinstance(codes, list) else codes for key, codes in lists.items()}
    return msgspec.convert(lists, WarningRules)


@cache
def _shipped(name: str) -> Profile:
    return _read(_shipped_file(name))


def _shipped_file(name: object) -> Path:
    path = SHIPPED / f"{str(name).strip().lower()}.toml"
    if not path.is_file():
        raise ValueError(f"no profile is named {name!r}")
    return path


def _read(path: Path) -> Profile:
    try:
        profile = msgspec.convert(_table(path) | {"name": path.stem, "outcomes": {}}, Profile, strict=False)
        profile = msgspec.structs.replace(profile, outcomes=known_outcomes().overruled_by(_own_outcomes(path)))
        for name in profile.fall_back_to:
            _shipped_file(name)
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise ConfigurationError(f"Cannot read the EHR profile {path}: {error}. See docs/ehr/hapi.md.") from None
    return profile


def _table(path: Path) -> dict[str, Any]:
    """Read a profile's TOML, merged table by table over the profile that it extends."""
    own = tomllib.loads(path.read_text("utf-8-sig"))
    if "signs" in own:  # the key's earlier name, which a site's profile may still use
        own["fingerprints"] = own.pop("signs")
    base = _table(_shipped_file(own.pop("extends"))) if "extends" in own else {}
    tables = (key for key, value in own.items() if isinstance(value, dict) and isinstance(base.get(key), dict))
    return base | own | {key: base[key] | own[key] for key in tables}
