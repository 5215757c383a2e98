"""Bounds on the expected risk, each labelled when it says nothing or does not apply."""

import math
from dataclasses import dataclass
from typing import Any

from cvxclass.analysis.theory.ball import ball_of
from cvxclass.analysis.theory.risk import LOSSES
from cvxclass.core import threads
from cvxclass.core.parameters import is_number, require_choice, require_count, require_positive
from cvxclass.engine.solution import Solution
from cvxclass.formulations.restated import standard_solution
from cvxclass.kernels.standard import RBF, Linear, Polynomial
from cvxclass.kernels.supplied import as_kernel
from cvxclass.verify.report import Report


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class RiskBound(Report):
    """An upper bound on the expected risk. ``ok`` means that it applies and is not vacuous.

    Attributes
    ----------
    value
        The bound, or infinity where it does not apply.
    terms
        The quantities that went into it, by name.
    obstacles
        Each assumption of the theorem that fails here.
    """

    statement: str
    value: float
    terms: dict[str, float]
    obstacles: tuple[str, ...]

    @property
    def applies(self) -> bool:
        """Whether the assumptions that can be checked hold."""
        return not self.obstacles

    @property
    def vacuous(self) -> bool:
        """Whether it is 1 or more, which every error rate meets."""
        return self.value >= 1

    @property
    def ok(self) -> bool:
        return not self.vacuous

    @property
    def verdict(self) -> str:
        if not self.applies:
            return "DOES NOT APPLY"
        return "VACUOUS" if self.vacuous else "INFORMATIVE"

    def facts(self) -> list[tuple[str, str]]:
        facts = [("statement", self.statement)]
        facts += [(name, f"{value:.6g}") for name, value in self.terms.items()]
        facts += [("bound", f"{self.value:.6g}")] * self.applies
        return facts + [("but", obstacle) for obstacle in self.obstacles]


def _bound(value: float, obstacles: list[str], **fields: Any) -> RiskBound:
    value = math.inf if obstacles else value
    return RiskBound(value=value, obstacles=tuple(obstacles), checks=(), **fields)


def vc_dimension(d: int, kernel: Any = None) -> float:
    """The VC dimension of sign(w·φ(x) + b) on d features, for a built-in definite kernel.

    Examples
    --------
    >>> vc_dimension(2), vc_dimension(2, Polynomial(degree=2)), vc_dimension(2, RBF())
    (3, 6, inf)
    """
    require_count("d", d)
    kernel = as_kernel(kernel)
    if type(kernel) is Linear:
        return d + 1
    if type(kernel) is RBF:
        return math.inf
    if type(kernel) is Polynomial and kernel.definite:
        # b adds a dimension unless a constant is among the monomials already.
        return kernel.feature_count(d) + int(kernel.coef0 == 0 and kernel.degree > 0)
    raise ValueError(
        f"The VC dimension of {kernel!r} is not known. Use shatter(X, kernel) for a lower bound."
    )


def vc_bound(
    risk: float, h: float, n: float, eta: float = 0.05, loss: str = "zero_one"
) -> RiskBound:
    """Vapnik's bound R ≤ R_emp + √((h ln(2N/h) + h − ln(η/4)) / N), with probability 1 − η.

    Parameters
    ----------
    risk
        The empirical risk on the training rows.
    h
        The VC dimension of the set of functions that was searched; see ``vc_dimension``.
    n
        The number of training rows.
    eta
        The probability that the sample is one on which the bound fails.
    loss
        The loss that ``risk`` was measured in. The bound needs one within [0, 1].

    Examples
    --------
    >>> round(vc_bound(0.0, h=3, n=1000).value, 6)
    0.163978
    >>> vc_bound(0.0, h=785, n=1000).verdict, vc_bound(0.0, h=math.inf, n=1000).verdict
    ('VACUOUS', 'DOES NOT APPLY')
    """
    require_choice("loss", loss, LOSSES)
    require_positive("h", h, infinite=True)
    require_positive("n", n)
    if not (is_number(eta) and 0 < eta < 1):
        raise ValueError(f"eta must be a probability between 0 and 1, not {eta!r}.")
    if not (is_number(risk) and 0 <= risk <= (1 if loss == "zero_one" else math.inf)):
        raise ValueError(f"risk must be a mean {loss} loss, as from empirical_risk, not {risk!r}.")
    terms, obstacles = {"R_emp": risk, "h": h, "N": n, "eta": eta}, []
    if loss != "zero_one":
        obstacles.append(f"The bound needs a loss within [0, 1]; the {loss} loss is unbounded.")
    if h >= 2 * n:
        obstacles.append("The bound needs h < 2N.")
    else:
        terms["VC term"] = math.sqrt((h * math.log(2 * n / h) + h - math.log(eta / 4)) / n)
    return _bound(
        risk + terms.get("VC term", math.inf),
        obstacles,
        title="the VC bound",
        statement="R ≤ R_emp + sqrt((h ln(2N/h) + h − ln(η/4)) / N), with probability 1 − η",
        terms=terms,
        notes=("The rows must be independent draws, and h fixed before they are seen.",),
    )


def margin_bound(solution: Solution) -> RiskBound:
    """This sample's value of the bound E[R] ≤ E[D²/M²] / N, for a hard-margin SVM.

    D is the diameter of the smallest ball that holds the rows in feature space, and M the margin.
    A soft margin qualifies if no row has slack, since it is then the hard margin. The theorem is
    about the mean over training sets, so the true risk of one classifier can exceed this value.

    Examples
    --------
    >>> import cvxclass as cc
    >>> solution = cc.HardMarginPrimal().solve([[-2], [-1], [1], [1.5], [2]], [0, 0, 1, 1, 1])
    >>> bound = margin_bound(solution)
    >>> round(bound.terms["D^2/M^2"], 9), round(bound.value, 9)
    (4.0, 0.8)
    """
    if not isinstance(solution, Solution) or (standard := standard_solution(solution)) is None:
        raise ValueError(
            "margin_bound takes a Solution of the standard SVM, such as "
            "cc.HardMarginPrimal().solve(X, y) or one of an SVC's solutions_."
        )
    solution, data, obstacles = standard, standard.training_data(), []
    if not solution.report.ok:
        obstacles.append("The bound is for the optimum, and this solution is not certified.")
    if inside := int((solution.report.points["xi"] > 0).sum()):
        obstacles.append(f"The bound is for a hard margin. Rows with slack: {inside:,}.")
    if not solution.formulation.get_params()["fit_intercept"]:
        obstacles.append("The ball may sit anywhere only if the problem has an intercept.")
    with threads.cores():
        diameter = ball_of(data.space, data.kernel).diameter
    ratio, n = (diameter / solution.margin) ** 2, float(data.weight.sum())
    return _bound(
        ratio / n,
        obstacles,
        title="the margin bound, in expectation only",
        statement="E[R] ≤ E[D²/M²] / N",
        terms={"D": diameter, "M": solution.margin, "D^2/M^2": ratio, "N": n},
        notes=(
            "This is one sample's value of a mean over training sets. One sample can break it.",
        ),
    )
