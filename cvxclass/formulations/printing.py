"""The mathematics of any formulation, read from its ``state`` on made-up rows.

Stating it twice, on other rows and with other parameters, shows which numbers are literal and which
stand for a parameter or for the size of the data.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxclass.core.data import Data, Samples
from cvxclass.core.parameters import is_number
from cvxclass.core.program import Program
from cvxclass.engine.formulated import settled
from cvxclass.formulations.mathematics import Mathematics, latex_text
from cvxclass.formulations.notation import ATOM, FIRST_WORD, Notation, number
from cvxclass.kernels.standard import RBF, Linear
from cvxclass.kernels.supplied import as_kernel
from cvxclass.verify.stated import declared

if TYPE_CHECKING:
    from cvxclass.formulations.base import Formulation

#: The numbers of features to try, for a statement that refers to particular ones.
WIDTHS = (8, 64)


@dataclass(frozen=True)
class Worded(Mathematics):
    """A statement whose formulas hold the user's own words, which stay text in LaTeX."""

    words: Sequence[str] = ()

    def text(self, heading: str) -> str:
        table = dict(enumerate(self.words, FIRST_WORD))
        return Mathematics(
            self.sense,
            self.variables.translate(table),
            self.objective.translate(table),
            [(name, formula.translate(table)) for name, formula in self.constraints],
            [line.translate(table) for line in self.where],
        ).text(heading)

    def latex(self, heading: str) -> str:
        table = dict(enumerate(map(latex_text, self.words), FIRST_WORD))
        signs = {ord("∘"): r"\circ ", ord("⪰"): r"\succeq "}
        return super().latex(heading).translate(table | signs)


def describe(formulation: "Formulation", *, lagrangian: bool = False) -> Mathematics | None:
    """The stated problem, or its Lagrange dual. None if ``state`` needs the real data to run."""
    parameters = formulation.get_params()
    lengths = [len(value) for value in parameters.values() if isinstance(value, np.ndarray | list)]
    for width, step in [(w, 0) for w in lengths] + [(w, step) for step in (1, 0) for w in WIDTHS]:
        try:
            return _describe(formulation, width, step, lagrangian)
        except Exception:  # Whatever the user's code raises on made-up rows, printing must not.
            continue
    return None


def _describe(formulation: "Formulation", width: int, step: int, lagrangian: bool) -> Mathematics:
    data, other_data = _rows(formulation, 17, width), _rows(formulation, 19, width + step)
    private = settled(formulation, data)
    parameters = {k: v for k, v in private.get_params().items() if "__" not in k}
    program, other = private.state(data), _varied(private, other_data, parameters)

    numbers: list[float] = []
    other_numbers: list[float] = []
    _written(program, _recording(data, parameters, numbers), lagrangian)
    _written(other.state(other_data), _recording(other_data, parameters, other_numbers), lagrangian)
    notation = Notation(data, parameters)
    if len(numbers) != len(other_numbers):
        notation.meanings["X"] = f"{data.n} × {data.d} in this example"
        return _written(program, notation, lagrangian)
    sizes = [{"N": rows.weight.sum(), "n": rows.n, "d": rows.d} for rows in (data, other_data)]
    before, after = parameters | sizes[0], other.get_params() | sizes[1]
    symbols = {k: (v, after[k]) for k, v in before.items() if is_number(v) and v != after[k]}
    partners = iter(other_numbers)
    notation.scalar = lambda value: _symbolic(value, next(partners), symbols, notation)
    return _written(program, notation, lagrangian)


def _rows(formulation: "Formulation", n: int, d: int) -> Data:
    random = np.random.default_rng(n)
    linear = type(as_kernel(getattr(formulation, "kernel", None))) is Linear
    X, weight = random.normal(size=(n, d)), random.uniform(1, 2, n)
    y = np.arange(n) % (3 if formulation.multiclass else 2)
    samples = Samples.read(X, y, weight, None if linear else RBF(1.0))
    return Data.of(samples, multiclass=formulation.multiclass)


