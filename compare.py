"""Rank the models on a data file, by cross-validation with default parameters on identical folds.

Their blend, a weighted average, is ranked too. Its weights are fitted without the fold on which it
is scored.

    python compare.py --data examples/customers.csv --target left
"""

from typing import Any

import click

from common.api import read_script_name
from common.cli.command import Command, format_examples, model_option
from common.cli.files import RunPaths
from common.cli.options import data_options, regression_option
from common.cli.runner import make_config, print_report, write_model_run, write_outputs
from common.errors import InputError
from common.registry import GENERATORS
from common.workflow import run_comparison, run_saved_model


@click.command(
    cls=Command,
    epilog=format_examples(
        "compare.py --data examples/customers.csv --target left --plot models.png --save best.npz",
        "compare.py --load best.npz",
    ),
)
@model_option("--models", metavar="NAMES", help="Compare only these, such as svm,random_forest.")
@regression_option
@data_options
def main(**options: Any) -> None:
    """Rank every model that supports the data, by cross-validation on up to 5 folds, or --cv.
    --save and --predict use the blend unless one model is clearly better, refitted on all rows.
    --load accepts a model saved by any script."""
    config, paths = make_config(options, {"class_weight": None}), RunPaths.from_options(options)
    if config.load:
        if (script := read_script_name(config.load)) in GENERATORS:
            raise InputError(
                f"{config.load} is an image generator and cannot predict: use {script}.py"
            )
        write_model_run(run_saved_model(script, config), config, paths, options["json"])
        return
    result = run_comparison(config)
    print_report(result, paths, options["json"])
    if result.is_interrupted:
        raise click.Abort
    write_outputs(result, config, paths)
    if config.plot:
        paths.save_figure(result.draw_figure())


if __name__ == "__main__":
    main()
