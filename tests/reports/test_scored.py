"""The --scored file, and the notice for prediction rows that occur in the training data."""

import numpy as np
import pandas as pd
import pytest
from model_cases import SCRIPTS
from sklearn import metrics

from common import load

FAST_OPTIONS = {"compare": "--models naive_bayes,logistic_regression,decision_tree"}


def run_and_get_stderr(cli, arguments):
    result = cli("naive_bayes", arguments)
    assert result.status == 0, result.err
    return result.err


@pytest.mark.parametrize("script", [*SCRIPTS, "compare"])
def test_scored_file_reproduces_report_metrics(cli, examples, script):
    arguments = f"--data customers.csv --target left --cv 3 --json {FAST_OPTIONS.get(script, '')}"
    report = cli(script, f"{arguments} --scored s.csv --keep customer_id --reasons 1").report
    if script == "compare":
        report = next(entry for entry in report["models"] if entry["model"] == report["used"])[
            "metrics"
        ]
    scored_table, table = pd.read_csv("s.csv"), pd.read_csv("customers.csv")
    assert " ".join(scored_table) == "row customer_id truth prediction p_no p_yes reason_1 effect_1"
    assert scored_table.row.tolist() == list(range(1, 901))
    assert scored_table.customer_id.equals(table.customer_id) and scored_table.truth.equals(
        table.left
    )
    assert metrics.accuracy_score(scored_table.truth, scored_table.prediction) == report["accuracy"]
    assert metrics.log_loss(scored_table.truth, scored_table.p_yes) == pytest.approx(
        report["log_loss"], 1e-5
    )


@pytest.mark.parametrize("split_options", ["", "--cv 3", "--test t.csv", "--limit 50"])
def test_row_numbers_include_rows_with_missing_target(cli, write_table, rng, split_options):
    x = rng.normal(size=120)
    y = np.where(np.arange(120) % 7, x + rng.normal(size=120), np.nan)
    write_table(id=[f"{i:04}" for i in range(120)], x=x, y=y)
    arguments = f"--data t.csv --regression --use x --scored s.csv --keep id --json {split_options}"
    report, scored_table = (
        cli("decision_tree", arguments).report,
        pd.read_csv("s.csv", dtype={"id": str}),
    )
    assert np.allclose(scored_table.truth, y[scored_table.row - 1])
    assert scored_table.id.tolist() == [f"{row - 1:04}" for row in scored_table.row]
    assert len(scored_table) == report["data"]["test_rows"]
    assert metrics.r2_score(scored_table.truth, scored_table.prediction) == pytest.approx(
        report["r2"]
    )


def test_scored_rejects_path_collision_and_empty_test_set(cli, write_table):
    write_table(x=np.arange(40.0) % 7, y=["a", "b"] * 20)
    assert "would replace" in cli("naive_bayes", "--data t.csv --scored t.csv").error
    assert "would replace" in cli("naive_bayes", "--data t.csv --scored s --save s").error
    assert "leaves none" in cli("naive_bayes", "--data t.csv --scored s --test_size 0").error


def test_scored_file_escapes_formulas(cli, write_table):
    write_table(note=["=1+1"] * 40, x=np.arange(40.0) % 7, y=["@a", "b"] * 20)
    assert cli("naive_bayes", "--data t.csv --scored s.csv --keep note --cv 2").status == 0
    first_row = pd.read_csv("s.csv").iloc[0]
    assert (first_row.note, first_row.truth) == ("'=1+1", "'@a")


def test_scored_file_inherits_data_file_mode(cli, pets, tmp_path):
    pets.chmod(0o600)
    assert cli("naive_bayes", "--data pets.csv --scored s.csv --cv 2").status == 0
    assert (tmp_path / "s.csv").stat().st_mode & 0o777 == 0o600


def test_loaded_model_writes_scored_test_rows(cli, examples):
    assert cli("svm", "--data iris.csv --target species --save m.npz").status == 0
    assert "add --test" in cli("svm", "--load m.npz --scored s.csv").error
    assert cli("svm", "--load m.npz --test iris.csv --scored s.csv").status == 0
    assert pd.read_csv("s.csv").prediction.tolist() == load("m.npz").predict("iris.csv").tolist()


def test_predicting_training_rows_emits_notice_with_count(cli, examples):
    table = pd.read_csv("customers.csv")
    table[:600].to_csv("old.csv", index=False)
    table[600:].to_csv("new.csv", index=False)
    table[:600][::-1].drop(columns="left").to_csv("again.csv", index=False)
    arguments = "--data old.csv --target left --save m.npz --predict"
    stderr = run_and_get_stderr(cli, f"{arguments} customers.csv")
    assert "--scored" in stderr and " of the 900 rows to predict were trained on" in stderr
    match_count = int(stderr.split(" of the 900")[0].split()[-1])
    assert 600 <= match_count < 606  # allows for coincidental matches
    assert "600 of the 600" in run_and_get_stderr(cli, "--load m.npz --predict again.csv")
    assert "were trained on" not in run_and_get_stderr(cli, "--load m.npz --predict new.csv")


def test_coincidental_matches_in_low_cardinality_data_emit_no_notice(cli, write_table, rng):
    for name in "t.csv", "new.csv":
        write_table(name, **dict(zip("abcy", rng.integers(8, size=(4, 500)))))
    assert "were trained on" not in run_and_get_stderr(cli, "--data t.csv --predict new.csv")
    assert "500 of the 500" in run_and_get_stderr(cli, "--data t.csv --predict t.csv")
