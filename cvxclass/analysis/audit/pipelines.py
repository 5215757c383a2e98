"""The rows on which the last step of a fitted ``Pipeline`` was trained.

They are what ``fit_transform`` returned, and a Pipeline does not keep them. ``transform`` gives
other rows for cross-fitted encoders and iterative factorisations, and other last bits for PCA.
"""

from typing import Any

import joblib
import numpy as np
import scipy.sparse as sp
from sklearn.base import TransformerMixin, clone
from sklearn.pipeline import Pipeline

from cvxclass.core.arrays import dense


def rounding_share(rows: Any) -> float:
    """How far two computations of a column may differ, relative to its largest value."""
    return 1e-4 if getattr(rows, "dtype", None) == np.float32 else 1e-9


def training_rows(steps: list[tuple[str, Any]], X: Any, y: Any) -> tuple[Any, list[str]]:
    """What fitting these steps gave, and the steps whose last bits may have been different."""
    inexact: list[str] = []
    for name, step in steps:
        if step is None or (isinstance(step, str) and step == "passthrough"):
            continue
        if isinstance(step, Pipeline):
            X, inner = training_rows([(f"{name}__{n}", s) for n, s in step.steps], X, y)
            inexact += inner
            continue
        title = f"{name!r} ({type(step).__name__})"
        # An unseeded step draws from NumPy's global generator, which is the caller's.
        state = np.random.get_state()  # noqa: NPY002
        try:
            X, exact = _output(title, step, X, y)
        finally:
            np.random.set_state(state)  # noqa: NPY002
        inexact += [title] * (not exact)
    return X, inexact


def unrecoverable(steps: str, cause: str) -> ValueError:
    """The refusal of a Pipeline, which names the step at fault."""
    return ValueError(
        f"The rows that the last step was trained on cannot be recovered from the Pipeline's step "
        f"{steps}: {cause}. Or keep the rows that pipeline[:-1].fit_transform returns, fit the "
        "last step on them, and audit that step with them."
    )


def _output(title: str, step: Any, X: Any, y: Any) -> tuple[Any, bool]:
    """What one step returned when it was fitted, and whether that is known to the last bit."""
    if hasattr(step, "fit_resample"):
        raise unrecoverable(title, "it resamples the rows. Fit the Pipeline without it")
    transformed = step.transform(_copy(X))
    method = getattr(step, "fit_transform", None)
    if method is None or getattr(method, "__func__", None) is TransformerMixin.fit_transform:
        # Training called transform itself.
        if not _same(transformed, step.transform(_copy(X))):
            raise unrecoverable(title, "its transform is random. Seed it and fit again")
        return transformed, True
    try:
        refit = clone(step, safe=False)
        fitted, retransformed = refit.fit_transform(_copy(X), y), refit.transform(_copy(X))
    except Exception as error:
        cause = f"a copy cannot be fitted on X and y alone ({error}). Pass the training rows"
        raise unrecoverable(title, cause) from error
    identical = _same(retransformed, transformed, exactly=True)
    if _same(fitted, retransformed):
        # The two methods agree, so transform serves even where the fit cannot be repeated.
        if identical:
            return fitted, True
        return transformed, _same(fitted, retransformed, exactly=True)
    # Equal transforms do not show equal training rows: cross-fitting may draw other folds.
    if _same(retransformed, transformed) and _same(fitted, refit.fit_transform(_copy(X), y)):
        return fitted, identical
    raise unrecoverable(
        title,
        "its fit_transform differs from its transform, and fitting it again gives other values. "
        "Pass the training rows in their order; if it is random, give it (or its cv, or its "
        "parts) a whole number as random_state and fit again",
    )


def _copy(X: Any) -> Any:
    """Rows that a step with ``copy=False`` may overwrite."""
    if isinstance(X, np.ndarray):
        return X.copy(order="K")
    return X.copy() if sp.issparse(X) else X


def _same(first: Any, second: Any, exactly: bool = False) -> bool:
    """Whether two outputs of a step are equal, to rounding in each column of numbers."""
    if any(len(getattr(rows, "shape", ())) != 2 for rows in (first, second)):
        return bool(joblib.hash(first) == joblib.hash(second))
    if first.shape != second.shape:
        return False
    if not (sp.issparse(first) and sp.issparse(second)):
        first, second = (np.asarray(dense(r) if sp.issparse(r) else r) for r in (first, second))
    share = 0.0 if exactly else rounding_share(first)
    (ours, our_text), (theirs, their_text) = _numbers_and_rest(first), _numbers_and_rest(second)
    if ours.shape != theirs.shape or our_text != their_text:
        return False
    apart, size = (dense(abs(values).max(axis=0)) for values in (ours - theirs, ours))
    return bool((apart <= share * size).all())


def _numbers_and_rest(rows: Any) -> tuple[Any, list[Any]]:
    """The numeric columns, with 0 where a value is missing, and the others as text."""
    if sp.issparse(rows):
        matrix = sp.csr_array(rows, dtype=float, copy=True)
        matrix.data = np.nan_to_num(matrix.data)
        return matrix, []
    if rows.dtype.kind in "biuf":
        return np.nan_to_num(rows.astype(float), copy=False), []
    import pandas as pd

    frame = pd.DataFrame(rows).infer_objects()
    rest = frame.select_dtypes(exclude="number").map(repr).to_numpy().tolist()
    return np.nan_to_num(frame.select_dtypes("number").to_numpy(float)), rest
