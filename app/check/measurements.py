"""Proposes concepts for unknown Observation codes.

The name suggests a concept. The unit, the values and how often they are charted must then agree with it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from app.check.code_usage import CodeUsage
from app.check.proposal import Proposal
from app.check.units import fits, with_unit_for_text, with_units
from app.terminology.answers import value_of_text
from app.terminology.catalog import CARE, MEASUREMENTS
from app.terminology.concepts import Measurement
from app.terminology.lookup import LOINC, Terminology
from app.terminology.vocabulary import LOOKALIKES, Candidate, Words, candidates, lookalike, words_of

GASES = ("pao2", "paco2", "sao2")
RARE_INTERVAL_HOURS = 12  # a code charted less often than this is not a live vital sign
WIDESPREAD_SHARE = 0.25  # a code that this share of patients has is trusted with an odder name
PREFIX_CONCEPTS = 4  # an extra word in the best name of this many concepts is just the hospital's prefix
BEDSIDE_INTERVAL_HOURS = 4  # vital signs are charted at least this often
STATIC_SHARE = 0.7  # a code whose value stays the same more often than this is a setting or a limit
SAME_TIME_SHARE = 0.5  # two codes with more of their readings at the same time than this go together
EXTRA_WORDS, EXTRA_WORDS_IF_WIDESPREAD = 1, 3  # that a name may have beyond its concept's, and still be proposed
EXTRA_WORDS_OF_LOOKALIKE = 2  # with more, a name is no match at all
READINGS_OF_A_SERIES = 3  # for each patient; with fewer, a long interval says nothing
_LOOKALIKES = {rule.why for rule in LOOKALIKES}
_RECOGNISABLE_BY_VALUES = ("heart_rate", "respiratory_rate", "temperature", "spo2", "sbp", "map", "dbp")


class _Match(NamedTuple):
    """A proposal, and the words of the code's name that its concept does not explain."""

    proposal: Proposal
    extra_words: Words


def propose_observations(usages: Sequence[CodeUsage], terminology: Terminology) -> list[Proposal]:
    """Return proposals for the unknown codes, and for the unknown units of known codes."""
    known = {usage: meaning.concept.name for usage in usages if (meaning := usage.meaning(terminology))}
    matches = list(filter(None, (_best_match(usage, terminology) for usage in usages if usage not in known)))
    patients = max((len(usage.patients) for usage in usages), default=0)
    proposals = list(_filter_by_extra_words(matches, set(known.values()), patients))

    by_concept = defaultdict(list)
    for usage, concept in _mapped(known, proposals).items():
        by_concept[concept].append(usage)
    proposals = [_reject_flowsheet_copy(proposal, by_concept[proposal.concept]) for proposal in proposals]
    proposals = [_with_vessel(proposal, by_concept["gas_site"]) for proposal in proposals]

    matched = {*known, *(proposal.usage for proposal in proposals)}
    missing = [concept for concept in _RECOGNISABLE_BY_VALUES if not by_concept[concept]]
    proposals += filter(
        None, (_guess_from_values(usage, missing, terminology) for usage in usages if usage not in matched)
    )
    return [*_with_panels(proposals, usages, known), *_missing_units(known, terminology)]


def _mapped(known: dict[CodeUsage, str], proposals: list[Proposal]) -> dict[CodeUsage, str]:
    """Return the concept of each code that is known, or proposed without doubt."""
    return known | {proposal.usage: proposal.concept for proposal in proposals if proposal.verdict == "proposed"}


def _with_panels(proposals: list[Proposal], usages: Sequence[CodeUsage], known: dict[CodeUsage, str]) -> list[Proposal]:
    """Also propose each code that holds mapped components, since a server is searched by the panel's code."""
    mapped = _mapped(known, proposals)
    panels = {panel for usage in mapped for panel in usage.panels}.difference(mapped)
    others = [proposal for proposal in proposals if proposal.usage not in panels]
    return others + [Proposal(usage, "panel", why="it holds mapped components") for usage in usages if usage in panels]


