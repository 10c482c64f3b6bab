"""Model files: released models load, and corrupted files give a single-line error."""

import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT
from model_cases import SCRIPTS

from common.inference import explanations
from common.storage.model_file import compute_checksum
from common.tasks.metrics import Predictions

SAVED_MODELS_DIRECTORY = ROOT / "tests/saved_models"
MODEL_NAMES_BY_INPUT = {
    "pets.csv": [
        *SCRIPTS,
        *("regressor", "one_vs_rest", "lda", "pca", "multinomial", "kernel_linear", "kernel_poly"),
    ],
    "visits.csv": ["kernel_rbf", "dates_tree", "dates_forest", "dates_bayes", "dates_logistic"],
    "sparse.svm": ["libsvm_logistic", "libsvm_bayes", "libsvm_tree", "libsvm_dual"],
    "digits.npz": ["deskew", "rotation"],
    "tiles.npz": ["colour"],
}
MODEL_INPUT_PAIRS = [
    (name, input_name) for input_name, names in MODEL_NAMES_BY_INPUT.items() for name in names
]
# From format 2 on, a model's file name starts with the stem of its input file.
PREFIX_MATCHED_INPUTS = [
    "digits.npz",
    *(f"format_2/{name}" for name in ("orders.csv", "reviews.csv", "wide.svm", "shapes")),
    *(f"format_3/{name}.csv" for name in ("sales", "ledger", "parts", "notes", "frame")),
    *(f"format_3/{name}" for name in ("indexed.svm", "signed.npz", "logos")),
    *(f"format_4/{name}.csv" for name in ("clinics", "fan", "stores")),
]
for input_name in PREFIX_MATCHED_INPUTS:
    for path in sorted(SAVED_MODELS_DIRECTORY.glob(f"format_*/{Path(input_name).stem}_*.npz")):
        if "centroid" not in path.name:
            MODEL_INPUT_PAIRS.append((f"{path.parent.name}/{path.stem}", input_name))
# The options that produced each NAME.VARIANT.csv
VARIANT_OPTIONS = {
    "interval": "--predict {input} --interval 0.8",
    "reasons": "--predict {input} --reasons 2",
    "outliers": "--predict outliers.csv",
    "horizon": "--horizon 6 --interval 0.8",
}


def read_header(arrays):
    return json.loads(arrays["header"].tobytes())


def assert_same_predictions(actual_csv, expected_csv):
    actual_rows, expected_rows = (
        list(csv.reader(io.StringIO(text))) for text in (actual_csv, expected_csv)
    )
    header = expected_rows[0]
    assert actual_rows[0] == header and len(actual_rows) == len(expected_rows)
    score_prefixes = ("p_", "score_")
    is_regression = not any(name.startswith(score_prefixes) for name in header)
    for name, actual, expected in zip(header, zip(*actual_rows[1:]), zip(*expected_rows[1:])):
        if name.startswith((*score_prefixes, "effect_", "lower", "upper")) or (
            name == "prediction" and is_regression
        ):
            actual, expected = np.array(actual, float), np.array(expected, float)
            # exp() turns float32 rounding of a logarithm of up to 330 into a relative error.
            rtol = np.where(np.abs(expected) > 1e6, 1e-3, 1e-5)
            assert np.allclose(actual, expected, rtol, atol=1e-5), (name, actual, expected)
        elif name != "file":  # path separators depend on the platform
            assert actual == expected, name


@pytest.mark.parametrize(
    ("header", "expected", "actual"),
    [
        ("prediction,lower,upper", "2,1,3", "2,1.001,3"),
        ("prediction,lower,upper", "2,1,3e140", "2,1,3.1e140"),
        ("prediction,reason_1,effect_1", "2,x=1,0.5", "2,z=1,0.5"),
        ("prediction,p_a,reason_1,effect_1", "a,1,x=1,0.5", "a,1,x=1,0.501"),
        ("prediction,p_1,reason_1,effect_1", "1,1,x=1,0.5", "1.0,1,x=1,0.5"),
    ],
)
def test_prediction_comparison_detects_changed_cell(header, expected, actual):
    assert_same_predictions(f"{header}\n{expected}", f"{header}\n{expected}")
    with pytest.raises(AssertionError):
        assert_same_predictions(f"{header}\n{actual}", f"{header}\n{expected}")


