"""The -h output, text-feature tree rules, and the weight and learning-curve plots."""

import os
from types import SimpleNamespace

import numpy as np
import pytest
from model_cases import SCRIPTS

import naive_bayes


@pytest.mark.parametrize("script", [*SCRIPTS, "compare", "gan", "vae"])
def test_short_help_fits_30_lines_of_80_columns(cli, script):
    result, full_help = cli(script, "-h"), cli(script, "--help").out
    lines = result.out.splitlines()
    assert result.status == 0 and len(lines) <= 30 and max(map(len, lines)) <= 80
    assert "--data" in result.out and "--seed" not in result.out and "--seed" in full_help


def test_short_help_lists_model_specific_options(cli):
    assert all(option in cli("svm", "-h").out for option in ("--kernel", "--C", "--max_centers"))


def test_asterisk_is_not_expanded_on_windows(cli, pets, monkeypatch):
    monkeypatch.setattr("click.core.os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr("sys.argv", ["naive_bayes.py", "--data", "pets.csv", "--missing", "*.csv"])
    recorded_options = []
    monkeypatch.setattr(
        naive_bayes.main, "callback", lambda **options: recorded_options.append(options)
    )
    with pytest.raises(SystemExit):
        naive_bayes.main()
    assert recorded_options[0]["missing"] == ("*.csv",)


@pytest.mark.parametrize(
    ("min_count", "expected"),
    [(1, ['note lacks "mr"', 'note has "mr" ->']), (2, ["at most once", "at least 2 times"])],
)
def test_word_rule_states_presence_or_absence(cli, write_table, rng, min_count, expected):
    word_counts = np.arange(300) % 4
    notes = [
        " ".join(f"w{rng.integers(500)} {'mr' * int(k < word_count)}" for k in range(4))
        for word_count in word_counts
    ]
    write_table(note=notes, y=word_counts >= min_count)
    rules = cli("decision_tree", "--data t.csv --text note --show --json").report["rules"]
    assert len(rules) == 2 and all(text in rule for text, rule in zip(expected, rules))


def test_logistic_weights_are_labelled_by_class(run_with_plot, rng):
    X, y = rng.random((300, 9, 9)), np.arange(300) % 3
    X[np.arange(300), 3 * y + 1] += 1  # class k has a bright row 3 k + 1
    np.savez("t.npz", x=X, y=np.array(["top", "middle", "bottom"])[y])
    panels = run_with_plot("logistic_regression", "--data t.npz --pixels")
    brightest_rows = {
        axes.get_title(): axes.images[0].get_array().sum(axis=1).argmax()
        for axes in panels["Weights, smoothed (red raises the score)"]
    }
    assert brightest_rows == {"top": 1, "middle": 4, "bottom": 7}


def test_learning_curve_ends_at_the_reported_accuracy_and_has_integer_epoch_ticks(run_with_plot):
    panels = run_with_plot("neural_network", "--limit 500 --pixels --hidden 8 --epochs 3")
    axes = next(axes for axes in panels[""] if axes.get_ylabel() == "accuracy")
    assert axes.lines[1].get_ydata()[-1] == pytest.approx(run_with_plot.report["accuracy"])
    assert not (axes.get_xticks() % 1).any()
