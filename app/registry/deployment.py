"""Works out from the registry's log which version of a model is live, and which is in shadow."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from app.registry.archive import NAMES


@dataclass
class Deployment:
    """The versions of one model that have been added and promoted."""

    added: list[str] = field(default_factory=list)  # oldest first
    promoted: list[str] = field(default_factory=list)  # oldest first, without those that were rolled back

    @property
    def live(self) -> str | None:
        """Return the live version, or None if the shipped model is live."""
        return self.promoted[-1] if self.promoted else None

    @property
    def shadow(self) -> str | None:
        """Return the newest version that is not promoted."""
        return next((version for version in reversed(self.added) if version not in self.promoted), None)

    def stage(self, version: str) -> str:
        """Return whether a version is live, superseded, in shadow or idle."""
        if version in self.promoted:
            return "live" if version == self.live else "superseded"
        return "shadow" if version == self.shadow else "idle"


def deployments_from(log: Iterable[Iterable[str]]) -> dict[str, Deployment]:
    """Return each model's deployment, given the log as (model, version, action), oldest first."""
    deployments = {name: Deployment() for name in NAMES}
    for name, version, action in log:
        deployment = deployments.get(name, Deployment())  # a newer release may know more models
        if action == "added":
            deployment.added.append(version)
        elif action in ("promoted", "overridden"):
            deployment.promoted.append(version)
        elif action == "rolled-back":
            deployment.promoted.pop()
    return deployments
