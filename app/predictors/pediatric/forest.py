"""The paper's balanced random forest, as plain arrays: grown by scikit-learn, and scored without it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from app.chart.arrays import Bools, Floats, Ints

TREES = 400
# With these limits no leaf describes a single hour, and the file stays small however many patients there are.
SMALLEST_LEAF, MOST_LEAVES = 20, 128
ROWS_AT_ONCE = 128  # so that scoring stays in the processor's cache


class Forest(NamedTuple):
    """The nodes of every tree, end to end."""

    roots: Ints
    feature: Ints
    threshold: Floats
    left: Ints  # the right child is the node after it; -1 at a leaf
    event: Bools  # a leaf's vote
    prior: Floats  # the log-odds of an event in the training rows

    @classmethod
    def fit(cls, features: Floats, label: Bools, seed: int) -> Self:
        """Grow each tree on a bootstrap sample of the event rows and an equal number of the others."""
        from sklearn.tree import DecisionTreeClassifier

        random = np.random.default_rng(seed)
        events, others = np.flatnonzero(label), np.flatnonzero(~label)
        trees = []
        for state in random.integers(2**31, size=TREES):
            rows = np.concatenate([random.choice(events, len(events)), random.choice(others, len(events))])
            tree = DecisionTreeClassifier(
                max_features="sqrt", min_samples_leaf=SMALLEST_LEAF, max_leaf_nodes=MOST_LEAVES, random_state=state
            )
            trees.append(tree.fit(features[rows], label[rows]))
        return cls.of(trees, np.log(len(events) / len(others)))

    @classmethod
    def of(cls, classifiers: Sequence[Any], prior: float) -> Self:
        """Flatten fitted scikit-learn trees into arrays.

        They must have been grown best first, as `max_leaf_nodes` makes them, so that siblings have adjacent numbers.
        """
        trees = [tree.tree_ for tree in classifiers]
        assert all(((tree.children_right == tree.children_left + 1) | (tree.children_left < 0)).all() for tree in trees)
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum(sizes) - sizes
        left = np.concatenate([tree.children_left for tree in trees])
        return cls(
            roots,
            np.concatenate([tree.feature for tree in trees]),
            np.concatenate([tree.threshold for tree in trees]),
            np.where(left < 0, -1, left + np.repeat(roots, sizes)),
            np.concatenate([tree.value[:, 0].argmax(axis=1) == 1 for tree in trees]),
            np.array(prior),
        )

    def check(self) -> None:
        """Raise ValueError unless every branch leads to a later node. Scoring a loop would never end."""
        branches = np.flatnonzero(self.left >= 0)
        if (self.left[branches] <= branches).any():
            raise ValueError("its forest holds something that is not a tree")

    def votes(self, features: Floats) -> Ints:
        """Count, for each row, the trees that vote for an event."""
        rounded = features.astype(np.float32).astype(float, order="C")  # as the trees saw their training rows
        blocks = np.split(rounded, range(ROWS_AT_ONCE, len(rounded), ROWS_AT_ONCE))
        return np.concatenate([self.event[self._leaves(block)].sum(axis=1) for block in blocks])

    def log_odds(self, features: Floats) -> Floats:
        """Return each row's log-odds: the votes' odds among balanced classes, corrected by the prior."""
        votes = self.votes(features)
        return np.log((votes + 0.5) / (len(self.roots) - votes + 0.5)) + self.prior

    def _leaves(self, features: Floats) -> Ints:
        """Return the leaf that each row reaches in each tree: shape (rows, trees)."""
        rows, columns = features.shape
        node = np.tile(self.roots, rows)
        row_start = np.repeat(np.arange(rows) * columns, len(self.roots))
        not_at_leaf = np.flatnonzero(self.left[node] >= 0)
        while len(not_at_leaf):
            current = node[not_at_leaf]
            goes_right = features.take(row_start[not_at_leaf] + self.feature[current]) > self.threshold[current]
            current = self.left[current] + goes_right  # the right child follows the left
            node[not_at_leaf] = current
            not_at_leaf = not_at_leaf[self.left[current] >= 0]
        return node.reshape(rows, len(self.roots))
