"""Quick SOFA (Singer et al. 2016)."""

from functools import partial

from app.clinical.bedside.score import BedsideScore, add_up

QSOFA = BedsideScore("qsofa", "qSOFA", partial(add_up, "qsofa"))
