"""The other settings that a replay tries, from choices.toml."""

import json
import tomllib
from dataclasses import replace
from pathlib import Path

import msgspec

from app.alerts.policy import Policy, Topic


class Choice(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A change to the settings, with a name."""

    name: str
    topics: list[Topic] | None = None
    alert_limits: dict[str, float] = {}

    def applied_to(self, policy: Policy) -> Policy:
        """Return the policy as it would be with this change."""
        topics = policy.topics if self.topics is None else frozenset(self.topics)
        return replace(policy, limits=policy.limits.changed(self.alert_limits), topics=topics)

    @property
    def settings(self) -> str:
        """Return the lines of the settings file that make this change."""
        lines = [] if self.topics is None else [f"topics = {json.dumps(self.topics)}"]
        return "\n".join(lines + [f"alert_limits.{name} = {value:g}" for name, value in self.alert_limits.items()])


UNCHANGED = Choice("Your settings")
_OTHERS = tomllib.loads(Path(__file__).with_name("choices.toml").read_text("utf-8"))["choice"]
CHOICES = [UNCHANGED, *msgspec.convert(_OTHERS, list[Choice])]
