"""Selection, ordering and renaming of columns with `--output_columns`."""

import io

import pandas as pd
import pytest

ARGUMENTS = "--data pets.csv --predict pets.csv"


def read_output(result):
    assert result.status == 0, result.err
    return pd.read_csv(io.StringIO(result.out), dtype=str)


def test_columns_are_selected_ordered_and_renamed(cli, pets):
    full_output = read_output(cli("naive_bayes", f"{ARGUMENTS} --keep id --keep weight"))
    selection = "Cat=p_cat,ID,label=prediction,kg=weight,again=prediction"
    selected_output = read_output(cli("naive_bayes", f"{ARGUMENTS} --output_columns {selection}"))
    assert list(selected_output) == ["Cat", "ID", "label", "kg", "again"]
    expected = full_output[["p_cat", "id", "prediction", "weight", "prediction"]]
    assert selected_output.equals(expected.set_axis(list(selected_output), axis=1))


def test_name_may_contain_an_equals_sign_or_a_comma(cli, write_table):
    write_table(**{"a,b": [1, 2, 8, 9] * 5}, y=["<=50K", "<=50K", ">50K", ">50K"] * 5)
    arguments = '--data t.csv --predict t.csv --output_columns p_<=50K,low=p_<=50K,"a,b"'
    output = read_output(cli("naive_bayes", arguments))
    assert list(output) == ["p_<=50K", "low", "a,b"] and output["p_<=50K"].equals(output.low)


def test_output_takes_precedence_over_an_input_column_of_the_same_name(cli, write_table):
    write_table(x=[1, 2, 8, 9] * 5, prediction="old", p_a="old", y=list("aabb") * 5)
    arguments = "--data t.csv --use x --predict t.csv --output_columns prediction,p_a"
    assert "old" not in read_output(cli("naive_bayes", arguments)).to_numpy()


def test_forecast_columns_of_a_loaded_model_can_be_renamed(cli, examples):
    arguments = "--data stores.csv --target sold --regression --horizon 2 --interval 0.8"
    full_output = read_output(cli("logistic_regression", f"{arguments} --save m.npz"))
    arguments = "--load m.npz --horizon 2 --output_columns store,sold=prediction,high=upper"
    selected_output = read_output(cli("compare", arguments))
    assert (
        selected_output.to_numpy() == full_output[["store", "prediction", "upper"]].to_numpy()
    ).all()


def test_image_file_column_can_be_renamed(cli, examples):
    arguments = "--limit 200 --predict digits --output_columns image=file,prediction"
    output = read_output(cli("naive_bayes", arguments))
    assert list(output) == ["image", "prediction"] and output.image.str.contains("digits").all()


def test_formula_in_column_alias_is_escaped(cli, pets):
    assert list(read_output(cli("naive_bayes", f"{ARGUMENTS} --output_columns @x=id"))) == ["'@x"]


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ("id,p_fox", "'p_cat'"),
        ("id,lower", "expected NAME"),
        ("=id", "expected NAME"),
        ("id,", "expected NAME"),
        ("id,id=prediction", "two columns named 'id'"),
    ],
)
def test_invalid_selection_is_rejected_before_training(cli, pets, tmp_path, selection, message):
    arguments = f"{ARGUMENTS} --save m.npz --output_columns {selection}"
    assert message in cli("naive_bayes", arguments).error
    assert not (tmp_path / "m.npz").exists()


def test_output_columns_option_requires_predict(cli, pets):
    assert "needs --predict" in cli("naive_bayes", "--data pets.csv --output_columns id").error
