"""A proposed mapping from a local code to a concept."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

from app.check.code_usage import CodeUsage
from app.terminology.concepts import Vessel

ProposalVerdict = Literal["proposed", "doubtful", "turned-down"]
VERDICTS: tuple[ProposalVerdict, ...] = ("proposed", "doubtful", "turned-down")


@dataclass(frozen=True)
class Proposal:
    """A code, the concept that it may stand for, and how sure that is."""

    usage: CodeUsage
    concept: str
    verdict: ProposalVerdict = "proposed"
    why: str = ""  # the reason for the verdict, or a note for the reviewer
    unit: str | None = None  # to assume where a value has none
    factor: float = 1
    vessel: Vessel = "any"
    units: dict[str, float] = field(default_factory=dict)  # spellings that the concept lacks
    lookalike: bool = False  # turned down because it is known to be something else, or a copy
    raises_doubts: bool = False  # for as long as no overlay says what it is

    def doubted(self, why: str) -> Self:
        """Return the proposal marked as doubtful, unless it already has a worse verdict."""
        return replace(self, verdict="doubtful", why=why) if self.verdict == "proposed" else self

    def turned_down(self, why: str) -> Self:
        """Return the proposal marked as wrong."""
        return replace(self, verdict="turned-down", why=why)

    @property
    def rank(self) -> int:
        """Return the verdict as a sort key: proposed, then doubtful, then turned down."""
        return VERDICTS.index(self.verdict)
