"""The configuration and the workflow that the scripts, `fit` and `Trainer` share."""

import numpy as np
import pandas as pd
import pytest
from model_cases import each_script

from common import fit, load
from common.config import RunConfig
from common.data.dataset import ReadOptions
from common.data.sources import read_training
from common.errors import InputError
from common.evaluation.trainer import Trainer
from common.registry import PREDICTORS
from svm import LSSVM


@pytest.fixture
def table(rng):
    x = rng.normal(size=(200, 2))
    return pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": x[:, 0] + rng.normal(size=200) > 1})


@each_script
def test_trainer_trains_the_same_model_as_fit(table, script):
    data = read_training(table)
    trained_model = Trainer(PREDICTORS[script].get_model_class(False)()).fit(data)
    expected = fit(script, table, test_size=0).predict_proba(table)
    assert np.allclose(trained_model.predict(data).scores, expected, atol=1e-6)


@pytest.mark.parametrize(("params", "expected"), [({}, "laplace"), ({"kernel": "rbf"}, "rbf")])
def test_table_defaults_do_not_override_explicit_params(table, params, expected):
    assert Trainer(LSSVM(**params)).fit(read_training(table)).model.kernel == expected


@pytest.mark.parametrize("script", ["logistic_regression", "compare"])
@pytest.mark.parametrize("labels", [(False, True), (0.5, 1.5), ("no", "yes")])
def test_class_weight_accepts_a_dictionary_of_labels(table, tmp_path, script, labels):
    table["y"] = np.array(labels)[table.y.astype(int)]
    options = {"models": "naive_bayes,logistic_regression"} if script == "compare" else {}
    model = fit(script, table, class_weight={labels[1]: 1000}, **options)
    model.save(tmp_path / "m.npz")
    assert (
        np.mean(load(tmp_path / "m.npz").predict(table) == labels[1])
        > 0.75
        > 0.4
        > np.mean(table.y == labels[1])
    )


def test_class_weight_with_unknown_label_is_rejected(table):
    with pytest.raises(InputError, match="`class_weight` names 'maybe'"):
        fit("naive_bayes", table, class_weight={"maybe": 2})


def test_search_accepts_a_dictionary(table):
    searches = {"max_depth": [1, None]}, "max_depth=1/none"
    dict_trials, string_trials = (
        fit("decision_tree", table, search=search).report["search"] for search in searches
    )
    assert dict_trials == string_trials and {
        trial["params"]["max_depth"] for trial in dict_trials
    } == {1, None}


@pytest.mark.parametrize("hidden", [4, np.int64(4), [4], (4,), "4"])
def test_keyword_values_are_converted_to_the_parameter_type(table, hidden):
    assert fit("neural_network", table, hidden=hidden, epochs=1).report["params"]["hidden"] == (4,)


def test_keywords_are_parsed_into_typed_config_fields():
    keywords = {"target": 0, "drop": "a", "time": ["y", "m"], "dims": "3", "C": 2, "cv": None}
    config = RunConfig.from_keywords(keywords)
    assert config.read_options == ReadOptions(target="0", drop=("a",), time="y,m")
    assert (config.recipe_params, config.model_params, config.cv) == ({"dims": 3}, {"C": 2}, None)


@pytest.mark.parametrize(
    ("options", "keyword_message", "option_message"),
    [
        ({"degree": 2}, "`degree` needs `kernel='poly'`", "--degree needs --kernel poly"),
        ({"interval": 0.9}, "needs `regression=True`", "--interval needs --regression"),
        ({"target": "z"}, "`target` 'z' is not a column", "--target 'z' is not a column"),
    ],
)
def test_messages_name_keywords_in_python_and_options_in_a_shell(
    cli, table, options, keyword_message, option_message
):
    with pytest.raises(InputError, match=keyword_message):
        fit("svm", table, **options)
    table.to_csv("t.csv", index=False)
    ((name, value),) = options.items()
    assert option_message in cli("svm", f"--data t.csv --{name} {value}").error


@pytest.mark.parametrize(
    ("script", "options"),
    [
        ("svm", {"cv": 1}),
        ("svm", {"cv": 2.5}),
        ("svm", {"case": "upper"}),
        ("svm", {"models": "svm"}),
        ("svm", {"show": True}),
        ("compare", {"test_size": 0.3}),
        ("compare", {"C": 1}),
    ],
)
def test_invalid_keyword_is_rejected_by_name(table, script, options):
    with pytest.raises(InputError, match=next(iter(options))):
        fit(script, table, **options)
