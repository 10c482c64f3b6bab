"""The Dataset that every reader returns, and the options for reading one."""

from dataclasses import dataclass, field, replace

import numpy as np

from common.arrays.sparse import Matrix
from common.console import emit_notice
from common.data.schema import Schema
from common.data.texts import TextCorpus
from common.errors import InputError
from common.tasks.labels import RawTargets
from common.tasks.task import Task


@dataclass(frozen=True)
class ReadOptions:
    """The user's options for reading a file. An option that is None is inferred."""

    target: str | None = None
    header: bool | None = None
    sep: str | None = None
    decimal: str | None = None
    case: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    drop: tuple[str, ...] = ()
    use: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    date_order: str | None = None
    group: str | None = None
    time: str | None = None
    weight: str | None = None


TRAINING_ONLY_NAMES = ("drop", "use", "categorical", "text", "group", "time", "weight")


def reject_read_options(options: ReadOptions, description: str) -> None:
    """Raise InputError if a table option is set for the non-tabular data `description`."""
    for name, value in vars(options).items():
        if value not in (None, ()) and (name, value) not in [("group", "none"), ("time", "none")]:
            option = f"{name}=False" if value is False else name
            raise InputError(f"`{option}` does not apply to {description}: omit it")


@dataclass
class Dataset:
    X: Matrix  # (rows, columns), numeric with NaN for missing; sparse if `schema.is_sparse`
    y: np.ndarray | None  # (rows,) of numbers, booleans or text
    schema: Schema
    test: "Dataset | None" = None  # a predefined test set, if the source has one
    # Input columns that are copied unchanged to the output
    passthrough_columns: dict[str, list[str]] = field(default_factory=dict)
    # Each labelled row's index in its file; rows without a target or weight are dropped
    file_row_indices: np.ndarray | None = None
    texts: dict[int, TextCorpus] = field(default_factory=dict)  # by free-text column index
    # By column index, the mask of the rows whose category is NaN because it is unseen in training
    unseen: dict[int, np.ndarray] = field(default_factory=dict)
    weights: np.ndarray | None = None  # sample weights
    # Per-row split constraints; `split_by` names the columns that they came from
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    series: np.ndarray | None = None
    split_by: dict[str, str] = field(default_factory=dict)
    split_reason: str = "the rows have no dates or ids"
    horizon: int | None = None  # the number of steps to forecast, for time series
    left_out: list[str] = field(default_factory=list)  # columns whose future values are unknown

    @staticmethod
    def from_arrays(X: Matrix, y: np.ndarray, task: Task) -> "Dataset":
        """Wrap X and y in a Dataset whose minimal schema is sufficient for splitting."""
        return Dataset(X, y, Schema([], classes=task.find_classes(y)))

    @property
    def labels(self) -> np.ndarray:
        """The targets `y`, which must be present, as in training or test data."""
        assert self.y is not None
        return self.y

    @property
    def row_count(self) -> int:
        return self.X.shape[0]

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """The columns of a dense X, by name."""
        return dict(zip(self.schema.names, self.X.T))

    @property
    def w(self) -> np.ndarray:
        return np.ones(self.row_count) if self.weights is None else self.weights

    @property
    def strata(self) -> np.ndarray | None:
        return self.schema.task.get_strata(self.y)

    @property
    def split_type(self) -> str:
        """The split strategy: "time", "group" or "shuffled", in that order of precedence."""
        if self.times is not None:
            return "time"
        return "shuffled" if self.groups is None else "group"

    def take(self, row_indices: np.ndarray) -> "Dataset":
        field_names = "X", "y", "weights", "file_row_indices", "groups", "times", "series"
        row_fields = {name: getattr(self, name) for name in field_names}
        selected_fields = {
            name: array[row_indices] for name, array in row_fields.items() if array is not None
        }
        return replace(
            self,
            **selected_fields,
            unseen={j: mask[row_indices] for j, mask in self.unseen.items()},
        )


def attach_targets(data: Dataset, raw_targets: RawTargets, task: Task) -> Dataset:
    """Return `data` with `y` set, dropping rows with a missing target or zero weight.

    For training data, this also sets `schema.classes`.
    """
    schema, has_target = data.schema, raw_targets.codes >= 0
    if not has_target.any():
        raise InputError(f"{raw_targets.title} is empty in every row: choose another `target`")
    data = replace(data, file_row_indices=np.arange(data.row_count))
    if missing_count := np.count_nonzero(~has_target):
        count_text = "1 row" if missing_count == 1 else f"{missing_count:,} rows"
        emit_notice(f"{raw_targets.title}: dropped {count_text} without a target")
        data, raw_targets = (
            data.take(has_target),
            replace(raw_targets, codes=raw_targets.codes[has_target]),
        )
    if data.weights is not None and not (has_weight := data.weights > 0).all():
        data, raw_targets = (
            data.take(has_weight),
            replace(raw_targets, codes=raw_targets.codes[has_weight]),
        )
    y = task.convert_targets(raw_targets, schema.classes)
    schema.classes = schema.classes or task.find_classes(y)
    return replace(data, y=y)
