"""Naive Bayes: Bayes' rule, with the features assumed to be independent within a class.

    log p(c | x) = log p(c) + sum_j log p(x_j | c) - log p(x)

gaussian     (the default) p(x_j | c) is a normal density. Over the class's rows, with weights w,
                 n = sum w        m = sum w x / n        v = sum w (x - m)^2 / n
                 log p = -(log(2 pi v) + (x - m)^2 / v) / 2
             v is then raised by 1e-9 of the whole column's variance, or by 1% of it if v is 0.
multinomial  x_j is quantised into levels, and p(level | c) is a smoothed table of counts:
                 p = (count + alpha) / sum over the levels of (count + alpha)

In either mode, words are counts. By default, so is every non-categorical column if X is mostly
zeros. Their term is x . log p, where class c draws a word with
                 p = (count + alpha) / sum over the words of (count + alpha)
A column's negative values count as a separate word.

Categories, and the remaining columns of two values, use a table in either mode. A missing value has
no density term. In a column with missing values in training, each class's missing rate is a
likelihood term too. Images are first converted to edges and learned filter responses, then reduced
by LDA.

    python naive_bayes.py --mode gaussian
"""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

import click
import numpy as np
from numpy.typing import ArrayLike

from common.arrays.sparse import (
    MAX_SPARSE_DENSITY,
    Matrix,
    compute_density,
    densify,
    get_stored_values,
    is_sparse,
    make_csr,
    with_values,
)
from common.cli.command import Command, format_examples, model_options
from common.cli.options import classifier_options
from common.cli.runner import run
from common.errors import check_size
from common.features.binning import MAX_BINS, Binner, find_binary_columns
from common.features.categories import make_column_mask
from common.features.pipeline import Recipe
from common.features.standardize import pool_statistics
from common.models.estimator import Classifier
from common.models.inputs import as_weights
from common.models.params import Index, Positive, Range, Seed
from common.models.serializable import Serializable, learned
from common.nets.losses import softmax
from common.parallel.threads import choose_block_rows, make_slices, map_in_threads, map_rows

RECIPE = Recipe("lda", 30, edge_dims=30)  # for images
CONSTANT_VARIANCE_FRACTION = 0.01  # of a column's variance, for a class that is constant in it


