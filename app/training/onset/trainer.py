"""The trainer of the model that estimates the time since infection."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from app.chart.arrays import Ints
from app.chart.chart import Chart
from app.errors import InputError, ModelError
from app.evaluation import Estimate
from app.predictors.base import Option
from app.predictors.card import FORMAT, CohortStep, SplitBy
from app.predictors.onset.card import OnsetCard, OnsetEvaluation
from app.predictors.onset.lead import LeadRule, neighbour_votes
from app.predictors.onset.model import OnsetModel, version_of
from app.predictors.storage import load_onset
from app.reports.model.onset_card import performance_summary
from app.reports.model.onset_report import write_onset_report
from app.training.identity import data_digest
from app.training.onset.cases import SUSPICION, Cases, KnownTimes, find_cases, listed_times, procedure_times
from app.training.onset.combine import clearly_beats, fit_combined, fit_fixed_lead
from app.training.onset.evaluate import evaluate, moment_figures
from app.training.onset.fit import Fitted, fit
from app.training.onset.times_file import read_times
from app.training.splitting import LEARNED_FROM, SET_ASIDE, split_by
from app.training.trainer import Trained, Trainer, TrainingRun

DEFAULTS: dict[str, Option] = {
    "method": "combined",
    "times": "",
    "index_procedure": "",
    "spacing_hours": 4.0,
    "range_hours": 48.0,
    "coverage": 0.9,
}
FEWEST_CASES = 20
FEWEST_SUSPECTED = 10  # among those learned from
TRAINING_SHARE = 0.7
LONGEST_RANGE = 336  # hours
MOST_TIME_POINTS = 5000  # in a library: one patient's search then takes under a millisecond


class OnsetTrainer(Trainer):
    """Builds a library from patients with known times of infection, and fits the rule that dates an onset."""

    def _fit(self, charts: Iterable[Chart], run: TrainingRun) -> Trained:
        data, seed, plan, progress = run.data, run.seed, run.plan, run.progress
        if plan.adapt in ("recalibrate", "continue") or plan.threshold:
            raise InputError("The onset model predicts no risk: it is always built anew, and it has no threshold.")
        options = DEFAULTS | self.options
        spacing, range_hours, coverage = _checked_options(options)
        known = self._known_times()
        if known is SUSPICION:
            raise InputError(
                "A library needs known times of infection: "
                "add --option times=FILE.csv or --option 'index_procedure=SYSTEM|CODE'."
            )
        cases = find_cases(charts, known, self.definition, spacing, range_hours)
        by = split_by(cases.stay_log, plan.split)
        training, held_out = map(cases.among, _split(cases, seed, by))

        progress(f"Searching the biomarkers of {training.hours.patients:,} patients")
        fitted = fit(
            training.among(_library_patients(training, seed)).hours, spacing=spacing, coverage=coverage, seed=seed
        )
        rule, error_saved = None, None
        if options["method"] != "paper":
            progress("Weighing the evidence for each moment of onset")
            rule, error_saved = _best_rule(fitted, training, held_out, coverage, seed)
        card = OnsetCard(
            format=FORMAT if rule else 1,
            name=self.name,
            version=version_of(fitted.library, fitted.tolerances, rule),
            grade=cases.grade,
            data=data,
            seed=seed,
            options={name: value for name, value in options.items() if name != "times" and value != ""},
            definition=self.definition.name,
            data_digest=data_digest(cases.hours.values, cases.hours.since_infection),
            split=by,
            span=cases.stay_log.span(training.stays) if by == "time" else None,
            make_up=cases.stay_log.make_up(training.stays),
            cohort_table=_cohort_table(training, held_out),
            patients=training.hours.patients,
            usual_lead_hours=fit_fixed_lead(training.episodes, coverage).usual.hours if training.episodes else None,
            error_saved=error_saved,
            search=fitted.search,
        )
        model = OnsetModel(fitted.library, fitted.tolerances, rule, card)

        progress(f"Judging it on {held_out.hours.patients:,} other patients")
        evaluation = evaluate(model, held_out, f"the patients set aside from {data}")
        model = replace(model, card=msgspec.structs.replace(card, evaluation=evaluation))
        summary = f"{performance_summary(model)} {_describe_usable_patients(cases)}"
        return Trained(model, partial(write_onset_report, model=model), summary)

    def _evaluate(self, charts: Iterable[Chart], folder: Path | None, data: str) -> OnsetEvaluation:
        if fixed := sorted(self.options.keys() - {"times", "index_procedure"}):
            raise InputError(f"{', '.join(fixed)} can be set only when the library is built.")
        model = load_onset(folder)
        cases = find_cases(
            charts, self._known_times(), self.definition, model.library.spacing, model.library.range_hours
        )
        return evaluate(model, cases, data)

    def _known_times(self) -> KnownTimes:
        times, procedure = (str(self.options.get(name, "")) for name in ("times", "index_procedure"))
        if times and procedure:
            raise InputError("Give either times or index_procedure, not both.")
        if times:
            return listed_times(read_times(Path(times).expanduser()))
        if not procedure:
            return SUSPICION
        system, _, code = (part.strip() for part in procedure.partition("|"))
        if not system or not code:
            raise InputError("Write index_procedure as SYSTEM|CODE, in quotes: 'http://snomed.info/sct|80146002'.")
        return procedure_times(system, code)


def _checked_options(options: dict[str, Option]) -> tuple[int, int, float]:
    """Return the spacing, the range and the coverage, or raise InputError."""
    spacing, range_hours, coverage = (float(options[name]) for name in ("spacing_hours", "range_hours", "coverage"))
    if options["method"] not in ("combined", "paper"):
        raise InputError("method is combined or paper.")
    if spacing not in range(1, 25):
        raise InputError("spacing_hours is a whole number from 1 to 24.")
    if not 4 * spacing <= range_hours <= LONGEST_RANGE or range_hours % spacing:
        raise InputError(
            f"range_hours is a multiple of spacing_hours: at least 4 times it, and at most {LONGEST_RANGE}."
        )
    if not 0.5 <= coverage < 1:
        raise InputError("coverage is a share from 0.5 up to 1, such as 0.9.")
    return int(spacing), int(range_hours), coverage


def _split(cases: Cases, seed: int, by: SplitBy) -> tuple[Ints, Ints]:
    """Return the training patients and the held-out ones."""
    patients = np.unique(cases.hours.at_time_points.patient)
    if len(patients) < FEWEST_CASES:
        raise ModelError(
            f"A library needs at least {FEWEST_CASES} adults with a known time. {_describe_usable_patients(cases)}"
        )
    order = np.random.default_rng(seed).permutation(len(patients))
    if by == "time":
        order = np.argsort(cases.stay_log.column("first_admitted")[np.searchsorted(cases.patient_of_stay, patients)])
    count = round(TRAINING_SHARE * len(patients))
    return patients[order[:count]], patients[order[count:]]


def _library_patients(training: Cases, seed: int) -> Ints:
    """Return as many of the patients as the library has room for. The others still help to weigh the evidence."""
    patients, time_points = np.unique(training.hours.at_time_points.patient, return_counts=True)
    order = np.random.default_rng(seed).permutation(len(patients))
    return patients[order[time_points[order].cumsum() <= MOST_TIME_POINTS]]


def _best_rule(
    fitted: Fitted, training: Cases, held_out: Cases, coverage: float, seed: int
) -> tuple[LeadRule, Estimate | None]:
    """Return the combined rule if it clearly beats the fixed lead, or else that lead.

    The choice is made by cross-validation among the training patients. With it comes the share of error that the
    combined rule saves on the held-out ones.
    """
    library, episodes = fitted.library, training.episodes
    suspected = len({episode.patient for episode in episodes})
    if suspected < FEWEST_SUSPECTED:
        raise ModelError(
            f"Onset is dated from suspicion, which the charts show for only {suspected} of the patients to learn from. "
            f"It takes {FEWEST_SUSPECTED}. Add charts with cultures and antibiotics, or use --option method=paper."
        )
    votes = [
        neighbour_votes(library, episode.evidence_for(library), (episode.patient, fitted.patient_of_entry))
        for episode in episodes
    ]
    fixed = fit_fixed_lead(episodes, coverage)
    combined, out_of_fold_leads = fit_combined(episodes, votes, coverage, seed)
    rule = combined if clearly_beats(out_of_fold_leads, fixed, episodes) else fixed
    if not held_out.episodes:
        return rule, None
    accuracy = moment_figures(combined, library, held_out.episodes, fixed.usual.hours).accuracy
    assert accuracy
    return rule, accuracy.error_saved


def _cohort_table(training: Cases, held_out: Cases) -> list[CohortStep]:
    used = {LEARNED_FROM: len(training.stays), SET_ASIDE: len(held_out.stays)}
    unused = int((training.stay_log.column("left_out") == "").sum()) - sum(used.values())
    return training.stay_log.table({"a child, or no vital signs soon after the infection": unused}, used)


def _describe_usable_patients(cases: Cases) -> str:
    usable, listed = cases.hours.at_time_points.patients, len(cases.known_times.listed_patients)
    if not listed:
        return f"{usable:,} patients could be used."
    return (
        f"Of {listed:,} patients listed, {usable:,} could be used and {cases.unknown_patients:,} are not in the source."
    )
