"""The latest assessment in brief. It is kept on the patient's row, so that listing a unit reads no chart."""

from datetime import datetime, timedelta
from typing import get_args

from msgspec import Struct
from msgspec.structs import force_setattr

from app.alerts.lifecycle import NO_ALERTS
from app.alerts.live import decide
from app.alerts.policy import DEFAULT_POLICY, Policy, Topic
from app.alerts.situation import leading_risk
from app.alerts.state import AlertState
from app.assessment.assessment import Assessment, CareBundle
from app.cards.next_steps import shown_bundle
from app.cards.predictions import SHOCK_MODEL
from app.cards.summary import summary
from app.predictors.card import Grade

TREND_HOURS = 12
_TOPIC_OF_LEVEL = (Topic.RISK, Topic.HYPOPERFUSION, Topic.SEPSIS, Topic.SEPSIS_ON_VASOPRESSORS, Topic.SEPTIC_SHOCK)
Hourly = list[float | None]  # the last of each hour, up to the assessment's; null where there was none


class Trend(Struct, frozen=True, kw_only=True):
    """One model's risk over the last hours."""

    title: str
    version: str
    grade: Grade
    horizon_hours: float
    threshold: float
    alert: bool
    hourly: Hourly


class Brief(Struct, frozen=True, kw_only=True):
    """What the board shows of a patient."""

    state: str
    score: int | None = None
    level: int = 0
    indicator: str | None = None
    summary: str | None = None
    risks: dict[str, float | None] = {}
    topic: str | None = None
    score_name: str | None = None
    score_rise: int = 0
    cannot_assess: list[str] = []
    deceased: bool = False
    vitals_at: datetime | None = None
    bundle: CareBundle | None = None  # while the card shows it
    trends: dict[str, Trend] = {}  # of the models that answer, the one that matters most first
    no_risk_because: str | None = None  # why the model that is meant for this patient abstains, if none answers
    failed_models: list[str] = []  # the live models that crashed on this patient

    def __post_init__(self) -> None:
        if self.topic is None and self.level:  # stored before a brief had a topic
            force_setattr(self, "topic", _TOPIC_OF_LEVEL[self.level - 1].value)


def brief_of(
    assessment: Assessment,
    before: Brief | None = None,
    hours_on: int = 0,
    state: AlertState = NO_ALERTS,
    policy: Policy = DEFAULT_POLICY,
) -> Brief:
    """Return an assessment in brief. `hours_on` is how many whole clock hours have begun since the brief before."""
    message = decide(assessment, state, policy)
    score, vitals_age = assessment.score, assessment.vitals_age_hours
    trends = _trends(assessment, before, hours_on, policy)
    return Brief(
        state=assessment.state,
        score=score.total if score else None,
        level=message.level if message else 0,
        indicator=message.indicator if message else None,
        summary=summary(assessment, message) if message else None,
        risks={name: risk.probability for name, risk in assessment.risks.items()},
        topic=message.topic.value if message else None,
        score_name=score.name if score else None,
        score_rise=score.rise if score else 0,
        cannot_assess=assessment.cannot_assess,
        deceased=assessment.deceased,
        vitals_at=None if vitals_age is None else assessment.time - timedelta(hours=vitals_age),
        bundle=shown_bundle(assessment, message),
        trends=trends,
        no_risk_because=None if trends else _why_no_risk(assessment),
        failed_models=_failed_models(assessment),
    )


def _failed_models(assessment: Assessment) -> list[str]:
    failed = [name for name, risk in assessment.risks.items() if risk.failed]
    return [*failed, "onset"] if assessment.onset.failed else failed


def _trends(assessment: Assessment, before: Brief | None, hours_on: int, policy: Policy) -> dict[str, Trend]:
    """Return the trend of each model that answers: one that alerts first, and then by grade."""
    risks, leading = assessment.risks, leading_risk(assessment)
    if leading and not policy.trusts(leading.grade):
        leading = None
    answering = sorted(
        (name for name, risk in risks.items() if risk.probability is not None),
        key=lambda name: (risks[name] is not leading, get_args(Grade).index(risks[name].grade)),
    )
    trends = {}
    for name in answering:
        risk = risks[name]
        earlier = before.trends.get(name) if before else None
        past = earlier.hourly if earlier and earlier.version == risk.version else []
        trends[name] = Trend(
            title=risk.title,
            version=risk.version,
            grade=risk.grade,
            horizon_hours=risk.horizon_hours,
            threshold=risk.threshold,
            alert=risk.alert,
            hourly=_continued(past, hours_on, risk.probability),
        )
    return trends


def _why_no_risk(assessment: Assessment) -> str | None:
    """Return why the model that is meant for this patient abstains."""
    adult_model = SHOCK_MODEL if assessment.sepsis else "sepsis"
    risk = assessment.risks.get("pediatric" if assessment.child else adult_model)
    return risk.abstained if risk else None


def _continued(past: Hourly, hours_on: int, latest: float | None) -> Hourly:
    """Return the hourly values moved on by so many hours, ending with the latest."""
    if not past or not 0 <= hours_on <= TREND_HOURS:
        return [latest]
    moved = past + [None] * hours_on
    return [*moved[-TREND_HOURS - 1 : -1], latest]