@dataclass(eq=False, kw_only=True)
class NaiveBayes(Classifier, tag="naive_bayes"):
    takes_raw_columns: ClassVar[bool] = True
    takes_missing: ClassVar[bool] = True
    takes_sparse: ClassVar[bool] = True
    is_linear: ClassVar[bool] = True
    needs_calibration: ClassVar[bool] = True  # correlated features are counted twice

    mode: Literal["gaussian", "multinomial"] = "gaussian"
    levels: Annotated[int, Range(2, MAX_BINS)] | None = None  # None: 2 rows^(1/3)
    alpha: Positive | None = None  # None: 1 for word counts, and 0.1 otherwise
    categorical: tuple[Index, ...] | None = None
    counts: tuple[Index, ...] | None = None  # None: the numeric columns, if X is mostly zeros
    seed: Seed = 0  # unused; every model accepts a seed

    log_prior_: np.ndarray = learned()
    columns_: list[np.ndarray] = learned()  # the column indices of each likelihood
    likelihoods_: "list[Likelihood]" = learned()

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        X = self.training_rows(X)
        labels, weights = self.prepare_targets(y, sample_weight, X.shape[0])
        class_count = len(self.classes_)
        check_size("the table of classes by features", class_count, X.shape[1])
        with np.errstate(divide="ignore"):
            self.log_prior_ = np.log(np.bincount(labels, weights, class_count) / weights.sum())
        w = as_weights(sample_weight, len(labels))  # class weights do not change p(x | c)
        if not w.all():
            X, labels, w = X[w > 0], labels[w > 0], w[w > 0]

        columns_by_likelihood, likelihoods = [], []
        for likelihood, mask in self.choose_likelihoods(X, w.sum()):
            if len(column_indices := np.flatnonzero(mask)):
                columns_by_likelihood.append(column_indices)
                likelihoods.append(likelihood.fit(X, column_indices, labels, w, class_count))
        self.columns_, self.likelihoods_ = columns_by_likelihood, likelihoods
        return self

    def choose_likelihoods(
        self, X: Matrix, total_weight: float
    ) -> "list[tuple[Likelihood, np.ndarray]]":
        """Return each unfitted likelihood with a mask of the columns of `X` that it models."""
        is_categorical = make_column_mask(self.categorical, X.shape[1])
        is_count = make_column_mask(self.counts, X.shape[1])
        if self.counts is None and compute_density(X) < MAX_SPARSE_DENSITY:
            is_count = ~is_categorical
        uses_table = ~is_count
        if self.mode == "gaussian" and uses_table.any():
            column_indices = np.flatnonzero(~is_count)
            is_binary = find_binary_columns(densify(_select_columns(X, column_indices)))
            uses_table[column_indices] = is_categorical[column_indices] | is_binary  # not Gaussian
        level_count = self.levels or int(np.clip(2 * total_weight ** (1 / 3), 4, MAX_BINS))
        binner = Binner(level_count, np.flatnonzero(is_categorical[uses_table]).tolist())
        return [
            (CategoricalLikelihood(binner, self.alpha or 0.1), uses_table),
            (GaussianLikelihood(self.alpha or 0.1), ~uses_table & ~is_count),
            (MultinomialLikelihood(self.alpha or 1.0), is_count),
        ]

    def class_scores(self, X: ArrayLike) -> np.ndarray:
        """Return log p(c) + sum_j log p(x_j | c) for each row and class."""
        X = self.new_rows(X)
        log_joint = self.log_prior_
        for likelihood, column_indices in zip(self.likelihoods_, self.columns_):
            x = _select_columns(X, column_indices)
            log_joint = log_joint + likelihood.compute_log_likelihood(x)
        return log_joint

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        return softmax(self.class_scores(X))  # the normalisation divides by p(x)

    def get_inactive_params(self) -> dict[str, str]:
        return {} if self.mode == "multinomial" else {"levels": "`mode='multinomial'`"}


