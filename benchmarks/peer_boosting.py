"""A baseline script: fit CatBoost or LightGBM with default parameters, and print predictions.

    python benchmarks/peer_boosting.py PEER train.csv test.csv DESCRIPTION

The CSV files come from `Table.write`. DESCRIPTION is JSON naming the target, date and text columns.
"""

import json
import sys
from importlib import import_module

import pandas as pd


def main(peer: str, train_path: str, test_path: str, description: str) -> None:
    metadata, train_table = json.loads(description), pd.read_csv(train_path)
    table = pd.concat([train_table, pd.read_csv(test_path)], ignore_index=True)
    table.pop(metadata["target"])
    for name in metadata["dates"]:
        timestamps = pd.to_datetime(table[name])
        table[name] = (timestamps - timestamps.min()).dt.total_seconds()
        for field in "month", "day_of_week", "hour", "day_of_year", "day":
            table[f"{name} {field}"] = getattr(timestamps.dt, field)
    categorical_columns = list(table.select_dtypes(exclude="number"))
    table[categorical_columns] = (
        table[categorical_columns].fillna("").astype(str).astype("category")
    )

    class_suffix = "Regressor" if metadata["is_regression"] else "Classifier"
    if peer == "catboost":
        table[metadata["texts"]] = table[metadata["texts"]].astype(str)
        model = getattr(import_module(peer), f"CatBoost{class_suffix}")(
            cat_features=[name for name in categorical_columns if name not in metadata["texts"]],
            text_features=metadata["texts"] or None,
            verbose=False,
            allow_writing_files=False,
        )
    else:
        model = getattr(import_module(peer), f"LGBM{class_suffix}")(verbose=-1)
        table.columns = range(table.shape[1])  # LightGBM rejects some column names
    model.fit(table[: len(train_table)], train_table[metadata["target"]])
    if metadata["is_regression"]:
        predictions = pd.DataFrame({"prediction": model.predict(table[len(train_table) :])})
    else:
        column_names = [f"p_{label}" for label in model.classes_]
        predictions = pd.DataFrame(
            model.predict_proba(table[len(train_table) :]), columns=column_names
        )
    predictions.to_csv(sys.stdout, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
