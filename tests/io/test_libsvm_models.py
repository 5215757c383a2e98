"""The fixture models were written by svm-train 3.24 from the generated data beside them."""

import contextlib
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from audit_samples import blobs
from sklearn.datasets import dump_svmlight_file
from sklearn.svm import SVC

import cvxclass as cc
from cvxclass.io.libsvm_model import parse_libsvm_model
from cvxclass.io.saving import read_model

FIXTURES = Path(__file__).parent / "fixtures"
THREE = (FIXTURES / "three_rbf.model").read_bytes()
needs_libsvm = pytest.mark.skipif(not shutil.which("svm-train"), reason="LIBSVM is not installed")


def fixture(model, data):
    return read_model(FIXTURES / f"{model}.model"), *cc.read_data(FIXTURES / f"{data}.data")


def test_three_unsorted_classes_with_repeated_and_empty_rows():
    # svm-train -c 0.7 -g 0.3 -e 1e-9 -b 1
    model, X, y = fixture("three_rbf", "three")
    assert model.classes.tolist() != sorted(model.classes.tolist())
    report = cc.audit(model, X, y, C=0.7, tol=1e-6)
    assert report.ok, report
    expected = SVC(C=0.7, gamma=0.3, tol=1e-9).fit(X.toarray(), y).predict(X.toarray())
    assert (report.points["predicted"] == expected).all()
    assert cc.audit(model, X.toarray()[::-1], y[::-1], C=0.7, tol=1e-6).ok


def test_a_nu_model():
    # svm-train -s 1 -n 0.4 -t 1 -d 2 -r 1 -e 1e-9
    model, X, y = fixture("three_nu", "three")
    assert cc.audit(model, X, y, nu=0.4, tol=1e-4).ok
    assert not cc.audit(model, X, y, nu=0.45, tol=1e-4).ok
    with pytest.raises(ValueError, match="nu="):
        cc.audit(model, X, y, C=1)


def test_class_weights_do_not_apply_to_a_nu_model():
    # LIBSVM uses -wi for c_svc only, so it writes this same model with or without it.
    model, X, y = fixture("three_nu", "three")
    report = cc.audit(model, X, y, np.where(y == y[0], 3, 1), nu=0.4, tol=1e-4)
    assert report.ok
    assert report.optimum == cc.audit(model, X, y, nu=0.4, tol=1e-4).optimum
    assert "ignores it" in report.notes[0]
    with pytest.raises(ValueError, match="varies within a class"):
        cc.audit(model, X, y, 1 + np.arange(len(y)), nu=0.4)


def test_a_rough_model_of_zero_based_data():
    # svm-train -t 0 -c 2 -e 0.5
    model, X, y = fixture("two_linear", "two_zero_based")
    report = cc.audit(model, X, y, C=2)
    assert report.optimum == pytest.approx(cc.SoftMarginPrimal(2).solve(X, y).objective)
    w, b = model.vectors.T @ model.coefficients[:, 0], model.intercepts[0]
    objective = w @ w / 2 + 2 * np.maximum(1 - y * (X @ w + b), 0).sum()
    assert report.objective == pytest.approx(objective) != report.optimum
    assert "function" not in report.failed


@pytest.mark.parametrize("C", [0.5, 1])
def test_a_wrong_cost_fails_and_the_right_one_is_suggested(C):
    report = cc.audit(*fixture("three_rbf", "three"), C=C, tol=1e-6)
    assert not report.ok
    assert "trained at C = 0.7." in report.notes[0]


def test_other_data_and_a_missing_cost_are_refused():
    model, X, y = fixture("three_rbf", "three")
    for other in [(X * (1 + 1e-6), y), (X, np.roll(y, 1)), (X[:, :1], y), (X, y + 1)]:
        with pytest.raises(ValueError, match="not the data"):
            cc.audit(model, *other, C=0.7)
    with pytest.raises(ValueError, match="C="):
        cc.audit(model, X, y)


def test_gamma_in_six_digits_and_windows_line_ends():
    lines = [b"gamma 0.3" if line[:5] == b"gamma" else line for line in THREE.split(b"\n")]
    _, X, y = fixture("three_rbf", "three")
    assert cc.audit(parse_libsvm_model(b"\r\n".join(lines)), X, y, C=0.7, tol=1e-6).ok


def test_every_cut_is_refused():
    for length in range(0, len(THREE), 7):
        with pytest.raises(ValueError, match=r"cut off|not a LIBSVM model"):
            parse_libsvm_model(THREE[:length])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"c_svc", b"epsilon_svr", "Only classifiers"),
        (b"nr_class 3", b"nr_class 999999999999", "label"),
        (b"total_sv ", b"total_sv 9", "add up"),
        (b"rbf", b"laplace", "kernel_type"),
        (b"rho ", b"rho nan ", "rho"),
    ],
)
def test_faulty_headers(old, new, message):
    with pytest.raises(ValueError, match=message):
        parse_libsvm_model(THREE.replace(old, new))


def test_fuzzed_models_are_audited_or_refused_in_one_line():
    rng, (_, X, y) = np.random.default_rng(0), fixture("three_rbf", "three")
    words = [b"", b"\n", b" ", b"-", b"9", b":", b"1e999", b"nan", b"#", b"\xff", b"99999999999"]
    messages = []
    for _ in range(400):
        at = rng.integers(len(THREE))
        content = THREE[:at] + words[rng.integers(len(words))] + THREE[at + rng.integers(4) :]
        try:
            model = parse_libsvm_model(content)
        except (ValueError, cc.TooLarge) as error:
            messages.append(str(error))
            continue
        with contextlib.suppress(ValueError):
            assert cc.audit(model, X, y, C=0.7).suboptimality >= 0
    assert len(messages) > 100
    assert not any("\n" in message for message in messages)


@needs_libsvm
@pytest.mark.parametrize("flags", ["-t 0", "-t 1 -d 2", "-t 2 -w1 4", "-t 4"])
def test_predictions_match_svm_predict(flags, tmp_path):
    X, y = blobs(60, 3, 5, seed=2)
    X = X @ X.T if flags == "-t 4" else X
    table = np.column_stack([np.arange(1, 61), X]) if flags == "-t 4" else X
    dump_svmlight_file(table, y, str(tmp_path / "data"), zero_based=flags == "-t 4")
    for command in (f"svm-train -q -e 1e-9 {flags} data model", "svm-predict -q data model out"):
        subprocess.run(command.split(), cwd=tmp_path, check=True, timeout=30)
    weight = np.where(y == 1, 4, 1) if "-w1" in flags else None
    report = cc.audit(cc.read_libsvm_model(tmp_path / "model"), X, y, weight, C=1, tol=1e-4)
    assert report.ok, report
    assert (report.points["predicted"] == np.loadtxt(tmp_path / "out")).all()
