"""From a formulation to its problem as trees, checked against what ``state`` really returns.

Without data, ``state`` runs on two made-up sets of different sizes. A number that it takes from a
size then differs between them, and is not mistaken for a literal.
"""

import copy
import dataclasses
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from cvxclass.core import cvxpy_internals
from cvxclass.core.data import Data, Samples
from cvxclass.core.program import Program
from cvxclass.core.side import side_rows
from cvxclass.kernels.standard import Linear
from cvxclass.kernels.supplied import as_kernel
from cvxclass.symbolic.code import evaluate
from cvxclass.symbolic.problem import Names, Problem
from cvxclass.symbolic.reading import Reader
from cvxclass.symbolic.tracing import Record, Traced, own_fields, trace, traceable, with_fields
from cvxclass.symbolic.tree import Unsupported

#: Numbers of features to try. The second pair is for statements that pick out particular ones.
WIDTHS = ((8, 14), (64, 72))
#: The tree and CVXPY add the same terms in different orders.
AGREEMENT = 1e-8


@dataclass
class Observed:
    """A formulation's problem, and the conditions under which it is this one."""

    problem: Problem
    reader: Reader
    program: Program
    kernel: bool
    #: The fields that appear as symbols. At other values of the rest, the problem may differ.
    symbolic: set[str]
    branches: list[tuple[Traced, bool]]


def has_kernel(formulation: Any) -> bool:
    return type(as_kernel(own_fields(formulation).get("kernel", (None, None))[1])) is not Linear


def observe(
    formulation: Any, data: Sequence[Data], weighted: bool, numpy: bool = False
) -> Observed:
    """The problem on these sets of rows. Whatever cannot be traced stays a constant."""
    # A parameter that awaits N is shown as a symbol, whatever number it gets here.
    form = with_fields(formulation, lambda _, v: v.given_n(1.0) if hasattr(v, "given_n") else v)
    program, fields = copy.copy(form).state(data[0]), own_fields(form)

    def read(runs: list[tuple[Program, Record]]) -> Observed:
        reader = Reader(Names([*program.variables, *program.constraints, *fields]), data, weighted)
        problem, record = reader.problem([traced for traced, _ in runs]), runs[0][1]
        _require_same(problem, program)
        symbolic = record.symbolic - reader.fixed
        return Observed(problem, reader, program, has_kernel(form), symbolic, record.branches)

    names = [name for name, (_, value) in fields.items() if traceable(value)]
    for symbolic in [names, *([n for n in names if n != left] for left in names), []]:
        with suppress(Exception):  # The user's code may do anything that a traced value cannot.
            return read([trace(form, rows, symbolic, numpy) for rows in data])
    others = [copy.copy(form).state(rows) for rows in data[1:]]
    return read([(untraced, Record()) for untraced in (program, *others)])


def _require_same(problem: Problem, program: Program) -> None:
    """Compare the tree with the untraced program at one point."""
    rng, values = np.random.default_rng(0), {}
    for symbol in problem.variables:
        variable = program.variables[symbol.name]
        cvxpy_internals.assign(variable, rng.uniform(0.1, 1, variable.shape) / variable.size)
        values[symbol] = np.reshape(variable.value, symbol.shape)
    pairs: list[Any] = [(problem.objective, (), program.objective.args[0])]
    for c in problem.constraints:
        stated: Any = program.constraints.get(c.multiplier.name)
        if c.named and c.relation != "∈":
            body = -stated.expr if isinstance(stated, cp.NonNeg) else stated.expr
            pairs.append((c.body, c.indices, body))
    with np.errstate(all="ignore"):
        for expr, indices, stated in pairs:
            ours, theirs = np.ravel(evaluate(expr, indices, values)), np.ravel(stated.value)
            scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0) + 1e-4
            if not np.allclose(ours, theirs, AGREEMENT, AGREEMENT * scale, equal_nan=True):
                raise Unsupported("it could not be read faithfully")
    for variable in program.variables.values():
        variable.value = None


def made_up(formulation: Any, n: int, d: int, k: int, weighted: bool, like: Data | None) -> Data:
    """Random rows. A kernel of rank d stands in for any other."""
    rng = np.random.default_rng([n, d])
    shares = np.arange(2.0, k + 2)
    labels = np.concatenate([np.arange(k), rng.choice(k, n - k, p=shares / shares.sum())])
    X = rng.normal(size=(n, d)) + labels[:, None] * (-1) ** np.arange(d)
    weight = rng.uniform(0.5, 2, n) if weighted else None
    kernel = (lambda A, B: A @ B.T) if has_kernel(formulation) else None
    samples = Samples.read(X, labels, weight, kernel)
    if like is not None and like.samples.side is not None:
        side = side_rows(like.side, rng.integers(like.n, size=n))
        samples = dataclasses.replace(samples, side=side)
    if getattr(formulation, "unlabelled", None) is not None:
        samples = samples.with_unlabelled(rng.normal(size=(n // 2 + d, d)))
    return Data.of(samples, multiclass=k > 2)


def _trials(formulation: Any, data: Data | None, weighted: bool) -> Iterator[Sequence[Data]]:
    """Data to trace the statement on: first with N, d and classes varied, then with fixed sizes."""
    shapes = [np.shape(value) for _, value in own_fields(formulation).values() if traceable(value)]
    fixed = sorted({length for shape in shapes for length in shape if length <= 1000})
    classes = [(3, 7), (3, 3)] if formulation.multiclass else [(2, 2)]
    widths = [*WIDTHS, *((d, d) for d in fixed), WIDTHS[0][:1] * 2]
    if data is not None:
        classes[1:] = [(len(data.classes),) * 2] * (len(classes) - 1)
        widths[len(WIDTHS) :] = [(data.d, data.d)] if data.linear and data.d <= 1000 else []
    for ds in widths:
        for ks in classes:
            yield [
                made_up(formulation, (4 + r) * d + 5 * k + 2 * r + 1, d, k, weighted, data)
                for r, (d, k) in enumerate(zip(ds, ks, strict=True))
            ]
    if data is not None:
        yield [data]
        return
    for n in (n for n in fixed if n > 3):
        for ds in (WIDTHS[0], *((d, d) for d in fixed if d != n)):
            yield [made_up(formulation, n, d, classes[0][0], weighted, None) for d in ds]


def in_general(
    formulation: Any,
    data: Data | None = None,
    weighted: bool = False,
    including: bool = False,
    numpy: bool = False,
) -> Observed:
    """The problem for rows of any size, or for as many sizes as its ``state`` allows.

    With ``including``, it is also the problem on the very rows of ``data``. For ``numpy``,
    see ``TracedNumPy``.
    """
    for rows in _trials(formulation, data, weighted):
        if including and data is not None and rows[0] is not data:
            rows = [*rows, data]
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return observe(formulation, rows, weighted, numpy)
        except Exception as error:  # Whatever the user's code raises on made-up rows.
            if rows[0] is data:
                raise
            cause = error
    raise ValueError(
        f"{type(formulation).__name__} can be stated only on real data: pass X, y and any side "
        f"data. On made-up rows, it failed with: {cause}"
    ) from cause
