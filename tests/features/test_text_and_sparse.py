"""Text, categorical and sparse features, from input file to prediction."""

import numpy as np
import pandas as pd
import pytest
from model_cases import each_script
from scipy.sparse import csr_array, issparse
from sklearn.datasets import dump_svmlight_file
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

from common import load
from common.data.dataset import ReadOptions
from common.data.sources import read_training
from common.features.factory import make_preprocessor
from common.features.pipeline import ModelTraits, Recipe
from common.features.sparse_columns import SelectKBest, SparseScaler
from common.features.tables import TablePreprocessor
from logistic_regression import LogisticRegression
from naive_bayes import NaiveBayes


@each_script
def test_postcodes_are_categorical(cli, write_table, rng, script):
    codes = rng.integers(60, size=1500)
    write_table(
        postcode=[f"{1000 + 97 * code:05d}" for code in codes], y=(rng.random(60) < 0.5)[codes]
    )
    assert cli(script, "--data t.csv --json").report["accuracy"] == 1


@each_script
def test_text_combines_with_numeric_and_categorical_columns(cli, examples, rng, script):
    table = pd.read_csv("messages.csv").assign(
        size=rng.normal(size=240), via=rng.choice(["sms", "app"], 240)
    )
    table.loc[::40, "message"] = None
    table.to_csv("t.csv", index=False)
    assert cli(script, "--data t.csv --cv 3 --save m.npz --json").report["accuracy"] > 0.9
    new_rows = pd.DataFrame(
        {"message": ["CLAIM a free prize now!", "See you at six, Zoe"], "size": 0, "via": "app"}
    )
    assert load("m.npz").predict(new_rows).tolist() == ["spam", "ham"]


def test_training_vocabulary_and_tf_idf_match_scikit_learn(tmp_path):
    (tmp_path / "t.csv").write_text(
        "note,y\nred red big fish,a\nblue big old fish,b\na secret word here,a\n"
    )
    data = read_training(tmp_path / "t.csv", ReadOptions())
    train_data = data.take(np.arange(2))
    count_preprocessor, tf_idf_preprocessor = (
        make_preprocessor(Recipe(), data.schema, model)
        for model in (NaiveBayes(), LogisticRegression())
    )
    counts, weights = (
        count_preprocessor.fit_transform(train_data, 0),
        tf_idf_preprocessor.fit_transform(train_data, 0),
    )
    reference = CountVectorizer(ngram_range=(1, 2)).fit(data.texts[0].documents[:2])
    term_indices = [
        reference.vocabulary_[term] for term in count_preprocessor.vocabularies_[0].terms_
    ]
    assert len(term_indices) == len(reference.vocabulary_)
    assert (
        count_preprocessor.transform(data)
        != reference.transform(data.texts[0].documents)[:, term_indices]
    ).nnz == 0
    expected = TfidfTransformer(sublinear_tf=True).fit_transform(counts).toarray()
    assert np.allclose(weights.toarray() / np.linalg.norm(weights[[0]].data), expected)


@each_script
def test_wide_libsvm_file_stays_sparse(cli, rng, script):
    y = np.arange(400) % 2
    column_indices = np.column_stack(
        [rng.integers(10, 900_000, (400, 20)), 5 * y + rng.integers(2, size=400)]
    )
    X = csr_array(
        (np.ones(column_indices.size), (np.arange(400).repeat(21), column_indices.ravel() % 60_000))
    )
    X.sum_duplicates()
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    dump_svmlight_file(X, y, "t.svm")
    assert issparse(read_training("t.svm").X)
    extra_options = "--hidden 8 --epochs 30 --activation relu" if script == "neural_network" else ""
    result = cli(script, f"--data t.svm --save m.npz --json {extra_options}")
    assert result.report["accuracy"] > 0.9
    assert ("selected at most 1,000" in result.err) == (
        script in ("decision_tree", "random_forest")
    )
    assert np.mean(load("m.npz").predict(X) == y) > 0.9


def test_sparse_scaler_preserves_relative_scale():
    X = csr_array(np.array([[0.1, 0, 0, 0], [0.1, 0.4, 0, 0], [0.1, 0, 0.2, 0], [0, 0, 0.2, 9e4]]))
    X_scaled = SparseScaler().fit_transform(X).toarray()
    assert (
        np.allclose(X_scaled[:, :3] / X_scaled[0, 0], X.toarray()[:, :3] / 0.1)
        and X_scaled.max() < 2
    )


@pytest.mark.parametrize("has_classes", [True, False])
def test_select_k_best_selects_most_correlated_columns(rng, has_classes):
    X, y = rng.poisson(0.3, (300, 40)) * rng.uniform(1, 99, 40), rng.integers(2, size=300)
    expected = np.argsort(-(np.corrcoef(X.T, y)[-1, :-1] ** 2))[:5]
    assert list(SelectKBest(k=5, has_classes=has_classes).fit(csr_array(X), y).columns_) == sorted(
        expected
    )


def test_many_categories_are_encoded_sparsely(write_table, tmp_path):
    write_table(kind=[f"k{i % 700}" for i in range(2100)], y=np.arange(2100) % 2)
    data = read_training(tmp_path / "t.csv")
    X_sparse, X_dense = (
        TablePreprocessor(Recipe(), data.schema, traits).fit_transform(data, 0)
        for traits in (ModelTraits(takes_sparse=True), ModelTraits())
    )
    assert issparse(X_sparse) and np.array_equal(X_sparse.toarray(), X_dense)
