"""What the engine asks of a formulation: its parameters, its ``state`` and its ``classifier``."""

import copy
import dataclasses
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any, Protocol, TypeVar

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.core.data import Data, Samples
from cvxclass.core.parameters import Parameters
from cvxclass.core.program import Program

Form = TypeVar("Form")


class Formulated(Protocol):
    @property
    def multiclass(self) -> bool: ...
    def validate(self) -> None: ...
    def get_params(self, deep: bool = True) -> dict[str, Any]: ...
    def state(self, data: Data) -> Program: ...
    def classifier(self, data: Data, values: Mapping[str, Any]) -> Callable[[Any], Floats]: ...


def shortcut(form: Any, name: str) -> Any:
    """A private attribute by which a built-in class spares the engine some reading, or None.

    Only the class that defines it has it. A subclass may state another problem, so it is read.
    """
    return getattr(form, name) if name in vars(type(form)) else None


def is_built_in_form(form: Any) -> bool:
    """Whether this is one of the four standard forms itself, whose problem needs no reading."""
    return bool(shortcut(form, "_is_known"))


def is_built_in_svm(form: Any) -> bool:
    """The same, with the hinge loss."""
    return is_built_in_form(form) and form.hinge


def primal_of(form: Any) -> Any:
    """The formulation that this one was derived from as its dual, or None."""
    return shortcut(form, "_primal")


def read_samples(form: Any, X: Any, y: Any, sample_weight: Any = None, side: Any = None) -> Samples:
    """The user's arrays, validated and copied."""
    form.validate()
    kernel, known = getattr(form, "kernel", None), is_built_in_form(form)
    if y is not None and shortcut(form, "_takes_no_labels"):
        raise ValueError(f"{type(form).__name__} takes no labels. Leave y out.")
    if y is None and not (known or form.multiclass):
        samples = Samples.without_labels(X, sample_weight, kernel)
    else:
        # Any other problem starts from centred rows, and gives them up if its statement needs that.
        samples = Samples.read(X, y, sample_weight, kernel, not known or bool(form.fit_intercept))
    return samples.with_side(side, X).with_unlabelled(getattr(form, "unlabelled", None))


def read_data(form: Any, X: Any, y: Any, sample_weight: Any = None, side: Any = None) -> Data:
    """The rows that ``state`` receives."""
    return Data.of(read_samples(form, X, y, sample_weight, side), multiclass=form.multiclass)


def settled(form: Form, data: Data) -> Form:
    """A private copy for solving on these rows, with any parameter that awaits N filled in."""
    result: Any = copy.copy(form)
    for field in dataclasses.fields(result):
        value = getattr(form, field.name)
        if hasattr(value, "given_n"):
            setattr(result, field.name, value.given_n(float(data.weight.sum())))
        elif isinstance(value, Parameters):
            setattr(result, field.name, settled(value, data))
    return result


def stated(form: Formulated, data: Data) -> Program:
    """``state``, which must return a program."""
    from cvxclass.core.cvxpy_internals import Uncopied

    labels_were_read = data.has_given_out("y")
    plain = data.linear and type(data.X) is np.ndarray
    with data.showing(Uncopied.of(data.X)) if plain else nullcontext():
        program = form.state(data)
    if not data.samples.labelled and data.has_given_out("y") and not labels_were_read:
        raise ValueError(
            "y is missing, and the statement reads it. Pass a label for each row of X."
        )
    if not isinstance(program, Program):
        raise ValueError(
            f"{type(form).__name__}.state returned a {type(program).__name__}. Return "
            "cc.Program(objective, name=constraint, ...)."
        )
    return program
