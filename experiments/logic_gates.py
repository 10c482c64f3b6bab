"""Measure each training method's success rate on XOR, which two hidden units can represent.

Each method is a small change to the baseline: a 2-2-2 ReLU and softmax network, trained on
cross-entropy by plain gradient descent. The gates and their training are in gates.py.

    python -m experiments.logic_gates --plot logic_gates.png
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import click
import numpy as np

from common.cli.command import Command
from common.evaluation.search import parse_search_grid
from common.evaluation.trainer import Settings
from common.nets.losses import softmax_squared_error
from common.parallel.cores import count_usable_cores
from common.parallel.processes import map_in_processes
from common.reports.canvas import create_figure
from common.reports.contents import Report
from common.reports.formatting import format_settings, format_table
from experiments import gates
from experiments.gates import FIXED_GATES, GATE_INPUTS, XOR, Gate, GateConfig, TrainedGate
from experiments.study import StudyResult, run_experiment, study_options
from neural_network import NeuralNetwork

Method = Callable[[np.random.Generator, int], TrainedGate]  # the int is max_steps

METHODS: dict[str, Method] = {
    "single neuron": GateConfig(hidden=()).train,
    "baseline 2-2-2": GateConfig().train,
    "squared error": GateConfig(loss=softmax_squared_error).train,
    "rate 1": GateConfig(lr=1.0).train,
    "RMSprop": GateConfig(optimizer="rmsprop").train,
    "Adam": GateConfig(optimizer="adam").train,
    "tanh": GateConfig(activation="tanh").train,
    "3 hidden units": GateConfig(hidden=(3,)).train,
    "8 hidden units": GateConfig(hidden=(8,)).train,
    "8 tanh units": GateConfig(hidden=(8,), activation="tanh").train,
    "one-hot inputs": GateConfig(features=gates.encode_bits_one_hot).train,
    "crossed, single neuron": GateConfig(features=gates.append_product, hidden=()).train,
    "crossed, 2 units": GateConfig(features=gates.append_product).train,
    "crossed, 3 units": GateConfig(features=gates.append_product, hidden=(3,)).train,
    "crossed, 8 units": GateConfig(features=gates.append_product, hidden=(8,)).train,
    "auxiliary target x1": GateConfig(auxiliary=True).train,
    "three gates composed": gates.train_composed_gates,
    "decision tree": gates.train_tree,
    "zero weights": GateConfig(initial_weight=0.0).train,
    # Zero weights get no gradient. Equal weights do, but it is the same for both hidden units.
    "equal weights": GateConfig(initial_weight=0.5).train,
}
SEARCH_GRID = ("hidden=2/4/8", "activation=relu/tanh", "optimizer=sgd/adam", "lr=0.1/1")
GRID_COORDINATES = np.linspace(-0.3, 1.3, 160, dtype=np.float32)  # plotted values of each input

Trials = tuple[list[np.random.SeedSequence], int]  # the seeds, and max_steps for each


class MethodResult(NamedTuple):
    summary: dict[str, Any]
    surface: np.ndarray  # the probability grid of a run with the most frequent outcome


def train_gates(
    method: Method, seeds: list[np.random.SeedSequence], max_steps: int
) -> list[TrainedGate]:
    return [method(np.random.default_rng(seed), max_steps) for seed in seeds]


def count_correct_rows(trained_gate: TrainedGate) -> int:
    return int(np.sum(trained_gate.gate(GATE_INPUTS).round() == XOR))


def summarize_gates(trained_gates: list[TrainedGate]) -> dict[str, Any]:
    correct_counts = np.array([count_correct_rows(trained_gate) for trained_gate in trained_gates])
    step_counts = [
        trained_gate.steps
        for trained_gate, correct_count in zip(trained_gates, correct_counts)
        if correct_count == 4 and trained_gate.steps is not None
    ]
    return {
        "solved": float(np.mean(correct_counts == 4)),
        "three_of_four": float(np.mean(correct_counts == 3)),
        "median_steps": float(np.median(step_counts)) if step_counts else None,
    }


def select_typical_gate(trained_gates: list[TrainedGate]) -> TrainedGate:
    """Return the first gate with the most frequent number of correct rows."""
    correct_counts = [count_correct_rows(trained_gate) for trained_gate in trained_gates]
    return trained_gates[correct_counts.index(max(correct_counts, key=correct_counts.count))]


def compute_surface(gate: Gate) -> np.ndarray:
    """Return the gate's probability of 1 on a square grid around the four rows."""
    x1, x2 = np.meshgrid(GRID_COORDINATES, GRID_COORDINATES)
    return gate(np.column_stack([x1.ravel(), x2.ravel()])).reshape(x1.shape)


