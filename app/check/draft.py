"""Writes the proposed mappings as an overlay file, for an analyst to review."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace

from app.check.code_usage import CodeUsage
from app.check.inventory import Inventory
from app.check.measurements import propose_observations
from app.check.proposal import Proposal
from app.check.treatments import name_systems, propose_care, propose_drugs
from app.check.wording import evidence, one_line
from app.sources.fhir.read.record import PatientRecord
from app.terminology.catalog import CARE, DRUGS
from app.terminology.lookup import CONCEPTS, Terminology
from app.terminology.overlay import IGNORE

HEADER = """\
# A draft overlay from `sepsis-cds check`. Nothing in it is used until the `overlays` setting names this file.
#
# Read every line with someone who knows the flowsheets. Delete what is wrong. A line that starts with # and holds a
# code is doubtful: remove that # to accept it. After each code come its name, how often it was seen and its median.
# The format is described in docs/terminology.md."""
_ORDER = {name: place for place, name in enumerate(CONCEPTS)}


@dataclass(frozen=True)
class DraftOverlay:
    """The proposed mappings for a sample, with the inventory of codes that they came from."""

    inventory: Inventory
    proposals: list[Proposal]
    name_systems: dict[str, int]  # code systems whose codes are drug names, with how many of our drugs each names

    @property
    def is_empty(self) -> bool:
        """Return True if the overlay would contain no mapping, not even a doubtful one."""
        return not self.name_systems and not self.ignored and not any(map(_has_a_line, self.proposals))

    @property
    def has_effect(self) -> bool:
        """Return True if the overlay, unreviewed, would change how a chart is read."""
        has_sure_proposal = any(proposal.verdict == "proposed" for proposal in self.proposals)
        return bool(self.name_systems or self.ignored or has_sure_proposal)

    @property
    def ignored(self) -> list[Proposal]:
        """Return the look-alikes and copies that would raise doubts unless the overlay ignores them."""
        return [
            proposal
            for proposal in self.proposals
            if proposal.raises_doubts and proposal.lookalike and proposal.usage.code
        ]

    def toml(self) -> str:
        """Return the overlay's text."""
        ordered = sorted(self.proposals, key=_place_in_file)
        ignored = self.ignored
        kept = list(filter(_has_a_line, ordered))
        lines = [HEADER, *self._name_systems(), *_tables([*kept, *map(_as_ignored, ignored)]), *_units(kept)]
        if left_out := [proposal for proposal in ordered if not _has_a_line(proposal) and proposal not in ignored]:
            lines += ["", "# Left out, though named like a concept:"]
            for proposal in left_out:
                lines.append(
                    f"#   {proposal.concept}: {one_line(proposal.usage.code or '(no code)')}, {_comment(proposal)}"
                )
        return "\n".join(lines) + "\n"

    def _name_systems(self) -> Iterator[str]:
        if self.name_systems:
            yield "\n# In these systems the code or identifier is the drug's name.\nname_systems = ["
            for system, drugs in self.name_systems.items():
                yield f"    {_quoted(system)},  # names {drugs} of the drugs that we look for"
            yield "]"


def draft_overlay(records: Sequence[PatientRecord], terminology: Terminology) -> DraftOverlay:
    """Return proposals for everything in the records that the terminology does not know."""
    systems = name_systems(records, terminology)
    with_name_systems = copy(terminology)
    with_name_systems.name_systems = terminology.name_systems | systems.keys()
    inventory = Inventory(records, with_name_systems)
    proposals = [
        *propose_observations(inventory.usages("observation"), terminology),
        *propose_drugs(inventory.usages("drug"), terminology),
        *propose_care(inventory.usages("care")),
    ]
    finished = []
    for proposal in proposals:
        if not _can_be_written(proposal):
            proposal = proposal.doubted("it has no code and system, which an overlay needs")
        finished.append(replace(proposal, raises_doubts=_raises_doubts(proposal.usage, terminology)))
    return DraftOverlay(inventory, finished, systems)


def _place_in_file(proposal: Proposal) -> tuple[int, int, int]:
    return _ORDER[proposal.concept], proposal.rank, -proposal.usage.count


def _raises_doubts(usage: CodeUsage, terminology: Terminology) -> bool:
    """Return True if the chart reader takes this unknown code for something that may matter."""
    return usage.kind == "observation" and any(terminology.guess(usage.names, unit) for unit in usage.values or [""])


def _as_ignored(proposal: Proposal) -> Proposal:
    return Proposal(proposal.usage, IGNORE, why=f"not {proposal.concept}, but {proposal.why}")


def _can_be_written(proposal: Proposal) -> bool:
    """Return True if an overlay can express the proposal.

    That takes a code. Drugs and organ support can also be mapped by name, if enough patients share the name that it
    cannot identify one.
    """
    usage, concept = proposal.usage, proposal.concept
    by_name = concept in DRUGS or (concept in CARE and CARE[concept].role == "support")
    return bool(usage.code) or (by_name and usage.is_shared(usage.coded.text))


def _has_a_line(proposal: Proposal) -> bool:
    return proposal.verdict != "turned-down" and _can_be_written(proposal)


def _tables(proposals: list[Proposal]) -> Iterator[str]:
    """Yield the lines of a `[codes.SYSTEM]` table for each system, and of `[names]`."""
    tables: dict[str, dict[str, list[Proposal]]] = defaultdict(lambda: defaultdict(list))
    for proposal in proposals:
        table = f"codes.{_quoted(proposal.usage.system)}" if proposal.usage.system else "names"
        tables[table][proposal.concept].append(proposal)
    for table, concepts in tables.items():
        yield f"\n[{table}]"
        for concept, entries in concepts.items():
            yield f"{concept} = ["
            yield from (
                f"    {'' if proposal.verdict == 'proposed' else '# '}{_entry(proposal)},  # {_comment(proposal)}"
                for proposal in entries
            )
            yield "]"


def _entry(proposal: Proposal) -> str:
    code = _quoted(proposal.usage.code or proposal.usage.names[0])
    details = []
    if proposal.unit:
        details.append(f"unit = {_quoted(proposal.unit)}")
    if proposal.factor != 1:
        details.append(f"factor = {proposal.factor:.7g}")
    if proposal.vessel != "any":
        details.append(f'vessel = "{proposal.vessel}"')
    return f"{{ code = {code}, {', '.join(details)} }}" if details else code


def _units(proposals: list[Proposal]) -> Iterator[str]:
    """Yield the lines of a `[units.CONCEPT]` table for each concept that needs new spellings."""
    lines: dict[str, dict[str, str]] = defaultdict(dict)
    for proposal in proposals:
        for unit, factor in proposal.units.items():
            line = f"{_quoted(unit)} = {factor!r}  # as in {one_line(proposal.usage.label)}"
            lines[proposal.concept].setdefault(unit, line if proposal.verdict == "proposed" else f"# {line}")
    for concept, units in lines.items():
        yield f"\n[units.{concept}]"
        yield from units.values()


def _comment(proposal: Proposal) -> str:
    remark = f"{'Doubtful' if proposal.verdict == 'doubtful' else 'Note'}: {proposal.why}" if proposal.why else ""
    return ". ".join(filter(None, [f"{one_line(proposal.usage.label)}: {evidence(proposal.usage)}", remark]))


def _quoted(text: str) -> str:
    """Return the text as a TOML string, with quotes, backslashes and control characters escaped."""
    escaped = (char if char.isprintable() and char not in '"\\' else f"\\U{ord(char):08X}" for char in text)
    return '"' + "".join(escaped) + '"'
