"""``save`` and ``load``: a solution in a versioned file that holds no code."""

import copy
import dataclasses
import math
import os
import re
from typing import Any

import numpy as np

from cvxclass.analysis.audit.support_models import LibsvmModel
from cvxclass.core.arrays import frozen
from cvxclass.core.data import InputFormat
from cvxclass.core.errors import TooLarge
from cvxclass.core.parameters import require_choice
from cvxclass.engine.formulated import is_built_in_form
from cvxclass.engine.provenance import Provenance
from cvxclass.engine.solution import Solution, only_solution
from cvxclass.engine.standardization import ROWS
from cvxclass.engine.stored import SavedReport
from cvxclass.formulations.base import AutomaticDual, DerivedDual, Formulation
from cvxclass.io import archive, limits
from cvxclass.io.archive import Refusal
from cvxclass.io.descriptions import NeedsCode, build, describe, difference
from cvxclass.io.libsvm_model import is_libsvm_model, parse_libsvm_model
from cvxclass.io.saved_functions import (
    read_function,
    read_standardization,
    write_function,
    write_standardization,
)
from cvxclass.io.text import shown
from cvxclass.kernels.base import Kernel
from cvxclass.kernels.supplied import as_kernel
from cvxclass.verify.svm import PRECISION_LIMIT

FORMAT = "cvxclass solution"
VERSION = 1
#: The arrays from which a native solver's answer to a stated problem is certified.
COMPOSITE = ("point", "multipliers")


def save(solution: Any, path: str | os.PathLike[str]) -> None:
    """Write a solution to a file that anyone can load safely and audit against the data.

    The file holds the formulation's parameters, the decision function, every variable and
    multiplier, the labels and a fingerprint of the training data. With a kernel, the decision
    function includes the support vectors. Only an empty file or an earlier saved solution is
    ever replaced, whole or not at all; any other file at the path raises ``ValueError``.
    A fitted ``SVC`` or ``Classifier`` that solved one problem is saved as that problem's solution.

    Examples
    --------
    >>> import pathlib, tempfile, cvxclass as cc
    >>> path = pathlib.Path(tempfile.mkdtemp(), "svm.cvxclass")
    >>> X, y = [[0], [1], [3]], ["no", "no", "yes"]
    >>> save(cc.SoftMarginPrimal(C=10).solve(X, y), path)
    >>> load(path).predict([[2.5]]).tolist(), cc.audit(load(path), X, y).ok
    (['yes'], True)
    """
    if isinstance(solution, str | os.PathLike):
        raise ValueError("save takes a Solution and then a path. Swap the two.")
    solution = only_solution(solution, "save")
    writer, source, report = archive.Writer(), solution.provenance, solution.report
    if describe(source.format.kernel) != describe(_kernel_of(solution.formulation)):
        raise ValueError(
            "The solution's kernel is not the formulation's own, so the file could not restore it. "
            "Give the formulation a field named kernel."
        )
    known = source.fingerprint if solution.data is None else solution.data.samples.fingerprint
    values = {
        name: writer.add(f"values.{name if re.fullmatch('[A-Za-z_]+', name) else k}", value)
        for k, (name, value) in enumerate(solution.values.items())
    }
    # A conic witness depends on the version of CVXPY, and can be found again.
    alpha = solution.witness.get("alpha")
    composite = {k: writer.add(k, solution.witness[k]) for k in COMPOSITE if k in solution.witness}
    numbers = {name: float(getattr(report, name)) for name in ("primal", "dual", "gap")}
    document = {
        "format": FORMAT,
        "version": VERSION,
        "formulation": describe(solution.formulation),
        "classes": writer.add("classes", source.classes),
        "inputs": {"shape": list(source.format.shape), "names": source.format.names}
        | {"labels": source.format.labels}
        | ({"reading": source.reading} if source.reading else {})
        | write_standardization(source.standardization, writer),
        "function": write_function(solution.function, writer),
        "objective": describe(solution.objective),
        "values": values,
        "per_row": sorted(solution.per_row & values.keys()),
        "multipliers_of_c": writer.add("multipliers_of_c", alpha),
        "composite": composite,
        "training": {
            "fingerprint": known,
            "n_samples": source.n_samples,
            "rows": writer.add("rows", source.rows),
            "labels": writer.add("labels", source.labels),
        },
        "claim": {name: describe(value) for name, value in numbers.items()} | {
            "certified": getattr(report, "claimed_ok", report.ok),
            "tol": describe(solution.tol),
            "solver": solution.solver,
            "stages": list(report.stages),
            "norm": describe(getattr(report, "norm", None)),
            "b_interval": describe(list(getattr(report, "b_interval", None) or ())) or None,
        },
    }  # fmt: skip
    writer.write(path, document)