def evaluate_method(trials: Trials, method: Method) -> MethodResult:
    trained_gates = train_gates(method, *trials)
    return MethodResult(
        summarize_gates(trained_gates), compute_surface(select_typical_gate(trained_gates).gate)
    )


def score_settings(trials: Trials, settings: Settings) -> tuple[float, float]:
    result = summarize_gates(train_gates(GateConfig(**settings).train, *trials))
    return result["solved"], -(result["median_steps"] or 0)


def search_settings(seeds: list[np.random.SeedSequence], max_steps: int) -> Settings:
    """Return the best settings in SEARCH_GRID, scored over `seeds`: 4 rows cannot form folds."""
    grid = parse_search_grid(SEARCH_GRID, NeuralNetwork())
    scores = map_in_processes(score_settings, (seeds, max_steps), grid, count_usable_cores())
    return grid[scores.index(max(scores))]


def run_study(seed: int, quick: bool) -> StudyResult:
    seed_count, search_seed_count, max_steps = (2, 1, 600) if quick else (50, 10, 1500)
    seed_sequence = np.random.SeedSequence(seed)
    seeds, search_seeds = (
        seed_sequence.spawn(seed_count),
        seed_sequence.spawn(search_seed_count),
    )  # the two sets of seeds are disjoint
    best_settings = search_settings(search_seeds, max_steps)
    methods = METHODS | {"found by search": GateConfig(**best_settings).train}
    method_results = map_in_processes(
        evaluate_method, (seeds, max_steps), list(methods.values()), count_usable_cores()
    )
    results = dict(zip(methods, method_results))
    report = {
        "by_hand": {name: gate(GATE_INPUTS).tolist() for name, gate in FIXED_GATES.items()},
        "seeds": seed_count,
        "max_steps": max_steps,
        "methods": {name: result.summary for name, result in results.items()},
        "search": best_settings,
    }
    return report, lambda: draw_figure(results)


def format_report(report: Report) -> str:
    truth_table = {"x1": GATE_INPUTS[:, 0], "x2": GATE_INPUTS[:, 1]} | report["by_hand"]
    bits = [[f"{bit:.0f}" for bit in row] for row in zip(*truth_table.values())]
    rows = [("method", "solved", "3 of 4 rows", "median steps")]
    for name, result in report["methods"].items():
        median_steps_text = (
            "-" if result["median_steps"] is None else f"{result['median_steps']:.0f}"
        )
        rows.append(
            (name, f"{result['solved']:.0%}", f"{result['three_of_four']:.0%}", median_steps_text)
        )
    sections = [
        "Threshold neurons set by hand",
        format_table([list(truth_table), *bits], ">" * len(truth_table)),
        f"XOR learnt from {report['seeds']} seeds, in at most {report['max_steps']:,} steps",
        format_table(rows, "<>>>"),
        f"The search chose {format_settings(report['search'])}.",
    ]
    return "\n\n".join(sections)


def draw_figure(results: dict[str, MethodResult]) -> Any:
    panels = {f"{name}\nset by hand": compute_surface(gate) for name, gate in FIXED_GATES.items()}
    truth_tables = [gate(GATE_INPUTS) for gate in FIXED_GATES.values()] + [XOR] * len(results)
    for name, result in results.items():
        panels[f"{name}\n{result.summary['solved']:.0%} solved"] = result.surface
    figure = create_figure(9.4, 10.8)
    all_axes = figure.subplots(math.ceil(len(panels) / 5), 5).ravel()
    for axes, (title, probabilities), truth_table in zip(all_axes, panels.items(), truth_tables):
        image = draw_boundary(axes, probabilities, truth_table)
        axes.set_title(title, fontsize=9.5)
    for axes in all_axes[len(panels) :]:
        axes.set_axis_off()
    figure.colorbar(image, ax=all_axes, shrink=0.4, label="probability of a 1")
    figure.suptitle("Each method's commonest outcome on XOR. The dots show the right answers.")
    return figure


def draw_boundary(axes: Any, probabilities: np.ndarray, truth_table: np.ndarray) -> Any:
    colormap_options = {"cmap": "coolwarm", "vmin": 0, "vmax": 1}
    image = axes.imshow(
        probabilities, origin="lower", extent=GRID_COORDINATES[[0, -1, 0, -1]], **colormap_options
    )
    axes.scatter(
        *GATE_INPUTS.T, c=truth_table, s=70, edgecolors="white", linewidths=1.5, **colormap_options
    )
    axes.set(xticks=[0, 1], yticks=[0, 1])
    axes.set_xlabel("x1", labelpad=-10)
    axes.set_ylabel("x2", labelpad=-8)
    return image


@click.command(cls=Command)
@study_options
def main(**options: Any) -> None:
    """Evaluate fixed-weight logic gates, then measure each training method's success on XOR."""
    run_experiment(run_study, format_report, options)


if __name__ == "__main__":
    main()
