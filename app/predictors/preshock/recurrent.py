"""The GRU as it is served: an ONNX graph. Only fitting needs torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import msgspec
import numpy as np

from app.chart.arrays import Floats
from app.errors import ModelError
from app.evaluation import Outcomes
from app.predictors.preshock.features import STEPS, ShockInput
from app.predictors.preshock.learner import InputScaler, Learner, training_rows

BATCH = 8192  # rows scored at a time, to bound memory


class GruLearner(Learner):
    """The GRU learner, run by ONNX Runtime."""

    def __init__(self, scale: InputScaler, graph: bytes) -> None:
        import onnxruntime  # type: ignore[import-untyped]

        self._scale, self._graph = scale, graph
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    @classmethod
    def fit(cls, features: Floats, outcomes: Outcomes, columns: Sequence[ShockInput], seed: int) -> Self:
        """Train the GRU in torch and convert it to ONNX. Raises ModelError without the `rnn` extra."""
        try:
            from app.predictors.preshock import network
        except ImportError as error:
            raise ModelError("Training the GRU needs torch and onnx: pip install '.[rnn]'.") from error

        rows = training_rows(outcomes, seed)
        scale = InputScaler.fit(features[rows, -features.shape[1] // STEPS :])
        trained = network.train(_steps(scale, features[rows]), outcomes.case[rows], outcomes.patient[rows], seed)
        return cls(scale, network.to_onnx(trained))

    def score(self, features: Floats) -> Floats:
        """Return the network's output for each row, run in batches."""
        batches = np.split(features, range(BATCH, len(features), BATCH))
        scores = [self._session.run(None, {"steps": _steps(self._scale, batch)})[0][:, 0] for batch in batches]
        return np.concatenate(scores).astype(float)

    def save(self, folder: Path) -> None:
        """Write the input scaling to `scale.json`, and the network to `gru.onnx`."""
        (folder / "scale.json").write_bytes(msgspec.json.encode(self._scale) + b"\n")
        (folder / "gru.onnx").write_bytes(self._graph)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read the scaling and the network. Raises ValueError if the network cannot be run."""
        scale = msgspec.json.decode((folder / "scale.json").read_bytes(), type=InputScaler)
        graph = (folder / "gru.onnx").read_bytes()
        try:
            return cls(scale, graph)
        except Exception as error:  # onnxruntime's errors have no base of their own
            raise ValueError(f"gru.onnx cannot be run: {error}") from error


def _steps(scale: InputScaler, features: Floats) -> Floats:
    """Return the features scaled, with shape (STEPS, rows, streams)."""
    return scale(features.reshape(len(features), STEPS, -1)).astype("float32").swapaxes(0, 1)
