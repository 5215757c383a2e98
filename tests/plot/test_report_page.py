"""cvxclass check --report."""

import base64
import dataclasses
import os
from html.parser import HTMLParser
from xml.etree import ElementTree

import pandas as pd
import pytest
from figure_reading import OVERLAPPING, SEPARABLE, X6

import cvxclass as cc
from cvxclass.analysis.all_forms import check_all_forms
from cvxclass.cli import main
from cvxclass.plot import page


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def images(self):
        return {a["alt"]: a["src"] for tag, a in self.tags if tag == "img"}


@pytest.fixture
def table(tmp_path):
    frame = pd.DataFrame(X6, columns=["<i>$a$", "高さ"])
    frame["kind"] = ["<script>x" if y > 0 else "$\\b&\x1b$" for y in OVERLAPPING]
    frame.to_csv(path := tmp_path / "a&b.csv", index=False)
    return path


def test_the_page_holds_everything_and_refers_to_nothing(table, tmp_path, recwarn):
    out = tmp_path / "out.html"
    assert main(["check", str(table), "--report", str(out)]) == 0
    assert not [w for w in recwarn if "Glyph" in str(w.message)]
    parsed = Parsed(out.read_text(encoding="utf-8"))
    for words in ("ALL CHECKS PASSED", f"{372 / 121:.12g}", "<script>x", "a&b.csv", "EQUIVALENT"):
        assert words in parsed.text
    assert str(tmp_path) not in parsed.text
    assert parsed.text.count("CERTIFIED OPTIMAL") == 4
    assert {"½‖w‖² + C Σᵢ ξᵢ", "(1/N) Σᵢ ξᵢ + λ‖w‖²"} <= parsed.images().keys()
    tags = [tag for tag, _ in parsed.tags]
    assert tags.count("figure") == 4
    assert not {"script", "link", "i", "iframe", "a"} & set(tags)
    drawn = ""
    for address in (a["src"] for _, a in parsed.tags if "src" in a):
        kind, content = address.split(",")
        assert kind == "data:image/svg+xml;base64"
        drawn += "".join(ElementTree.fromstring(base64.b64decode(content)).itertext())
    assert all(words in drawn for words in ("<i>$a$", "高さ", "<script>x"))
    assert sorted(os.listdir(tmp_path)) == ["a&b.csv", "out.html"]


@pytest.mark.filterwarnings("ignore:Stopped by max_iter")
def test_a_failed_check_is_on_the_page_of_a_hard_margin_with_a_kernel():
    result = check_all_forms(X6, SEPARABLE, float("inf"), cc.RBF(0.1))
    raw = result.dual.formulation.solve(X6, SEPARABLE, solver="CLARABEL", finish=False, max_iter=1)
    text = Parsed(page.report_page(dataclasses.replace(result, dual=raw))).text
    assert "A CHECK FAILED" in text
    assert "NOT CERTIFIED" in text
    assert "The RKHS problem" not in text


def test_a_write_that_fails_leaves_the_earlier_page(table, tmp_path, monkeypatch, capsys):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    earlier = "<!doctype html>\n<title>cvxclass check: earlier</title>"
    (out := tmp_path / "out.html").write_text(earlier)
    monkeypatch.setattr(page, "report_page", lambda result: "later")
    monkeypatch.setattr(os, "fsync", full_disk)
    assert main(["check", str(table), "--report", str(out)]) == 2
    assert "No space left" in capsys.readouterr().err
    assert out.read_text() == earlier
    assert len(os.listdir(tmp_path)) == 2


def test_a_forgotten_name_does_not_overwrite_the_data(table, capsys):
    before = table.read_bytes()
    assert main(["check", "--report", str(table)]) == 2
    assert ".html" in capsys.readouterr().err
    assert table.read_bytes() == before
