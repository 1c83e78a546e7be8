"""Which one message a patient gets, and whether it interrupts.

A state is not an alert: a known, treated patient gets `info`. `critical` is for criteria met, never for a prediction.
"""

from collections.abc import Iterator
from datetime import timedelta
from enum import StrEnum
from typing import Literal, NamedTuple

from app.assessment.assessment import Assessment, Risk
from app.clinical.bundle import StepName

Indicator = Literal["info", "warning", "critical"]

NEW_FOR_HOURS = 6  # an onset, or a crossing of a shock-risk threshold, interrupts for this long
WORSENING = 2  # points in 6 h
BUNDLE_HOURS = 12  # after onset; a lactate still not drawn by then is a choice
ANTIBIOTICS_LAPSE = timedelta(hours=48)
STALE_VITALS_HOURS = 12


class Topic(StrEnum):
    """In rank order. An EHR remembers an override by topic, so dismissing one can never hide a graver one."""

    SEPTIC_SHOCK = "septicshock"
    SEPSIS_ON_VASOPRESSORS = "sepsisonvasopressors"
    SEPSIS = "sepsis"
    HYPOPERFUSION = "hypoperfusion"
    RISK = "risk"
    CANNOT_ASSESS = "cannotassess"
    SUSPECTED_INFECTION = "suspectedinfection"
    STALE = "stalevitals"
    COMFORT_CARE = "comfortcare"


class Prompt(StrEnum):
    """Why a patient already in sepsis interrupts, the most pressing first."""

    HYPOPERFUSION = "hypoperfusion"
    NO_ANTIBIOTIC = "no antibiotic dose charted"
    NEW = "new"
    WORSENING = "worsening"
    SHOCK_RISK = "shock risk"
    NO_LACTATE = "no lactate drawn"
    UNREAD = "chart incomplete"


class Alert(NamedTuple):
    topic: Topic
    indicator: Indicator
    prompts: tuple[Prompt, ...] = ()
    risk: Risk | None = None  # the one prediction that leads, if any does


def decide(assessment: Assessment, *, demo: bool = False) -> Alert | None:
    if assessment.deceased:
        return None
    alert = _alert(assessment, leading_risk(assessment, demo=demo))
    return Alert(Topic.COMFORT_CARE, "info") if alert and assessment.comfort_care else alert


def shown_risks(assessment: Assessment, *, demo: bool) -> list[Risk]:
    """A model of `simulated` grade runs in shadow, except in the demo, where the patients are simulated too."""
    return [it for it in assessment.risks.values() if it.probability is not None and (demo or it.grade != "simulated")]


def leading_risk(assessment: Assessment, *, demo: bool) -> Risk | None:
    """Of the models that alert: the best evidence, then the likeliest to be right."""
    grades = ("site", "public", "proxy", "simulated")
    alerting = [it for it in shown_risks(assessment, demo=demo) if it.alert]
    return min(alerting, key=lambda it: (grades.index(it.grade), -(it.ppv or 0)), default=None)


def on_treatment(assessment: Assessment) -> bool:
    last_dose = assessment.infection.last_dose_at if assessment.infection else None
    return last_dose is not None and assessment.time - last_dose < ANTIBIOTICS_LAPSE


def outstanding(assessment: Assessment, step: StepName) -> bool:
    steps = assessment.bundle.steps if assessment.bundle else ()
    return any(it.name == step and it.status in ("due", "overdue") for it in steps)


def _alert(it: Assessment, risk: Risk | None) -> Alert | None:
    if it.state == "septic-shock":
        return Alert(Topic.SEPTIC_SHOCK, "critical", tuple(_prompts(it, None)))
    if it.state == "sepsis":
        prompts = tuple(_prompts(it, risk))
        if it.on_vasopressor:
            return Alert(Topic.SEPSIS_ON_VASOPRESSORS, "warning", prompts, risk)
        return Alert(Topic.SEPSIS, "warning" if prompts else "info", prompts, risk)
    if it.hypoperfusion:
        return Alert(Topic.HYPOPERFUSION, "warning")
    if risk:
        return Alert(Topic.RISK, "warning", risk=risk)
    if it.state == "cannot-assess":
        return Alert(Topic.CANNOT_ASSESS, "warning" if it.read_failed else "info")
    if it.state == "suspected-infection":
        return Alert(Topic.SUSPECTED_INFECTION, "info")
    if (it.vitals_age_hours or 0) > STALE_VITALS_HOURS:
        return Alert(Topic.STALE, "info")
    return None


def _prompts(it: Assessment, risk: Risk | None) -> Iterator[Prompt]:
    assert it.sepsis
    assert it.score
    known_for = (it.time - it.sepsis.knowable_at) / timedelta(hours=1)
    if it.hypoperfusion:
        yield Prompt.HYPOPERFUSION
    if outstanding(it, "antibiotics"):
        yield Prompt.NO_ANTIBIOTIC
    if known_for < NEW_FOR_HOURS:
        yield Prompt.NEW
    if it.score.rise >= WORSENING:
        yield Prompt.WORSENING
    if risk and (risk.alerting_hours or 0) < NEW_FOR_HOURS:
        yield Prompt.SHOCK_RISK
    if known_for < BUNDLE_HOURS and outstanding(it, "lactate"):
        yield Prompt.NO_LACTATE
    if it.read_failed:
        yield Prompt.UNREAD
