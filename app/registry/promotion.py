"""Promotes a version, which is the only way for it to go live. It passes the gate, or has a recorded override."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from app.chart.chart import Chart
from app.clinical.definitions import Sepsis3Definition
from app.errors import ConflictError, InputError
from app.evaluation import Estimate
from app.predictors.card import Grade
from app.predictors.model import Model
from app.predictors.storage import ONSET
from app.registry.registry import Registry, checked_reason
from app.registry.serving import ModelLoader
from app.store.model_versions import Action
from app.training.gate import Check, Verdict, judge, verdict_without_patients


class NoChartsError(InputError):
    """A source has no charts to give. `cause` is a clause that says why."""

    def __init__(self, cause: str, advice: str) -> None:
        super().__init__(f"{cause[0].upper()}{cause[1:]}. {advice}")
        self.cause = cause


class Decision(NamedTuple):
    """The result of a request to promote."""

    action: Action
    verdict: Verdict | None  # None for `onset`
    grade: Grade

    def __str__(self) -> str:
        if self.action == "refused":
            assert self.verdict
            failed = ", ".join(check.name for check in self.verdict.checks if check.judged and not check.passed)
            return f"The gate refused it ({failed}). Try again with more later patients, or override it with a reason."
        how = "past the gate" if self.action == "promoted" else "by a recorded override"
        limit = " It is unvalidated, so outside a demo it raises no card." if self.grade == "simulated" else ""
        return f"It is live, {how}.{limit}"


def promote(
    registry: Registry,
    name: str,
    version: str,
    charts: Iterable[Chart] | None,
    definition: Sepsis3Definition,
    *,
    actor: str,
    override: str | None = None,
    before_recording: Callable[[], None] = lambda: None,
) -> Decision:
    """Run the gate, and record its verdict whichever way it goes. `before_recording` may raise, to cancel."""
    checked_reason(override)
    candidate, deployment = registry.load(name, version), registry.deployment(name)
    if version == deployment.live:
        raise ConflictError(f"{name} {version} is live already.")
    verdict = None
    if isinstance(candidate, Model):
        current = ModelLoader().live(registry, name, deployment)
        assert isinstance(current, Model)
        try:
            if charts is None:
                raise NoChartsError("no patients were named", "Name a source of later ones for the gate to judge on.")
            verdict = _requiring_real_patients(judge(candidate, current, charts, definition), candidate.card.grade)
        except NoChartsError as error:
            if not override:
                raise
            verdict = verdict_without_patients(error.cause)
    elif not override:
        raise InputError(f"The gate cannot judge {ONSET}, which has no AUPRC. Override it, with a reason.")
    action: Action = "overridden" if override else "refused"
    if verdict and verdict.passed:
        action = "promoted"
    before_recording()
    registry.record_verdict(candidate.card, action, actor, override, verdict, against=deployment.live)
    return Decision(action, verdict, candidate.card.grade)


def _requiring_real_patients(verdict: Verdict, grade: Grade) -> Verdict:
    """Fail the verdict if simulated patients were used to judge a model that would raise cards for real ones."""
    if not verdict.simulated or grade == "simulated":
        return verdict
    real = Check("Real patients", Estimate(None), "none simulated", passed=False)
    return replace(verdict, passed=False, checks=[*verdict.checks, real])
