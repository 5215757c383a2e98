"""A file is replaced only if it is empty or of the kind that is being written."""

import os
import zipfile
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest

import cvxclass as cc
from cvxclass.analysis import all_forms
from cvxclass.cli import main

TABLE = b"x,kind\n0,a\n1,a\n3,b\n4,b\n"
RELEASED = sorted(Path(__file__).parent.glob("fixtures/*.cvxclass"))


def zipped(name, text):
    with zipfile.ZipFile(content := BytesIO(), "w") as archive:
        archive.writestr(name, text)
    return content.getvalue()


def arrays():
    np.savez(content := BytesIO(), X=np.eye(2), y=[0, 1])
    return content.getvalue()


OTHERS = {
    "table": TABLE,
    "newline": b"\n",
    "npz": arrays(),
    "zip": zipped("solution.json", '{"exercise": 3}'),
    "libsvm": b"svm_type c_svc\n",
    "html": b"<!doctype html>\n<title>My thesis</title>",
}


@pytest.fixture(scope="module")
def solution():
    return cc.SVC().fit([[0], [1]], [0, 1]).solutions_[0]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data.csv").write_bytes(TABLE)


@pytest.fixture
def no_solving(monkeypatch):
    monkeypatch.setattr(all_forms, "check_all_forms", lambda *a, **k: pytest.fail("solved first"))


@pytest.mark.parametrize("kind", OTHERS)
def test_save_keeps_any_other_file(solution, kind):
    Path("mine.cvxclass").write_bytes(OTHERS[kind])
    with pytest.raises(ValueError, match="not a saved solution"):
        cc.save(solution, "mine.cvxclass")
    assert Path("mine.cvxclass").read_bytes() == OTHERS[kind]
    assert sorted(os.listdir()) == ["data.csv", "mine.cvxclass"]


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege")
def test_a_link_is_judged_by_its_target(solution):
    Path("link").symlink_to("data.csv")
    with pytest.raises(ValueError, match="not a saved solution"):
        cc.save(solution, "link")
    assert Path("data.csv").read_bytes() == TABLE


def test_save_replaces_an_empty_file_and_any_saved_solution(solution):
    earlier = [path.read_bytes() for path in RELEASED]
    for content in (b"", earlier[0][:200], *earlier):
        Path("model").write_bytes(content)
        cc.save(solution, "model")
        assert cc.load("model").objective == solution.objective


@pytest.mark.usefixtures("no_solving")
@pytest.mark.parametrize("kind", OTHERS)
@pytest.mark.parametrize("words", ["--standardize --save mine.csv", "data.csv --report mine.html"])
def test_the_command_refuses_before_it_solves(words, kind, capsys):
    (mine := Path(words.split()[-1])).write_bytes(OTHERS[kind])
    assert main(["check", *words.split()]) == 2
    assert "would be lost" in capsys.readouterr().err
    assert mine.read_bytes() == OTHERS[kind]


@pytest.mark.usefixtures("no_solving")
def test_the_page_may_not_replace_the_solution(capsys):
    assert main(["check", "data.csv", "--save", "out.html", "--report", "./out.html"]) == 2
    assert "same file" in capsys.readouterr().err


def test_a_file_that_appears_during_the_solve_is_kept(monkeypatch):
    def solve(*arguments, real=all_forms.check_all_forms, **options):
        Path("model").write_bytes(TABLE)
        return real(*arguments, **options)

    monkeypatch.setattr(all_forms, "check_all_forms", solve)
    assert main(["check", "data.csv", "--save", "model"]) == 2
    assert Path("model").read_bytes() == TABLE


def test_the_command_can_be_run_again(monkeypatch):
    page = pytest.importorskip("cvxclass.plot.page")
    monkeypatch.setattr(page, "_figures", lambda solution: "")
    pages = []
    for C in (1, 2):
        assert main(f"check data.csv --C {C} --save model --report out.html".split()) == 0
        assert cc.load("model").formulation.C == C
        pages.append(Path("out.html").read_bytes())
    assert pages[0] != pages[1]
