"""What a card leaves to the patient's page, in Markdown, for where there is no page: the scores and what is missing."""

from app.assessment.assessment import Assessment, Score
from app.cards.phrases import capital, dated
from app.cards.reasons import ORGANS
from app.clinical.bedside import BEDSIDE_SCORES

BEDSIDE = {score.name: score.label for score in BEDSIDE_SCORES} | {"psofa": "pSOFA"}  # labels, by name
AT_A_GLANCE = ("heart_rate", "sbp", "map", "respiratory_rate", "temperature", "spo2", "lactate")


def small_print(assessment: Assessment) -> str:
    """Return the state, the scores, the organ table, the latest values and what could not be used."""
    score, scores, values = assessment.score, assessment.scores, assessment.values
    criteria = "Phoenix" if assessment.child else "Sepsis-3"
    state = f"{criteria} criteria not met" if assessment.state == "no-sepsis" else assessment.state.replace("-", " ")
    figures = [f"**State:** {state}"]
    if assessment.state == "cannot-assess" and score and not score.total:
        score, scores = None, {}  # a zero from a chart that could not be read would reassure
    if score and score.total is not None:
        figures.append(f"**{score.name} {score.total}**")
    figures += [f"{label} {scores[name]}" for name, label in BEDSIDE.items() if scores.get(name) is not None]
    latest = [values[concept] for concept in AT_A_GLANCE if concept in values]
    lists = {
        "Latest": [dated(value) for value in (*latest, *assessment.vasoactives)],
        "Abnormal before this admission too": [dated(value) for value in assessment.chronic],
        "Missing": assessment.missing,
        "Set aside": [f"{reason} ({count})" for reason, count in assessment.set_aside.items()],
    }
    table = [_organ_table(score)] if score and score.total is not None else []
    sentences = [f"**{heading}:** {', '.join(items)}." for heading, items in lists.items() if items]
    return "\n\n".join([" · ".join(figures), *table, *sentences])


def _organ_table(score: Score) -> str:
    heading = "Evidence" if score.name == "Phoenix" else "Worst in 24 h"
    lines = [f"| Organ | Points | {heading} |", "| --- | --- | --- |"]
    for organ in sorted(score.organs, key=lambda organ: -1 if organ.points is None else organ.points, reverse=True):
        evidence = capital(", ".join(map(dated, organ.evidence))) or "Unmeasured"
        lines.append(f"| {ORGANS[organ.organ]} | {'?' if organ.points is None else organ.points} | {evidence} |")
    return "\n".join(lines)
