"""Draw a tree, or the top of a deep one."""

import textwrap
from collections import Counter
from typing import Any

from common.console import escape_controls
from common.reports.canvas import GREY, get_class_colors, truncate_label
from common.trees.rules import Branch

MAX_TERMINAL_NODES = 10  # the maximum number of boxes across the panel
MAX_DEPTH = 5


def draw_tree(panel: Any, branches: list[Branch], labels: list[str]) -> None:
    """Draw each node as a box with its condition, row count and, for a leaf, prediction."""
    depth = count_drawable_levels(branches)
    visible_branches = [branch for branch in branches if branch.depth <= depth]
    terminal_flags = [
        branch.prediction is not None or branch.depth == depth for branch in visible_branches
    ]
    axes, colors = panel.subplots(), dict(zip(labels, get_class_colors(len(labels))))
    wrap_width = max(12, 120 // sum(terminal_flags))

    # In reverse depth-first order, children precede their parent, which is centred above them.
    position, child_positions = (
        sum(terminal_flags),
        {level: list[float]() for level in range(depth + 2)},
    )
    for branch, is_terminal in zip(reversed(visible_branches), reversed(terminal_flags)):
        child_xs, child_positions[branch.depth + 1] = child_positions[branch.depth + 1], []
        position -= 1 if is_terminal else 0
        x = position if is_terminal else sum(child_xs) / len(child_xs)
        child_positions[branch.depth].append(x)
        for child_x in child_xs:
            axes.plot([x, child_x], [-branch.depth, -branch.depth - 1], color=GREY, linewidth=1)
        lines = (
            textwrap.wrap(
                escape_controls(branch.condition), wrap_width, max_lines=3, placeholder=" ..."
            )
            if branch.depth
            else []
        )
        if branch.row_count:
            lines.append(f"{branch.row_count:,} rows" if branch.row_count > 1 else "1 row")
        if is_terminal:
            lines.append(
                "..."
                if branch.prediction is None
                else truncate_label(branch.prediction, wrap_width + 6)
            )
        color = colors.get((branch.prediction or "").rpartition(" (")[0], [1, 1, 1])
        box = {
            "boxstyle": "round",
            "edgecolor": GREY,
            "facecolor": [0.65 + 0.35 * channel for channel in color],
        }
        axes.text(
            x, -branch.depth, "\n".join(lines) or "all", ha="center", va="center", size=8, bbox=box
        )
    is_complete = len(visible_branches) == len(branches)
    title = (
        "The tree"
        if is_complete
        else f"The top of the tree: {len(visible_branches)} of {len(branches):,} nodes"
    )
    axes.set(title=title, xlim=(-0.6, sum(terminal_flags) - 0.4), ylim=(-depth - 0.5, 0.4))
    axes.set_axis_off()


def count_drawable_levels(branches: list[Branch]) -> int:
    node_counts = Counter(branch.depth for branch in branches)
    leaf_counts = Counter(branch.depth for branch in branches if branch.prediction is not None)
    depths = range(min(max(node_counts), MAX_DEPTH) + 1)
    terminal_counts = [
        node_counts[depth] + sum(leaf_counts[level] for level in range(depth)) for depth in depths
    ]
    return max(
        depth for depth in depths if terminal_counts[depth] <= MAX_TERMINAL_NODES or depth <= 1
    )
