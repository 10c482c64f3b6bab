"""Errors and warnings that are reported to the user, and the limits on input size."""

MAX_CLASSES = 2_000
MAX_COLUMNS = 1_000_000
MAX_CELLS = 500_000_000  # in any one array: 2 GB as float32


class InputError(ValueError):
    """Invalid user input. The message is one line that states the cause and the fix."""


class DivergenceError(InputError):
    """Training produced NaN or infinite values."""

    def __str__(self) -> str:
        return "training diverged: lower the learning rate (`lr`) or scale the data"


class ConvergenceWarning(UserWarning):
    """A solver stopped before converging. Scripts print this warning as a notice."""


class WorkerError(ChildProcessError):
    """A worker process exited before finishing its task."""

    def __init__(self) -> None:
        super().__init__(
            "a worker process died: if memory ran out, train on fewer rows with `limit`; "
            'in a Python script, call fit under if __name__ == "__main__"'
        )


def check_size(description: str, row_count: int, column_count: int) -> None:
    """Raise InputError if an array of this shape would exceed MAX_COLUMNS or MAX_CELLS."""
    if column_count > MAX_COLUMNS or int(row_count) * int(column_count) > MAX_CELLS:
        raise InputError(
            f"{description} would be {row_count:,} x {column_count:,}; "
            f"the limits are {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells"
        )


def make_missing_extra_error(description: str, extra: str) -> InputError:
    return InputError(
        f'{description}: install the required extra with pip install ".[{extra}]" in the project '
        "directory, or save it as CSV"
    )
