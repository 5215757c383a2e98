"""The manual's code runs, its commands work, and its site leaves nothing out."""

import difflib
import re
import shlex
import textwrap
import tomllib
from pathlib import Path
from unittest import mock

import matplotlib.pyplot as plt
import pytest

import cvxclass as cc
from cvxclass import cli

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
FENCE = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^(?:\$ )?(?:\S*/)?cvxclass (.*)$", re.MULTILINE)
# What the pages call data.csv.
USERS_FILE = "x1,x2,label\n0,0,a\n1,3,a\n2,1,b\n4,2,a\n5,4,b\n5,0,b\n"


def read(path):
    return path.read_text(encoding="utf-8")


def run_command(line):
    """A command must succeed, unless its comment says ``exit status N``."""
    words = shlex.split(line, comments=True)
    words = words[: min((words.index(w) for w in ("|", ">", "&&") if w in words), default=None)]
    if "--help" in words or "--version" in words:
        with pytest.raises(SystemExit, match="0"):
            cli.main(words)
    elif words[0] == "explore":
        # It would serve until stopped, so only its options are read.
        with mock.patch.object(cli.COMMANDS["explore"], "run", return_value=0):
            assert cli.main(words) == 0, line
    else:
        expected = re.search(r"# exit status (\d)", line)
        assert cli.main(words) == (int(expected[1]) if expected else 0), line


def assert_shows(shown, printed):
    """Compare words. Digits at the level of rounding differ between machines."""

    def words(text):
        return re.sub(r"-?\d\.\de-(09|1\d)|\b0\b|--+|row \d+", " ", text).split()

    difference = "\n".join(difflib.ndiff(shown.splitlines(), printed.splitlines()))
    assert words(shown) == words(printed), difference


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_page(page, monkeypatch, tmp_path, capsys):
    """Blocks run in order, in one namespace and folder. A text block right after is the output."""
    monkeypatch.chdir(tmp_path)
    Path("data.csv").write_text(USERS_FILE)
    plt.switch_backend("agg")
    text, namespace, printed, end = read(page), {"__name__": "__main__"}, "", 0
    assert text.startswith("# ")
    for block in FENCE.finditer(text):
        language, body = block[2], textwrap.dedent(block[3])
        if language == "python":
            padding = "\n" * text.count("\n", 0, block.start(3))
            exec(compile(padding + body, str(page), "exec"), namespace)
        elif language in ("sh", "bash", "shell", "console"):
            for line in COMMAND.findall(body.replace("\\\n", " ")):
                run_command(line)
        elif language == "text" and printed and not text[end : block.start()].strip():
            assert_shows(body, printed)
        printed, end = capsys.readouterr().out * (language == "python"), block.end()
        plt.close("all")


def test_the_navigation_lists_every_page():
    navigation = str(tomllib.loads(read(ROOT / ".zensical.toml"))["project"]["nav"])
    pages = {path.relative_to(DOCS).as_posix() for path in DOCS.rglob("*.md")}
    assert set(re.findall(r"[\w/-]+\.md", navigation)) == pages


def test_every_example_is_shown():
    shown = re.findall(r'--8<-- "(.+)"', read(DOCS / "examples.md"))
    assert sorted(shown) == sorted(path.name for path in (ROOT / "examples").glob("*.py"))


def test_the_reference_has_every_public_name():
    reference = "".join(read(path) for path in (DOCS / "api").glob("*.md"))
    assert set(cc.__all__) <= set(re.findall(r"^::: cvxclass\.(?:\S+\.)?(\w+)$", reference, re.M))


def test_the_reference_has_every_figure():
    assert set(cc.plot.__all__) <= set(re.findall(r"\w+", read(DOCS / "api" / "plot.md")))


def test_the_command_line_page_shows_every_command():
    shown = {line.split()[0] for line in COMMAND.findall(read(DOCS / "command-line.md"))}
    assert set(cli.COMMANDS) <= shown
