"""From a formulation to its problem as trees, checked against what ``state`` really returns.

Without data, ``state`` runs on two made-up sets of different sizes. A number that it takes from a
size then differs between them, and is not mistaken for a literal.
"""

import copy
import dataclasses
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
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
from cvxclass.symbolic.tracing import Record, Stateable, own_fields, trace, traceable
from cvxclass.symbolic.tree import Symbol, Unsupported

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
    symbolic: set[str] = field(default_factory=set)
    #: Python for each test of a parameter that ``state`` made, and the symbols that it needs.
    branches: list[tuple[str, list[Symbol]]] = field(default_factory=list)


def has_kernel(formulation: Any) -> bool:
    return type(as_kernel(own_fields(formulation).get("kernel", (None, None))[1])) is not Linear


def observe(formulation: Any, data: Sequence[Data], weighted: bool) -> Observed:
    """The problem on these sets of rows. Whatever cannot be traced stays a constant."""
    formulation = _with_numbers(formulation)
    programs = [copy.copy(formulation).state(rows) for rows in data[:1]]
    fields = own_fields(formulation)
    names = [name for name, (_, value) in fields.items() if traceable(value)]
    for symbolic in [names, *([n for n in names if n != left] for left in names), [], None]:
        try:
            if symbolic is None:
                programs += [copy.copy(formulation).state(rows) for rows in data[1:]]
                runs = [(program, Record()) for program in programs]
            else:
                runs = [trace(formulation, rows, symbolic) for rows in data]
            reader = Reader(
                Names([*programs[0].variables, *programs[0].constraints, *fields]), data, weighted
            )
            problem = reader.problem([program for program, _ in runs])
            _require_same(problem, programs[0])
        except Exception:  # The user's code may do anything that a traced value cannot.
            if symbolic is None:
                raise
            continue
        found = Observed(problem, reader, programs[0], has_kernel(formulation))
        found.symbolic = runs[0][1].symbolic - reader.fixed
        for test, outcome in runs[0][1].branches:
            if set(test.parameters()):
                uses: list[Symbol] = []
                text = reader.spell([test], uses)
                found.branches.append((text if outcome else f"not ({text})", uses))
        return found
    raise AssertionError


def _with_numbers(formulation: Any) -> Any:
    """A parameter that awaits N gets some number. It is shown as a symbol whatever that is."""
    result = copy.copy(formulation)
    for item in dataclasses.fields(formulation):
        value = getattr(formulation, item.name)
        if hasattr(value, "given_n") or hasattr(value, "state"):
            vars(result)[item.name] = (
                _with_numbers(value) if hasattr(value, "state") else value.given_n(1.0)
            )
    return result


def _require_same(problem: Problem, program: Program) -> None:
    """Compare the tree with the untraced program at one point."""
    rng, values = np.random.default_rng(0), {}
    for symbol in problem.variables:
        variable = program.variables[symbol.name]
        cvxpy_internals.assign(variable, rng.uniform(0.1, 1, variable.shape) / variable.size)
        values[symbol] = np.reshape(variable.value, [axis.size for axis in symbol.axes])
    pairs: list[Any] = [(problem.objective, (), program.objective.args[0])]
    for c in problem.constraints:
        stated: Any = program.constraints.get(c.multiplier.name)
        if c.named and c.relation != "∈":
            pairs.append(
                (c.body, c.indices, -stated.expr if isinstance(stated, cp.NonNeg) else stated.expr)
            )
    with np.errstate(all="ignore"):
        for expr, indices, stated in pairs:
            ours, theirs = np.ravel(evaluate(expr, indices, values)), np.ravel(stated.value)
            scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0) + 1e-4
            if not np.allclose(ours, theirs, AGREEMENT, AGREEMENT * scale, equal_nan=True):
                raise Unsupported("it could not be read faithfully")
    for variable in program.variables.values():
        variable.value = None


def _plain_product(A: Any, B: Any) -> Any:
    return A @ B.T


def made_up(formulation: Any, n: int, d: int, k: int, weighted: bool, like: Data | None) -> Data:
    """Rows of no significance. A kernel of rank d stands in for any other."""
    rng = np.random.default_rng([n, d])
    shares = np.arange(2.0, k + 2)
    labels = np.concatenate([np.arange(k), rng.choice(k, n - k, p=shares / shares.sum())])
    X = rng.normal(size=(n, d)) + labels[:, None] * (-1) ** np.arange(d)
    weight = rng.uniform(0.5, 2, n) if weighted else None
    kernel = _plain_product if has_kernel(formulation) else None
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
    formulation: Stateable,
    data: Data | None = None,
    weighted: bool = False,
    including: bool = False,
) -> Observed:
    """The problem for rows of any size, or for as many sizes as its ``state`` allows.

    With ``including``, it is also the problem on the very rows of ``data``.
    """
    for rows in _trials(formulation, data, weighted):
        if including and data is not None and rows[0] is not data:
            rows = [*rows, data]
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return observe(formulation, rows, weighted)
        except Exception as error:  # Whatever the user's code raises on made-up rows.
            if rows[0] is data:
                raise
            cause = error
    raise ValueError(
        f"{type(formulation).__name__} can be stated only on real data: pass X, y and any side "
        f"data. On made-up rows, it failed with: {cause}"
    ) from cause
