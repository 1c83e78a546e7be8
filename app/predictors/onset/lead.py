"""Estimates from an episode's evidence its lead: the hours from the start of infection to its suspicion."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from app.chart.arrays import Floats, Ints, filled
from app.predictors.onset.evidence import LEADS, Evidence
from app.predictors.onset.library import Library
from app.predictors.onset.trajectories import normalised

COMMUNITY_ONSET_HOURS = 12  # an infection suspected this soon after admission began before the chart does
CLIP_SD = 2.5  # severity is clipped at this many standard deviations
# Any scale would do for these, but the fit's penalty favours weights near 1.
LOG_LEADS = np.log(LEADS / 20)
_TEN_HOURS, _SEVERITY_SCALE = 10, 0.06


class Lead(NamedTuple):
    """The hours from infection to suspicion, with their interval."""

    hours: float
    low: float
    high: float


class FixedLead(Struct, frozen=True, tag="fixed-lead"):
    """The baseline rule: every infection began the library's usual time before it was suspected."""

    usual: Lead

    def lead(self, evidence: Evidence, votes: Floats) -> Lead:
        """Return the usual lead, whatever the evidence."""
        return self.usual


class CombinedLead(Struct, frozen=True, tag="combined"):
    """A conditional logit over the candidate leads: each gets a probability, from a weighted sum of its evidence."""

    weights: list[float]  # of the columns of `lead_features`
    severity_weights: list[float]
    severity_centre: list[float]
    severity_spread: list[float]
    tails: tuple[float, float]  # the cumulative probabilities at which the interval ends

    def lead(self, evidence: Evidence, votes: Floats) -> Lead:
        """Return the median of the candidates, and their interval."""
        severity = standard_severity(evidence, self.severity_centre, self.severity_spread)
        scores = (lead_features(evidence, votes) * self.weights).sum(axis=1)
        scores += severity @ self.severity_weights * LOG_LEADS
        cumulative = np.exp(scores - scores.max()).cumsum()
        quantiles = (cumulative / cumulative[-1]).searchsorted([0.5, *self.tails])
        hours, low, high = LEADS[np.minimum(quantiles, len(LEADS) - 1)].tolist()
        # Each candidate stands for the hour around it.
        return Lead(hours, min(low, hours) - 0.5, max(high, hours) + 0.5)


LeadRule = FixedLead | CombinedLead


def neighbour_votes(library: Library, evidence: Evidence, patients: tuple[int, Ints] | None = None) -> Floats:
    """Return the lead that the nearest neighbour implies at each time point of the early course.

    If `patients` gives this patient's number and each library entry's, nobody is matched with themselves.
    """
    queries = normalised(evidence.trajectories, library.biomarkers)
    patient_numbers = (np.full(len(queries), patients[0]), patients[1]) if patients else None
    votes = library.nearest(queries, patient_numbers).hours - evidence.trajectory_hours
    return votes[~np.isnan(votes)]


def lead_features(evidence: Evidence, votes: Floats) -> Floats:
    """Return the conditional logit's features: a row for each candidate lead, and a column for each weight."""
    zeros = np.zeros(len(LEADS))
    from_votes = np.abs(LEADS[:, None] - votes).mean(axis=1) / _TEN_HOURS if len(votes) else zeros
    before_signs = filled(LEADS - evidence.first_signs_lead) / _TEN_HOURS
    community_onset = evidence.hours_in_hospital <= COMMUNITY_ONSET_HOURS
    stay_before = np.log(np.maximum(evidence.hours_in_hospital - LEADS, 1) / 24)
    # Community and hospital onset have weights of their own, so the other kind's columns are zero.
    on_arrival, in_hospital = [LOG_LEADS, from_votes], [stay_before, stay_before**2, from_votes]
    return np.column_stack(
        [
            LOG_LEADS,
            LOG_LEADS**2,
            *(on_arrival if community_onset else [zeros] * len(on_arrival)),
            *([zeros] * len(in_hospital) if community_onset else in_hospital),
            np.abs(before_signs),
            np.minimum(before_signs, 0),
            evidence.drifts,
            evidence.drifts**2 / 4,
        ]
    )


def standard_severity(evidence: Evidence, centre: list[float], spread: list[float]) -> Floats:
    """Return the severity as scaled standard scores for a community onset, and zeros for a hospital onset."""
    if evidence.hours_in_hospital > COMMUNITY_ONSET_HOURS:
        return np.zeros(len(centre))
    return filled((evidence.severity - centre) / spread).clip(-CLIP_SD, CLIP_SD) * _SEVERITY_SCALE
