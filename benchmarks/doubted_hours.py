"""How many ICU hours are "cannot assess", and why? A service that is always unsure is ignored.

python benchmarks/doubted_hours.py SOURCE
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np

from app.assessment.batch import CANNOT_ASSESS, AssessmentConfig, Batch
from app.chart.stays import batches
from app.settings import Settings
from app.site import Site

RESAMPLES = 2000


def main(path: Path) -> None:
    """Print the share of ICU hours that cannot be assessed, with an interval by resampling stays, and each cause."""
    source = Site(Settings()).open(str(path))
    hours, unassessed, flagged = [], [], 0
    causes: Counter[str] = Counter()
    for stays in batches(map(source.chart, source.patient_ids())):
        icu = [
            stay
            for stay in stays
            if any(place.start == stay.start and place.kind == "icu" for place in stay.chart.encounters)
        ]
        if not icu:
            continue
        batch = Batch(icu, AssessmentConfig())
        grid = batch.grid
        cannot = grid.in_stay & (batch.state == CANNOT_ASSESS)
        hours += np.bincount(grid.stay[grid.in_stay], minlength=len(icu)).tolist()
        unassessed += np.bincount(grid.stay[cannot], minlength=len(icu)).tolist()
        flagged += int((np.any(list(batch.doubts.values()), axis=0) & grid.in_stay & ~cannot).sum())
        causes.update({cause: int((rows & cannot).sum()) for cause, rows in batch.doubts.items()})
    drawn = np.random.default_rng(0).integers(len(hours), size=(RESAMPLES, len(hours)))
    low, high = np.quantile(
        np.array(unassessed)[drawn].sum(axis=1) / np.array(hours)[drawn].sum(axis=1), [0.025, 0.975]
    )
    print(f"{len(hours)} ICU stays, {sum(hours):,} hours")
    print(f"Cannot assess: {sum(unassessed) / sum(hours):.2%} (95% interval {low:.2%} to {high:.2%})")
    print(f"Sepsis or shock that may be worse than shown: {flagged / sum(hours):.2%}")
    for cause, count in (+causes).most_common(12):
        print(f"{count:7,} h  {cause}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
