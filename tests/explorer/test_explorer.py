"""The explorer's logic, its command, and the app itself in headless Chromium."""

import http.client
import math
import os
import re
import shutil
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest

import cvxclass as cc
from cvxclass.cli import explore, main
from cvxclass.explorer import server
from cvxclass.explorer.samples import SETS, VIEW
from cvxclass.explorer.scene import scene

OFF_THE_NETWORK = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip


@pytest.mark.parametrize("name", SETS)
def test_every_set_of_points_is_in_view(name):
    points = SETS[name]()
    assert (np.abs(points.X) < VIEW[1]).all()
    assert set(points.y) == (set() if name == "Empty" else {-1, 1})


def test_a_click_adds_a_point_or_removes_the_one_under_it():
    square = SETS["The square"]()
    assert square.clicked(np.array([3.0, 0]), -1).X[-1].tolist() == [3, 0]
    assert square.clicked(np.array([1.05, 1]), -1).X.tolist() == square.X[1:].tolist()


def test_a_scene_solves_the_chosen_form():
    shown = scene(SETS["The square"](), cc.Linear(), "rkhs", 1.0, "hulls")
    assert "RKHS(lam=0.125)" in shown.report
    assert "margin: <b>2</b>" in shown.summary
    assert "λ‖f‖²" in shown.problem


@pytest.mark.parametrize(
    ("name", "form", "words"),
    [
        ("Empty", "dual", "add a point"),
        ("Exclusive or", "dual", "No hard margin exists"),
        ("The square", "rkhs", "no RKHS form"),
    ],
)
def test_a_setting_without_a_solution_is_explained(name, form, words):
    shown = scene(SETS[name](), cc.Linear(), form, math.inf)
    assert words in shown.summary
    assert not shown.report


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


@pytest.fixture
def running(tmp_path):
    pytest.importorskip("marimo")
    pytest.importorskip("anywidget")
    homes = {f"XDG_{kind}_HOME": str(tmp_path) for kind in ("CONFIG", "STATE")}
    command = [sys.executable, "-m", "cvxclass", "explore", "--no-browser"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | homes, cwd=tmp_path
    ) as process:
        try:
            yield process, re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
        finally:
            process.kill()


@pytest.mark.skipif(shutil.which("chromium") is None, reason="Chromium is not on PATH")
def test_the_controls_change_the_figure_and_the_report(request):
    browser = pytest.importorskip("playwright.sync_api")
    process, address = request.getfixturevalue("running")
    elsewhere, expect = [], browser.expect
    expect.set_options(timeout=120_000)
    with browser.sync_playwright() as driver:
        chromium = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=OFF_THE_NETWORK
        )
        page = chromium.new_page(viewport={"width": 1500, "height": 1100})
        outside = re.compile(rf"^https?://(?!{re.escape(address[7:])}/)")
        page.route(outside, lambda route: (elsewhere.append(route.request.url), route.abort()))
        page.goto(address, timeout=120_000)
        report, summary = page.locator(".cvxclass-report"), page.locator("#summary")
        figures = page.get_by_alt_text("boundary"), page.get_by_alt_text("multipliers")
        points = SETS["Overlapping clouds"]()

        def expect_the_report_on(form, points, rel=1e-9):
            expect(report).to_contain_text(f"{form!r} on {len(points.y)} rows")
            expect(report).to_contain_text("CERTIFIED OPTIMAL")
            primal = re.search(r"primal\s+(\S+)", report.inner_text())[1]
            assert float(primal) == pytest.approx(form.solve(points.X, points.y).objective, rel=rel)

        expect_the_report_on(cc.SoftMarginPrimal(1.0), points)
        expect(figures[0]).to_have_attribute("src", re.compile("^data:"))
        before = [figure.get_attribute("src") for figure in figures]
        page.get_by_role("slider").press("ArrowLeft")
        expect_the_report_on(cc.SoftMarginPrimal(0.5), points)
        for figure, earlier in zip(figures, before, strict=True):
            expect(figure).not_to_have_attribute("src", earlier)

        # A click where a row is drawn removes that row, and a second click there adds a +1.
        left, bottom, right, top = scene(points, cc.Linear(), "primal", 0.5).box
        share = (points.X[0] - VIEW[0]) / (VIEW[1] - VIEW[0])
        size = figures[0].bounding_box()
        spot = {
            "x": size["width"] * (left + share[0] * (right - left)),
            "y": size["height"] * (1 - bottom - share[1] * (top - bottom)),
        }
        first = points.X[0]
        figures[0].click(position=spot)
        expect_the_report_on(cc.SoftMarginPrimal(0.5), points := points.clicked(first, 1))
        page.locator("select").nth(1).select_option("dual")
        expect_the_report_on(cc.WolfeDual(0.5), points)
        figures[0].click(position=spot)
        # A click is exact only to a pixel.
        expect_the_report_on(cc.WolfeDual(0.5), points.clicked(first, 1), rel=0.01)
        # Clicks that come faster than the solves all count.
        for share in (0.15, 0.2, 0.25, 0.3):
            figures[0].click(position={"x": share * size["width"], "y": 0.1 * size["height"]})
        expect(summary).to_contain_text("N: 44")
        assert elsewhere == []

        connection = http.client.HTTPConnection(address[7:], timeout=60)
        connection.request("GET", "/", headers={"Host": "elsewhere.invalid"})
        assert connection.getresponse().status == 400
        connection.close()

        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
