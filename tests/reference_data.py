"""The reference data sets, read from the folder named by CVXCLASS_DATA."""

import os
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_svmlight_file


def data_path(name):
    folder = os.environ.get("CVXCLASS_DATA")
    if not folder:
        pytest.skip("set CVXCLASS_DATA to the folder of reference data")
    return Path(folder) / name


def load(name, part=""):
    """X and y as floats; part="_test" gives the test rows of an .npz set."""
    if data_path(name).exists():
        X, y = load_svmlight_file(data_path(name))
        return (X if X.shape[1] > 100 else X.toarray()), y
    with np.load(data_path(f"{name}.npz")) as file:
        return file["X" + part].astype(float), file["y" + part]


def shuffled_part(X, y, rows, seed=0):
    order = np.random.default_rng(seed).permutation(len(y))[:rows]
    return X[order], y[order]
