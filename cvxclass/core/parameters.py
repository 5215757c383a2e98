"""Parameter handling shared by kernels and formulations."""

import dataclasses
import math
from fractions import Fraction
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np


@dataclasses.dataclass
class Parameters:
    """scikit-learn's ``get_params`` and ``set_params``, read from the dataclass fields."""

    def __post_init__(self) -> None:
        self.validate()

    if not TYPE_CHECKING:  # A type checker would take it to allow any attribute.

        def __setattr__(self, name: str, value: Any) -> None:
            super().__setattr__(name, unboxed(value))

    def validate(self) -> None:
        """Raise ``ValueError`` if a parameter is out of range."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name; ``deep`` adds nested ones, such as ``kernel__gamma``."""
        params = {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if f.init}
        for name, value in list(params.items()):
            if deep and isinstance(value, Parameters):
                params |= {f"{name}__{key}": inner for key, inner in value.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Change parameters in place. If any is refused, none changes."""
        values = self.get_params(deep=False)
        for key in sorted(params, key=len):
            name, _, inner = key.partition("__")
            if name not in values or (inner and not isinstance(values[name], Parameters)):
                raise ValueError(
                    f"{type(self).__name__} has no parameter {key!r}. "
                    f"Choose from {', '.join(self.get_params())}."
                )
            if inner:
                # A nested object may be shared with other owners, so it is replaced, not changed.
                values[name] = dataclasses.replace(values[name]).set_params(**{inner: params[key]})
            else:
                values[name] = params[key]
        vars(self).update(vars(type(self)(**values)))
        return self


class RoundedFraction(float):
    """The float nearest to a Fraction. Solvers compute with it, and ``exact()`` reads ``exact``."""

    exact: Fraction

    def __repr__(self) -> str:
        return str(self.exact)


def unboxed(value: Any) -> Any:
    """A number as one of Python's that NumPy and CVXPY compute with in float64.

    Left as they are, a float32 would round whatever it multiplies, and a Fraction would turn it
    into an array of objects.
    """
    if isinstance(value, Fraction):
        rounded = RoundedFraction(value)
        rounded.exact = value
        return rounded
    return value.item() if isinstance(value, np.number | np.bool_) else value


def as_given(value: Any) -> Any:
    """The Fraction that ``unboxed`` rounded; any other value as it is."""
    return value.exact if isinstance(value, RoundedFraction) else value


def is_number(value: Any) -> bool:
    """Whether value is a real number, and not a truth value."""
    return isinstance(value, Real) and not isinstance(value, bool)


def require_positive(name: str, value: Any, *, infinite: bool = False) -> None:
    """Refuse anything but a number above zero, which may be infinity only if ``infinite``."""
    if not (is_number(value) and value > 0 and (infinite or value < math.inf)):
        kind = "a positive number" if infinite else "a positive, finite number"
        raise ValueError(f"{name} must be {kind}, not {value!r}.")


def require_finite(name: str, value: Any) -> None:
    """Refuse anything but a finite number."""
    if not (is_number(value) and math.isfinite(value)):
        raise ValueError(f"{name} must be a finite number, not {value!r}.")


def require_count(name: str, value: Any, least: int = 1) -> None:
    """Refuse anything but a whole number from ``least`` up."""
    if not (is_number(value) and isinstance(value, Integral) and int(value) >= least):
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def require_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    """Refuse anything that is not one of the choices."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
