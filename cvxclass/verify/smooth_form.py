"""A program with its logistic terms kept as functions, in place of exponential cones.

The cones hold log(1 + eᵛ) as the difference from 1 of another number, so a loss of 1e-12 keeps
four digits there. A tangent to the function keeps them all, and lies below it: any bound on the
problem with tangents is a bound on the stated one.
"""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

from cvxclass.core.arrays import Floats, Indices
from cvxclass.core.program import Program
from cvxclass.verify.conic_form import Compiled, Conic


@dataclass(frozen=True, eq=False)
class SmoothForm:
    """The objective of ``rest``, plus Σ ``weights`` log(1 + exp(x[``columns``]))."""

    rest: Compiled
    columns: Indices
    weights: Floats

    @classmethod
    def of(cls, program: Program) -> "SmoothForm | None":
        """None, unless the objective adds up logistic terms of affine expressions."""
        ties: dict[str, Any] = {}
        objective = _with_arguments(program.objective, ties)
        if not ties:
            return None
        linear = Program(objective, **program.constraints, **ties)
        if not linear.problem.is_dcp():  # An atom around a term relied on its sign.
            return None
        compiled = Compiled.of(linear)
        conic = compiled.conic
        places = {v.id: compiled.columns[name] for name, v in linear.variables.items()}
        columns = np.concatenate([np.ravel(places[tie.args[0].id]) for tie in ties.values()])
        # A term inside another atom has left a trace in more than the row that ties it.
        if np.any(np.diff(conic.transposed.indptr)[columns] > 1) or conic.diagonal[columns].any():
            return None
        q = conic.q.copy()
        q[columns] = 0
        rest = Compiled(
            program,
            dataclasses.replace(conic, q=q),
            {name: places[variable.id] for name, variable in program.variables.items()},
            {name: rows for name, rows in compiled.rows.items() if name not in ties},
            compiled.sign,
        )
        return cls(rest, columns, conic.q[columns])

    def value(self, x: Floats) -> float:
        conic, losses = self.rest.conic, np.logaddexp(0, x[self.columns])
        return float(x @ (conic.P @ x) / 2 + conic.q @ x + conic.r + self.weights @ losses)

    def tangent(self, x: Floats) -> Compiled:
        """The program with each logistic term replaced by its tangent at x."""
        conic, v = self.rest.conic, x[self.columns]
        q = conic.q.copy()
        q[self.columns] = self.weights * expit(v)
        # The tangent's value at 0 is an entropy, in which nothing cancels.
        heights = expit(v) * np.logaddexp(0, -v) + expit(-v) * np.logaddexp(0, v)
        r = conic.r + float(self.weights @ heights)
        return dataclasses.replace(self.rest, conic=dataclasses.replace(conic, q=q, r=r))

    def model(self, x: Floats) -> Conic:
        """The same, with the terms' curvature at x."""
        conic, v, bend = self.tangent(x).conic, x[self.columns], np.zeros(len(x))
        bend[self.columns] = self.weights * expit(v) * expit(-v)
        P, r = sp.csc_array(conic.P + sp.diags_array(bend)), conic.r + float(bend @ x**2) / 2
        return dataclasses.replace(conic, P=P, q=conic.q - bend * x, r=r)


def _with_arguments(expression: Any, ties: dict[str, Any]) -> Any:
    """A copy with a new variable for each logistic term, which ``ties`` sets to its argument."""
    import cvxpy as cp

    if not expression.args or not expression.variables():
        return expression
    if isinstance(expression, cp.logistic) and expression.args[0].is_affine():
        argument = cp.Variable(expression.shape, name=f"argument {len(ties)}")
        ties[f"tie {len(ties)}"] = argument == expression.args[0]
        return argument
    parts = [_with_arguments(part, ties) for part in expression.args]
    same = all(new is old for new, old in zip(parts, expression.args, strict=True))
    return expression if same else expression.copy(parts)
