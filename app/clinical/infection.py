"""Suspected infection (Seymour et al. 2016): a culture and an antibiotic, close together in time."""

from bisect import bisect_left, bisect_right
from typing import NamedTuple

from app.chart.chart import Antibiotic, Culture
from app.chart.stays import Stay
from app.chart.time import HOUR
from app.clinical.definitions import Sepsis3Definition
from app.terminology.catalog import DRUGS

LONGEST_PROPHYLAXIS = 48 * HOUR  # cefazolin that goes on for longer is treatment
NEW_COURSE_AFTER = 24 * HOUR


class Suspicion(NamedTuple):
    time: float  # the earlier of the two
    known: float
    culture: Culture
    antibiotic: Antibiotic


def suspicions(stay: Stay, antibiotics: list[Antibiotic], definition: Sepsis3Definition) -> list[Suspicion]:
    """Every pair known by the stay's end, the earliest first."""
    times = [it.time for it in antibiotics]
    pairs = []
    for culture in stay.chart.cultures:
        if culture.time >= stay.read_from and _counts(culture, definition):
            first = bisect_left(times, culture.time - definition.culture_within * HOUR)
            stop = bisect_right(times, culture.time + definition.antibiotic_within * HOUR)
            pairs += [
                Suspicion(min(culture.time, it.time), max(culture.known, it.known), culture, it)
                for it in antibiotics[first:stop]
            ]
    return sorted(pair for pair in pairs if pair.known <= stay.end)


def _counts(culture: Culture, definition: Sepsis3Definition) -> bool:
    if definition.cultures == "blood":
        return culture.kind == "blood_culture"
    return definition.cultures == "any" or culture.kind != "screening_test"


def treating_infection(stay: Stay) -> list[Antibiotic]:
    """The orders and doses that are systemic treatment: not topical, not for the gut alone, not prophylaxis."""
    treatment = []
    course_began = last_dose = None
    for it in stay.chart.antibiotics:
        drug = DRUGS[it.drug]
        systemic = it.route == "parenteral" or (it.route == "enteral" and drug.absorbed)
        if not systemic or drug.role == "local_antibiotic" or it.reason == "prophylaxis":
            continue
        if it.time < stay.read_from or it.known > stay.end:
            continue
        if drug.role == "surgical_prophylaxis" and it.reason != "treatment":
            if not it.given or it.known > it.time:
                continue
            if course_began is None or last_dose is None or it.time - last_dose > NEW_COURSE_AFTER:
                course_began = it.time
            last_dose = it.time
            if it.time - course_began <= LONGEST_PROPHYLAXIS:
                continue
        treatment.append(it)
    return treatment


def qualifying_antibiotics(stay: Stay, treatment: list[Antibiotic], definition: Sepsis3Definition) -> list[Antibiotic]:
    """Those that can make a pair with a culture, in time order."""
    if definition.antibiotics == "order-or-dose":
        return treatment
    if definition.antibiotics == "intravenous-dose":
        return [it for it in treatment if it.given and it.route == "parenteral"]
    return sorted(
        it._replace(time=it.prescribed_from, known=max(it.known, it.prescribed_from))
        for it in stay.chart.antibiotics
        if stay.start <= it.prescribed_from <= stay.end and DRUGS[it.drug].role != "antifungal"
        if it.route != "local" or it.drug == "mupirocin"
    )
