"""Statistics of every cut of the candidate columns in a level, from one pass over its rows."""

import numpy as np

from common.features.categories import MISSING
from common.trees.codes import compute_dense_ranks
from common.trees.statistics import Level

MAX_HISTOGRAM_SIZE = 2**23  # statistics per column; reached only with very many classes
MIN_BINS = 8


class Histogram:
    """The statistics on the left and on the right of every candidate cut.

    One column in one node is a *segment*: a sequence of bins, each with the statistics of the rows
    whose codes fall in it. The segments are concatenated, column by column and then node by node,
    with their empty bins dropped. A *cut* is the boundary after a bin.

    left     (statistics, cuts)  sums over the segment's rows up to each cut
    right    (statistics, cuts)  sums over the segment's rows after each cut
    starts   (segments,)         index of each segment's first cut
    lengths  (segments,)         number of cuts in each segment
    """

    def __init__(
        self,
        level: Level,
        column_indices: np.ndarray,
        max_bins: np.ndarray | None,
        with_counts: bool = False,
    ) -> None:
        """Build the histogram of `column_indices`, shaped as for `NodeRows.gather_codes`.

        `max_bins` is the limit for each node; None gives every distinct value a bin. `with_counts`
        appends the row count as a last statistic.
        """
        self.level, data = level, level.data
        codes = self.codes = level.gather_codes(column_indices)
        is_categorical = data.is_categorical.take(column_indices)
        if max_bins is None:
            codes, max_bins = _rank_within_segments(level, codes), level.entry_counts
        elif is_categorical.any():  # adjacent category codes are unrelated, so avoid merging them
            max_bins = np.where(is_categorical, 8 * level.entry_counts, max_bins)
        if len(level.row_indices) * level.statistic_count > MAX_HISTOGRAM_SIZE:
            bin_limit = level.entry_counts * (
                MAX_HISTOGRAM_SIZE / len(level.row_indices) / level.statistic_count
            )
            max_bins = np.minimum(max_bins, np.maximum(bin_limit, MIN_BINS).astype(int))

        self.bin_indices, bin_counts = _assign_bins(level, codes, max_bins)
        self.bin_count = int(bin_counts.sum())
        sums = level.sum_by_bin(self.bin_indices, self.bin_count)
        self.nonempty_bins = np.flatnonzero(sums.any(axis=0))
        segment_indices = np.arange(len(bin_counts)).repeat(bin_counts).take(self.nonempty_bins)
        self.lengths = np.bincount(segment_indices)
        self.starts = self.lengths.cumsum() - self.lengths

        all_false = np.zeros((len(column_indices), level.node_count), bool)  # one per segment
        self.is_categorical = (all_false | is_categorical).ravel()
        if (is_missing_last := data.is_missing_last.take(column_indices)).any():
            has_missing = self.nonempty_bins.take(self.starts) == bin_counts.cumsum() - bin_counts
            self._move_missing_last((all_false | is_missing_last).ravel() & has_missing)
        self._sort_categories(sums, segment_indices)

        totals = level.totals
        if with_counts:
            row_counts = np.tile(level.counts, len(column_indices))
            counts = np.bincount(self.bin_indices.ravel(), row_counts, self.bin_count)
            sums = np.vstack([sums, counts.astype(np.int64)])
            totals = np.vstack([totals, level.reduce_per_node(np.add, level.counts)])
        # Reset the cumulative sum at each segment by subtracting the previous segment's total.
        totals = np.tile(totals.astype(sums.dtype), len(column_indices))
        self.left = sums.take(self.nonempty_bins, axis=1)
        self.left[:, self.starts[1:]] -= totals[:, :-1]
        self.left.cumsum(axis=1, dtype=sums.dtype, out=self.left)
        self.right = totals.take(segment_indices, axis=1)
        self.right -= self.left

    @property
    def last_cuts(self) -> np.ndarray:
        """The index of each segment's last cut, which has all the rows on its left."""
        return self.starts + self.lengths - 1

    @property
    def extra_category_counts(self) -> np.ndarray:
        """The (columns, nodes) number of categories beyond two; zero for numeric columns."""
        counts = self.is_categorical * np.maximum(self.lengths - 2, 0)
        return counts.reshape(-1, self.level.node_count)

    def compute_min_costs(self, costs: np.ndarray) -> np.ndarray:
        """Return the (columns, nodes) minimum of the per-cut `costs` in each segment."""
        return np.minimum.reduceat(costs, self.starts).reshape(-1, self.level.node_count)

    def find_best_cuts(self, costs: np.ndarray) -> np.ndarray:
        """Return the cut of minimum cost in each segment, taking the middle one among ties."""
        tied_cuts = (costs == self.compute_min_costs(costs).repeat(self.lengths)).nonzero()[0]
        first_tie_indices = np.searchsorted(tied_cuts, self.starts)
        return tied_cuts.take(
            (first_tie_indices + np.append(first_tie_indices[1:], len(tied_cuts))) // 2
        )

    def assign_branches(self, cuts: np.ndarray) -> np.ndarray:
        """Return each row's branch in a one-column histogram: the number of `cuts` before it."""
        cuts_before = np.bincount(cuts + 1, minlength=len(self.nonempty_bins)).cumsum()
        cuts_before -= cuts_before.take(self.starts).repeat(self.lengths)
        bin_branches = np.empty(self.bin_count, np.uint8)
        bin_branches[self.nonempty_bins] = cuts_before
        return bin_branches.take(self.bin_indices[0])

    def _move_missing_last(self, mask: np.ndarray) -> None:
        """Move the first bin, that of missing values, to the end of each segment in `mask`."""
        missing_bins = self.nonempty_bins[self.starts[mask]]
        shifted_indices = mask.repeat(self.lengths).nonzero()[0][:-1]
        self.nonempty_bins[shifted_indices] = self.nonempty_bins[shifted_indices + 1]
        self.nonempty_bins[self.last_cuts[mask]] = missing_bins

    def _sort_categories(self, sums: np.ndarray, segment_indices: np.ndarray) -> None:
        """Sort the bins of each categorical segment by their targets."""
        needs_sorting = self.is_categorical & (self.lengths > 2)
        if needs_sorting.any():
            indices = needs_sorting.take(segment_indices).nonzero()[0]
            bin_indices = self.nonempty_bins.take(indices)
            bin_segments = segment_indices.take(indices)
            node_indices = bin_segments % self.level.node_count
            keys = self.level.compute_category_keys(sums.take(bin_indices, axis=1), node_indices)
            self.nonempty_bins[indices] = bin_indices.take(
                np.argsort(2 * bin_segments + keys, kind="stable")
            )


