"""scikit-learn's `set_output` and `get_feature_names_out`, on PCA and LDA."""

import pandas as pd
import pytest
import sklearn
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from common import fit
from common.features.projections import LDA, PCA

CHECK_NAMES = [
    "check_set_output_transform",
    "check_set_output_transform_pandas",
    "check_global_output_transform_pandas",
    "check_set_output_transform_polars",
    "check_get_feature_names_out_error",
    "check_transformer_get_feature_names_out",
    "check_transformer_get_feature_names_out_pandas",
]


@pytest.mark.parametrize("projection_class", [PCA, LDA])
@pytest.mark.parametrize("check_name", CHECK_NAMES)
def test_scikit_learn_check_passes(projection_class, check_name):
    getattr(estimator_checks, check_name)(projection_class.__name__, projection_class())


def test_cloned_pipeline_outputs_a_named_frame(rng):
    X = pd.DataFrame(rng.normal(size=(20, 3)), rng.permutation(20), list("abc"))
    pipeline = make_pipeline(StandardScaler(), PCA(dims=2)).set_output(transform="pandas")
    Z = sklearn.clone(pipeline).fit_transform(X)
    assert list(Z) == ["pca1", "pca2"] and Z.index.equals(X.index)


def test_global_output_setting_does_not_affect_fit(rng):
    X = rng.normal(size=(60, 3))
    expected = fit("svm", X, X[:, 0] > 0, reduce="pca").predict_proba(X)
    with sklearn.config_context(transform_output="polars"):
        assert (fit("svm", X, X[:, 0] > 0, reduce="pca").predict_proba(X) == expected).all()
