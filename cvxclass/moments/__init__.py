"""Class statistics: the counts, means and covariances that Gaussian models and projections read."""

from cvxclass.moments.frame import Frame, reciprocal
from cvxclass.moments.summaries import MAX_ORDER, Moments, Variances, require_room

__all__ = ["MAX_ORDER", "Frame", "Moments", "Variances", "reciprocal", "require_room"]
