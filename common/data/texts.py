"""Tokenize free-text columns and count their terms."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, count, pairwise
from typing import Any

import numpy as np

from common.arrays.sparse import Matrix, make_csr

LONG_NUMBER = re.compile(r"\d{5,}")
PLAIN_WORD = re.compile(r"\w+|[!?$£€¥%@]")


@cache
def compile_token_pattern() -> Any:
    """Return the regex that matches one token.

    A token is an emoji or a character of an unspaced script (with its combining marks), a word, or
    a symbol.
    """
    import regex

    unspaced_scripts = r"\p{Extended_Pictographic}\p{Regional_Indicator}\p{Ideographic}\p{Hiragana}"
    unspaced_scripts += r"\p{Katakana}\p{Yi}\p{Line_Break=Complex_Context}"
    word_character = rf"[\w--[{unspaced_scripts}]]"
    return regex.compile(
        rf"(?=[{unspaced_scripts}])\X|{word_character}+|[!?%@\p{{Currency_Symbol}}]", regex.V1
    )


def normalize_text(text: str) -> str:
    """Apply NFKC and case folding, and zero the digits of long numbers such as phone numbers."""
    text = unicodedata.normalize("NFKC", text).casefold()
    return LONG_NUMBER.sub(lambda match: "0" * len(match[0]), text)


def tokenize_words(text: str) -> list[str]:
    return PLAIN_WORD.findall(normalize_text(text))


def tokenize(text: str) -> list[str]:
    if text.isascii():
        return tokenize_words(text)  # same result, three times faster
    # Fold the Turkish dotted and dotless i to "i", and drop the emoji variation selector.
    text = normalize_text(text).replace("i\u0307", "i").replace("\u0131", "i").replace("\ufe0f", "")
    return compile_token_pattern().findall(text)


def extract_terms(text: str) -> list[str]:
    tokens = tokenize(text)
    return [*tokens, *map(" ".join, pairwise(tokens))]


# A vocabulary stores the name of its analyzer. Model files of format 2 use "words".
ANALYZERS: dict[str, Callable[[str], list[str]]] = {"pairs": extract_terms, "words": tokenize_words}


@dataclass(eq=False)
class TextCorpus:
    documents: list[str]  # the distinct texts; X stores indices into this list
    count_cache: dict[str, tuple[dict[str, int], Matrix]] = field(default_factory=dict)

    def count_terms(self, analyzer: str = "pairs") -> tuple[dict[str, int], Matrix]:
        """Return the vocabulary (term to column index) and the (documents + 1, terms) counts.

        The last row is all zeros and represents a missing value.
        """
        if analyzer not in self.count_cache:
            document_terms = [*map(ANALYZERS[analyzer], self.documents), []]
            vocabulary: dict[str, int] = defaultdict(count().__next__)
            term_indices = np.fromiter(
                map(vocabulary.__getitem__, chain.from_iterable(document_terms)), np.int32
            )
            ones, indptr = (
                np.ones(len(term_indices), np.float32),
                np.cumsum([0, *map(len, document_terms)]),
            )
            counts = make_csr((ones, term_indices, indptr), (len(document_terms), len(vocabulary)))
            counts.sum_duplicates()
            self.count_cache[analyzer] = dict(vocabulary), counts
        return self.count_cache[analyzer]

    def get_row_counts(self, codes: np.ndarray, analyzer: str) -> Matrix:
        """Return the (rows, terms) counts for `codes`, a column of document indices from X."""
        return self.count_terms(analyzer)[1][np.nan_to_num(codes, nan=-1).astype(int)]
