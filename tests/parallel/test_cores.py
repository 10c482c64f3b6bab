"""The usable core count under cgroup v1 and v2 CPU quotas."""

import os

import pytest

from common.parallel import cores


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, None),
        ({"cpu.max": "max 100000"}, None),
        ({"cpu.max": "150000 100000"}, 2),
        ({"cpu.max": "20000 100000"}, 1),
        ({"jobs/cpu.max": "300000 100000", "jobs/7/cpu.max": "max 100000"}, 3),
        ({"cpu.max": "800000 100000", "jobs/7/cpu.max": "200000 100000"}, 2),
        ({"other/cpu.max": "100000 100000"}, None),
        ({"cpu/box/cpu.cfs_quota_us": "400000", "cpu/box/cpu.cfs_period_us": "100000"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
        ({"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"}, 1),
    ],
)
def test_cgroup_quota_limits_usable_cores(tmp_path, monkeypatch, files, expected):
    (tmp_path / "cgroup").write_text("4:cpu,cpuacct:/box\n0::/jobs/7\n")
    monkeypatch.setattr(cores, "PROCESS_CGROUPS", tmp_path / "cgroup")
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(cores, "CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert cores.count_usable_cores() == (expected or 64)
