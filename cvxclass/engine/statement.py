"""A formulation on some rows: its program, and all that reading the program shows."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from cvxclass.core.data import Data
from cvxclass.core.errors import TooLarge
from cvxclass.core.parameters import Parameters
from cvxclass.core.program import Program
from cvxclass.engine.convexity import require_convex
from cvxclass.engine.formulated import (
    Formulated,
    is_built_in_form,
    primal_of,
    settled,
    shortcut,
    stated,
)
from cvxclass.kernels.spaces import KernelSpace
from cvxclass.model import meaning
from cvxclass.model.intercepts import absorbs_origin
from cvxclass.model.recognition import Recognised, recognise_on_symbol
from cvxclass.model.score import Score
from cvxclass.model.standard import Standard, as_standard
from cvxclass.solvers.cvxpy_route import (
    MAX_ENTRIES,
    MAX_KERNEL_ROWS,
    require_statable,
    stated_entries,
)
from cvxclass.verify.stated import Places

#: Names that are about features or the conic form, even where there are as many of those as rows.
NEVER_PER_ROW = {"w", "b", "quadratic", "epigraph", "subgradient", "subgradient_slack"}


class Statement:
    """Each part is worked out when a route first needs it."""

    def __init__(self, formulation: Any, data: Data) -> None:
        self.formulation, self.data = settled(formulation, data), data
        self.title = f"{self.formulation!r} on {data.n:,} rows"
        #: Whether the problem is known without reading, as for the four standard forms.
        self.known = is_built_in_form(formulation)

    @cached_property
    def primal(self) -> "Statement":
        """The statement that has the score: this one, or the one that it is the derived dual of."""
        form = primal_of(self.formulation)
        return self if form is None else Statement(form, self.data)

    @cached_property
    def recognised(self) -> Recognised:
        """The reading that the native solvers start from. With a kernel, X is only a symbol."""
        plain = self.primal is self and self.data.samples.unlabelled is None
        if isinstance(self.data.space, KernelSpace) and plain:
            form = settled(self.formulation, self.data)
            before = list(_attributes(form))
            found = recognise_on_symbol(lambda data: stated(form, data), self.data)
            # What a statement keeps on itself for its classifier must be numbers.
            if found is not None and before == list(_attributes(form)):
                return self._vetted(found)
        if isinstance(self.data.space, KernelSpace):
            self._require_small()
        return self._on_numbers

    @cached_property
    def standard(self) -> Standard | None:
        """C and the rest, if the reading is the standard SVM."""
        form = self.recognised.form
        return None if form is None else as_standard(form.composite, self.data)

    @cached_property
    def explicit(self) -> Recognised:
        """The program on numbers, for CVXPY's solvers."""
        self._require_small()
        return self._on_numbers

    def read_already(self) -> Recognised:
        """Whichever reading a route has made, so that asking about it costs no other."""
        return self._on_numbers if "_on_numbers" in vars(self) else self.recognised

    @cached_property
    def _on_numbers(self) -> Recognised:
        data = self.data.unread()
        found = Recognised(stated(self.formulation, data), data)
        if self.known:
            return found
        self._vetted(found)
        if getattr(data.space, "centred_on", None) is not None:
            reading = found.reading if self.primal is self else self.primal.explicit.reading
            if data.samples.unlabelled is not None or not absorbs_origin(reading):
                return Statement(self.formulation, data.about_origin())._on_numbers
        return found

    def _require_small(self) -> None:
        data, remedy = self.data, "Use fewer rows."
        if self.known:
            remedy = 'Use solver="native", or leave solver out.'
        elif "recognised" in vars(self) and (obstacle := self.recognised.obstacle):
            remedy += (
                f" The native solvers have no such limit, but do not apply because {obstacle}."
            )
        require_statable(data, remedy)
        if isinstance(data.space, KernelSpace) and len(data.joint_space) > MAX_KERNEL_ROWS:
            raise TooLarge(
                f"With a kernel, {len(data.joint_space):,} rows, labelled or not, are past CVXPY's "
                f"limit here of {MAX_KERNEL_ROWS:,}. Use fewer."
            )
        # Each row is compared with every class, in a difference of two scores.
        if (
            self.formulation.multiclass
            and 2 * len(data.classes) * stated_entries(data) > MAX_ENTRIES
        ):
            raise TooLarge(
                f"One problem for {len(data.classes):,} classes on {data.n:,} rows is past CVXPY's "
                f"limit here of {MAX_ENTRIES:,} coefficients. {remedy} cc.SVC solves two classes "
                "at a time."
            )

    def _vetted(self, found: Recognised) -> Recognised:
        # A vector with an entry per row may then be about the classes.
        if not (self.formulation.multiclass and self.data.n == len(self.data.classes)):
            meaning.require_rows_aligned(found.program, self.data)
        require_convex(found.program, found.data)
        if self.primal is not self or shortcut(self.formulation, "_is_vetted"):
            return found
        ignored = not found.data.has_given_out("weight") and (self.data.weight != 1).any()
        if ignored:
            composite = None if found.form is None else found.form.composite
            if not meaning.rows_are_constraints(found.reading, composite):
                raise ValueError(
                    f"{type(self.formulation).__name__}.state never reads data.weight, so "
                    "sample_weight would be ignored. Weigh each row's loss, as in "
                    "data.weight @ xi, or leave sample_weight out."
                )
        if not self.data.linear:
            self._require_invariant(found)
        return found

    def _require_invariant(self, found: Recognised) -> None:
        def state(X: Any) -> Program:
            data = self.data.unread(substitute=X)
            return stated(settled(self.formulation, data), data)

        if (place := meaning.basis_dependence(found.program, found.data, state)) is not None:
            raise ValueError(
                f"With {self.data.kernel!r}, {place} depends on the basis of the feature space, "
                "which is arbitrary. A kernel takes w only through data.X @ w and its 2-norm. For "
                "anything else, compute the features yourself and leave the kernel linear."
            )

    def places(self, found: Recognised) -> Places:
        """Knows which variables and multipliers have an entry per row."""
        data = self.data
        names = _as_long_as(found.program, data.n) - NEVER_PER_ROW
        # The length alone cannot tell rows from features if there are as many of each.
        if data.n < len(data.samples) and data.linear and data.n == data.d > len(data.classes):
            spare = np.flatnonzero(data.labels == np.bincount(data.labels).argmax())[0]
            fewer = data.subset(np.arange(data.n) != spare)
            names &= _as_long_as(stated(settled(self.formulation, fewer), fewer), fewer.n)
        elif data.n == found.data.d and isinstance(score := found.score, Score):
            # A symmetric X is X′ too, but weights are not multiplied by the labels.
            names -= {s.name for s, (_, by) in score.weights.parts.items() if not np.ptp(by)}
        return Places(data, frozenset(names))


def _attributes(form: Formulated | Parameters) -> Iterator[tuple[str, int]]:
    for name, value in vars(form).items():
        yield name, id(value)
        if isinstance(value, Parameters):
            yield from _attributes(value)


def _as_long_as(program: Program, n: int) -> set[str]:
    from cvxpy.constraints.cones import Cone

    named = program.variables | program.constraints
    return {k for k, part in named.items() if part.shape[:1] == (n,) and not isinstance(part, Cone)}
