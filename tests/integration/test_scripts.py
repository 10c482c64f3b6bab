"""End-to-end tests of the classifier scripts' command lines."""

import csv
import io
import os
import re

import click
import numpy as np
import pytest
from model_cases import SCRIPTS, each_script, make_blobs

from common.cli.command import AnnotatedType
from common.reports.predictions import escape_formula


def parse_csv_rows(text):
    return list(csv.DictReader(io.StringIO(text)))


@each_script
def test_smoke_run_on_mnist_without_scikit_learn(process, tmp_path, script):
    for module_name in "sklearn", "pandas":
        (tmp_path / f"{module_name}.py").write_text("raise ImportError")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    report = process(script, "--limit 1000 --json", env=environment).report
    assert report["model"] == script and report["accuracy"] > 0.75
    assert (report["data"]["train_rows"], report["data"]["test_rows"]) == (1000, 10_000)
    assert set(report["seconds"]) == {"load", "preprocess", "fit", "predict"}
    assert report["preprocessing"]["deskew"]


@each_script
def test_train_save_load_predict(cli, pets, tmp_path, script):
    (tmp_path / "new.csv").write_text(
        "noise,sound,extra,weight,id\n0,woof,x,21,007\n0,moo,x,1,b\n,meow,x,,c\n"
    )
    predict_options = "--predict new.csv --keep id"
    train_options = "--data pets.csv --cv 3 --class-weight balanced --save m.npz --plot p.png"
    report = cli(script, f"{train_options} {predict_options} --output a.csv --json").report
    assert report["accuracy"] > 0.95 and len(report["cv"]["scores"]) == 3
    assert report["data"]["final_rows"] == 90

    load_result = cli(script, f"--load m.npz {predict_options}")
    assert load_result.status == 0 and load_result.out == (tmp_path / "a.csv").read_text()
    rows = parse_csv_rows(load_result.out)
    assert [row["id"] for row in rows] == ["007", "b", "c"] and next(iter(rows[0])) == "prediction"
    assert (rows[0]["prediction"], rows[2]["prediction"]) == ("dog", "cat")
    for row in rows:
        scores = {name.split("_")[1]: float(row[name]) for name in row if "_" in name}
        assert row["prediction"] == max(scores, key=scores.get)
    assert cli(script, "--load m.npz --test pets.csv --json").report["accuracy"] == 1


@each_script
@pytest.mark.parametrize(
    "values",
    [(0, 1e-7, 1e-6, 1.1e-6), (0, 1e9, 1e10, 1.1e10), (1700000001,) * 2 + (1700000002,) * 2],
)
def test_saved_model_is_invariant_to_feature_scale_and_offset(cli, tmp_path, script, values):
    lines = [f"{x},{noise},{y}" for x, noise, y in zip(values, [1e9, -1e9] * 2, "0011")]
    (tmp_path / "t.csv").write_text("\n".join(["x,noise,y", *lines]))
    assert cli(script, "--data t.csv --test_size 0 --save m.npz").status == 0
    assert cli(script, "--load m.npz --test t.csv --json").report["accuracy"] == 1


def test_json_report_metrics_match_known_values(cli, tmp_path):
    (tmp_path / "train.csv").write_text("x,y\n0,a\n1,a\n2,a\n10,b\n11,b\n")
    (tmp_path / "test.csv").write_text("x,y\n0,a\n3,a\n12,a\n13,b\n4,new\n")
    result = cli("decision_tree", "--data train.csv --test test.csv --json --show")
    report = result.report
    assert (report["accuracy"], report["baseline_accuracy"]) == (0.6, 0.6)
    assert report["balanced_accuracy"] == pytest.approx((2 / 3 + 1 + 0) / 3)
    assert report["per_class"]["b"] == {"precision": 0.5, "recall": 1, "rows": 1}
    assert report["duplicates"] == {"rows": 1, "accuracy_without": 0.5}
    assert (
        list(report["importances"]) == ["x"] and report["rules"][1] == "x > 6 -> b (100%)  [2 rows]"
    )
    assert "label new is not in the training data" in result.err


