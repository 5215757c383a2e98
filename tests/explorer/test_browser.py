"""The explorer in headless Chromium, in a projector's window. The tests share one page."""

import http.client
import os
import re
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

import cvxclass as cc
from cvxclass.explorer import pictures
from cvxclass.explorer.samples import SETS
from cvxclass.formulations.variants.penalised import PenalisedLinear

for needed in ("marimo", "anywidget"):
    pytest.importorskip(needed)
browser = pytest.importorskip("playwright.sync_api")
expect = browser.expect
pytestmark = pytest.mark.skipif(shutil.which("chromium") is None, reason="Chromium is not on PATH")

OFF_THE_NETWORK = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip
# hold() delays the next edit by 600 ms, and on a slow machine until release() is called.
DELAY = """
const send = window.fetch;
let delay;
window.hold = () => {
  const released = new Promise((resume) => (window.release = resume));
  delay = () => Promise.all([released, new Promise((resume) => setTimeout(resume, 600))]);
};
window.fetch = async (request, options) => {
  if (delay && String(request.url ?? request).includes("set_model_value")) {
    await delay();
    delay = undefined;
  }
  return send(request, options);
};
"""


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    home = tmp_path_factory.mktemp("explorer")
    homes = {f"XDG_{kind}_HOME": str(home) for kind in ("CONFIG", "STATE")}
    command = [sys.executable, "-m", "cvxclass", "explore", "--no-browser"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | homes, cwd=home
    ) as process:
        try:
            yield process, re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
        finally:
            process.kill()


@pytest.fixture(scope="module")
def page(running):
    elsewhere, address = [], running[1]
    expect.set_options(timeout=60_000)
    with browser.sync_playwright() as driver:
        chromium = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=OFF_THE_NETWORK
        )
        page = chromium.new_page(viewport={"width": 1280, "height": 720})
        page.set_default_timeout(60_000)
        outside = re.compile(rf"^https?://(?!{re.escape(address[7:])}/)")
        page.route(outside, lambda route: (elsewhere.append(route.request.url), route.abort()))
        page.add_init_script(DELAY)
        page.goto(address, timeout=120_000)
        expect(page.locator("#verdict")).to_be_visible(timeout=120_000)
        yield page
        chromium.close()
    assert elsewhere == []


def choose(page, **controls):
    for name, option in controls.items():
        select = page.get_by_label(re.compile(f"^{name}"))
        if select.input_value() != option:
            select.select_option(option)


def settle(page):
    """Wait until the picture shows every edit."""
    expect(page.get_by_alt_text("boundary")).to_have_attribute("aria-busy", "false")


def expect_the_optimum(page, form, X, y, rel=1e-6):
    """Wait until both problems show the objective of an independent solve."""
    page.wait_for_function(
        """([value, rel]) => ["#primal", "#dual"].every((id) => {
            const text = document.querySelector(id + " header span")?.textContent ?? "";
            return Math.abs(text.replace("objective", "") / value - 1) < rel;
        })""",
        arg=[form.solve(X, y).objective, rel],
    )
    expect(page.locator("#verdict")).to_have_text("CERTIFIED OPTIMAL")


@pytest.fixture
def square(page):
    """The square's points on the page, and a function that gives the pixel of any coordinates."""
    choose(page, Solve="primal", Loss="hinge", Penalty="L2", Kernel="linear", Price="C")
    page.get_by_label("Data").select_option("The square")
    settle(page)
    points, box = SETS["The square"](), page.get_by_alt_text("boundary").bounding_box()
    low, high = np.array(pictures.unsolved(points).corners)

    def pixel(*spot):
        across, up = (spot - low) / (high - low)
        return box["x"] + across * box["width"], box["y"] + (1 - up) * box["height"]

    return points, pixel


def expect_all_in_view(page):
    parts = ["#controls", "form", "img[alt=boundary]", "#second", "#verdict", "#primal", "#dual"]
    for part in parts:
        expect(page.locator(part)).to_be_in_viewport(ratio=0.999)
    for side in ("#primal", "#dual"):
        formulas = page.locator(f"{side} .katex")
        expect(formulas).to_be_visible()
        assert formulas.evaluate("e => parseFloat(getComputedStyle(e).fontSize)") >= 14
        assert page.locator(side).evaluate("e => e.scrollWidth <= e.clientWidth")
    primal, dual = (page.locator(side).bounding_box() for side in ("#primal", "#dual"))
    assert primal["y"] == dual["y"]
    assert page.get_by_alt_text("boundary").bounding_box()["width"] >= 560


