"""Every script in examples/ runs from another folder, asserts its claim and writes no file."""

import runpy
import sys
from pathlib import Path

import pytest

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
