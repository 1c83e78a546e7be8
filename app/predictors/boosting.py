"""Gradient-boosted trees, for the methods that use them."""

import gzip
import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import xgboost
from scipy.special import logit

from app.chart.arrays import Bools, Floats

_ONE_THREAD_BELOW = 5000  # rows; waking a second thread costs a bedside request more than it saves
MOST_NEGATIVES = 300_000  # rows; fitting takes over a kilobyte for each, and more would teach it little


class Trees:
    """A fitted XGBoost model."""

    def __init__(self, booster: xgboost.Booster) -> None:
        self._booster = booster
        self._single_threaded = booster.copy()
        self._single_threaded.set_param({"nthread": 1})

    @classmethod
    def fit(
        cls,
        features: Floats,
        label: Bools,
        rounds: int,
        parameters: Mapping[str, Any],
        seed: int,
        offset: Floats | None = None,
    ) -> Self:
        """Fit trees to what `offset`, each row's log-odds from elsewhere, leaves unexplained. Scores exclude it."""
        settings = _settings(parameters, seed)
        rows = {"data": features, "label": label}
        if offset is not None:
            rate = (label.sum() + 1) / (np.exp(offset).sum() + label.sum() + 2)  # smoothed, at an offset of zero
            settings["base_score"] = rate
            rows["base_margin"] = offset + logit(rate)
        data = xgboost.QuantileDMatrix(**_downsampled(rows, seed), max_bin=settings.get("max_bin", 256))
        return cls(xgboost.train(settings, data, rounds))

    def continued(
        self, features: Floats, label: Bools, rounds: int, parameters: Mapping[str, Any], seed: int, offset: Floats
    ) -> Self:
        """Return these trees, and `rounds` more that correct them on the new rows."""
        base_score = json.loads(self._booster.save_config())["learner"]["learner_model_param"]["base_score"]
        margin = offset + logit(float(base_score.strip("[]")))  # a base margin takes the place of the stored rate
        # Not binned beforehand: the old trees' cuts fall inside the new rows' bins.
        data = xgboost.DMatrix(**_downsampled({"data": features, "label": label, "base_margin": margin}, seed))
        return type(self)(xgboost.train(_settings(parameters, seed), data, rounds, xgb_model=self._booster.copy()))

    @cached_property
    def columns_used(self) -> frozenset[int]:
        """Return the columns that some tree splits on."""
        return frozenset(int(name.removeprefix("f")) for name in self._booster.get_score())

    def log_odds(self, features: Floats) -> Floats:
        """Return each row's score."""
        booster = self._single_threaded if len(features) < _ONE_THREAD_BELOW else self._booster
        return booster.inplace_predict(features, predict_type="margin").astype(float)

    def contributions(self, row: Floats, groups: Mapping[str, Sequence[int]]) -> dict[str, float]:
        """Return what each group of columns adds to one row's log-odds (Shapley values), the largest first."""
        by_column = self._single_threaded.predict(xgboost.DMatrix(row[None, :], nthread=1), pred_contribs=True)[0]
        summed = {name: float(np.sum(by_column[list(columns)])) for name, columns in groups.items()}
        return dict(sorted(summed.items(), key=lambda item: -item[1]))

    def save(self, folder: Path) -> None:
        """Write the trees to the folder."""
        (folder / "trees.ubj.gz").write_bytes(gzip.compress(self._booster.save_raw("ubj"), mtime=0))

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read what `save` wrote."""
        return cls(xgboost.Booster(model_file=bytearray(gzip.decompress((folder / "trees.ubj.gz").read_bytes()))))


def _settings(parameters: Mapping[str, Any], seed: int) -> dict[str, Any]:
    return {"objective": "binary:logistic", "tree_method": "hist", "seed": seed, **parameters}


def _downsampled(rows: dict[str, Any], seed: int) -> dict[str, Any]:
    """Keep every positive row, and a sample of the others that is weighted to stand for them all."""
    label = rows["label"]
    negative_weight = (~label).sum() / MOST_NEGATIVES
    if negative_weight <= 1:
        return rows
    kept = label | (np.random.default_rng(seed).random(len(label)) < 1 / negative_weight)
    return {name: column[kept] for name, column in rows.items()} | {"weight": np.where(label[kept], 1, negative_weight)}
