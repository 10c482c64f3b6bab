"""The import rules of docs/architecture.md."""

import subprocess
import sys

from conftest import ROOT


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)


def test_import_contracts_are_satisfied():
    code = "from importlinter.cli import lint_imports_command as main; main(['--no-cache'])"
    completed_process = run_python(code)
    assert completed_process.returncode == 0 and "0 broken" in completed_process.stdout, (
        completed_process.stdout
    )


def test_scripts_import_no_slow_library_at_startup():
    completed_process = run_python(
        "import sys, svm, random_forest, logistic_regression, naive_bayes, gan, vae\n"
        "assert not {'scipy', 'matplotlib', 'tqdm', 'sklearn', 'PIL'} & set(sys.modules)"
    )
    assert completed_process.returncode == 0, completed_process.stderr
