"""A stated optimization problem, with a name for every variable and multiplier."""

from collections.abc import Callable, Mapping
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxclass.core.arrays import dense

if TYPE_CHECKING:
    import cvxpy as cp


class Program:
    """An objective and its constraints, each constraint named after its multiplier.

    Constraints given without a name, singly or in a list, are ``constraint1``, ``constraint2`` and
    so on.

    Attributes
    ----------
    problem
        The ``cvxpy.Problem``, to read or to solve as you like.
    variables, constraints
        CVXPY's objects, by name. Variables without one are ``unnamed1``, ``unnamed2`` and so on.

    Examples
    --------
    >>> import cvxpy as cp
    >>> x = cp.Variable(name="x")
    >>> program = Program(cp.Minimize(cp.square(x)), price=x >= 3)
    >>> _ = program.problem.solve(solver="CLARABEL")
    >>> {name: round(float(value), 3) for name, value in program.values().items()}
    {'x': 3.0, 'price': 6.0}
    """

    def __init__(
        self, objective: "cp.Minimize | cp.Maximize", /, *unnamed: Any, **constraints: Any
    ) -> None:
        import cvxpy as cp

        from cvxclass.core.cvxpy_internals import Problem
        from cvxclass.core.rewriting import rewritten

        listed = [c for part in unnamed for c in (part if type(part) in (list, tuple) else [part])]
        free = (name for k in count(1) if (name := f"constraint{k}") not in constraints)
        constraints = dict(zip(free, listed, strict=False)) | constraints
        if not isinstance(objective, cp.Minimize | cp.Maximize):
            raise ValueError("Wrap the objective in cp.Minimize(...) or cp.Maximize(...).")
        for name, constraint in constraints.items():
            if not isinstance(constraint, cp.Constraint):
                raise ValueError(
                    f"{name} is a {type(constraint).__name__}, not a CVXPY constraint. Give each "
                    "name one constraint that involves a variable, such as xi >= 0."
                )
        done: dict[int, Any] = {}
        self.objective = rewritten(objective, done)
        self.constraints: dict[str, Any] = {k: rewritten(c, done) for k, c in constraints.items()}
        self.problem = Problem(self.objective, list(self.constraints.values()))
        # CVXPY's own name for a variable differs each time that the problem is stated.
        found, spare = self.problem.variables(), (f"unnamed{k}" for k in count(1))
        names = [next(spare) if v.name() == f"var{v.id}" else v.name() for v in found]
        self.variables = dict(zip(names, found, strict=True))
        if taken := [name for name in names if names.count(name) > 1 or name in constraints]:
            raise ValueError(
                f"The name {taken[0]!r} is used twice. Give each variable and constraint its own."
            )
        #: Set by the formulation that stated this program.
        self.certify: Callable[[Program], Any] | None = None
        self.display: Callable[[], Any] | None = None

    def values(self) -> dict[str, Any]:
        """The current value of each variable and multiplier that has one."""
        found = {name: variable.value for name, variable in self.variables.items()}
        found |= {name: constraint.dual_value for name, constraint in self.constraints.items()}
        # CVXPY splits the multiplier of a curved cone into a list, which is left out here.
        return {k: dense(v) for k, v in found.items() if not isinstance(v, list | None)}

    def fill(self, values: Mapping[str, Any]) -> None:
        """Write a point into ``problem``, as if a solver had found it."""
        from cvxclass.core import cvxpy_internals

        primal = {v.id: np.reshape(values[name], v.shape) for name, v in self.variables.items()}
        dual = {}
        for name in self.constraints.keys() & values.keys():
            constraint, value = self.constraints[name], values[name]
            kind = type(constraint).__name__
            if kind == "PowCone3D":
                dual[constraint.id] = np.reshape(value, (-1, 3)).T
            elif kind != "RSOC":  # Its multiplier here is that of the equivalent SOC.
                flat = kind in ("SOC", "ExpCone")
                dual[constraint.id] = value if flat else np.reshape(value, constraint.shape, "F")
        cvxpy_internals.fill(self.problem, primal, dual)

    def solution(self) -> Any:
        """The values in ``problem``, after you have solved it, as a Solution with its report.

        The point is judged as it stands, so look at ``kkt().ok``.
        """
        if self.certify is None:
            raise ValueError("Only a program from formulation.program(X, y) has a Solution.")
        if any(variable.value is None for variable in self.variables.values()):
            raise ValueError(
                f"The problem holds no values (its status is {self.problem.status}). "
                "Call program.problem.solve(solver=...) first."
            )
        return self.certify(self)

    def _repr_latex_(self) -> str | None:
        return None if self.display is None else self.display()._repr_latex_()

    def __str__(self) -> str:
        if self.display is not None:
            return str(self.display())
        lines = [f"{name}: {constraint}" for name, constraint in self.constraints.items()]
        return str(self.objective) + "".join(
            f"\n{'subject to' if k == 0 else '':<10} {line}" for k, line in enumerate(lines)
        )