def load(
    path: str | os.PathLike[str], *, formulation: Formulation | None = None, rows: str | None = None
) -> Solution:
    """Read a solution that ``save`` wrote. No code in or named by the file is run.

    It predicts as the saved one did. Its report is only what the file claims, so ``kkt().ok`` is
    False; ``audit(solution, X, y)`` certifies it from the data.

    Parameters
    ----------
    path
        The file.
    formulation
        The formulation that was solved. It is needed only if it involves code of your own: a
        class, a kernel or an added constraint. Its parameters must be those in the file.
    rows : {"raw", "standardized"}, optional
        For a file from ``cvxclass check --standardize``, what you will predict on: rows as the
        data file has them, or rows that you have scaled. Without it the solution can be read
        and audited, but does not predict.

    Raises
    ------
    ValueError
        If the file is cut off, damaged, of another kind or of a newer version.
    TooLarge
        If it is past a size limit.
    """
    require_choice("rows", rows, (None, *ROWS))
    solution = _parse(limits.read_bytes(path), formulation)
    if (scaling := solution.provenance.standardization) is not None:
        return solution.trained_after(dataclasses.replace(scaling, rows=rows))
    if rows == "raw":
        raise ValueError(
            "The file records no scaling, so its solution takes rows as it was trained on them. "
            "Leave rows out; or, if they were standardised, save it again with cvxclass check."
        )
    return solution


def read_model(path: str | os.PathLike[str]) -> Solution | LibsvmModel:
    """A saved solution or a model from LIBSVM's svm-train, whichever the file is."""
    content = limits.read_bytes(path)
    if is_libsvm_model(content):
        return parse_libsvm_model(content)
    return _parse(content, None, "cc.save or LIBSVM's svm-train")


def _parse(content: bytes, formulation: Formulation | None, writers: str = "cc.save") -> Solution:
    if not isinstance(formulation, Formulation | None):
        raise ValueError(f"formulation must be a Formulation object, not {formulation!r}.")
    if is_libsvm_model(content):
        raise ValueError("The file is a LIBSVM model. Read it with cc.read_libsvm_model.")
    if not archive.is_archive(content):
        if len(content) < 43 and b"PK\x03\x04".startswith(content[:4]):
            raise ValueError("The file is empty or cut off. Copy or save it again.")
        raise ValueError(f"The file is not a cvxclass solution. Pass one that {writers} wrote.")
    if b"PK\x05\x06" not in content[-65_557:-18]:
        raise ValueError("The file is cut off: its end is missing. Copy or save it again.")
    try:
        with np.errstate(all="ignore"):
            return _solution(archive.ArchiveReader(content), formulation)
    except (Refusal, TooLarge, MemoryError):
        raise
    except Exception as error:
        # Damage shows as an error of almost any type, in zipfile, json, NumPy or a constructor.
        cause = error.__cause__ or error
        text = f"{cause} is missing" if isinstance(cause, KeyError) else str(cause)
        raise ValueError(
            f"The saved solution is damaged ({' '.join(text.split())[:150]!r}). "
            "Copy or save it again."
        ) from error


def _solution(reader: archive.ArchiveReader, given: Formulation | None) -> Solution:
    document = reader.document
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise Refusal("The file is not a cvxclass solution. Pass one that cc.save wrote.")
    if (version := _whole(document["version"], 1)) > VERSION:
        raise Refusal(
            f"The file has format version {version}, and this cvxclass reads up to version "
            f"{VERSION}. Upgrade cvxclass."
        )
    formulation = _formulation(document["formulation"], given)
    source, claim = _provenance(reader, formulation), document["claim"]
    k, n = len(source.classes), len(source.rows)
    scores = np.shape(reader.get(document["function"]["offset"]))
    if scores != (k,) and (scores, k) != ((), 2):
        raise ValueError("its function does not score its classes")
    values = {name: reader.get(entry) for name, entry in document["values"].items()}
    per_row, alpha = frozenset(document["per_row"]), reader.get(document["multipliers_of_c"])
    witness = {} if alpha is None else {"alpha": alpha}
    by_row = [values[name] for name in per_row]
    if is_built_in_form(formulation):
        needed = ["c", *["alpha"] * formulation.hinge]  # type: ignore[attr-defined]
        vectors = [*by_row, *(values[name] for name in needed), *witness.values()]
        if any(v.shape != (n,) for v in vectors) or not isinstance(values["b"], float) or scores:
            raise ValueError("its values are not those of an SVM on its rows")
    if composite := document.get("composite"):
        witness |= {name: reader.get(composite[name]) for name in COMPOSITE}
    if any(len(value) != n for value in by_row) or any(v is None for v in values.values()):
        raise ValueError("its values do not match its rows")
    return Solution(
        formulation=formulation,
        objective=float(build(document["objective"])),
        solver=str(claim["solver"]),
        function=read_function(document["function"], reader, source.format, scores),
        values=values,
        per_row=per_row,
        report=_claimed(claim, f"{formulation!r} on {n:,} rows"),
        provenance=source,
        data=None,
        # The file does not get to choose a tolerance at which anything would pass.
        tol=tol if 0 < (tol := float(build(claim["tol"]))) < PRECISION_LIMIT else PRECISION_LIMIT,
        witness=witness,
    )


