"""The registry of the scripts and their model classes."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

from common.errors import InputError


@dataclass(frozen=True)
class ScriptEntry:
    name: str
    classifier: str
    regressor: str | None

    def get_model_class(self, is_regression: bool) -> Any:
        """Return the script's class for the task, or None if it has none."""
        class_name = self.regressor if is_regression else self.classifier
        return class_name and getattr(import_module(self.name), class_name)

    def require_model_class(self, is_regression: bool) -> Any:
        if not (model_class := self.get_model_class(is_regression)):
            raise InputError(f"`regression` is unsupported: {self.name} predicts only classes")
        return model_class

    @property
    def recipe(self) -> Any:
        """The script's default `Recipe` for images."""
        return import_module(self.name).RECIPE


PREDICTORS = {  # in ascending order of training time
    script.name: script
    for script in [
        ScriptEntry("naive_bayes", "NaiveBayes", None),
        ScriptEntry("logistic_regression", "LogisticRegression", "LinearRegression"),
        ScriptEntry("decision_tree", "DecisionTree", "TreeRegressor"),
        ScriptEntry("random_forest", "RandomForest", "ForestRegressor"),
        ScriptEntry("svm", "LSSVM", "LSSVMRegressor"),
        ScriptEntry("neural_network", "NeuralNetwork", "NeuralRegressor"),
    ]
}
GENERATORS = ("gan", "vae")


def import_classes(script: str) -> None:
    """Import the classes that a model file of `script` may hold, if it is a registered script."""
    if script in (*PREDICTORS, *GENERATORS):
        import_module(script)
    for member_script in PREDICTORS if script == "compare" else ():
        import_module(member_script)


def get_script_name(model: Any) -> str:
    """Return the name of the script that defines `model`, or its class name if there is none."""
    class_name = type(model).__name__
    for entry in PREDICTORS.values():
        if class_name in (entry.classifier, entry.regressor):
            return entry.name
    return class_name
