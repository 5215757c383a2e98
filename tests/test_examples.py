"""Every script in examples/ asserts its claim, prints what the manual shows and writes no file."""

import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import cvxclass as cc
from cvxclass import cli
from cvxclass.core import errors

EXAMPLES = Path(__file__).parents[1] / "examples"
SECTIONS = [
    section
    for page in ("examples.md", "gallery.md")
    for section in re.split("\n###? ", (EXAMPLES.parent / "docs" / page).read_text("utf-8"))
]
SCRIPTS = sorted([*EXAMPLES.glob("*.py"), *EXAMPLES.glob("gallery/*.py")])


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_example(script, monkeypatch, tmp_path, capsys):
    source, shown = script.read_text(encoding="utf-8"), []
    assert "assert" in source
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plt, "show", lambda: shown.extend(plt.gcf().axes))
    plt.switch_backend("agg")
    runpy.run_path(str(script), run_name="__main__")
    plt.close("all")
    (section,) = [
        each for each in SECTIONS if f'"{script.relative_to(EXAMPLES).as_posix()}"' in each
    ]
    if excerpt := re.search(r"```text\n(.*?)```", section, re.DOTALL):
        assert excerpt[1] in capsys.readouterr().out
    else:
        assert f"images/example-{script.stem}.png" in section
        assert shown
    assert all(ax.has_data() for ax in shown)
    assert not list(tmp_path.iterdir())


def test_the_benchmark_of_features_leaves_none_out():
    source = (EXAMPLES / "benchmarks" / "features.py").read_text(encoding="utf-8")
    names = [f"cc.plot.{name}(" for name in cc.plot.__all__]
    names += [f"cc.theory.{name}(" for name in cc.theory.__all__ if name.islower()]
    names += [f"cvxclass {name}" for name in cli.COMMANDS]
    # These are not called for their own sake.
    parts = {"Data", "Kernel", "Linear", "Solution", "expansion", "hyperplane", "plot", "theory"}
    raised = {name for name in dir(errors) if name in cc.__all__}
    names += [f"cc.{name}" for name in set(cc.__all__) - parts - raised]
    assert [name for name in names if name not in source] == []
