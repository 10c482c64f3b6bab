"""Train and score a model: on a test set, on held-out rows, or by cross-validation."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from common.data.dataset import Dataset
from common.data.splitting.splitter import Split
from common.data.splitting.time_splits import make_backtests
from common.evaluation.folds import Study, fit_and_score, score_split
from common.evaluation.jobs import run_jobs
from common.evaluation.scores import FoldResult, aggregate_fold_metric, report_unseen_labels
from common.evaluation.search import Trial, rank_settings
from common.evaluation.trainer import Trainer
from common.inference.trained_model import TrainedModel
from common.optim.training import History

DEFAULT_STUDY = Study()


@dataclass
class Evaluation:
    trained_model: TrainedModel
    train_row_count: int  # of the scored model; `trained_model` may have been refitted on more
    split_type: str | None = None  # how the scored rows were chosen
    scored: list[FoldResult] = field(default_factory=list)  # one for each fold
    source: Dataset | None = None  # the dataset that `FoldResult.row_indices` refer to
    ranking: list[Trial] = field(default_factory=list)  # of the search, best first
    suspect_columns: list[str] | None = None

    @property
    def curves(self) -> History | None:
        """The learning curves of the last fold, if they were recorded."""
        return self.scored[-1].curves if self.scored else None

    def with_stored_scores(self) -> Self:
        """Return a copy whose model holds the folds' scores, which `load` reports later."""
        folds, task = self.scored, self.trained_model.schema.task
        if not folds:
            return self
        scores: dict[str, Any] = {
            name: aggregate_fold_metric(folds, name, task)[0] for name in task.metrics
        }
        scores |= {"split": self.split_type, "rows": sum(len(fold.truth) for fold in folds)}
        scores = {name: value for name, value in scores.items() if value is not None}
        return replace(self, trained_model=replace(self.trained_model, scores=scores))


def train_and_test(
    trainer: Trainer, train: Dataset, test: Dataset | None, study: Study = DEFAULT_STUDY
) -> Evaluation:
    """Search and fit on `train`, and score on `test` if there is one."""
    trainer, ranking = _tune_trainer(trainer.resolve_defaults(train, study.settings), train, study)
    if not test:
        trained_model = trainer.fit(train)
        return Evaluation(trained_model, trained_model.row_count, ranking=ranking)
    study = replace(study, training_metric=trainer.model.task.training_metric)
    trained_model, result = fit_and_score(trainer, train, test, study)
    report_unseen_labels([(result.truth, result.predictions)])
    return Evaluation(trained_model, trained_model.row_count, "given", [result], test, ranking)


def evaluate_holdout(
    trainer: Trainer,
    data: Dataset,
    test_size: float | None,
    study: Study = DEFAULT_STUDY,
    refit: bool = False,
) -> Evaluation:
    """Score on a `test_size` fraction of `data`, or on its last `data.horizon` steps if `test_size`
    is None. If `refit`, the returned model is then fitted to all rows."""
    trainer = trainer.resolve_defaults(data, study.settings)
    if test_size is None:
        (train_indices, test_indices), scoring_data = make_backtests(data, 1)[0], data
    else:
        train_indices, test_indices = trainer.splitter.make_holdout(data, test_size)
        scoring_data = replace(data, horizon=None)  # the scored rows determine it
    scoring_trainer = replace(trainer, will_be_saved=trainer.will_be_saved and not refit)
    evaluation = train_and_test(
        scoring_trainer, scoring_data.take(train_indices), data.take(test_indices), study
    )
    evaluation.scored[0].row_indices = test_indices
    if refit:
        trainer = replace(trainer, lag_backtest=evaluation.trained_model.lag_backtest)
        evaluation.trained_model = _apply_best_settings(trainer, evaluation.ranking).fit(data)
    return replace(evaluation, split_type=data.split_type, source=data)


def cross_validate(
    trainer: Trainer, data: Dataset, fold_count: int, study: Study = DEFAULT_STUDY
) -> Evaluation:
    """Score `fold_count` folds, each with its own search, and fit a final model to all rows."""
    trainer = trainer.resolve_defaults(data, study.settings)
    metric = trainer.model.task.training_metric
    study = replace(study, training_metric=metric, sample_fraction=1 / fold_count)
    splits = trainer.splitter.make_folds(data, fold_count)
    final_evaluation, *results = run_jobs(
        _run_job, data, [(trainer, split, study) for split in [None, *splits]]
    )
    assert isinstance(final_evaluation, Evaluation)
    fold_results = [result for result in results if isinstance(result, FoldResult)]
    report_unseen_labels([(fold.truth, fold.predictions) for fold in fold_results])
    train_row_count = min(len(splits[-1][0]), trainer.limit or data.row_count)
    return Evaluation(
        final_evaluation.trained_model,
        train_row_count,
        data.split_type,
        fold_results,
        data,
        final_evaluation.ranking,
    )


def _run_job(
    trainer: Trainer, data: Dataset, split: Split | None, study: Study
) -> Evaluation | FoldResult:
    """Score one fold or, with no `split`, fit the final model, as a job parallel to the folds."""
    if split is None:
        return train_and_test(trainer, data, None, study)
    if study.settings:
        trainer, _ = _tune_trainer(trainer, data.take(split[0]), study)
    return score_split(trainer, data, split, study)


def _tune_trainer(trainer: Trainer, train: Dataset, study: Study) -> tuple[Trainer, list[Trial]]:
    """Return `trainer` with the best of `study.settings` on `train`, and their ranking."""
    if not study.settings:
        return trainer, []
    ranking = rank_settings(trainer, trainer.limit_rows(train), study.settings)
    return _apply_best_settings(trainer, ranking), ranking


def _apply_best_settings(trainer: Trainer, ranking: list[Trial]) -> Trainer:
    return trainer.with_settings(ranking[0].params) if ranking else trainer