def _varied(formulation: "Formulation", data: Data, parameters: dict[str, Any]) -> "Formulation":
    """A copy in which each number that may be fractional is changed by a factor of its own."""
    other = settled(formulation, data)
    for k, (name, value) in enumerate(parameters.items()):
        if is_number(value):
            try:
                trial = settled(other, data).set_params(
                    **{name: value * (1 - 0.1 / math.pi ** (k + 1))}
                )
                trial.state(data)
            except (TypeError, ValueError, IndexError):  # A count, which then prints as a number.
                continue
            other = trial
    return other


def _recording(data: Data, parameters: dict[str, Any], numbers: list[float]) -> Notation:
    def record(value: float) -> str:
        numbers.append(value)
        return ""

    return Notation(data, parameters, record)


def _symbolic(value: float, other: float, symbols: dict[str, Any], notation: Notation) -> str:
    """A number as a product of the symbols that changed in step with it."""
    if math.isclose(value, other, rel_tol=1e-9):
        return number(value)
    factors = itertools.product(symbols, (1, -1))
    for count, pool in enumerate(itertools.tee(factors, 3), 1):
        for chosen in itertools.combinations_with_replacement(pool, count):
            here, there = (math.prod(symbols[k][i] ** p for k, p in chosen) for i in (0, 1))
            if math.isclose(value / here, other / there, rel_tol=1e-9):
                if any(name == "N" for name, _ in chosen):
                    notation.meanings["N"] = "the sum of the sample weights"
                above, below = ([notation.word(k) for k, p in chosen if p == s] for s in (1, -1))
                lead = number(abs(value / here))
                text = "−" * bool(value / here < 0) + " ".join(
                    [lead] * (lead != "1" or not above) + above
                )
                under = " ".join(below)
                return text + (f"/({under})" if len(below) > 1 else f"/{under}" * len(below))
    return notation.unnamed(repr(value).encode())


def _written(program: Program, notation: Notation, lagrangian: bool) -> Worded:
    minimises = type(program.objective).__name__ == "Minimize"
    variables = ", ".join(map(notation.word, program.variables))
    objective = notation.of(program.objective.expr)
    where = [
        notation.word(name) + notation.word(f" is {', '.join(declared(variable))}")
        for name, variable in program.variables.items()
        if declared(variable)
    ]
    if lagrangian:
        terms, constraints = _priced(program, notation, minimises)
        where.insert(0, f"L = {objective}{terms}")
        over, of = notation.word(" over "), notation.word(" of ")
        objective = f"{'min' if minimises else 'max'}{over}{variables}{of}L"
        variables, minimises = ", ".join(map(notation.word, program.constraints)), not minimises
    else:
        constraints = [(name, notation.constraint(c)) for name, c in program.constraints.items()]
    if not notation.data.linear:
        where.append("X X′ = K")
    where += [name + notation.word(f" is {text}") for name, text in notation.meanings.items()]
    sense = "minimize" if minimises else "maximize"
    return Worded(sense, variables, objective, constraints, where, notation.words)


def _priced(
    program: Program, notation: Notation, minimises: bool
) -> tuple[str, list[tuple[str, str]]]:
    """The constraints' terms in the Lagrangian, and the conditions on their multipliers."""
    terms, signs = "", []
    for name, constraint in program.constraints.items():
        kind, sides, price = type(constraint).__name__, constraint.args, notation.word(name)
        if kind in ("Inequality", "Equality"):
            room = sides[1] - sides[0]
        else:
            room = -sides[0] if kind in ("Zero", "NonPos") else sides[0]
        several = len(sides) > 1 and room is sides[0]
        text = f"({', '.join(map(notation.of, sides))})" if several else notation.of(room, ATOM)
        terms += f" {'−' if minimises else '+'} {price}·{text}"
        if kind not in ("Equality", "Zero"):
            sign = f" ∈ {notation.word('dual ' + kind)}" if several else " ≥ 0"
            signs.append((f"{name}_slack", price + (" ⪰ 0" if kind == "PSD" else sign)))
    return terms, signs
