"""Run numpy operations in parallel threads, on blocks that fit in the CPU cache."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

import numpy as np

from common.parallel.cores import count_usable_cores, limit_to_one_core

Item = TypeVar("Item")
Result = TypeVar("Result")

BLOCK_CELLS = 2**19  # array elements per block, small enough to stay in the CPU cache

# glibc returns each large temporary array to the system, then faults its pages in again, which
# can triple the time of blockwise work. Freeing one larger array raises its mmap threshold.
np.empty(30 * 2**20, np.uint8)


def make_slices(item_count: int, slice_size: int) -> list[slice]:
    slice_size = max(1, slice_size)
    return [
        slice(start, min(start + slice_size, item_count))
        for start in range(0, item_count, slice_size)
    ]


def choose_block_rows(X: np.ndarray) -> int:
    return max(1, BLOCK_CELLS // X.shape[1])


def make_even_slices(item_count: int, max_slice_size: float) -> list[slice]:
    """Split `item_count` items into an even number of similar slices, to balance two cores.

    No slice is longer than `max_slice_size`, rounded up.
    """
    pair_count = math.ceil(item_count / max_slice_size / 2)
    return make_slices(item_count, math.ceil(item_count / (2 * pair_count)))


@cache
def get_blas_libraries(with_scipy: bool) -> Any:
    """Return a controller for the loaded BLAS libraries; cached, as the scan takes milliseconds.

    scipy bundles a separate BLAS, which `with_scipy` loads first.
    """
    from threadpoolctl import ThreadpoolController

    if with_scipy:
        import scipy.linalg  # noqa: F401
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def limit_blas_threads(with_scipy: bool = False) -> Iterator[None]:
    """Limit BLAS to one thread within the context, in favour of `map_in_threads`.

    BLAS threads parallelize matrix products but not the operations between them, and they
    busy-wait, which is very slow on a loaded machine.
    """
    libraries = get_blas_libraries(with_scipy)
    if all(library.num_threads == 1 for library in libraries.lib_controllers):
        yield
        return
    with libraries.limit(limits=1):
        yield


@cache
def get_thread_pool(pid: int, thread_count: int) -> Any:
    """Return a cached thread pool, keyed by `pid` because threads do not survive a fork."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(thread_count)


def map_in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], thread_count: int | None = None
) -> list[Result]:
    """Return `[function(item) for item in items]`, computed on up to `thread_count` threads.

    numpy releases the GIL, so the threads run in parallel. The calling thread is one of them.
    """
    thread_count = min(thread_count or len(items), len(items))
    if thread_count < 2 or (core_count := count_usable_cores()) < 2:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    pending_items = deque(enumerate(items))

    def process_items() -> None:
        limit_to_one_core()
        try:
            while task := pop_first_item(pending_items):
                results[task[0]] = function(task[1])
        finally:
            pending_items.clear()  # after an error or Ctrl-C, stop the other threads too

    with limit_blas_threads():
        pool = get_thread_pool(os.getpid(), core_count - 1)
        futures = [
            pool.submit(copy_context().run, process_items)
            for _ in range(min(thread_count, core_count) - 1)
        ]
        try:
            copy_context().run(process_items)
        finally:
            for future in futures:
                if not future.cancel():
                    future.result()
    return results


def pop_first_item(queue: deque) -> Any:
    try:
        return queue.popleft()
    except IndexError:
        return None


def map_rows(
    function: Callable[[np.ndarray], np.ndarray], X: np.ndarray, block_size: int
) -> np.ndarray:
    """Return `function(X)`, computed in parallel blocks. Rows must be processed independently."""
    if X.shape[0] <= max(1, block_size):
        return function(X)
    first_output = function(X[:1])
    result = np.empty((X.shape[0], *first_output.shape[1:]), first_output.dtype)

    def fill_block(block: slice) -> None:
        result[block] = function(X[block])

    map_in_threads(fill_block, make_slices(X.shape[0], block_size))
    return result


def sum_over_rows(function: Callable[..., tuple[Any, ...]], X: Any, *arrays: np.ndarray) -> Any:
    """Return `function(X, *arrays)`, computed in parallel blocks of rows.

    Each output of `function` must be a sum over the rows.
    """
    cells_per_row = max(X.shape[1] // 2, 2 * arrays[0][0].size)
    if not isinstance(X, np.ndarray) or len(X) * cells_per_row <= BLOCK_CELLS:
        return function(X, *arrays)
    block_sums = map_in_threads(
        lambda block: function(X[block], *(array[block] for array in arrays)),
        make_slices(len(X), BLOCK_CELLS // cells_per_row),
    )
    return [sum(terms) for terms in zip(*block_sums)]


def sum_over_slices(
    function: Callable[[slice], tuple[np.ndarray, ...]], item_count: int, slice_size: int
) -> list[np.ndarray]:
    """Return the float64 sum of each output of `function` over slices of `item_count` items.

    Unlike `sum_over_rows`, it stores only two partial sums, so the outputs may be large.
    """

    def sum_slices(slices: list[slice]) -> list[np.ndarray]:
        totals = [output.astype(float) for output in function(slices[0])]
        for block in slices[1:]:
            for total, output in zip(totals, function(block)):
                total += output
        return totals

    slices = make_even_slices(item_count, slice_size)
    partial_sums = map_in_threads(
        sum_slices, [slices[start::2] for start in range(len(slices[:2]))]
    )
    return [sum(terms[1:], terms[0]) for terms in zip(*partial_sums)]
