"""cvxclass check --form and cvxclass derive."""

import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from bank import OVERLAPPING, X

import cvxclass as cc
from cvxclass.cli import main

OWN = """
from dataclasses import dataclass
import cvxpy as cp
import cvxclass as cc

@dataclass
class Mine(cc.Formulation):
    price: float
    def state(self, data):
        w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
        loss = data.weight @ cp.pos(1 - cp.multiply(data.y, data.X @ w - b))
        return cc.Program(cp.Minimize(cp.sum_squares(w) / 2 + self.price * loss))
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("six.npz", X=X, y=OVERLAPPING)
    np.savez("three.npz", X=[[0.0], [2], [4]], y=[1, 2, 3])
    Path("mine.py").write_text(OWN)
    Path("broken.py").write_text("1 / 0")


def test_a_formulation_in_a_file_is_checked_against_its_dual(capsys):
    line = "check six.npz --form mine.py:Mine --set price=1 --json --report page.html"
    assert main(line.split()) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["objective"] == pytest.approx(372 / 121)
    assert found["comparison"]["ok"]
    assert "What remains is the dual." in Path("page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("six.npz --form NuSVM --set nu=0.9 --kernel rbf", "primal = dual"),
        ("six.npz --form L1SVM --C 2 --save l1.saved", "L1SVM(C=2"),
        ("six.npz --form WolfeDual --report page.html", "primal = dual"),
        ("three.npz --form CrammerSinger", "primal = dual"),
        ("six.npz --form ZeroOneSVM --report page.html", "has no dual"),
    ],
)
def test_built_in_formulations_are_checked(line, shown, capsys):
    assert main(["check", *line.split()]) == 0
    assert shown in capsys.readouterr().out


def test_derive_prints_text_latex_and_a_dual_that_runs(capsys):
    derivation, printed = cc.SquaredHinge(C=2.0).derivation(), []
    for option in ([], ["--latex"], ["--source"]):
        assert main(["derive", "--form", "SquaredHinge", "--C", "2", *option]) == 0
        printed.append(capsys.readouterr().out)
    assert printed[:2] == [f"{derivation}\n", f"{derivation.latex()}\n"]
    Path("dual.py").write_text(printed[2], encoding="utf-8")
    dual = runpy.run_path("dual.py")["SquaredHingeDual"]().solve(X, OVERLAPPING)
    assert dual.objective == pytest.approx(cc.SquaredHinge(C=2.0).solve(X, OVERLAPPING).objective)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--form nusvm", "Choose from"),
        ("--form mine.py:Other", "Choose from Mine."),
        ("--form mine.py", "mine.py:CLASS"),
        ("--form absent.py:Mine", "Check the path"),
        ("--form broken.py:Mine", "broken.py raised ZeroDivisionError"),
        ("--form mine.py:Mine", "--set NAME=VALUE"),
        ("--form NuSVM --C 2", "NuSVM has no parameter C. It has nu, kernel."),
        ("--set C=2 --C 3", "Leave one out"),
        ("--set kernel=rbf", "--kernel rbf"),
        ("--form NuSVM --set nu", "--set takes NAME=VALUE"),
        ("--form mine.py:Mine --set price=1/3", "price must be a number"),
        ("--form mine.py:Mine --set price=0,3", "price must be a number"),
        ("--form NuSVM --set nu=half", "nu must be"),
    ],
)
def test_a_mistake_is_told_in_one_line(line, message, capsys):
    assert main(["derive", *line.split()]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("command", ["check six.npz", "derive"])
def test_a_slip_in_the_users_statement_is_located(command, capsys):
    Path("slip.py").write_text(OWN.replace("data.X", "data.x"))
    assert main(f"{command} --form slip.py:Mine --set price=1".split()) == 2
    assert "slip.py, line 11: " in capsys.readouterr().err


def test_the_users_file_may_print_and_import_its_neighbours(capsys, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    Path("course").mkdir()
    Path("course/greeting.py").write_text("print('hello')")
    Path("course/mine.py").write_text("import greeting" + OWN)
    line = "check six.npz --form course/mine.py:Mine --set price=1 --json"
    assert main(line.split()) == 0
    assert json.loads(capsys.readouterr().out)["ok"]


@pytest.mark.parametrize(
    ("line", "remedy"),
    [("six.npz --form OneClassSVM", "in Python"), ("notes.csv", "Fill them in, or leave columns")],
)
def test_only_remedies_that_can_work_are_offered(line, remedy, capsys):
    Path("notes.csv").write_text("size,notes,kind\n1.5,,a\n2,,b\n7,,a\n")
    assert main(["check", *line.split()]) == 2
    assert remedy in capsys.readouterr().err


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(("form", "compared"), [("Logistic", False), ("SquaredHinge", True)])
def test_the_native_solver_leaves_out_a_dual_it_does_not_take(form, compared, kernel, capsys):
    line = f"check six.npz --form {form} --kernel {kernel} --solver native --json"
    assert main(line.split()) == 0
    found = json.loads(capsys.readouterr().out)
    assert ("comparison" in found) == compared != ("not solved" in found["notes"][-1])


@pytest.mark.parametrize("command", ["check six.npz", "derive"])
def test_side_data_is_referred_to_python(command, capsys):
    Path("fair.py").write_text(OWN.replace("data.weight", "data.side"))
    assert main(f"{command} --form fair.py:Mine --set price=1".split()) == 2
    assert capsys.readouterr().err.endswith("Only Python can pass it, as side=.\n")
