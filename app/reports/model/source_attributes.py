"""A model card in the nine groups of source attributes of ONC's HTI-1 rule, 45 CFR 170.315(b)(11)(iv)(B).

Where an older model lacks a fact, the card says that it was not recorded.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from app.predictors.card import CohortStep, Identity
from app.reports.document import Block, Facts, ReportTable, Section

GRADES = {
    "site": "trained on this hospital's patients",
    "public": "trained on real, public patients and the true outcome",
    "proxy": "trained on real, public patients and a stand-in outcome",
    "simulated": "trained on simulated patients and not validated: it raises no card and shows clinicians no PPV",
}
UNRECORDED = "not recorded by this run"
DEMOGRAPHIC_INPUTS = {"age": "age", "sex": "sex", "male": "sex"}  # by the name of an input
RELEVANCE = {
    "site": "It learned from this hospital's past patients. Changes in case mix, charting or treatment will age it",
    "public": "It learned at other hospitals, whose patients and charting differ. Judge it on yours first",
    "proxy": "It learned a stand-in for the outcome of interest. Judge it on the true outcome before relying on it",
    "simulated": "It learned from a simulator. Its figures say nothing about real patients",
}


class CardContent(NamedTuple):
    """The parts of a model card that differ between kinds of model."""

    title: str
    method: str
    output: str
    use: str
    inputs: Collection[str]
    training: dict[str, str]
    performance: Sequence[Block]
    fairness: str
    promotion: str
    elsewhere: Sequence[Block] = ()  # how it did at hospitals that it never saw


def source_attributes(card: Identity, content: CardContent) -> Section:
    """Return the card, with a section for each group."""
    local = card.grade == "site"
    groups: dict[str, Sequence[Block]] = {
        "Details and output": [
            Facts(
                {
                    "Output": content.output,
                    "Grade": f"`{card.grade}`: {GRADES[card.grade]}",
                    "Version": card.version,
                    "Developer": "The sepsis-cds project wrote the method, and whoever ran `train` fitted it",
                    "Contact and funding": UNRECORDED,
                }
            )
        ],
        "Purpose": [
            Facts(
                {
                    "Use": content.use,
                    "Users": "ICU physicians and nurses",
                    "Role": "It informs a clinician's decision and never replaces it",
                }
            )
        ],
        "Cautioned out-of-scope use": [
            "It is not a cleared medical device. Do not use it to diagnose, to rule sepsis out, to withhold or stop "
            "treatment, or for patients other than those its method names. It reads only what is charted, so late or "
            "missing entries mislead it, and it partly learns whom clinicians chose to test and treat."
        ],
        "Development and input features": _development(card, content),
        "Fairness in development": [
            f"Race and unit are never inputs. {content.fairness} Nothing is reweighted or tuned by group, so a "
            "difference between groups is for the hospital to weigh."
        ],
        "External validation": [
            *(content.elsewhere or ["None: it was judged on patients from the same source as those it learned from."]),
            f"`sepsis-cds evaluate {card.name} SOURCE` gives every figure below for another source.",
        ],
        "Quantitative measures of performance": [
            "These are retrospective. No study has measured whether using it changes a patient's outcome.",
            *content.performance,
        ],
        "Ongoing maintenance": [
            f"{'The figures above are local.' if local else 'This run has no figures from your hospital.'} Repeat "
            "`evaluate` on recent patients to follow its validity and fairness. How often is the hospital's decision."
        ],
        "Updates and continued validation": [
            "A version never changes and never learns in service. There is no fixed schedule: train again when an "
            f"evaluation shows a decline, or when charting changes. {content.promotion}"
        ],
    }
    numbered = (Section(f"{number}. {title}", blocks) for number, (title, blocks) in enumerate(groups.items(), 1))
    return Section(f"{content.title}: model card", [content.method, *numbered])


def _development(card: Identity, content: CardContent) -> list[Block]:
    demographic = " and ".join(trait for name, trait in DEMOGRAPHIC_INPUTS.items() if name in content.inputs) or "none"
    facts = content.training | {
        "Dates": f"{card.span.first} to {card.span.last}" if card.span else "none recorded",
        "Split": "by patient and by time: the latest patients are set aside" if card.split == "time" else "by patient",
        "Inputs": ", ".join(content.inputs) or "as the method above describes",
        "Demographic inputs": f"{demographic}. Never race, ethnicity, language, sexual orientation, gender identity or "
        "social determinants",
        **{
            f"Stays by {trait}": "; ".join(f"{group}: {share:.0%}" for group, share in shares.items())
            for trait, shares in card.make_up.items()
        },
        "Relevance": RELEVANCE[card.grade],
        "Sepsis-3 definition": card.definition or UNRECORDED,
        "Options": ", ".join(f"{name}={value}" for name, value in card.options.items()) or "none",
        "Seed": str(card.seed),
        "Data digest": card.data_digest or UNRECORDED,
    }
    cohort = cohort_table(card.cohort_table) if card.cohort_table else f"Who was left out is {UNRECORDED}."
    return [Facts(facts), cohort]


def cohort_table(steps: Sequence[CohortStep]) -> ReportTable:
    """Return the table of who was used, and who was left out."""
    return ReportTable([{"Cohort": str(step), "Stays": f"{step.stays:,}"} for step in steps])
