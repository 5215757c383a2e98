"""Everything that spreads work gives the same result under joblib's multiprocessing backend."""

import joblib
import numpy as np
import pytest
from sweep_samples import blobs

import cvxclass as cc

TWO, THREE = blobs(30), blobs(60, classes=3)
WORK = {
    "folds": lambda: cc.SVCCV([0.1, 10], [0.1], cv=3).fit(*THREE).cv_results_["mean_test_score"],
    "class pairs": lambda: cc.SVC().fit(*THREE).decision_function(THREE[0]),
    "SVM left out": lambda: cc.leave_one_out(cc.WolfeDual(3), *TWO).points["predicted"],
    "variant left out": lambda: cc.leave_one_out(cc.L1SVM(), *blobs(10)).points["predicted"],
    "estimator left out": lambda: cc.leave_one_out(cc.QDA(), *TWO).points["predicted"],
}


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@pytest.mark.parametrize("name", WORK)
def test_a_backend_that_cannot_stream_its_results(name):
    here = WORK[name]()
    with joblib.parallel_config(backend="multiprocessing", n_jobs=2):
        there = WORK[name]()
    np.testing.assert_allclose(there, here, atol=1e-7)
