"""A report gives the residuals and objectives that one would work out by hand."""

import numpy as np
import pytest

import cvxclass as cc

X = np.array([[0, 0], [1, 3], [2, 1], [4, 2], [5, 4], [5, 0]])
Y = np.array([-1, -1, 1, -1, 1, 1])
SOFT = cc.SoftMarginPrimal(1.0)


def line(report, name):
    return next(text for text in str(report).splitlines() if text.startswith(f"  {name} "))


@pytest.mark.parametrize("shift", [0, 1000])
def test_infeasible_multipliers(shift):
    alpha, rows = np.array([1.5, 1, 1, -0.25, 0.25, 0]), X + shift
    report = SOFT.check(rows, Y, alpha=alpha)
    found = {check.name: check.sign * check.residual for check in report.checks}
    assert (found["balance"], found["sign"], found["bound"]) == (-1, -0.25, 0.5)
    assert " -1 " in line(report, "balance")
    assert report.given_dual == pytest.approx(alpha.sum() - np.sum(((alpha * Y) @ rows) ** 2) / 2)
    assert "α is not feasible" in line(report, "dual")


def test_stationarity_is_a_difference_in_w():
    best = SOFT.solve(X, Y)
    report = SOFT.check(X, Y, w=best.w + np.array([0, 0.125]), b=best.b, alpha=best.alpha)
    assert report.conditions.loc["stationarity", "residual"] == pytest.approx(0.125)
    assert report.given_dual is None


def test_a_hard_margin_that_is_not_met():
    form = cc.HardMarginPrimal()
    short, wrong = (form.check([[-1], [1]], [-1, 1], w=[w], b=0) for w in (0.5, -2))
    assert (short.given_primal, short.primal) == (0.125, pytest.approx(0.5))
    assert "2 as given, but the point is not feasible" in line(wrong, "primal")


def test_slacks_are_judged():
    best = SOFT.solve(X, Y)
    assert SOFT.check(X, Y, w=best.w, b=best.b, xi=best.xi).certified
    for change in (-0.5, 0.5):
        report = SOFT.check(X, Y, w=best.w, b=best.b, xi=best.xi + change * (np.arange(6) == 3))
        assert report.failed == ["xi"]
        assert report.conditions.loc["xi", "worst"] == 3
        assert report.given_primal == pytest.approx(best.objective + change)
        assert report.diagnosis.startswith("ξ does not go with w and b")
    with pytest.raises(ValueError, match="not xi"):
        cc.HardMarginPrimal().check([[-1], [1]], [-1, 1], w=[1], xi=[0, 0])


def test_a_rounded_answer_says_how_little_it_fails_by():
    best = SOFT.solve(X, Y)
    point = {name: np.round(best[name], 4) for name in ("w", "b", "alpha")}
    assert "none by more than 3" in line(SOFT.check(X, Y, **point), "fails")
    assert "none by" not in line(SOFT.check(X, Y, w=best.w, b=-best.b), "fails")


@pytest.mark.parametrize("form", [SOFT, cc.RKHS(loss="squared")])
def test_a_constant_classifier_is_noted(form):
    assert "the classifier is constant" in " ".join(form.check(X, Y, w=[0, 0], b=1).notes)
    assert "constant" not in " ".join(form.check(X, Y, w=[0, 1], b=1).notes)


@pytest.mark.parametrize(
    "form", [SOFT, cc.HardMarginPrimal(cc.RBF(1)), cc.RKHS(loss="squared"), cc.SquaredHinge()]
)
def test_every_condition_of_a_first_report_has_a_meaning(form):
    table = form.solve(X, Y).kkt().tables()[0]
    # A derived formula is in the statement's own terms, with its index.
    general = [formula for _, formula, *_ in table.rows if "ᵢ" not in formula]
    assert general
    assert all(formula.endswith(")") and " (" in formula for formula in general)
