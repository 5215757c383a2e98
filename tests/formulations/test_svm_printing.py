"""Problems and reports as text, LaTeX, HTML and JSON."""

import io
import json
import re
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from bank import INF, OVERLAPPING, X, forms

import cvxclass as cc
from cvxclass.analysis.all_forms import check_all_forms

HOSTILE = "<script>$x$\x1b[2J&"
FORMS = [*forms(2).values(), *forms(INF, cc.RBF(), False).values(), cc.RKHS(0.1, "squared")]


def reports():
    frame = pd.DataFrame(X, columns=[HOSTILE, "width"])
    labels = np.where(OVERLAPPING > 0, HOSTILE, "plain")
    primal, dual, _ = (form.solve(frame, labels) for form in forms(1).values())
    return [
        primal.kkt(),
        cc.SoftMarginPrimal().check(frame, labels, w=[9, 0], b=0, alpha=np.ones(6)),
        cc.HardMarginPrimal().check(X, OVERLAPPING, w=[1, 0], b=0),
        cc.RKHS(loss="squared").solve(frame, labels).kkt(),
        cc.compare(primal, dual),
        cc.check_equivalence(frame, labels, lam=0.1, kernel=cc.RBF(1 / 13), C=3),
        check_all_forms(frame, labels, kernel=cc.RBF(1 / 13), source=HOSTILE),
    ]


def test_a_problem_prints_as_on_the_slide():
    assert str(cc.SoftMarginPrimal(2.0)).splitlines() == [
        "SoftMarginPrimal(C=2)",
        "  minimize    ½‖w‖² + C Σᵢ ξᵢ         over w, b, ξ",
        "  subject to  yᵢ(xᵢ·w + b) ≥ 1 − ξᵢ   [alpha]",
        "              ξᵢ ≥ 0                  [mu]",
    ]


@pytest.mark.parametrize("form", FORMS, ids=repr)
def test_the_printed_constraints_are_the_stated_ones(form):
    printed = re.findall(r"\[(\w+)\]$", str(form), re.MULTILINE)
    assert printed == list(form.program(X, OVERLAPPING).constraints)


@pytest.mark.parametrize("form", FORMS, ids=repr)
def test_latex_is_plain_and_balanced(form):
    latex = form._repr_latex_()
    assert latex.isascii()
    assert latex.count("{") == latex.count("}")
    assert latex.count("$") == 4


def test_a_kernels_name_stays_text_in_latex():
    def kernel(A, B):
        return A @ B.T

    kernel.__name__ = "$x_1$ & 5%"
    assert r"\$\text{x}\_\text{1}\$\text{ }\&\text{ 5}\%" in cc.WolfeDual(1, kernel)._repr_latex_()


def test_the_certificate_reads_in_order():
    text = str(cc.SoftMarginPrimal(0.01).solve([[0], [1], [2], [7]], [0, 0, 1, 1]).kkt())
    parts = [
        "CERTIFIED OPTIMAL",
        "primal",
        "dual",
        "relative gap",
        "‖w − w*‖ ≤",
        "0 free, 4 bounded",
    ]
    parts += ["anywhere in [-1, 0.44]", "CLARABEL", "exact finish", "residual", "stationarity"]
    places = [text.index(part) for part in parts]
    assert places[0] == 0
    assert places == sorted(places)


def test_every_report_has_every_rendering():
    for report in reports():
        text, html = str(report), report._repr_html_()
        assert text.startswith(report.verdict)
        assert ("FAILS" in text) == ("FAILS" in html) == (not report.ok)
        assert "\x1b" not in text + html
        assert max(map(len, text.splitlines())) <= 100
        page = ElementTree.fromstring(f"<body>{html}</body>")
        assert not list(page.iter("script"))
        assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["ok"] == report.ok
    assert "<script>$x$" in "".join(page.itertext())


@pytest.mark.parametrize("encoding", ["ascii", "cp1252", "cp437", "shift_jis"])
def test_symbols_are_spelled_out_where_they_cannot_be_encoded(monkeypatch, encoding):
    output = io.TextIOWrapper(io.BytesIO(), encoding)
    monkeypatch.setattr(sys, "stdout", output)
    print(*FORMS, *reports(), check_all_forms(X, np.where(OVERLAPPING > 0, "é", "梨")), flush=True)
    text = output.buffer.getvalue().decode(encoding)
    assert "alpha < C => y f >= 1" in text
    assert "y_i(x_i.w + b) >= 1 - xi_i" in text
