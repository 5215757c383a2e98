"""Units in which a general solver can see an SVM.

Dividing the features by s and multiplying C by s² gives the same classifier, with w multiplied by
s and alpha by s². Solvers have absolute tolerances, so the choice of s decides what they find.
"""

import math

from cvxclass.model.svm import SVM


def units_to_try(problem: SVM) -> list[float]:
    """Values of s, best first. Later ones suit margins far thinner than the data is wide."""
    radius = math.sqrt(float(problem.diagonal.mean())) or 1.0
    # In this unit the multipliers lie between 0 and 1.
    natural = float(problem.upper.mean()) ** -0.5
    lengths = [radius / 30, radius * 1e-4, radius * 1e-7, radius]
    units = [max(natural, length) for length in lengths]
    # Powers of two scale without rounding.
    return list(dict.fromkeys(2.0 ** round(math.log2(unit)) for unit in units))
