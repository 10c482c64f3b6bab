"""Write failures, signals and resource limits."""

import contextlib
import multiprocessing
import os
import re
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT
from model_cases import make_blobs

from common.errors import WorkerError

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and resource limits")


def make_rlimit_setter(name, limit):
    def set_rlimit():
        import resource

        resource.setrlimit(getattr(resource, name), (limit, limit))

    return set_rlimit


@linux_only
@pytest.mark.parametrize("arguments", ["--save old", "--predict pets.csv --output old"])
def test_failed_write_preserves_existing_file(process, pets, tmp_path, arguments):
    (tmp_path / "old").write_text("original")
    result = process(
        "naive_bayes",
        f"--data pets.csv {arguments}",
        preexec_fn=make_rlimit_setter("RLIMIT_FSIZE", 999),
    )
    assert "could not write old" in result.error
    assert (tmp_path / "old").read_text() == "original" and len(list(tmp_path.iterdir())) == 2


def test_exit_during_write_preserves_existing_file(tmp_path):
    (tmp_path / "old").write_text("original")
    code = (
        "import os, pathlib, sys; from common.storage.writing import open_atomic\n"
        "with open_atomic(pathlib.Path(sys.argv[1])) as f: f.write(b'new'); f.flush(); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "old"], cwd=ROOT).returncode == 9
    assert (tmp_path / "old").read_text() == "original"


@linux_only
@pytest.mark.parametrize("name", ["images-idx3-ubyte", "wide.svm", "labels.csv"])
def test_oversized_input_is_rejected_under_memory_limit(process, tmp_path, name):
    if name == "labels.csv":
        content = ("x,y\n" + "".join(f"{i % 7},c{i}\n" for i in range(10**6))).encode()
    else:
        header = struct.pack(">4B3I", 0, 0, 8, 3, 10**6, 1000, 1000)
        content = b"1 1:1 1000000000:1\n0 1:2\n" if name == "wide.svm" else header + bytes(9)
    (tmp_path / name).write_bytes(content)
    single_thread_env = os.environ | {
        "OPENBLAS_NUM_THREADS": "1"
    }  # each thread reserves address space
    result = process(
        "naive_bayes",
        f"--data {name}",
        preexec_fn=make_rlimit_setter("RLIMIT_AS", 2**30),
        env=single_thread_env,
    )
    assert name in result.error and "out of memory" not in result.error


@linux_only
def test_broken_pipe_prints_no_error(pets):
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    command = [sys.executable, ROOT / "naive_bayes.py", "--data", pets, "--predict", pets]
    stderr = subprocess.run(command, stdout=write_fd, stderr=subprocess.PIPE, text=True).stderr
    os.close(write_fd)
    assert all(line.startswith("note: ") for line in stderr.splitlines())


@linux_only
@pytest.mark.parametrize(
    ("script", "options"), [("naive_bayes", "--cv 5"), ("decision_tree", "--cv 2")]
)
def test_2000_classes_train_under_memory_limit(process, write_table, rng, script, options):
    y = np.arange(100_000) % 2000
    write_table(x=(y + rng.normal(0, 0.1, len(y))).round(2), y=[f"c{label}" for label in y])
    single_thread_env = os.environ | {"OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1"}
    set_memory_limit = make_rlimit_setter("RLIMIT_AS", 1500 * 2**20)
    result = process(
        script, f"--data t.csv {options} --json", preexec_fn=set_memory_limit, env=single_thread_env
    )
    assert result.report["accuracy"] > 0.9 and result.report["auc"] > 0.95


@pytest.mark.parametrize(
    ("script", "image_size", "options"),
    [("neural_network", 512, "--conv 32,64"), ("gan", 700, "--conv 64,64 --width 999")],
)
def test_oversized_network_is_rejected(cli, script, image_size, options):
    np.savez("t.npz", x=np.zeros((4, image_size, image_size), np.uint8), y=[0, 1, 0, 1])
    assert "limits of 1,000,000,000" in cli(script, f"--data t.npz {options}").error


@pytest.mark.parametrize("shape", [(3101,), (60, 60)])
def test_explain_rejects_too_many_columns_before_training(cli, monkeypatch, shape):
    np.savez("t.npz", x=np.zeros((10, *shape)), y=np.arange(10) % 2)
    monkeypatch.delattr("common.evaluation.trainer.Trainer.fit")
    assert "at most 3,100 columns" in cli("svm", "--data t.npz --explain").error


def test_worker_error_names_only_existing_options(cli):
    for script in "compare", "svm":
        options = {flag for option in __import__(script).main.params for flag in option.opts}
        names = re.findall(r"`(\w+)`", str(WorkerError()))
        assert names and {f"--{name}" for name in names} <= options


@pytest.mark.parametrize("script", ["compare", "svm"])
def test_class_weight_error_names_only_the_cli_value(cli, script):
    assert cli(script, '--class_weight {"a":5}').error.endswith("is not balanced")


def find_worker_pids(group_id):
    """Return the PIDs in a process group that ignore SIGINT and have used over 20 CPU ticks.

    A fork server also matches, so direct children are excluded under the forkserver start method.
    """
    has_server = multiprocessing.get_all_start_methods()[0] == "forkserver"
    pids = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            stat_fields = path.read_text().rpartition(")")[2].split()
            is_live_member = int(stat_fields[2]) == group_id and stat_fields[0] != "Z"
            is_server = has_server and int(stat_fields[1]) == group_id
            if (
                is_live_member
                and not is_server
                and int(stat_fields[30]) & 2
                and int(stat_fields[11]) > 20
            ):
                pids.append(int(path.parent.name))
    return pids


def wait_until(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("timed out after 60 s waiting for the condition")


@linux_only
@pytest.mark.parametrize(
    ("target", "expected_status"), [("group", 130), ("worker", 2), ("parent", -9)]
)
def test_signal_leaves_no_orphan_workers(tmp_path, target, expected_status):
    np.savez(tmp_path / "d.npz", **dict(zip("xy", make_blobs(20_000, noise_std=5))))
    arguments = ["--data", tmp_path / "d.npz", "--n_estimators", "9000", "--workers", "2"]
    with subprocess.Popen(
        [sys.executable, ROOT / "random_forest.py", *arguments],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as parent_process:
        try:
            wait_until(lambda: len(find_worker_pids(parent_process.pid)) == 2)
            if target == "group":
                os.killpg(parent_process.pid, signal.SIGINT)
            else:
                os.kill(
                    parent_process.pid
                    if target == "parent"
                    else find_worker_pids(parent_process.pid)[0],
                    signal.SIGKILL,
                )
            assert "Traceback" not in parent_process.communicate(timeout=60)[1]
            assert parent_process.returncode == expected_status
            wait_until(lambda: not find_worker_pids(parent_process.pid))
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(parent_process.pid, signal.SIGKILL)
