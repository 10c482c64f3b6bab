"""The scripts' shared library. docs/architecture.md describes its packages and their layers."""

from os import PathLike
from typing import Any


def load(path: str | PathLike[str]) -> Any:
    """Return any script's saved model: a `SavedModel` that predicts, or a generator."""
    from common import api  # imported late, as every script imports this package

    return api.load(path)


def fit(script: str, rows: Any = None, y: Any = None, **options: Any) -> Any:
    """Train on `rows` (a frame, an array or a path) as `script` does with `options`. `y` holds the
    targets, unless they are a column of `rows`. Return a `SavedModel` with the script's
    `report`."""
    from common import api

    return api.fit(script, rows, y, **options)
