"""The base of every formulation, and those made from another: with constraints, or as its dual."""

import copy
import inspect
import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import FunctionType
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.core.data import Data
from cvxclass.core.program import Program
from cvxclass.engine.classifiers import NamedValues
from cvxclass.engine.conic.answers import ConicStatement
from cvxclass.engine.duals import duality_of
from cvxclass.engine.formulated import read_data, settled, stated
from cvxclass.engine.solvable import Solvable
from cvxclass.engine.statement import Statement
from cvxclass.kernels.standard import Linear
from cvxclass.solvers.conic.dualize import dual_program

# The symbolic package imports CVXPY, so it is loaded only when it is used.
if TYPE_CHECKING:
    from cvxclass.symbolic.derivation import Derivation
    from cvxclass.symbolic.markup import Sheet


@dataclass(repr=False)
class Formulation(Solvable):
    """A classifier as an optimization problem. A subclass is a dataclass that defines ``state``.

    It holds parameters only. If one of them is named ``kernel``, ``data.X`` holds coordinates in
    that kernel's feature space.

    Examples
    --------
    >>> import cvxpy as cp
    >>> @dataclass
    ... class Widest(Formulation):
    ...     def state(self, data):
    ...         w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
    ...         margins = cp.multiply(data.y, data.X @ w + b)
    ...         return Program(cp.Minimize(cp.norm1(w)), alpha=margins >= 1)
    >>> solution = Widest().solve([[0, 0], [4, 1]], ["no", "yes"])
    >>> solution.w.round(9).tolist(), solution.kkt().ok
    ([0.5, 0.0], True)
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # @dataclass would otherwise write a repr that prints every array in full.
        cls.__repr__ = cls.__repr__  # type: ignore[method-assign]

    def derivation(self, X: Any = None, y: Any = None, side: Any = None) -> "Derivation":
        """The way from this problem to its dual, in steps.

        Data is needed only if the statement reads side data, or fits only some shapes of X.
        """
        from cvxclass.symbolic.derivation import Derivation

        return Derivation(self, None if X is None else read_data(self, X, y, None, side))

    def dual(self, n: float | None = None) -> "Formulation":
        """The derived dual. If a term has no known conjugate, it is the dual of the conic form."""
        from cvxclass.symbolic.derivation import is_closed

        if n is not None:
            raise ValueError("The automatic dual takes N from the data. Call dual() without n.")
        return AutomaticDual(self) if is_closed(self) is False else DerivedDual(self)

    def subject_to(self, **constraints: Callable[..., Any]) -> "Formulation":
        """The same problem with more constraints, each named after its multiplier.

        Each is a function of the variables by name, and may take the ``Data`` as well.

        Examples
        --------
        >>> import cvxclass as cc
        >>> capped = cc.SoftMarginPrimal(C=10).subject_to(cap=lambda v: v["w"] <= 0.5)
        >>> solution = capped.solve([[-1], [1]], [-1, 1])
        >>> solution.w.tolist(), solution["cap"].round(9).tolist()
        ([0.5], [19.5])
        """
        return Constrained(self, constraints)

    def mathematics(self) -> "Sheet":
        """The problem as it would stand on a slide, read from ``state``."""
        from cvxclass.symbolic.derivation import statement

        return statement(self, repr(self))

    def latex(self) -> str:
        """The problem in LaTeX, for a displayed equation. It needs amsmath."""
        return self.mathematics().latex(heading=False)

    def __repr__(self) -> str:
        shown = self.get_params(deep=False)
        if type(shown.get("kernel")) is Linear:
            del shown["kernel"]
        if shown.get("fit_intercept") is True:
            del shown["fit_intercept"]
        return f"{type(self).__name__}({', '.join(f'{k}={_brief(v)}' for k, v in shown.items())})"

    def __str__(self) -> str:
        return str(self.mathematics())

    def _repr_latex_(self) -> str:
        return self.mathematics()._repr_latex_()


def _brief(value: Any) -> str:
    """The value's repr, or for a table of numbers only its shape."""
    if isinstance(value, FunctionType):
        return value.__name__  # Its repr has an address, which differs from run to run.
    shape = getattr(value, "shape", (len(value),) if isinstance(value, list) else ())
    large = isinstance(shape, tuple) and np.prod(shape) > 8
    return f"<array of {' × '.join(map(str, shape))}>" if large else repr(value)


@dataclass(repr=False)
class Derived(Formulation):
    """A problem built on ``base``, whose parameters it offers under their own names."""

    base: Formulation

    def validate(self) -> None:
        if not isinstance(self.base, Formulation):
            raise ValueError(f"base must be a Formulation, not {self.base!r}.")
        self.base.validate()

    @property
    def multiclass(self) -> bool:  # type: ignore[override]
        return self.base.multiclass

    def _inherited(self) -> dict[str, Any]:
        found = self.base.get_params() if "base" in vars(self) else {}
        return {k: v for k, v in found.items() if k.split("__")[0] not in ("base", "constraints")}

    def __getattr__(self, name: str) -> Any:
        if name not in (inherited := self._inherited()):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}.")
        return inherited[name]

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._inherited():
            self.set_params(**{name: value})
        else:
            super().__setattr__(name, value)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return super().get_params(deep=False) | (self._inherited() if deep else {})

    def set_params(self, **params: Any) -> Self:
        own = self.get_params(deep=False)
        own |= {name: params.pop(name) for name in list(params) if name in own}
        own["base"] = copy.copy(own["base"]).set_params(**params)
        vars(self).update(vars(type(self)(**own)))
        return self

    def classifier(self, data: Data, values: Mapping[str, Any]) -> Callable[[Any], Floats]:
        return self.base.classifier(data, values)


