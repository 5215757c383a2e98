"""cvxclass check and cvxclass audit, as a user runs them."""

import dataclasses
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from bank import OVERLAPPING, SEPARABLE, X
from reference_data import data_path
from sklearn.datasets import dump_svmlight_file, load_breast_cancer, load_iris
from sklearn.preprocessing import scale
from sklearn.svm import SVC

import cvxclass as cc
from cvxclass.analysis import all_forms
from cvxclass.cli import main


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("six.csv", X, OVERLAPPING, "u,v,label")
    save("apart.csv", X, SEPARABLE)
    save("iris.csv", *load_iris(return_X_y=True))
    dump_svmlight_file(X, OVERLAPPING, "six.txt", zero_based=False)
    rows = [
        f"{'pêche' if y > 0 else 'poire'};n{k};{u + 0.5};{v}"
        for k, (u, v, y) in enumerate(np.c_[X, OVERLAPPING])
    ]
    text = "\r\n".join(["Espèce;id;u;v", *rows]).replace(".", ",")
    (tmp_path / "french.csv").write_bytes(text.encode("cp1252"))
    (tmp_path / "hole.csv").write_text("u,label\n1,a\nnan,b\n2,b\n")
    (tmp_path / "one.csv").write_text("u,label\n1,a\n2,a\n")
    (tmp_path / "empty.csv").write_text("")


def save(name, rows, y, header=""):
    np.savetxt(name, np.c_[rows, y], "%.17g", ",", header=header, comments="")


@pytest.fixture
def check(capsys):
    def run(line, status=0):
        assert main(["check", *line.split(), "--json"]) == status
        return json.loads(capsys.readouterr().out)

    return run


def objective_by_libsvm(rows, y, **parameters):
    """The dual value at LIBSVM's answer."""
    model = SVC(tol=1e-8, **parameters).fit(rows, y)
    c, f = model.dual_coef_[0], model.decision_function(model.support_vectors_) - model.intercept_
    return np.abs(c).sum() - c @ f / 2


def test_with_no_file_it_checks_the_breast_cancer_data(check):
    result, (rows, y) = check(""), load_breast_cancer(return_X_y=True)
    assert (result["ok"], result["independent"]) == (True, True)
    assert (result["n_samples"], result["n_features"]) == (569, 30)
    assert result["objective"] == pytest.approx(
        objective_by_libsvm(scale(rows), y, kernel="linear")
    )
    # For two classes, Fisher's ratio is R²/(1 - R²) in the regression of the labels.
    residual = np.linalg.lstsq(np.c_[scale(rows), np.ones(569)], y)[1][0]
    assert result["fisher_ratio"] == pytest.approx(569 * y.var() / residual - 1)


@pytest.mark.parametrize(
    "line",
    [
        "six.csv",
        "six.csv --label LABEL --header 1 --delimiter ,",
        "six.csv --label 3 --solver osqp --text-labels",
        "six.txt --solver native",
        "six.txt --classes -1 +1",
        "french.csv --encoding cp1252 --label espèce --ignore id --decimal ,",
    ],
)
def test_features_are_used_as_given(check, line):
    result = check(line)
    assert (result["ok"], result["n_samples"], result["n_features"]) == (True, 6, 2)
    assert result["objective"] == pytest.approx(372 / 121, rel=1e-12)


