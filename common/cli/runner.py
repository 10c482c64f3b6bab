"""Run a script's command: build a RunConfig, call the workflow, then write and print its result."""

import json
from collections.abc import Mapping
from typing import Any

from common.cli.command import get_explicit_options, render_options
from common.cli.files import STDOUT, RunPaths
from common.config import OPTION_HINTS, READ_HINTS, RECIPE_HINTS, RunConfig
from common.console import emit_notice, print_text
from common.features.pipeline import Recipe
from common.models.estimator import Classifier, Regressor
from common.reports.formatting import render_text
from common.reports.output_columns import select_output_columns
from common.reports.predictions import list_forecast_columns, list_prediction_columns, write_columns
from common.reports.saved_model import describe_history
from common.run_result import RunResult
from common.workflow import run_saved_model, run_training

Options = Mapping[str, Any]  # click's values, by parameter name


def run(
    script: str,
    options: Options,
    classifier: type[Classifier],
    image_recipe: Recipe,
    regressor: type[Regressor] | None = None,
) -> None:
    """Run the command of one model's script. `image_recipe` is its default features for images."""
    config = make_config(options, classifier().get_params())
    paths = RunPaths.from_options(options)
    if config.load:
        result = run_saved_model(script, config)
    else:
        model_class = regressor if regressor and config.regression else classifier
        result = run_training(script, model_class, image_recipe, config)
    write_model_run(result, config, paths, options["json"])


def make_config(options: Options, model_params: Mapping[str, Any]) -> RunConfig:
    """Build the configuration from the explicit `options`; other fields keep their defaults."""
    config_names = (
        OPTION_HINTS.keys() | READ_HINTS.keys() | RECIPE_HINTS.keys() | model_params.keys()
    )
    names = get_explicit_options(name for name in options if name in config_names)
    return RunConfig.from_keywords({name: options[name] for name in names})


def write_model_run(result: RunResult, config: RunConfig, paths: RunPaths, as_json: bool) -> None:
    """Write the outputs and the figure of one model's run, and print its report."""
    write_outputs(result, config, paths)
    if config.plot:
        paths.save_figure(result.draw_figure())
    print_report(result, paths, as_json)


def write_outputs(result: RunResult, config: RunConfig, paths: RunPaths) -> None:
    """Write the model, the scored rows and the predictions of `result` to `paths`. The model is
    written first, so that it is saved even if prediction fails."""
    if config.save:
        paths.save_model(result.script, result.trained_model)
        if row_count := result.trained_model.stored_row_count:
            emit_notice(f"{config.save} holds {row_count:,} training rows, as support vectors")
        if lags := result.trained_model.lags:
            emit_notice(f"{config.save} holds {describe_history(lags.history)}")
    if result.source:
        paths.save_scored(result.scored, result.source)
    if result.new_data:
        predictions, specification = result.predict_new_data(config.reasons), config.output_columns
        if config.future_step_count:
            columns = list_forecast_columns(predictions, result.new_data)
        else:  # an output takes precedence over an input column of the same name
            columns = list_prediction_columns(predictions, result.new_data, bool(specification))
        if specification is not None:
            columns = select_output_columns(columns, specification)
        with paths.open_output(config.output or STDOUT) as file:
            write_columns(file, columns)


def print_report(result: RunResult, paths: RunPaths, as_json: bool) -> None:
    text = json.dumps(result.report) if as_json else render_text(result.list_sections())
    print_text(text if as_json else render_options(text), paths.report_stream)
