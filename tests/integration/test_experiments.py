"""The results that the experiments report, and a --quick run of each as a subprocess."""

import json
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from experiments import count_ones, gates, logic_gates, pretraining
from experiments.gates import FIXED_GATES, GATE_INPUTS, XOR, GateConfig, TrainedGate


def summarize_method(method, seed_count, max_steps=600):
    trained_gates = logic_gates.train_gates(
        method, np.random.SeedSequence(0).spawn(seed_count), max_steps
    )
    return logic_gates.summarize_gates(trained_gates)


def run_quick_experiment(name, directory):
    plot_path = directory / "figure.png"
    command = [
        sys.executable,
        "-m",
        f"experiments.{name}",
        "--quick",
        "--json",
        "--plot",
        plot_path,
    ]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert plot_path.read_bytes().startswith(b"\x89PNG")
    return json.loads(result.stdout)


def test_fixed_weight_gates_match_truth_tables():
    assert {name: gate(GATE_INPUTS).tolist() for name, gate in FIXED_GATES.items()} == {
        "NOT x1": [1, 1, 0, 0],
        "AND": [0, 0, 0, 1],
        "OR": [0, 1, 1, 1],
        "XOR": [0, 1, 1, 0],
    }


@pytest.mark.parametrize("name", ["single neuron", "zero weights", "equal weights"])
def test_linear_or_symmetric_network_never_solves_xor(name):
    assert summarize_method(logic_gates.METHODS[name], 2)["solved"] == 0


def test_equal_initial_weights_keep_hidden_units_identical(monkeypatch):
    config, rng = GateConfig(initial_weight=0.5), np.random.default_rng(0)
    network = config.make_network(rng)
    monkeypatch.setattr(GateConfig, "make_network", lambda *_: network)
    config.train(rng, 300, gates.AND(GATE_INPUTS))
    W = network.weighted_layers[0].W
    assert np.abs(W - 0.5).min() > 0.1
    np.testing.assert_allclose(W[:, 0], W[:, 1], rtol=1e-5)


def test_wide_network_solves_xor():
    assert summarize_method(logic_gates.METHODS["8 tanh units"], 30)["solved"] >= 0.95


def test_step_count_is_first_step_with_all_rows_correct():
    def train_gate(max_steps):
        return GateConfig(hidden=(), features=gates.append_product).train(
            np.random.default_rng(0), max_steps
        )

    step_count = train_gate(600).steps
    assert logic_gates.count_correct_rows(train_gate(step_count)) == 4
    assert logic_gates.count_correct_rows(train_gate(step_count - 1)) < 4


def test_median_steps_exclude_failed_runs():
    trained_gates = [TrainedGate(lambda x: XOR, step_count) for step_count in (10, 20, 60)] + [
        TrainedGate(gates.OR, 500)
    ]
    assert logic_gates.summarize_gates(trained_gates) == {
        "solved": 0.75,
        "three_of_four": 0.25,
        "median_steps": 20,
    }


@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize("masked_count", range(6))
def test_accuracy_ceiling_matches_brute_force(noise, masked_count):
    dim = 5
    joint_probabilities = {}  # P(label, unmasked bits), keyed by the unmasked bits
    for bits in product((0, 1), repeat=dim):
        probabilities = joint_probabilities.setdefault(bits[masked_count:], np.zeros(dim + 1))
        probabilities += noise / (dim + 1) / 2**dim
        probabilities[sum(bits)] += (1 - noise) / 2**dim
    expected = sum(probabilities.max() for probabilities in joint_probabilities.values())
    assert count_ones.compute_ceiling(dim, noise, masked_count) == pytest.approx(expected)


def test_bayes_classifier_reaches_accuracy_ceiling():
    X, y = count_ones.make_examples(100_000, 8, np.random.default_rng(0), noise=0.3, masked=4)
    accuracy = np.mean((X > 0).sum(axis=1) + 2 == y)
    assert accuracy == pytest.approx(count_ones.compute_ceiling(8, 0.3, 4), abs=0.005)


def test_logic_gates_quick_run_reports_every_method(tmp_path):
    report = run_quick_experiment("logic_gates", tmp_path)
    for name in ("crossed, single neuron", "three gates composed", "decision tree"):
        assert report["methods"][name]["solved"] == 1
    text = logic_gates.format_report(report)
    assert all(name in text for name in [*logic_gates.METHODS, "found by search"])


def test_count_ones_network_approaches_accuracy_ceiling(tmp_path):
    report = run_quick_experiment("count_ones", tmp_path)
    assert report["dim"] == 8
    assert report["noise"][0]["network"] >= 0.99
    assert all(abs(row["network"] - row["ceiling"]) < 0.02 for row in report["masked"])
    assert "27.34%" in count_ones.format_report(report)  # C(8, 4) / 2^8


def test_pretraining_quick_run_denoises_and_classifies(tmp_path):
    report = run_quick_experiment("pretraining", tmp_path)
    pixel_errors = report["pixel_error"]
    assert pixel_errors["reconstructed"] < min(pixel_errors["noisy"], pixel_errors["mean"])
    assert all(
        min(report["accuracy"][initialization]) > 0.75
        for initialization in pretraining.INITIALIZATIONS
    )
    assert "denoising" in pretraining.format_report(report)


def test_seed_determines_experiment_output(monkeypatch):
    monkeypatch.setattr(count_ones, "TRAINING_ROW_COUNT", 200)
    monkeypatch.setattr(count_ones, "TEST_ROW_COUNT", 1000)

    def run_with_seed(seed):
        return CliRunner().invoke(count_ones.main, f"--quick --dim 1 --seed {seed}").stdout

    assert run_with_seed(1) == run_with_seed(1) != run_with_seed(2)


@pytest.mark.parametrize("arguments", ["--dim 0", "--seed -1", "--plot figure.txt"])
def test_invalid_option_gives_one_line_error(arguments):
    result = CliRunner().invoke(count_ones.main, arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert len(result.stderr.splitlines()) == 1
