"""The first example runs, and shows what its comments say."""

import runpy
from pathlib import Path


def test_primal_against_dual(capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples" / "primal_against_dual.py")
    verdicts = ["CERTIFIED OPTIMAL", "AGREE", "NOT CERTIFIED", "EQUIVALENT"]
    lines = [line.split(":")[0] for line in capsys.readouterr().out.splitlines()]
    assert [line for line in lines if line.isupper() and line[0].isalpha()] == verdicts
