"""Output files: overwrite protection, permissions, encoding and escaping."""

import io
import os
import stat
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from conftest import ROOT

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX file descriptors and modes")


def run_in_shell(tmp_path, arguments):
    command = f'"{sys.executable}" "{ROOT}"/{arguments}'
    return subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, check=True)


@pytest.mark.parametrize(
    "redirection", ["/dev/stdout >> log", "/dev/fd/1 >> log", "log >> log", "/dev/fd/3 3>> log"]
)
def test_output_appends_to_redirected_file(pets, tmp_path, redirection):
    (tmp_path / "log").write_text("earlier\n")
    result = run_in_shell(
        tmp_path, f"naive_bayes.py --data pets.csv --predict pets.csv --output {redirection}"
    )
    lines = (tmp_path / "log").read_text().splitlines()
    assert lines[:2] == ["earlier", "prediction,p_cat,p_dog,p_owl"] and len(lines) == 92
    assert b"accuracy" in result.stdout + result.stderr


def test_model_saved_to_stdout_excludes_report(pets, tmp_path):
    result = run_in_shell(tmp_path, "naive_bayes.py --data pets.csv --save /dev/stdout")
    assert result.stdout.startswith(b"PK") and b"balanced accuracy" not in result.stdout
    assert "header" in np.load(io.BytesIO(result.stdout))


def test_json_report_allows_output_to_dev_null_but_not_stdout(pets, process):
    arguments = "--data pets.csv --predict pets.csv --json --output"
    assert process("naive_bayes", f"{arguments} /dev/null").report["accuracy"] == 1
    assert "share stdout" in process("naive_bayes", f"{arguments} /dev/stdout").error


@pytest.fixture
def umask():
    original_umask = os.umask(0o022)
    yield
    os.umask(original_umask)


def get_file_mode(name):
    return stat.S_IMODE(os.stat(name).st_mode)


@pytest.mark.parametrize("data_mode", [0o600, 0o640, 0o644])
def test_outputs_inherit_data_file_mode(cli, pets, umask, data_mode):
    os.link(pets, "rows.csv")
    pets.chmod(data_mode)
    output_options = "--save m.npz --plot p.png --predict rows.csv --output o.csv"
    assert cli("svm", f"--data pets.csv {output_options}").status == 0
    assert get_file_mode("m.npz") == get_file_mode("p.png") == get_file_mode("o.csv") == data_mode


def test_output_mode_is_restricted_by_loaded_model_and_existing_file(cli, pets, tmp_path, umask):
    pets.chmod(0o644)
    assert cli("svm", "--data pets.csv --save m.npz").status == 0
    os.chmod("m.npz", 0o600)
    assert cli("svm", "--load m.npz --predict pets.csv --output o.csv").status == 0
    assert cli("svm", "--data pets.csv --save m.npz").status == 0
    assert get_file_mode("o.csv") == get_file_mode("m.npz") == 0o600


def test_output_mode_is_restricted_by_private_data_directory(cli, pets, umask):
    pets.chmod(0o644)
    assert cli("svm", "--data pets.csv --save m.npz").status == 0
    os.mkdir("private", 0o700)
    pets.rename("private/pets.csv")
    os.chmod("m.npz", 0o644)
    assert cli("svm", "--data private/pets.csv --save m.npz").status == 0
    assert get_file_mode("m.npz") == 0o600


@pytest.mark.parametrize("option", ["--output", "--save"])
def test_file_redirected_to_stdin_is_not_overwritten(pets, tmp_path, option):
    (tmp_path / "in.csv").write_bytes(pets.read_bytes())
    with pytest.raises(subprocess.CalledProcessError) as error_info:
        run_in_shell(
            tmp_path, f"naive_bayes.py --data pets.csv --predict - {option} in.csv < in.csv"
        )
    assert b"would replace" in error_info.value.stderr
    assert (tmp_path / "in.csv").read_bytes() == pets.read_bytes()


@pytest.mark.parametrize("input_mode", [0o600, 0o640])
def test_predictions_inherit_mode_of_stdin_file(pets, tmp_path, umask, input_mode):
    (tmp_path / "in.csv").write_bytes(pets.read_bytes())
    pets.chmod(0o644)
    (tmp_path / "in.csv").chmod(input_mode)
    run_in_shell(tmp_path, "naive_bayes.py --data pets.csv --predict - --output out.csv < in.csv")
    assert get_file_mode(tmp_path / "out.csv") == input_mode


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_predictions_are_utf8_in_any_locale(write_table, tmp_path, monkeypatch, encoding):
    write_table(x=np.arange(20) % 2, y=["caf\u00e9", "\u732b"] * 10)
    monkeypatch.setenv("PYTHONIOENCODING", encoding)
    stdout = run_in_shell(tmp_path, "naive_bayes.py --data t.csv --predict t.csv").stdout
    run_in_shell(tmp_path, "naive_bayes.py --data t.csv --predict t.csv --output o.csv")
    assert stdout == (tmp_path / "o.csv").read_bytes() and "\u732b".encode() in stdout


@pytest.mark.parametrize("sequence", ["\x1b[2J", "\x9b31m"])
def test_terminal_escape_sequences_are_escaped(cli, write_table, sequence):
    categories = [f"a{sequence}", "b"] * 20
    write_table(**{f"kind{sequence}": categories, "x": np.arange(40) % 3, "y": categories})
    os.mkdir(f"directory{sequence}")
    results = [
        cli("decision_tree", "--data t.csv --show --plot p.svg"),
        cli("logistic_regression", "--data t.csv --plot q.svg"),
        cli("svm", f"--data directory{sequence}"),
    ]
    assert [result.status for result in results] == [0, 0, 2]
    for result in results:
        output = result.out + result.err
        assert sequence not in output and ascii(sequence)[1:-1] in output
    for name in "p.svg", "q.svg":
        assert ElementTree.parse(name).getroot().tag.endswith("svg")
