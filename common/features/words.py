"""Vectorize free text as counts or tf-idf weights of its terms (unigrams and bigrams)."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from common.arrays.sparse import Matrix, compute_squared_norms, make_csr, with_values
from common.data.schema import Column, TermColumn
from common.data.texts import ANALYZERS, TextCorpus
from common.models.params import KeyOf
from common.models.serializable import Serializable, learned

MAX_TERMS = 20_000
MAX_ROWS_WITH_RARE_TERMS = 200  # with more training rows, a term must occur in at least two
MAX_ROW_NORM = 4.0  # the L2 norm of a tf-idf row; it is lower for a column of short texts


@dataclass(eq=False)
class Vocabulary(Serializable, tag="vocabulary"):
    """The most frequent terms of the text column at index `column`.

    In each method, `codes` holds each row's document index in `corpus`, or NaN if it is missing.
    """

    column: int
    analyzer: Annotated[str, KeyOf(ANALYZERS)] = "pairs"

    terms_: list[str] = learned()
    mean_term_count_: float = learned()  # distinct terms per training row
    idf_: np.ndarray = learned()  # the inverse document frequency of each term

    def fit(self, corpus: TextCorpus, codes: np.ndarray) -> Self:
        """Select up to MAX_TERMS terms by document frequency, breaking ties alphabetically."""
        terms, row_count = list(corpus.count_terms(self.analyzer)[0]), len(codes)
        counts = corpus.get_row_counts(codes, self.analyzer)
        document_frequencies = np.bincount(counts.indices, minlength=len(terms))
        min_frequency = 2 if row_count > MAX_ROWS_WITH_RARE_TERMS else 1
        candidate_indices = np.flatnonzero(document_frequencies >= min_frequency).tolist()
        selected_indices = sorted(
            candidate_indices, key=lambda j: (-document_frequencies[j], terms[j])
        )[:MAX_TERMS]
        self.terms_ = [terms[j] for j in selected_indices]
        self.mean_term_count_ = float(document_frequencies[selected_indices].sum() / row_count)
        self.idf_ = (
            1 + np.log((1 + row_count) / (1 + document_frequencies[selected_indices]))
        ).astype(np.float32)
        return self

    def count_terms(self, corpus: TextCorpus, codes: np.ndarray) -> Matrix:
        """Return sparse counts of shape (rows, len(terms_)). Other terms are ignored."""
        index_by_term = corpus.count_terms(self.analyzer)[0]
        corpus_indices = np.array([index_by_term.get(term, -1) for term in self.terms_], int)
        output_indices = np.flatnonzero(corpus_indices >= 0)
        ones = np.ones(len(output_indices), np.float32)
        selection = make_csr(
            (ones, (corpus_indices[output_indices], output_indices)),
            shape=(len(index_by_term), len(self.terms_)),
        )
        return corpus.get_row_counts(codes, self.analyzer) @ selection

    def compute_tfidf(self, corpus: TextCorpus, codes: np.ndarray) -> Matrix:
        """Return the weights (1 + log count) * idf_, with all rows scaled to the same L2 norm."""
        counts = self.count_terms(corpus, codes)
        X = with_values(counts, (1 + np.log(counts.data)) * self.idf_[counts.indices])
        row_norm = np.minimum(MAX_ROW_NORM, self.mean_term_count_ / 3)
        X.data *= row_norm / np.sqrt(compute_squared_norms(X)).repeat(np.diff(X.indptr))
        return X

    def get_output_columns(self, column_name: str) -> list[Column]:
        """Return a column named `column_name:term` for each term."""
        return [
            TermColumn(f"{column_name}:{term}", text_name=column_name, term=term)
            for term in self.terms_
        ]
