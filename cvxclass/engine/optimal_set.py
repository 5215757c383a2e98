"""Questions about the optimum of a standard SVM: is it unique, and what is it exactly?"""

import dataclasses
from fractions import Fraction
from typing import Any

import numpy as np

from cvxclass.core.arrays import dense, frozen
from cvxclass.core.data import Data
from cvxclass.core.errors import NotCertified, TooLarge
from cvxclass.engine.answer import Answer
from cvxclass.engine.formulated import is_built_in_svm
from cvxclass.engine.rationals import RationalReader
from cvxclass.engine.scales import Converted
from cvxclass.engine.statement import Statement
from cvxclass.engine.svm_routes import warm_alpha
from cvxclass.engine.uniqueness import alpha_ranges
from cvxclass.kernels.standard import Linear, Polynomial
from cvxclass.model.rational import RationalSVM
from cvxclass.model.svm import SVM, Point
from cvxclass.solvers.options import Budget, Options
from cvxclass.solvers.rational import solve_rational
from cvxclass.verify.exact import ExactSolution, prove
from cvxclass.verify.report import Condition
from cvxclass.verify.svm_report import SVMReport, svm_report
from cvxclass.verify.uniqueness import UniquenessReport

#: The most entries of X, and of the kernel's columns at the support vectors, held as integers.
MAX_EXACT_ENTRIES = 2_000_000
#: The most multiplications for those columns.
MAX_EXACT_PRODUCTS = 100_000_000

B_FOLLOWS_ALPHA = (
    "What is said of b is for these multipliers. With a conditionally positive definite kernel, "
    "other optimal multipliers may give the same function with another b."
)


def _standard_problem(solution: Answer, method: str) -> tuple[SVM, float]:
    """The standard SVM that a solution's statement is, and its objective over that SVM's."""
    statement = Statement(solution.formulation, solution.training_data())
    if is_built_in_svm(form := statement.formulation):
        return form.problem_on(statement.data), form.objective_scale()
    if statement.known or (standard := statement.standard) is None:
        raise ValueError(
            f"{method}() is for the standard SVM with the hinge loss, in any of its forms, and "
            f"{solution.formulation!r} is another problem. Use kkt() for its certificate."
        )
    data = statement.data.with_free_intercept(standard.fit_intercept)
    return SVM(data, standard.C, standard.fit_intercept), standard.scale


def _finished(solution: Answer, problem: SVM) -> tuple[Point, SVMReport]:
    """An optimum whose zeros are zeros, which a solver's raw answer need not be."""
    from cvxclass.engine.svm_native import solve_native

    start = warm_alpha(solution, problem) if is_built_in_svm(solution.formulation) else None
    found = solve_native(problem, Options(), Budget(Options()), start)
    return found.point, svm_report(problem, found.assessment, solution.report.title)


def uniqueness(solution: Answer) -> UniquenessReport:
    """The ranges of b and of every multiplier over all optimal solutions."""
    problem, _ = _standard_problem(solution, "uniqueness")
    data, (point, report) = problem.data, _finished(solution, problem)
    if not report.ok:
        raise NotCertified(
            f"No optimum of {report.title} could be certified, so its uniqueness is unknown. "
            "Scale the features, or lower C."
        )
    ranges = alpha_ranges(problem, point)
    low, high = report.b_interval or (0.0, 0.0)
    width = ranges.high - ranges.low
    widest = int(data.rows[width.argmax()]) if width.any() else None
    return UniquenessReport(
        title=report.title,
        checks=(
            Condition("b", "its interval has width 0", high - low, 0.0),
            Condition("alpha", "every range has width 0", float(width.max()), 0.0, widest),
        ),
        notes=(B_FOLLOWS_ALPHA,) * bool(problem.centred_on is not None and width.any()),
        b_unique=low == high,
        alpha_unique=not width.any(),
        b_interval=(low, high),
        alpha_range=data.spread(np.column_stack([ranges.low, ranges.high])),
        on_margin=frozen(data.rows[ranges.on_margin]),
        alpha=solution.alpha if is_built_in_svm(solution.formulation) else data.spread(point.alpha),
    )


