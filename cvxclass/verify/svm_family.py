"""SVMs on the same rows that differ in their labels and bounds, judged in one pass."""

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.kernels.spaces import Space
from cvxclass.verify.svm_batch import SVMBatch


def SVMFamily(space: Space, gram: Floats, y: Floats, upper: Floats, fit: bool) -> SVMBatch:
    """A problem per line of ``y`` and ``upper``."""
    return SVMBatch(space, np.arange(len(gram)), y, upper, fit, gram)
