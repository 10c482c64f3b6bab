"""In-memory input: predictions do not depend on the batch, file format or frame library."""

import warnings
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_cases import SCRIPTS

from common import load

FRAME_CONSTRUCTORS = [pd.DataFrame, pl.DataFrame, pa.table]
WORDS = ["late", "fine", "box", "好", "not"]
CELL_STRATEGIES = {
    "amount": st.integers(-2000, 2_000_000).map(lambda n: n / 1000),
    "count": st.integers(0, 300),
    "day": st.datetimes(datetime(2018, 1, 1), datetime(2024, 1, 1)).map(
        lambda timestamp: timestamp.replace(second=0, microsecond=0)
    ),
    "kind": st.sampled_from(["a, b", "c", "C ", "unseen"]),
    "code": st.sampled_from([7, 11, 12]),
    "flag": st.booleans(),
    "note": st.lists(st.sampled_from([*WORDS, "x\ny"]), min_size=1, max_size=4).map(" ".join),
}
ROW_STRATEGY = st.fixed_dictionaries(
    {"n": st.just(1)} | {name: strategy | st.none() for name, strategy in CELL_STRATEGIES.items()}
)


@pytest.fixture(scope="module", params=SCRIPTS)
def model(request, tmp_path_factory):
    rng, directory = np.random.default_rng(0), tmp_path_factory.mktemp("model")
    table = pd.DataFrame(
        {
            "amount": rng.uniform(0, 2000, 200).round(2),
            "count": rng.integers(40, size=200),
            "day": pd.Timestamp("2018-01-01")
            + pd.to_timedelta(rng.integers(50_000, size=200), "h"),
            "kind": rng.choice(["a, b", "c"], 200),
            "code": rng.choice([7, 11], 200),
            "flag": rng.random(200) < 0.5,
            "note": [" ".join(rng.choice(WORDS, 5)) for _ in range(200)],
            "y": rng.integers(2, size=200),
        }
    )
    table.to_csv(directory / "t.csv", index=False, date_format="%d/%m/%Y %H:%M")
    arguments = f"--data {directory}/t.csv --categorical code --case fold --save {directory}/m.npz"
    with pytest.raises(SystemExit) as exit_info:
        __import__(request.param).main(arguments.split())
    assert not exit_info.value.code
    return load(directory / "m.npz")


def compute_scores(model, rows):
    with warnings.catch_warnings(action="ignore"):
        return model._compute_predictions(rows, {}).scores


@given(rows=st.lists(ROW_STRATEGY, min_size=1, max_size=5))
def test_prediction_is_independent_of_batch_and_input_format(model, tmp_path_factory, rows):
    directory, table = tmp_path_factory.getbasetemp(), pd.DataFrame(rows)
    columns = {name: [row[name] for row in rows] for name in reversed(rows[0])}
    table.to_csv(directory / "a.csv", index=False)
    table.to_csv(directory / "b.csv", index=False, date_format="%d/%m/%y %H:%M", sep=";")
    table.to_excel(directory / "c.xlsx", index=False)
    single_row_scores = []
    for i in range(len(rows)):
        table[i : i + 1].to_csv(directory / "one.csv", index=False)
        single_row_scores.append(compute_scores(model, directory / "one.csv")[0])
    paths = [directory / name for name in ("a.csv", "b.csv", "c.xlsx")]
    for source in (
        *paths,
        *(make_frame(columns) for make_frame in FRAME_CONSTRUCTORS),
        table.convert_dtypes(),
        rows,
        columns,
    ):
        assert np.allclose(compute_scores(model, source), single_row_scores, atol=1e-4)
    for row in table.iloc[0], rows[0]:
        assert np.allclose(compute_scores(model, row), single_row_scores[:1], atol=1e-4)


@pytest.mark.parametrize("make_frame", FRAME_CONSTRUCTORS)
def test_single_column_input_yields_one_prediction_per_row(cli, examples, make_frame):
    assert cli("naive_bayes", "--data messages.csv --save m.npz").status == 0
    rows = make_frame({"message": ["", "free\rprize", None, "see you", " "]})
    assert len(load("m.npz").predict(rows)) == len(load("m.npz").predict(rows["message"])) == 5


@pytest.mark.filterwarnings("error")
def test_missing_value_seen_in_training_emits_no_warning(cli, examples):
    assert cli("naive_bayes", "--data customers.csv --target left --save m.npz").status == 0
    table, loaded_model = pd.read_csv("customers.csv"), load("m.npz")
    table[:1].assign(fee=None).to_csv("one.csv", index=False)
    for rows in "one.csv", table[table.fee.isna()].iloc[0]:
        assert len(loaded_model.predict(rows)) == 1


@pytest.mark.filterwarnings("error")
def test_unseen_category_emits_warning(cli, examples):
    assert cli("naive_bayes", "--data customers.csv --target left --save m.npz").status == 0
    table, loaded_model = pd.read_csv("customers.csv"), load("m.npz")
    for rows in table[:1].assign(plan="gold"), table.iloc[0].to_dict() | {"region": "moon"}:
        with pytest.warns(UserWarning, match="a category that is not in the training data"):
            loaded_model.predict(rows)
