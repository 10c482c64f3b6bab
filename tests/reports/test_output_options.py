"""CSV quoting, output column names, - as an output path, and symlink loops."""

import csv
import io
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from PIL import Image

from common import fit
from common.errors import InputError

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs symlinks and /dev/stdout")


def write_input(**columns):
    """Write t.csv with a feature x, a binary target y and the given columns, all quoted."""
    x = np.arange(40) % 7 + 0.5
    frame = pd.DataFrame({"x": x, "y": np.where(x > 3, "a", "b")} | columns)
    frame.to_csv("t.csv", index=False, quoting=csv.QUOTE_ALL)


def read_rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.fixture
def forbid_training(monkeypatch):
    monkeypatch.delattr("common.evaluation.trainer.Trainer.fit")


@pytest.mark.parametrize("cell", ["a\r=2+2", 'say "b"\r\n@SUM(1)\r+c'])
@pytest.mark.parametrize("output_option", ["--predict t.csv --output", "--cv 2 --scored"])
def test_passthrough_cell_with_carriage_return_is_not_split(cli, cell, output_option):
    write_input(note=[cell] * 40)
    assert cli("naive_bayes", f"--data t.csv --use x --keep note {output_option} o.csv").status == 0
    header, *rows = read_rows("o.csv")
    assert [row[header.index("note")] for row in rows] == [cell] * 40
    assert Path("o.csv").read_bytes().count(b"\r") == 40 * cell.count("\r")  # rows end with LF


@pytest.mark.parametrize("text", ["a\r=2+2", "c\r@d\r-e"])
def test_labels_reasons_and_column_names_with_a_carriage_return_are_not_split(cli, text):
    values = [text, "b"] * 20
    write_input(y=values, **{text: values})
    options = "--predict t.csv --output o.csv --keep 2 --reasons 1"
    assert cli("naive_bayes", f"--data t.csv {options}").status == 0
    header, *rows = read_rows("o.csv")
    assert [len(row) for row in rows] == [len(header)] * 40
    name = text.replace("\r", " ")  # the reader normalizes whitespace in column names
    assert {name, f"p_{text}"} <= set(header)
    assert rows[0][0] == text and rows[0][header.index("reason_1")] == f"{name}={text}"


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("prediction", "--predict t.csv"),
        ("p_a", "--predict t.csv"),
        ("effect_1", "--predict t.csv --reasons 1"),
        ("upper", "--predict t.csv --regression --target z --interval 0.8"),
        ("row", "--scored s.csv"),
        ("truth", "--scored s.csv --test t.csv"),
    ],
)
def test_duplicate_output_column_is_rejected_before_training(cli, forbid_training, name, options):
    write_input(z=np.arange(40) / 3, **{name: range(40)})
    error = cli("decision_tree", f"--data t.csv --use x --keep {name} {options}").error
    assert f"two columns named '{name}'" in error


@pytest.mark.parametrize("name", ["row", "lower", "score_a", "reason_1"])
def test_keep_accepts_name_unused_by_output(cli, name):
    write_input(**{name: range(40)})
    result = cli("naive_bayes", f"--data t.csv --use x --keep {name} --predict t.csv")
    assert result.status == 0 and result.out.startswith(f"prediction,{name},p_a,p_b\n")


@pytest.mark.parametrize(
    ("name", "options"),
    [("score_a", "--no_calibration"), ("lower", "--regression --target z --interval 0.8")],
)
def test_duplicate_output_column_is_rejected_for_loaded_model(cli, name, options):
    write_input(z=np.arange(40) / 3, **{name: range(40)})
    assert cli("svm", f"--data t.csv --use x --save m.npz {options}").status == 0
    error = cli("svm", f"--load m.npz --predict t.csv --keep {name} --output o.csv").error
    assert f"two columns named '{name}'" in error and not Path("o.csv").exists()


@pytest.mark.parametrize(
    ("script", "options"),
    [
        ("naive_bayes", "--scored"),
        ("naive_bayes", "--predict t.csv --output"),
        ("compare", "--models naive_bayes --cv 2 --scored"),
    ],
)
def test_dash_output_path_writes_to_stdout(cli, script, options):
    write_input()
    result = cli(script, f"--data t.csv {options} -")
    assert result.status == 0 and "accuracy" in result.err and not Path("-").exists()
    assert cli(script, f"--data t.csv {options} ./-").status == 0
    assert list(csv.reader(io.StringIO(result.out))) == read_rows("-")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--save -", "--save needs a file name"),
        ("--plot -", "--plot needs a file name"),
        ("--scored - --json", "set --scored to a file"),
        ("--scored - --predict t.csv", "share stdout"),
        ("--scored - --predict t.csv --output -", "share stdout"),
        pytest.param("--scored - --save /dev/stdout", "share stdout", marks=posix_only),
    ],
)
def test_dash_is_rejected_where_stdout_cannot_be_used(cli, forbid_training, options, message):
    write_input()
    assert message in cli("naive_bayes", f"--data t.csv {options}").error


@pytest.fixture(params=["self", "parent"])
def loop_path(request, tmp_path):
    """Return a self-referencing symlink, or a path whose parent is in a two-symlink cycle."""
    if request.param == "self":
        (tmp_path / "loop.png").symlink_to("loop.png")
        return "loop.png"
    (tmp_path / "a").symlink_to("b")
    (tmp_path / "b").symlink_to("a")
    return "a/loop.png"


@posix_only
@pytest.mark.parametrize(
    "option",
    [
        *("--scored", "--save", "--plot", "--predict t.csv --output", "--save m.npz --scored"),
        *("--data", "--test", "--predict", "--load"),
    ],
)
def test_symlink_loop_gives_one_line_error(cli, forbid_training, loop_path, option):
    write_input()
    assert "loop.png" in cli("naive_bayes", f"--data t.csv {option} {loop_path}").error


@posix_only
def test_saving_to_symlink_loop_raises_input_error(cli, loop_path):
    write_input()
    with pytest.raises(InputError, match=r"loop\.png"):
        fit("naive_bayes", "t.csv").save(loop_path)


@posix_only
@pytest.mark.parametrize(("link", "target"), [("a/loop.png", "loop.png"), ("a/parent", "..")])
def test_symlink_loop_in_image_directory_gives_no_traceback(cli, rng, link, target):
    for label in "ab":
        Path("images", label).mkdir(parents=True)
        for index in range(5):
            Image.fromarray(rng.integers(256, size=(4, 4), dtype=np.uint8)).save(
                f"images/{label}/{index}.png"
            )
    Path("images", link).symlink_to(target)
    result = cli("naive_bayes", "--data images --save m.npz")
    assert result.status == 0 or result.error


@pytest.mark.parametrize("script", ["gan", "vae"])
def test_generator_writes_samples_to_stdout(tmp_path, monkeypatch, capsysbinary, script):
    monkeypatch.chdir(tmp_path)
    model_path = ROOT / f"tests/saved_models/format_3/{script}.npz"
    with pytest.raises(SystemExit) as exit_info:
        __import__(script).main(["--load", str(model_path), "--samples", "3", "--output", "-"])
    assert not exit_info.value.code
    assert len(np.load(io.BytesIO(capsysbinary.readouterr().out))["x"]) == 3
    assert not Path("-").exists()
