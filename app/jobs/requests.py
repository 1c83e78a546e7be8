"""What a background job can be asked to do, and the words for its choices."""

from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct

from app.store.jobs import Job

Line = Annotated[str, Meta(pattern=r"^[^\x00-\x1f]{1,1000}$")]
# Never a path or a URL: a caller must not choose what the service reads or connects to.
JobSource = Literal["store", "fhir"]
ReportName = Literal["replay", "quality"]
JobKind = Literal["training", "promotion", "report"]

FILE_OPTIONS = {"times"}
SOURCE_LABELS = {"store": "The charts this service has kept", "fhir": "The FHIR server"}
ADAPTATION_LABELS = {
    "auto": "Automatic, by the number of cases",
    "recalibrate": "Recalibrate the live version",
    "continue": "Continue training the live version",
    "new": "Train from scratch",
}


class Training(Struct, frozen=True, forbid_unknown_fields=True):
    """Train a version of a model."""

    source: JobSource
    options: dict[Annotated[str, Meta(pattern=r"^[a-z_]{1,40}$")], Line | float | bool] = {}
    adapt: Literal["auto", "recalibrate", "continue", "new"] | None = None
    threshold: Line | None = None
    split: Literal["time", "patient"] | None = None
    seed: Annotated[int, Meta(ge=0, le=2**31 - 2)] = 0
    population: Line = "ICU patients"

    def __post_init__(self) -> None:
        if FILE_OPTIONS & {key.strip() for key in self.options}:
            raise ValueError("an option that names a file works only on the command line")


class Promotion(Struct, frozen=True, forbid_unknown_fields=True):
    """Promote a version if it passes the gate. With a reason to override, it goes live even if it fails."""

    source: JobSource | None = None
    override: Line | None = None


class Reporting(Struct, frozen=True, forbid_unknown_fields=True):
    """Write a report."""

    source: JobSource
    demo: bool = False  # unvalidated models then raise alerts


JobRequest = Training | Promotion | Reporting


def kind_of(job: Job) -> JobKind:
    """Return what a stored job was asked to do."""
    if job.name in get_args(ReportName):
        return "report"
    # The kind is not stored, and only a training request has a seed.
    return "training" if "seed" in job.request else "promotion"
