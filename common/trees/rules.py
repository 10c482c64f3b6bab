"""Format a fitted tree as text rules."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from common.data.schema import TermColumn
from common.models.estimator import Predictor
from common.models.serializable import Serializable
from common.trees.nodes import Nodes, pack_route, unpack_routes

SECONDS_PER_DAY = 86_400


@dataclass(eq=False)
class NodeStatistics(Serializable, tag="tree_notes"):
    """Statistics of the training data that the rules report and traversal does not need."""

    row_counts: np.ndarray  # (nodes,) 0 where unknown
    lower_values: np.ndarray  # (nodes, cuts) nearest training value below each threshold
    upper_values: np.ndarray  # (nodes, cuts) nearest training value above each threshold
    has_missing: np.ndarray  # (features,)


@dataclass
class Branch:
    """A node, with the condition that leads to it from its parent."""

    depth: int  # 0 is the root
    condition: str
    row_count: int
    prediction: str | None  # None unless the node is a leaf


class RulesMixin(Predictor):
    """Adds text rules to an estimator that consists of a single tree."""

    has_rules: ClassVar[bool] = True

    categories_: dict[int, np.ndarray]
    nodes_: Nodes
    node_statistics_: NodeStatistics

    def rules(self, names: Sequence[str] | None = None, categories: Any = None) -> list[str]:
        """Return the tree as text, one line per branch. See `list_branches` for the parameters."""
        return format_rules(self.list_branches(names, categories))

    def list_branches(
        self,
        names: Sequence[str] | None = None,
        categories: Any = None,
        date_columns: Sequence[int] = (),
        decide: Callable[[np.ndarray], np.ndarray] | None = None,
        is_calibrated: bool = False,
        terms: Mapping[int, TermColumn] | None = None,
    ) -> list[Branch]:
        """Return the nodes of the tree, depth first.

        `names` are the feature names, `categories[j][value]` is the label of a value of feature j,
        and `date_columns` are the features measured in seconds since 1970. `decide` maps (nodes,
        classes) probabilities, smoothed if `is_calibrated`, to class labels. If it is None, a leaf
        shows its majority class or, for regression, its mean. `terms` are the word-count features.
        """
        self.check_fitted()
        nodes, statistics = self.nodes_, self.node_statistics_
        if names is None:
            default_names = [f"x{j}" for j in range(self.n_features_in_)]
            names = getattr(self, "feature_names_in_", default_names)
        node_classes = None
        if decide is not None:
            probabilities = nodes.leaf_values[nodes.outcome]
            if is_calibrated:
                probabilities = self.smooth_probabilities(probabilities, statistics.row_counts)
            node_classes = self.encode_targets(decide(probabilities))

        def format_leaf(leaf_id: int) -> str:
            values = nodes.leaf_values[nodes.outcome[leaf_id]]
            if self.task.is_regression:
                return f"{values[0]:.6g}"
            class_index = values.argmax() if node_classes is None else node_classes[leaf_id]
            return f"{self.class_labels[class_index]} ({values[class_index]:.0%})"

        category_labels = _make_category_labels(self.categories_, categories)
        formatter = _BranchFormatter(
            nodes, statistics, names, category_labels, date_columns, terms or {}
        )
        return list(formatter.iterate_branches(format_leaf))

    def smooth_probabilities(self, p: np.ndarray, n: np.ndarray) -> np.ndarray:
        """Return the input of calibration for leaves of `n` rows with class fractions `p`."""
        raise NotImplementedError


@dataclass
class _BranchFormatter:
    """Converts the nodes of one tree to `Branch` records."""

    nodes: Nodes
    statistics: NodeStatistics
    names: Sequence[str]
    category_labels: Mapping[int, Sequence[str]]  # per feature, the labels of codes 1, 2, ...
    date_columns: Sequence[int]  # features measured in seconds since 1970
    terms: Mapping[int, TermColumn]  # features that count a word

    def iterate_branches(self, format_leaf: Callable[[int], str]) -> Iterator[Branch]:
        """Yield the nodes depth first. `format_leaf` maps a leaf id to the text of its prediction.

        A condition lists only the categories that can reach its node.
        """
        nodes = self.nodes
        all_codes = {
            j: set(range(1, len(labels) + 1)) for j, labels in self.category_labels.items()
        }
        stack = [(int(nodes.roots[0]), 0, "always", all_codes)]
        while stack:
            node_id, depth, condition, reachable_codes = stack.pop()
            first_child, j = int(nodes.first_child[node_id]), int(nodes.feature[node_id])
            is_leaf = first_child == node_id
            prediction = format_leaf(node_id) if is_leaf else None
            yield Branch(depth, condition, int(self.statistics.row_counts[node_id]), prediction)
            if is_leaf:
                continue
            if j in reachable_codes:
                subsets = self._partition_codes(node_id, reachable_codes[j])
                conditions = self._format_category_conditions(node_id, subsets)
                child_codes = [reachable_codes | {j: subset} for subset in subsets]
            else:
                conditions = self._format_numeric_conditions(node_id)
                child_codes = [reachable_codes] * len(conditions)
            missing_branch = nodes.missing_branch[node_id]
            if not conditions[missing_branch]:
                conditions[missing_branch] = f"{self.names[j]} is missing"
            elif self.statistics.has_missing[j]:
                conditions[missing_branch] += " or missing"
            for branch in reversed(range(len(conditions))):
                stack.append(
                    (first_child + branch, depth + 1, conditions[branch], child_codes[branch])
                )

    def _partition_codes(self, node_id: int, reachable_codes: set[int]) -> list[set[int]]:
        """Return the subset of `reachable_codes` that takes each branch of the node."""
        routes, missing_branch = self.nodes.routes, int(self.nodes.missing_branch[node_id])
        start, stop = np.searchsorted(routes, pack_route([node_id, node_id + 1], 0, 0))
        _, codes, branches = unpack_routes(routes[start:stop])
        branch_count = max(missing_branch, branches.max()) + 1
        subsets = [
            reachable_codes & set(codes[branches == branch].tolist())
            for branch in range(branch_count)
        ]
        subsets[missing_branch] = reachable_codes - set(codes.tolist())
        return subsets

    def _format_category_conditions(self, node_id: int, subsets: list[set[int]]) -> list[str]:
        """Return each branch's condition, or "" for a branch with only missing values."""
        j, missing_branch = self.nodes.feature[node_id], self.nodes.missing_branch[node_id]
        name, labels = self.names[j], self.category_labels[j]

        def format_set(codes: set[int]) -> str:
            return "{" + ", ".join(labels[code - 1] for code in sorted(codes)) + "}"

        conditions = [f"{name} in {format_set(subset)}" if subset else "" for subset in subsets]
        complement = set().union(*subsets) - subsets[missing_branch]
        if len(subsets[missing_branch]) > max(3, len(complement)):
            conditions[missing_branch] = f"{name} not in {format_set(complement)}"
        return conditions

    def _format_numeric_conditions(self, node_id: int) -> list[str]:
        """Return each branch's condition, or "" for a branch with only missing values."""
        j, thresholds = self.nodes.feature[node_id], self.nodes.thresholds[node_id]
        format_threshold = _format_date_threshold if j in self.date_columns else _format_threshold
        is_finite = np.isfinite(thresholds)
        lower_values = self.statistics.lower_values[node_id][is_finite]
        upper_values = self.statistics.upper_values[node_id][is_finite]
        if j in self.terms:
            count_bounds = [-1, *np.floor(thresholds[is_finite]).astype(int).tolist(), None]
            return [_format_term_count(self.terms[j], *pair) for pair in pairwise(count_bounds)]
        bounds = [None, *map(format_threshold, lower_values, upper_values), None]
        # Only missing values lie below a threshold of minus infinity.
        conditions = [""] if -np.inf in thresholds else []
        conditions += [_format_interval(self.names[j], low, high) for low, high in pairwise(bounds)]
        if self.nodes.missing_branch[node_id] == len(conditions):
            conditions.append("")
        return conditions


