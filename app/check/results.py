"""The findings of a check. `--json` prints exactly these structures."""

from typing import Literal

from msgspec import Struct

from app.check.code_usage import CodeKind
from app.check.proposal import ProposalVerdict

SearchOutcome = Literal["honoured", "ignored", "refused", "failed", "untested"]


class SearchResult(Struct):
    """How the server handled one of the searches that the service uses."""

    name: str
    outcome: SearchOutcome
    detail: str = ""


class ConceptCoverage(Struct):
    """How many patients have one concept, and how often it is charted."""

    concept: str
    patients: int
    values: int
    every_hours: float | None  # the median time from one of a patient's entries to the next


class Availability(Struct):
    """In how many stays one score or model could be computed."""

    name: str
    stays: int  # those in which it has an answer at some hour
    why_not: str = ""  # the commonest reason in the other stays


class CultureTiming(Struct):
    """How many cultures appear in the chart only once they have a result, and how late."""

    results: int = 0
    only_once_resulted: int = 0  # with no order, specimen or procedure near their time
    median_delay_hours: float | None = None


class SiteDoubts(Struct):
    """A count of the doubts that have the same reason and concepts."""

    reason: str
    concepts: list[str]
    text: str
    count: int
    patients: int
    stays_affected: int  # in which they could, at some hour, have changed the state or hidden an alert


class Coverage(Struct):
    """The sample as the service reads it with one set of overlays."""

    stays: int
    icu_stays: int
    concepts: list[ConceptCoverage]
    scores: list[Availability]
    models: list[Availability]
    set_aside: dict[str, int]  # values or resources, by reason
    gaps: dict[str, int]  # patients, by what could not be read
    cultures: CultureTiming
    infusions_without_dose: int
    doubts: list[SiteDoubts] = []  # those that affect the most stays first

    def patients_with(self, concept: str) -> int:
        """Return how many sampled patients have this concept."""
        return next((found.patients for found in self.concepts if found.concept == concept), 0)


class Unrecognised(Struct):
    """A code that the terminology does not know, with its likely concept if there is one."""

    kind: CodeKind
    system: str | None
    code: str | None
    name: str
    count: int
    patients: int
    evidence: str
    concept: str | None = None  # the likely match
    verdict: ProposalVerdict | None = None
    why: str = ""


class UnitProblem(Struct):
    """The values of one code whose unit is unknown, or does not fit them."""

    concept: str
    code: str | None
    unit: str
    values: int
    looks_like: str | None


class ServerWarning(Struct):
    """An OperationOutcome's issue that came inside a successful response."""

    code: str
    text: str
    leaves_a_gap: bool


class CheckResult(Struct, kw_only=True):
    """Everything that one run of `check` found."""

    patients: int
    chosen: str  # how the patients were chosen, in words
    connection: str | None  # how the server took our credentials, in words
    searches: list[SearchResult]
    coverage: Coverage
    coverage_with_draft: Coverage | None
    unrecognised: list[Unrecognised]
    unknown_units: list[UnitProblem]
    wrong_units: list[UnitProblem]
    better_profile: str | None = None  # where the charts show another EHR vendor than the settings do
    unsearched: list[str] = []  # the types that this vendor has no search for
    warnings: list[ServerWarning] = []
    draft: str | None = None  # where it was written
    next_steps: list[str] = []

    @property
    def best_coverage(self) -> Coverage:
        """Return the coverage with the draft overlay, or as it is now if the draft changes nothing."""
        return self.coverage_with_draft or self.coverage
