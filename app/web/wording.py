"""How each state is labelled, and the functions that templates may call. Cards and pages share their phrases."""

from typing import Any, NamedTuple

from app.alerts.policy import Topic
from app.alerts.state import OVERRIDE_REASONS
from app.cards import detail, next_steps, phrases, predictions, reasons, small_print
from app.links import patient_page, with_query
from app.polling.status import Bed
from app.web import alert_history


class StateLook(NamedTuple):
    """How a state is shown. Each has a word and a shape as well as a colour."""

    label: str
    tone: str  # the CSS class, and the name of the icon


LOOKS = {
    Topic.SEPTIC_SHOCK: StateLook("Septic shock", "shock"),
    Topic.SEPSIS_ON_VASOPRESSORS: StateLook("Sepsis on vasopressors", "pressors"),
    Topic.SEPSIS: StateLook("Sepsis", "sepsis"),
    Topic.POSSIBLE_SEPSIS: StateLook("Possible sepsis", "sepsis"),
    Topic.WORSENING: StateLook("Much worse", "pressors"),
    Topic.HYPOPERFUSION: StateLook("Hypoperfusion", "perfusion"),
    Topic.RISK: StateLook("Raised risk", "risk"),
    Topic.CANNOT_ASSESS: StateLook("Cannot assess", "unknown"),
    Topic.SUSPECTED_INFECTION: StateLook("Infection suspected", "infection"),
    Topic.OUT_OF_SCOPE: StateLook("Outside the criteria's scope", "unknown"),
    Topic.STALE: StateLook("Old vital signs", "unknown"),
    Topic.COMFORT_CARE: StateLook("Comfort care", "calm"),
}
STATES = {
    "no-sepsis": StateLook("Sepsis criteria not met", "calm"),
    "suspected-infection": LOOKS[Topic.SUSPECTED_INFECTION],
    "sepsis": LOOKS[Topic.SEPSIS],
    "septic-shock": LOOKS[Topic.SEPTIC_SHOCK],
    "cannot-assess": LOOKS[Topic.CANNOT_ASSESS],
}
# Where the topic's own name would hide the graver state that the patient is in.
_IN_STATE: dict[tuple[str, str | None], StateLook] = {
    ("septic-shock", Topic.WORSENING): STATES["septic-shock"],
    ("sepsis", Topic.RISK): StateLook("Sepsis, risk of shock", "sepsis"),
    ("sepsis", Topic.HYPOPERFUSION): StateLook("Sepsis, hypoperfusion", "perfusion"),
}
DIED = StateLook("Died", "calm")
DISCHARGED = StateLook("Discharged", "calm")
GRADE_NAMES = {
    "site": "trained here",
    "public": "trained elsewhere",
    "proxy": "stand-in outcome",
    "simulated": "unvalidated",
}
GRADE_MEANINGS = {
    "site": "The model was trained and tested on this hospital's patients.",
    "public": "The model was trained on other hospitals' patients, and may do worse here.",
    "proxy": "The model was trained elsewhere to predict a stand-in for septic shock, not shock itself.",
    "simulated": "The model was trained on simulated patients. It raises no alert about a real one.",
}


def look_of(state: str, topic: str | None, deceased: bool = False) -> StateLook:
    """Return how to show a patient in this state whose card has this topic."""
    if deceased:
        return DIED
    if (state, topic) in _IN_STATE:
        return _IN_STATE[state, topic]
    return LOOKS[Topic(topic)] if topic else STATES[state]


def topic_label(topic: str) -> str:
    """Return the name of an alert's topic."""
    return LOOKS[Topic(topic)].label


def outranked_by_its_alert(bed: Bed) -> bool:
    """Return True if a bed's unanswered alert is graver than its patient looks now, and so is what to show."""
    return bed.alert is not None and bed.alert.status == "open" and bed.alert.level > bed.level and not bed.deceased


def look_of_bed(bed: Bed) -> StateLook:
    """Return how to show a bed. A patient whom nobody has measured lately does not look well."""
    if bed.alert and outranked_by_its_alert(bed):
        is_in_shock = bed.state == "septic-shock"
        return STATES[bed.state] if is_in_shock else LOOKS[Topic(bed.alert.topic)]
    if bed.vitals_overdue and bed.topic is None:
        return LOOKS[Topic.STALE]
    return look_of(bed.state, bed.topic, bed.deceased)


def with_initial(name: str) -> str:
    """Return "Family, Given" as "Family, G.", for a screen that visitors may see."""
    family, _, given = name.partition(", ")
    return f"{family}, {given[0]}." if given else family


def without_label(summary: str, look: StateLook) -> str:
    """Return a card's summary without its opening label, to be shown under that label."""
    for opening in (f"{look.label}, ", f"{look.label}. ", f"{look.label}: ", "Sepsis cannot be assessed: "):
        summary = summary.removeprefix(opening)
    return phrases.capital(summary.replace(f"{look.label} much worse", "much worse"))


def alert_level(threshold: float) -> str:
    """Return a model's threshold as a percentage."""
    return f"{round(threshold * 100, 1 if threshold < 0.1 else 0):g}%"


GLOBALS: dict[str, Any] = {
    "GRADES": phrases.GRADES,
    "GRADE_NAMES": GRADE_NAMES,
    "BEDSIDE": small_print.BEDSIDE,
    "ORGANS": reasons.ORGANS,
    "STEPS": next_steps.LABELS,
    "OVERRIDE_REASONS": OVERRIDE_REASONS,
    "GRADE_MEANINGS": GRADE_MEANINGS,
    "DISCHARGED": DISCHARGED,
    "look_of": look_of,
    "look_of_bed": look_of_bed,
    "history_of": alert_history.history_of,
    "may_undo": alert_history.may_undo,
    "with_query": with_query,
    "patient_page": patient_page,
}
FILTERS: dict[str, Any] = {
    function.__name__: function
    for function in (
        without_label,
        with_initial,
        alert_level,
        outranked_by_its_alert,
        topic_label,
        alert_history.latest_event,
        alert_history.current_answer,
        alert_history.who_and_why,
        format,  # Python's own, which gives an Estimate with its interval
        phrases.ago,
        phrases.amount,
        phrases.capital,
        phrases.dated,
        phrases.duration,
        phrases.hours_since,
        phrases.listed,
        phrases.percent,
        phrases.ppv_sentence,
        detail.event_time,
        predictions.onset_sentence,
        predictions.quiet_notes,
        next_steps.step_phrase,
    )
}
