"""Fold count selection and early elimination of dominated models in compare.py."""

import numpy as np
import pytest

OPTIONS = "--data t.csv --regression --models logistic_regression,decision_tree"


@pytest.fixture
def linear_table(write_table, rng):
    X = rng.normal(size=(8, 7000))
    write_table(**{f"x{j}": x for j, x in enumerate(X)}, y=X.sum(axis=0) + rng.normal(size=7000))


def test_large_table_uses_fewer_folds_and_skips_dominated_model(cli, linear_table):
    report = cli("compare", f"{OPTIONS} --json").report
    assert (report["folds"], report["scored_rows"]) == (2, 2800)
    model_summaries = [
        (entry["model"], len(entry["scores"]), entry["stopped_early"]) for entry in report["models"]
    ]
    assert model_summaries == [("logistic_regression", 2, False), ("decision_tree", 1, True)]
    stdout = cli("compare", OPTIONS).out
    assert "score 2,800 of the rows" in stdout and "run on one fold" in stdout


@pytest.mark.parametrize("option", ["--cv 5", "--scored s.csv"])
def test_explicit_cv_runs_every_model_on_every_fold(cli, linear_table, option):
    report = cli("compare", f"{OPTIONS} {option} --json").report
    assert np.all([len(entry["scores"]) == 5 for entry in report["models"]])
