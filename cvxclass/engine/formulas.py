"""The derived KKT conditions for a report, and which of its residuals measure them."""

import dataclasses
from functools import partial
from typing import Any

import numpy as np

from cvxclass.core.data import Data
from cvxclass.engine.formulated import primal_of, settled
from cvxclass.engine.statement import Statement
from cvxclass.model.translation import Translation
from cvxclass.verify.conic import ConicReport
from cvxclass.verify.fenchel import CompositeReport
from cvxclass.verify.report import Formulas, KKTReport

#: Reading a statement on its own rows takes a factor of their Gram matrix.
MAX_FACTORED = 1000


def with_formulas(report: KKTReport, formulation: Any, data: Data | None) -> KKTReport:
    """The report, which derives its formulas if it is shown. The SVM's has them already."""
    general = isinstance(report, ConicReport | CompositeReport)
    if data is None or not general or primal_of(formulation) is not None:
        return report
    native = isinstance(report, CompositeReport)
    derive = partial(_formulas, settled(formulation, data), data, native)
    return dataclasses.replace(report, derive=derive)


def _formulas(formulation: Any, data: Data, native: bool) -> Formulas | None:
    from cvxclass.symbolic import conditions, display
    from cvxclass.symbolic.duality import derive
    from cvxclass.symbolic.notation import Printer
    from cvxclass.symbolic.observing import in_general

    # On other rows alone, state might take another branch.
    exact = data.linear or data.n <= MAX_FACTORED
    try:
        weighted = bool((data.weight != 1).any())
        observed = in_general(formulation, data.unread(), weighted, including=exact)
        derived = derive(observed)
    except Exception:  # Whatever the user's code raises, the report must still print.
        return None
    show = Printer(observed.problem.names.symbols, observed.kernel)
    rows = conditions.system(show, derived) + display.where(show, [], set())
    system = [(heading.text, formula.text) for heading, formula in rows]
    if not exact:
        return Formulas(system, {})
    measured = conditions.of_constraints(show, derived)
    linear, squared = conditions.of_variables(show, derived)
    if native:
        measured |= _of_composite(Statement(formulation, data), linear, squared)
    else:
        # The bound minimises over a squared variable. How far the point's is off, the gap measures.
        at_bound = {name: f"{text} (in the dual bound)" for name, text in squared.items()}
        measured |= {f"{name} stationarity": text for name, text in (linear | at_bound).items()}
    return Formulas(system, measured)


def _of_composite(
    statement: Statement, linear: dict[str, str], squared: dict[str, str]
) -> dict[str, str]:
    """Each of these two residuals covers several variables, so it takes all their formulas."""
    form, found = statement.recognised.form, {}
    if not isinstance(form, Translation):
        return {}
    names = {source: name for name, source in form.reading.variables.items()}
    ridged = form.composite.ridge > 0
    for row, covered, formulas in ("balance", ~ridged, linear), ("stationarity", ridged, squared):
        texts = [
            formulas.get(names.get(source, ""), "") if covered[at].all() else ""
            for source, at in form.layout.places.items()
            if np.any(covered[at])
        ]
        if texts and all(texts):
            found[row] = ", ".join(texts) + " (in rounding errors)" * (row == "balance")
    return found
