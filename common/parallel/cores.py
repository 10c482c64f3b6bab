"""Count the CPU cores that this process may use."""

import math
import os
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

CGROUP, PROCESS_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# The quota files of each controller: "" for cgroup v2, and "cpu" for cgroup v1.
QUOTA_FILES = {"": ["cpu.max"], "cpu": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}


core_limit: ContextVar[int | None] = ContextVar("core_limit", default=None)


def limit_to_one_core() -> None:
    """Disable nested parallelism in the calling worker, as the other cores are already in use."""
    core_limit.set(1)


def count_usable_cores() -> int:
    return core_limit.get() or count_machine_cores()


def count_machine_cores() -> int:
    get_affinity = getattr(os, "sched_getaffinity", None)
    core_count = len(get_affinity(0)) if get_affinity else os.cpu_count() or 1
    return min(core_count, read_cpu_quota(CGROUP) or core_count)


@cache
def read_cpu_quota(cgroup: Path) -> int | None:
    """Return the cgroup CPU quota in cores, rounded up, or None if there is no quota.

    A container reports its host's core count but may have a lower quota. The effective quota is the
    minimum over this process's cgroup and its ancestors.
    """
    quotas = []
    for controller, file_names in QUOTA_FILES.items():
        process_group = Path(read_process_cgroups().get(controller, ""))
        for group in process_group, *process_group.parents:
            with suppress(OSError, ValueError):  # no such file, or a quota of "max"
                quota_paths = (cgroup / controller / group / name for name in file_names)
                quota, period = map(int, " ".join(map(Path.read_text, quota_paths)).split())
                quotas += [math.ceil(quota / period)] if quota > 0 else []
    return min(quotas, default=None)


def read_process_cgroups() -> dict[str, str]:
    """Return each controller's cgroup path, parsed from lines like 4:cpu,cpuacct:/docker/abc."""
    with suppress(OSError, ValueError):
        lines = [line.split(":", 2) for line in PROCESS_CGROUPS.read_text().splitlines()]
        return {name: path.lstrip("/") for _, names, path in lines for name in names.split(",")}
    return {}
