"""The configuration of one run, from the keywords of `fit` or the options of a script.

Each field's annotation defines its valid values. `from_keywords` validates a keyword against the
annotation, and the command line uses it to parse the option.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_origin

import numpy as np

from common.data.dataset import TRAINING_ONLY_NAMES, ReadOptions
from common.errors import InputError
from common.features.pipeline import FilterCount
from common.inference.decisions import check_costs
from common.models.params import (
    Count,
    Fraction,
    KeyOf,
    Positive,
    Range,
    Seed,
    describe_annotation,
    get_annotations,
    get_union_members,
    matches_type_hint,
    parse_value,
)
from common.tasks.metrics import CLASSIFICATION_METRICS, REGRESSION_METRICS

DEFAULT_TEST_SIZE = 0.2

READ_HINTS = get_annotations(ReadOptions) | {
    "case": Literal["fold", "keep"] | None,
    "date_order": Literal["dmy", "mdy", "ymd"] | None,
}
RECIPE_HINTS = {
    "reduce": Literal["lda", "pca", "none"] | None,
    "dims": Count | None,
    "edges": bool | None,
    "deskew": bool | None,
    "patches": FilterCount | None,
    "pixels": bool | None,
}
SINGLE_COLUMN_NAMES = ("target", "group", "weight")  # a tuple here is a MultiIndex column's name
CLASSIFICATION_NAMES = ("class_weight", "positive", "threshold", "costs", "calibration")
# All other keywords affect training, so they cannot be combined with `load`.
INFERENCE_NAMES = {"load", "test", "predict", "output", "keep", "plot", "show", "explain", "scored"}
INFERENCE_NAMES |= {"reasons", "interval", "threshold", "costs", "positive", "horizon", "save"}
INFERENCE_NAMES |= {"output_columns"}
INFERENCE_NAMES |= READ_HINTS.keys() - set(TRAINING_ONLY_NAMES)


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    """The options of a run, with one field per option. A field is None if its option is unset."""

    # Inputs
    data: Any = None  # a path or a frame; None is the built-in MNIST
    load: Path | None = None
    test: Any = None  # a path, a frame or LabelledRows
    predict: Path | None = None
    read_options: ReadOptions = field(default_factory=ReadOptions)
    limit: Count | None = None
    # Model
    regression: bool = False
    log_target: bool = False
    calibration: bool | None = None
    lags: bool | None = None
    seed: Seed = 0
    models: str | None = None  # comma-separated script names, for a comparison
    model_params: Mapping[str, Any] = field(default_factory=dict)  # checked against the model
    recipe_params: Mapping[str, Any] = field(default_factory=dict)
    # Scoring
    cv: Annotated[int, Range(2, 10**9)] | None = None
    test_size: Fraction | None = None
    search: Any = None  # strings such as "C=1/10", or a mapping such as {"C": [1, 10]}
    metric: Annotated[str, KeyOf(CLASSIFICATION_METRICS | REGRESSION_METRICS)] | None = None
    positive: Any = None
    threshold: Annotated[float, Range(0, 1)] | Literal["auto"] | None = None
    costs: tuple[Positive, ...] | None = None  # of a false positive, and of a false negative
    explain: bool = False
    # Outputs
    horizon: Annotated[int, Range(1, 100_000)] | None = None
    interval: Annotated[float, Range(0, 1, "()")] | None = None
    reasons: Count | None = None
    keep: tuple[str, ...] = ()
    output_columns: str | None = None  # such as "Id,Survived=prediction"
    show: bool = False
    output: Path | None = None
    scored: Path | None = None
    plot: Path | None = None
    save: Path | None = None
    returns_model: bool = False  # True for `fit`, whose caller may save the model later

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any], returns_model: bool = False) -> Self:
        """Build a validated configuration from the keywords that the caller gave explicitly."""
        values = {name: value for name, value in keywords.items() if value is not None}

        def convert_group(hints: Mapping[str, Any]) -> dict[str, Any]:
            return {
                name: convert_value(name, hints[name], value)
                for name, value in values.items()
                if name in hints
            }

        option_values = convert_group(OPTION_HINTS)
        known_names = OPTION_HINTS.keys() | READ_HINTS.keys() | RECIPE_HINTS.keys()
        config = cls(
            **option_values,
            read_options=ReadOptions(**convert_group(READ_HINTS)),
            recipe_params=convert_group(RECIPE_HINTS),
            model_params={
                name: value
                for name, value in values.items()
                if name not in known_names or name == "seed"
            },
            returns_model=returns_model,
        )
        # A flag that is False counts as unset.
        config._check_combination(
            [
                name
                for name in values
                if option_values.get(name) is not False or name in ("calibration", "lags")
            ]
        )
        return config

    @property
    def will_be_saved(self) -> bool:
        return self.returns_model or self.save is not None

    @property
    def future_step_count(self) -> int | None:
        """`horizon`, the number of steps to forecast, or None if `predict` supplies the rows."""
        return None if self.predict else self.horizon

    def _check_combination(self, explicit_names: list[str]) -> None:
        """Raise InputError if one keyword in `explicit_names` conflicts with the others."""

        def reject_names(names: Iterable[str], reason: str) -> None:
            if rejected_names := [name for name in names if name in explicit_names]:
                raise InputError(f"`{rejected_names[0]}` {reason}")

        if self.load:
            training_names = sorted(set(explicit_names) - INFERENCE_NAMES)
            reject_names(training_names, "applies only to training, so it conflicts with `load`")
            if self.threshold == "auto":
                raise InputError(
                    "`threshold='auto'` needs the training rows: with `load`, pass a number"
                )
            if self.threshold is None and self.costs is None:
                reject_names(
                    ["positive", "save"], "requires `threshold` or `costs` when used with `load`"
                )
            if not (self.test or self.predict):
                reject_names(READ_HINTS, "requires an input file: add `test` or `predict`")
        elif not self.regression:
            reject_names(["log_target", "interval", "horizon", "lags"], "needs `regression=True`")
        if self.costs is not None:
            reject_names(["threshold"], "and `costs` both set the threshold: omit one")
            check_costs(self.costs)
            if self.calibration is False:
                raise InputError("`costs` needs calibrated probabilities: omit `calibration=False`")
        for name in "edges", "patches":
            if self.recipe_params.get("pixels") and self.recipe_params.get(name):
                raise InputError(f"`pixels` and `{name}` select different features: omit one")
        scoring_names = [name for name in ("test", "test_size", "cv") if name in explicit_names]
        if len(scoring_names) > 1:
            first_name, second_name, *_ = scoring_names
            raise InputError(
                f"`{first_name}` and `{second_name}` both select the scored rows: omit one"
            )
        if self.test_size == 0:
            reject_names(
                ["plot", "explain", "scored"], "needs scored rows, and `test_size=0` leaves none"
            )
        if self.load and self.predict:
            reject_names(["horizon"], "and `predict` both select the rows to predict: omit one")
        if not (self.predict or self.horizon):
            reject_names(["output", "output_columns"], "needs `predict` or `horizon`")
        if not (self.predict or self.scored):
            reject_names(
                ["keep"] if self.horizon else ["keep", "reasons"], "needs `predict` or `scored`"
            )
        if self.regression:
            reject_names(
                [*CLASSIFICATION_NAMES, "loss", "criterion"],
                "applies only to classification, so it conflicts with `regression=True`",
            )
            if self.recipe_params.get("reduce") == "lda" or self.data is None:
                raise InputError(
                    "`regression=True` needs `data` with a numeric target, and no `reduce='lda'`"
                )


OPTION_HINTS = {
    item.name: get_annotations(RunConfig)[item.name]
    for item in fields(RunConfig)
    if item.name not in ("read_options", "model_params", "recipe_params", "returns_model")
}
# In Python, `load` and the methods of the returned model replace these options.
SCRIPT_ONLY_NAMES = {"data", "load", "save", "predict", "output", "output_columns", "scored"}
SCRIPT_ONLY_NAMES |= {"keep", "reasons", "plot", "json"}
KEYWORD_NAMES = (OPTION_HINTS.keys() | READ_HINTS.keys() | RECIPE_HINTS.keys()) - SCRIPT_ONLY_NAMES


def make_unknown_name_error(owner: str, name: str, known_names: Iterable[str]) -> InputError:
    """Return the error for the unknown option `name`, with the nearest of `known_names`."""
    from difflib import get_close_matches

    name_by_key = {known_name.casefold(): known_name for known_name in known_names}
    keys = get_close_matches(name.casefold(), name_by_key, 1, cutoff=0.5)
    suggestion = f": did you mean {name_by_key[keys[0]]!r}?" if keys else ""
    return InputError(f"{owner} has no option {name!r}{suggestion}")


def convert_value(name: str, hint: Any, value: Any) -> Any:
    """Return `value` as the type that `hint` describes, or raise InputError.

    A string is parsed as its option would be, and a scalar is wrapped if `hint` is a tuple type.
    """
    members = get_union_members(hint)
    value = value.item() if isinstance(value, np.generic) else value
    is_sequence = isinstance(value, list | tuple)
    items = tuple(value) if is_sequence else (value,)
    if hint is Any:
        return value
    if Path in members and isinstance(value, str | PathLike):
        return Path(value)
    if hint == tuple[str, ...]:
        return tuple(map(str, items))
    if str in members:
        is_one_name = name in SINGLE_COLUMN_NAMES and isinstance(value, tuple)
        return str(value) if is_one_name else ",".join(map(str, items))
    if bool in members and not isinstance(value, str):
        return bool(value)
    if isinstance(value, str) and Path not in members:
        try:
            return parse_value(hint, value)
        except InputError as error:
            raise InputError(f"`{name}`: {error}") from None
    if value is not None and any(get_origin(member) is tuple for member in members):
        value = items
    if not matches_type_hint(hint, value):
        raise InputError(f"`{name}` must be {describe_annotation(hint)}, not {value!r}")
    return value
