"""A baseline script: the pandas and scikit-learn equivalent of running SCRIPT with --cv 5.

    python benchmarks/peer_table.py SCRIPT JOBS table.csv DESCRIPTION

The CSV file comes from `Table.write`. DESCRIPTION is JSON naming the target, date and text columns.
Only the module of the selected estimator is imported.
"""

import json
import sys
from importlib import import_module

import pandas as pd
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold, StratifiedKFold, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

PEERS = {  # module, classifier, regressor
    "neural_network": ("neural_network", "MLPClassifier", "MLPRegressor"),
    "logistic_regression": ("linear_model", "LogisticRegression", "Ridge"),
    "naive_bayes": ("naive_bayes", "GaussianNB", ""),
    "decision_tree": ("tree", "DecisionTreeClassifier", "DecisionTreeRegressor"),
    "random_forest": ("ensemble", "RandomForestClassifier", "RandomForestRegressor"),
    "svm": ("svm", "SVC", "SVR"),
}


def make_default_peer(script: str, is_regression: bool, has_text: bool = False) -> object:
    module_name, classifier_name, regressor_name = PEERS[script]
    class_name = regressor_name if is_regression else classifier_name
    class_name = "MultinomialNB" if has_text and script == "naive_bayes" else class_name
    model = getattr(import_module(f"sklearn.{module_name}"), class_name)()
    if is_regression and script in ("neural_network", "svm"):  # handml standardises y too
        return TransformedTargetRegressor(model, transformer=StandardScaler())
    return model


def add_date_features(table: pd.DataFrame, date_columns: list[str]) -> pd.DataFrame:
    for name in date_columns:
        timestamps = pd.to_datetime(table[name])
        table[name] = (timestamps - timestamps.min()).dt.total_seconds()
        for field in "month", "day_of_week", "hour", "day_of_year", "day":
            table[f"{name} {field}"] = getattr(timestamps.dt, field)
    return table


def make_encoder(script: str, table: pd.DataFrame, text_columns: list[str]) -> object:
    """Return a transformer that imputes and scales numbers, and encodes categories and text."""
    numeric_columns = list(table.select_dtypes("number"))
    categorical_columns = [name for name in table if name not in numeric_columns + text_columns]
    transformers: list[tuple[object, object]] = [
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=bool(text_columns)),
            categorical_columns,
        ),
        (make_pipeline(SimpleImputer(), StandardScaler()), numeric_columns),
    ]
    for name in text_columns:
        text_module = import_module("sklearn.feature_extraction.text")
        uses_tfidf = script in ("neural_network", "svm")
        transformers.append(
            ((text_module.TfidfVectorizer if uses_tfidf else text_module.CountVectorizer)(), name)
        )
    return make_column_transformer(*transformers)


def main(script: str, job_count: str, path: str, description: str) -> None:
    metadata = json.loads(description)
    table = add_date_features(pd.read_csv(path), metadata["dates"])
    y = table.pop(metadata["target"])
    peer = make_default_peer(script, metadata["is_regression"], bool(metadata["texts"]))
    splitter = (KFold if metadata["is_regression"] else StratifiedKFold)(
        5, shuffle=True, random_state=0
    )
    splitter = TimeSeriesSplit(5) if metadata["split"] == "time" else splitter
    model = make_pipeline(make_encoder(script, table, metadata["texts"]), peer)
    print(cross_val_score(model, table, y, cv=splitter, n_jobs=int(job_count)).mean())


if __name__ == "__main__":
    main(*sys.argv[1:])
