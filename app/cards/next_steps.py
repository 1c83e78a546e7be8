"""What is left to do, and what has been done: the bundle and the alert's needs, in words."""

from datetime import timedelta
from typing import NamedTuple

from app.alerts.needs import FOR_ANTIBIOTICS, TESTS, WORSENING, Need
from app.alerts.policy import Message, Topic
from app.alerts.situation import signs_of
from app.assessment.assessment import Assessment, BundleStep, CareBundle
from app.cards.phrases import ago, duration, hours_since
from app.clinical.shock import LACTATE_HOURS

SHOWN_FOR = timedelta(hours=24)
FRESH_LACTATE_HOURS = 2  # an older one says nothing of a pressure that has since fallen
FRESH_CULTURE_HOURS = 24
REPEAT_WITHIN_HOURS = 24  # a lactate this soon after the last is called a repeat
LEAST_BOLUS_ML = 500  # a smaller volume is flushes and diluents
LABELS = {
    "lactate": "Lactate",
    "cultures": "Blood cultures",
    "antibiotics": "Antibiotics",
    "fluids": "Fluids",
    "repeat-lactate": "Repeat lactate",
    "map": "MAP 65",
}
_VERBS = {
    "antibiotics": "give antibiotics",
    "cultures": "draw blood cultures",
    "lactate": "measure lactate",
    "repeat-lactate": "repeat lactate",
    "map": "restore MAP to 65",
}
_OUTSTANDING = ("overdue", "due")
_SHOWN_IN_ORDER = (*_OUTSTANDING, "not-found", "done", "lapsed")
_NEEDS_REVIEW_NOW = WORSENING | {Need.HYPOTENSION, Need.HIGH_LACTATE}


class Task(NamedTuple):
    """Something that the card asks for."""

    action: str
    note: str = ""


def shown_bundle(assessment: Assessment, message: Message | None = None) -> CareBundle | None:
    """Return the steps that are indicated, the most pressing first, for a day or while antibiotics are outstanding."""
    bundle = assessment.bundle
    if bundle is None or (message and (message.not_sepsis or message.topic == Topic.COMFORT_CARE)):
        return None
    steps = [step for step in bundle.steps if step.status in _SHOWN_IN_ORDER]
    pressing = any(step.status in _OUTSTANDING and step.name != "map" for step in steps)
    if assessment.time - bundle.began_at >= SHOWN_FOR and not pressing:
        return None
    return CareBundle(bundle.began_at, sorted(steps, key=lambda step: _SHOWN_IN_ORDER.index(step.status)))


def tasks(assessment: Assessment, message: Message) -> list[Task]:
    """Return what the card asks for, the most pressing first."""
    needs, steps, missing = set(message.needs), _outstanding(assessment, message), missing_tests(assessment, message)
    found = {name: Task(_VERBS[name], _step_note(step, assessment)) for name, step in steps.items()}
    if needs & FOR_ANTIBIOTICS and "antibiotics" not in found:
        found["antibiotics"] = _antibiotics_task(assessment, needs)
    if "cultures" in missing:
        found.setdefault("cultures", Task(_VERBS["cultures"]))
    if "lactate" in missing and "repeat-lactate" not in found:
        age = signs_of(assessment).hours_since_lactate
        again = age is not None and age < REPEAT_WITHIN_HOURS
        found.setdefault("lactate", Task(_VERBS["repeat-lactate" if again else "lactate"]))
    ordered = [found[name] for name in _VERBS if name in found]
    if needs and message.needs[0] in _NEEDS_REVIEW_NOW:
        return [Task("review the patient now"), *ordered]
    if needs and message.needs[0] == Need.RISK:
        return [Task("review the patient" if assessment.sepsis else "look for infection"), *ordered]
    return ordered or ([Task("review the patient")] if needs else [])


def missing_tests(assessment: Assessment, message: Message) -> list[str]:
    """Return the tests to draft: of lactate and cultures. If the chart is partly unread, they may be in that part."""
    if assessment.read_failed:
        return []
    needs, steps, signs = set(message.needs), _outstanding(assessment, message), signs_of(assessment)
    fresh = FRESH_LACTATE_HOURS if needs & (WORSENING | {Need.HYPOTENSION}) else LACTATE_HOURS
    no_lactate = signs.hours_since_lactate is None or signs.hours_since_lactate > fresh
    lactate = "lactate" in steps or "repeat-lactate" in steps or (bool(needs - TESTS) and no_lactate)
    if "cultures" in steps:
        cultures = not steps["cultures"].note
    else:
        uncultured = signs.hours_since_blood_culture is None or signs.hours_since_blood_culture > FRESH_CULTURE_HOURS
        at_risk = message.needs[:1] == (Need.RISK,) and not assessment.sepsis
        cultures = uncultured and (at_risk or not needs.isdisjoint(FOR_ANTIBIOTICS))
    wanted = {"lactate": lactate and not assessment.lactate_ordered, "cultures": cultures}
    return [test for test, is_wanted in wanted.items() if is_wanted]


