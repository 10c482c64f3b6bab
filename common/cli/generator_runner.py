"""The command-line run of both generators: read, train or load, score, plot and report."""

import csv
import itertools
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from common.cli.command import reject_options
from common.cli.files import RunPaths
from common.console import emit_notice, print_text
from common.data.dataset import Dataset, ReadOptions
from common.data.sources import read_training, read_with_schema
from common.data.splitting.splitter import Splitter
from common.errors import MAX_CELLS, InputError
from common.inference.trained_model import TrainedGenerator
from common.nets.generative import BLOCK_CELLS, GenerativeModel
from common.parallel.threads import make_slices
from common.reports.canvas import is_generated_image
from common.reports.generator_figure import draw_generator_figure
from common.storage.model_file import load_model
from common.storage.writing import write_arrays
from common.tasks.labels import canonicalize_label
from common.timing import PhaseTimer


def run(
    script: str,
    options: Mapping[str, Any],
    model_class: type[GenerativeModel],
    **scorers: Callable[..., float],
) -> None:
    """Run the generator `script`. Each of `scorers` is called as score(model, X, y, seed) on the
    test images."""
    paths, model = parse_options(script, options, model_class)
    seed, sample_count, timer = model.seed, options["samples"], PhaseTimer()

    with timer.measure("load"):
        if paths.load:
            trained_generator = load_model(paths.load, script, TrainedGenerator)
            model, schema, data, test = (
                trained_generator.model,
                trained_generator.schema,
                None,
                None,
            )
        else:
            data = read_training(paths.data, task="generate")
            schema, test = data.schema, data.test
        is_labelled = schema.classes is not None
        if paths.test:
            test = read_with_schema(paths.test, schema, ReadOptions(), labelled=is_labelled)

    with timer.measure("preprocess"):
        known_classes = np.array(schema.classes or [0]) if data else model.classes_
        classes = parse_classes(options["classes"], known_classes, is_labelled)
        check_sample_count(sample_count, len(schema.columns))
        data = data and select_training_rows(data, classes, options["limit"], seed)
    real_data = test or data  # real images for the figure, with their own labels
    if real_data and is_labelled and real_data.y is not None:
        real_data = real_data.take(np.isin(real_data.y, classes))
    if options["unconditional"]:
        schema, classes, is_labelled = replace(schema, classes=None), np.array([0]), False

    if data:
        with timer.measure("fit"):
            model.fit(
                data.X.reshape(-1, *schema.image_shape or ()), data.y if is_labelled else None
            )
    if paths.save:
        paths.save_model(script, TrainedGenerator(model, schema))

    with timer.measure("predict"):
        test = select_test_rows(test, classes, is_labelled) if scorers else None
        results = {
            name: test and compute_score(model, test.X, test.y if is_labelled else None, seed)
            for name, compute_score in scorers.items()
        }
        if sample_count and paths.output:
            with paths.open_output(paths.output) as file:
                export_samples(model, classes, sample_count, seed, file)
    if paths.plot:
        paths.save_figure(
            draw_generator_figure(
                model, classes, is_labelled, real_data, options["interpolate"], seed
            )
        )

    report = {
        "model": script,
        "params": model.get_params() | {"epochs": round(model.history_["epoch"][-1])},
        "data": {
            "train_rows": data.row_count if data else 0,
            "test_rows": test.row_count if test else 0,
            "features": model.n_features_in_,
            "classes": len(classes) if is_labelled else 0,
        },
        "seconds": timer,
        **results,
        "history": model.history_,
    }
    text = json.dumps(report) if options["json"] else format_summary(report, results, paths)
    print_text(text, paths.report_stream)


def parse_options(
    script: str, options: Mapping[str, Any], model_class: type
) -> tuple[RunPaths, Any]:
    """Validate `options`, and return the run's paths and its unfitted model."""
    params = {name: options[name] for name in model_class().get_params()}
    if options["load"]:
        training_options = sorted({*params, "data", "limit", "save", "unconditional"} - {"seed"})
        reject_options(training_options, "applies only to training, so it conflicts with --load")
    if options["unconditional"]:
        reject_options(
            ["per_class"], "needs the labels, so it cannot be combined with --unconditional"
        )
    if not options["output"]:
        reject_options(["samples"], "needs --output FILE.npz")
    if not options["samples"]:
        reject_options(["output"], "needs --samples N")
    paths = RunPaths.from_options(options)
    if not paths.plot and (options["interpolate"] or not options["samples"]):
        paths = replace(paths, plot=choose_plot_path(script))
    return paths, model_class(**params)


