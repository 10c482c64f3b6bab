"""Tests of --load: propagation of programming errors, invalid files and vocabulary summaries."""

import numpy as np
import pytest
from test_model_files import read_header, write_with_checksum


@pytest.mark.parametrize("error_type", [ValueError, IndexError, TypeError, AttributeError])
@pytest.mark.parametrize(
    "function_path",
    [
        "common.storage.model_file.migrate",
        "common.inference.pipeline.Pipeline.compute_predictions",  # first called while loading
        "common.cli.runner.write_columns",
    ],
)
def test_programming_error_propagates(cli, pets, monkeypatch, function_path, error_type):
    def raise_error(*args):
        raise error_type("bug")

    assert cli("naive_bayes", "--data pets.csv --save m.npz").status == 0
    monkeypatch.setattr(function_path, raise_error)
    with pytest.raises(error_type, match=r"^bug"):
        cli("naive_bayes", "--load m.npz --predict pets.csv")


@pytest.mark.parametrize(("field", "value"), [("first_child", 0), ("missing_branch", 99)])
def test_invalid_tree_node_is_rejected_on_load(cli, pets, field, value):
    assert cli("decision_tree", "--data pets.csv --save m.npz").status == 0
    arrays = dict(np.load("m.npz"))
    header = read_header(arrays)
    tree = header["contents"]["fields"]["pipeline"]["fields"]["model"]
    arrays[tree["learned"]["nodes_"]["fields"][field]["array"]][-1] = value
    write_with_checksum("m.npz", arrays, header)
    assert "m.npz is corrupt" in cli("decision_tree", "--load m.npz").error


@pytest.mark.parametrize(
    ("script", "row_count", "options", "expected"),
    [
        ("naive_bayes", 40, "", "of which 2 occur in only one row"),
        ("logistic_regression", 200, "--cv 2", "of which 2 occur in only one row"),
        ("naive_bayes", 201, "", None),
    ],
)
def test_description_counts_terms_that_occur_once(
    cli, write_table, script, row_count, options, expected
):
    documents = (["it came late", "it came early"] * row_count)[:row_count]
    documents[0] += " Okonkwo"  # adds one unigram and one bigram
    documents[1] += " twice"
    documents[3] += " twice"
    write_table(note=documents, y=np.arange(row_count) % 2)
    assert cli(script, f"--data t.csv --text note --save m.npz {options}").status == 0
    result = cli(script, "--load m.npz")
    assert result.status == 0, result.err
    description = result.out
    assert expected in description if expected else "only one row" not in description