def settled_steps(assessment: Assessment, message: Message) -> list[str]:
    """Return, in brief, the steps that the card does not ask for."""
    bundle = shown_bundle(assessment, message)
    omitted = {"map", "repeat-lactate"} | ({"lactate"} if "lactate" in missing_tests(assessment, message) else set())
    steps = [step for step in (bundle.steps if bundle else ()) if step.status not in _OUTSTANDING]
    return [
        step_phrase(step, assessment, timed=step.name == "antibiotics").replace(":", "")
        for step in sorted(steps, key=lambda step: step.name == "fluids")
        if step.name not in omitted and (step.name != "fluids" or (step.value or 0) >= LEAST_BOLUS_ML)
    ]


def step_phrase(step: BundleStep, assessment: Assessment, *, timed: bool = True) -> str:
    """Return one step as a line of a checklist, in Markdown."""
    label = LABELS[step.name]
    if step.name == "fluids":
        weight = assessment.values["weight"].value if "weight" in assessment.values else None
        per_kg = f", {step.value // weight:.0f} mL/kg" if step.value and weight else ""
        return f"{label}: {step.value:,.0f} mL recorded{per_kg}" if step.value else f"{label}: none found in the data"
    if step.status == "lapsed":
        return f"{label} not {'reached' if step.name == 'map' else 'charted'}"
    if step.at is None or step.status == "not-found":
        return f"{label} not found in the data"
    if step.status in _OUTSTANDING:
        order_status = _order_status(step, assessment)
        return f"**{label} {_deadline(step, assessment)}**" + (f", {order_status}" if order_status else "")
    if step.name == "map":
        return f"{label} reached"
    when = f" {ago(hours_since(step.at, assessment.time))}" if timed else ""
    if step.note == "after-antibiotics":
        return f"{label} drawn after antibiotics" + (f",{when}" if when else "")
    return f"{label} ordered{when} (no doses reach us)" if step.note == "by-order" else f"{label} done{when}"


def _outstanding(assessment: Assessment, message: Message) -> dict[str, BundleStep]:
    """Return the bundle steps that are still to be done, by name.

    Once the team has decided against antibiotics, the other steps are not asked for either.
    """
    bundle = shown_bundle(assessment, message)
    if bundle is None or any(step.name == "antibiotics" and step.status == "lapsed" for step in bundle.steps):
        return {}
    return {step.name: step for step in bundle.steps if step.status in _OUTSTANDING}


def _antibiotics_task(assessment: Assessment, needs: set[Need]) -> Task:
    if (ordered := signs_of(assessment).hours_since_antibiotic_order) is not None:
        return Task("give antibiotics", f"ordered {ago(ordered)}, not yet given")
    if Need.NEUTROPENIC_FEVER in needs:
        return Task("give antibiotics", "within 1 h")
    in_shock = assessment.on_vasopressor or not needs.isdisjoint({Need.HYPOTENSION, Need.HIGH_LACTATE})
    return Task("decide on antibiotics", "within 1 h" if in_shock else "within 3 h")  # as SSC 2026 has it


def _step_note(step: BundleStep, assessment: Assessment) -> str:
    if step.name == "map":  # a low pressure is never due later
        return ""
    return "; ".join(filter(None, [_order_status(step, assessment), _deadline(step, assessment)]))


def _order_status(step: BundleStep, assessment: Assessment) -> str:
    if "lactate" in step.name:
        return "ordered, no result yet" if assessment.lactate_ordered else ""
    if step.note == "ordered-after-antibiotics":
        return "ordered, not yet drawn; will be drawn after antibiotics"
    if step.note == "ordered":
        return "ordered, not yet given" if step.name == "antibiotics" else "ordered, not yet drawn"
    return ""


def _deadline(step: BundleStep, assessment: Assessment) -> str:
    hours = hours_since(step.at, assessment.time) if step.at else 0
    return f"overdue by {duration(hours)}" if step.status == "overdue" else f"due in {duration(-hours)}"
