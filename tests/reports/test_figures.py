"""The contents of the --plot figures."""

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from sklearn.metrics import confusion_matrix

from common import load
from common.reports.canvas import get_class_colors

DIGITS_PATH = ROOT / "tests/saved_models/digits.npz"


def get_curves_by_label(axes):
    return {line.get_label(): np.array(line.get_ydata(), float) for line in axes.lines}


def test_learning_curves_show_overfitting_without_affecting_training(run_with_plot, cli, examples):
    arguments = (
        "--data moons.csv --hidden 64,64 --activation relu --l2 0 --epochs 600 --test_size 0.6"
    )
    (loss_axes,) = run_with_plot("neural_network", arguments)["Learning curves"]
    curves = get_curves_by_label(loss_axes)
    assert len(curves["training"]) == 600 and curves["training"][-1] < 0.05
    assert curves["held-out"][-1] > 2 * curves["held-out"].min()
    assert curves["held-out"][-1] == pytest.approx(run_with_plot.report["log_loss"], rel=0.1)
    assert run_with_plot.report["train_accuracy"] > run_with_plot.report["accuracy"] + 0.05
    assert (
        cli("neural_network", f"{arguments} --json").report["history"]
        == run_with_plot.report["history"]
    )


def test_two_features_plot_decision_regions(run_with_plot, examples):
    panels = run_with_plot("svm", "--data circles.csv")
    (axes,) = panels["Decision regions (scored rows are outlined)"]
    regions, (inner_color, outer_color) = axes.images[0].get_array(), get_class_colors(2)
    assert np.allclose(regions[75, 75], inner_color) and np.allclose(regions[75, 15], outer_color)
    assert [len(collection.get_offsets()) for collection in axes.collections[:2]] == [160, 40]
    assert "Confusion matrix" not in panels


def test_one_feature_regression_plots_fitted_curve_and_predictions(run_with_plot, write_table):
    x = np.linspace(0, 6, 200)
    write_table(x=x, y=np.sin(x))
    panels = run_with_plot("svm", "--data t.csv --regression")
    curve_x, curve_y = panels["The fitted curve"][0].lines[0].get_data()
    assert np.abs(curve_y - np.sin(curve_x))[50:-50].max() < 0.2
    y_true, y_pred = panels["Predicted against true"][0].collections[0].get_offsets().T
    assert np.sqrt(np.mean((y_true - y_pred) ** 2)) == pytest.approx(run_with_plot.report["rmse"])


def test_binary_figure_plots_precision_recall_confusion_matrix_and_importances(
    run_with_plot, examples
):
    arguments = (
        "--data customers.csv --target left --test customers.csv --threshold 0.3 --save m.npz"
    )
    panels = run_with_plot("logistic_regression", f"{arguments} --explain")
    curve, _, operating_point = panels["Precision and recall of yes"][0].lines
    class_metrics, (recall, precision) = run_with_plot.report["per_class"]["yes"], curve.get_data()
    assert operating_point.get_xydata().tolist() == [
        [class_metrics["recall"], class_metrics["precision"]]
    ]
    assert np.diff(recall) @ precision[1:] == pytest.approx(
        run_with_plot.report["average_precision"]
    )
    confusion_counts = confusion_matrix(
        pd.read_csv("customers.csv").left, load("m.npz").predict("customers.csv")
    )
    assert [int(text.get_text()) for text in panels["Confusion matrix"][0].texts] == [
        *confusion_counts.flat
    ]
    bars = panels["Decrease in ROC AUC when shuffled"][0].patches
    assert [bar.get_width() for bar in bars] == list(run_with_plot.report["importances"].values())


def test_small_tree_is_plotted_in_full(run_with_plot, write_table):
    write_table(age=np.arange(90) % 45, y=np.where(np.arange(90) % 45 < 15, "young", "old"))
    node_annotations = run_with_plot("decision_tree", "--data t.csv --test t.csv")["The tree"][
        0
    ].texts
    assert {
        annotation.get_text(): annotation.get_position() for annotation in node_annotations
    } == {
        "90 rows": (0.5, 0),
        "age <= 14\n30 rows\nyoung (100%)": (0, -1),
        "age > 14\n60 rows\nold (100%)": (1, -1),
    }


