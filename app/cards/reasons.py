"""Why a card asks what it does: the values that fired each rule, and no others."""

from msgspec.structs import replace

from app.alerts.needs import FOR_ANTIBIOTICS, HYPOPERFUSION, WORSENING, Need, signs_of_infection
from app.alerts.policy import Message
from app.alerts.situation import signs_of, situation_of
from app.assessment.assessment import Assessment, Infection, OrganPoints, Value
from app.assessment.evidence import is_abnormal
from app.cards.phrases import ago, amount, listed
from app.clinical.antimicrobials import INFECTION_BY_DRUG

ORGANS = {
    "respiration": "Respiration",
    "coagulation": "Coagulation",
    "liver": "Liver",
    "cardiovascular": "Cardiovascular",
    "cns": "CNS",
    "renal": "Renal",
}
RECENT_HOURS = 2  # an older value is given with its age
# What a child's pSOFA goes by, where Phoenix, whose organs the assessment holds, does not look.
_PSOFA_LABS = ("creatinine", "bilirubin", "platelets")


def circulation(assessment: Assessment, message: Message, *, doses: bool = True) -> list[str]:
    """Return the lactate, the pressure and the vasoactives. What fired the leading rule comes first."""
    signs, values, needs = signs_of(assessment), assessment.values, message.needs
    # Normal values are worth giving only where the circulation is in question.
    in_question = bool(assessment.vasoactives or assessment.shock) or not (HYPOPERFUSION | WORSENING).isdisjoint(needs)
    raised = signs.lactate is not None and (in_question or signs.lactate > message.policy.limits.lactate_raised)
    low = not assessment.child and signs.map is not None and signs.map < message.policy.limits.map_low
    lactate = [_aged(values["lactate"])] if raised else []
    pressure = [_aged(value)] if (in_question or low) and (value := _pressure(assessment, message)) else []
    if pressure and signs.hypotensive_for_age:
        pressure[0] += " (low for age)"
    drugs = [amount(drug) if doses else drug.label for drug in assessment.vasoactives]
    support = [f"on {len(drugs)} vasoactives" if len(drugs) > 2 else f"on {listed(drugs)}"] if drugs else []
    if needs and needs[0] in (Need.HYPOTENSION, Need.PRESSURE_FALLING):
        return [*pressure, *lactate, *support]
    if Need.HYPOTENSION in needs and needs[0] in FOR_ANTIBIOTICS:
        return [*pressure, *support, *lactate]
    if needs and needs[0] in (Need.DOSE_RISING, Need.UNCHECKED_VASOPRESSOR):
        return [*support, *lactate, *pressure]
    return [*lactate, *pressure, *support]


def infection_signs(assessment: Assessment, message: Message) -> list[str]:
    """Return what points to infection, for a card that asks for antibiotics."""
    if FOR_ANTIBIOTICS.isdisjoint(message.needs):
        return []
    signs, values = signs_of(assessment), assessment.values
    found = signs_of_infection(situation_of(assessment), message.policy.limits)
    phrases = []
    if neutropenic := Need.NEUTROPENIC_FEVER in message.needs:
        few = signs.neutrophils is not None and signs.neutrophils <= message.policy.limits.neutrophils
        phrases.append(amount(values["neutrophils" if few else "wbc"]))
    if neutropenic or "fever" in found:
        peak = replace(values["temperature"], value=signs.highest_temperature)
        phrases.append(amount(peak) if signs.temperature == peak.value else f"peak {amount(peak)}")
    if "hypothermia" in found:
        phrases.append(_aged(values["temperature"]))
    if "white_cells" in found and not neutropenic:
        phrases.append(amount(values["wbc"]))
    if phrases and signs.heart_rate is not None and signs.heart_rate > message.policy.limits.tachycardia:
        phrases.append(amount(values["heart_rate"]))
    if "blood_culture" in found:
        phrases.append(f"blood culture {ago(signs.hours_since_blood_culture or 0)}")
    return phrases


def named_infection(infection: Infection | None) -> str | None:
    """Return the infection's name if it is one of ours, since a card never prints the chart's own words."""
    return infection.named if infection and infection.named in INFECTION_BY_DRUG.values() else None


def failing_organs(assessment: Assessment, *, explained: int) -> str:
    """Return the score with the organs that earn it, such as "SOFA 3: renal 2 (creatinine 2.4 mg/dL), liver 1".

    The worst organs, as many as are to be `explained`, come with their values.
    """
    score = assessment.score
    if score is None or score.total is None or (score.total == 0 and assessment.state == "cannot-assess"):
        return ""
    scoring = sorted((organ for organ in score.organs if organ.points), key=lambda organ: -(organ.points or 0))
    phrases = [_organ(organ, assessment, evidence=rank < explained) for rank, organ in enumerate(scoring)]
    usual = f" (usually {score.baseline})" if score.baseline else ""
    return f"**{score.name} {score.total}**{usual}" + (f": {', '.join(phrases)}" if phrases else "")


def childs_laboratory_values(assessment: Assessment) -> list[str]:
    """Return the results behind a child's pSOFA, which can show organ failure that Phoenix does not score."""
    points = assessment.scores.get("psofa")
    results = (assessment.values[concept] for concept in _PSOFA_LABS if concept in assessment.values)
    labs = [amount(lab) for lab in results if lab.concept == "creatinine" or is_abnormal(lab)]  # creatinine goes by age
    return [f"pSOFA {points}" + (f" ({', '.join(labs)})" if labs else "")] if points else []


def _organ(organ: OrganPoints, assessment: Assessment, *, evidence: bool) -> str:
    name = ORGANS[organ.organ] if organ.organ == "cns" else organ.organ
    running = {drug.concept for drug in assessment.vasoactives}  # the card gives those with the circulation
    values = [amount(value) for value in organ.evidence if evidence and value.concept not in running]
    lowest = "lowest " if values and organ.evidence[0].concept == "map" else ""
    return f"{name} {organ.points}" + (f" ({lowest}{', '.join(values)})" if values else "")


def _pressure(assessment: Assessment, message: Message) -> Value | None:
    """Return the blood pressure to quote: whichever is low, or else an adult's mean and a child's systolic."""
    signs, limits, values = signs_of(assessment), message.policy.limits, assessment.values
    if assessment.child:
        return values.get(signs.hypotensive_for_age or "sbp") or values.get("map")
    low_systolic = signs.sustained_systolic is not None and signs.sustained_systolic < limits.systolic_sustained
    if low_systolic and (signs.map is None or signs.map >= limits.map_sustained):
        return values["sbp"]
    return values.get("map") or values.get("sbp")


def _aged(value: Value) -> str:
    return amount(value) if value.age_hours <= RECENT_HOURS else f"{amount(value)} {ago(value.age_hours)}"
