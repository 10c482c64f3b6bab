"""Migrate the contents of a model file from format 1 to format 2."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from common.storage.records import Fields, Record, map_records


def migrate_from_format_1(contents: Any) -> Any:
    """Return the format 1 record tree `contents` converted to format 2."""

    def upgrade_record(record: Record) -> Record:
        # A user-defined classifier keeps its class name as its tag.
        tag, convert_fields = CONVERSIONS_BY_CLASS.get(record.tag, (record.tag, None))
        if convert_fields:
            convert_fields(record.fields)
        return Record(tag, record.fields)

    contents = map_records(upgrade_record, contents)
    return Record("trained_generator", contents) if isinstance(contents, dict) else contents


def _add_decision_fields(trained_model: Fields) -> None:
    trained_model.update(profile=None, has_independent_rows=True, positive=None, threshold=None)
    if trained_model.pop("on_mnist"):
        trained_model["features"].fields["schema"].fields.update(is_mnist=True, white=255.0)


def _convert_columns(schema: Fields) -> None:
    schema.update(missing=(), is_sparse=False, is_mnist=False, white=None)
    schema["columns"] = [
        Record("number_column", {"name": name})
        if values is None
        else Record("category_column", {"name": name, "values": values})
        for name, values in zip(schema.pop("names"), schema.pop("categories"), strict=True)
    ]


def _convert_layer_specs(network: Fields) -> None:
    activation, specs = Record("activation", {"name": network.pop("activation")}), []
    for input_count, output_count in pairwise(network.pop("sizes")):
        specs += [activation, Record("dense", {"inputs": input_count, "outputs": output_count})]
    network["specs"] = tuple(specs[1:])


def _add_feature_steps(preprocessor: Fields) -> None:
    preprocessor.setdefault("rotation_", None)
    preprocessor.update(
        sparse=False, pixels=False, dates_=[], vocabularies_=[], sparse_steps_=[], final_steps_=[]
    )


def _add_network_fields(network: Fields) -> None:
    network.update(conv=None, shift=0, image_shape=None, chosen_={}, curves_=None)


def _extract_linear_model(model: Fields) -> None:
    """Move the fields of the nested neural network, which Adam trained, into `model`."""
    network = model.pop("model_").fields
    model.update({name: network[name] for name in ("class_weight_", "network_", "chosen_")})
    model.update(centre_=np.zeros(model["n_features_in_"]), converged_=None)


def _restore_support_vectors(svm: Fields) -> None:
    """Undo the kernel-specific centering, scaling and extra columns of the support vectors."""
    support_vectors, origin, gamma = svm["support_"].astype(float), svm["origin_"], svm["gamma_"]
    if svm["kernel"] == "rbf":
        support_vectors = origin + support_vectors[:, :-2] / np.sqrt(2 * gamma)
    elif svm["kernel"] == "poly":
        support_vectors = support_vectors[:, :-1] / np.sqrt(gamma)
    else:
        svm["bias_"] = svm["bias_"] - origin @ support_vectors.T @ svm["coefficients_"]
    svm["support_"] = support_vectors


def _convert_bin_edges(binner: Fields) -> None:
    """Replace the minimum and maximum of each bin by the thresholds between bins."""
    minima, maxima, bin_counts = (binner.pop(name) for name in ("lowest_", "highest_", "counts_"))
    is_categorical = binner.pop("is_categorical_")
    binner["categorical"], binner["marks_"] = np.flatnonzero(is_categorical).tolist(), []
    for j, bin_count in enumerate(bin_counts):
        bin_minima, bin_maxima = minima[j, :bin_count], maxima[j, :bin_count]
        midpoints = bin_maxima[:-1] / 2 + bin_minima[1:] / 2
        thresholds = np.where(midpoints < bin_minima[1:], midpoints, bin_maxima[:-1])
        binner["marks_"].append(bin_minima if is_categorical[j] else thresholds)


def _convert_likelihood_columns(model: Fields) -> None:
    is_categorical = model.pop("tabled_")
    column_indices_by_tag = {
        "tables": np.flatnonzero(is_categorical),
        "gaussians": np.flatnonzero(~is_categorical),
    }
    model.update(
        counts=None,
        columns_=[column_indices_by_tag[likelihood.tag] for likelihood in model["parts_"]],
    )


def _split_log_tables(tables: Fields) -> None:
    tables["log_tables_"] = list(tables.pop("log_table_"))


def _convert_route_table(nodes: Fields) -> None:
    """Replace the dense table of branches by one packed (node, category, branch) key for each
    category whose branch differs from the node's `missing_branch`."""
    table_indices = nodes.pop("route")
    categorical_node_indices = np.flatnonzero(table_indices >= 0)
    table = nodes["routes"][table_indices[categorical_node_indices]]
    row_indices, codes = np.nonzero(
        table != nodes["missing_branch"][categorical_node_indices, None]
    )
    nodes["routes"] = (
        categorical_node_indices[row_indices] << 32 | codes << 5 | table[row_indices, codes]
    )
    nodes["thresholds"][categorical_node_indices] = np.inf


