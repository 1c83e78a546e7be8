"""What could not be read, as data. The words for it are in `doubt_wording.py`."""

from enum import StrEnum
from typing import NamedTuple

from app.chart.time import FOREVER

# Besides the name of a measurement or an item of care, a doubt's concepts may name one of these groups.
ANYTHING = "anything"
MEASUREMENT = "measurement"
ANTIBIOTIC = "antibiotic"
VASOPRESSOR = "vasopressor"
CULTURE = "culture"
INFECTION = "infection"  # enough alone to suspect one: a diagnosis, or a drug given for it
ENCOUNTER = "encounter"


class Reason(StrEnum):
    """Why something could not be used. The values are public, and stored with assessments."""

    # Part of the chart never reached us.
    READ_FAILED = "read-failed"
    WITHHELD = "withheld"
    UNREADABLE_FILE = "unreadable-file"
    VANISHED = "vanished"
    OUT_OF_DATE = "out-of-date"
    MISSING_MEDICATION = "missing-medication"
    # It arrived, and we cannot tell what or whose it is.
    MALFORMED = "malformed"
    OTHER_PATIENT = "other-patient"
    UNKNOWN_CODE = "unknown-code"
    UNKNOWN_DRUG = "unknown-drug"
    UNKNOWN_SPECIMEN = "unknown-specimen"
    # We cannot tell its value.
    UNKNOWN_UNIT = "unknown-unit"
    NO_UNIT = "no-unit"
    IMPLAUSIBLE_VALUE = "implausible-value"
    NOT_A_NUMBER = "not-a-number"
    NO_VALUE = "no-value"
    UNKNOWN_COMPARATOR = "unknown-comparator"
    UNREADABLE_SAMPLES = "unreadable-samples"
    # We cannot tell its time.
    NO_TIME = "no-time"
    UNREADABLE_TIME = "unreadable-time"
    NO_TIME_ZONE = "no-time-zone"
    REVERSED_PERIOD = "reversed-period"
    FUTURE_TIME = "future-time"


NEVER_ARRIVED = frozenset(
    {
        Reason.READ_FAILED,
        Reason.WITHHELD,
        Reason.UNREADABLE_FILE,
        Reason.VANISHED,
        Reason.OUT_OF_DATE,
        Reason.MISSING_MEDICATION,
    }
)
# The doubts that a value sent in an unexpected unit can raise.
SIGNS_OF_ANOTHER_UNIT = frozenset({Reason.UNKNOWN_UNIT, Reason.NO_UNIT, Reason.IMPLAUSIBLE_VALUE})


class Doubt(NamedTuple):
    """Something that is, or may be, in the record and could not be used.

    It happened at some time from `start` to `end`: the same moment for a result, and all time by default.
    """

    reason: Reason
    concepts: tuple[str, ...] = (ANYTHING,)  # what it might be; empty if it can be nothing that we use
    start: float = -FOREVER
    end: float = FOREVER
    known: float = -FOREVER  # when it reached the chart, if that was after `start`
    detail: str = ""  # a resource type, a file's name or a source's own description. Never text from the chart
    unremarkable: bool = False  # its value could be read, and is a normal one for each of its concepts

    @property
    def never_arrived(self) -> bool:
        """Return True if the data did not reach us, as opposed to reaching us in a form that we cannot use."""
        return self.reason in NEVER_ARRIVED