class Rules(dict[str, Callable[..., Any]]):
    """Functions by name, which can be pickled even if they are lambdas."""

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        return Rules, (), cloudpickle.dumps(dict(self))

    def __setstate__(self, pickled: bytes) -> None:
        self.update(pickle.loads(pickled))

    def __deepcopy__(self, memo: Any) -> "Rules":
        return Rules(self)


@dataclass(repr=False)
class Constrained(Derived):
    """What ``formulation.subject_to(...)`` returns."""

    constraints: Mapping[str, Callable[..., Any]]

    def __post_init__(self) -> None:
        if not isinstance(self.constraints, Rules):
            self.constraints = Rules(self.constraints)
        self.validate()

    def validate(self) -> None:
        super().validate()
        for name, rule in self.constraints.items():
            if not callable(rule):
                raise ValueError(
                    f'Give {name} as a function of the variables, as in lambda v: v["w"] >= 0.'
                )

    def state(self, data: Data) -> Program:
        program = stated(self.base, data)
        variables, added = _Variables(program.variables), {}
        for name, rule in self.constraints.items():
            if name in program.constraints:
                raise ValueError(f"{self.base!r} has a constraint {name!r}. Choose another name.")
            arguments = inspect.signature(rule).parameters.values()
            wants_data = sum(argument.default is argument.empty for argument in arguments) > 1
            added[name] = rule(variables, data) if wants_data else rule(variables)
        return Program(program.objective, **program.constraints, **added)

    def __repr__(self) -> str:
        return f"{self.base!r}.subject_to({', '.join(self.constraints)})"


class _Variables(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        raise ValueError(f"The problem has no variable {name!r}. It has {', '.join(self)}.")


@dataclass(repr=False)
class AutomaticDual(Derived):
    """The dual of the conic form, for a problem with a term that has no known conjugate.

    Its variables are named after the constraints of ``base``, and its equalities after the
    variables, so each problem's multipliers are the other's variables.
    """

    def state(self, data: Data) -> Program:
        statement = ConicStatement.of(Statement(self.base, data))
        if statement.integer:
            raise ValueError(
                f"{self.base!r} is mixed-integer, so no dual has the same optimum. Solve it as it "
                "is: the report gives the solver's bound."
            )
        return dual_program(statement.compiled)

    def classifier(self, data: Data, values: Mapping[str, Any]) -> Callable[[Any], Floats]:
        multipliers = values.keys() - getattr(values, "variables", ())
        statement = getattr(values, "statement", None)
        return self.base.classifier(data, NamedValues(values, multipliers, statement))

    @property
    def _primal(self) -> Formulation:
        return self.base

    def primal(self) -> Formulation:
        """The problem that this is the dual of."""
        return self.base

    def dual(self, n: float | None = None) -> Formulation:
        """The problem that this is the dual of."""
        return self.base if n is None else super().dual(n)

    def mathematics(self) -> "Sheet":
        from cvxclass.symbolic.derivation import dual_statement

        return dual_statement(self.base, repr(self), conic=type(self) is AutomaticDual)

    def __repr__(self) -> str:
        return f"{self.base!r}.dual()"


@dataclass(repr=False)
class DerivedDual(AutomaticDual):
    """What ``formulation.dual()`` returns: the dual that ``derivation()`` arrives at.

    It is derived anew on the rows that it is stated on, and solved like any other problem.
    """

    #: ``state`` refuses whatever its primal is refused for, so it needs no vetting of its own.
    _is_vetted = True

    @property
    def _conic_dual(self) -> Formulation:
        return AutomaticDual(self.base)

    def state(self, data: Data) -> Program:
        from cvxclass.symbolic.duality import derive_on

        if data.symbolic:
            raise ValueError("A dual is derived on numbers.")
        if data.substitute is None:
            _ = Statement(self.base, data).explicit
        duality = derive_on(settled(self.base, data), data)
        return super().state(data) if duality is None else duality.program()

    def classifier(self, data: Data, values: Mapping[str, Any]) -> Callable[[Any], Floats]:
        statement = getattr(values, "statement", None)
        if statement is None or statement.formulation is not self:
            statement = Statement(self, data)
        if (duality := duality_of(statement)) is None:
            return super().classifier(data, NamedValues(values, getattr(values, "variables", ())))
        variables = [symbol.name for symbol in duality.primal.variables]
        return self.base.classifier(data, NamedValues(duality.recover(values), variables))