@pytest.mark.parametrize("name", ["six.csv", "six.txt"])
@pytest.mark.parametrize(
    ("line", "parameters"),
    [
        ("--C 3", {"kernel": "linear", "C": 3}),
        ("--kernel rbf", {"gamma": 0.5}),
        ("--kernel rbf --gamma 2 --C 5", {"gamma": 2, "C": 5}),
        ("--kernel poly", {"kernel": "poly", "gamma": 0.5, "coef0": 1}),
        ("--kernel poly --degree 2 --coef0 0", {"kernel": "poly", "gamma": 0.5, "degree": 2}),
    ],
)
def test_kernels_on_standardised_features(check, name, line, parameters):
    expected = objective_by_libsvm(scale(X), OVERLAPPING, **parameters)
    assert check(f"{name} --standardize {line}")["objective"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("classes", ["1 2", "2,1", "1.0 2"])
def test_a_pair_of_classes(check, classes):
    rows, y = (part[50:] for part in load_iris(return_X_y=True))
    result = check(f"iris.csv --standardize --classes {classes}")
    assert (result["n_samples"], result["classes"]) == (100, [1, 2])
    assert result["objective"] == pytest.approx(
        objective_by_libsvm(scale(rows), y, kernel="linear")
    )


def test_heart_scale(check):
    result = check(f"{data_path('heart_scale')} --kernel rbf")
    assert (result["objective"], result["n_support"]) == (pytest.approx(100.87729, abs=5e-6), 132)


def test_a_hard_margin(check):
    assert check("apart.csv --C inf")["objective"] == pytest.approx(0.4)
    assert "No hard margin exists" in check("six.csv --C inf", status=1)["error"]


def test_a_file_too_large_for_cvxpy_is_certified_natively(check):
    y = np.arange(6000) % 2
    save("large.csv", np.random.default_rng(0).normal(size=(6000, 2)) + 4 * y[:, None], y)
    result = check("large.csv --kernel rbf")
    assert (result["ok"], result["independent"], result["n_samples"]) == (True, False, 6000)
    assert main(["check", "large.csv", "--kernel", "rbf", "--solver", "clarabel"]) == 2


def test_a_failed_check_gives_status_1(monkeypatch, capsys):
    solve_each = all_forms.solve_each

    def with_a_wrong_dual(forms, data, solver):
        return solve_each([forms[0], dataclasses.replace(forms[1], C=2), forms[2]], data, solver)

    monkeypatch.setattr(all_forms, "solve_each", with_a_wrong_dual)
    assert main(["check", "six.csv"]) == 1
    assert capsys.readouterr().out.startswith("A CHECK FAILED")


@pytest.mark.parametrize(
    ("rows", "problem"),
    [
        ("six.csv", ""),
        ("six.txt --standardize", "--kernel rbf"),
        ("iris.csv --classes 1,2", "--kernel poly"),
        ("", ""),
    ],
)
def test_a_saved_solution_passes_its_audit(check, capsys, rows, problem):
    objective = check(f"{rows} {problem} --save model")["objective"]
    assert cc.load("model").objective == objective
    assert main(["audit", *rows.split(), "--json", "model"]) == 0
    assert json.loads(capsys.readouterr().out)["ok"]
    assert main(["audit", "apart.csv", "model"]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1


def test_an_audit_of_a_libsvm_model(capsys):
    # The optimum for the separable rows, as svm-train would write it.
    header = "svm_type c_svc\nkernel_type linear\nnr_class 2\ntotal_sv 2\nrho {}\nlabel 1 -1\n"
    for name, rho in [("right", 3), ("wrong", 3.1)]:
        Path(name).write_text(header.format(rho) + "nr_sv 1 1\nSV\n0.4 1:4 2:2\n-0.4 1:2 2:1\n")
    assert main(["audit", "apart.csv", "right", "--C", "1"]) == 0
    assert main(["audit", "apart.csv", "wrong", "--C", "1"]) == 1
    assert main(["audit", "apart.csv", "wrong", "--C", "1", "--tol", "0.5"]) == 0
    assert main(["audit", "apart.csv", "right"]) == 2
    assert "needs --C" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("check absent.csv", "absent.csv: No such file"),
        ("check .", "Check the path"),
        ("check empty.csv", "no rows"),
        ("check hole.csv", "row 3. Fill them in, drop those rows with --drop-missing"),
        ("check one.csv", "one class"),
        ("check french.csv", "--encoding"),
        ("check french.csv --encoding cp1252 --label 2", "6 classes"),
        ("check iris.csv", "3 classes (0, 1, 2). Pick two with --classes"),
        ("check iris.csv --classes 1 7", "no class '7'"),
        ("check iris.csv --classes 1 1", "twice"),
        ("check iris.csv --classes 1", "two labels"),
        ("check six.csv --label colour", "colour"),
        ("check six.csv --header x", "--header"),
        ("check six.csv --C 0", "C must be a positive"),
        ("check six.csv --C nan", "C must be a positive"),
        ("check six.csv --C big", "--C"),
        ("check six.csv --gamma 1", "--kernel rbf or poly"),
        ("check six.csv --kernel rbf --gamma -1", "gamma must be"),
        ("check six.csv --kernel tanh", "invalid choice"),
        ("check six.csv --kernel poly --coef0 -1", "--coef0 0"),
        ("check six.csv --solver nosuch", "not installed"),
        ("check --label u", "none was named"),
        ("check six.csv --save ./six.csv", "would be lost"),
        ("check six.csv --save absent/model", "folder does not exist"),
        ("audit six.csv absent", "absent: No such file"),
        ("audit six.csv six.txt", "six.txt: The file is not a cvxclass solution"),
        ("audit", "MODEL"),
        ("frobnicate", "invalid choice"),
    ],
)
def test_bad_input_gives_one_line_and_status_2(capsys, line, cause):
    assert main(line.split()) == 2
    printed = capsys.readouterr()
    assert printed.out == ""
    assert len(printed.err.splitlines()) == 1
    assert cause in printed.err


def python(*arguments, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, env=os.environ | environment, timeout=120)


def test_the_report_survives_an_ascii_pipe():
    options = ["french.csv", "--encoding", "cp1252", "--label", "1", "--ignore", "2"]
    done = python("-m", "cvxclass", "check", *options, PYTHONIOENCODING="ascii")
    assert (done.returncode, done.stderr) == (0, b"")
    text = done.stdout.decode("ascii")
    assert text.startswith("ALL CHECKS PASSED")
    for part in ("CERTIFIED OPTIMAL", "AGREE", "EQUIVALENT", "Fisher's ratio", "3.07438016529"):
        assert part in text


def test_help_loads_nothing_heavy():
    done = python("-X", "importtime", "-m", "cvxclass", "check", "--help")
    assert done.returncode == 0
    assert b"--standardize" in done.stdout
    assert b"argparse" in done.stderr
    assert b"numpy" not in done.stderr


def test_the_version(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert cc.__version__ in capsys.readouterr().out


def test_a_pair_of_classes_may_start_with_a_minus_sign(capsys):
    assert main(["check", "six.csv", "--classes", "-1,1", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["objective"] == pytest.approx(372 / 121)


def test_standardizing_does_not_disguise_a_value_that_is_too_large(capsys):
    Path("huge.csv").write_text("u,label\n1e200,a\n2,b\n3,b\n")
    assert main(["check", "huge.csv", "--standardize"]) == 2
    assert "too large" in capsys.readouterr().err


def test_running_out_of_memory_is_one_line(capsys, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr(all_forms, "solve_each", exhausted)
    assert main(["check", "six.csv"]) == 2
    assert capsys.readouterr().err.startswith("cvxclass: Out of memory.")