def _kernel_of(formulation: Formulation) -> Kernel:
    return as_kernel(getattr(formulation, "kernel", None))


def _whole(value: Any, least: int) -> int:
    if type(value) is not int or value < least:
        raise ValueError(f"{value!r:.40} stands where a count should")
    return value


def _formulation(description: Any, given: Formulation | None) -> Formulation:
    if given is not None:
        if isinstance(given, DerivedDual) and difference(description, describe(given)):
            # The file may hold the conic dual of the same problem.
            conic = AutomaticDual(given.base)
            given = given if difference(description, describe(conic)) else conic
        if found := difference(description, describe(given)):
            raise Refusal(f"This is not the formulation that was saved: {found}. Pass that one.")
        return copy.copy(given)
    try:
        formulation = build(description)
    except NeedsCode as name:
        raise Refusal(
            f"The solution depends on {shown(str(name))}, which is its author's own code, and a "
            "file holds no code. In Python, build the same formulation and call "
            "cc.load(path, formulation=...)."
        ) from None
    if not isinstance(formulation, Formulation):
        raise ValueError("it names no formulation")
    return formulation


def _provenance(reader: archive.ArchiveReader, formulation: Formulation) -> Provenance:
    inputs, training = reader.document["inputs"], reader.document["training"]
    shape = tuple(_whole(size, 1) for size in inputs["shape"])
    archive.require_within(limits.SPARSE_COLUMNS, math.prod(shape), "The inputs have {} features")
    n_samples = _whole(training["n_samples"], 2)
    archive.require_within(limits.ARRAY_BYTES // 8, n_samples, "The training data has {} rows")
    classes = reader.get(reader.document["classes"], "biufcUSmMO")
    rows, labels = (reader.get(training[name], "i") for name in ("rows", "labels"))
    if not (classes.ndim == rows.ndim == 1 and labels.shape == rows.shape and len(classes) > 1):
        raise ValueError("its classes, rows and labels do not match")
    inside = rows[0] >= 0 and rows[-1] < n_samples and (rows[1:] > rows[:-1]).all()
    if not (inside and labels.min() >= 0 and labels.max() < len(classes)):
        raise ValueError("its rows or labels are out of range")
    if not re.fullmatch("[0-9a-f]{64}", fingerprint := training["fingerprint"]):
        raise ValueError("its fingerprint is not a SHA-256 digest")
    names, column_labels = (
        None if given is None else tuple(map(str, given))
        for given in (inputs["names"], inputs.get("labels"))
    )
    form = InputFormat(_kernel_of(formulation), shape, names, column_labels)
    rows, labels = (frozen(part.astype(np.intp, copy=False)) for part in (rows, labels))
    scaling = read_standardization(inputs, reader, form)
    return Provenance(
        form,
        frozen(classes),
        rows,
        labels,
        n_samples,
        fingerprint,
        from_file=True,
        standardization=scaling,
        reading=dict(inputs.get("reading", {})),
    )


def _claimed(claim: dict[str, Any], title: str) -> SavedReport:
    def number(value: Any) -> Any:
        return None if value is None else float(build(value))

    low, high = claim["b_interval"] or (None, None)
    return SavedReport(
        title=title,
        checks=(),
        notes=("These figures are the file's own. cc.audit(solution, X, y) checks them.",),
        primal=float(build(claim["primal"])),
        dual=float(build(claim["dual"])),
        gap=float(build(claim["gap"])),
        stages=tuple(map(str, claim["stages"])),
        claimed_ok=claim["certified"] is True,
        norm=number(claim["norm"]),
        b_interval=None if low is None else (number(low), number(high)),
    )
