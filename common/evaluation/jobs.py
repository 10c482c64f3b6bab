"""Run fits in parallel, with results identical to those of sequential execution."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from common.arrays.sparse import get_stored_values
from common.data.dataset import Dataset
from common.evaluation.trainer import Trainer
from common.parallel.processes import choose_worker_count, iter_completed
from common.timing import PhaseTimer

# A larger fit uses all the cores itself, and two at once would double the memory.
MAX_PARALLEL_ROWS = 300_000

Result = TypeVar("Result")
Job = tuple[Any, ...]  # a trainer, then the arguments that its function takes after the data


def run_jobs(function: Callable[..., Result], data: Dataset, jobs: Sequence[Job]) -> list[Result]:
    """Return `function(trainer, data, ...)` for each of `jobs`, in order."""
    results = dict(iter_completed_jobs(function, data, jobs))
    return [results[index] for index in range(len(jobs))]


def iter_completed_jobs(
    function: Callable[..., Result], data: Dataset, jobs: Sequence[Job], names: Sequence[str] = ()
) -> Iterator[tuple[int, Result]]:
    """Yield each job's index and result as it completes, adding its time to its trainer's timer.
    `names` label the jobs on the progress bar."""
    value_count = get_stored_values(data.X).size + 10 * data.row_count * len(data.texts)
    worker_count = choose_worker_count(len(jobs) * value_count)
    if data.row_count > MAX_PARALLEL_ROWS:
        worker_count = 1
    if worker_count > 1:
        worker_count = jobs[0][0].model.get_params().get("workers") or worker_count
    for corpus in data.texts.values():
        corpus.count_terms()  # cached here, so that each worker does not repeat it
    completed_jobs = iter_completed(_run_job, (function, data), jobs, worker_count, names)
    for index, (result, timer) in completed_jobs:
        jobs[index][0].timer.add(timer)
        yield index, result


def _run_job(
    shared_arguments: tuple[Callable[..., Any], Dataset], job: Job
) -> tuple[Any, PhaseTimer]:
    (function, data), (trainer, *arguments) = shared_arguments, job
    timed_trainer: Trainer = replace(trainer, timer=PhaseTimer())
    return function(timed_trainer, data, *arguments), timed_trainer.timer
