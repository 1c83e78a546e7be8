"""What the models say, in a line each. A model's grade is given wherever its output is."""

from collections.abc import Iterator

from app.alerts.needs import TESTS, Need
from app.alerts.policy import Message
from app.alerts.situation import leading_risk
from app.assessment.assessment import Assessment, FirstSigns, Onset, Risk
from app.cards.phrases import DAYS_FROM_HOURS, amount, duration, percent, ppv_words

SHOCK_MODEL = "preshock"
MOST_REASONS = 3
MOST_SIGNS = 2
_GRADES = {
    "site": "this hospital's model",
    "public": "public-data model",
    "proxy": "proxy-outcome model",
    "simulated": "simulated model, unvalidated",
}


def risk_lines(assessment: Assessment, message: Message) -> Iterator[str]:
    """Yield the prediction that alerts, with its PPV. In sepsis, yield the shock risk whether it alerts or not."""
    if assessment.shock:
        return
    leading, trusts = leading_risk(assessment), message.policy.trusts
    trusted = [risk for risk in assessment.risks.values() if risk.probability is not None and trusts(risk.grade)]
    if leading and trusts(leading.grade) and (assessment.sepsis or Need.RISK in message.needs):
        reasons = [*map(amount, leading.reasons), *leading.other_reasons][:MOST_REASONS]
        why = f" **Why:** {', '.join(reasons)}." if reasons and message.needs[:1] == (Need.RISK,) else ""
        yield f"**{leading.title} is raised:** {_figure(leading)}.{why}"
        yield ppv_line(leading)
    elif assessment.sepsis and trusted:
        yield f"**{trusted[0].title}:** {_figure(trusted[0])}{_verdict(assessment, message)}."
    elif assessment.sepsis and not assessment.child and (shock_risk := assessment.risks.get(SHOCK_MODEL)):
        yield f"**{shock_risk.title}:** not estimated" + (
            f" ({shock_risk.abstained})." if shock_risk.abstained else "."
        )


def _verdict(assessment: Assessment, message: Message) -> str:
    """Return the clause that says how to take a low risk.

    A low figure must not reassure about a patient who is plainly unwell.
    """
    if assessment.on_vasopressor:
        return ". Do not rely on it: already on a vasopressor"
    if Need.HYPOTENSION in message.needs:
        return ". Do not rely on it: already hypotensive"
    return "; below its alert level" if set(message.needs) <= TESTS else ". It does not outweigh the findings above"


def ppv_line(risk: Risk) -> str:
    """Return the line that gives this alert's PPV."""
    if risk.ppv is None or risk.ppv_interval is None:
        return "There is no PPV for this model."
    figure, whose = ppv_words(risk, risk.ppv, risk.ppv_interval)
    return f"**PPV {figure}** {whose}."


def onset_sentence(onset: Onset) -> str:
    """Return when the infection began and when its first signs showed, as far as either is known."""
    return " ".join(filter(None, [_estimate(onset), _first_signs(onset.first_signs)]))


def _estimate(onset: Onset) -> str:
    if onset.grade is None or onset.kind == "not-estimated":
        return ""
    grade = _GRADES[onset.grade]
    if onset.hours is None or onset.kind == "no-close-match":
        return f"When it began could not be estimated ({grade})."
    if onset.interval is None or onset.kind == "at-least":
        return f"It began at least {duration(onset.hours)} ago ({grade})."
    per_unit, unit = (1, "h") if onset.hours < DAYS_FROM_HOURS else (24, "days")
    low, high = (f"{end / per_unit:.0f}" for end in onset.interval)
    how = "by the usual delay to suspicion; " if onset.basis == "fixed-lead" else ""
    spread = "" if low == high else f"{low} to {high}; "
    return f"It began about {onset.hours / per_unit:.0f} {unit} ago ({spread}{how}{grade})."


def _first_signs(first: FirstSigns | None) -> str:
    if first is None:
        return ""
    if first.on_arrival:
        return "Already ill on arrival."
    return f"First signs about {duration(first.hours)} ago: {', '.join(first.signs[:MOST_SIGNS])}."


def quiet_notes(risk: Risk, assessment: Assessment) -> list[str]:
    """Return what the patient's page says of a model that is not alerting."""
    sentences = []
    if assessment.on_vasopressor and risk.grade == "proxy":
        sentences.append("It does not know of the vasopressor, so it is no reassurance.")
    if risk.overall_ppv and risk.overall_ppv_interval:
        figure, whose = ppv_words(risk, risk.overall_ppv, risk.overall_ppv_interval)
        sentences.append(f"When it does alert, its PPV is {figure} {whose}.")
    return sentences


def _figure(risk: Risk) -> str:
    return (
        f"{percent(risk.probability or 0)} for {risk.outcome} within {risk.horizon_hours:g} h ({_GRADES[risk.grade]})"
    )
