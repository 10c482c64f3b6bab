"""Migrate the contents of a model file from format 2 to format 3."""

from collections.abc import Callable
from typing import Any

import numpy as np

from common.storage.records import Fields, Record, map_records


def migrate_from_format_2(contents: Any) -> Any:
    """Return the format 2 record tree `contents` converted to format 3."""

    def upgrade_record(record: Record) -> Record:
        fields = ADDED_FIELDS_BY_TAG.get(record.tag, {}) | record.fields
        if convert_fields := CONVERTERS_BY_TAG.get(record.tag):
            convert_fields(fields)
        return Record(record.tag, fields)

    return map_records(upgrade_record, contents)


def _convert_hyperparameters(network: Fields) -> None:
    """Convert `chosen_` to a complete record, with defaults because format 1 stored no values."""
    defaults = {"hidden": (), "activation": "tanh", "batch": 200, "lr": 0.0, "l2": 0.0}
    defaults |= {"dropout": 0.0, "weight_decay": 0.0, "epochs": None}
    explicit_params = {name: network[name] for name in defaults if network.get(name) is not None}
    network["chosen_"] = Record("hyperparameters", defaults | explicit_params | network["chosen_"])
    network.update(weight_decay=None, shape_=(), curves_=network["curves_"] or {})


def _extract_weights(model: Fields) -> None:
    """Extract `weights_` from the one-layer network, whose flat array holds W and then b."""
    model["weights_"] = (
        model.pop("network_").fields["parameters"].reshape(model["n_features_in_"] + 1, -1)
    )


def _restore_column_units(gaussians: Fields) -> None:
    """Convert the means and variances from standardized to original units. A `scale_` of 0
    denotes a constant column, which is dropped."""
    center, scale = gaussians.pop("centre_"), gaussians.pop("scale_")
    varying_column_indices = gaussians["varies_"] = np.flatnonzero(scale)
    gaussians["mean_"] = (
        center[varying_column_indices]
        + gaussians["mean_"][:, varying_column_indices] / scale[varying_column_indices]
    )
    gaussians["variance_"] = (
        gaussians["variance_"][:, varying_column_indices] / scale[varying_column_indices] ** 2
    )


def _extract_pipeline(trained_model: Fields) -> None:
    pipeline = {name: trained_model.pop(name) for name in ("features", "model")} | {
        "calibrator": None
    }
    pipeline["scale"] = Record("scale", {"is_log": False, "offset": 0.0})
    decisions = {name: trained_model.pop(name) for name in ("positive", "threshold")}
    trained_model["pipeline"] = Record("pipeline", pipeline)
    unset_fields = dict.fromkeys(["class_weights", "floor", "intervals", "level"])
    trained_model["decisions"] = Record("decisions", decisions | unset_fields)
    trained_model.update(typical=None, digest=None, scores=None)


def _add_svm_fields(svm: Fields) -> None:
    svm.update(scales_=None, C_=svm["C"])


CONVERTERS_BY_TAG: dict[str, Callable[[Fields], None]] = {
    "trained": _extract_pipeline,
    "svm": _add_svm_fields,
    "svm_regressor": _add_svm_fields,
    "neural_network": _convert_hyperparameters,
    "neural_regressor": _convert_hyperparameters,
    "logistic_regression": _extract_weights,
    "linear_regression": _extract_weights,
    "gaussians": _restore_column_units,
}
# The fields that format 3 added, with the values that reproduce the behavior of format 2.
ADDED_FIELDS_BY_TAG: dict[str, Fields] = {
    "number_column": {"unit": ""},
    "date_column": {"first_year": 1969, "after": -np.inf, "before": np.inf},
    "schema": {"background": 255, "has_fine_pixels": False, "weight": None},
    "features": {"linear": False, "encoding": "standard"},
    "vocabulary": {"rule": "words"},
    "table_encoder": {"encoding": "standard", "contrasts_": np.empty((0, 0)), "pieces_": None},
    "gan": {"mixtures_": []},
    "vae": {"beta": 1.0, "mixtures_": []},  # a per-class model stored mixtures only in its members
    "random_forest": {"min_samples_split": 2},
    "forest_regressor": {"min_samples_split": 2},
}
