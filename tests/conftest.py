import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

from common import console
from common.data.dataset import ReadOptions
from common.data.sources import read_training

ROOT = Path(__file__).parent.parent

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=0, help="the seed of the `rng` fixture")


class CommandResult:
    def __init__(self, status, out, err):
        self.status, self.out, self.err = status, out, err

    @property
    def report(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def error(self):
        """The single error line of a run that exited with status 2."""
        lines = [line for line in self.err.splitlines() if not line.startswith("note: ")]
        assert self.status == 2 and len(lines) == 1 and lines[0].startswith("error: "), self.err
        return lines[0]


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a script's command in this process, in an empty directory."""
    monkeypatch.chdir(tmp_path)

    def run_script(script, arguments):
        with pytest.raises(SystemExit) as exit_info:
            __import__(script).main(arguments.split())
        return CommandResult(exit_info.value.code or 0, *capsys.readouterr())

    return run_script


@pytest.fixture
def process(tmp_path):
    """Run a script as a process, in an empty directory."""

    def run_script(script, arguments, **options):
        command = [sys.executable, str(ROOT / f"{script}.py"), *arguments.split()]
        options.setdefault("env", os.environ | {"PYTHONPATH": str(ROOT)})
        completed_process = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, **options
        )
        return CommandResult(
            completed_process.returncode, completed_process.stdout, completed_process.stderr
        )

    return run_script


@pytest.fixture
def pets(tmp_path):
    """pets.csv: an id, a numeric column with missing values, a category, noise and a label."""
    rng = np.random.default_rng(0)
    lines = ["id,weight,sound,noise,label"]
    for i in range(90):
        label, sound = [("cat", "meow"), ("dog", "woof"), ("owl", "hoot")][i // 30]
        weight = "NA" if i % 11 == 0 else f"{rng.normal([4, 20, 1][i // 30], 0.5):.2f}"
        lines.append(f"{i + 1},{weight},{sound},{rng.normal():.3f},{label}")
    (tmp_path / "pets.csv").write_text("\n".join(lines) + "\n")
    return tmp_path / "pets.csv"


@pytest.fixture
def run_with_plot(cli, monkeypatch):
    """Run a script with --plot, and return its axes, keyed by subfigure title or axes title."""
    figures = []
    monkeypatch.setattr("common.cli.files.write_figure", lambda figure, *_: figures.append(figure))

    def run_script(script, arguments):
        result = cli(script, f"{arguments} --plot p.png --json")
        run_script.report, panels = result.report, {}
        for axes in figures[-1].axes:
            panels.setdefault(axes.figure.get_suptitle() or axes.get_title(), []).append(axes)
        return panels

    return run_script


@pytest.fixture
def examples(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)


@pytest.fixture
def write_table(tmp_path):
    def write_table(name="t.csv", **columns):
        pd.DataFrame(columns).to_csv(tmp_path / name, index=False)

    return write_table


@pytest.fixture
def read_table(tmp_path):
    def read_table(content, task="classify", **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_training(path, ReadOptions(**options), task)

    return read_table


@pytest.fixture
def rng(request):
    return np.random.default_rng(request.config.getoption("--seed"))


@pytest.fixture
def notices(capsys):
    with console.print_notices():
        yield lambda: capsys.readouterr().err
