"""Suspected infection: a culture and an antibiotic close together (Seymour et al. 2016), or someone saying so."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from operator import attrgetter
from typing import Literal, NamedTuple

from app.chart.chart import Antibiotic, Culture
from app.chart.stays import Stay
from app.chart.time import FOREVER, HOUR
from app.clinical.admission import care_begins, diagnosed_in_admission
from app.clinical.antimicrobials import (
    ANTIBIOTIC_ROLES,
    INFECTION_BY_DRUG,
    Antimicrobials,
    names_its_infection,
    treating_infection,
)
from app.clinical.definitions import Sepsis3Definition
from app.clinical.limits import LIMITS
from app.terminology.catalog import DRUGS

Basis = Literal["culture", "indication", "diagnosis", "clinician"]


class Suspicion(NamedTuple):
    """One reason to think that a patient has an infection."""

    time: float  # of a culture and an antibiotic, the earlier
    known: float
    basis: Basis
    culture: Culture | None = None
    antibiotic: Antibiotic | None = None
    withdrawn: float = FOREVER  # when its antibiotic turned out to be prophylaxis

    @property
    def infection(self) -> str:
        """Return the name of the infection, or "" if the chart gives none."""
        return (INFECTION_BY_DRUG.get(self.antibiotic.drug) or self.antibiotic.indication) if self.antibiotic else ""


class Suspicions(NamedTuple):
    """Everything in a stay that starts an episode or keeps one going."""

    found: list[Suspicion]  # the earliest first
    treatment: list[Antibiotic]
    qualifying: list[Antibiotic]  # those that may pair with a culture


def suspicions(stay: Stay, antimicrobials: Antimicrobials, definition: Sepsis3Definition) -> Suspicions:
    """Find every suspicion that was known by the stay's end."""
    treatment = antimicrobials.treatment if definition.reads_context else treating_infection(stay)
    qualifying = _qualifying(stay, treatment, definition)
    found = _culture_pairs(stay, qualifying, definition) if qualifying else []
    if definition.without_culture:
        found += _without_culture(stay, treatment, definition)
    if definition.reads_context:
        found = _with_withdrawals(found, treatment, antimicrobials)
    known = [suspicion for suspicion in found if suspicion.known <= stay.end]
    return Suspicions(sorted(known, key=attrgetter("time", "known")), treatment, qualifying)


def _with_withdrawals(
    found: list[Suspicion], treatment: list[Antibiotic], antimicrobials: Antimicrobials
) -> list[Suspicion]:
    """Mark each suspicion whose antibiotic later turns out to be prophylaxis."""
    known_at = {use: antimicrobials.known_prophylaxis_at(use) for use in treatment}
    if all(time == FOREVER for time in known_at.values()):
        return found
    return [
        suspicion._replace(withdrawn=known_at[suspicion.antibiotic]) if suspicion.antibiotic in known_at else suspicion
        for suspicion in found
    ]


def _qualifying(stay: Stay, treatment: list[Antibiotic], definition: Sepsis3Definition) -> list[Antibiotic]:
    """Return the antimicrobials that can make a pair with a culture, in time order."""
    if definition.antibiotics == "order-or-dose":
        return treatment
    if definition.antibiotics == "intravenous-dose":
        return [use for use in treatment if use.given and use.route == "parenteral"]
    return sorted(
        use._replace(time=use.prescribed_from, known=max(use.known, use.prescribed_from))
        for use in stay.chart.antibiotics
        if stay.start <= use.prescribed_from <= stay.end
        if DRUGS[use.drug].role in ("antibiotic", "surgical_prophylaxis", "local_antibiotic")
        if use.drug not in LIMITS["mimic_code"]["not_antibiotics"]
        if use.route != "local" or use.drug == "mupirocin"
    )


def _culture_pairs(stay: Stay, antibiotics: list[Antibiotic], definition: Sepsis3Definition) -> list[Suspicion]:
    """Pair each culture with each antibiotic that lies within the definition's windows of it."""
    since = care_begins(stay) if definition.reads_context else stay.read_from
    times = [use.time for use in antibiotics]
    pairs = []
    paired = set()  # of cultures sent together one stands for all, since they would make the same pairs
    for culture in sorted(stay.chart.cultures):
        # A test for one pathogen is often routine on admission, so it pairs only with a drug that is no antibiotic.
        routine = culture.kind == "pathogen_test" and definition.cultures != "any"
        if culture.time < since or not _counts(culture, definition) or (culture.time, culture.known, routine) in paired:
            continue
        paired.add((culture.time, culture.known, routine))
        first = bisect_left(times, culture.time - definition.culture_within * HOUR)
        stop = bisect_right(times, culture.time + definition.antibiotic_within * HOUR)
        pairs += [
            Suspicion(min(culture.time, use.time), max(culture.known, use.known), "culture", culture, use)
            for use in antibiotics[first:stop]
            if not routine or DRUGS[use.drug].role not in ANTIBIOTIC_ROLES
        ]
    if definition.first_culture_only:
        first_known: dict[Antibiotic | None, Suspicion] = {}
        for pair in sorted(pairs, key=lambda pair: (pair.known, pair.time)):
            first_known.setdefault(pair.antibiotic, pair)
        return list(first_known.values())
    return pairs


def _counts(culture: Culture, definition: Sepsis3Definition) -> bool:
    if definition.cultures == "blood":
        return culture.kind == "blood_culture"
    return definition.cultures == "any" or culture.kind != "screening_test"


def _without_culture(stay: Stay, treatment: list[Antibiotic], definition: Sepsis3Definition) -> Iterator[Suspicion]:
    """Yield the suspicions that rest on a drug for a named infection, a sepsis diagnosis or a clinician's word."""
    since = care_begins(stay)
    infections = diagnosed_in_admission(stay, "named_infection")
    for use in treatment:
        if names_its_infection(use):
            yield Suspicion(use.time, use.known, "indication", antibiotic=use)
            continue
        # A diagnosis names the infection for a drug as near to it as a culture would have to be.
        for recorded in infections:
            if -definition.culture_within <= (use.time - recorded) / HOUR <= definition.antibiotic_within:
                yield Suspicion(min(use.time, recorded), max(use.known, recorded), "indication", antibiotic=use)
                break
    for recorded in diagnosed_in_admission(stay, "sepsis"):
        yield Suspicion(recorded, recorded, "diagnosis")
    for judgement in stay.chart.judgements:
        if judgement.kind == "infection" and judgement.time >= since:
            yield Suspicion(judgement.time, judgement.time, "clinician")
