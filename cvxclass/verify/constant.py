"""Classifiers with w = 0, which give every row the same decision value."""

import dataclasses
from typing import Any, TypeVar

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.kernels.functions import Expansion, Hyperplane
from cvxclass.verify.report import Report

NOTE = (
    "w = 0, so the classifier is constant: f(x) = b for every x, every row gets the same class, "
    "and the margin is infinite."
)
#: Intercepts that agree to this relative precision are a tie, since no solver resolves more.
TIE = 1e-10

AnyReport = TypeVar("AnyReport", bound=Report)


def is_constant(function: Any) -> bool:
    """Whether this is a hyperplane or kernel expansion whose w is exactly zero."""
    if isinstance(function, Hyperplane):
        return not function.w.any()
    return isinstance(function, Expansion) and not function.c.any()


def constant_like(function: Hyperplane | Expansion, b: Any) -> Hyperplane | Expansion:
    """The function f(x) = b, on the same inputs."""
    if isinstance(function, Hyperplane):
        return dataclasses.replace(function, w=np.zeros_like(function.w), offset=b)
    return Expansion(function.anchors, function.columns[:0], function.c[:0], b)


def with_exact_ties(b: Floats) -> Floats:
    """The intercepts, with sizes that differ only by rounding made equal."""
    size = np.abs(b)
    order = np.argsort(size)
    ordered = size[order]
    starts = np.r_[True, np.diff(ordered) > TIE * ordered[1:]]
    size[order] = ordered[starts][np.cumsum(starts) - 1]
    return np.copysign(size, b)


def noting_constant(report: AnyReport, function: Any) -> AnyReport:
    """The report, which says so if the function is constant."""
    if not is_constant(function) or NOTE in report.notes:
        return report
    return dataclasses.replace(report, notes=(*report.notes, NOTE))