def _best_match(usage: CodeUsage, terminology: Terminology) -> _Match | None:
    """Return the likeliest concept for a code, if its name suggests any."""
    in_panel = [f"{panel.names[0]} {name}" for panel in usage.panels if len(usage.panels) == 1 for name in usage.names]
    context = words_of(usage.specimen).union(*map(words_of, [*usage.names, *in_panel]))
    matches = [
        _Match(_judge(usage, candidate, context, terminology), candidate.strange)
        for candidate in candidates([*usage.names, *in_panel]) or candidates([usage.code or ""])
        if _is_charted_as_observation(candidate.concept)
    ]
    return min(matches, key=_preference, default=None)


def _is_charted_as_observation(concept: str) -> bool:
    return concept in MEASUREMENTS or concept == "gas_site" or CARE[concept].role == "culture"


def _preference(match: _Match) -> tuple[bool, int, int]:
    """Rank the matches of one code, the best lowest.

    One that was turned down comes last, unless it is a known look-alike: that is no other concept either.
    """
    proposal = match.proposal
    is_ruled_out = proposal.verdict == "turned-down" and not proposal.lookalike
    return is_ruled_out, len(match.extra_words), proposal.rank


def _judge(usage: CodeUsage, candidate: Candidate, context: Words, terminology: Terminology) -> Proposal:
    """Return a verdict on one concept that a code's name suggests."""
    proposal = Proposal(usage, candidate.concept, factor=-1 if "deficit" in candidate.matched else 1)
    if why := lookalike(candidate, context, words_of(usage.category)):
        return replace(proposal.turned_down(why), lookalike=why in _LOOKALIKES)
    if concept := MEASUREMENTS.get(candidate.concept):
        proposal = _by_frequency(_by_content(proposal, concept, terminology), concept, candidate)
    elif candidate.concept == "gas_site":
        vessels = sum(count for text, count in usage.answers.items() if terminology.care_named(text, "vessel"))
        proposal = proposal if vessels > usage.count / 2 else proposal.turned_down("its values name no vessel")
    if usage.system == LOINC:
        return proposal.doubted("a LOINC code that is left out, perhaps on purpose: look it up")
    return proposal


def _by_content(proposal: Proposal, concept: Measurement, terminology: Terminology) -> Proposal:
    """Check that the values are ones that the concept can have."""
    usage = proposal.usage
    answered = sum(count for text, count in usage.answers.items() if value_of_text(concept, text) is not None)
    if not concept.typical:
        enough = answered > (0 if "*" in concept.answers else usage.count / 2)
        return proposal if enough else proposal.turned_down("its answers are not ones that we read")
    numbers, unreadable = sum(map(len, usage.values.values())), usage.answers.total() - answered
    if numbers <= unreadable / 2:
        return proposal.turned_down("its values are not numbers")
    return with_unit_for_text(with_units(proposal, terminology))


def _by_frequency(proposal: Proposal, concept: Measurement, candidate: Candidate) -> Proposal:
    """Check that the code is charted where and as often as the concept is, and changes as it does."""
    usage, hours = proposal.usage, proposal.usage.every_hours or 0
    if proposal.verdict == "turned-down":
        return proposal
    if usage.from_laboratory and not concept.laboratory and concept.name != "fio2":
        return proposal.turned_down("noted by the laboratory, not charted at the bedside")
    if (
        candidate.matched == {"saturation"}
        and concept.name == "spo2"
        and not usage.category
        and hours > BEDSIDE_INTERVAL_HOURS
    ):
        return proposal.doubted("too seldom for an oximeter: it may be a blood gas")
    if concept.varies and usage.share_unchanged > STATIC_SHARE:
        return proposal.doubted("it hardly changes, like a limit or a setting")
    if concept.varies and hours > RARE_INTERVAL_HOURS:
        return proposal.doubted("too seldom for a vital sign")
    if concept.daily_total and hours > RARE_INTERVAL_HOURS and usage.count > READINGS_OF_A_SERIES * len(usage.patients):
        return proposal.doubted("so seldom that it may be a total")
    return proposal


