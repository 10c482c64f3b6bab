"""The three kinds of run: train one model, compare the models, or use a saved model.

The command line and `fit` both call these. Nothing here writes a file or prints a report.
"""

import math
from dataclasses import replace

from common.config import DEFAULT_TEST_SIZE, KEYWORD_NAMES, RunConfig, make_unknown_name_error
from common.console import emit_notice
from common.data.dataset import Dataset
from common.data.sources import read_training
from common.data.splitting.splitter import FOLD_COUNT, Splitter
from common.data.splitting.time_splits import choose_backtest_count
from common.errors import InputError
from common.evaluation.comparison import BLEND, Comparison, LeaderboardEntry
from common.evaluation.folds import Study, score_trained_model
from common.evaluation.importances import MAX_EXPLAINED_COLUMNS, compute_permutation_importances
from common.evaluation.leakage import find_suspect_columns
from common.evaluation.overlap import compute_digest, count_training_rows, find_repeated_rows
from common.evaluation.partial_dependence import compute_partial_dependence
from common.evaluation.racing import select_folds
from common.evaluation.scores import report_unseen_labels
from common.evaluation.trainer import Trainer
from common.evaluation.validation import (
    Evaluation,
    cross_validate,
    evaluate_holdout,
    train_and_test,
)
from common.features.pipeline import Recipe
from common.inference.trained_model import TrainedModel
from common.models.estimator import Predictor
from common.registry import PREDICTORS
from common.reports.comparison import build_comparison_report
from common.reports.contents import Report, build_report, describe_importances
from common.reports.forecast import describe_series
from common.reports.saved_model import describe_saved_model
from common.run_inputs import read_inference_inputs, read_training_inputs
from common.run_result import RunResult
from common.run_trainers import make_trainer, resolve_trainer
from common.storage.model_file import load_model
from common.timing import PhaseTimer
from common.trees.rules import format_rules


def run_training(
    script: str, model_class: type[Predictor], image_recipe: Recipe, config: RunConfig
) -> RunResult:
    """Read the data, then train and score one model."""
    _reject_fields(config, ["models"], "applies only to compare.py")
    _reject_fields(config, [] if config.search else ["metric"], "requires `search`")
    _reject_fields(config, [] if model_class.has_rules else ["show"], "needs a decision tree")
    trainer, settings = make_trainer(model_class, image_recipe, config)
    with trainer.timer.measure("load"):
        data, new_data, test_data = read_training_inputs(config)
    trainer = resolve_trainer(trainer, settings, data, new_data)
    study = replace(_make_study(config, trainer.model, data), settings=settings)

    evaluation = _evaluate_model(
        trainer, data, test_data or data.test, study, config
    ).with_stored_scores()
    evaluation.suspect_columns = find_suspect_columns(data)
    _report_drift_and_overlap(
        evaluation.trained_model, trainer.limit_rows(data), new_data, test_data
    )
    result = _make_result(script, evaluation, new_data, trainer.timer, config)
    result.report |= {
        key: value for key, value in describe_series(data).items() if key not in result.report
    }
    return replace(result, settings=settings, training_data=data)


def run_comparison(config: RunConfig) -> RunResult:
    """Rank the models and their blend on the same folds, and refit the selected one if needed."""
    _reject_fields(config, ["test"], "applies to a single model: `save` the best, then `load` it")
    _reject_fields(
        config, ["test_size", "search", "show"], "applies to a single model, not a comparison"
    )
    if not (config.metric or config.regression):
        config = replace(config, metric="log_loss")
    trainers, excluded_entries = _make_candidate_trainers(config)
    data, new_data, _ = read_training_inputs(config)
    trainers = {
        script: resolve_trainer(trainer, [], data, new_data) for script, trainer in trainers.items()
    }
    _check_explained_columns(config, data)
    fold_count = max(2, choose_backtest_count(data, math.inf)) if data.horizon else FOLD_COUNT
    splits = Splitter(config.seed).make_folds(data, config.cv or fold_count)
    uses_racing = not (config.cv or config.scored or data.horizon)
    splits = select_folds(splits) if uses_racing else splits

    comparison = Comparison(trainers, data, splits, bool(config.scored), uses_racing)
    comparison.run()
    comparison.entries += excluded_entries
    if reason := comparison.entries[0].reason:
        if comparison.is_interrupted:
            raise KeyboardInterrupt
        raise InputError(f"no model supports this data: {reason}")
    script = "compare" if comparison.choice == BLEND else comparison.choice
    fold_results = comparison.results[comparison.choice]
    result = RunResult(
        script, build_comparison_report(comparison), None, fold_results, data, new_data, data
    )
    if comparison.is_interrupted:
        return replace(result, is_interrupted=True)
    try:
        if config.scored and config.reasons:
            result.scored = comparison.add_reasons(config.reasons)
        if config.explain:
            result.report |= _explain_comparison(comparison, config.seed)
        if config.will_be_saved or new_data:
            trained_model = comparison.refit()
            result.evaluation = Evaluation(
                trained_model, trained_model.row_count, data.split_type, fold_results, data
            ).with_stored_scores()
            _report_drift_and_overlap(
                trained_model, comparison.get_training_data(None), new_data, None
            )
    except KeyboardInterrupt:  # the ranking is complete, so it is still reported
        result.is_interrupted = True
    return result


