"""How often clinicians override an alert, and why."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec import Struct

from app.alerts.state import OVERRIDE_REASONS
from app.monitoring.figures import Share, share_of
from app.store.monitoring import RaisedAlert

OTHER, NONE_GIVEN = "other", "none-given"  # an EHR's own code is free text, and so is never repeated


class OverrideCounts(Struct, frozen=True):
    """One topic's overrides, counted in alerts. A patient may have several."""

    alerts: int
    overridden: int
    reasons: dict[str, int]  # those that were given, the commonest first


class Overrides(Struct, frozen=True):
    """What became of one topic's alerts."""

    topic: str
    overridden: Share  # of the alerts raised
    reasons: dict[str, Share]  # of those overridden
    counts: OverrideCounts | None = None  # None where `overridden` is withheld, for too small a group


def overrides(alerts: Iterable[RaisedAlert]) -> list[Overrides]:
    """Return the overrides of each topic that has had an alert."""
    by_topic: dict[str, list[tuple[int, str | None]]] = defaultdict(list)
    for alert in alerts:
        by_topic[alert.topic].append((alert.patient, _reason(alert)))
    return [_of_topic(topic, raised) for topic, raised in sorted(by_topic.items())]


def _of_topic(topic: str, raised: list[tuple[int, str | None]]) -> Overrides:
    overridden = share_of([(patient, reason is not None) for patient, reason in raised])
    reasons = {
        code: share_of([(patient, reason == code) for patient, reason in raised if reason])
        for code in (*OVERRIDE_REASONS, OTHER, NONE_GIVEN)
    }
    given = Counter(reason for _, reason in raised if reason)
    counts = OverrideCounts(len(raised), given.total(), dict(given.most_common()))
    return Overrides(topic, overridden, reasons, counts if overridden.share else None)


def _reason(alert: RaisedAlert) -> str | None:
    """Return why it was overridden, or None. Feedback counts even where it changed nothing: "not my patient"."""
    code = (alert.reason or "") if alert.status == "overridden" else alert.feedback_reason
    if code is None or code in OVERRIDE_REASONS:
        return code
    return OTHER if code else NONE_GIVEN