def _extract_tree_categories(model: Fields) -> None:
    binner = model.pop("binner_").fields
    model["categories_"] = {j: binner["marks_"][j] for j in binner["categorical"]}


def _add_node_statistics(tree: Fields) -> None:
    """Add placeholder node statistics. Format 1 stored none, so the tree's rules show no row
    counts and do not round thresholds."""
    _extract_tree_categories(tree)
    thresholds = tree["nodes_"].fields["thresholds"]
    statistics = {
        "rows": np.zeros(len(thresholds), int),
        "below": thresholds,
        "above": np.nextafter(thresholds, np.inf),
        "has_gaps": np.ones(tree["n_features_in_"], bool),
    }
    tree.update(prune=0.0, notes_=Record("tree_notes", statistics))


def _add_gan_fields(gan: Fields) -> None:
    gan["conv"] = None
    gan.setdefault("history_", {"epoch": []})  # per-class members stored no history


def _convert_to_mixtures(vae: Fields) -> None:
    """Convert each class's normal distribution to a mixture with one component."""
    vae.setdefault("history_", {"epoch": []})
    if not vae["members_"]:
        vae["mixtures_"] = [
            Record("mixture", {"shares": np.ones(1), "means": mean[None], "roots": root[None]})
            for mean, root in zip(vae.pop("state_means_"), vae.pop("state_roots_"))
        ]


# For each class name of format 1: its tag in format 2, and the function that converts its fields.
CONVERSIONS_BY_CLASS: dict[str, tuple[str, Callable[[Fields], None] | None]] = {
    "Trained": ("trained", _add_decision_fields),
    "Schema": ("schema", _convert_columns),
    "Features": ("features", _add_feature_steps),
    "Recipe": ("recipe", lambda recipe: recipe.update(edges=False, edge_dims=None)),
    "TableEncoder": ("table_encoder", lambda encoder: encoder.update(sparse=False)),
    "Standardizer": ("standardizer", lambda step: step.update(shared_mean=False)),
    "LDA": ("lda", None),
    "PCA": ("pca", None),
    "Binner": ("binner", _convert_bin_edges),
    "Network": ("network", _convert_layer_specs),
    "NeuralNetwork": ("neural_network", _add_network_fields),
    "NeuralRegressor": ("neural_regressor", _add_network_fields),
    "LogisticRegression": ("logistic_regression", _extract_linear_model),
    "NaiveBayes": ("naive_bayes", _convert_likelihood_columns),
    "Gaussians": ("gaussians", None),
    "Tables": ("tables", _split_log_tables),
    "Nodes": ("nodes", _convert_route_table),
    "DecisionTree": ("decision_tree", _add_node_statistics),
    "RandomForest": ("random_forest", _extract_tree_categories),
    "LSSVM": ("svm", _restore_support_vectors),
    "GAN": ("gan", _add_gan_fields),
    "VAE": ("vae", _convert_to_mixtures),
}
