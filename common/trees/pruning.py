"""Prune a grown tree, using only its errors on the training rows.

Training errors are optimistic, especially in small leaves, so each node is scored by a pessimistic
estimate. From the bottom up, a subtree becomes a leaf unless its estimate is lower:

    estimate(node) = min(leaf_cost(node), split_cost(node) + sum of estimate(child))
"""

from dataclasses import replace

import numpy as np

from common.trees.builder import GrownTrees
from common.trees.nodes import Nodes, pack_route, unpack_routes

CONFIDENCE_Z = 2.2  # standard deviations added to an error rate, at strength 1
CUT_COST_IN_VARIANCES = 8.0  # cost of one cut at strength 1, in variances of the node's targets


def prune_classification_tree(tree: GrownTrees, strength: float) -> GrownTrees:
    """Return `tree` after error-based pruning, as in C4.5.

    The error rate p of a leaf of n rows is replaced by the upper bound of its Wilson confidence
    interval, at z = `strength` * CONFIDENCE_Z. At `strength` 1, a pure leaf costs at most 3 errors
    (the statistical rule of three), which preserves a small pure class, and a split also costs one
    error for each of its `penalized_categories`.
    """
    n, p, z = tree.row_counts, tree.errors / tree.weights, strength * CONFIDENCE_Z
    upper_bound = (n * p + z * z / 2 + z * np.sqrt(n * p * (1 - p) + z * z / 4)) / (n + z * z)
    upper_bound = np.where(p == 0, np.minimum(upper_bound, 3 * strength / n), upper_bound)
    split_cost = strength * tree.penalized_categories * tree.weights / n
    return _prune_tree(tree, tree.weights * upper_bound, split_cost)


def prune_regression_tree(tree: GrownTrees, strength: float) -> GrownTrees:
    """Return `tree` without the subtrees whose squared error reduction is below their cost.

    On pure noise, the best cut reduces the squared error by several times the variance, so each cut
    costs `strength` * CUT_COST_IN_VARIANCES variances.
    """
    cut_counts = np.bincount(tree.parent[1:], minlength=len(tree.parent)) - 1
    variance = tree.errors / tree.row_counts
    split_cost = (
        strength * variance * (CUT_COST_IN_VARIANCES * cut_counts + 4 * tree.penalized_categories)
    )
    return _prune_tree(tree, tree.errors, split_cost)


def _prune_tree(tree: GrownTrees, leaf_cost: np.ndarray, split_cost: np.ndarray) -> GrownTrees:
    """Apply the recurrence in the module docstring, given `leaf_cost` and `split_cost`."""
    node_ids = np.arange(len(tree.parent))
    ids_by_depth = np.split(np.argsort(tree.depth), np.bincount(tree.depth).cumsum()[:-1])
    subtree_cost = np.where(tree.nodes.first_child == node_ids, np.inf, split_cost)
    for level_ids in reversed(ids_by_depth[1:]):
        estimate = np.minimum(leaf_cost[level_ids], subtree_cost[level_ids])
        np.add.at(subtree_cost, tree.parent[level_ids], estimate)
    is_split = subtree_cost < leaf_cost

    replacement_ids = node_ids.copy()
    for level_ids in ids_by_depth[1:]:
        parent_ids = tree.parent[level_ids]
        is_split[level_ids] &= is_split[parent_ids]
        replacement_ids[level_ids] = np.where(
            is_split[parent_ids], level_ids, replacement_ids[parent_ids]
        )
    return _remove_pruned_nodes(tree, replacement_ids, is_split)


def _remove_pruned_nodes(
    tree: GrownTrees, replacement_ids: np.ndarray, is_split: np.ndarray
) -> GrownTrees:
    """Return `tree` without its pruned nodes, and with the remaining nodes renumbered.

    `replacement_ids` maps a pruned node to the ancestor that became a leaf, and others to itself.
    """
    nodes, node_ids = tree.nodes, np.arange(len(replacement_ids))
    is_retained = replacement_ids == node_ids
    new_ids = is_retained.cumsum() - 1
    route_nodes, route_codes, route_branches = unpack_routes(nodes.routes)
    first_child_ids = new_ids[np.where(is_split, nodes.first_child, node_ids)]
    pruned_nodes = Nodes(
        roots=nodes.roots,
        first_child=first_child_ids[is_retained].astype(np.int32),
        feature=nodes.feature[is_retained],
        thresholds=np.where(is_split[:, None], nodes.thresholds, np.inf)[is_retained],
        missing_branch=np.where(is_split, nodes.missing_branch, 0)[is_retained],
        routes=pack_route(new_ids[route_nodes], route_codes, route_branches)[is_split[route_nodes]],
        outcome=nodes.outcome[is_retained],
        outcomes=nodes.outcomes,
    )
    return replace(
        tree,
        nodes=pruned_nodes,
        parent=new_ids[tree.parent[is_retained]],
        depth=tree.depth[is_retained],
        row_counts=tree.row_counts[is_retained],
        weights=tree.weights[is_retained],
        errors=tree.errors[is_retained],
        gain=np.where(is_split, tree.gain, 0)[is_retained],
        penalized_categories=tree.penalized_categories[is_retained],
        lower_values=tree.lower_values[is_retained],
        upper_values=tree.upper_values[is_retained],
        leaf_ids=new_ids[replacement_ids[tree.leaf_ids]],
    )
