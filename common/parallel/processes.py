"""A process pool that detects dead workers and leaves no orphan processes.

The standard library's pools can deadlock if a worker is killed while it holds a queue lock. Here
each worker has a dedicated pipe, so its termination raises EOFError in the parent.
"""

import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, nullcontext, suppress
from typing import Any, cast

from common.console import capture_notices, emit_notice, show_progress
from common.errors import WorkerError
from common.parallel.cores import count_usable_cores, limit_to_one_core
from common.parallel.threads import limit_blas_threads

MAX_WINDOWS_WORKERS = 61  # Windows cannot wait on more pipes at once


Function = Callable[[Any, Any], Any]


def map_in_processes(
    function: Function, shared_data: Any, tasks: Sequence[Any], worker_count: int
) -> list[Any]:
    """Return `function(shared_data, task)` for each task, sending `shared_data` once per worker."""
    results = dict(iter_completed(function, shared_data, tasks, worker_count))
    return [results[index] for index in range(len(tasks))]


def iter_completed(
    function: Function,
    shared_data: Any,
    tasks: Sequence[Any],
    worker_count: int,
    names: Sequence[str] = (),
) -> Iterator[tuple[int, Any]]:
    """Yield (task index, result) for each task, in order of completion.

    The progress bar shows the entry of `names` for the first unfinished task. Notices are emitted
    in task order.
    """
    import multiprocessing

    worker_count, start_method = limit_pool_size(worker_count, len(tasks)), get_start_method()
    # Inside another pool's worker (a daemon, or one of joblib's), the cores are already in use.
    if (
        worker_count < 2
        or multiprocessing.current_process().daemon
        or start_method.startswith("loky")
    ):
        outcomes = (
            (index, call_capturing_notices(function, shared_data, task))
            for index, task in enumerate(tasks)
        )
    else:
        outcomes = run_in_workers(function, shared_data, tasks, worker_count)
    pending_notices: dict[int, list[str]] = {}
    next_index = 0
    with (
        closing(outcomes),
        limit_blas_threads(),
        show_progress(len(tasks), "task", *names[:1]) as advance_progress,
    ):
        for index, (result, pending_notices[index]) in outcomes:
            while next_index in pending_notices:
                for message in pending_notices.pop(next_index):
                    emit_notice(message)
                next_index += 1
            advance_progress(*names[next_index : next_index + 1])
            yield index, result


def call_capturing_notices(
    function: Function, shared_data: Any, task: Any
) -> tuple[Any, list[str]]:
    with capture_notices() as notices:
        return function(shared_data, task), notices


def run_in_workers(
    function: Function, shared_data: Any, tasks: Sequence[Any], worker_count: int
) -> Generator[tuple[int, Any], None, None]:
    import multiprocessing
    from multiprocessing.connection import wait

    start_method = get_start_method()
    context: Any = multiprocessing.get_context(start_method)
    is_forked = start_method == "fork"  # a fork inherits `shared_data` without pickling
    processes: list[Any] = []
    pipes: list[Any] = []
    try:
        for _ in range(worker_count):
            parent_pipe, child_pipe = context.Pipe()
            inherited_state = (function, shared_data) if is_forked else None
            processes.append(
                context.Process(target=run_worker, args=(child_pipe, inherited_state), daemon=True)
            )
            processes[-1].start()
            child_pipe.close()
            pipes.append(parent_pipe)
        for pipe in () if is_forked else pipes:
            pipe.send((function, shared_data))
        pending_tasks, ready_pipes, task_index_by_pipe = (
            list(enumerate(tasks)),
            pipes,
            dict[Any, int](),
        )
        while pending_tasks or task_index_by_pipe:
            for pipe in ready_pipes[: len(pending_tasks)]:
                task_index_by_pipe[pipe], task = pending_tasks.pop(0)
                pipe.send(task)
            ready_pipes = cast(list[Any], wait(list(task_index_by_pipe)))
            for pipe in ready_pipes:
                if isinstance(outcome := pipe.recv(), Exception):
                    raise outcome
                yield task_index_by_pipe.pop(pipe), outcome
    except (EOFError, OSError) as error:
        raise WorkerError from error
    finally:
        started_processes = [process for process in processes if process.pid]
        for process in started_processes:
            process.kill()
        for process in started_processes:
            process.join()


def choose_worker_count(value_count: int) -> int:
    """Return the usable core count, or 1 if `value_count` is too small to offset startup time."""
    min_value_count = 5000 if get_start_method() == "fork" else 200_000
    return count_usable_cores() if value_count >= min_value_count else 1


def get_start_method() -> str:
    import multiprocessing

    default_method = multiprocessing.get_all_start_methods()[0]
    return multiprocessing.get_start_method(allow_none=True) or default_method


def limit_pool_size(worker_count: int, task_count: int) -> int:
    return (
        min(worker_count, task_count, MAX_WINDOWS_WORKERS)
        if sys.platform == "win32"
        else min(worker_count, task_count)
    )


def run_worker(pipe: Any, inherited_state: tuple[Function, Any] | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C and kills workers
    limit_to_one_core()
    threading.Thread(target=exit_with_parent, daemon=True).start()
    # A forked worker inherits the BLAS limit; setting it again would start busy-waiting threads.
    with suppress(EOFError, OSError), nullcontext() if inherited_state else limit_blas_threads():
        function, shared_data = inherited_state or pipe.recv()
        while True:
            task = pipe.recv()
            try:
                outcome: Any = call_capturing_notices(function, shared_data, task)
            except Exception as error:
                outcome = error
            pipe.send(outcome)


def exit_with_parent() -> None:
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
