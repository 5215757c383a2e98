"""What the benchmarks share: the data, a timer and a table."""

import math
import os
import sys
import time
from pathlib import Path

import numpy as np
from sklearn.datasets import load_svmlight_file


def load(name, part=""):
    """A reference set from the folder CVXCLASS_DATA; part="_test" gives its test rows."""
    if "CVXCLASS_DATA" not in os.environ:
        sys.exit("Set CVXCLASS_DATA to the folder of reference data (see docs/performance.md).")
    path = Path(os.environ["CVXCLASS_DATA"]) / name
    if path.exists():
        X, y = load_svmlight_file(f"{path}.t" if part else path)
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
        return (X if X.shape[1] > 100 else X.toarray()), y
    with np.load(f"{path}.npz") as file:
        return file["X" + part].astype(float), file["y" + part]


def intel_svc():
    """oneDAL's SVC, or None if it is not installed."""
    try:
        from sklearnex.svm import SVC
    except ImportError:
        print('oneDAL is missing, so LIBSVM is the only peer: pip install ".[benchmark]"')
        return None
    return SVC


def best_time(function, seconds=1.0, most=30):
    """The least time of as many calls as fit in about this many seconds, and at least one."""
    times = []
    while not times or (sum(times) < seconds and len(times) < most):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def geometric_mean(values):
    return math.exp(sum(map(math.log, values)) / len(values))


def print_table(header, rows):
    """A Markdown table, printed row by row as the rows arrive."""
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)
