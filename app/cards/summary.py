"""A card's one line: what is going on, what to do about it, and then as much of why as fits."""

from app.alerts.needs import FOR_ANTIBIOTICS, HYPOPERFUSION, Need
from app.alerts.policy import Message, Topic
from app.alerts.situation import leading_risk, signs_of
from app.assessment.assessment import Assessment
from app.cards.next_steps import tasks
from app.cards.phrases import ago, capital, duration, hours_since
from app.cards.reasons import circulation, infection_signs, named_infection

LONGEST = 139  # CDS Hooks wants a summary of under 140 characters
MOST_TASKS = 3
_WHAT_IS_WORSE = {
    Need.PRESSURE_FALLING: "pressure falling",
    Need.LACTATE_RISING: "lactate rising",
    Need.DOSE_RISING: "vasopressor dose rising",
    Need.SCORE_RISING: "organs failing",
}


def summary(assessment: Assessment, message: Message) -> str:
    """Return as many clauses as fit. That the chart is incomplete is never the one to be dropped."""
    incomplete = assessment.cannot_assess and message.topic != Topic.CANNOT_ASSESS
    tail = ". Incomplete data" if incomplete else ""
    room = LONGEST - len(tail)
    head = _request(assessment, message) if message.needs else _information(assessment, message)
    line = head if len(head) <= room else head[: room - 1].rpartition(" ")[0] + "…"
    most = MOST_TASKS - 1 if _circulation_is_failing(assessment, message) else MOST_TASKS  # to leave room to say so
    actions = [task.action for task in tasks(assessment, message)][:most]
    for clause in (actions, _evidence(assessment, message)):
        for count in range(len(clause), 0, -1):
            if len(longer := f"{line}. {capital(', '.join(clause[:count]))}") <= room:
                line = longer
                break
    return line + tail


def _request(assessment: Assessment, message: Message) -> str:
    """Return the opening of a card that asks for action."""
    lead = message.needs[0]
    untreated = _untreated(assessment, message)
    if message.topic == Topic.WORSENING:
        subject = "Sepsis" if assessment.sepsis else "Patient"
        return f"{'Septic shock' if assessment.shock else subject} much worse: {_WHAT_IS_WORSE[lead]}{untreated}"
    if message.topic == Topic.RISK:
        risk = leading_risk(assessment)
        assert risk
        unvalidated = " (unvalidated model)" if risk.grade == "simulated" else ""
        return f"{'Sepsis: raised' if assessment.sepsis else 'Raised'} risk of {risk.outcome}{unvalidated}"
    if message.topic == Topic.HYPOPERFUSION:
        finding = "Hypotension" if lead == Need.HYPOTENSION else "Hypoperfusion"
        if lead == Need.UNCHECKED_VASOPRESSOR:
            finding = "On a vasopressor with no recent lactate"
        if assessment.sepsis:
            return f"{finding} in sepsis{untreated}"
        return finding + (untreated or _cause(assessment, lead))
    if lead == Need.NEUTROPENIC_FEVER and not assessment.shock:
        return f"{_state(assessment) or 'Possible sepsis'}: fever in neutropenia{untreated}"
    if message.topic == Topic.SEPSIS and not untreated:
        return f"{_state(assessment)}, bundle step overdue"
    return (_state(assessment) or "Possible sepsis") + untreated


def _untreated(assessment: Assessment, message: Message) -> str:
    """Return the summary's clause about missing antibiotics, or "".

    A dose that does not count, being oral or from days ago, must not be called no dose at all.
    """
    if FOR_ANTIBIOTICS.isdisjoint(message.needs):
        return ""
    if signs_of(assessment).antibiotic_given:
        return ", antibiotics outstanding"
    earlier = assessment.infection and assessment.infection.last_dose_at
    return ", no antibiotic given for it" if earlier else ", no antibiotic given"


def _cause(assessment: Assessment, lead: Need) -> str:
    if assessment.infection:
        return " with suspected infection"
    return "" if lead == Need.UNCHECKED_VASOPRESSOR else ", cause not established"


def _state(assessment: Assessment) -> str:
    cause = f" ({named})" if (named := named_infection(assessment.infection)) else ""
    if assessment.shock:
        return f"Septic shock{cause}"
    if assessment.sepsis:
        return f"Sepsis on vasopressors{cause}" if assessment.on_vasopressor else f"Sepsis{cause}"
    return ""


def _circulation_is_failing(assessment: Assessment, message: Message) -> bool:
    return assessment.on_vasopressor or not HYPOPERFUSION.isdisjoint(message.needs)


def _evidence(assessment: Assessment, message: Message) -> list[str]:
    if not message.needs or message.topic == Topic.RISK:
        return []
    score = [_score(assessment)] if assessment.score and assessment.score.total else []
    if message.needs[0] == Need.SCORE_RISING:
        return [f"{_score(assessment)}, up {signs_of(assessment).score_rise:.0f} in 24 h"]
    if message.topic in (Topic.POSSIBLE_SEPSIS, Topic.SEPSIS):
        failing = circulation(assessment, message, doses=False) if _circulation_is_failing(assessment, message) else []
        return [*failing, *infection_signs(assessment, message)[:2], *score]
    return [*circulation(assessment, message, doses=False), *score]


def _information(assessment: Assessment, message: Message) -> str:
    """Return the summary of a card that asks for nothing."""
    match message.topic:
        case Topic.SEPSIS if message.not_sepsis:
            return f"Judged not to be sepsis, though its criteria are met ({_score(assessment)})"
        case Topic.SEPSIS:
            assert assessment.sepsis
            day = int(hours_since(assessment.sepsis.onset_at, assessment.time) // 24) + 1
            treated = ", on treatment" if signs_of(assessment).antibiotic_given else ""
            return f"{_state(assessment)}, day {day}{treated} ({_score(assessment)})"
        case Topic.CANNOT_ASSESS:
            return f"Sepsis cannot be assessed: {assessment.cannot_assess[0]}"
        case Topic.OUT_OF_SCOPE:
            return "This infant is outside Phoenix's scope, so sepsis is neither shown nor excluded"
        case Topic.SUSPECTED_INFECTION:
            assert assessment.infection
            return (
                f"Infection suspected {ago(assessment.infection.hours)}. Sepsis criteria not met ({_score(assessment)})"
            )
        case Topic.STALE:
            return (
                f"Vital signs are {duration(assessment.vitals_age_hours or 0)} old. Sepsis criteria were not met then"
            )
    return "Comfort care: sepsis alerts are silenced until it is reversed"


def _score(assessment: Assessment) -> str:
    score = assessment.score
    if score is None or score.total is None:
        return "no organ scored"
    return f"{score.name} {score.total}" + (f", usually {score.baseline}" if score.baseline else "")
