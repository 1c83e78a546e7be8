"""The one card that a patient gets, if any."""

from uuid import uuid4

from msgspec.structs import replace

from app.alerts.lifecycle import NO_ALERTS
from app.alerts.live import decide, is_answered
from app.alerts.policy import DEFAULT_POLICY, Policy, Topic
from app.alerts.state import OVERRIDE_REASONS, AlertState
from app.assessment.assessment import Assessment
from app.cards.detail import detail
from app.cards.orders import in_site_terms, suggestions
from app.cards.summary import summary
from app.sources.fhir.profiles import Profile
from cds_hooks import Card, Coding, Source

_REASONS = [
    Coding(system="urn:sepsis-cds:override", code=code, display=text) for code, text in OVERRIDE_REASONS.items()
]


def card_for(
    assessment: Assessment, state: AlertState = NO_ALERTS, policy: Policy = DEFAULT_POLICY, *, linked: bool = False
) -> Card | None:
    """Return the patient's card. One that is `linked` to the patient's page leaves the small print to it.

    A warning that someone has dealt with is shown as `info`. Shock stays critical.
    """
    message = decide(assessment, state, policy)
    if message is None:
        return None
    indicator, text = message.indicator, detail(assessment, message, linked=linked)
    if state.active and is_answered(assessment, message, state, policy):
        indicator = "critical" if indicator == "critical" else "info"
        text += f"\n\n*This alert was {state.active.status}. It is raised again if the patient gets worse.*"
    drafts = suggestions(assessment, message)
    return Card(
        uuid=str(uuid4()),
        summary=summary(assessment, message),
        indicator=indicator,
        detail=text,
        source=_source(message.topic, policy),
        suggestions=drafts,
        selection_behavior="any" if drafts else None,
        override_reasons=_REASONS if message.needs else [],
    )


def shaped_for(profile: Profile, card: Card) -> Card:
    """Return the card with this EHR's order codes. The rest of it keeps to the strictest rules we know, Epic's."""
    return replace(card, suggestions=[in_site_terms(draft, profile.orders) for draft in card.suggestions])


def failure_card() -> Card:
    """Return the card for when assessing crashed. An EHR shows nothing for an error, and nothing reads as "fine"."""
    return Card(
        uuid=str(uuid4()),
        summary="Sepsis cannot be assessed: the service failed. Use your clinical judgement",
        indicator="warning",
        detail="This says nothing about the patient. The failure is in the service's log.",
        source=_source(Topic.CANNOT_ASSESS),
    )


def _source(topic: Topic, policy: Policy = DEFAULT_POLICY) -> Source:
    label = "sepsis-cds demo (simulated patient)" if policy.demo else "sepsis-cds"
    return Source(label=label, topic=Coding(system="urn:sepsis-cds:topic", code=topic.value))