def choose_bin_counts(level: Level, min_bins: int) -> np.ndarray:
    """Return a bin count per node, from `min_bins` to 256, proportional to its row count so that
    scanning the bins takes less time than binning the rows."""
    return np.clip(level.entry_counts // (4 * level.statistic_count), min_bins, 256)


def _assign_bins(
    level: Level, codes: np.ndarray, max_bins: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's bin index, numbered across all segments, and each segment's bin count.

    Each node divides its range of codes into equal bins, so smaller nodes have finer resolution,
    and the min and max values are always separated. Missing values, if any, take bin 0.
    """
    first_bin = level.data.first_code
    min_codes, max_codes = level.compute_code_range(codes)
    code_spans = (max_codes - min_codes).astype(np.int32) + 1
    value_bin_counts = np.minimum(code_spans, max_bins)
    bins_per_code = np.divide(value_bin_counts, code_spans, dtype=np.result_type(codes, np.float32))
    positions = level.repeat_per_row(bins_per_code)
    positions *= codes
    positions += level.repeat_per_row(first_bin + (np.float32(0.5) - min_codes) * bins_per_code)
    if first_bin:
        positions *= codes != MISSING
    bin_counts = (value_bin_counts + first_bin).ravel()
    offsets = (bin_counts.cumsum() - bin_counts).astype(np.int32).reshape(value_bin_counts.shape)
    bin_indices = positions.astype(np.int32)
    bin_indices += level.repeat_per_row(offsets)
    return bin_indices, bin_counts


def _rank_within_segments(level: Level, codes: np.ndarray) -> np.ndarray:
    """Return codes in the same order as `codes` that are consecutive within each segment."""
    segment_indices = level.node_indices + level.node_count * np.arange(len(codes))[:, None]
    keys = segment_indices * (int(codes.max()) + 1) + codes
    ranks = compute_dense_ranks(keys.ravel())[0].reshape(codes.shape) + 1
    if level.data.first_code:
        np.putmask(ranks, codes == MISSING, MISSING)
    return ranks
