"""How one make of EHR differs from the standard."""

from dataclasses import dataclass

from app.errors import ConfigurationError


@dataclass(frozen=True)
class Profile:
    name: str


def profile_named(name: str = "hapi") -> Profile:
    if name != "hapi":
        raise ConfigurationError(f"There is no EHR profile named {name!r}.")
    return Profile(name)