def choose_plot_path(script: str) -> Path:
    """Return the default plot path: gan.png, or gan-2.png if handml did not write gan.png."""
    paths = (
        Path(f"{script}-{number}.png" if number > 1 else f"{script}.png")
        for number in itertools.count(1)
    )
    return next(path for path in paths if not os.path.lexists(path) or is_generated_image(path))


def check_sample_count(sample_count: int | None, pixel_count: int) -> None:
    if sample_count and sample_count * pixel_count > MAX_CELLS:
        raise InputError(
            f"--samples is limited to {MAX_CELLS // pixel_count:,} images "
            f"of {pixel_count:,} values each, not {sample_count:,}"
        )


def parse_classes(text: str | None, known_classes: np.ndarray, is_labelled: bool) -> np.ndarray:
    """Return the classes listed in `text`. As in a CSV file, a label with a comma is quoted."""
    if text is None:
        return known_classes
    if not is_labelled:
        raise InputError("--classes needs labels, and these images have none")
    index_by_label = {
        canonicalize_label(label): index for index, label in enumerate(known_classes.tolist())
    }
    names = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True)) or [""]
    for name in names:
        if canonicalize_label(name) not in index_by_label:
            class_list = ", ".join(map(str, known_classes[:20])) + (
                ", ..." if len(known_classes) > 20 else ""
            )
            raise InputError(f"--classes names {name!r}, but the classes are {class_list}")
    return known_classes[sorted({index_by_label[canonicalize_label(name)] for name in names})]


def select_training_rows(
    data: Dataset, classes: np.ndarray, limit: int | None, seed: int
) -> Dataset:
    if data.y is not None and not (is_selected := np.isin(data.y, classes)).all():
        data = data.take(is_selected)
    if limit and limit < len(classes):
        raise InputError(
            f"--limit {limit} is less than the number of classes, {len(classes)}: increase it"
        )
    return Splitter(seed).sample(data, limit)


def select_test_rows(
    test: Dataset | None, classes: np.ndarray, is_labelled: bool
) -> Dataset | None:
    """Return the test images of `classes`, or emit a notice and return None if there are none."""
    if test and is_labelled:
        test = None if test.y is None else test.take(np.isin(test.y, classes))
    if test and len(test.X):
        return test
    description = "test images of these classes" if is_labelled else "test images"
    emit_notice(f"there are no {description} to score: pass --test FILE")
    return None


def export_samples(
    model: GenerativeModel, classes: np.ndarray, sample_count: int, seed: int, file: IO[bytes]
) -> None:
    """Write `sample_count` samples to `file`, cycling through `classes`. Pixels keep their
    original range if it fits in uint8, and are otherwise scaled to 0..255."""
    y, rng = np.resize(classes, sample_count), np.random.default_rng(seed)
    x = np.empty((sample_count, *model.image_shape_), np.uint8)
    scale = 1 if 1 < model.white_level_ <= 255 else 255 / model.white_level_
    for batch in make_slices(sample_count, BLOCK_CELLS // model.n_features_in_):
        x[batch] = np.rint(scale * model.sample(len(y[batch]), y[batch], rng))
    write_arrays(file, {"x": x, "y": y})


def format_summary(report: dict[str, Any], results: dict[str, Any], paths: RunPaths) -> str:
    data, epoch_count = report["data"], report["params"]["epochs"]
    if paths.load:
        lines = {"loaded": str(paths.load)}
    else:
        seconds = report["seconds"]["fit"]
        lines = {
            "trained": f"{data['train_rows']:,} images, {epoch_count} epoch(s), {seconds:.1f} s"
        }
        history = report["history"]
        lines |= {name: f"{history[name][-1]:.3f}" for name in history if name != "epoch"}
    for name, value in results.items():
        if value is not None:
            lines[name] = f"{value:.2f} on {data['test_rows']:,} test images"
    lines["wrote"] = ", ".join(str(path) for _, path in reversed(paths.list_outputs()))
    return "\n".join(f"{name.replace('_', ' '):<24}{text}" for name, text in lines.items())
