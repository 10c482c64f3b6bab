"""Find the rows whose features match by more than chance.

Rows are grouped by their features alone. Grouping by the target too would put rows with
equal features but different targets on opposite sides of a split, and bias the score down.

In a table of low-cardinality columns, independent rows also match, as will new rows. Those matches
must not be grouped. Either of two tests shows that a table has duplicates:

1. Rows match far more often than expected for independent columns, and their targets agree.
2. The counts of equal rows are impossible for independent draws from any distribution. With f_k
   distinct rows that occur k times, g_k = k! f_k must satisfy g_k^2 <= g_(k-1) g_(k+1), by the
   Cauchy-Schwarz inequality. A table that was appended to itself has no f_1 or f_3.
"""

from zlib import crc32

import numpy as np

from common.arrays.sparse import densify, make_csr
from common.data.dataset import Dataset
from common.data.schema import TextColumn
from common.parallel.threads import map_rows

CHANCE_RATIO = 20  # observed / expected matches above which chance is ruled out (5% for a pair)
MAX_COPIES = 10  # a row that recurs more often may be a common case, which new rows will match too
COMMON_FRACTION = 0.05  # a row above this fraction of the table may be a common case
MIN_DISTINCT_ROWS = 10


def find_duplicate_groups(data: Dataset) -> np.ndarray | None:
    """Return a group index from 0 for each row, shared by duplicates; None if there are none."""
    hashes = hash_rows(data)
    if np.diff(np.sort(hashes)).all():
        return None
    _, first_indices, inverse, counts = np.unique(hashes, True, True, True)
    if len(counts) < MIN_DISTINCT_ROWS or np.median(counts) > MAX_COPIES:
        return None  # a lookup table: new rows will match too
    y = np.zeros(data.row_count) if data.y is None else data.y
    has_mixed_targets = np.bincount(inverse, y != y[first_indices][inverse]) > 0
    is_improbable = counts - 1 > CHANCE_RATIO * _estimate_chance_matches(
        data, first_indices, counts
    )

    if _has_impossible_counts(inverse, y):
        is_duplicated = (counts <= MAX_COPIES) | (is_improbable & ~has_mixed_targets)
    elif is_improbable.any() and _has_consistent_targets(has_mixed_targets[is_improbable], y):
        is_duplicated = is_improbable & ((counts <= MAX_COPIES) | ~has_mixed_targets)
    else:
        return None
    is_duplicated &= ~_find_common_cases(data, first_indices, counts)
    representative_indices = np.where(
        is_duplicated[inverse], first_indices[inverse], np.arange(data.row_count)
    )
    groups = np.unique(representative_indices, return_inverse=True)[1]
    return groups if groups.max() + 1 < data.row_count else None


def count_duplicate_rows(data: Dataset) -> int:
    """Count the rows that duplicate an earlier row."""
    groups = find_duplicate_groups(data)
    return 0 if groups is None else data.row_count - int(groups.max()) - 1


def _estimate_chance_matches(
    data: Dataset, first_indices: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Return each distinct row's expected number of matches if the columns were independent."""
    expected_match_counts = np.zeros(len(first_indices))
    if not data.schema.has_named_features:
        return expected_match_counts
    repeated_indices = np.flatnonzero(counts > 1)
    expected_match_counts[repeated_indices] = data.row_count
    for x, column in zip(data.X.T, data.schema.columns):
        sorted_values, values = np.sort(x), x[first_indices[repeated_indices]]
        value_counts = sorted_values.searchsorted(values, "right") - sorted_values.searchsorted(
            values
        )
        if isinstance(column, TextColumn) or (x % 1 > 0).any():
            # A continuous value may occur only in the duplicates.
            value_counts -= counts[repeated_indices]
        expected_match_counts[repeated_indices] *= value_counts / data.row_count
        if expected_match_counts.max() < 1 / CHANCE_RATIO:  # further columns can only lower it
            break
    return expected_match_counts


def _find_common_cases(data: Dataset, first_indices: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return a mask of the distinct rows above COMMON_FRACTION, such as a boilerplate message.

    In an oversampled class every row is frequent, so a row must also be far more frequent than the
    median row of its class.
    """
    is_common = counts > COMMON_FRACTION * data.row_count
    strata = np.zeros(len(first_indices)) if data.strata is None else data.strata[first_indices]
    for index in np.flatnonzero(is_common):
        is_common[index] = counts[index] > MAX_COPIES * np.median(counts[strata == strata[index]])
    return is_common


def _has_consistent_targets(has_mixed_targets: np.ndarray, y: np.ndarray) -> bool:
    """Return True if matching rows differ in y at most half as often as random pairs do."""
    target_fractions = np.unique(y, return_counts=True)[1] / len(y)
    return bool(has_mixed_targets.mean() <= (1 - target_fractions @ target_fractions) / 2)


def _has_impossible_counts(inverse: np.ndarray, y: np.ndarray) -> bool:
    """Apply the module docstring's test 2 to (features, target), with a 3-sigma margin."""
    target_codes = np.unique(y, return_inverse=True)[1]
    counts = np.unique(inverse * len(y) + target_codes, return_counts=True)[1]
    f = np.bincount(counts, minlength=MAX_COPIES + 2)
    k = np.arange(2, MAX_COPIES + 1)
    sqrt_f = np.sqrt(f + 3 / 8)  # Anscombe transform: standard deviation 1/2 for a Poisson count
    f_lower, f_upper = np.maximum(sqrt_f - 1.5, 0) ** 2, (sqrt_f + 1.5) ** 2
    return bool((k * f_lower[k] ** 2 > (k + 1) * f_upper[k - 1] * f_upper[k + 1]).any())


def hash_rows(data: Dataset, *other_datasets: Dataset) -> np.ndarray:
    """Return a 64-bit hash of each row's features, comparable across `other_datasets`."""
    rng = np.random.default_rng(0)
    if data.schema.is_sparse:  # equal rows have equal sums, under any weights
        return make_csr(data.X) @ rng.random(data.X.shape[1])
    multipliers = rng.integers(2**63, size=data.X.shape[1], dtype=np.uint64) | np.uint64(1)
    # A text's index differs from file to file, so its content is hashed.
    text_hashes = {
        j: np.array(
            [*(crc32(document.encode(errors="replace")) for document in corpus.documents), 0], float
        )
        for j, corpus in data.texts.items()
    }
    is_packed = not text_hashes and all(
        dataset.X.dtype == np.uint8 for dataset in (data, *other_datasets)
    )

    def hash_block(block: np.ndarray) -> np.ndarray:
        # One uint64 per float64 value, or per eight uint8 pixels. Adding 0.0 turns -0.0 into 0.0.
        x = np.pad(block, [(0, 0), (0, -block.shape[1] % 8)]) if is_packed else block + 0.0
        x = np.ascontiguousarray(x, None if is_packed else float)
        for j, document_hashes in text_hashes.items():
            x[:, j] = document_hashes[np.nan_to_num(x[:, j], nan=-1).astype(int)]
        bits = x.view(np.uint64)
        return (bits ^ bits >> np.uint64(32)) @ multipliers[: bits.shape[1]]

    return map_rows(hash_block, densify(data.X), 2**18 // data.X.shape[1])
