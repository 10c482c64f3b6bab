"""`fit` with X and y, and the members of its result that a notebook uses."""

import io
import json
import pickle
import sys
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import ROOT
from scipy.sparse import csr_array
from sklearn.metrics import accuracy_score, r2_score

from common import fit, load
from common.errors import InputError

FRAME_TYPES = [pd.DataFrame, pl.DataFrame, pa.table]


@pytest.fixture
def table(rng):
    columns = {"a": rng.normal(size=200), "b": rng.choice(["u", "v"], 200).tolist()}
    return pd.DataFrame(columns).assign(left=columns["a"] + rng.normal(size=200) > 0.7)


@pytest.mark.parametrize("make_frame", FRAME_TYPES)
@pytest.mark.parametrize("convert_y", [lambda y: y, list, np.array, pl.Series, pd.DataFrame])
def test_separate_targets_give_the_same_model(table, make_frame, convert_y):
    X = make_frame(table[["a", "b"]].to_dict("list"))
    model = fit("naive_bayes", X, convert_y(table.left))
    expected_model = fit("naive_bayes", table, target="left")
    assert np.array_equal(model.predict_proba(X), expected_model.predict_proba(table))
    assert model.predict(X).dtype == bool and model.score == expected_model.score


@pytest.mark.parametrize("convert_X", [np.array, np.ndarray.tolist, csr_array, "images"])
def test_arrays_images_and_sparse_matrices_are_accepted(rng, convert_X):
    X = rng.random((300, 16))
    y = np.where(X[:, 0] > 0.5, "high", "low").astype(object)
    convert_X = (lambda x: x.reshape(-1, 4, 4)) if convert_X == "images" else convert_X
    model = fit("decision_tree", convert_X(X[:200]), y[:200], test=(convert_X(X[200:]), y[200:]))
    assert model.score == accuracy_score(y[200:], model.predict(convert_X(X[200:]))) > 0.9


@pytest.mark.filterwarnings("ignore:.*dropped")
def test_array_with_a_dropped_counter_column_can_be_predicted(rng):
    X = np.column_stack([np.arange(100), rng.normal(size=100)])
    assert fit("decision_tree", X, X[:, 1] > 0).score(X, X[:, 1] > 0) == 1


@pytest.mark.parametrize("make_frame", FRAME_TYPES)
def test_scored_table_has_the_input_frame_type(table, make_frame):
    train_frame, test_frame = (
        make_frame(subset.to_dict("list")) for subset in (table[:150], table[150:])
    )
    model = fit("logistic_regression", train_frame, target="left", test=test_frame)
    assert type(model.scored) is type(test_frame)
    assert np.array_equal(model.scored["truth"], table.left[150:])
    assert np.array_equal(model.scored["p_True"], model.predict_proba(test_frame)[:, 1])


@pytest.mark.filterwarnings("ignore:.*without a target")
@pytest.mark.parametrize("script", ["logistic_regression", "compare"])
def test_scored_table_has_the_pandas_index_of_its_rows(table, rng, script):
    table = table.set_axis(rng.permutation(200) + 1000).drop(columns="left")
    y = (2 * table.a + rng.normal(size=200)).mask(table.a > 1)
    options = {"models": "logistic_regression,decision_tree"} if script == "compare" else {}
    model = fit(script, table, y.rename(None), regression=True, cv=2, **options)
    assert model.scored.truth.equals(y.dropna().rename("truth"))
    assert model.score == pytest.approx(r2_score(model.scored.truth, model.scored.prediction))


def test_with_threshold_rescores_the_held_out_rows(table, tmp_path):
    model = fit("naive_bayes", table, target="left", cv=3)
    scored_table, thresholded_model = model.scored, model.with_threshold(0.2)
    expected_model = fit("naive_bayes", table, target="left", cv=3, threshold=0.2)
    assert (
        thresholded_model.scored.equals(expected_model.scored)
        and thresholded_model.score == expected_model.score
    )
    assert thresholded_model.report["per_class"] == expected_model.report["per_class"]
    assert model.scored.equals(scored_table)
    model.with_threshold(costs=(1, 4)).save(tmp_path / "m.npz")
    assert np.array_equal(load(tmp_path / "m.npz").predict(table), expected_model.predict(table))


@pytest.mark.parametrize("arguments", [{}, {"threshold": 2}, {"threshold": "auto"}, {"costs": 1}])
def test_with_threshold_rejects_invalid_arguments(table, arguments):
    with pytest.raises(InputError):
        fit("naive_bayes", table, target="left").with_threshold(**arguments)


@pytest.mark.parametrize("script", ["decision_tree", "compare"])
def test_html_escapes_column_names_and_labels(table, script):
    name = "<script>a</script>\x1b"
    X, y = table[["a"]].set_axis([name], axis=1), table.left.map({True: "<b>&", False: "no"})
    options = {"models": "naive_bayes"} if script == "compare" else {"show": True, "prune": 0}
    model, tags, texts = fit(script, X, y, explain=True, **options), set(), []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(model._repr_html_())
    assert tags <= {"div", "p", "table", "tr", "th", "td"}
    for text in "".join(texts), repr(model):
        assert "<script>a</script>\\x1b" in text and "<b>&" in text and "\x1b" not in text


def test_plot_preserves_rcparams_and_escapes_text(table):
    model = fit("naive_bayes", table[["a"]], table.left.map({True: "$x^$", False: "no"}))
    with matplotlib.rc_context({"text.parse_math": True, "axes.spines.top": True}):
        figure = model.plot()
        assert matplotlib.rcParams["text.parse_math"] and matplotlib.rcParams["axes.spines.top"]
        figure.savefig(io.BytesIO())  # invalid mathtext would raise


