"""Every script in examples/ runs from another folder, asserts its claim and writes no file."""

import runpy
import sys
from pathlib import Path

import pytest

import cvxclass as cc
from cvxclass import cli

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(script, monkeypatch, folder, *arguments):
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "argv", [str(script), *arguments])
    runpy.run_path(str(script), run_name="__main__")


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_example(script, monkeypatch, tmp_path, capsys):
    assert "assert" in script.read_text(encoding="utf-8")
    run(script, monkeypatch, tmp_path)
    assert capsys.readouterr().out.strip()
    assert not list(tmp_path.iterdir())


def test_the_roc_curves_are_drawn_when_asked(monkeypatch, tmp_path):
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    run(EXAMPLES / "digits_roc.py", monkeypatch, tmp_path, "roc.png")
    assert len(plt.gca().lines) == 3
    plt.close()
    assert plt.imread(tmp_path / "roc.png").std() > 0


def test_the_benchmark_of_features_leaves_none_out():
    source = (EXAMPLES / "benchmarks" / "features.py").read_text(encoding="utf-8")
    names = [f"cc.plot.{name}(" for name in cc.plot.__all__]
    names += [f"cc.theory.{name}(" for name in cc.theory.__all__ if name.islower()]
    names += [f"cvxclass {name}" for name in cli.COMMANDS]
    # These are not called for their own sake.
    parts = {"Data", "Kernel", "Linear", "Solution", "expansion", "hyperplane", "plot", "theory"}
    errors = {name for name in dir(cc.errors) if name in cc.__all__}
    names += [f"cc.{name}" for name in set(cc.__all__) - parts - errors]
    assert [name for name in names if name not in source] == []