def run_saved_model(script: str, config: RunConfig) -> RunResult:
    """Load the model of `script`, and score it on `test` or describe it."""
    assert config.load
    timer = PhaseTimer()
    with timer.measure("load"):
        trained_model = load_model(config.load, script, TrainedModel)
        if config.threshold is not None or config.costs:
            threshold = None if config.threshold is None else float(config.threshold)
            trained_model = trained_model.with_threshold(threshold, config.costs, config.positive)
        if config.interval:
            trained_model = trained_model.with_interval(config.interval)
        if config.reasons:
            trained_model.check_reasons()
        new_data, test_data = read_inference_inputs(config, trained_model.schema)
    _report_drift_and_overlap(trained_model, None, new_data, test_data)

    draws_model = config.plot and (
        trained_model.has_rules or trained_model.preprocessor.recipe.patches
    )
    has_requested_output = test_data or new_data or config.show or draws_model
    if not has_requested_output and trained_model.schema.is_mnist:
        scored_data = read_training(None).test
    else:
        scored_data = test_data
    evaluation = Evaluation(trained_model, trained_model.row_count)
    if scored_data:
        study = _make_study(config, trained_model.model, scored_data)
        fold = score_trained_model(trained_model, None, scored_data, study, timer, config.reasons)
        report_unseen_labels([(fold.truth, fold.predictions)])
        evaluation = Evaluation(
            trained_model, trained_model.row_count, "given", [fold], scored_data
        )
    else:
        can_draw = draws_model or (
            new_data and (trained_model.schema.image_shape or trained_model.lags)
        )
        names = ["explain", "scored"] + ["plot"] * (not can_draw)
        _reject_fields(config, names, "needs rows to score: add `test`")
        if not has_requested_output:
            _reject_fields(config, ["interval"], "requires input rows: add `test` or `predict`")
            names = [] if config.save else ["threshold", "costs"]
            _reject_fields(config, names, "has no effect: add `save`, `test` or `predict`")

    result = _make_result(script, evaluation, new_data, timer, config)
    if not (has_requested_output or config.plot):
        result.report |= describe_saved_model(trained_model)
    return result


def _reject_fields(config: RunConfig, names: list[str], reason: str) -> None:
    """Raise InputError if any of the named fields is set: no option is silently ignored."""
    for name in names:
        if (value := getattr(config, name)) is not None and value is not False:
            raise InputError(f"`{name}` {reason}")


def _make_candidate_trainers(
    config: RunConfig,
) -> tuple[dict[str, Trainer], list[LeaderboardEntry]]:
    """Return a trainer for each model that accepts `config`, and entries for those that do not."""
    requested_names = config.models.split(",") if config.models is not None else PREDICTORS
    names = {name.strip().removesuffix(".py").replace("-", "_") for name in requested_names}
    if unknown_names := names - PREDICTORS.keys():
        raise InputError(f"`models`: {min(unknown_names)!r} is not one of {', '.join(PREDICTORS)}")
    if unknown_names := config.model_params.keys() - {"seed", "class_weight"}:
        known_names = {*KEYWORD_NAMES, "class_weight"}
        raise make_unknown_name_error("a comparison", min(unknown_names), known_names)
    trainers, excluded_entries = {}, []
    for entry in (entry for entry in PREDICTORS.values() if entry.name in names):
        try:
            model_class = entry.require_model_class(config.regression)
            trainers[entry.name], _ = make_trainer(model_class, entry.recipe, config)
        except InputError as error:
            excluded_entries.append(LeaderboardEntry(entry.name, reason=str(error)))
    if not trainers:
        raise InputError(f"{excluded_entries[0].model} cannot run: {excluded_entries[0].reason}")
    return trainers, excluded_entries


