"""The same code on a real Dask cluster of two worker processes on loopback."""

import os

import joblib
import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sweep_samples import blobs

import cvxclass as cc
from cvxclass.core import threads

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    with cluster, distributed.Client(cluster) as client:
        yield client


def here_and_there(client, work, least_tasks):
    """The result of the work in this process, and on workers that are seen to have run it."""

    def executed():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    here, before = work(), executed()
    with joblib.parallel_config(backend="dask"):
        there = work()
    assert executed() - before >= least_tasks
    return here, there


def test_folds_and_grid_points(client):
    X, y = blobs(90, classes=3)
    search = cc.SVCCV([0.1, 1, 10], [0.1, "scale"], cv=3, refit=False)
    here, there = here_and_there(client, lambda: search.fit(X, y).cv_results_, 2)
    for name in ("split0_test_score", "mean_test_score", "rank_test_score"):
        assert there[name].tolist() == here[name].tolist()


@pytest.mark.parametrize(
    "settings", [{}, {"kernel": "linear", "multiclass": "ovr"}, {"class_weight": "balanced"}]
)
def test_class_pairs(client, settings):
    X, y = blobs(90, classes=4)
    here, there = here_and_there(client, lambda: cc.SVC(**settings).fit(X, y), 2)
    assert there.kkt().ok
    assert there.decision_function(X) == pytest.approx(here.decision_function(X), abs=1e-7)
    assert there.support_.tolist() == here.support_.tolist()


@pytest.mark.parametrize("model", [cc.WolfeDual(3, cc.RBF(0.2)), cc.QDA()], ids=repr)
def test_leave_one_out(client, model):
    X, y = blobs(40)
    here, there = here_and_there(client, lambda: cc.leave_one_out(model, X, y), 2)
    assert there.points["predicted"].tolist() == here.points["predicted"].tolist()
    assert (there.interval, there.bound, there.methods) == (here.interval, here.bound, here.methods)


def test_a_grid_search_over_many_classes(client):
    X, y = blobs(60, classes=3)
    search = GridSearchCV(cc.SVC(), {"C": [0.1, 10]}, cv=2)
    here, there = here_and_there(client, lambda: search.fit(X, y).cv_results_, 2)
    assert there["mean_test_score"].tolist() == here["mean_test_score"].tolist()


def test_a_task_keeps_to_its_worker(client):
    def surroundings(model, X, y):
        return {
            "threads": threads.available(),
            "process": os.getpid(),
            "nests": threads.on_cluster(),
        }

    with joblib.parallel_config(backend="dask"):
        results = cc.SVCCV([1], cv=4, scoring=surroundings, refit=False).fit(*blobs(40)).cv_results_
    assert (results["mean_test_threads"], results["mean_test_nests"]) == (1, 0)
    assert np.isin(results["split0_test_process"], list(client.run(os.getpid).values()))