@pytest.mark.parametrize(
    "expected_path",
    sorted(SAVED_MODELS_DIRECTORY.glob("format_*/*.*.csv")),
    ids=lambda path: path.stem,
)
def test_released_model_reproduces_intervals_reasons_and_outlier_predictions(
    cli, monkeypatch, expected_path
):
    if expected_path.parent.name == "format_3":  # 0.3.0 gave a classifier's effects in probability
        monkeypatch.setattr(explanations, "compute_log_odds", Predictions.get_label_probabilities)
    name, variant = expected_path.stem.split(".")
    input_path = (
        SAVED_MODELS_DIRECTORY / dict(MODEL_INPUT_PAIRS)[f"{expected_path.parent.name}/{name}"]
    )
    for path in (
        input_path,
        SAVED_MODELS_DIRECTORY / "format_3/outliers.csv",
        expected_path.with_name(f"{name}.npz"),
    ):
        shutil.copy(path, ".")
    options = VARIANT_OPTIONS[variant].format(input=input_path.name)
    result = cli("compare", f"--load {name}.npz {options}")
    assert result.status == 0, result.err
    assert_same_predictions(result.out, expected_path.read_text("utf-8"))


@pytest.mark.parametrize(("name", "input_path"), MODEL_INPUT_PAIRS)
def test_released_model_reproduces_predictions(cli, name, input_path):
    model_path, input_path = (
        SAVED_MODELS_DIRECTORY / f"{name}.npz",
        SAVED_MODELS_DIRECTORY / input_path,
    )
    shutil.copy(model_path, "m.npz")
    (shutil.copytree if input_path.is_dir() else shutil.copy)(input_path, input_path.name)
    script = read_header(np.load(model_path))["script"]
    result = cli(script, f"--load m.npz --predict {input_path.name}")
    assert result.status == 0, result.err
    assert_same_predictions(result.out, model_path.with_suffix(".csv").read_text("utf-8"))
    assert cli(script, f"--load m.npz --test {input_path.name} --json").report["data"]["test_rows"]


@pytest.mark.parametrize(
    "samples_path",
    sorted(SAVED_MODELS_DIRECTORY.rglob("*_samples.npz")),
    ids=lambda path: path.stem,
)
def test_released_generator_reproduces_samples(cli, samples_path):
    shutil.copy(samples_path.with_name(samples_path.name.replace("_samples", "")), "m.npz")
    assert cli(samples_path.name[:3], "--load m.npz --samples 4 --output actual.npz").status == 0
    actual, expected = np.load("actual.npz"), np.load(samples_path)
    assert np.array_equal(actual["y"], expected["y"]) and np.allclose(
        actual["x"] * 1.0, expected["x"], atol=1
    )


def test_documented_custom_classifier_trains_and_loads_released_files(process, tmp_path):
    documentation = (ROOT / "docs/architecture.md").read_text()
    shutil.copytree(SAVED_MODELS_DIRECTORY, tmp_path, dirs_exist_ok=True)
    (tmp_path / "centroid.py").write_text(documentation.split("```python\n")[1].split("```")[0])
    script = tmp_path / "centroid"
    assert process(script, "--data pets.csv --cv 3 --save new.npz --json").report["accuracy"] > 0.8
    for name, input_name, expected_name in [
        ("centroid", "pets.csv", "centroid"),
        ("new", "pets.csv", "centroid"),
        ("format_2/orders_centroid", "format_2/orders.csv", "format_2/orders_centroid"),
        ("format_3/orders_centroid", "format_2/orders.csv", "format_3/orders_centroid"),
    ]:
        result = process(script, f"--load {name}.npz --predict {input_name}")
        assert result.status == 0, result.err
        assert_same_predictions(
            result.out, (SAVED_MODELS_DIRECTORY / f"{expected_name}.csv").read_text()
        )


@pytest.fixture
def model_path(cli, pets, tmp_path):
    assert cli("decision_tree", "--data pets.csv --save m.npz").status == 0
    return tmp_path / "m.npz"


