"""Tests of the command lines of gan.py and vae.py, and of their benchmarks."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import gan
import vae
from common.reports.generator_figure import draw_generator_figure

ROOT = Path(__file__).parents[2]
LABELS = np.array(["$x^$", "a,b", "cat"])
TRAIN_ARGUMENTS = "--data images.npz --epochs 2 --width 8"
each_generator = pytest.mark.parametrize("script", [gan, vae])


@pytest.fixture(autouse=True)
def image_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, y = np.random.default_rng(0).integers(0, 256, (30, 5, 7, 3), np.uint8), np.resize(LABELS, 30)
    np.savez("images.npz", x_train=x, y_train=y, x_test=x[:9], y_test=y[:9])
    np.savez("unlabelled.npz", x=x[..., 0] / 255)


def invoke_script(script, arguments):
    return CliRunner().invoke(script.main, arguments.split(), catch_exceptions=False)


def run_successfully(script, arguments):
    result = invoke_script(script, arguments)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def run_json_report(script, arguments):
    return json.loads(run_successfully(script, arguments + " --json"))


def run_expecting_error(script, arguments):
    result = invoke_script(script, arguments)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    return result.stderr


@pytest.mark.parametrize(
    ("name", "metric_names"),
    [
        ("gan", ["generator_loss", "discriminator_loss", "discriminator_accuracy"]),
        ("vae", ["reconstruction", "kl"]),
    ],
)
def test_smoke_run_on_mnist(name, metric_names):
    arguments = "--limit 200 --epochs 1 --classes 3,8 --samples 6 --output s.npz --json"
    command = [sys.executable, ROOT / f"{name}.py", *arguments.split()]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    run_report = json.loads(result.stdout)
    assert run_report["model"] == name
    test_row_count = 1984 if name == "vae" else 0
    assert run_report["data"] == {
        "train_rows": 200,
        "test_rows": test_row_count,
        "features": 784,
        "classes": 2,
    }
    assert list(run_report["seconds"]) == ["load", "preprocess", "fit", "predict"]
    assert list(run_report["history"]) == ["epoch", *metric_names]
    assert not Path(f"{name}.png").exists()  # --samples disables the default plot
    with np.load("s.npz") as samples:
        assert (samples["x"].shape, samples["x"].dtype) == ((6, 28, 28), np.uint8)
        assert samples["y"].tolist() == [3, 8] * 3


@each_generator
@pytest.mark.parametrize("options", ["", "--per_class"])
def test_loaded_model_gives_same_samples(script, options):
    training_report = run_json_report(
        script, f"{TRAIN_ARGUMENTS} {options} --seed 5 --save m.npz --samples 7 --output a.npz"
    )
    loaded_report = run_json_report(
        script, "--load m.npz --seed 5 --samples 7 --output b.npz --interpolate"
    )
    run_json_report(script, '--load m.npz --classes cat,"a,b" --samples 3 --output c.npz')
    original_samples, reloaded_samples, selected_class_samples = (
        dict(np.load(f"{name}.npz")) for name in "abc"
    )
    assert original_samples["x"].shape == (7, 5, 7, 3)
    assert np.array_equal(original_samples["x"], reloaded_samples["x"]) and np.array_equal(
        original_samples["y"], np.resize(LABELS, 7)
    )
    assert selected_class_samples["y"].tolist() == ["a,b", "cat", "a,b"]
    assert (training_report["params"], training_report["history"]) == (
        loaded_report["params"],
        loaded_report["history"],
    )


def test_loaded_vae_reproduces_test_elbo():
    training_report = run_json_report(vae, f"{TRAIN_ARGUMENTS} --save m.npz")
    assert training_report["negative_elbo"] == pytest.approx(
        105 * np.log(2), rel=0.05
    )  # pure noise
    assert (
        run_json_report(vae, "--load m.npz --test images.npz")["negative_elbo"]
        == training_report["negative_elbo"]
    )


def test_gan_rejects_vae_model_file():
    run_json_report(vae, f"{TRAIN_ARGUMENTS} --save m.npz")
    assert "use vae.py" in run_expecting_error(gan, "--load m.npz")


@each_generator
def test_unlabelled_float_samples_are_exported_as_uint8(script):
    result = invoke_script(
        script, "--data unlabelled.npz --epochs 1 --width 8 --samples 9 --output s.npz"
    )
    assert result.exit_code == 0 and "30 images" in result.stdout
    assert ("no test images" in result.stderr) == (script is vae)
    assert np.load("s.npz")["x"].mean() == pytest.approx(128, abs=10)


@each_generator
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--load images.npz --epochs 1", "--epochs applies only to training"),
        ("--load images.npz --per_class", "--per_class applies only to training"),
        ("--load images.npz --data images.npz", "--data applies only to training"),
        ("--load images.npz", "not a model"),
        ("--samples 5", "needs --output"),
        ("--output s.npz", "needs --samples"),
        ("--samples 1000001 --output s.npz", "1000000]"),
        ("--samples 700000 --output s.npz", "limited to 637,755"),
        ("--state_dim 1", "[2, 256]"),
        ("--lr nan", "not a number"),
        ("--plot grid.txt", "must end in"),
        (f"{TRAIN_ARGUMENTS} --save images.npz", "would replace"),
        (f"{TRAIN_ARGUMENTS} --classes dog", "'dog', but the classes are $x^$, a,b, cat"),
        (f"{TRAIN_ARGUMENTS} --limit 2", "less than the number of classes, 3"),
        (f"{TRAIN_ARGUMENTS} --lr 1e20 --save m.npz", "diverged"),
        ("--data unlabelled.npz --classes 0", "needs labels"),
        ("--data unlabelled.npz --per_class", "needs labels"),
    ],
)
def test_invalid_options_give_one_line_error_and_write_nothing(script, arguments, message):
    assert message in run_expecting_error(script, arguments)
    assert sorted(path.name for path in Path().iterdir()) == ["images.npz", "unlabelled.npz"]


def test_default_plot_path_cannot_collide_with_other_output():
    assert "would replace" in run_expecting_error(gan, f"{TRAIN_ARGUMENTS} --save gan.png")


def test_default_plot_overwrites_only_generated_figure():
    assert "gan.png" in run_successfully(gan, TRAIN_ARGUMENTS)
    first_png = Path("gan.png").read_bytes()
    run_successfully(gan, f"{TRAIN_ARGUMENTS} --seed 1")
    assert first_png.startswith(b"\x89PNG") and Path("gan.png").read_bytes() != first_png

    Image.new("L", (4, 4)).save("gan.png")
    unrelated_png = Path("gan.png").read_bytes()
    for _ in range(2):
        assert "gan-2.png" in run_successfully(gan, TRAIN_ARGUMENTS)
    assert (
        Path("gan.png").read_bytes() == unrelated_png
        and Path("gan-2.png").read_bytes() == first_png
    )


def test_sample_grid_has_labelled_row_per_class():
    y = np.resize(LABELS, 30)
    images = np.resize([0.1, 0.5, 0.9], 30)[:, None, None] * np.ones((4, 6))
    model = vae.VAE(width=16, epochs=200).fit(images, y)
    axes = draw_generator_figure(
        model, LABELS, is_labelled=True, real_data=None, interpolate=False, seed=0
    ).axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == LABELS.tolist()
    rows = np.asarray(axes.images[0].get_array()).reshape(3, -1)
    assert rows.mean(axis=1) == pytest.approx(np.array([0.1, 0.5, 0.9]) / 0.9, abs=0.05)


def test_generator_scores_detect_memorization_and_mode_collapse():
    benchmark = pytest.importorskip("benchmarks.generator_scores", exc_type=ImportError)
    train_data, test_data = benchmark.read_real_images(None, held_out=True, quick=True)
    scorer, (x, y) = benchmark.SampleScorer(train_data, test_data), train_data
    real_scores, memorized_scores = scorer.compute_scores(*test_data), scorer.compute_scores(x, y)
    collapsed_scores = scorer.compute_scores(
        np.array([x[y == k].mean(axis=0) for k in range(10)])[y], y
    )
    assert [
        real_scores["frechet"],
        real_scores["diversity"],
        real_scores["novelty"],
    ] == pytest.approx([0, 1, 1], abs=1e-3)
    assert (
        real_scores["stroke"] < 0.01
        and memorized_scores["stroke"] == 1
        and collapsed_scores["stroke"] > 5
    )
    assert memorized_scores["novelty"] == 0
    assert collapsed_scores["agreement"] == 1 and collapsed_scores["diversity"] < 1e-6
    assert collapsed_scores["frechet"] > 5 * memorized_scores["frechet"]
    assert collapsed_scores["transfer"] < memorized_scores["transfer"]


@pytest.mark.parametrize("name", ["scores", "speed"])
def test_generator_benchmark_quick_run_lists_both_models(name, monkeypatch):
    if name == "speed":  # PyTorch is optional, and takes many seconds to import
        monkeypatch.setitem(sys.modules, "torch", None)
    benchmark = pytest.importorskip(f"benchmarks.generator_{name}", exc_type=ImportError)
    result = invoke_script(benchmark, "--quick")
    assert result.exit_code == 0
    assert [output_line[:3] for output_line in result.stdout.splitlines()[-2:]] == ["GAN", "VAE"]
