"""The checker that needs only NumPy and SciPy, on the problem bank and on altered files."""

import ast
import io
import json
import re
import runpy
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from bank import CASES, forms

import cvxclass as cc

SCRIPT = Path(__file__).parents[2] / "examples" / "standalone" / "check_svm.py"
check = runpy.run_path(str(SCRIPT))["check"]
RANDOM = np.random.default_rng(0)
Y, WEIGHT = np.array(["no", "yes"] * 20, object), RANDOM.integers(0, 4, 40)
X = RANDOM.normal(size=(40, 12)) + 0.5 * (Y == "yes")[:, None] + 3
KERNELS = {
    "linear": (cc.Linear(), X),
    "monomials": (cc.Polynomial(2, 0.1), X),
    "polynomial": (cc.Polynomial(3, 0.02), X),
    "rbf": (cc.RBF(0.1), X),
    "sparse": (cc.RBF(0.1), sp.csr_array(np.c_[X, np.zeros((40, 300))])),
    "precomputed": (cc.Precomputed(), X @ X.T),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "svm.cvxclass"


def altered(path, member, change):
    """A copy of the file, with one array or the document changed."""
    copy = path.with_name("altered.cvxclass")
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(copy, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name == member == "solution.json":
                change(document := json.loads(content))
                content = json.dumps(document)
            elif name == f"{member}.npy":
                np.save(buffer := io.BytesIO(), change(np.load(io.BytesIO(content))))
                content = buffer.getvalue()
            new.writestr(name, content)
    return copy


@pytest.mark.parametrize("name", CASES)
def test_the_bank(name, path):
    case = CASES[name]
    for form in forms(case.C, None, case.fit_intercept).values():
        cc.save(solution := form.solve(case.X, case.y, case.weight, solver="native"), path)
        ok, primal, dual = check(path, case.X, case.y, case.weight)
        assert ok
        assert (primal, dual) == pytest.approx((solution.objective,) * 2, rel=1e-7)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("name", KERNELS)
def test_kernels_and_weights(name, fit_intercept, path):
    kernel, rows = KERNELS[name]
    for form in forms(0.7, kernel, fit_intercept).values():
        cc.save(form.solve(rows, Y, WEIGHT, solver="native"), path)
        assert check(path, rows, Y, WEIGHT)[0]
        assert not check(path, rows * 1.01, Y, WEIGHT)[0]
        assert not check(path, rows, np.roll(Y, 1), WEIGHT)[0]
        assert not check(path, rows, Y, WEIGHT / np.where(Y == "no", 100, 1))[0]


@pytest.mark.parametrize("name", KERNELS)
def test_an_altered_file_fails(name, path):
    kernel, rows = KERNELS[name]
    cc.save(cc.SoftMarginPrimal(0.7, kernel).solve(rows, Y, solver="native"), path)
    function = "weights" if name in ("linear", "monomials") else "coefficients"
    changes = [
        (function, lambda x: x * 1.01),
        (function, lambda x: x * np.nan),
        ("values.alpha", lambda x: x * 0.9),
        ("values.alpha", lambda x: x[::-1]),
        ("classes", lambda x: x[::-1]),
        ("solution.json", lambda d: d["function"].update(offset=d["function"]["offset"] + 0.01)),
        ("solution.json", lambda d: d["function"].update(offset={"float": "nan"})),
        ("solution.json", lambda d: d["formulation"]["parameters"].update(C=0.75)),
        ("solution.json", lambda d: d.update(objective=d["objective"] * 0.999)),
    ]
    with zipfile.ZipFile(path) as archive:
        changes = [c for c in changes if {c[0], f"{c[0]}.npy"} & set(archive.namelist())]
    assert len(changes) >= 8
    for member, change in changes:
        assert not check(altered(path, member, change), rows, Y)[0], member


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        (cc.RKHS(loss="squared"), "not a standard SVM"),
        (cc.SquaredHinge(), "not a standard SVM"),
        (cc.SoftMarginPrimal(kernel=cc.Tanh(0.01).clipped()), "its kernel is Clipped"),
    ],
)
def test_what_it_does_not_know_is_refused(form, cause, path):
    cc.save(form.solve(X, Y), path)
    with pytest.raises(ValueError, match=cause):
        check(path, X, Y)


def test_other_data_is_refused(path):
    cc.save(cc.SoftMarginPrimal(kernel=cc.Precomputed()).solve(X @ X.T, Y), path)
    with pytest.raises(ValueError, match="indefinite"):
        check(path, X @ X.T - np.eye(40), Y)
    with pytest.raises(ValueError, match="other rows"):
        check(path, X @ X.T, Y, WEIGHT)
    with pytest.raises(ValueError, match="other classes"):
        check(path, X @ X.T, Y == "yes")


def test_it_runs_alone(path):
    imports = [
        n for n in ast.walk(ast.parse(SCRIPT.read_text("utf-8"))) if "Import" in type(n).__name__
    ]
    roots = {getattr(n, "module", n.names[0].name).split(".")[0] for n in imports}
    assert roots - sys.stdlib_module_names == {"numpy", "scipy"}
    cc.save(cc.SoftMarginPrimal().solve(X, Y), path)
    for shift, status, word in (0, 0, "OPTIMAL"), (1, 1, "NOT CERTIFIED"):
        np.savez(data := path.with_name("data.npz"), X=X + shift, y=Y.astype(str))
        run = subprocess.run([sys.executable, SCRIPT, path, data], capture_output=True, text=True)
        assert (run.returncode, run.stdout.split(":")[0]) == (status, word)


def test_the_manual_gives_the_length_of_each_file_to_read():
    root = SCRIPT.parents[2]
    page = (root / "docs" / "verifier.md").read_text("utf-8")
    listed = re.findall(r"^\| `(\S+\.py)` \| (\d+) \|", page, re.MULTILINE)
    assert len(listed) == 10
    for name, lines in listed:
        found = (root / "cvxclass" / name).read_text("utf-8").count("\n")
        assert found == pytest.approx(int(lines), rel=0.2), name
