"""The entry points of the Python API, `fit` and `load`."""

from os import PathLike
from pathlib import Path
from typing import Any

from common import console
from common.arrays.frames import FrameStyle
from common.config import SCRIPT_ONLY_NAMES, RunConfig
from common.data.memory import LabelledRows
from common.data.sources import list_source_files
from common.errors import InputError
from common.inference.trained_model import TrainedGenerator, TrainedModel
from common.models.serializable import Serializable
from common.parallel.threads import limit_blas_threads
from common.registry import PREDICTORS, import_classes
from common.run_inputs import get_source_path
from common.saved_model import SavedModel
from common.storage.model_file import load_model, read_header_script
from common.workflow import run_comparison, run_training


def fit(script: str, rows: Any = None, y: Any = None, **options: Any) -> SavedModel:
    """Run the workflow of `script` on `rows`, with its options as keywords. `y` holds the targets
    unless they are a column of `rows`."""
    script = script.removesuffix(".py")
    if script not in (script_names := [*PREDICTORS, "compare"]):
        raise InputError(f"{script!r} is not one of {', '.join(script_names)}")
    if rejected_names := (SCRIPT_ONLY_NAMES | {"X"}) & options.keys():
        raise InputError(
            f"fit has no option {min(rejected_names)!r}: pass the rows as its second argument, "
            "and call the returned model's methods for the outputs"
        )
    if isinstance(test := options.get("test"), tuple):
        if len(test) != 2:
            raise InputError(f"`test` has {len(test)} items; expected a frame, a path or (X, y)")
        options["test"] = LabelledRows(*test)
    data = rows if y is None else LabelledRows(rows, y)
    config = RunConfig.from_keywords(options | {"data": data}, returns_model=True)
    with console.convert_notices_to_warnings(), limit_blas_threads():
        if script == "compare":
            result = run_comparison(config)
        else:
            entry = PREDICTORS[script]
            model_class = entry.require_model_class(config.regression)
            result = run_training(script, model_class, entry.recipe, config)
    if result.is_interrupted:
        raise KeyboardInterrupt
    paths = filter(None, map(get_source_path, [rows, test]))
    source_paths = [file.absolute() for path in paths for file in list_source_files(path)]
    scored_rows = rows if test is None else test[0] if isinstance(test, tuple) else test
    frame_style = FrameStyle.from_rows(scored_rows) or FrameStyle.from_rows(rows, has_index=False)
    return SavedModel(result.script, result.trained_model, result, source_paths, frame_style)


def load(path: str | PathLike[str]) -> Any:
    """Return the `SavedModel`, GAN or VAE that is stored at `path`."""
    path = Path(path)
    contents = load_model(path, script := read_script_name(path), Serializable)
    if isinstance(contents, TrainedGenerator):
        return contents.model
    if not isinstance(contents, TrainedModel):
        raise InputError(f"{path} is not a model written by `save`")
    return SavedModel(script, contents, source_paths=[path.absolute()], is_loaded=True)


def read_script_name(path: Path) -> str:
    """Return the name of the script that saved the model at `path`, and import its classes."""
    import_classes(script := read_header_script(path))
    return script
