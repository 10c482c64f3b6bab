"""Build one model's Trainer and its search candidates from a RunConfig."""

from collections.abc import Mapping
from dataclasses import replace

from common.config import KEYWORD_NAMES, RunConfig, convert_value, make_unknown_name_error
from common.data.dataset import Dataset
from common.data.series.future import require_series_index
from common.data.splitting.splitter import Splitter
from common.errors import InputError
from common.evaluation.search import expand_grid, get_search_hints, parse_search_grid
from common.evaluation.trainer import Settings, Trainer
from common.features.pipeline import Recipe
from common.inference.trained_model import check_named_features
from common.models.estimator import Classifier, Predictor
from common.models.params import get_annotations

DERIVED_PARAMS = ("counts", "image_shape")  # set by the preprocessor from the data


def make_trainer(
    model_class: type[Predictor], image_recipe: Recipe, config: RunConfig
) -> tuple[Trainer, list[Settings]]:
    """Return the trainer and the search candidates, validated before any data is read."""
    hints, param_names = get_annotations(model_class), model_class().get_params().keys()
    params = {}
    for name, value in config.model_params.items():
        if name in param_names and name not in DERIVED_PARAMS:
            params[name] = convert_value(name, hints[name], value)
        elif name != "seed":
            raise make_unknown_name_error(
                model_class.__name__, name, {*KEYWORD_NAMES, *param_names}
            )
    model = model_class(**params)
    trainer = Trainer(
        model,
        image_recipe,
        Splitter(config.seed),
        recipe_params=dict(config.recipe_params),
        limit=config.limit,
        metric=config.metric,
        positive=config.positive,
        threshold=config.threshold,
        costs=config.costs,
        calibration=config.calibration is not False,
        log_target=config.log_target,
        interval=config.interval,
        reason_count=config.reasons,
        # A forecast plot draws intervals, which `will_be_saved` causes to be fitted.
        will_be_saved=config.will_be_saved or bool(config.plot and config.horizon),
        lags=config.lags,
    )
    settings = _make_search_settings(config, model)
    _check_params_have_effect(trainer, {*params, *config.recipe_params}, settings)
    has_probabilities = not isinstance(model, Classifier) or model.gives_probabilities
    is_calibrated = trainer.calibration and model.needs_calibration
    if not (has_probabilities or is_calibrated or config.threshold in (None, "auto")):
        raise InputError(
            f"{model_class.__name__} outputs uncalibrated scores, "
            f"so `threshold` can only be auto, not {config.threshold}"
        )
    return trainer, settings


def resolve_trainer(
    trainer: Trainer, settings: list[Settings], data: Dataset, new_data: Dataset | None
) -> Trainer:
    """Return `trainer` with its defaults for `data`, after the checks that depend on the data."""
    trainer = trainer.resolve_defaults(data, settings)
    candidates = [trainer.with_settings(candidate) for candidate in settings] or [trainer]
    if "dims" in candidates[0].recipe_params and all(
        candidate.get_recipe(data.schema).reduce == "none" for candidate in candidates
    ):
        raise InputError("`dims` needs `reduce='lda'` or `reduce='pca'`")
    if trainer.lags:
        require_series_index(data.schema, "lags")
    elif new_data and new_data.row_count and not data.horizon:  # no row continues a series
        trainer = replace(trainer, lags=False)
    if trainer.reason_count:
        check_named_features(data.schema)
    trainer.fit_target_transform(data)  # rejects negative targets, also among the scored rows
    return trainer


def _make_search_settings(config: RunConfig, model: Predictor) -> list[Settings]:
    search = config.search or ()
    if not isinstance(search, Mapping):
        return parse_search_grid([search] if isinstance(search, str) else search, model)
    hints, grid = get_search_hints(model), {}
    for name, values in search.items():
        if name not in hints or not isinstance(values, list | tuple) or not values:
            raise InputError(
                f"`search` {name!r}: expected a list of values for one of {', '.join(hints)}"
            )
        grid[name] = [convert_value(name, hints[name], value) for value in values]
    return expand_grid(grid)


def _check_params_have_effect(
    trainer: Trainer, explicit_names: set[str], settings: list[Settings]
) -> None:
    """Reject a parameter that is given or searched, but that no candidate would use."""
    searched_params = settings[0] if settings else {}
    for name in explicit_names & searched_params.keys():
        raise InputError(f"`{name}` is set both directly and by `search`: remove one")
    models = [trainer.with_settings(candidate).model for candidate in settings or [{}]]
    inactive_params = [model.get_inactive_params() for model in models]
    for name, requirement in inactive_params[0].items():
        if all(name in names for names in inactive_params):
            if name in explicit_names:
                raise InputError(f"`{name}` needs {requirement}")
            if name in searched_params:
                raise InputError(f"`search` {name} needs {requirement}")
