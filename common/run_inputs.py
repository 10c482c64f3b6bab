"""Read the inputs of one run. All are read before training, so that an invalid one fails early."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from common.config import RunConfig
from common.data.dataset import TRAINING_ONLY_NAMES, Dataset, ReadOptions
from common.data.memory import MemorySource
from common.data.schema import Schema
from common.data.series.future import drop_unknown_columns, make_future_rows, require_series_index
from common.data.series.history import History
from common.data.sources import (
    ARRAY_FORMATS,
    MNIST,
    Source,
    detect_format,
    open_source,
    read_training,
)
from common.errors import InputError
from common.reports.output_columns import list_possible_sources, resolve_output_columns
from common.reports.predictions import check_unique_names

Inputs = tuple[Dataset | None, Dataset | None]  # the rows of `predict`, and those of `test`


def read_training_inputs(config: RunConfig) -> tuple[Dataset, Dataset | None, Dataset | None]:
    """Return the training data, the rows of `predict` or `horizon`, and the rows of `test`."""
    options, (new_source, test_source) = config.read_options, _open_sources(config)
    inference_source, path = new_source or test_source, get_data_path(config)
    if inference_source and path and detect_format(path, options) in ARRAY_FORMATS:
        # Array formats take no table options, so these apply only to `predict` and `test`.
        options = ReadOptions(**{name: getattr(options, name) for name in TRAINING_ONLY_NAMES})
    passthrough_names = config.keep if config.scored and not test_source else ()
    data = read_training(
        config.data,
        options,
        "regress" if config.regression else "classify",
        inference_source,
        passthrough_names,
    )
    if config.horizon:
        require_series_index(data.schema, "horizon")
    if config.future_step_count:
        data = drop_unknown_columns(data)
    new_data, test_data = _read_sources(config, data.schema, new_source, test_source)
    if data.schema.series_index and new_data:
        data.horizon = config.horizon or History.fit(data).measure_horizon(new_data) or None
    if config.scored and config.keep:
        scored_names = ["row", "truth", *(test_data or data).passthrough_columns]
        check_unique_names([*scored_names, *_list_output_names(config, data.schema)])
    if new_data:
        _check_prediction_names(config, new_data)
    return data, new_data, test_data


def read_inference_inputs(config: RunConfig, schema: Schema) -> Inputs:
    """Return the rows of `predict` and of `test`, read with a saved model's `schema`."""
    return _read_sources(config, schema, *_open_sources(config))


def get_data_path(config: RunConfig) -> Path | None:
    """Return the path of the training data, or None if it is held in memory."""
    return MNIST if config.data is None else get_source_path(config.data)


def get_source_path(rows: Any) -> Path | None:
    return Path(rows) if isinstance(rows, str | PathLike) else None


def _open_sources(config: RunConfig) -> tuple[Source | None, Source | MemorySource | None]:
    """Return the sources of `predict` and `test`. `sheet` applies to the first workbook input."""
    options, workbook_path = config.read_options, None
    if options.sheet is not None:
        paths = filter(None, [get_data_path(config), config.predict, get_source_path(config.test)])
        workbook_path = next(
            (path for path in paths if detect_format(path, options) == "workbook"), None
        )
        if workbook_path is None:
            raise InputError(
                f"`sheet={options.sheet!r}` needs a workbook, but no input file is a workbook"
            )

    def get_options(rows: Any) -> ReadOptions:
        return options if get_source_path(rows) == workbook_path else replace(options, sheet=None)

    return (
        Source(config.predict, get_options(config.predict)) if config.predict else None,
        None if config.test is None else open_source(config.test, get_options(config.test)),
    )


def _read_sources(
    config: RunConfig,
    schema: Schema,
    new_source: Source | None,
    test_source: Source | MemorySource | None,
) -> Inputs:
    new_data, test_data = None, None
    if new_source:
        optional_keep_names = list_possible_sources(config.output_columns)
        new_data = new_source.read_with_schema(schema, False, config.keep, optional_keep_names)
    if config.future_step_count:
        new_data = make_future_rows(schema, config.future_step_count)
    if test_source:
        test_data = test_source.read_with_schema(schema, True, config.keep if config.scored else ())
    return new_data, test_data


def _check_prediction_names(config: RunConfig, new_data: Dataset) -> None:
    """Reject before training an unknown name in `output_columns`, or a `keep` column whose name
    the output already uses. Both are checked again on writing, when all names are known."""
    schema = new_data.schema
    names = [*_list_output_names(config, schema), *new_data.passthrough_columns]
    if config.output_columns is not None:
        if config.future_step_count:
            names += require_series_index(schema, "horizon").names
        if config.calibration is False:
            names += [
                f"{prefix}_{label}" for prefix in ("p", "score") for label in schema.classes or ()
            ]
        resolve_output_columns(config.output_columns, dict.fromkeys(names))
    elif config.keep:
        check_unique_names(names)


def _list_output_names(config: RunConfig, schema: Schema) -> list[str]:
    """Return the names of the predicted columns. Without calibration, the model determines
    whether the classes have p_LABEL or score_LABEL, so those are omitted."""
    names = ["prediction"]
    if config.calibration is not False:
        names += [f"p_{label}" for label in schema.classes or ()]
    if config.interval:
        names += ["lower", "upper"]
    for rank in range(1, min(config.reasons or 0, len(schema.columns)) + 1):
        names += [f"reason_{rank}", f"effect_{rank}"]
    return names
