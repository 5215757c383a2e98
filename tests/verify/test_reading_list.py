"""The manual's list of the files on which a composite's verdict rests."""

import re
from pathlib import Path

import pytest

import cvxclass

PACKAGE = Path(cvxclass.__file__).parent
PAGE = (Path(__file__).parents[2] / "docs" / "verifier.md").read_text("utf-8")
DECIDING, SUPPLYING = (
    {name: int(lines) for name, lines in re.findall(r"^\| `(\S+\.py)` \| (\d+) ", table, re.M)}
    for table in PAGE.split("| File |")[1:]
)


def source(name):
    return (PACKAGE / name).read_text("utf-8")


@pytest.mark.parametrize(("name", "lines"), (DECIDING | SUPPLYING).items())
def test_a_file_is_about_as_long_as_the_manual_says(name, lines):
    assert source(name).count("\n") == pytest.approx(lines, rel=0.2)


def test_the_deciding_files_are_an_hour_of_reading():
    assert 0 < sum(source(name).count("\n") for name in DECIDING) <= 650


def test_the_deciding_files_use_nothing_else_of_the_verifier_or_the_model():
    pattern = r"cvxclass\.(verify|model|solvers|engine)\.(\w+)"
    found = {"/".join(m) + ".py" for name in DECIDING for m in re.findall(pattern, source(name))}
    assert found - DECIDING.keys() - SUPPLYING.keys() == {"verify/repair.py"}