@dataclass(eq=False)
class GaussianLikelihood(Serializable, tag="gaussians"):
    """A normal density for each class and column."""

    alpha: float

    mean_: np.ndarray = learned()  # (classes, varying columns)
    variance_: np.ndarray = learned()
    varying_columns_: np.ndarray = learned()  # constant columns are uninformative
    log_missing_: np.ndarray = learned()  # log p(missing | c); 0 if none was missing in training
    log_present_: np.ndarray = learned()

    def fit(
        self, X: Matrix, column_indices: np.ndarray, y: np.ndarray, w: np.ndarray, class_count: int
    ) -> Self:
        if is_sparse(X) or 2 * len(column_indices) < X.shape[1]:  # else a copy is slower
            X = densify(_select_columns(X, column_indices))
            column_indices = np.arange(len(column_indices))
        class_ends = np.bincount(y, minlength=class_count).cumsum()
        rows_by_class = np.split(np.argsort(y.astype(np.uint16), kind="stable"), class_ends[:-1])
        moments = [_compute_class_moments(X, w, row_indices) for row_indices in rows_by_class]
        m, v, n = np.stack(moments, axis=1)[..., column_indices]  # each (classes, columns)

        column_m, column_v = pool_statistics(m, v, n)
        self.varying_columns_ = np.flatnonzero(column_v > 0)
        # v = 0 would give other values zero density. A class with n = 0 uses the column's moments.
        m = np.where(n > 0, m, column_m)
        fallback_v = np.where(n > 0, CONSTANT_VARIANCE_FRACTION, 1) * column_v
        v = np.where(v > 0, v + 1e-9 * column_v, fallback_v)  # 1e-9 keeps 1 / v finite
        self.mean_, self.variance_ = m[:, self.varying_columns_], v[:, self.varying_columns_]

        class_totals = np.bincount(y, w, class_count)[:, None]
        p_missing = (class_totals - n + self.alpha) / (class_totals + 2 * self.alpha)
        is_partly_missing = (n < class_totals * (1 - 1e-9)).any(axis=0) & n.any(axis=0)
        self.log_missing_ = np.log(p_missing) * is_partly_missing
        self.log_present_ = np.log1p(-p_missing) * is_partly_missing
        return self

    def compute_log_likelihood(self, X: Matrix) -> np.ndarray:
        """Return sum_j log p(x_j | c) for each row and class."""
        m, v = self.mean_, self.variance_

        def compute_block(x: np.ndarray) -> np.ndarray:
            is_present = np.isfinite(x)
            if is_present.all():
                is_present = is_present[:1]  # broadcasts to all the rows
            log_missingness = is_present @ self.log_present_.T + ~is_present @ self.log_missing_.T
            log_2_pi_v = is_present[:, self.varying_columns_] @ np.log(2 * np.pi * v).T
            x = _select_columns(x, self.varying_columns_)
            distances = _compute_scaled_distances(x, m, v)
            return log_missingness - (log_2_pi_v + distances) / 2

        return map_rows(compute_block, densify(X), max(500, 2**17 // X.shape[1]))


def _compute_scaled_distances(x: np.ndarray, m: np.ndarray, v: np.ndarray) -> np.ndarray:
    """Return the (rows, classes) sum of (x - m)^2 / v over the non-missing columns of x."""
    # Centring and scaling each column keeps large units and offsets from losing precision.
    origin, scale = m[0], 1 / np.sqrt(v.max(axis=0) + m.var(axis=0))
    m, v, is_missing = ((m - origin) * scale).T, (v * scale * scale).T, ~np.isfinite(x)
    with np.errstate(all="ignore"):
        x = x - origin
        x *= scale
    constant = (m * m / v).sum(axis=0)
    if is_missing.any():
        x[is_missing] = 0
        constant = ~is_missing @ (m * m / v)
    x.clip(-1e100, 1e100, out=x)  # prevent overflow in the square
    # (x - m)^2 / v, expanded so that all the classes take two matrix products
    cross_term = x @ (-2 * m / v)
    return np.square(x, out=x) @ (1 / v) + cross_term + constant


@np.errstate(all="ignore")  # `pool_statistics` reports an overflow
def _compute_moments(X: np.ndarray, weights: np.ndarray, row_indices: np.ndarray) -> np.ndarray:
    """Return the mean m, variance v and total weight n of each column's finite values."""
    x, w = X.take(row_indices, axis=0), weights[row_indices]
    is_present = np.isfinite(x)
    has_missing = not is_present.all()
    # Subtracting one of its values from x preserves precision, and gives v = 0 if x is constant.
    first_present_index = is_present.argmax(axis=0) if has_missing else 0
    origin = x[first_present_index, np.arange(x.shape[1])].astype(float)
    x = x.astype(float, copy=False)
    x -= origin
    if has_missing:
        x[~is_present] = 0

    n = w @ is_present if has_missing else np.full(x.shape[1], w.sum())
    m = w @ x / n
    x -= m
    if has_missing:
        x *= is_present
    v = w @ np.square(x, out=x) / n  # sum w (x - m)^2 / n
    return np.where(n > 0, [origin + m, v, n], 0)


def _compute_class_moments(X: np.ndarray, w: np.ndarray, row_indices: np.ndarray) -> np.ndarray:
    """Return m, v and n of the rows at `row_indices`, pooled over cache-sized blocks of rows."""
    if not len(row_indices):
        return np.zeros((3, X.shape[1]))
    slices = make_slices(len(row_indices), max(64, choose_block_rows(X)))
    blocks = [row_indices[block] for block in slices]
    moments = map_in_threads(lambda block: _compute_moments(X, w, block), blocks)
    m, v, n = np.stack(moments, axis=1)  # each (blocks, columns)
    return np.array([*pool_statistics(m, v, n), n.sum(axis=0)])


@dataclass(eq=False)
class CategoricalLikelihood(Serializable, tag="tables"):
    """A table of p(level | class) for each column."""

    binner: Binner
    alpha: float

    log_tables_: list[np.ndarray] = learned()  # each (levels, classes)

    def fit(
        self, X: Matrix, column_indices: np.ndarray, y: np.ndarray, w: np.ndarray, class_count: int
    ) -> Self:
        codes_by_column = self.binner.fit_transform(densify(_select_columns(X, column_indices)), w)
        level_counts = [len(edges) + 2 for edges in self.binner.bin_edges_]
        check_size("the tables of counts", sum(level_counts), class_count)
        self.log_tables_ = []
        for codes, level_count in zip(codes_by_column, level_counts):
            cell_indices = codes * np.intp(class_count) + y
            count = np.bincount(cell_indices, w, level_count * class_count).reshape(level_count, -1)
            is_observed = count.any(axis=1)  # MISSING is a level only if it occurred in training
            smoothed_count = count[is_observed] + self.alpha
            log_p = np.zeros(count.shape)
            log_p[is_observed] = np.log(smoothed_count / smoothed_count.sum(axis=0))
            self.log_tables_.append(log_p)
        return self

    def compute_log_likelihood(self, X: Matrix) -> np.ndarray:
        """Return sum_j log p(level of x_j | c) for each row and class."""
        log_likelihood = np.zeros((X.shape[0], self.log_tables_[0].shape[1]))
        for log_p, codes in zip(self.log_tables_, self.binner.transform(densify(X))):
            log_likelihood += log_p.take(codes, axis=0)
        return log_likelihood


@dataclass(eq=False)
class MultinomialLikelihood(Serializable, tag="counts"):
    """The multinomial model of word counts. A column's negative values count as a separate word."""

    alpha: float

    log_probabilities_: np.ndarray = learned()  # (2, columns, classes): positive, then negative

    def fit(
        self, X: Matrix, column_indices: np.ndarray, y: np.ndarray, w: np.ndarray, class_count: int
    ) -> Self:
        membership = make_csr((w, (y, np.arange(len(y)))), shape=(class_count, len(y)))
        magnitudes = _split_by_sign(_select_columns(X, column_indices))
        count = np.array([densify(membership @ x).T for x in magnitudes])
        smoothed_count = count + self.alpha
        smoothed_count[1, ~count[1].any(axis=1)] = 0  # columns that are never negative add no word
        p = smoothed_count / smoothed_count.sum(axis=(0, 1))
        self.log_probabilities_ = np.log(np.where(p > 0, p, 1))
        return self

    def compute_log_likelihood(self, X: Matrix) -> np.ndarray:
        """Return x . log p for each row and class."""
        (x_positive, x_negative), log_p = _split_by_sign(X), self.log_probabilities_
        return x_positive @ log_p[0] + x_negative @ log_p[1]


Likelihood = GaussianLikelihood | CategoricalLikelihood | MultinomialLikelihood


def _split_by_sign(X: Matrix) -> list[Matrix]:
    """Return max(X, 0) and max(-X, 0), with non-finite values as 0."""
    values = np.nan_to_num(get_stored_values(X).astype(float), posinf=0, neginf=0)
    return [with_values(X, np.maximum(signed_values, 0)) for signed_values in (values, -values)]


def _select_columns(X: Matrix, column_indices: np.ndarray) -> Matrix:
    """Return X[:, column_indices] for sorted indices, with no copy if all are selected."""
    if len(column_indices) == X.shape[1]:
        return X
    if is_sparse(X):
        return X[:, column_indices]
    # Fancy indexing would return a column-major array, which makes passes over its rows slow.
    return map_rows(lambda x: x.take(column_indices, axis=1), X, choose_block_rows(X))


@click.command(
    cls=Command,
    epilog=format_examples(
        "naive_bayes.py --data examples/messages.csv --cv 5",
        "naive_bayes.py --mode multinomial",
    ),
)
@model_options(
    NaiveBayes,
    mode="Likelihood of numeric features: a normal density, or a table over quantised levels.",
    levels="Number of levels per feature in multinomial mode.  [default: 2 rows^(1/3)]",
    alpha="Pseudo-count added to every cell of a table.  [default: 0.1; 1 for words]",
)
@classifier_options
def main(**options: Any) -> None:
    """Train naive Bayes, score it, and predict with it."""
    run("naive_bayes", options, NaiveBayes, RECIPE)


if __name__ == "__main__":
    main()
