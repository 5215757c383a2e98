"""A long compilation explains itself on screen."""

from types import SimpleNamespace

import pytest

from cvxclass.kernels import compiling


@pytest.mark.parametrize(
    ("module", "patience", "watched", "lines"),
    [
        ("cvxclass.solvers", 0.05, True, 1),
        ("cvxclass.solvers", 60, True, 0),
        ("cvxclass.solvers", 0.05, False, 0),
        ("another_library", 0.05, True, 0),
        (None, 0.05, True, 0),
    ],
)
def test_one_line_for_a_long_run_of_our_compilations(
    module, patience, watched, lines, monkeypatch, capsys
):
    monkeypatch.setattr(compiling, "PATIENCE", patience)
    monkeypatch.setattr(compiling, "someone_is_watching", lambda: watched)
    monkeypatch.setattr(compiling, "time", SimpleNamespace(monotonic=lambda: 0.0))
    notice = compiling.CompilationNotice()
    event = SimpleNamespace(data={"dispatcher": SimpleNamespace(__module__=module)})
    for _ in range(2):
        notice.on_start(event)
        if notice.depth and patience < 1:
            notice.timer.join()
        notice.on_end(event)
    assert capsys.readouterr().err.count(compiling.NOTICE) == lines


def test_a_compiled_function_names_its_module():
    from cvxclass.solvers.native.smo import measure

    assert measure.__module__.startswith("cvxclass.")
