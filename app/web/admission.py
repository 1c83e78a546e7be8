"""The admission that a patient's page is about, and what happened in it: also after a death or a discharge."""

import dataclasses
from collections.abc import Iterator
from datetime import datetime
from typing import Literal, NamedTuple

from app.assessment.batch import Batch
from app.cards.phrases import capital
from app.chart.chart import Chart
from app.chart.stays import Stay, stay_at
from app.chart.time import FOREVER, to_datetime
from app.clinical.infection import Suspicion
from app.clinical.sepsis3 import Episode
from app.terminology.catalog import CARE

Ending = Literal["death", "discharge"]
_TONES = ("infection", "sepsis", "shock", "done", "calm")  # the order of milestones at one moment


class ShownAdmission(NamedTuple):
    """A stay up to now, or up to its end."""

    stay: Stay
    ended_by: Ending | None = None


class Milestone(NamedTuple):
    """An onset, a recovery or the end of the admission."""

    time: datetime
    text: str
    tone: str  # the CSS class, and the name of the icon
    evidence: str = ""


def latest_admission(chart: Chart, now: float) -> ShownAdmission | None:
    """Return the admission that the patient is in, or else their last."""
    died = chart.patient.died <= now
    if not died and (stay := stay_at(chart, now)):
        return ShownAdmission(stay)
    # The course is drawn only up to the death, and every hour until then is assessed as a living patient's.
    alive = dataclasses.replace(chart, patient=chart.patient._replace(died=FOREVER))
    if died and (stay := stay_at(alive, chart.patient.died)):
        return ShownAdmission(stay, "death")
    discharges = [encounter.end for encounter in chart.encounters if encounter.end <= now]
    stay = stay_at(alive, max(discharges)) if discharges else None
    return ShownAdmission(stay, "discharge") if stay else None


def milestones(batch: Batch, ended_by: Ending | None) -> list[Milestone]:
    """Return each episode's onsets and end, oldest first, of a batch of one stay."""
    found = list(_onsets_and_recoveries(batch))
    if ended_by:
        text = "Died" if ended_by == "death" else "Discharged"
        found.append(Milestone(to_datetime(batch.grid.time[-1]), text, "calm"))
    return sorted(dict.fromkeys(found), key=lambda milestone: (milestone.time, _TONES.index(milestone.tone)))


def _onsets_and_recoveries(batch: Batch) -> Iterator[Milestone]:
    episodes, times = batch.course.episodes, batch.grid.time
    for rows, episode in episodes.runs:
        # An onset may be dated again while its state lasts, so each is taken from the last hour of that state.
        is_last = rows.stop == len(times)
        after = None if is_last else episodes.at[rows.stop]
        for onset, ending in _states_that_end(episode, after):
            yield onset
            if not is_last and ending:
                yield Milestone(to_datetime(times[rows.stop]), ending, "done")


def _states_that_end(episode: Episode, after: Episode | None) -> Iterator[tuple[Milestone, str]]:
    """Yield the onset of each state that does not go on into the next hour, and the words for its end."""
    if after is None:
        suspicion = episode.suspicion
        onset = Milestone(to_datetime(suspicion.time), "Infection suspected", "infection", _evidence_for(suspicion))
        yield onset, "Episode ended"
    if episode.sepsis and not (after and after.sepsis):
        yield (
            Milestone(to_datetime(episode.sepsis.happened), "Sepsis onset", "sepsis"),
            "Sepsis resolved" if after else "",
        )
    if episode.shock and not (after and after.shock):
        yield Milestone(to_datetime(episode.shock.moment.happened), "Shock onset", "shock"), "Shock resolved"


def _evidence_for(suspicion: Suspicion) -> str:
    culture = CARE[suspicion.culture.kind].label if suspicion.culture else None
    antibiotic = suspicion.antibiotic.drug if suspicion.antibiotic else None
    otherwise = "A clinician confirmed it" if suspicion.basis == "clinician" else "Sepsis was diagnosed"
    return capital(" and ".join(filter(None, (culture, antibiotic)))) or otherwise