def test_preprocessor_is_fitted_without_test_rows(cli, tmp_path):
    """With 300 noise features LDA separates its 100 training rows, so leakage scores near 100%."""
    rng = np.random.default_rng(0)
    np.savez(tmp_path / "noise.npz", x=rng.normal(size=(100, 300)), y=np.arange(100) % 2)
    assert (
        cli("naive_bayes", "--data noise.npz --reduce lda --cv 5 --json").report["accuracy"] < 0.7
    )


def test_saved_model_is_refitted_on_all_rows(cli, pets):
    data_summary = cli("svm", "--data pets.csv --save m.npz --json").report["data"]
    assert (data_summary["train_rows"], data_summary["test_rows"], data_summary["final_rows"]) == (
        72,
        18,
        90,
    )


def test_search_ranks_trials_and_uses_best(cli, pets):
    search_options = "--search lr=1e-9/0.05/1e30 --search hidden=4/8,4"
    report = cli("neural_network", f"--data pets.csv --epochs 30 {search_options} --json").report
    scores = [row["score"] for row in report["search"]]
    assert report["params"]["lr"] == 0.05 and scores[4:] == [None, None]
    assert scores[:4] == sorted(scores[:4], reverse=True)


def test_cli_regression_trains_saves_and_predicts(cli, tmp_path):
    X, _ = make_blobs(200)
    table = np.column_stack([X, 1000 + 50 * X[:, 0]])
    np.savetxt(tmp_path / "t.csv", table, "%.2f", ",", header="a,b,c,d,y", comments="")
    options = "--data t.csv --regression --hidden 32 --cv 2 --save m.npz --plot p.png"
    report = cli("neural_network", f"{options} --json").report
    assert report["r2"] > 0.97 and 0.1 < report["rmse"] < 15
    result = cli("neural_network", "--load m.npz --predict t.csv")
    assert result.status == 0
    prediction_rows = parse_csv_rows(result.out)
    assert np.allclose([float(row["prediction"]) for row in prediction_rows], table[:, -1], atol=40)


