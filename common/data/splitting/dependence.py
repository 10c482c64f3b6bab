"""Choose how to split a table's rows, by detecting group structure and time order."""

from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from common.data.dataset import Dataset
from common.data.schema import Schema
from common.data.series.grid import TimeGrid
from common.data.splitting.duplicates import hash_rows
from common.data.tables.cells import format_names, quote
from common.tasks.task import AGREEMENT_RATIO, Task

MIN_PATTERN_COUNT = 10  # groups, time steps or row pairs needed to rule out chance
MIN_TIME_COUNT = 6  # distinct times needed for five time-series folds
MAJORITY_FRACTION = 0.9
NEGLIGIBLE_RATE = 0.02  # relative to the chance rate; above zero to tolerate mistyped labels
MAX_KEYS, SAMPLE_ROWS = 12, 5000  # limits of the search for series keys

NamedColumns = dict[str, np.ndarray]  # column name -> (rows,) values


@dataclass
class SplitEvidence:
    """The training data that determines the split. `y`, `dates` and `keys` have only the rows
    that have a target."""

    y: np.ndarray
    task: Task
    dates: NamedColumns
    keys: NamedColumns  # id, categorical and integer columns, in that order
    ids: list[str]  # the keys with an id-like name
    all_rows: np.ndarray  # (rows, columns) of the whole table, to detect duplicate rows
    has_target: np.ndarray  # mask over `all_rows`
    calendar_date: str | None = None  # the entry of `dates` that was inferred from a year column


@dataclass
class SplitChoice:
    reason: str
    group: str | None = None
    time: str | None = None
    series: list[str] = field(default_factory=list)  # the keys that, with the time, identify a row
    is_lookup: bool = False  # as a feature, `group` would only let a model memorize the target


class SplitSelector:
    """Chooses a split from the training rows or, if they are inconclusive, the prediction rows.

    `group` and `time` are the user's options: a column name in `evidence`, "none" to disable
    detection, or None to detect.
    """

    def __init__(self, evidence: SplitEvidence, group: str | None, time: str | None) -> None:
        self._evidence = evidence
        self._options = {"group": group, "time": time}
        dates = {
            name: times
            for name, times in evidence.dates.items()
            if name == time or _is_time_axis(times)
        }
        if time in dates:
            dates = {time: dates[time]}
        self._series_by_date = {
            name: keys
            for name, times in dates.items()
            if (keys := _find_series_keys(name, times, evidence))
        }
        self._series = next(iter(self._series_by_date.values()), [])

        # The candidates: date columns for a time split, and id columns for a group split.
        self._dates = {} if time else dates
        ids = [*evidence.ids, *(self._series if len(self._series) == 1 else [])]
        if group or time not in (None, "none"):
            ids = []
        self._id_change_rates = {
            name: _compute_change_rate(evidence.keys[name], evidence.y)
            for name in ids
            if _has_groups(evidence.keys[name])
        }

    @property
    def has_candidates(self) -> bool:
        """True if there is a date or id column for `choose_from_prediction_rows` to test."""
        return bool(self._dates or self._id_change_rates)

    def choose_from_training_rows(self) -> SplitChoice | None:
        """Return the split that the options or the training rows require, or None."""
        explicit_options = {
            option: name for option, name in self._options.items() if name not in (None, "none")
        }
        if explicit_options:
            reason = "set by " + " and ".join(f"`{option}`" for option in explicit_options)
            group, time = explicit_options.get("group"), explicit_options.get("time")
            return SplitChoice(reason, group, time, self._series, is_lookup=group is not None)
        for name, change_rate in self._id_change_rates.items():
            if change_rate < NEGLIGIBLE_RATE:
                reason = f"the target never changes within {quote(name)}"
                return SplitChoice(reason, group=name, is_lookup=True)
        for name, times in self._dates.items():
            if keys := self._series_by_date.get(name):
                reason = f"{format_names(keys)} with {quote(name)} identifies a row of a series"
                return SplitChoice(reason, time=name, series=keys)
            # A year is often an attribute, such as a car's, so its order alone is no evidence.
            is_date = name != self._evidence.calendar_date
            if is_date and _is_mostly_monotonic(times, self._evidence.keys):
                return SplitChoice(f"the rows mostly follow the order of {quote(name)}", time=name)
            if self._evidence.task.is_regression and _is_one_series(times):
                return SplitChoice(f"there is one row for each step of {quote(name)}", time=name)
        return None

    def choose_from_prediction_rows(self, prediction_rows: NamedColumns) -> SplitChoice:
        """Return the split that reproduces how `prediction_rows` differ from the training rows.

        An unseen category is NaN in `prediction_rows`. If they are empty or lack an id column,
        that column is a group if the targets agree within it.
        """
        evidence = self._evidence
        for name, times in self._dates.items():
            prediction_times, last_time = prediction_rows.get(name, np.empty(0)), np.nanmax(times)
            if (prediction_times > last_time).any() and not (prediction_times < last_time).any():
                return SplitChoice(f"the rows to predict are all later in {quote(name)}", time=name)
        for name, change_rate in self._id_change_rates.items():
            if len(prediction_rows.get(name, ())):
                reason = f"the rows to predict are mostly new in {quote(name)}"
                is_grouped = np.isnan(prediction_rows[name]).mean() > 0.5
            else:
                reason = f"rows that share {quote(name)} have nearly the same target"
                pairs = _sample_pairs_within(evidence.keys[name], evidence.y)
                is_grouped = evidence.task.has_agreeing_pairs(*pairs, evidence.y)
            if is_grouped:
                is_lookup = change_rate < AGREEMENT_RATIO
                return SplitChoice(reason, group=name, series=self._series, is_lookup=is_lookup)
        reason = "no order in time or group of rows was found"
        if disabled_options := [
            f"`{option}='none'`" for option, name in self._options.items() if name
        ]:
            reason = "set by " + " and ".join(disabled_options)
        return SplitChoice(reason, series=self._series)


