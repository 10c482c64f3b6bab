"""The input and output paths of one run, validated so that no output overwrites another path."""

import os
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields
from pathlib import Path
from typing import IO, Any, Self, TextIO

from common.data.dataset import Dataset
from common.data.sources import list_source_files
from common.errors import InputError
from common.evaluation.scores import FoldResult
from common.models.serializable import Serializable
from common.reports.canvas import FIGURE_FORMATS, write_figure
from common.reports.predictions import list_scored_columns, write_columns
from common.storage.model_file import save_model
from common.storage.writing import (
    find_open_descriptor,
    is_same_file,
    is_stream,
    open_atomic,
    resolve_path,
)

STDOUT = Path("-")


@dataclass(frozen=True, kw_only=True)
class RunPaths:
    """The paths of a run. Construction raises InputError if an output is not writable or would
    overwrite another of the paths."""

    data: Path | None = None
    test: Path | None = None
    predict: Path | None = None
    load: Path | None = None
    save: Path | None = None
    output: Path | None = None
    scored: Path | None = None
    plot: Path | None = None
    horizon: int | None = None  # which writes to `output`, as `predict` does

    def __post_init__(self) -> None:
        used_paths = self.list_inputs() if self.list_outputs() else []
        for name, path in self.list_outputs():
            if path == STDOUT:
                if name in ("save", "plot"):
                    raise InputError(f"`{name}` needs a file name, not -")
                continue
            for other_name, other_path in used_paths:
                if is_same_file(path, other_path):
                    raise InputError(f"`{name}` {path} would replace the file of `{other_name}`")
            check_writable(name, path)
            used_paths.append((name, path))
        if len(names := self.list_stdout_options()) > 1:
            raise InputError(
                f"`{names[0]}` and `{names[1]}` would share stdout: write one of them to a file"
            )
        if self.plot and self.plot.suffix.lower() not in FIGURE_FORMATS:
            raise InputError(f"`plot` {self.plot} must end in one of {', '.join(FIGURE_FORMATS)}")

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        paths = cls(**{field.name: options.get(field.name) for field in fields(cls)})
        if options.get("json") and paths.writes_to_stdout:
            name = paths.list_stdout_options()[0]
            raise InputError(
                f"`json` would share stdout with another output: set `{name}` to a file"
            )
        return paths

    def list_inputs(self) -> list[tuple[str, Path]]:
        inputs = self.list_paths("data", "test", "predict", "load")
        return [(name, file) for name, path in inputs for file in list_source_files(path)]

    def list_outputs(self) -> list[tuple[str, Path]]:
        return self.list_paths("save", "output", "scored", "plot")

    def list_paths(self, *names: str) -> list[tuple[str, Path]]:
        return [(name, getattr(self, name)) for name in names if getattr(self, name)]

    def list_stdout_options(self) -> list[str]:
        """Return the names of the options that write to stdout, as --output does by default."""
        names = [
            name
            for name, path in self.list_outputs()
            if path == STDOUT or (not is_null_device(path) and find_open_descriptor(path) == 1)
        ]
        has_predictions = self.predict or self.horizon
        return [*names, "output"] if has_predictions and not self.output else names

    @property
    def writes_to_stdout(self) -> bool:
        return bool(self.list_stdout_options())

    @property
    def report_stream(self) -> TextIO:
        return sys.stderr if self.writes_to_stdout else sys.stdout

    def open_output(self, path: Path) -> AbstractContextManager[IO[bytes]]:
        if path == STDOUT:
            return nullcontext(sys.stdout.buffer)
        return open_atomic(path, [file for _, file in self.list_inputs()])

    def save_model(self, script: str, contents: Serializable) -> None:
        assert self.save
        with self.open_output(self.save) as file:
            save_model(file, script, contents)

    def save_scored(self, folds: list[FoldResult], source: Dataset) -> None:
        if self.scored:
            with self.open_output(self.scored) as file:
                write_columns(file, list_scored_columns(folds, source))

    def save_figure(self, figure: Any) -> None:
        assert self.plot
        with self.open_output(self.plot) as file:
            write_figure(figure, file, self.plot.suffix)


def check_writable(name: str, path: Path) -> None:
    directory = resolve_path(path).parent
    if find_open_descriptor(path) is not None:
        return
    if is_stream(path):
        required_paths = [path]
    elif directory.is_dir():
        required_paths = [directory, *filter(Path.exists, [path])]
    else:
        raise InputError(f"`{name}` {path}: the directory {path.parent} does not exist")
    if path.is_dir() or not all(os.access(item, os.W_OK) for item in required_paths):
        raise InputError(f"`{name}` {path} is not writable")


def is_null_device(path: Path) -> bool:
    return path == Path(os.devnull)