def exact(solution: Answer, decimal: bool = False) -> ExactSolution:
    """The optimum in fractions, proved. ``decimal`` reads floats as decimals."""
    problem, factor = _standard_problem(solution, "exact")
    form, data, reader = solution.formulation, problem.data, RationalReader(decimal)
    samples, known = data.samples, is_built_in_svm(form)
    weight = reader.array("sample_weight", data.weight, _rows_of(samples.given_weight, data))
    if known:
        C, scale = _cost(form, data, weight.sum(), reader)
    else:
        C = None if problem.hard else reader.number("C", problem.C)
        scale = reader.number("scale", factor)
    polynomial, (point, report) = _polynomial(data, reader), _finished(solution, problem)
    # Where float64 runs out, the exact pivots can still get there from a rough start.
    alpha = np.maximum(solution.values["alpha"] if known and not report.ok else point.alpha, 0)
    X = _small_enough(data, int(np.count_nonzero(alpha)) if polynomial else 0)
    X = reader.array("X", X, _rows_of(samples.given_inputs, data))
    upper = None if C is None else [C * share for share in weight]
    rational = RationalSVM(X, data.y, upper, problem.fit_intercept, polynomial)
    multipliers, b = solve_rational(rational, alpha, alpha >= problem.upper)
    proof = prove(rational, multipliers, b, report.title, scale)
    if not proof.ok:
        raise NotCertified(
            f"The rational point fails on {', '.join(proof.failed)}, so nothing is proved. "
            "Use kkt() for the certificate in float64."
        )
    by_row = dict(zip(data.rows.tolist(), multipliers, strict=True))
    every_row = tuple(by_row.get(row, Fraction(0)) for row in range(len(samples)))
    return dataclasses.replace(proof, alpha=every_row, reading=reader.reading, notes=reader.notes())


def _rows_of(given: Any, data: Data) -> Any:
    return None if given is None else given[data.rows]


def _cost(
    form: Any, data: Data, n: Fraction, reader: RationalReader
) -> tuple[Fraction | None, Fraction]:
    """C, or None for a hard margin; and the form's objective over that on the C scale."""
    name = "lam" if hasattr(form, "lam") else "C"
    value = getattr(form, name)
    if value == np.inf:
        return None, Fraction(1)
    if isinstance(value, Converted) and value.n == float(data.weight.sum()):
        # The user gave the other scale, and the conversion was rounded.
        number = 1 / (2 * n * reader.number("C" if name == "lam" else "lam", value.other))
    else:
        number = reader.number(name, value)
    return (1 / (2 * number * n), 2 * number) if name == "lam" else (number, Fraction(1))


def _polynomial(data: Data, reader: RationalReader) -> tuple[int, Fraction, Fraction] | None:
    """The kernel's degree, gamma and coef0; None if it is linear."""
    kernel = data.kernel
    if type(kernel) is Linear:
        return None
    if type(kernel) is Polynomial and kernel.definite:
        gamma, coef0 = (reader.number(name, getattr(kernel, name)) for name in ("gamma", "coef0"))
        return int(kernel.degree), gamma, coef0
    raise ValueError(
        f"exact() needs a kernel that is rational and positive semidefinite by construction, and "
        f"{kernel!r} is not. Use Linear() or Polynomial(coef0 >= 0), or kkt() for this kernel."
    )


def _small_enough(data: Data, columns: int) -> Any:
    """The rows as a dense array, if they and this many columns of K can be held as integers."""
    inputs = data.samples.inputs
    d = inputs.shape[1]
    if data.n * max(d, columns) > MAX_EXACT_ENTRIES or data.n * d * columns > MAX_EXACT_PRODUCTS:
        raise TooLarge(
            f"{data.n:,} rows of {d:,} features are too many for exact(). The limits are "
            f"{MAX_EXACT_ENTRIES:,} for rows × features and, with a polynomial kernel, for rows × "
            f"support vectors, and {MAX_EXACT_PRODUCTS:,} for all three. Use fewer rows, or kkt()."
        )
    return dense(inputs[data.rows])
