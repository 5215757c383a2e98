"""Questions about the optimum of a standard SVM: is it unique, and what is it exactly?"""

import dataclasses
from fractions import Fraction
from typing import Any

import numpy as np

from cvxclass.core.arrays import dense, frozen
from cvxclass.core.data import Data
from cvxclass.core.errors import NotCertified, TooLarge
from cvxclass.engine.rationals import Reader
from cvxclass.engine.scales import Converted
from cvxclass.engine.solution import Solution
from cvxclass.engine.svm_answers import point_of
from cvxclass.engine.uniqueness import alpha_ranges
from cvxclass.formulations.standard import is_standard_svm
from cvxclass.kernels.standard import Linear, Polynomial
from cvxclass.solvers.options import Options
from cvxclass.solvers.rational import solve_rational
from cvxclass.verify.exact import ExactSolution, RationalSVM, prove
from cvxclass.verify.report import Condition
from cvxclass.verify.uniqueness import UniquenessReport

#: The most entries of X, and of the kernel's columns at the support vectors, held as integers.
MAX_EXACT_ENTRIES = 2_000_000
#: The most multiplications for those columns.
MAX_EXACT_PRODUCTS = 100_000_000

B_FOLLOWS_ALPHA = (
    "What is said of b is for these multipliers. With a conditionally positive definite kernel, "
    "other optimal multipliers may give the same function with another b."
)


def _standard_form(solution: Solution, method: str) -> Any:
    if not is_standard_svm(solution.formulation):
        raise ValueError(
            f"{method}() is for the standard SVM with the hinge loss, in any of its forms, and "
            f"{solution.formulation!r} is another problem. Use kkt() for its certificate."
        )
    return solution.formulation


def _finished(solution: Solution) -> Solution:
    """A certified solution whose zeros are zeros, which a solver's raw answer need not be."""
    start = Options(solver="native", warm_start=solution)
    return solution.formulation.solve_data(solution.training_data(), start)


def uniqueness(solution: Solution) -> UniquenessReport:
    """The ranges of b and of every multiplier over all optimal solutions."""
    form, data = _standard_form(solution, "uniqueness"), solution.training_data()
    optimum, problem = _finished(solution), form.problem_on(data)
    ranges = alpha_ranges(problem, point_of(optimum, problem))
    low, high = optimum.b_interval if form.fit_intercept else (0.0, 0.0)
    width = ranges.high - ranges.low
    widest = int(data.rows[width.argmax()]) if width.any() else None
    return UniquenessReport(
        title=optimum.report.title,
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
        alpha=solution.alpha,
    )


def exact(solution: Solution, decimal: bool = False) -> ExactSolution:
    """The optimum in fractions, proved. ``decimal`` reads floats as decimals."""
    form, data = _standard_form(solution, "exact"), solution.training_data()
    reader, samples = Reader(decimal), data.samples
    weight = reader.array("sample_weight", data.weight, _rows_of(samples.given_weight, data))
    C, scale = _cost(form, data, weight.sum(), reader)
    polynomial = _polynomial(data, reader)
    try:
        start = _finished(solution)
    except NotCertified:
        # Where float64 runs out, the exact pivots can still get there from a rough start.
        start = solution
    alpha = np.maximum(start.values["alpha"], 0)
    X = _small_enough(data, int(np.count_nonzero(alpha)) if polynomial else 0)
    X = reader.array("X", X, _rows_of(samples.given_inputs, data))
    upper = None if C is None else [C * share for share in weight]
    problem = RationalSVM(X, data.y, upper, bool(form.fit_intercept), polynomial)
    multipliers, b = solve_rational(problem, alpha, alpha >= form.problem_on(data).upper)
    proof = prove(problem, multipliers, b, start.report.title, scale)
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


def _cost(form: Any, data: Data, n: Fraction, reader: Reader) -> tuple[Fraction | None, Fraction]:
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


def _polynomial(data: Data, reader: Reader) -> tuple[int, Fraction, Fraction] | None:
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
