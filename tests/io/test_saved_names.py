"""The types that a saved file may name."""

import subprocess
import sys
from dataclasses import dataclass

import pytest

import cvxclass as cc
from cvxclass.io.built_ins import built_in, built_ins
from cvxclass.io.descriptions import build, describe

#: Files in users' hands hold these names and parameters, so neither may ever go.
FORMAT_1 = {
    "HardMarginPrimal": "kernel fit_intercept",
    "SoftMarginPrimal": "C kernel fit_intercept",
    "WolfeDual": "C kernel fit_intercept",
    "RKHS": "lam loss kernel fit_intercept",
    "MaxMargin": "kernel fit_intercept",
    "NearestPoints": "cap kernel",
    "NuSVM": "nu kernel",
    "SquaredHinge": "C kernel fit_intercept",
    "Logistic": "C kernel fit_intercept",
    "L1SVM": "C fit_intercept",
    "RobustSVM": "C radius kernel fit_intercept",
    "CrammerSinger": "C kernel fit_intercept",
    "ZeroOneSVM": "C kernel fit_intercept",
    "PenalisedLinear": "C loss l1_ratio fit_intercept intercept_scaling",
    "PenalisedMulticlass": "C loss l1_ratio fit_intercept intercept_scaling",
    "AutomaticDual": "base",
    "Linear": "assume_psd",
    "Polynomial": "assume_psd degree gamma coef0",
    "RBF": "assume_psd gamma",
    "Tanh": "assume_psd gamma coef0",
    "Precomputed": "assume_psd",
    "Clipped": "assume_psd kernel",
}


@pytest.mark.parametrize("name", FORMAT_1)
def test_the_names_of_format_1_keep_their_meaning(name):
    assert set(FORMAT_1[name].split()) <= built_in(name).__dataclass_fields__.keys()


def test_no_two_built_in_types_share_a_name():
    kinds = set(built_ins())
    assert len({kind.__name__ for kind in kinds}) == len(kinds) >= len(FORMAT_1)


@dataclass
class Mine(cc.RBF):
    pass


@pytest.mark.parametrize(
    "name",
    ["Mine", "Kernel", "KernelFunction", "Constrained", "Variant", "SVC", "this", "os.system"],
)
def test_nothing_else_can_be_named(name):
    with pytest.raises(ValueError, match="unknown"):
        build({"type": name, "parameters": {}})
    assert "this" not in sys.modules
    assert describe(Mine())["class"] == "Mine"


NEW_FILES = {
    "formulations.variants": """
from cvxclass.formulations.variants.sparse import L1SVM
class Newcomer(L1SVM): pass
""",
    "kernels": """
import dataclasses, numpy as np
from cvxclass.kernels.base import Kernel
@dataclasses.dataclass
class Cosh(Kernel):
    def evaluate(self, A, B): return np.cosh(A @ B.T)
""",
}
SESSION = """
import importlib, sys, cvxclass as cc
for name in ("formulations.variants", "kernels"):
    importlib.import_module(f"cvxclass.{name}").__path__.append(name)
X, y = [[0.0], [1.0], [2.0]], [0, 0, 1]
if sys.argv[1] == "save":
    from cvxclass.formulations.variants.newcomer import Newcomer
    from cvxclass.kernels.newcomer import Cosh
    cc.save(Newcomer(C=9).solve(X, y), "form")
    cc.save(cc.WolfeDual(9, Cosh()).solve(X, y), "kernel")
else:
    print([cc.load(name).score(X, y) for name in ("form", "kernel")])
"""


def test_a_new_file_in_the_package_is_all_that_saving_needs(tmp_path):
    for package, source in NEW_FILES.items():
        (tmp_path / package).mkdir()
        (tmp_path / package / "newcomer.py").write_text(source)
    for step in ("save", "load"):
        command = [sys.executable, "-c", SESSION, step]
        printed = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, check=True).stdout
    assert printed.strip() == b"[1.0, 1.0]"