def factorize(*columns: np.ndarray) -> np.ndarray:
    """Return each row's lexicographic rank among the distinct combinations of `columns`.
    Every row with a NaN gets a unique code."""
    codes = np.zeros(len(columns[0]), int)
    for column in columns:
        ranks = np.unique(column, return_inverse=True, equal_nan=False)[1]
        if codes.any():
            ranks = np.unique(codes * len(ranks) + ranks, return_inverse=True)[1]
        codes = ranks
    return codes


def _count_equal_pairs(values: np.ndarray) -> float:
    """Return the number of unordered pairs of rows with equal `values`."""
    counts = np.unique(values, return_counts=True)[1].astype(float)
    return counts @ (counts - 1) / 2


def _is_time_axis(times: np.ndarray) -> bool:
    """Return True if `times` has MIN_TIME_COUNT distinct values and is rarely missing, since a
    time split drops the rows without a time."""
    valid_times = times[~np.isnan(times)]
    is_rarely_missing = len(valid_times) >= MAJORITY_FRACTION * len(times)
    return is_rarely_missing and len(np.unique(valid_times)) >= MIN_TIME_COUNT


def _is_one_series(times: np.ndarray) -> bool:
    """Return True if `times` are distinct, and lie on a regular grid."""
    times = times[~np.isnan(times)]
    is_distinct = len(np.unique(times)) == len(times) >= MIN_PATTERN_COUNT
    return is_distinct and TimeGrid.fit(times, np.zeros(len(times)), is_calendar=True) is not None


def _has_groups(key: np.ndarray) -> bool:
    """Return True if `key` has enough distinct values, and enough repeats, to be a group."""
    group_count = factorize(key).max() + 1
    min_repeat_count = max(MIN_PATTERN_COUNT, len(key) / 100)
    return group_count >= MIN_PATTERN_COUNT and len(key) - group_count >= min_repeat_count


