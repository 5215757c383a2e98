"""Figures, one call each. Every call takes ``ax=`` and returns the axes that it drew on.

Classes differ in shape as well as in colour, and lines in their dashes, so the figures read in
print and to colour-blind readers. Nothing here changes matplotlib's settings.
"""

from cvxclass.plot.class_regions import gaussians, regions
from cvxclass.plot.convex_hulls import hulls
from cvxclass.plot.directions import fisher_vs_pca
from cvxclass.plot.iterations import convergence
from cvxclass.plot.margins import boundary
from cvxclass.plot.optimality import intercept, losses, multipliers
from cvxclass.plot.spectra import scree, spectrum
from cvxclass.plot.sweeps import path, tuning

__all__ = [
    "boundary",
    "convergence",
    "fisher_vs_pca",
    "gaussians",
    "hulls",
    "intercept",
    "losses",
    "multipliers",
    "path",
    "regions",
    "scree",
    "spectrum",
    "tuning",
]