def _check_explained_columns(config: RunConfig, data: Dataset) -> None:
    if config.explain and (column_count := len(data.schema.columns)) > MAX_EXPLAINED_COLUMNS:
        raise InputError(
            f"`explain` takes at most {MAX_EXPLAINED_COLUMNS:,} columns, not {column_count:,}"
        )


def _explain_comparison(comparison: Comparison, seed: int) -> Report:
    """Explain the selected model, as refitted to the last fold's training rows."""
    data, fold_index = comparison.data, len(comparison.splits) - 1
    trained_model, test = comparison.refit(fold_index), data.take(comparison.splits[fold_index][1])
    score_drops = compute_permutation_importances(trained_model, test, 1, seed)
    report = describe_importances(data.schema, score_drops)
    return report | _describe_dependence(trained_model, data, report, seed)


def _describe_dependence(
    trained_model: TrainedModel, data: Dataset, report: Report, seed: int
) -> Report:
    """Return the partial dependence of the most important columns in `report`."""
    curves = compute_partial_dependence(trained_model, data, report.get("importances", {}), seed)
    return {"partial_dependence": curves} if curves else {}


def _make_study(config: RunConfig, model: Predictor, data: Dataset) -> Study:
    """Return the Study for `config`. Tree models on tables always get permutation importances,
    because impurity importances favor noise columns."""
    _check_explained_columns(config, data)
    can_explain = len(data.schema.columns) <= MAX_EXPLAINED_COLUMNS
    is_default = model.has_importances and data.schema.has_named_features and can_explain
    return Study(
        explain=config.explain or is_default,
        will_be_plotted=bool(config.plot),
        keeps_class_scores=bool(config.scored),
    )


def _evaluate_model(
    trainer: Trainer, data: Dataset, test: Dataset | None, study: Study, config: RunConfig
) -> Evaluation:
    if config.cv:
        return cross_validate(trainer, data, config.cv, study)
    if data.test and config.test_size is not None:
        raise InputError("`test_size` cannot apply: `data` already includes a test set")
    if not test and config.test_size != 0:
        refit = config.will_be_saved or bool(config.predict or config.horizon)
        if config.test_size or not data.horizon:
            test_size = config.test_size or DEFAULT_TEST_SIZE
            return evaluate_holdout(trainer, data, test_size, study, refit)
        if (backtest_count := choose_backtest_count(data)) > 1:
            return cross_validate(trainer, data, backtest_count, study)
        return evaluate_holdout(trainer, data, None, study, refit)
    evaluation = train_and_test(trainer, data, test, study)
    if test:
        evaluation.scored[0].is_training_row = find_repeated_rows(trainer.limit_rows(data), test)
    return evaluation


def _make_result(
    script: str,
    evaluation: Evaluation,
    new_data: Dataset | None,
    timer: PhaseTimer,
    config: RunConfig,
) -> RunResult:
    report = build_report(script, evaluation, timer) | {"loaded": bool(config.load)}
    if config.explain and evaluation.source:
        with timer.measure("explain"):
            report |= _describe_dependence(
                evaluation.trained_model, evaluation.source, report, config.seed
            )
    if config.show:
        report["rules"] = format_rules(evaluation.trained_model.list_branches())
    return RunResult(
        script, report, evaluation, evaluation.scored, evaluation.source, new_data, timer=timer
    )


def _report_drift_and_overlap(
    trained_model: TrainedModel,
    train: Dataset | None,
    new_data: Dataset | None,
    test: Dataset | None,
) -> None:
    """Emit notices for drift in `new_data` and `test`, and for training rows in `new_data`.
    `train` is None for a loaded model, whose digest detects only the complete training set."""
    for data in filter(None, [test, new_data]):
        trained_model.report_drift(data)
    if not (new_data and new_data.row_count):
        return
    if train:
        overlap_count = count_training_rows(train, new_data)
    else:
        is_training_set = (
            new_data.row_count == trained_model.row_count
            and compute_digest(new_data) == trained_model.digest
        )
        overlap_count = new_data.row_count * is_training_set
    if overlap_count:
        emit_notice(
            f"{overlap_count:,} of the {new_data.row_count:,} rows to predict were trained on, "
            "so their predictions are in-sample and optimistically biased: "
            "train with `cv=5` and `scored` for out-of-fold predictions"
        )