def _sample_pairs_within(key: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (y[i], y[j]) for random pairs of rows with key[i] == key[j]."""
    order = np.random.default_rng(0).permutation(len(y))
    order = order[np.argsort(key[order], kind="stable")]
    is_pair = key[order][1:] == key[order][:-1]
    return y[order][1:][is_pair], y[order][:-1][is_pair]


def _compute_change_rate(key: np.ndarray, y: np.ndarray) -> float:
    """Return P(targets differ | equal `key`) / P(targets differ), over pairs of rows."""
    y_first, y_second = _sample_pairs_within(key, y)
    chance_rate = 1 - _count_equal_pairs(y) / (len(y) * (len(y) - 1) / 2)
    return float(np.mean(y_first != y_second) / chance_rate) if chance_rate else 1.0


def _find_series_keys(time_name: str, times: np.ndarray, evidence: SplitEvidence) -> list[str]:
    """Return the names of the keys in `evidence` that identify a series. If there are none, retry
    without duplicate rows, which give a series two rows with equal `times`."""
    candidate_keys = {
        key_name: key_values
        for key_name, key_values in evidence.keys.items()
        if key_name not in time_name.split(",")
    }
    if keys := _find_identifying_keys(times, candidate_keys):
        return keys
    hashes = hash_rows(Dataset(evidence.all_rows, None, Schema([])))[evidence.has_target]
    is_distinct = np.zeros(len(times), bool)
    is_distinct[np.unique(hashes, return_index=True)[1]] = True
    if is_distinct.all():
        return []
    distinct_keys = {name: key[is_distinct] for name, key in candidate_keys.items()}
    return _find_identifying_keys(times[is_distinct], distinct_keys)


def _find_identifying_keys(times: np.ndarray, keys: NamedColumns) -> list[str]:
    """Return the names of one to three `keys` whose values recur, but rarely at equal `times`.
    Only the earliest rows are examined."""
    sorted_times = np.sort(times)
    distinct_times = np.unique(sorted_times)
    cutoff_time = max(sorted_times[:SAMPLE_ROWS][-1], distinct_times[:MIN_TIME_COUNT][-1])
    row_indices = np.flatnonzero(~(times > cutoff_time))[: 100 * SAMPLE_ROWS]
    row_count, time_codes = len(row_indices), factorize(times[row_indices])
    if (simultaneous_pair_count := _count_equal_pairs(time_codes)) < MIN_PATTERN_COUNT:
        return []
    pair_count = row_count * (row_count - 1) / 2
    codes_by_key = {name: factorize(keys[name][row_indices]) for name in list(keys)[:MAX_KEYS]}
    for names in (
        combination
        for key_count in (1, 2, 3)
        for combination in combinations(list(codes_by_key)[: MAX_KEYS // key_count], key_count)
    ):
        key = factorize(*(codes_by_key[name] for name in names))
        expected_collision_count = simultaneous_pair_count * _count_equal_pairs(key) / pair_count
        if expected_collision_count >= MIN_PATTERN_COUNT:
            collision_count = _count_equal_pairs(key * row_count + time_codes)
            if collision_count <= NEGLIGIBLE_RATE * expected_collision_count:
                return list(names)
    return []


def _is_mostly_monotonic(times: np.ndarray, keys: NamedColumns) -> bool:
    """Return True if `times` mostly ascend or descend, overall or within the runs of one key."""
    has_time = ~np.isnan(times)
    all_signs = np.sign(np.diff(times[has_time]))
    run_masks = [np.diff(key[has_time]) == 0 for key in list(keys.values())[:MAX_KEYS]]
    for signs in [all_signs, *(all_signs[mask] for mask in run_masks if mask.mean() >= 0.5)]:
        direction_counts = np.count_nonzero(signs > 0), np.count_nonzero(signs < 0)
        min_count = max(MIN_PATTERN_COUNT, MAJORITY_FRACTION * sum(direction_counts))
        if max(direction_counts) >= min_count:
            return True
    return False
