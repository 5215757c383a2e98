"""A solved problem, and the questions that go back to its data."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from cvxclass.core import threads
from cvxclass.core.data import Data, Samples
from cvxclass.engine import optimal_set
from cvxclass.engine.answer import Answer
from cvxclass.engine.formulas import with_formulas
from cvxclass.engine.formulated import read_samples
from cvxclass.engine.recheck import recheck, stated_values
from cvxclass.engine.statement import Statement
from cvxclass.verify.exact import ExactSolution
from cvxclass.verify.render import Table, as_html
from cvxclass.verify.report import KKTReport
from cvxclass.verify.uniqueness import UniquenessReport


class Solution(Answer):
    """What ``solve`` returns. It is immutable and can be pickled.

    ``solution["name"]`` gives any stated variable or multiplier. Arrays with a value per sample
    have one for every row of the X that was passed, zero where the row took no part.

    Attributes
    ----------
    formulation
        A copy of the formulation that was solved.
    objective
        The value of that form's own objective.
    solver
        The solver's name, or ``"native"``. The report lists every stage.
    data
        The training rows, or None for a solution from a saved file or a pickled estimator.
    """

    @classmethod
    def of(cls, answer: Answer) -> "Solution":
        return cls(**{field.name: getattr(answer, field.name) for field in dataclasses.fields(cls)})

    def _stated_values(self, name: str) -> Mapping[str, Any]:
        return stated_values(self, name)

    @property
    def problem(self) -> Any:
        """A new ``cvxpy.Problem`` with this solution's values and dual values filled in."""
        program = Statement(self.formulation, self.training_data()).explicit.program
        program.fill(stated_values(self))
        return program.problem

    def kkt(
        self, X: Any = None, y: Any = None, sample_weight: Any = None, *, side: Any = None
    ) -> KKTReport:
        """The certificate. Given the training data, it is computed again from that."""
        solution = self if X is None else self.attached(X, y, sample_weight, side=side)
        return with_formulas(solution.report, self.formulation, solution.data)

    def _repr_html_(self) -> str:
        rows = []
        for name in self.values:
            value = np.asarray(self[name])
            first = ", ".join(f"{entry:.6g}" for entry in value.flat[:6]) + ", …" * (value.size > 6)
            rows.append((name, " × ".join(map(str, value.shape)), first))
        page = self.kkt().page()
        values = Table(("name", "shape", "value"), rows)
        return as_html(page._replace(tables=[values, *page.tables]))

    def uniqueness(
        self, X: Any = None, y: Any = None, sample_weight: Any = None
    ) -> UniquenessReport:
        """Whether w, b and alpha are the only optimal ones, and each multiplier's range.

        For the standard SVM, however it was stated. X and y are needed only if the solution was
        stored without them.

        Examples
        --------
        >>> import cvxclass as cc
        >>> square = [[1, 1], [1, -1], [-1, 1], [-1, -1]]
        >>> report = cc.HardMarginPrimal().solve(square, [1, 1, -1, -1]).uniqueness()
        >>> report.alpha_unique, report.alpha_range[0].round(9).tolist()
        (False, [0.0, 0.5])
        """
        with threads.cores():
            return optimal_set.uniqueness(self if X is None else self.attached(X, y, sample_weight))

    def exact(
        self, X: Any = None, y: Any = None, sample_weight: Any = None, *, decimal: bool = False
    ) -> ExactSolution:
        """The optimum in fractions, with every KKT condition verified in rational arithmetic.

        For the standard SVM with a linear or polynomial kernel, on small data. X and y are
        needed only if the solution was stored without them.

        Fractions in the data, weights and parameters count as they are. A float counts at its
        binary value, or with ``decimal=True`` as the decimal that it prints as: 0.1 is then 1/10.

        Examples
        --------
        >>> import cvxclass as cc
        >>> proof = cc.HardMarginPrimal().solve([[0], [3]], [-1, 1]).exact()
        >>> proof.w, proof.b, proof.objective
        ((Fraction(2, 3),), Fraction(-1, 1), Fraction(2, 9))
        """
        with threads.cores():
            return optimal_set.exact(
                self if X is None else self.attached(X, y, sample_weight), decimal
            )

    def derivative(self, parameter: str, *, direction: int | None = None) -> dict[str, Any]:
        """How the optimum moves with a parameter, from the KKT system.

        Returns a dictionary with the derivative of ``"objective"``, of each variable and
        multiplier, and of the classifier's ``"b"`` and ``"w"`` or ``"c"``. A name whose optimal
        value is not unique is left out. The problem must be one that the native solvers take.

        Parameters
        ----------
        parameter
            The name of a number, such as ``"C"`` or ``"kernel__gamma"``. With ``"sample_weight"``
            each derivative has a last axis of rows, which is NaN for a row that took no part.
        direction
            1 for the derivative from the right, and -1 for that from the left. Without it, a kink
            raises ``ValueError``.

        Examples
        --------
        >>> import cvxclass as cc
        >>> rates = cc.SoftMarginPrimal(C=0.3).solve([[-1], [1]], [-1, 1]).derivative("C")
        >>> round(rates["objective"], 6), rates["w"].round(6).tolist()
        (0.8, [2.0])
        """
        from cvxclass.engine.sensitivity.derivative import derivative

        with threads.cores():
            return derivative(self, parameter, direction)

    def attached(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, side: Any = None
    ) -> "Solution":
        """The solution with its training data, which must be the same, and a fresh report."""
        return self.attached_to(self.read_training_data(X, y, sample_weight, side))

    def read_training_data(self, X: Any, y: Any, sample_weight: Any, side: Any) -> Samples:
        """The rows as they were solved. The fingerprint tells whether they still need scaling."""
        samples, source = read_samples(self.formulation, X, y, sample_weight, side), self.provenance
        if source.standardization is None or samples.fingerprint == source.fingerprint:
            return samples
        if samples.format.shape != source.format.shape:
            return samples
        return read_samples(
            self.formulation, source.standardization(samples.inputs), y, sample_weight, side
        )

    def attached_to(self, samples: Samples, *, distrust: bool = False) -> "Solution":
        """As ``attached``, for data that has been read already.

        With ``distrust``, as for any solution from a file, the report also checks that the stored
        rows, values and decision function are the ones that it certifies.
        """
        source = self.provenance
        known = source.fingerprint if self.data is None else self.data.samples.fingerprint
        if samples.fingerprint != known or len(samples) != source.n_samples:
            raise ValueError(
                "This is not the data that the solution was trained on: the fingerprints differ. "
                "Pass the same rows in the same order, with the same labels, weights and side data."
            )
        if source.from_file:
            source.require_fit(samples)
        data = Data(samples, source.rows, source.labels, source.classes)
        solution = dataclasses.replace(self, data=data)
        with threads.cores():
            return dataclasses.replace(
                solution, report=recheck(solution, distrust or source.from_file)
            )


def only_solution(model: Any, taker: str) -> Solution:
    """A Solution itself, or that of a fitted estimator which solved one problem."""
    if isinstance(model, Solution):
        return model
    name, solutions = type(model).__name__, getattr(model, "solutions_", None)
    if solutions is None:
        raise ValueError(
            f"{taker} takes a Solution or a fitted cc.SVC or cc.Classifier, not this {name}. Pass "
            "what formulation.solve(X, y) or fit returns."
        )
    if len(solutions) > 1:
        raise ValueError(
            f"{taker} takes one problem, and this {name} solved {len(solutions):,}. Pass each of "
            "its solutions_, such as model.solutions_[0]."
        )
    return solutions[0]
