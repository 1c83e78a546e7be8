"""Suspected infection (Seymour et al. 2016): a culture and an antibiotic, close together in time."""

from bisect import bisect_left, bisect_right
from typing import NamedTuple

from app.chart.chart import Antibiotic, Culture
from app.chart.stays import Stay
from app.chart.time import DAY, FOREVER, HOUR
from app.clinical.definitions import Sepsis3Definition
from app.terminology.catalog import DRUGS

LONGEST_PROPHYLAXIS = 72 * HOUR  # from the order, which precedes surgery; a course that goes on for longer is treatment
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
    if definition.first_culture_only:
        pairs = list({pair.antibiotic: pair for pair in sorted(pairs, key=_when_known, reverse=True)}.values())
    return sorted(pair for pair in pairs if pair.known <= stay.end)


def _when_known(pair: Suspicion) -> tuple[float, Suspicion]:
    return pair.known, pair


def _counts(culture: Culture, definition: Sepsis3Definition) -> bool:
    if definition.cultures == "blood":
        return culture.kind == "blood_culture"
    return definition.cultures == "any" or culture.kind != "screening_test"


def treating_infection(stay: Stay) -> list[Antibiotic]:
    """The orders and doses that are systemic treatment: not topical, not for the gut alone, not prophylaxis."""
    systemic = [it for it in stay.chart.antibiotics if it.time >= stay.read_from and it.known <= stay.end]
    systemic = [it for it in systemic if _is_systemic(it)]
    treatment = []
    began = last = -FOREVER  # the current course of cefazolin
    for it in sorted(systemic, key=lambda it: (it.known, DRUGS[it.drug].role != "surgical_prophylaxis")):
        drug = DRUGS[it.drug]
        prophylaxis = it.reason == "prophylaxis"
        if drug.role == "surgical_prophylaxis" and it.reason != "treatment":
            began, last = it.known if it.known - last > NEW_COURSE_AFTER else began, it.known
            prophylaxis |= it.known - began <= LONGEST_PROPHYLAXIS
        elif drug.joins_prophylaxis and it.reason != "treatment":
            alongside = it.known - last <= NEW_COURSE_AFTER and it.known - began <= LONGEST_PROPHYLAXIS
            prophylaxis |= alongside and not _after_blood_culture(stay, it.known)
        if not prophylaxis:
            treatment.append(it)
    return sorted(treatment)


def _is_systemic(antibiotic: Antibiotic) -> bool:
    drug = DRUGS[antibiotic.drug]
    absorbed = antibiotic.route == "parenteral" or (antibiotic.route == "enteral" and drug.absorbed)
    return absorbed and drug.role != "local_antibiotic"


def _after_blood_culture(stay: Stay, time: float) -> bool:
    return any(it.kind == "blood_culture" and time - DAY <= it.time and it.known <= time for it in stay.chart.cultures)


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
