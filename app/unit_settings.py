"""The settings of one unit, `[units.NAME]`, and of the people who are paged. docs/units.md describes each."""

import re
from functools import lru_cache
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field, SecretStr


class Recipient(BaseModel, extra="forbid", frozen=True):
    """Someone to page about an alert that has been unanswered for `after_minutes`."""

    name: str = Field(min_length=1, max_length=100)
    url: SecretStr  # an Apprise URL, which may hold a password
    after_minutes: float = Field(default=0, ge=0, allow_inf_nan=False)
    min_level: int = Field(default=1, ge=1, le=5)


def _require_distinct_names(recipients: list[Recipient]) -> list[Recipient]:
    if len({recipient.name for recipient in recipients}) < len(recipients):
        raise ValueError("two recipients have one name")
    return recipients


Recipients = Annotated[list[Recipient], AfterValidator(_require_distinct_names)]


class UnitSettings(BaseModel, extra="forbid", frozen=True):
    """One unit's own settings. Whatever it leaves unset is taken from the site's."""

    census_locations: list[str] = []
    census_list: str | None = None
    silent: bool | None = None
    topics: list[str] | None = None
    alert_limits: dict[str, float] = {}
    thresholds: dict[str, Annotated[float, Field(gt=0, lt=1)]] = {}  # by model
    stale_seconds: float | None = Field(default=None, gt=0)
    vitals_due_hours: float | None = Field(default=None, gt=0)
    recipients: Recipients | None = None


NO_UNIT_SETTINGS = UnitSettings()


@lru_cache(maxsize=1024)
def unit_key(name: str | None) -> str:
    """Return what all spellings of a unit's name share: `Neuro ICU`, `neuro-icu` and `NEURO_ICU` are one unit."""
    return re.sub(r"[\W_]+", "", (name or "").casefold()) or (name or "")
