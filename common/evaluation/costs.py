"""Compute the held-out cost of the selected threshold and of alternative thresholds."""

from typing import Any

import numpy as np

from common.evaluation.scores import FoldResult

FLAGGED_FRACTIONS = (0.01, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75)  # at the thresholds of the table


def summarize_costs(folds: list[FoldResult]) -> dict[str, Any]:
    """Return the report's mean costs per row, or {} if the policy of `folds` has no `costs`. c_FP
    and c_FN are the costs of a false positive and of a false negative."""
    if not (policy := folds[0].policy) or not policy.costs or policy.threshold is None:
        return {}
    pooled_result, (c_FP, c_FN) = FoldResult.concatenate(folds), policy.costs
    predictions, is_positive = pooled_result.predictions, pooled_result.truth == policy.positive
    probabilities, prevalence = (
        predictions.get_class_scores(policy.positive),
        predictions.average(is_positive),
    )

    def score_threshold(threshold: float) -> dict[str, Any]:
        is_flagged = probabilities >= threshold
        flagged_fraction, true_positive_fraction = map(
            predictions.average, (is_flagged, is_flagged & is_positive)
        )
        precision = true_positive_fraction / flagged_fraction if flagged_fraction else None
        return {
            "threshold": threshold,
            "flagged_rows": int(is_flagged.sum()),
            "flagged_fraction": flagged_fraction,
            "precision": precision,
            "recall": true_positive_fraction / prevalence if prevalence else None,
            "lift": precision / prevalence if precision is not None and prevalence else None,
            "cost": c_FP * (flagged_fraction - true_positive_fraction)
            + c_FN * (prevalence - true_positive_fraction),
        }

    quantiles = np.quantile(probabilities, 1 - np.array(FLAGGED_FRACTIONS), method="lower")
    thresholds = {policy.threshold, *(float(f"{quantile:.2g}") for quantile in quantiles)}
    return {
        "expected_cost": score_threshold(policy.threshold)["cost"],
        "cost_flagging_all": c_FP * (1 - prevalence),
        "cost_flagging_none": c_FN * prevalence,
        "threshold_table": list(map(score_threshold, sorted(thresholds, reverse=True))),
    }
