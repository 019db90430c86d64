"""Feature names, data frames and metadata routing, as scikit-learn's pipelines use them."""

import pickle

import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.datasets import make_moons
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from surfrecon import learn

X, y = make_moons(60, noise=0.15, random_state=0)
WEIGHTS = np.linspace(0.1, 3, 60)
MACHINES = [getattr(learn, name) for name in learn.__all__]


@pytest.mark.parametrize("machine", MACHINES)
def test_the_names_of_columns_are_kept_and_checked(machine):
    estimator_checks.check_dataframe_column_names_consistency(machine.__name__, machine())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("machine", [m for m in MACHINES if hasattr(m, "transform")])
@pytest.mark.parametrize(
    "check",
    [
        "get_feature_names_out_error",
        "transformer_get_feature_names_out",
        "transformer_get_feature_names_out_pandas",
        "set_output_transform",
        "set_output_transform_pandas",
        "global_output_transform_pandas",
        "set_output_transform_polars",
        "global_set_output_transform_polars",
    ],
)
def test_transformers_name_their_features(machine, check):
    getattr(estimator_checks, f"check_{check}")(machine.__name__, machine())


def test_a_pipeline_hands_on_data_frames():
    pipeline = make_pipeline(learn.KernelPCA(n_components=2), learn.SVC())
    fitted = clone(pipeline.set_output(transform="pandas")).fit(X, y)
    assert fitted[-1].feature_names_in_.tolist() == ["kernelpca0", "kernelpca1"]


def test_metadata_goes_to_the_steps_that_ask_for_it():
    with pytest.raises(RuntimeError, match="enable_metadata_routing"):
        learn.SVC().set_fit_request(sample_weight=True)
    with sklearn.config_context(enable_metadata_routing=True):
        with pytest.raises(UnsetMetadataPassedError):
            make_pipeline(learn.SVC()).fit(X, y, sample_weight=WEIGHTS)
        with pytest.raises(TypeError, match="Unexpected args"):
            learn.SVC().set_fit_request(groups=True)
        svc = learn.SVC().set_fit_request(sample_weight="say").set_score_request(sample_weight=True)
        pipeline = pickle.loads(pickle.dumps(make_pipeline(learn.KernelPCA(n_components=3), svc)))
        search = GridSearchCV(pipeline, {"svc__C": [1.0]}, cv=2, error_score="raise")
        fitted = search.fit(X, y, say=WEIGHTS, sample_weight=WEIGHTS).best_estimator_
        direct = learn.SVC().fit(fitted[0].fit_transform(X), y, WEIGHTS)
        np.testing.assert_allclose(fitted[-1].dual_coef_, direct.dual_coef_, atol=1e-6)
        process = make_pipeline(learn.GaussianProcess().set_predict_request(return_std=True))
        assert len(process.fit(X, y).predict(X, return_std=True)) == 2
