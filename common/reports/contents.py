"""The report as a dictionary, which is printed as JSON or formatted by text.py."""

from collections import defaultdict
from typing import Any

import numpy as np

from common.data.schema import Schema
from common.data.splitting.duplicates import count_duplicate_rows
from common.evaluation.costs import summarize_costs
from common.evaluation.importances import rank_importances
from common.evaluation.scores import average_importances, find_baseline_losses, summarize
from common.evaluation.validation import Evaluation
from common.inference.decisions import DecisionPolicy
from common.inference.ensembles import WeightedEnsemble
from common.inference.trained_model import TrainedModel
from common.registry import get_script_name
from common.reports.forecast import describe_lags
from common.timing import PhaseTimer

Report = dict[str, Any]

MAX_COEFFICIENTS = 100


def build_report(script: str, evaluation: Evaluation, timer: PhaseTimer) -> Report:
    trained_model, fold_results = evaluation.trained_model, evaluation.scored
    model, preprocessor = trained_model.model, trained_model.preprocessor
    params, omitted_params = (
        model.get_params() | model.chosen_params(),
        [*model.get_inactive_params(), "counts"],
    )
    steps = {
        name: value for name, value in vars(preprocessor.recipe).items() if name != "edge_dims"
    }
    report: Report = {
        "model": script,
        "params": {name: value for name, value in params.items() if name not in omitted_params},
        "data": {
            "train_rows": evaluation.train_row_count,
            "test_rows": sum(len(fold.truth) for fold in fold_results),
            "final_rows": trained_model.row_count,
            "features": model.n_features_in_,
            "classes": len(model.class_labels) or None,
        },
        "preprocessing": steps | {"standardize": not model.takes_raw_columns},
        **collect_findings(trained_model),
        "calibrated": any(pipeline.is_calibrated for pipeline in trained_model.pipelines),
        "seconds": timer,
    }
    if isinstance(blend := trained_model.pipeline, WeightedEnsemble):
        names = [get_script_name(member.primary_estimator) for member in blend.pipelines]
        report |= {"model": "blend", "params": {}, "weights": dict(zip(names, blend.weights))}
    elif (member_count := len(trained_model.primary_pipeline.estimators)) > 1:
        report["members"] = member_count
    report |= describe_threshold(trained_model.policy)
    if fold_results:
        report |= {"split": evaluation.split_type} | summarize(fold_results, model.task)
        report |= summarize_costs(fold_results)
        report["loses_to_baseline"] = find_baseline_losses(
            report, trained_model.policy.shifts_boundary
        )
        if evaluation.source and evaluation.split_type != "given":
            report["duplicate_rows"] = count_duplicate_rows(evaluation.source)
            report["split_by"] = evaluation.source.split_by
            report["split_reason"] = evaluation.source.split_reason
        else:
            report["split_reason"] = "a separate test set was given"
        report |= describe_importances(trained_model.schema, average_importances(fold_results))
    report |= describe_lags(trained_model)
    if evaluation.suspect_columns is not None:
        report["suspect_columns"] = evaluation.suspect_columns
    if trained_model.primary_pipeline.target_transform.is_log:
        report["log_target"] = True
    if trained_model.policy.interval_level:
        report["interval"] = trained_model.policy.interval_level
    if evaluation.ranking:
        report["search"] = [vars(trial) for trial in evaluation.ranking]
    return report


def describe_threshold(policy: DecisionPolicy) -> Report:
    if policy.positive is None:
        return {}
    report: Report = {"positive": policy.positive, "threshold": policy.threshold}
    return report | ({"costs": list(policy.costs)} if policy.costs else {})


def describe_importances(schema: Schema, score_drops: np.ndarray | None) -> Report:
    if score_drops is None:
        return {}
    importances, metric = rank_importances(schema.names, score_drops, schema.task.importance_metric)
    return {"importances": importances, "importance_metric": metric}


def collect_findings(trained_model: TrainedModel) -> Report:
    findings, report = trained_model.findings(), dict[str, Any]()
    if findings.out_of_bag is not None:
        report[f"oob_{trained_model.model.task.training_metric}"] = findings.out_of_bag
    if findings.importances is not None:
        importance_by_name: dict[str, float] = defaultdict(
            float
        )  # a series key is two features of one name
        for column, importance in zip(trained_model.columns, findings.importances.tolist()):
            importance_by_name[column.name] += importance
        report["importances"] = dict(sorted(importance_by_name.items(), key=lambda item: -item[1]))
        report["importance_metric"] = "impurity"
    if findings.solver:
        report["solver"] = {"name": findings.solver, "converged": findings.converged}
    if findings.coefficients is not None:
        report["coefficients"] = list_largest_coefficients(trained_model, findings.coefficients)
    optional_entries = {"gradient_errors": findings.gradient_errors, "history": findings.history}
    return (
        report
        | {name: value for name, value in optional_entries.items() if value}
        | findings.others
    )


def list_largest_coefficients(
    trained_model: TrainedModel, coefficients: np.ndarray
) -> list[Report]:
    """Return the largest `coefficients` by magnitude. With two classes they refer to the positive
    class, and have odds ratios."""
    classes, columns, entries = trained_model.model.class_labels.tolist(), trained_model.columns, []
    for index in np.argsort(-np.abs(coefficients), axis=None, kind="stable")[:MAX_COEFFICIENTS]:
        class_index, column_index = divmod(int(index), len(columns))
        entry: Report = {
            "feature": columns[column_index].name,
            "coefficient": float(coefficients[class_index, column_index]),
        }
        if len(classes) == 2:
            entry["class"] = (
                classes[1]
                if trained_model.policy.positive is None
                else trained_model.policy.positive
            )
            entry["coefficient"] *= 1 if entry["class"] == classes[1] else -1
            entry["odds_ratio"] = float(np.exp(min(entry["coefficient"], 700)))
        elif classes:
            entry["class"] = classes[class_index]
        entries.append(entry)
    return entries
