import subprocess
import sys

from conftest import ROOT
from model_cases import SCRIPTS

from benchmarks.figures import FIGURE_COMMANDS


def run_benchmark(module, *arguments):
    command = [sys.executable, "-m", f"benchmarks.{module}", *map(str, arguments)]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_speed_benchmark_lists_every_script():
    stdout = run_benchmark("speed", "--quick")
    assert all(f"| {script} |" in stdout for script in SCRIPTS) and "KernelRidge" in stdout


def test_accuracy_chart_forwards_options(tmp_path):
    stdout = run_benchmark(
        "accuracy_chart",
        "--plot",
        tmp_path / "c.png",
        "--limit",
        300,
        "--reduce",
        "pca",
        "--dims",
        9,
    )
    assert stdout.count("9 PCA of edges") == 6 and (tmp_path / "c.png").exists()


def test_tables_benchmark_reports_classification_and_regression(pets):
    stdout = run_benchmark("tables", pets, "--repeats", 1, "--only", "logistic")
    assert "| mean accuracy | 100.0 / 100.0 |" in stdout
    sales_spec = f"{ROOT}/examples/sales.csv:sold --regression --drop weather"
    assert "| sales.csv | " in run_benchmark(
        "tables", sales_spec, "--only", "logistic", "--processes"
    )


def test_boosting_benchmark_runs_with_optional_libraries_present_or_absent(pets):
    stdout = run_benchmark(
        "boosting", pets, "--only", "logistic_regression", "--only", "naive_bayes"
    )
    assert "| geometric mean, classification | 1.000 | " in stdout and "Seconds" in stdout


def test_forecast_benchmark_runs_with_or_without_the_reference_library():
    arguments = f"{ROOT / 'examples/stores.csv'}:sold", "--horizon", "8"
    stdout = run_benchmark("forecasts", *arguments, "--only", "logistic_regression")
    assert "| stores.csv | 1.00 | " in stdout and "seasonal naive" in stdout


def test_docs_include_each_figure_and_its_command():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    text = " ".join(" ".join(page.read_text("utf-8") for page in pages).replace("\\", "").split())
    for name, command in FIGURE_COMMANDS.items():
        assert f"python {command}" in text and f"images/{name}.png" in text
