"""Who is learned from and who is set aside. No patient is on both sides."""

from typing import NamedTuple

import numpy as np

from app.chart.arrays import Bools
from app.errors import InputError
from app.predictors.card import CohortStep, Span, SplitBy
from app.training.census import Census
from app.training.cohort import Rows

HELD_OUT = 5  # one patient in this many
LEARNED_FROM, SET_ASIDE = "Learned from", "Set aside, to report on"


class Sides(NamedTuple):
    learning: Bools
    set_aside: Bools
    cohort_table: list[CohortStep]


def split_by(census: Census, asked: SplitBy | None = None) -> SplitBy:
    if asked == "time" and not census.dated:
        raise InputError("Public data has no real dates, so it cannot be split by time. Leave out --split.")
    return asked or ("time" if census.origins == {"site"} else "patient")


def divide(rows: Rows, seed: int, by: SplitBy, seen: Span | None = None) -> Sides:
    """`seen` is when a parent model learned: its scores for the patients of those days would flatter it."""
    census, stay = rows.census, rows.outcomes.stay
    nobody = np.zeros(len(stay), dtype=bool)
    known = ~census.came_after(seen)[stay] if seen and census.dated else nobody
    if by == "time" and not known.all():
        first_admitted = census.column("first_admitted")[stay]
        a_row_each = np.unique(rows.outcomes.patient[~known], return_index=True)[1]
        cut = np.quantile(first_admitted[~known][a_row_each], 1 - 1 / HELD_OUT, method="higher")
        set_aside = first_admitted >= cut
        readmitted = ~known & ~set_aside & (census.column("admitted")[stay] >= cut)
    else:
        set_aside, readmitted = ~known & (rows.fold(HELD_OUT, seed) == 0), nobody
    rest = ~(known | set_aside | readmitted)

    def stays(chosen: Bools) -> int:
        return len(rows.outcomes.first_of_each_stay(chosen))

    learning = rest & rows.scorable
    left_out = {
        "the model being adapted may have seen the patient": stays(known),
        "an earlier patient, readmitted during the period set aside": stays(readmitted),
        "no hour has the model's inputs": stays(rest) - stays(learning),
    }
    table = census.table(left_out, {LEARNED_FROM: stays(learning), SET_ASIDE: stays(set_aside)})
    return Sides(learning, set_aside, table)
