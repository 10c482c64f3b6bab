"""Time scripts as whole processes."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from common.errors import InputError

ROOT = Path(__file__).parent.parent


def run_python(*arguments: Any, **options: Any) -> tuple[str, float]:
    """Run Python with `arguments`, and return its stdout and its duration in seconds."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    completed_process = subprocess.run(command, capture_output=True, text=True, **options)
    if completed_process.returncode:
        reason = (completed_process.stderr.splitlines() or [""])[-1].removeprefix("error: ")
        raise InputError(f"{Path(arguments[0]).name}: {reason}")
    return completed_process.stdout, time.perf_counter() - start


def run_on_one_core(*arguments: Any) -> tuple[str, float]:
    if sys.platform != "linux":
        raise InputError(f"setting CPU affinity requires Linux; the platform is {sys.platform}")
    affinity = {min(os.sched_getaffinity(0))}
    return run_python(*arguments, preexec_fn=lambda: os.sched_setaffinity(0, affinity))


def time_two_concurrent_runs(*arguments: Any) -> float:
    with ThreadPoolExecutor(2) as pool:
        return max(pool.map(lambda _: run_python(*arguments)[1], range(2)))
