"""The regularised risk and the SVM, each solved as stated, and shown to be one problem."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tqdm import tqdm

from cvxclass.analysis.compare import TOLERANCE, compare
from cvxclass.analysis.comparison import Comparison
from cvxclass.core import threads
from cvxclass.core.data import Data
from cvxclass.core.errors import NotCertified
from cvxclass.core.parameters import require_positive
from cvxclass.core.screen import someone_is_watching
from cvxclass.engine.formulated import read_data
from cvxclass.engine.plan import practical_for_cvxpy, work_for_cvxpy
from cvxclass.engine.scales import C_from_lam
from cvxclass.engine.solution import Solution
from cvxclass.engine.solve import solve
from cvxclass.formulations.base import Formulation
from cvxclass.formulations.standard import RKHS, WolfeDual
from cvxclass.kernels.spaces import FeatureSpace
from cvxclass.solvers.cvxpy_route import DEFAULT_SOLVER
from cvxclass.solvers.options import Options
from cvxclass.verify.report import Condition

#: The most work, as ``work_for_cvxpy`` counts it, at which forms on explicit features are each
#: solved as stated. They then take a few seconds each, as those with a kernel do at their limit.
MAX_LINEAR_WORK = 2


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Equivalence(Comparison):
    """What ``check_equivalence`` returns: a comparison whose first side is the RKHS problem.

    Attributes
    ----------
    lam, C
        The parameters that were solved with.
    n
        The sum of the weights: N in C = 1/(2λN).
    rkhs, svm
        The two solutions.
    """

    lam: float
    C: float
    n: float
    rkhs: Solution = dataclasses.field(repr=False)
    svm: Solution = dataclasses.field(repr=False)

    @property
    def verdict(self) -> str:
        return "EQUIVALENT" if self.ok else "NOT EQUIVALENT"

    def facts(self) -> list[tuple[str, str]]:
        C = C_from_lam(self.lam, self.n)
        return [
            *super().facts(),
            ("theory", f"C = 1/(2λN) = {C:.9g}, with λ = {self.lam:.9g} and N = {self.n:.9g}"),
            (
                "",
                f"The RKHS objective and multipliers are 2λ = {2 * self.lam:.6g} times the SVM's.",
            ),
        ]


def check_equivalence(
    X: Any,
    y: Any,
    lam: float = 0.01,
    kernel: Any = None,
    fit_intercept: bool = True,
    *,
    C: float | None = None,
    sample_weight: Any = None,
    solver: str | None = None,
) -> Equivalence:
    """Solve the RKHS problem and the SVM at C = 1/(2λN), and compare the answers.

    Objectives are compared with the factor 2λ, then decision values and, where they are unique,
    b and the multipliers. The coefficients c are not, since only K c is determined.

    Parameters
    ----------
    lam, kernel, fit_intercept
        As for ``RKHS``. The kernel is linear by default.
    C
        Another value to try for the SVM, to see the check fail.
    solver
        By default Clarabel, on each statement. Where that would take more than a few seconds
        each, the native answer is certified for each form, and ``.independent`` is False. A
        solver that you name is used at any size.

    Examples
    --------
    >>> X, y = [[0, 0], [1, 3], [2, 1], [4, 2], [5, 4]], [0, 0, 1, 0, 1]
    >>> report = check_equivalence(X, y, lam=0.1)
    >>> report.ok, report.independent, report.C
    (True, True, 1.0)
    >>> check_equivalence(X, y, lam=0.1, C=2.0).ok
    False
    """
    require_positive("lam", lam)
    rkhs = RKHS(lam, "hinge", kernel, fit_intercept)
    with threads.cores():
        data = read_data(rkhs, X, y, sample_weight)
        C = C_from_lam(lam, float(data.weight.sum())) if C is None else C
        forms = [rkhs, WolfeDual(C, kernel, fit_intercept)]
        return equivalence_of(*solve_each(forms, data, solver))


def solve_each(forms: Sequence[Formulation], data: Data, solver: str | None) -> list[Solution]:
    """Solve built-in forms of one problem, each from its own statement where that is practical."""
    solutions: list[Solution] = []
    explicit, work = isinstance(data.samples.space, FeatureSpace), work_for_cvxpy(data)
    practical = work <= MAX_LINEAR_WORK if explicit else practical_for_cvxpy(data)
    slow = solver != "native" and (practical or solver is not None) and work > 1
    shown = slow and someone_is_watching()
    for form in tqdm(forms, "solving each form as stated", leave=False, disable=not shown):
        if solver is not None:
            solutions.append(solve(form, data, Options(solver)))
            continue
        if practical:
            try:
                solutions.append(solve(form, data, Options(DEFAULT_SOLVER)))
                continue
            except NotCertified:
                pass  # The report will say that the native solver stood in.
        start = solutions[0] if solutions else None
        solutions.append(solve(form, data, Options("native", warm_start=start)))
    return solutions


def equivalence_of(rkhs: Solution, svm: Solution) -> Equivalence:
    """The report on a solution of the RKHS problem and one of the SVM."""
    comparison, data = compare(rkhs, svm), rkhs.training_data()
    n = float(data.weight.sum())
    lam, C = (float(s.formulation.get_params()[name]) for s, name in [(rkhs, "lam"), (svm, "C")])
    scale = Condition("scale", "C = 1/(2λN)", abs(2 * lam * n * C - 1), TOLERANCE)
    checks = [
        dataclasses.replace(check, formula="J₁ = 2λ J₂") if check.name == "objective" else check
        for check in comparison.checks
    ]
    notes = comparison.notes
    if comparison.ok and not scale.ok:
        notes += (
            "The problems differ, and their solutions coincide only because these rows are "
            "separated: once C is past every multiplier, raising it changes nothing.",
        )
    shared = {f.name: getattr(comparison, f.name) for f in dataclasses.fields(comparison)}
    shared |= {
        "title": f"RKHS and SVM on {data.n:,} rows",
        "checks": (*checks, scale),
        "notes": notes,
    }
    return Equivalence(**shared, lam=lam, C=C, n=n, rkhs=rkhs, svm=svm)
