"""A running summary of each stay, updated as assessments come in so that each is read only once."""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import datetime
from operator import itemgetter

from msgspec import Struct, field

from app.assessment.assessment import DoubtCount, Event, Risk, Value
from app.chart.doubts import SIGNS_OF_ANOTHER_UNIT, Reason
from app.chart.time import DAY, HOUR
from app.terminology.catalog import MEASUREMENTS

FIRST_DAY = DAY  # stays are compared over the same stretch, so that a long one weighs no more than a short one
SEPSIS, SHOCK = "sepsis", "septic shock"
SMALLEST_FACTOR = 1.8  # of a change of unit: pounds for kilograms is 2.2
_SHORTEST_COURSE = {SEPSIS: DAY, SHOCK: 3 * HOUR}  # no recovery ends either of them sooner
_JUST_CHARTED = 2 * HOUR  # a new patient's older values say nothing about the feed today


class MonitoredAssessment(Struct):
    """The fields of a stored assessment that monitoring reads. The others may differ between releases."""

    time: datetime
    encounter_id: str | None = None
    admitted_at: datetime | None = None
    state: str = "cannot-assess"
    read_failed: bool = False
    sepsis: Event | None = None
    shock: Event | None = None
    risks: dict[str, Risk] = {}
    shadow: dict[str, Risk] = {}
    values: dict[str, Value] = {}
    doubts: list[DoubtCount] = []


class Mean(Struct, array_like=True):
    """A running mean."""

    total: float = 0
    count: int = 0

    def add(self, value: float) -> None:
        """Include one more value in the mean."""
        self.total, self.count = self.total + value, self.count + 1

    @property
    def value(self) -> float | None:
        """Return the mean, or None before the first value."""
        return self.total / self.count if self.count else None


class FeedSummary(Struct, array_like=True):
    """How one concept has been arriving in one stay."""

    arrived_at: float | None = None  # when the latest entry arrived, usable or not
    value: float | None = None  # its value; None if it was set aside
    charted_at: float | None = None
    set_aside: int = 0  # how many values so far
    # Of the first day. All but the mean leave out the hours when the feed was at fault.
    mean: Mean = field(default_factory=Mean)
    low: float | None = None
    high: float | None = None
    any_set_aside: bool = False
    # The last time that one value differed from the one before it as a change of unit would.
    jump: float = 1  # their ratio
    jumped_at: float = 0


class ScoreSummary(Struct, array_like=True):
    """What one version of one model scored in one stay."""

    model: str
    version: str
    outcome: str
    horizon_hours: float
    first_at: float
    last_at: float = 0
    shadow: bool = False
    scored_at: float | None = None  # when it first gave a probability
    alerted_at: float | None = None  # when it first alerted
    mean: Mean = field(default_factory=Mean)  # of the first day
    threshold: float | None = None
    # Each new highest probability, with its time. An onset is backdated, so the peak before it is only known later.
    highs: list[tuple[float, float]] = []


class ObservedOnset(Struct, array_like=True):
    """When sepsis or shock began, and when an assessment first showed it."""

    at: float
    seen_at: float


