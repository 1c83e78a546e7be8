"""Splits patients into a training set and a held-out set. No patient is in both."""

from typing import NamedTuple

import numpy as np

from app.chart.arrays import Bools
from app.chart.time import FOREVER
from app.errors import InputError
from app.predictors.card import CohortStep, Span, SplitBy
from app.training.rows import Rows
from app.training.stay_log import StayLog

HELD_OUT = 5  # one patient in this many
LEARNED_FROM, SET_ASIDE = "Learned from", "Set aside, to report on"
FURTHER_CASES = "Learned from in the hours before onset only"


class Split(NamedTuple):
    """Which rows are for training and which are held out, with the cohort table that counts their stays."""

    training: Bools
    held_out: Bools
    further_cases: Rows | None  # those that may be trained on
    cohort_table: list[CohortStep]


class _Exclusions(NamedTuple):
    """The rows that must not be trained on, by reason."""

    seen_by_parent: Bools
    held_out: Bools
    readmitted: Bools  # an earlier patient's stay in the held-out period

    @property
    def allowed(self) -> Bools:
        return ~(self.seen_by_parent | self.held_out | self.readmitted)


def split_by(stay_log: StayLog, requested: SplitBy | None = None) -> SplitBy:
    """Return how to split: as requested, or else by time where the dates are real."""
    if requested == "time" and not stay_log.dated:
        raise InputError("Public data has no real dates, so it cannot be split by time. Leave out --split.")
    return requested or ("time" if stay_log.origins == {"site"} else "patient")


def split_rows(rows: Rows, seed: int, by: SplitBy, parent_span: Span | None = None) -> Split:
    """Split the rows by patient.

    `parent_span` is the training period of the model being adapted. Its patients are left out of both sets, since that
    model's scores for them are too good.
    """
    cutoff = _cutoff(rows, _seen_by_parent(rows, parent_span)) if by == "time" else None
    excluded = _exclusions(rows, seed, cutoff, parent_span)
    training = excluded.allowed & rows.scorable
    stays = rows.outcomes.count_stays
    left_out = {
        "the model being adapted may have seen the patient": stays(excluded.seen_by_parent),
        "an earlier patient, readmitted during the period set aside": stays(excluded.readmitted),
        "no hour has the model's inputs": stays(excluded.allowed) - stays(training),
    }
    used = {LEARNED_FROM: stays(training), SET_ASIDE: stays(excluded.held_out)}
    further = rows.further_cases
    if further:
        further = further.select(_exclusions(further, seed, cutoff, parent_span).allowed)
        used = {FURTHER_CASES: further.summary.stays} | used
    return Split(training, excluded.held_out, further, rows.stay_log.table(left_out, used))


def _seen_by_parent(rows: Rows, parent_span: Span | None) -> Bools:
    """Return a mask of the rows of patients whom the parent model may have been trained on."""
    if parent_span and rows.stay_log.dated:
        return ~rows.stay_log.came_after(parent_span)[rows.outcomes.stay]
    return np.zeros(len(rows.outcomes), dtype=bool)


def _cutoff(rows: Rows, seen_by_parent: Bools) -> float:
    """Return the time from which the latest fifth of the patients were first admitted."""
    if seen_by_parent.all():
        return FOREVER
    first_admitted = rows.stay_log.column("first_admitted")[rows.outcomes.stay[~seen_by_parent]]
    _, row_of_each_patient = np.unique(rows.outcomes.patient[~seen_by_parent], return_index=True)
    return float(np.quantile(first_admitted[row_of_each_patient], 1 - 1 / HELD_OUT, method="higher"))


def _exclusions(rows: Rows, seed: int, cutoff: float | None, parent_span: Span | None) -> _Exclusions:
    """Hold out the patients first admitted from the cutoff on or, with no cutoff, a random fifth."""
    stay_log, stay, seen = rows.stay_log, rows.outcomes.stay, _seen_by_parent(rows, parent_span)
    if cutoff is None:
        return _Exclusions(seen, ~seen & (rows.fold(HELD_OUT, seed) == 0), np.zeros(len(stay), dtype=bool))
    held_out = stay_log.column("first_admitted")[stay] >= cutoff
    return _Exclusions(seen, held_out, ~seen & ~held_out & (stay_log.column("admitted")[stay] >= cutoff))
