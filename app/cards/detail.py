"""A card's body, in Markdown, to be read in ten seconds: what to do, why, and where the patient stands."""

from collections.abc import Iterator
from datetime import timedelta

from app.alerts.needs import TESTS, Need
from app.alerts.policy import Message, Topic
from app.assessment.assessment import Assessment, Event, Infection
from app.cards.next_steps import settled_steps, tasks
from app.cards.phrases import ago, amount, capital, hours_since, listed
from app.cards.predictions import onset_sentence, risk_lines
from app.cards.reasons import childs_laboratory_values, circulation, failing_organs, infection_signs, named_infection
from app.clinical.bundle import EARLY_DOSES

_BASES = {
    "indication": "for a named infection",
    "diagnosis": "a recorded diagnosis",
    "clinician": "confirmed by a clinician",
}

NEW_INFECTION_AFTER = timedelta(days=3)  # from one that was treated; any sooner, it is the same one


def detail(assessment: Assessment, message: Message, *, linked: bool) -> str:
    """Return the body. With no link to the patient's page, it gives more of the organs' values."""
    if message.topic == Topic.COMFORT_CARE:
        state = assessment.state.replace("-", " ")
        return f"A comfort-only order or override is in force, so this patient raises no alert. State: {state}."
    untreated = Need.UNTREATED in message.needs  # there the organs are the reason
    organs = failing_organs(assessment, explained=3 if untreated or not linked else 1)
    lines = [
        *_to_do(assessment, message),
        *_doubts(assessment),
        *_why(assessment, message),
        *([f"{organs}."] if organs else []),
        *_bundle(assessment, message),
        *risk_lines(assessment, message),
        *_infection(assessment, message),
    ]
    return "\n\n".join(lines) or "This says nothing about the patient's condition now."


def event_time(event: Event, assessment: Assessment) -> str:
    """Return how long ago it happened, and how long ago the chart showed it if that differs."""
    onset, knowable = (ago(hours_since(moment, assessment.time)) for moment in (event.onset_at, event.knowable_at))
    return onset if onset == knowable else f"{onset} (on the chart {knowable})"


def infection_basis(infection: Infection) -> str:
    """Return what the suspicion rests on, such as "blood culture, meropenem"."""
    named = named_infection(infection)
    parts = (named or infection.culture, infection.antibiotic, None if named else _BASES.get(infection.basis))
    return ", ".join(filter(None, parts))


def _to_do(assessment: Assessment, message: Message) -> Iterator[str]:
    if to_do := tasks(assessment, message):
        yield "\n".join(f"- **{capital(task.action)}**" + (f" ({task.note})" if task.note else "") for task in to_do)


def _doubts(assessment: Assessment) -> Iterator[str]:
    if assessment.cannot_assess:
        unassessed = assessment.state == "cannot-assess"
        lead = "Not assessed, so the patient may still be ill" if unassessed else "May be worse than shown"
        yield f"**{lead}:** {'; '.join(assessment.cannot_assess)}."
    if assessment.out_of_scope:
        yield f"**Use your own judgement:** {assessment.out_of_scope}."


def _why(assessment: Assessment, message: Message) -> Iterator[str]:
    if set(message.needs) <= TESTS | {Need.RISK}:
        return
    now = circulation(assessment, message)
    if shock := assessment.shock:
        then = tuple(map(amount, shock.evidence))
        began = ago(hours_since(shock.onset_at, assessment.time))
        met = f"**Shock criteria met** {began}: sepsis with {listed(then)}."
        now = [phrase for phrase in now if not phrase.startswith(then)]
        yield f"{met} Now {', '.join(now)}." if now else met
        return
    reasons = [*infection_signs(assessment, message), *now]
    if assessment.child and Need.UNTREATED in message.needs:
        reasons += childs_laboratory_values(assessment)
    may_be_shock = Need.VASOPRESSORS in message.needs and not assessment.child and _lacks_lactate(assessment)
    caveat = " Shock cannot be excluded without a recent lactate." if may_be_shock else ""
    if reasons:
        yield f"**Why:** {', '.join(reasons)}.{caveat}"


def _lacks_lactate(assessment: Assessment) -> bool:
    return assessment.signs is not None and assessment.signs.lactate is None


def _bundle(assessment: Assessment, message: Message) -> Iterator[str]:
    if message.not_sepsis:
        yield "A clinician judged this not to be sepsis, so the bundle asks for nothing."
    elif steps := settled_steps(assessment, message):
        yield f"**Bundle:** {', '.join(step[0].lower() + step[1:] for step in steps)}."


def _has_relapsed(assessment: Assessment) -> bool:
    """Return True if the bundle has begun again long after the infection's treatment, and no dose has followed."""
    infection, bundle = assessment.infection, assessment.bundle
    if not (infection and infection.last_dose_at and bundle):
        return False
    undosed = bundle.began_at - infection.last_dose_at > timedelta(seconds=EARLY_DOSES)
    return undosed and bundle.began_at - infection.suspected_at > NEW_INFECTION_AFTER


def _infection(assessment: Assessment, message: Message) -> Iterator[str]:
    if infection := assessment.infection:
        suspected = f"**Infection suspected {ago(infection.hours)}** ({infection_basis(infection)})."
        if _has_relapsed(assessment):
            yield f"**This may be a new infection.** The last was suspected {ago(infection.hours)}."
        else:
            yield f"{suspected} {onset_sentence(assessment.onset)}".strip()
    elif message.topic == Topic.HYPOPERFUSION and Need.UNTREATED not in message.needs:
        yield "Consider sepsis among the causes."
