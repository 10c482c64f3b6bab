"""The options and the output handling that all experiments share."""

import json
from collections.abc import Callable
from typing import Any

import click

from common.cli.command import OUTPUT_PATH, AnnotatedType, stack_decorators
from common.cli.files import RunPaths
from common.models.params import Seed
from common.reports.contents import Report

# study(seed, quick, **options) returns the report, and a function that draws the figure.
StudyResult = tuple[Report, Callable[[], Any]]

study_options = stack_decorators(
    click.option("--seed", type=AnnotatedType(Seed), default=0, help="The random seed."),
    click.option("--quick", is_flag=True, help="Run a reduced version, in seconds."),
    click.option("--json", is_flag=True, help="Print the results as one JSON object."),
    click.option("--plot", type=OUTPUT_PATH, help="Output path of the figure."),
)


def run_experiment(
    study: Callable[..., StudyResult],
    format_report: Callable[[Report], str],
    options: dict[str, Any],
) -> None:
    as_json, paths = options.pop("json"), RunPaths(plot=options.pop("plot"))
    report, draw_figure = study(**options)
    click.echo(json.dumps(options | report) if as_json else format_report(report))
    if paths.plot:
        paths.save_figure(draw_figure())