@pytest.mark.parametrize(
    ("name", "kernel"),
    [("linear", cc.Linear()), ("Gaussian", cc.RBF(0.5)), ("polynomial", cc.Polynomial(2))],
)
def test_every_kernel_and_form_fits_the_window(page, name, kernel):
    choose(page, Data="Overlapping clouds", Loss="hinge", Penalty="L2", Price="C", Kernel=name)
    points, svm = SETS["Overlapping clouds"](), cc.WolfeDual(1.0, kernel)
    for form, same in (("primal", svm), ("RKHS", svm.rkhs()), ("dual", svm)):
        choose(page, Solve=form)
        expect_the_optimum(page, same, points.X, points.y)
        expect(page.locator(".solved")).to_have_id("dual" if form == "dual" else "primal")
        expect_all_in_view(page)


def test_the_loss_the_penalty_and_the_price_can_be_changed(page, square):
    X, y = square[0].X, square[0].y
    choose(page, Loss="logistic", Solve="dual")
    expect_the_optimum(page, cc.Logistic(1.0), X, y)
    choose(page, Penalty="L1")
    expect_the_optimum(page, PenalisedLinear(1.0, "logistic", l1_ratio=1), X, y)
    expect_all_in_view(page)  # This dual is the tallest.
    choose(page, Loss="hinge")
    page.get_by_role("slider").press("ArrowLeft")
    expect(page.locator("#summary")).to_contain_text("C: 0.5")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#summary")).to_contain_text("C: 1 ")
    expect_the_optimum(page, cc.L1SVM(1.0), X, y)
    choose(page, Kernel="Gaussian")
    expect(page.locator("#second")).to_contain_text("Choose the linear kernel")


def test_the_derivation_is_one_click_away_and_follows_the_controls(page, square):
    switch, steps = page.get_by_role("switch"), page.locator("#derivation")
    switch.click()
    expect(steps).to_be_in_viewport(ratio=0.999)
    expect(steps).to_contain_text("any kernel")
    choose(page, Penalty="L1")
    expect(steps).to_contain_text("The kernel trick does not apply")
    expect(steps.locator(".katex").first).to_be_visible()
    expect(page.locator(".katex-error")).to_have_count(0)
    switch.click()
    expect(steps).to_be_hidden()


def test_a_late_click_keeps_its_class(page, square):
    points, pixel = square
    page.get_by_label("+1").check()
    page.evaluate("hold()")
    page.mouse.click(*pixel(-3, 0))
    page.wait_for_timeout(300)
    page.get_by_label("−1").check()
    page.evaluate("release()")
    settle(page)
    # As a −1 the new point would leave the objective at ½. A click is exact only to a pixel.
    X, y = np.r_[points.X, [[-3, 0]]], np.r_[points.y, 1]
    expect_the_optimum(page, cc.SoftMarginPrimal(1.0), X, y, rel=0.02)
    expect(page.get_by_label("−1")).to_be_checked()


def test_a_late_click_does_not_survive_reset(page, square):
    page.evaluate("hold()")
    page.mouse.click(*square[1](-3, 0))
    page.get_by_role("button", name="Reset").click()
    page.mouse.click(*square[1](3, 0))  # The picture is still the one from before.
    page.evaluate("release()")
    settle(page)
    expect(page.locator("#summary")).to_contain_text("N: 4 ")


def test_a_double_click_acts_once_and_can_be_undone(page, square):
    pixel, summary = square[1], page.locator("#summary")
    page.mouse.dblclick(*pixel(1, 1))
    # Clicks that come faster than the solves all count.
    for x in (-3, -2, 3):
        page.mouse.click(*pixel(x, 2))
    settle(page)
    expect(summary).to_contain_text("N: 6 ")
    for _ in range(4):
        page.get_by_role("button", name="Undo").click()
    settle(page)
    expect(summary).to_contain_text("N: 4 ")
    expect(page.get_by_label("Data")).to_have_value("The square")


def test_only_this_machine_is_served_and_a_stopped_server_is_announced(page, running):
    process, address = running
    connection = http.client.HTTPConnection(address[7:], timeout=60)
    connection.request("GET", "/", headers={"Host": "elsewhere.invalid"})
    assert connection.getresponse().status == 400
    connection.close()

    notice = page.get_by_text("The server has gone")
    expect(notice).to_be_hidden()
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == -signal.SIGINT
    expect(notice).to_be_in_viewport()
