"""The parts of a report, as a dictionary and as text, that describe a forecast of series."""

from collections.abc import Iterator
from typing import Any

from common.data.dataset import Dataset
from common.data.tables.cells import format_names
from common.evaluation.scores import FoldResult
from common.inference.trained_model import TrainedModel


def describe_series(data: Dataset) -> dict[str, Any]:
    """Return the report's entries for the series of the training `data`, if it has any."""
    if not (series_index := data.schema.series_index):
        return {}
    return {"series": series_index.series_count, "horizon": data.horizon, "left_out": data.left_out}


def describe_lags(trained_model: TrainedModel) -> dict[str, Any]:
    if not (series_index := trained_model.schema.series_index):
        return {}
    backtest = trained_model.lag_backtest
    report = {
        "series": series_index.series_count,
        "lags": trained_model.lags is not None,
        "lag_backtest": vars(backtest) if backtest else None,
    }
    if lags := trained_model.lags:
        report |= {"horizon": lags.horizon, "season_length": lags.history.season_length}
    return report


def count_folds_with_lags(folds: list[FoldResult]) -> int:
    return sum(fold.predictions.error_scales is not None for fold in folds)


def iter_series_lines(report: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if "series" not in report:
        return
    phrases = [f"{report['series']:,}"]
    if report.get("season_length", 1) > 1:
        phrases.append(f"a season of {report['season_length']:,} steps")
    if horizon := report.get("horizon"):
        phrases.append(f"a horizon of {horizon:,}")
    if report.get("scored_horizon", horizon) != horizon:
        phrases.append(f"scored up to {report['scored_horizon']:,} steps ahead")
    yield "series", "; ".join(phrases)
    if names := report.get("left_out"):
        yield "left out", f"{format_names(names, 30)}, whose future values are unknown"
    if "lags" in report:
        text = "used" if report["lags"] else "not used"
        if backtest := report["lag_backtest"]:
            text += (
                f" (MASE {backtest['with_lags']:.3f} with them and {backtest['without_lags']:.3f} "
                "without, in a backtest on the training rows)"
            )
        yield "lag features", text
    elif "folds_with_lags" in report:
        yield "lag features", f"used in {report['folds_with_lags']} of the folds, by a backtest"


def describe_naive_forecast(report: dict[str, Any]) -> str:
    season_length = report["naive_cycle"]
    text = "the last value" if season_length == 1 else f"the last {season_length} steps"
    if fold_count := report.get("naive_short_folds"):
        text += f", or fewer in the {fold_count} fold(s) with a shorter history"
    return text
