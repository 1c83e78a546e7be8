"""The outline that every kind of model's report shares."""

from collections.abc import Sequence
from pathlib import Path

from app.predictors.card import Identity
from app.reports.document import Block, Document, Headline, Headlines, KeyPoint, KeyPoints, Note, Notice, Section
from app.reports.files import REPORT, write_html
from app.reports.model.source_attributes import GRADES, cohort_table


def which_patients(card: Identity, *more: Block) -> Section:
    """Return the section on whom the model learned from, and who was set aside."""
    if card.split == "time" and card.span:
        how = (
            f"It learned from stays between {card.span.first} and {card.span.last}. The patients who came last were "
            "set aside, so the figures show how it does on later patients."
        )
    else:
        how = "Patients were set aside at random, not by date, so the figures do not show how it holds up over time."
    return Section("Which patients?", [f"{how} No patient is on both sides.", cohort_table(card.cohort_table), *more])


def write_report(
    folder: Path,
    card: Identity,
    *,
    title: str,
    purpose: str,
    judged_on: str,
    headlines: Sequence[Headline],
    findings: Sequence[KeyPoint],
    questions: Sequence[Section],
    appendix: Section,
) -> None:
    """Write report.html: a summary, a section for each question, and the model card."""
    warning = " No figure here is evidence about real patients." if card.grade == "simulated" else ""
    summary: list[Block] = [
        Headlines(headlines),
        KeyPoints(findings),
        Note(f"Judged on {judged_on}. This run never learned from them. Ranges and whiskers are 95% intervals."),
    ]
    attributes = [Note("In the nine groups of source attributes of ONC's HTI-1 rule."), *appendix.blocks]
    blocks: list[Block] = [
        purpose,
        Notice(f"Grade {card.grade}:", f"{GRADES[card.grade]}.{warning}", caution=card.grade in ("simulated", "proxy")),
        Section("In brief", summary),
        *questions,
        Section("Appendix: model card", attributes, new_page=True),
    ]
    write_html(Document(title, f"Report for review, version {card.version}", blocks), folder / REPORT)
