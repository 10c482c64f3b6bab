"""Migrate the contents of a model file from format 3 to format 4."""

from collections.abc import Callable
from typing import Any

import numpy as np

from common.storage.records import Fields, Record, map_records


def migrate_from_format_3(contents: Any) -> Any:
    """Return the format 3 record tree `contents` converted to format 4."""

    def upgrade_record(record: Record) -> Record:
        fields = ADDED_FIELDS_BY_TAG.get(record.tag, {}) | record.fields
        new_names = RENAMED_FIELDS_BY_TAG.get(record.tag, {})
        fields = {new_names.get(name, name): value for name, value in fields.items()}
        convert_record = CONVERTERS_BY_TAG.get(record.tag)
        return convert_record(fields) if convert_record else Record(record.tag, fields)

    return map_records(upgrade_record, contents)


def _convert_intervals(fields: Fields) -> Record:
    """Convert symmetric intervals, with one width for all rows, to lower and upper offsets."""
    errors = fields.pop("errors")
    fields.update(offsets=np.column_stack([-errors, errors]), error_scale=None)
    return Record("intervals", fields)


def _convert_blend(fields: Fields) -> Record:
    """Return a weighted ensemble if the members are pipelines, and else a bagged estimator."""
    members = fields["members"]
    if members[0].tag == "pipeline":
        return Record("weighted_ensemble", {"pipelines": members, "weights": fields["weights"]})
    return Record("bagged_estimator", {"estimators": members})


def _convert_preprocessor(fields: Fields) -> Record:
    """Return the table, image or sparse preprocessor that replaces format 3's single class."""
    traits = {
        "takes_raw_columns": fields.pop("raw"),
        "takes_sparse": fields.pop("sparse"),
        "takes_pixels": fields.pop("pixels"),
        "takes_target_statistics": False,
        "is_linear": fields.pop("linear"),
        "encoding": fields.pop("encoding"),
    }
    fields["traits"] = Record("model_traits", traits)
    date_encoders, sparse_steps = fields.pop("dates_"), fields.pop("sparse_steps_")
    schema, recipe = fields["schema"].fields, fields["recipe"].fields
    is_image = schema["image_shape"] or recipe["edges"] or traits["takes_pixels"]
    if is_image and not fields["vocabularies_"]:  # a text-only table ignored the image options
        return Record("image_preprocessor", fields)
    if schema["is_sparse"] and not recipe["deskew"]:
        return Record("sparse_preprocessor", fields | {"steps_": sparse_steps})
    fields.update(date_encoders_=date_encoders, text_steps_=sparse_steps)
    return Record("table_preprocessor", fields)


CONVERTERS_BY_TAG: dict[str, Callable[[Fields], Record]] = {
    "intervals": _convert_intervals,
    "blend": _convert_blend,
    "features": _convert_preprocessor,
}


# The fields that format 4 added, with the values that reproduce the behavior of format 3.
ADDED_FIELDS_BY_TAG: dict[str, Fields] = {
    "schema": {"label_type": None, "target_unit": "", "series_index": None},
    "date_column": {"period_format": None},
    "trained": {"lag_backtest": None},
    "decisions": {"costs": None},
    "recipe": {"patches": 0},
    "random_forest": {"min_samples_split_": None},
    "forest_regressor": {"min_samples_split_": None},
    "svm": {"max_centers": None},
    "svm_regressor": {"max_centers": None},
    "number_column": {"categories": None},
    "scale": {"limits": (-np.inf, np.inf)},
}

# For each tag, the new name of each field that format 4 renamed.
RENAMED_FIELDS_BY_TAG: dict[str, dict[str, str]] = {
    "date_column": {"after": "lower_bound", "before": "upper_bound"},
    "schema": {
        "missing": "na_values",
        "white": "white_level",
        "has_fine_pixels": "has_high_bit_depth",
    },
    "binner": {"marks_": "bin_edges_"},
    "date_parts": {"parts_": "fields_"},
    "edges": {"black_": "black_level_"},
    "most_useful": {"count": "k"},
    "table_encoder": {"gappy_": "missing_columns_", "pieces_": "piecewise_"},
    "vocabulary": {
        "rule": "analyzer",
        "words_": "terms_",
        "typical_words_": "mean_term_count_",
        "rarity_": "idf_",
    },
    "mixture": {"shares": "weights", "roots": "covariance_roots"},
    "decisions": {"floor": "min_prediction", "level": "interval_level"},
    "profile": {"blank": "missing_fraction"},
    "pipeline": {"features": "preprocessor", "scale": "target_transform"},
    "intervals": {"scale": "target_transform"},
    "typical": {"shares": "probabilities"},
    "trained": {"decisions": "policy", "rows": "row_count", "typical": "background"},
    "tree_notes": {
        "rows": "row_counts",
        "below": "lower_values",
        "above": "upper_values",
        "has_gaps": "has_missing",
    },
    "decision_tree": {"notes_": "node_statistics_"},
    "tree_regressor": {"notes_": "node_statistics_"},
    "gan": {"white_": "white_level_"},
    "logistic_regression": {"centre_": "center_"},
    "linear_regression": {"target_spread_": "target_std_", "centre_": "center_"},
    "naive_bayes": {"parts_": "likelihoods_"},
    "gaussians": {"varies_": "varying_columns_"},
    "counts": {"log_chances_": "log_probabilities_"},
    "neural_regressor": {"target_spread_": "target_std_"},
    "svm_regressor": {"target_spread_": "target_std_"},
    "vae": {"white_": "white_level_"},
}
