"""The explorer's logic and its command."""

import itertools
import math
import socket

import numpy as np
import pytest

import cvxclass as cc
from cvxclass.cli import explore, main
from cvxclass.explorer import server
from cvxclass.explorer.edits import MAX_POINTS, replay
from cvxclass.explorer.pictures import common_point
from cvxclass.explorer.problems import LOSSES, PENALTIES, Choice
from cvxclass.explorer.samples import SETS, VIEW, LabelledPoints
from cvxclass.explorer.scene import scene

SQUARE, UNDO = {"load": "The square"}, {"undo": True}
CORNERS = [[1, 1], [1, -1], [-1, 1], [-1, -1]]


def click(x1, x2, seen, label=1):
    return {"spot": [x1, x2], "label": label, "seen": seen}


@pytest.mark.parametrize("name", SETS)
def test_every_set_of_points_is_in_view(name):
    points = SETS[name]()
    assert (np.abs(points.X) < VIEW[1]).all()
    assert set(points.y) == (set() if name == "Empty" else {-1, 1})


@pytest.mark.parametrize(
    ("edits", "rows"),
    [
        pytest.param([click(3, 0, 1)], [*CORNERS, [3, 0]], id="add"),
        pytest.param([click(1.05, 1, 1)], CORNERS[1:], id="remove"),
        pytest.param([click(1, 1, 1)] * 2, CORNERS[1:], id="remove twice from one picture"),
        pytest.param([click(3, 0, 1)] * 2, [*CORNERS, [3, 0]], id="add twice to one picture"),
        pytest.param([click(1, 1, 1), click(1, -1, 1)], CORNERS[2:], id="rows have moved up"),
        pytest.param([SQUARE, click(3, 0, 1)], CORNERS, id="a picture from before the reset"),
        pytest.param([click(1, 1, 1), click(1, 1, 1), UNDO], CORNERS, id="undo what acted"),
        pytest.param([click(1, 1, 1), SQUARE, UNDO], CORNERS[1:], id="undo a reset"),
        pytest.param([{"load": "Empty"}, UNDO, click(3, 0, 2)], CORNERS, id="another sample"),
    ],
)
def test_an_edit_acts_on_the_points_that_were_seen(edits, rows):
    name, points = replay([SQUARE, *edits])
    assert (name, points.X.tolist()) == ("The square", rows)


def test_undo_stops_at_the_first_sample():
    assert replay([SQUARE, UNDO, UNDO])[1].X.tolist() == SETS["Overlapping clouds"]().X.tolist()


def test_the_limit_on_points_is_kept_and_announced():
    spots = itertools.product(np.arange(-10, 10) / 4, np.arange(-8, 8) / 4)
    _, points = replay([{"load": "Empty"}, *(click(*spot, 1) for spot in spots)])
    assert len(points.y) == MAX_POINTS
    assert "limit is 300 points" in scene(points, Choice()).summary
    assert "limit" not in scene(LabelledPoints(points.X[1:], points.y[1:]), Choice()).summary


def test_a_scene_solves_the_chosen_form():
    # On the square w = (1, 0) with no slack, so the objective is λ = 1/(2CN).
    shown = scene(SETS["The square"](), Choice(1000.0, form="RKHS"), "report")
    assert "RKHS, λ = 0.000125" in shown.second
    assert shown.optima == ("objective 0.000125",) * 2
    assert "C: <b>1000</b>" in shown.summary
    assert "margin: <b>2</b>" in shown.summary


def test_the_hard_margin_has_an_infinite_price():
    shown = scene(SETS["The square"](), Choice(math.inf, form="dual"), "report")
    assert "C: <b>∞</b>" in shown.summary
    assert "Wolfe dual, C = ∞" in shown.second


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("penalty", PENALTIES)
def test_each_loss_and_penalty_is_the_one_named(loss, penalty):
    points = SETS["Overlapping clouds"]()
    solution = Choice(0.5, loss=loss, penalty=penalty).primal(40).solve(points.X, points.y)
    m, w = points.y * solution.decision_function(points.X), solution.w
    hinge = np.maximum(0, 1 - m)
    losses = {"hinge": hinge, "squared hinge": hinge**2, "logistic": np.logaddexp(0, -m)}
    expected = (penalty != "L2") * np.abs(w).sum() + (penalty != "L1") * w @ w / 2
    assert solution.objective == pytest.approx(expected + 0.5 * losses[loss].sum())
    # What the figure of the multipliers says: α is −C times the loss's slope, away from a kink.
    slopes = {"hinge": m < 1, "squared hinge": 2 * hinge, "logistic": 1 / (1 + np.exp(m))}
    smooth = np.abs(m - 1) > 1e-6
    assert solution["alpha"][smooth] == pytest.approx(0.5 * slopes[loss][smooth], abs=1e-6)


@pytest.mark.parametrize(
    ("name", "choice", "words"),
    [
        ("Empty", Choice(), "add a point"),
        ("Exclusive or", Choice(math.inf, form="dual"), "No hard margin exists"),
        ("The square", Choice(math.inf, form="RKHS"), "no RKHS form"),
        ("The square", Choice(kernel=cc.RBF(), penalty="L1"), "only their inner products"),
        ("The square", Choice(math.inf, loss="logistic"), "Choose the hinge loss"),
    ],
)
def test_a_setting_without_a_solution_is_explained(name, choice, words):
    shown = scene(SETS[name](), choice)
    assert words in shown.second
    assert "CERTIFIED" not in shown.summary


@pytest.mark.parametrize("kernel", [cc.Linear(), cc.Polynomial(2), cc.RBF(0.5)])
def test_the_common_point_is_in_both_hulls(kernel):
    # The hulls touch only at (2, 1), which is in both classes.
    X, y = np.array([[2.0, 1], [0, 0], [0, 2], [2, 1], [3, 1]]), np.array([1, 1, 1, -1, -1])
    with pytest.raises(cc.NotSeparable) as failure:
        cc.HardMarginPrimal(kernel).solve(X, y)
    assert common_point(LabelledPoints(X, y), failure.value.witness) == pytest.approx([2, 1])


def test_a_missing_extra_is_one_line(monkeypatch, capsys):
    monkeypatch.setattr(explore, "find_spec", lambda name: None)
    assert main(["explore"]) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert "[explore]" in message


def test_the_socket_is_on_loopback_and_a_busy_port_is_named():
    with server.listen(0) as listener:
        host, port = listener.getsockname()
        assert (listener.family, host) == (socket.AF_INET, "127.0.0.1")
        with pytest.raises(ValueError, match=f"Port {port}"):
            server.listen(port)
