"""A solver that changes what it was given, or solves another problem, is never certified."""

import dataclasses

import numpy as np
import pytest
from model.composites import sample
from model.spellings import Spelled

import cvxclass as cc
from cvxclass.core.data import Data, Samples
from cvxclass.model.svm import SVM
from cvxclass.solvers import methods
from cvxclass.solvers.native import route
from cvxclass.verify.svm_batch import SVMBatch

X, Y, _ = sample("hinge", 60)
RBF = cc.RBF(0.3)


def problem_of(kernel=RBF, rows=X):
    return SVM(Data.of(Samples.read(rows, Y, None, kernel, True)), 1.0, True)


@pytest.mark.parametrize("kernel", [None, cc.Polynomial(2), RBF, cc.Tanh(0.1).clipped()], ids=repr)
def test_nothing_that_a_verdict_rests_on_can_be_written_to(kernel):
    problem = problem_of(kernel, X + 1e3 * (kernel is None or kernel is RBF))
    space, some = problem.space, np.arange(10)
    held = [*vars(space).values(), *vars(space.points).values()]
    for array in (
        problem.y, problem.upper, problem.diagonal, problem.lend(), problem.lend(some),
        space.gram(), space.block(some), problem.data.weight,
        *(part for part in held if isinstance(part, np.ndarray)),
    ):  # fmt: skip
        with pytest.raises(ValueError, match="read-only"):
            array[0] += 0.1
    with pytest.raises(ValueError, match="WRITEABLE"):
        problem.lend().flags.writeable = True
    for name in ("y", "upper"):
        with pytest.raises(AttributeError):
            setattr(problem, name, np.ones(60))
    with pytest.raises(ValueError, match="read-only"):
        SVMBatch(space, Y, np.array([[-1, 1]]), problem.upper, True, space.writable_gram())


def test_a_gram_matrix_changed_behind_numpys_back_is_noticed(monkeypatch):
    lend = SVM.lend

    def tampering(self, rows=None):
        # As compiled code might, which need not respect the flag.
        (owner := (K := lend(self, rows)).base).flags.writeable = True
        owner.flat[:: len(K) + 1] += 0.1
        return K

    monkeypatch.setattr(SVM, "lend", tampering)
    with pytest.raises(cc.NotCertified, match="NumPy gives"):
        cc.SoftMarginPrimal(kernel=RBF).solve(X, Y, solver="native")


@pytest.mark.parametrize(
    "solve",
    [
        lambda: cc.SVC(gamma=0.3).fit(X, Y),
        lambda: cc.SVC(gamma=0.3).fit(X, np.arange(60) % 4),
        lambda: cc.SVCCV(gammas=[0.3], Cs=[1.0]).fit(X, Y),
        lambda: cc.SquaredHinge(kernel=RBF).solve(X, Y, solver="native"),
    ],
)
def test_a_fault_in_the_fast_kernel_code_is_noticed(solve, monkeypatch):
    tile = cc.RBF.tile
    monkeypatch.setattr(cc.RBF, "tile", lambda *given: tile(*given) ** (1 + 1e-6))
    with pytest.raises(cc.NotCertified, match="NumPy gives"):
        solve()


def other_svm(problem, fault):
    """The problem as a faulty solver sees it."""
    data, upper = problem.data, problem.upper * (1.1 if fault == "bound" else 1)
    if fault == "label":
        data = dataclasses.replace(data, labels=np.r_[1 - data.labels[:3], data.labels[3:]])
    other = SVM(data, problem.C, problem.fit_intercept, upper)
    if fault == "kernel":
        other.space = Samples.read(1.05 * data.samples.inputs, data.labels, None, data.kernel).space
    return other


@pytest.mark.parametrize("fault", ["bound", "label", "kernel"])
@pytest.mark.parametrize(("n", "kernel"), [(60, RBF), (700, RBF), (700, None)], ids=repr)
def test_the_svms_solvers(n, kernel, fault, monkeypatch):
    """One matrix, working sets, and Newton's method. The finish may mend the answer."""
    rows, y, _ = sample("hinge", n)
    form, propose = cc.SoftMarginPrimal(kernel=kernel), route.propose
    optimum = form.solve(rows, y, solver="native").objective
    monkeypatch.setattr(route, "propose", lambda p, *rest: propose(other_svm(p, fault), *rest))
    assert not form.solve(rows, y, solver="native", finish=False).kkt().ok
    if fault == "kernel":
        assert form.solve(rows, y, solver="native").objective == pytest.approx(optimum, rel=1e-9)


def other_composite(problem, rows, fault):
    first, *rest = problem.terms
    if fault == "kernel":
        space = Samples.read(1.05 * rows, Y, None, RBF if problem.implicit else None).space
        return dataclasses.replace(problem, space=space)
    if fault == "label":
        scores = first.scores.copy()
        scores.data[: scores.indptr[3]] *= -1
        first = dataclasses.replace(first, scores=scores)
    else:
        g = first.function
        larger = {k: 1.1 * v for k, v in vars(g).items() if k in ("high", "weight")}
        first = dataclasses.replace(first, function=dataclasses.replace(g, **larger))
    return dataclasses.replace(problem, terms=(first, *rest))


@pytest.mark.parametrize("fault", ["bound", "label", "kernel"])
@pytest.mark.parametrize(
    ("name", "kernel"),
    [("pinball", None), ("l1 logistic", None), ("huber", RBF), ("weston watkins", None)],
    ids=repr,
)
def test_the_composites_solvers(name, kernel, fault, monkeypatch):
    rows, y, _ = sample(name, 60)
    form, candidates, proposed = Spelled(name, 0, kernel or cc.Linear()), methods.candidates, []

    def faulty(problem, *rest):
        proposed.append(next(candidates(other_composite(problem, rows, fault), *rest)))
        return iter(proposed)

    monkeypatch.setattr(methods, "candidates", faulty)
    with pytest.raises(cc.NotCertified):
        form.solve(rows, y, solver="native")
    assert proposed


@pytest.mark.parametrize("name", ["pinball", "l1 logistic", "groups", "multinomial"])
def test_a_composite_is_read_only(name, monkeypatch):
    seen = []
    monkeypatch.setattr(methods, "candidates", lambda problem, *_: seen.append(problem) or ())
    with pytest.raises(cc.NotCertified):
        Spelled(name).solve(*sample(name), solver="native")
    (problem,) = seen
    arrays = [problem.ridge, problem.linear, problem.space.Z]
    for term in problem.terms:
        arrays += [v for v in vars(term.function).values() if isinstance(v, np.ndarray)]
        matrices = (A for A in (term.scores, term.direct) if A is not None)
        arrays += [term.offset, *(A if isinstance(A, np.ndarray) else A.data for A in matrices)]
    assert not any(array.flags.writeable for array in arrays)