def test_wrong_script_error_names_the_correct_script(cli, model_path):
    assert "decision_tree.py" in cli("svm", "--load m.npz --test pets.csv").error
    assert "decision_tree.py" in cli("gan", "--load m.npz").error


def test_newer_format_version_is_rejected(cli, model_path):
    arrays = dict(np.load(model_path))
    header = json.loads(arrays["header"].tobytes()) | {"format": 99}
    np.savez(
        model_path, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
    )
    assert "format 99" in cli("decision_tree", "--load m.npz --test pets.csv").error


def test_modified_or_missing_array_is_rejected(cli, model_path):
    arrays = dict(np.load(model_path))
    for name in arrays:
        for replacement in {}, {name: np.array([7, 0])}:
            np.savez(
                model_path,
                **{key: array for key, array in arrays.items() if key != name} | replacement,
            )
            assert "corrupt" in cli("decision_tree", "--load m.npz --test pets.csv").error


def test_mutated_bytes_give_same_predictions_or_single_line_error(cli, model_path):
    original_bytes, rng = model_path.read_bytes(), np.random.default_rng(0)
    baseline_result = cli("decision_tree", "--load m.npz --predict pets.csv")
    assert baseline_result.status == 0, baseline_result.err
    for attempt in range(150):
        mutated_bytes = bytearray(
            original_bytes[: rng.integers(len(original_bytes))]
            if attempt % 5 == 0
            else original_bytes
        )
        if mutated_bytes:
            mutated_bytes[rng.integers(len(mutated_bytes))] = rng.integers(256)
        model_path.write_bytes(mutated_bytes)
        result = cli("decision_tree", "--load m.npz --predict pets.csv")
        assert (result.status, result.out) == (0, baseline_result.out) or "m.npz" in result.error


def write_with_checksum(path, arrays, header):
    """Save `arrays` and `header` to `path` with a recomputed, valid checksum."""
    arrays = arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
    del arrays["checksum"]
    np.savez(path, checksum=compute_checksum(arrays), **arrays)


def iter_fields(value):
    """Yield (container, name) for each field of each object in a header."""
    if isinstance(value, dict) and "class" in value:
        for section in value["fields"], value["learned"]:
            yield from ((section, name) for name in section)
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from iter_fields(item)


@pytest.mark.parametrize("section", ["fields", "learned"])
def test_renamed_field_is_reported_as_missing(cli, pets, section):
    assert cli("svm", "--data pets.csv --save m.npz").status == 0
    arrays, name = dict(np.load("m.npz")), {"fields": "kernel", "learned": "bias_"}[section]
    header = read_header(arrays)
    fields = header["contents"]["fields"]["pipeline"]["fields"]["model"][section]
    fields["other_"] = fields.pop(name)
    write_with_checksum("m.npz", arrays, header)
    assert f"svm lacks {name}" in cli("svm", "--load m.npz --test pets.csv").error


@pytest.mark.parametrize("script", [*SCRIPTS, "gan", "vae"])
def test_missing_or_mistyped_field_with_valid_checksum_is_rejected(cli, pets, script):
    fast_options = {"neural_network": "--hidden 4 --epochs 1", "random_forest": "--n_estimators 2"}
    train_arguments, load_arguments = (
        f"--data pets.csv {fast_options.get(script, '')}",
        "--test pets.csv --predict pets.csv",
    )
    if script in ("gan", "vae"):
        shutil.copy(SAVED_MODELS_DIRECTORY / "tiles.npz", ".")
        load_arguments = "--samples 2 --output s.npz"
        train_arguments = f"--data tiles.npz --width 4 --epochs 1 {load_arguments}"
    assert cli(script, f"{train_arguments} --save m.npz").status == 0
    arrays = dict(np.load("m.npz"))
    for index in range(len(list(iter_fields(read_header(arrays))))):
        header = read_header(arrays)
        container, name = list(iter_fields(header))[index]
        value = container.pop(name)
        if index % 2 and isinstance(value, dict) and value.keys() & {"array", "class"}:
            container[name] = 7
        write_with_checksum("m.npz", arrays, header)
        assert name in cli(script, f"--load m.npz {load_arguments}").error