def _make_category_labels(
    values_by_feature: Mapping[int, np.ndarray], categories: Any
) -> dict[int, list[str]]:
    """Return the label of each category value: `categories[j][value]`, or else the value itself."""
    category_labels = {}
    for j, values in values_by_feature.items():
        labels = categories[j] if categories else None
        category_labels[j] = [
            labels[int(value)] if labels else _format_number(value) for value in values
        ]
    return category_labels


def format_rules(branches: Sequence[Branch]) -> list[str]:
    """Return one indented line per branch, omitting the root unless it is the only node."""
    lines = []
    for branch in branches[1:] or branches:
        line = "|  " * (branch.depth - 1) + branch.condition
        if branch.prediction is not None:
            line += f" -> {branch.prediction}"
        if branch.row_count:
            line += "  [1 row]" if branch.row_count == 1 else f"  [{branch.row_count:,} rows]"
        lines.append(line)
    return lines


def find_shortest_decimal(low: float, high: float) -> float:
    """Return a number in [`low`, `high`) with as few digits as possible, near the midpoint."""
    midpoint, magnitude = float(low / 2 + high / 2), max(abs(low), abs(high))
    if magnitude > 1e307:  # rounding could overflow
        return low
    exponent = math.floor(math.log10(magnitude)) if magnitude else 0
    for decimal_count in range(-exponent, 18 - exponent):
        for value in midpoint, low:
            if low <= (candidate := round(float(value), decimal_count)) < high:
                return candidate + 0.0  # converts -0.0 to 0.0
    return low


def _format_threshold(low: float, high: float) -> str:
    return _format_number(find_shortest_decimal(low, high))


def _format_date_threshold(low: float, high: float) -> str:
    """Return `low` as a date if `high` falls on a later day, or else as a time to the second."""
    is_later_day = low // SECONDS_PER_DAY < high // SECONDS_PER_DAY
    return str(np.datetime64(math.floor(low), "s").astype("M8[D]" if is_later_day else "M8[s]"))


def _format_interval(name: str, low: str | None, high: str | None) -> str:
    if low is None:
        return f"{name} is present" if high is None else f"{name} <= {high}"
    return f"{name} > {low}" if high is None else f"{low} < {name} <= {high}"


def _format_term_count(column: TermColumn, low: Any, high: int | None) -> str:
    """Return the condition that the term occurs more than `low` times, and at most `high`."""
    if high == 0:
        return f'{column.text_name} lacks "{column.term}"'
    if high is None:
        count_text = f" at least {low + 1} times" if low else ""
    elif high == 1:
        count_text = " once" if low == 0 else " at most once"
    else:
        count_text = f" {high} times" if high == low + 1 else f" {low + 1} to {high} times"
    return f'{column.text_name} has "{column.term}"{count_text}'


def _format_number(value: float) -> str:
    return repr(float(value)).removesuffix(".0")