class StaySummary(Struct):
    """The summary of one stay: its feeds, its model scores and any onsets."""

    patient: int
    first_at: float
    last_at: float = 0
    feeds: dict[str, FeedSummary] = {}
    scores: dict[str, ScoreSummary] = {}
    onsets: dict[str, ObservedOnset] = {}
    read_before: bool = False  # whether the chart has ever been read in full
    doubted: dict[str, tuple[Reason, float]] = {}  # by concept, the reason and time of its latest unusable entry

    def update(self, assessment: MonitoredAssessment, at_fault: Collection[str]) -> set[str]:
        """Update the summary from an assessment, and return the concepts that have a new entry.

        `at_fault` names the concepts whose feed is faulty now, and whose values must not become the usual ones.
        """
        now = self.last_at = assessment.time.timestamp()
        first_day = now < self.first_at + FIRST_DAY
        self._update_onsets(assessment)
        for shadow, risks in ((True, assessment.shadow), (False, assessment.risks)):
            for model, risk in risks.items():
                self._update_scores(model, risk, shadow, first_day)
        if assessment.read_failed:
            return set()

        self._update_doubts(assessment)
        set_aside = _set_aside_by_concept(assessment.doubts)
        arrived = set()
        for concept in (assessment.values.keys() & MEASUREMENTS.keys()) | set_aside.keys():
            feed, latest = self.feeds.setdefault(concept, FeedSummary()), assessment.values.get(concept)
            if self._update_feed(feed, latest, set_aside[concept]):
                arrived.add(concept)
            if first_day and latest and latest.value is not None:
                feed.mean.add(latest.value)
            if first_day and concept not in at_fault:
                _widen_usual_range(feed, latest)
        self.read_before = True
        return arrived

    def withdraw(self, label: str, raised_at: float) -> None:
        """Drop the onset behind a withdrawn alert. If it still holds, the next assessment restores it."""
        if label in self.onsets and self.onsets[label].seen_at >= raised_at:
            del self.onsets[label]

    def _update_onsets(self, assessment: MonitoredAssessment) -> None:
        now = self.last_at
        for label, event in ((SEPSIS, assessment.sepsis), (SHOCK, assessment.shock)):
            if event:
                self.onsets.setdefault(label, ObservedOnset(event.onset_at.timestamp(), now))
            elif (onset := self.onsets.get(label)) and _is_retracted(assessment, now - onset.at, label):
                del self.onsets[label]

    def _update_doubts(self, assessment: MonitoredAssessment) -> None:
        dated = [(doubt.time.timestamp(), doubt) for doubt in assessment.doubts if doubt.time]
        for time, doubt in sorted(dated, key=itemgetter(0)):
            self.doubted |= dict.fromkeys(MEASUREMENTS.keys() & doubt.concepts, (doubt.reason, time))

    def _update_scores(self, model: str, risk: Risk, shadow: bool, first_day: bool) -> None:
        now = self.last_at
        new = ScoreSummary(model, risk.version, risk.outcome, risk.horizon_hours, now)
        scores = self.scores.setdefault(f"{model} {risk.version}", new)
        scores.last_at, scores.shadow = now, shadow
        if risk.probability is not None:
            scores.scored_at, scores.threshold = scores.scored_at or now, risk.threshold
            if not scores.highs or risk.probability > scores.highs[-1][1]:
                scores.highs.append((now, risk.probability))
            scores.alerted_at = scores.alerted_at or (now if risk.alert else None)
            if first_day:
                scores.mean.add(risk.probability)

    def _update_feed(self, feed: FeedSummary, latest: Value | None, set_aside: int) -> bool:
        """Return True if a new entry has arrived, whether usable or set aside."""
        newly_set_aside = self.read_before and set_aside > feed.set_aside
        feed.set_aside = set_aside
        new = False
        if latest and latest.time.timestamp() != feed.charted_at:
            feed.charted_at = latest.time.timestamp()
            new = self.read_before or self.last_at - feed.charted_at < _JUST_CHARTED
        if newly_set_aside or new:
            value = latest.value if latest and not newly_set_aside else None
            if value and feed.value and is_jump(value / feed.value):
                feed.jump, feed.jumped_at = value / feed.value, self.last_at
            feed.arrived_at, feed.value = self.last_at, value
        return newly_set_aside or new


def is_jump(factor: float) -> bool:
    """Return True if a ratio of two values is as large, either way, as a change of unit would cause."""
    return not 1 / SMALLEST_FACTOR < factor < SMALLEST_FACTOR


def _widen_usual_range(feed: FeedSummary, latest: Value | None) -> None:
    feed.any_set_aside |= feed.set_aside > 0
    if latest and latest.value and latest.value > 0:  # zero is zero in any unit
        feed.low, feed.high = min(feed.low or latest.value, latest.value), max(feed.high or 0, latest.value)


def _set_aside_by_concept(doubts: Sequence[DoubtCount]) -> Counter[str]:
    """Count the values of each measurement that look as if they came in another unit."""
    counts: Counter[str] = Counter()
    for doubt in doubts:
        if doubt.reason in SIGNS_OF_ANOTHER_UNIT:
            counts.update(dict.fromkeys(MEASUREMENTS.keys() & doubt.concepts, doubt.count))
    return counts


def _is_retracted(assessment: MonitoredAssessment, since_onset: float, label: str) -> bool:
    """Return True if a label has gone too soon for recovery. Treated sepsis has no alert to withdraw."""
    return since_onset < _SHORTEST_COURSE[label] and assessment.state != "cannot-assess" and not assessment.read_failed