def _filter_by_extra_words(matches: list[_Match], known: set[str], patients: int) -> Iterator[Proposal]:
    """Doubt or drop proposals whose names have unexplained words, unless no code has a plainer name."""
    plainest: dict[str, Words] = dict.fromkeys(known, frozenset())
    for proposal, extra_words in sorted(matches, key=lambda match: len(match.extra_words)):
        if proposal.verdict == "proposed":
            plainest.setdefault(proposal.concept, extra_words)
    uses = Counter(word for extra_words in plainest.values() for word in extra_words)
    prefixes = {word for word, count in uses.items() if count >= PREFIX_CONCEPTS}
    for proposal, extra_words in matches:
        unexplained = len(extra_words - prefixes)
        is_widespread = len(proposal.usage.patients) >= WIDESPREAD_SHARE * patients
        allowed = EXTRA_WORDS_IF_WIDESPREAD if is_widespread else EXTRA_WORDS
        is_plainest = proposal.concept in MEASUREMENTS and extra_words == plainest.get(proposal.concept)
        if not unexplained or (is_plainest and unexplained <= allowed):
            yield proposal
        elif unexplained <= allowed + 1 and proposal.verdict == "proposed":
            yield proposal.doubted("its name says more than the concept does")
        elif unexplained <= EXTRA_WORDS_OF_LOOKALIKE and proposal.lookalike:
            yield proposal


def _reject_flowsheet_copy(proposal: Proposal, rivals: list[CodeUsage]) -> Proposal:
    """Turn down or doubt a lab result that is copied onto the flowsheet.

    The copy would count before the laboratory had issued the result.
    """
    usage, concept = proposal.usage, MEASUREMENTS.get(proposal.concept)
    if proposal.verdict == "turned-down" or not (concept and concept.laboratory):
        return proposal
    originals = [rival for rival in rivals if _laboratory_evidence(rival) > _laboratory_evidence(usage)]
    if usage.from_laboratory or not originals:
        return proposal
    if sum(map(usage.share_timed_with, originals)) > SAME_TIME_SHARE:
        return replace(proposal.turned_down("a flowsheet copy of a laboratory result"), lookalike=True)
    at_the_bedside = any("poc" in words_of(name) for name in usage.names)
    return proposal if at_the_bedside else proposal.doubted("it may be a flowsheet copy of a laboratory result")


def _laboratory_evidence(usage: CodeUsage) -> tuple[bool, bool]:
    """Return the signs that a code is the laboratory's own, the stronger first, for comparing two codes."""
    return usage.from_laboratory, usage.with_issued > usage.count / 2


def _with_vessel(proposal: Proposal, sites: list[CodeUsage]) -> Proposal:
    """Say which samples count, for a blood gas whose name does not say that it is arterial."""
    usage = proposal.usage
    if proposal.concept not in GASES or any({"arterial", *GASES} & words_of(name) for name in usage.names):
        return proposal
    has_site = sum(map(usage.share_timed_with, sites)) > SAME_TIME_SHARE
    return replace(proposal, vessel="must-be-arterial" if has_site else "unless-venous")


def _guess_from_values(usage: CodeUsage, missing: list[str], terminology: Terminology) -> Proposal | None:
    """Return a doubtful proposal for a missing vital sign, going only by unit, values and frequency."""
    if (
        not usage.values
        or not 0 < (usage.every_hours or 0) <= BEDSIDE_INTERVAL_HOURS
        or usage.share_unchanged > STATIC_SHARE
    ):
        return None
    unit, values = next(iter(usage.values.items()))
    scaled = ((name, terminology.scale(MEASUREMENTS[name], unit)) for name in missing if unit)
    fitting = [name for name, scale in scaled if scale and fits(MEASUREMENTS[name], values, scale, strictly=True)]
    why = f"only its unit, values and rhythm suggest {' or '.join(fitting)}"
    return Proposal(usage, fitting[0]).doubted(why) if fitting else None


def _missing_units(known: dict[CodeUsage, str], terminology: Terminology) -> Iterator[Proposal]:
    """Yield a proposal for each known code whose values need a unit or a factor that it lacks."""
    for usage, name in known.items():
        if name in MEASUREMENTS and usage.values and (meaning := usage.meaning(terminology)):
            code = meaning.code
            as_mapped = Proposal(usage, name, unit=code.unit, factor=code.factor, vessel=code.vessel)
            proposal = with_units(as_mapped, terminology)
            if proposal.units or (proposal.unit, proposal.factor) != (code.unit, code.factor):
                yield proposal
