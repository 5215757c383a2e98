"""Compiled code runs where Numba can write no cache."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import cvxclass

PACKAGE = Path(cvxclass.__file__).parent
# A whole fit would compile for many seconds. Numba looks for its folder on import, so every
# compiled module is imported, and one loop is run.
SCRIPT = """
import importlib, sys
import scipy.sparse as sp
for name in sys.argv[1:]:
    importlib.import_module(name)
from cvxclass.kernels.sparse_products import _accumulate, sparse_products
A = sp.csr_array([[1.0, 2.0], [0.0, 3.0]])
print(sparse_products(A, A).tolist(), _accumulate.stats.cache_path)
"""


def test_compiled_modules_work_with_a_read_only_package_and_home(tmp_path):
    copy = tmp_path / "cvxclass"
    shutil.copytree(PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__"))
    # A file in a folder's place stops root too, whom permissions do not.
    for blocked in [tmp_path / "home", *(f.parent / "__pycache__" for f in copy.rglob("*.py"))]:
        blocked.touch()
    modules = [
        ".".join(path.relative_to(tmp_path).with_suffix("").parts)
        for path in copy.rglob("*.py")
        if any(mark in path.read_text("utf-8") for mark in ("@compiled", "numba"))
    ]
    assert len(modules) >= 10
    env = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA_", "XDG_"))}
    env |= {"HOME": str(tmp_path / "home"), "PYTHONPATH": str(tmp_path)}
    command = [sys.executable, "-c", SCRIPT, *modules]
    run = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert run.stdout.strip() == "[[5.0, 6.0], [6.0, 9.0]] None", run.stderr


def test_compiled_code_is_cached_where_that_is_possible():
    from cvxclass.solvers.native.smo import measure

    assert Path(measure.stats.cache_path).is_dir()