def test_loaded_model_displays_its_description_and_has_no_scored_rows(table, tmp_path):
    (model := fit("naive_bayes", table, target="left")).save(tmp_path / "m.npz")
    loaded_model = load(tmp_path / "m.npz")
    assert "b (category)" in repr(loaded_model) and loaded_model.score == model.score
    with pytest.raises(InputError, match="held-out rows"):
        loaded_model.plot()


def test_pickle_excludes_training_rows(table):
    pickle_bytes = pickle.dumps(model := fit("logistic_regression", table, target="left"))
    assert sum(np.float64(value).tobytes() in pickle_bytes for value in table.a) <= 2  # min and max
    assert np.array_equal(pickle.loads(pickle_bytes).predict(table), model.predict(table))


@pytest.mark.parametrize(
    ("script", "name", "suggestion"),
    [("svm", "kernal", "kernel"), ("svm", "c", "C"), ("compare", "taget", "target")],
)
def test_unknown_keyword_suggests_the_closest_match(table, script, name, suggestion):
    with pytest.raises(InputError, match=f"no option '{name}': did you mean '{suggestion}'"):
        fit(script, table, **{name: 1})


def test_unknown_keyword_of_predict_suggests_the_closest_match(table):
    with pytest.raises(InputError, match="did you mean 'date_order'"):
        fit("naive_bayes", table, target="left").predict(table, dateorder="dmy")


@pytest.mark.parametrize(
    ("make_arguments", "message"),
    [
        (lambda table: (table, table.left), "X contains the target column 'left'"),
        (lambda table: (table[["a"]], table.left[:-1]), "200 rows, but y has 199"),
        (lambda table: (table[["a"]], table.left[::-1]), "different orders"),
        (lambda table: (table[["a"]], np.zeros((200, 2))), "y has shape"),
        (lambda table: (table, "left"), "use `target`"),
    ],
)
def test_mismatched_targets_are_rejected(table, make_arguments, message):
    with pytest.raises(InputError, match=message):
        fit("naive_bayes", *make_arguments(table))


def test_example_notebook_runs_in_a_jupyter_kernel(examples, tmp_path, monkeypatch):
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(tmp_path / "churn.ipynb", 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    kernel_directory = tmp_path / "kernels/test"
    kernel_directory.mkdir(parents=True)
    command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    (kernel_directory / "kernel.json").write_text(json.dumps({"argv": command}))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    resources = {"metadata": {"path": str(tmp_path)}}
    NotebookClient(notebook, kernel_name="test", resources=resources).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert {"text/html", "image/png"} <= {
        key for output in outputs for key in output.get("data", ())
    }
    assert load(tmp_path / "churn.npz").trained_model.policy.costs


@pytest.mark.parametrize("target_index", [0, 1, 3])
@pytest.mark.parametrize("drop", [None, "b"])
def test_array_is_scored_for_any_position_of_the_target(rng, target_index, drop):
    X = pd.DataFrame(rng.normal(size=(100, 3)), columns=list("abc"))
    table, y = X.copy(), 2 * X.a - X.c
    table.insert(target_index, "y", y)
    model = fit("logistic_regression", table, target="y", regression=True, drop=drop)
    for rows in X, X.drop(columns=drop or []):
        assert model.score(rows.to_numpy(), y) == pytest.approx(r2_score(y, model.predict(X)))


def test_boolean_model_is_scored_against_zeros_and_ones(table):
    X = table[["a", "b"]]
    model = fit("naive_bayes", X, table.left)
    assert model.score(X, table.left.astype(int)) == accuracy_score(table.left, model.predict(X))


def test_unseen_label_is_reported_and_keeps_its_text(table):
    X, y = table[["a", "b"]], table.left.astype(object).mask(table.index < 3, "maybe")
    with pytest.warns(UserWarning, match="3 scored row.*maybe"):
        model = fit("naive_bayes", X, table.left, test=(X, y))
    assert list(model.scored.truth[:3]) == ["maybe"] * 3
    with pytest.warns(UserWarning, match="3 scored row.*maybe"):
        model.score(X, y)


def test_multiindex_frame_takes_targets_with_a_flat_index(table):
    X = table[["a"]].set_axis(pd.MultiIndex.from_product([list("pq"), range(100)]))
    assert fit("naive_bayes", X, table.left).predict(X).shape == (200,)


def test_unpickled_model_does_not_overwrite_training_data(table, tmp_path):
    table.to_csv(path := tmp_path / "t.csv", index=False)
    model = pickle.loads(pickle.dumps(fit("naive_bayes", path, target="left")))
    with pytest.raises(InputError, match="would replace the training data"):
        model.with_threshold(0.3).save(path)


def test_with_threshold_updates_rules_and_drops_curves_of_another_class(table):
    options = {"target": "left", "show": True, "positive": True, "prune": 0, "max_depth": 2}
    model = fit("decision_tree", table, explain=True, **options)
    expected_model = fit("decision_tree", table, threshold=0.1, **options)
    report = model.with_threshold(0.1).report
    assert report["rules"] == expected_model.report["rules"] and "partial_dependence" in report
    assert "partial_dependence" not in model.with_threshold(0.1, positive=False).report


def test_list_as_test_pair_and_negative_reason_count_are_rejected(table):
    X = table[["a", "b"]]
    with pytest.raises(InputError, match="as a tuple"):
        fit("naive_bayes", X, table.left, test=[X, table.left])
    with pytest.raises(InputError, match="`count`"):
        fit("naive_bayes", X, table.left).reasons(X, -1)