def test_labels_are_not_interpreted_as_formulas_in_csv_or_plots(cli, tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n" + "0,=1+1\n5,$x^$\n10,-1\n" * 5)
    result = cli("naive_bayes", "--data t.csv --predict t.csv --plot p.png")
    assert result.status == 0
    assert [row["prediction"] for row in parse_csv_rows(result.out)[:3]] == ["'=1+1", "$x^$", "-1"]


def test_escape_formula_quotes_formulas_but_not_numbers():
    cells = ["@a", "+1", "-1e-5", "-1+2", " =a"]
    assert list(map(escape_formula, cells)) == ["'@a", "+1", "-1e-5", "'-1+2", "' =a"]


@pytest.mark.parametrize(
    ("script", "arguments", "message"),
    [
        ("svm", "--kernel linear --gamma 1", "--gamma needs"),
        ("svm", "--search degree=2/3", "needs --kernel poly"),
        ("svm", "--search C=1/-1", "'-1' is not"),
        ("svm", "--search C=1/2 --C 3", "set both directly"),
        ("svm", "--search depth=1", "one of"),
        ("svm", "--dims 3", "needs --reduce"),
        ("svm", "--reduce pca --dims 30", "more than"),
        ("svm", "--deskew", "--deskew needs"),
        ("svm", "--output o.csv", "needs --predict"),
        ("svm", "--cv 3 --test_size 0.5", "omit one"),
        ("svm", "--cv 91", "--cv 91"),
        ("svm", "--predict pets.csv --json", "--output"),
        ("svm", "--predict pets.csv --output ./pets.csv", "would replace"),
        ("svm", "--save x.png --plot x.png", "would replace"),
        ("svm", "--save nowhere/m.npz", "does not exist"),
        ("svm", "--load pets.csv", "conflicts with --load"),
        ("naive_bayes", "--levels 4", "needs --mode multinomial"),
        ("random_forest", "--max_features 9", "3 feature"),
        ("neural_network", "--noise 0.1", "needs --pretrain"),
        ("neural_network", "--regression --loss mse", "--regression"),
        ("neural_network", "--hidden 99999,99999", "limits"),
        ("neural_network", "--lr 1e30 --save m.npz", "diverged"),
    ],
)
def test_invalid_options_give_one_line_error_and_write_nothing(
    cli, pets, tmp_path, script, arguments, message
):
    original_bytes = pets.read_bytes()
    assert message in cli(script, f"--data pets.csv {arguments}").error
    assert list(tmp_path.iterdir()) == [pets] and pets.read_bytes() == original_bytes


@pytest.mark.parametrize("script", [*SCRIPTS, "gan", "vae", "compare"])
def test_numeric_options_reject_invalid_values(cli, script):
    for option in __import__(script).main.params:
        assert not isinstance(option.type, type(click.INT) | type(click.FLOAT))
        if isinstance(option.type, AnnotatedType):
            for value in "nan", "inf", "-1":
                assert option.name in cli(script, f"--{option.name} {value}").error


@pytest.mark.parametrize("script", [*SCRIPTS, "gan", "vae", "compare"])
def test_help_shows_defaults_examples_and_option_descriptions(cli, script):
    result = cli(script, "--help")
    assert result.status == 0
    help_text = result.out
    assert "[default: 0]" in " ".join(help_text.split()) and help_text.count("\n    python ") == 2
    assert re.findall(r"^(\w+):$", help_text, re.M)[:2] == ["Model", "Data"]
    assert all(len(option.help.split()) >= 4 for option in __import__(script).main.params)


def test_text_report_matches_expected_layout(cli, tmp_path):
    (tmp_path / "train.csv").write_text("x,y\n0,a\n1,a\n2,a\n10,b\n11,b\n")
    (tmp_path / "test.csv").write_text("x,y\n0,a\n3,a\n12,a\n13,b\n")
    result = cli("naive_bayes", "--data train.csv --test test.csv --no_calibration")
    assert result.status == 0
    assert re.sub(r"\d\.\d\d(?=[,\n])", "T", result.out).splitlines() == [
        "naive_bayes        mode=gaussian seed=0",
        "rows               5 trained on, 4 others scored",
        "split              a separate test set",
        "features           1 (as given)",
        "positive class     b",
        "accuracy           75.00%  (on training rows 100.00%; always the majority class 75.00%)",
        "balanced accuracy  83.33%",
        "ROC AUC            0.8333",
        "average precision  0.5000",
        "log loss           9.0109  (always the class frequencies 0.6122)",
        "duplicates         1 scored rows also occur in training; accuracy without them 66.67%",
        "seconds            load T, preprocess T, fit T, predict T",
        "",
        "The model loses to its baseline, always the class frequencies: "
        "log loss 9.0109 against 0.6122.",
        "",
        "class  precision   recall  rows",
        "a        100.00%   66.67%     3",
        "b         50.00%  100.00%     1",
    ]


def test_text_report_gives_row_counts_for_cv_and_loaded_model(cli, pets):
    train_result = cli("svm", "--data pets.csv --cv 3 --save m.npz")
    assert train_result.status == 0 and "90 scored in 3 folds, each by a" in train_result.out
    load_result = cli("svm", "--load m.npz --predict pets.csv")
    assert load_result.status == 0
    assert "a saved model of 90 rows\n" in load_result.err and "fit" not in load_result.err


def test_predict_reads_stdin(process, pets):
    result = process("svm", "--data pets.csv --predict -", input="weight,sound,noise\n20,woof,0\n")
    assert result.status == 0 and result.out.split()[1][:4] == "dog,"


def test_predict_on_zero_rows_writes_only_header(process, pets):
    result = process("svm", "--data pets.csv --predict -", input="weight,sound,noise\n")
    assert result.status == 0 and result.out.count("\n") == 1