def test_deep_tree_plot_is_truncated(run_with_plot, examples):
    panels = run_with_plot("decision_tree", "--data customers.csv --target left --prune 0")
    ((tree_axes,),) = [
        axes for title, axes in panels.items() if title.startswith("The top of the tree")
    ]
    assert (
        any(annotation.get_text().endswith("...") for annotation in tree_axes.texts)
        and len(tree_axes.texts) < 20
    )


def test_search_plots_training_and_validation_scores_in_grid_order(run_with_plot, examples):
    (axes,) = run_with_plot("svm", "--data circles.csv --search gamma=0.01/1/300")["The search"]
    trials = sorted(run_with_plot.report["search"], key=lambda trial: trial["params"]["gamma"])
    assert [label.get_text() for label in axes.get_xticklabels()] == ["0.01", "1", "300"]
    assert list(get_curves_by_label(axes)["validation"]) == [trial["score"] for trial in trials]
    assert (
        get_curves_by_label(axes)["training"][-1]
        > get_curves_by_label(axes)["validation"][-1] + 0.05
    )


def test_image_figure_plots_misclassified_images_and_importance_map(run_with_plot):
    images, y = (
        np.random.default_rng(0).integers(100, size=(200, 8, 8, 3), dtype=np.uint8),
        np.arange(200) % 2,
    )
    images[y == 1, 2, 5] = 255
    np.savez("t.npz", x_train=images, y_train=y, x_test=images[:40], y_test=np.append(1, y[1:40]))
    for options in "", "--no_edges":
        panels = run_with_plot("random_forest", f"--data t.npz {options}")
        first_axes = panels["Most confident errors"][0]
        assert first_axes.get_title() == "1\nas 0" and np.allclose(
            first_axes.images[0].get_array(), images[0] / 255
        )
        assert panels["Pixel importances"][0].images[0].get_array().argmax() == 2 * 8 + 5


def test_convolutional_figure_plots_filters_and_preprocessed_inputs(run_with_plot, examples):
    arguments = f"--limit 200 --conv 4 --epochs 1 --test {DIGITS_PATH} --save m.npz"
    panels = run_with_plot("neural_network", f"{arguments} --predict digits --output o.csv")
    first_filter = load("m.npz").trained_model.model.first_weights()[0, :, :, 0]
    plotted_filter = panels["First-layer filters"][0].images[0].get_array()[:5, :5]
    assert np.allclose(plotted_filter, 0.5 + first_filter / np.abs(first_filter).max() / 2)
    plotted_input = panels["Input images and their predictions"][0].images[0].get_array()
    assert (
        plotted_input.shape == (28, 28) and plotted_input.max() == 1 and not plotted_input[0].any()
    )


def test_vae_figure_plots_losses_reconstructions_and_latent_space(run_with_plot):
    arguments = f"--data {DIGITS_PATH} --epochs 2 --width 8 --classes 0,1,9"
    panels = run_with_plot("vae", f"{arguments} --state_dim 2 --unconditional")
    assert run_with_plot.report["data"]["classes"] == 0
    assert (
        list(get_curves_by_label(panels["Training"][0])["kl"])
        == run_with_plot.report["history"]["kl"]
    )
    assert [
        collection.get_label()
        for collection in panels["The latent vectors of real images"][0].collections
    ] == list("019")
    assert panels["Reconstructions"][0].images[0].get_array().shape[0] == 2 * 28


def test_gan_figure_labels_latent_interpolations(run_with_plot):
    arguments = f"--data {DIGITS_PATH} --epochs 2 --width 8 --classes 0,1,9"
    (axes,) = run_with_plot("gan", f"{arguments} --interpolate")[
        "GAN interpolations in the latent space"
    ]
    assert [label.get_text() for label in axes.get_yticklabels()][2:4] == ["9", "0 to 9"]


def test_missing_font_glyphs_emit_one_notice(process, write_table):
    write_table(x=np.arange(20) % 4, y=["\u732b", "\u72ac"] * 10)
    result = process("naive_bayes", "--data t.csv --plot p.png --json")
    assert result.report and result.err.count("font") == 1 and "Glyph" not in result.err


def test_permutation_importance_map_peaks_at_the_informative_pixel(run_with_plot, rng):
    images, y = rng.integers(100, size=(200, 6, 6), dtype=np.uint8), np.arange(200) % 2
    images[y == 1, 2, 5] = 255
    np.savez("t.npz", x=images, y=y)
    panels = run_with_plot("logistic_regression", "--data t.npz --pixels --explain")
    assert panels["Pixel importances"][0].images[0].get_array().argmax() == 2 * 6 + 5
