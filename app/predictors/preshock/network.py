"""Training the GRU in torch, and writing it as ONNX. This module needs the `rnn` extra."""

from copy import deepcopy

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper

from app.evaluation.arrays import Bools, Floats, Ints

LAYERS = 3
UNITS = 16
BATCH = 512
MOST_EPOCHS = 64
PATIENCE = 6  # epochs without a better validation loss
VALIDATION_ONE_IN = 5  # patients


class GruNetwork(torch.nn.Module):
    """A stacked GRU with one linear output."""

    def __init__(self, streams: int) -> None:
        super().__init__()
        self.gru = torch.nn.GRU(streams, UNITS, LAYERS)
        self.head = torch.nn.Linear(UNITS, 1)

    def forward(self, steps: torch.Tensor) -> torch.Tensor:
        """Return each row's log-odds, from an input of shape (steps, rows, streams)."""
        return self.head(self.gru(steps)[0][-1])[:, 0]


def train(steps: Floats, label: Bools, patient: Ints, seed: int) -> GruNetwork:
    """Train by RMSprop on class-balanced cross-entropy, and return the epoch that did best on unseen patients."""
    torch.manual_seed(seed)
    torch.set_num_threads(1)  # the same weights whatever the number of cores; a net this small gains nothing from more
    random = np.random.default_rng(seed)
    held_out = np.isin(patient, random.permutation(np.unique(patient))[::VALIDATION_ONE_IN])
    inputs, target = torch.tensor(steps), torch.tensor(label, dtype=torch.float32)
    validation = torch.tensor(held_out)
    balanced = torch.nn.BCEWithLogitsLoss(pos_weight=(1 - target).sum() / target.sum())

    network = GruNetwork(steps.shape[2])
    optimiser = torch.optim.RMSprop(network.parameters(), lr=1e-3, alpha=0.9)
    best, lowest_loss, best_epoch = network, np.inf, 0
    for epoch in range(MOST_EPOCHS):
        for batch in torch.split(torch.tensor(random.permutation(np.flatnonzero(~held_out))), BATCH):
            optimiser.zero_grad()
            balanced(network(inputs[:, batch]), target[batch]).backward()
            optimiser.step()
        with torch.no_grad():
            loss = float(balanced(network(inputs[:, validation]), target[validation]))
        if loss < lowest_loss:
            best, lowest_loss, best_epoch = deepcopy(network), loss, epoch
        elif epoch - best_epoch >= PATIENCE:
            break
    return best


def to_onnx(network: GruNetwork) -> bytes:
    """Return the network as a serialised ONNX graph.

    The graph is written node by node, because torch's exporter needs more packages and records local file paths.
    """
    weights = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
    constants = {"zero": np.array([0]), "one": np.array([1]), "w": weights["head.weight"], "b": weights["head.bias"]}
    nodes, layer_input = [], "steps"
    for layer in range(LAYERS):
        input_weights, hidden_weights, *biases = (
            _update_gate_first(weights[f"gru.{name}_l{layer}"])
            for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        parameters = {f"w{layer}": input_weights, f"r{layer}": hidden_weights, f"b{layer}": np.concatenate(biases)}
        constants |= {name: value[None] for name, value in parameters.items()}
        outputs = [f"every{layer}", f"last{layer}"]
        inputs = [layer_input, *parameters]
        nodes.append(helper.make_node("GRU", inputs, outputs, hidden_size=UNITS, linear_before_reset=1))
        layer_input = f"layer{layer}"
        nodes.append(helper.make_node("Squeeze", [outputs[0], "one"], [layer_input]))
    nodes.append(helper.make_node("Squeeze", [outputs[1], "zero"], ["state"]))
    nodes.append(helper.make_node("Gemm", ["state", "w", "b"], ["log_odds"], transB=1))
    graph = helper.make_graph(
        nodes,
        "preshock",
        [helper.make_tensor_value_info("steps", TensorProto.FLOAT, ["steps", "rows", network.gru.input_size])],
        [helper.make_tensor_value_info("log_odds", TensorProto.FLOAT, ["rows", 1])],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()


def _update_gate_first(stacked: Floats) -> Floats:
    """Reorder stacked gate weights from torch's order to ONNX's."""
    reset, update, candidate = np.split(stacked, 3)
    return np.concatenate([update, reset, candidate])
