"""What an assessment says about a chart's doubts."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from app.assessment.assessment import DoubtCount
from app.assessment.relevance import DoubtRelevance, can_ever_matter, may_be_core_vitals
from app.chart.arrays import Bools
from app.chart.chart import Chart
from app.chart.doubt_wording import heading, plain_words
from app.chart.doubts import Doubt, Reason
from app.chart.stays import LONGEST_SILENCE
from app.chart.time import FOREVER, to_datetime
from app.clinical.course import Course


class WeighedDoubt(NamedTuple):
    """A doubt of one stay, and the rows of that stay at which it matters."""

    doubt: Doubt
    matters: Bools


def weigh(course: Course, stay: int) -> list[WeighedDoubt]:
    """Return each doubt that falls in a stay, with the rows at which it matters."""
    return [WeighedDoubt(*weighed) for weighed in DoubtRelevance(course, stay).weigh()]


class DoubtSummary(NamedTuple):
    """The fields of an Assessment that are about doubts, and whether the vital signs are among them."""

    doubts: list[DoubtCount]
    cannot_assess: list[str]
    read_failed: bool
    set_aside: dict[str, int]
    vitals_unusable: bool  # there is no heart rate or blood pressure, and some entry that could not be used may be one


def without_a_stay(chart: Chart, at: float) -> DoubtSummary:
    """Summarise the doubts of a patient who seems not to be in hospital: what is unread may say that they are."""
    current = (doubt for doubt in chart.doubts if max(doubt.start, doubt.known) <= at <= doubt.end + LONGEST_SILENCE)
    return summarise([(doubt, can_ever_matter(doubt)) for doubt in current], has_vitals=False, admitted=False)


def hides_vitals(counts: Sequence[DoubtCount], *, admitted: bool) -> bool:
    """Return True if an entry that matters might be this patient's heart rate or blood pressure.

    One that is filed under someone else counts only for an admitted patient, who should have some of their own.
    """
    return any(
        count.matters and may_be_core_vitals(count.concepts) and (admitted or count.reason != Reason.OTHER_PATIENT)
        for count in counts
    )


def summarise(doubts: Sequence[tuple[Doubt, bool]], *, has_vitals: bool, admitted: bool = True) -> DoubtSummary:
    """Count doubts, each given with whether it matters now, by kind. Those that matter come first."""
    groups = defaultdict(list)
    for doubt, matters in doubts:
        groups[doubt.reason, doubt.concepts, doubt.detail, matters].append(doubt.start)
    counts = [
        DoubtCount(
            reason=reason,
            concepts=list(concepts),
            time=to_datetime(max(times)) if max(times) > -FOREVER else None,
            count=len(times),
            matters=matters,
            text=plain_words(reason, concepts, len(times), detail),
        )
        for (reason, concepts, detail, matters), times in sorted(groups.items())
    ]
    counts.sort(key=lambda count: (not count.matters, count.reason == Reason.OUT_OF_DATE))  # a cause before its effect
    set_aside = Counter(heading(doubt) for doubt, _ in doubts if not doubt.never_arrived)
    reasons = [count.text for count in counts if count.matters]
    vitals_unusable = not has_vitals and bool(set_aside) and hides_vitals(counts, admitted=admitted)
    if vitals_unusable:
        lost = set_aside.total()
        entries = "1 entry" if lost == 1 else f"{lost:,} entries"
        reasons.insert(0, f"no usable heart rate or blood pressure, and {entries} could not be used")
    return DoubtSummary(
        counts,
        cannot_assess=reasons,
        read_failed=any(matters and doubt.never_arrived for doubt, matters in doubts),
        set_aside=dict(sorted(set_aside.items())),
        vitals_unusable=vitals_unusable,
    )
