"""Tests of error propagation and size limits in process pools."""

import os

import pytest

from common.errors import WorkerError
from common.parallel import processes
from common.parallel.processes import map_in_processes


def terminate_process(shared_data, task):
    os._exit(1)


def raise_memory_error(shared_data, task):
    raise MemoryError


def test_worker_failures_propagate_to_caller():
    with pytest.raises(WorkerError):
        map_in_processes(terminate_process, None, [1, 2], 2)
    with pytest.raises(MemoryError):
        map_in_processes(raise_memory_error, None, [1, 2], 2)


def test_pool_size_is_limited_to_61_on_windows(monkeypatch):
    monkeypatch.setattr(processes.sys, "platform", "win32")
    assert processes.limit_pool_size(200, 500) == 61
    monkeypatch.setattr(processes.sys, "platform", "linux")
    assert (processes.limit_pool_size(200, 500), processes.limit_pool_size(200, 3)) == (200, 3)
