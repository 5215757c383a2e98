"""Bad input gets an error that names its cause, and a problem too large is refused at once."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from bank import OVERLAPPING as Y
from bank import X, forms

import cvxclass as cc


def with_entry(value):
    rows = X.copy()
    rows[4, 1] = value
    return rows


BAD_DATA = {
    "NaN": (with_entry(np.nan), Y, None, "NaN at row 4, column 1"),
    "infinity": (with_entry(-np.inf), Y, None, "infinity at row 4, column 1"),
    "sparse NaN": (sp.csc_array(with_entry(np.nan)), Y, None, "NaN at row 4, column 1"),
    "missing": (
        pd.DataFrame(with_entry(np.nan), columns=["u", "v"], dtype="Float64"),
        Y,
        None,
        "NaN at row 4, column 'v'",
    ),
    "masked": (np.ma.masked_invalid(with_entry(np.nan)), Y, None, "masked"),
    "huge": (with_entry(1e200), Y, None, "too large"),
    "complex": (X * 1j, Y, None, "complex"),
    "ragged": ([[1, 2], [3]], [0, 1], None, "differ in length"),
    "flat": (X[:, 0], Y, None, "reshape"),
    "no rows": (X[:0], Y[:0], None, "empty"),
    "empty lists": ([], [], None, "empty"),
    "no columns": (X[:, :0], Y, None, "empty"),
    "no X": (None, Y, None, "X "),
    "short y": (X, Y[:5], None, r"one label per row of X \(6\)"),
    "wide y": (X, X, None, "one label per row"),
    "no y": (X, None, None, "y is missing"),
    "NaN label": (X, np.r_[Y[:5], np.nan], None, "missing label at row 5"),
    "NaN among text": (X, ["a", "a", "a", "a", "a", np.nan], None, "missing label at row 5"),
    "None label": (X, [0, 0, 1, 1, None, 1], None, "missing label at row 4"),
    "numbers and their text": (X, [0, "0", 0, 1, "1", 1], None, "one type"),
    "one class": (X, np.ones(6), None, "only one class"),
    "three classes": (X, [0, 0, 1, 1, 2, 2], None, "3 classes"),
    "one weighted class": (X, Y, Y > 0, "positive weight have only one class"),
    "negative weight": (X, Y, [1, 1, -1, 1, 1, 1], "negative at row 2"),
    "NaN weight": (X, Y, [1, 1, np.nan, 1, 1, 1], "sample_weight contains NaN"),
    "no weight": (X, Y, np.zeros(6), "weight is zero"),
    "short weight": (X, Y, [1, 1], "sample_weight must have one value per row"),
}


@pytest.mark.parametrize("name", BAD_DATA)
def test_bad_data(name):
    rows, y, weight, cause = BAD_DATA[name]
    for form in [*forms(1).values(), cc.HardMarginPrimal(), cc.WolfeDual(1, cc.RBF())]:
        for call in (form.solve, form.program):
            with pytest.raises(ValueError, match=cause):
                call(rows, y, weight)
        with pytest.raises(ValueError, match=cause):
            form.check(rows, y, weight, alpha=np.zeros(6))
    with pytest.raises(ValueError, match=cause):
        cc.check_equivalence(rows, y, lam=0.1, sample_weight=weight)


@pytest.mark.parametrize("value", [0, -1, np.nan, -np.inf, "1", True, [1.0]])
def test_a_parameter_that_is_not_positive(value):
    for name, build in [
        ("C", cc.SoftMarginPrimal),
        ("C", cc.WolfeDual),
        ("lam", cc.RKHS),
        ("gamma", cc.RBF),
        ("lam", lambda lam: cc.check_equivalence(X, Y, lam=lam)),
        ("C", lambda C: cc.check_equivalence(X, Y, lam=1, C=C)),
        ("n", cc.RKHS().dual),
    ]:
        with pytest.raises(ValueError, match=f"^{name} must be a positive"):
            build(value)


def test_a_parameter_changed_afterwards_is_checked_when_solving():
    form = cc.SoftMarginPrimal()
    form.C = -1
    with pytest.raises(ValueError, match="C must be"):
        form.solve(X, Y)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: cc.SoftMarginPrimal(np.inf), "HardMarginPrimal"),
        (lambda: cc.RKHS(np.inf), "finite"),
        (lambda: cc.RKHS(loss="logistic"), "'hinge', 'squared'"),
        (lambda: cc.WolfeDual(kernel="rbf"), r"cc\.RBF"),
        (lambda: cc.WolfeDual(kernel=cc.RBF), r"cc\.RBF"),
        (lambda: cc.WolfeDual(fit_intercept="no"), "True or False"),
        (lambda: cc.Polynomial(2.5), "whole number"),
    ],
)
def test_other_bad_parameters(build, cause):
    with pytest.raises(ValueError, match=cause):
        build()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"solver": "NOSUCH"}, "not installed.*CLARABEL"),
        ({"solver": "SCIPY"}, "cannot solve"),
        ({"solver_options": {"eps_abs": 1}}, "Name it"),
        ({"solver": "CLARABEL", "solver_options": {"no_such": 1}}, "solver_options.*no_such"),
        ({"solver": "OSQP", "solver_options": {"no_such": 1}}, "solver_options.*no_such"),
        ({"solver": "OSQP", "solver_options": {"eps_abs": -1}}, "solver_options.*eps_abs"),
        ({"solver": "OSQP", "warm_start": np.zeros(6)}, "native"),
        ({"warm_start": np.zeros(5)}, "warm_start"),
        ({"tol": 0}, "tol"),
        ({"max_iter": 0}, "max_iter"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(ValueError, match=cause):
        cc.SoftMarginPrimal().solve(X, Y, **options)


@pytest.mark.parametrize(("new", "cause"), [(X[:, :1], "2 features"), (with_entry(np.nan), "NaN")])
def test_bad_rows_to_predict(new, cause):
    with pytest.raises(ValueError, match=cause):
        cc.WolfeDual().solve(X, Y).predict(new)


@pytest.mark.parametrize("kernel", [cc.RBF(), cc.Tanh(), cc.Tanh().clipped()], ids=repr)
def test_too_large_for_cvxpy_is_refused_before_memory_is_taken(kernel):
    rows, y = np.random.default_rng(0).normal(size=(30_000, 2)), np.arange(30_000) % 2
    tracemalloc.start()
    try:
        for form in forms(1, kernel).values():
            with pytest.raises(cc.TooLarge, match="native"):
                form.solve(rows, y, solver="CLARABEL")
            with pytest.raises(cc.TooLarge, match="30,000 rows"):
                form.program(rows, y)
        assert tracemalloc.get_traced_memory()[1] < 30 * rows.nbytes
    finally:
        tracemalloc.stop()


def test_a_linear_problem_has_a_limit_too():
    rows, y = sp.eye_array(2_000_000, 2, format="csr"), np.arange(2_000_000) % 2
    with pytest.raises(cc.TooLarge, match="coefficients"):
        cc.SoftMarginPrimal().solve(rows, y, solver="OSQP")


def test_an_error_keeps_its_evidence_across_processes():
    with pytest.raises(cc.CvxclassError) as caught:
        cc.HardMarginPrimal().solve(X, Y)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.witness.tolist()) == (str(caught.value), caught.value.witness.tolist())


def test_what_cannot_be_certified_is_raised_with_the_best_answer():
    with pytest.raises(cc.NotCertified, match="float64 runs out") as caught:
        cc.WolfeDual(np.inf, cc.RBF(0.001)).solve(np.arange(6.0)[:, None], [0, 1] * 3)
    assert not caught.value.solution.kkt().ok
