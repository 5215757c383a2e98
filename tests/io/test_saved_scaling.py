"""A solution from ``cvxclass check --standardize --save``, in the hands of someone who loads it."""

from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file, load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cvxclass as cc
from cvxclass.cli import dataset, main
from cvxclass.engine.standardization import Standardization

FIXTURES = Path(__file__).parent / "fixtures"
X, y = (part[50:] for part in load_iris(return_X_y=True))


@pytest.fixture(params=["centred", "sparse"])
def pipeline(request, tmp_path, monkeypatch):
    """What the file "model" must agree with."""
    monkeypatch.chdir(tmp_path)
    if request.param == "sparse":
        monkeypatch.setattr(dataset, "MAX_CENTRED_ENTRIES", 0)
    dump_svmlight_file(X, y, "iris.txt", zero_based=False)
    line = "check iris.txt --standardize --kernel rbf --solver native --save model"
    assert main(line.split()) == 0
    scaler = StandardScaler(with_mean=request.param == "centred")
    return make_pipeline(scaler, cc.SVC(gamma=0.25)).fit(X, y)


def test_either_kind_of_row_can_be_declared(pipeline):
    expected = pipeline.decision_function(X)
    given = [("raw", X), ("raw", sp.csr_array(X)), ("standardized", pipeline[0].transform(X))]
    for rows, inputs in given:
        loaded = cc.load("model", rows=rows)
        np.testing.assert_allclose(loaded.decision_function(inputs), expected, atol=1e-7)


def test_undeclared_rows_are_refused_however_they_look(pipeline):
    loaded = cc.load("model")
    for rows in (X, X[:1], pipeline[0].transform(X)):
        for call in (loaded.predict, loaded.decision_function, loaded.attached(X, y).predict):
            with pytest.raises(ValueError, match='rows="raw"'):
                call(rows)


def test_a_released_file_opens_and_predicts_once_rows_are_declared():
    # These features have a spread near 1, so raw rows look like standardised ones.
    rows, labels = cc.read_data(FIXTURES / "two_zero_based.data")
    path, rows = FIXTURES / "version1_scaling.cvxclass", rows.toarray()
    assert cc.audit(cc.load(path), rows, labels).ok
    with pytest.raises(ValueError, match='rows="raw"'):
        cc.load(path).score(rows, labels)
    expected = make_pipeline(StandardScaler(), cc.SVC(kernel="linear")).fit(rows, labels)
    found = cc.load(path, rows="raw").decision_function(rows)
    np.testing.assert_allclose(found, expected.decision_function(rows), atol=1e-7)


def test_an_audit_takes_either_kind(pipeline):
    assert main(["audit", "iris.txt", "model"]) == 0
    assert main(["audit", "iris.txt", "model", "--standardize"]) == 0
    rows, labels = cc.read_data("iris.txt")
    assert cc.load("model").kkt(rows, labels).ok
    for other in (2 * rows, rows[:, :3]):
        with pytest.raises(ValueError, match="fingerprints differ"):
            cc.audit(cc.load("model"), other, labels)


def test_saving_again_keeps_the_scaling(pipeline):
    cc.save(cc.load("model", rows="raw"), "copy")
    assert Path("copy").read_bytes() == Path("model").read_bytes()


def test_the_scaling_has_scikit_learns_bits():
    rows = sp.csr_array(X * (X > 2))
    for centre, given in [(True, rows.toarray()), (False, rows)]:
        expected = StandardScaler(with_mean=centre).fit_transform(given)
        assert not (Standardization.of(rows, centre)(rows) != expected).sum()


def test_a_file_without_its_scaling_still_opens_and_audits():
    data, model = FIXTURES / "two_zero_based.data", FIXTURES / "version1_standardized.cvxclass"
    assert main(["audit", str(data), str(model), "--standardize"]) == 0
    with pytest.raises(ValueError, match="records no scaling"):
        cc.load(model, rows="raw")
