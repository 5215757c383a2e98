"""The manual as a site, in headless Chromium, in a window 1280 px wide."""

import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

for needed in ("zensical", "latex2mathml", "mkdocstrings"):
    pytest.importorskip(needed)
browser = pytest.importorskip("playwright.sync_api")
pytestmark = pytest.mark.skipif(shutil.which("chromium") is None, reason="Chromium is not on PATH")

ROOT = Path(__file__).parents[1]
OFF_THE_NETWORK = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip
SEARCHES = {
    "C = 1/(2 lambda N)": "rkhs.html#lambda-and-c-12n",
    "lambda": "rkhs.html#lambda-and-c-12n",
    "strong duality": "svm.html#strong-duality-and-slaters-condition",
    "time_limit": "solvers.html#stopping-early",
}
# The formulas that reach past their column, or past a box that scrolls.
CUT_OFF = """() => {
  document.querySelectorAll("details").forEach((answer) => (answer.open = true));
  const edge = document.querySelector("article").getBoundingClientRect().right;
  return [...document.querySelectorAll("article math > semantics")]
    .filter((formula) => {
      const box = formula.closest("div.arithmatex");
      const scrolls = box && box.scrollWidth > box.clientWidth + 1;
      return scrolls || formula.getBoundingClientRect().right > edge + 1;
    })
    .map((formula) => formula.lastChild.textContent);
}"""


def build(folder):
    for name in ("docs", "examples", "cvxclass"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / ".zensical.toml", folder)
    command = [sys.executable, "-m", "zensical", "build", "-f", ".zensical.toml"]
    subprocess.run(command, cwd=folder, check=True)
    return folder / "site"


@pytest.fixture
def site(tmp_path):
    folder = build(tmp_path)
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield folder, f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture
def page():
    with browser.sync_playwright() as driver:
        chromium = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=OFF_THE_NETWORK
        )
        yield chromium.new_page(viewport={"width": 1280, "height": 720})
        chromium.close()


def test_search_finds_the_section_and_no_formula_is_cut_off(site, page):
    """One test, so that parallel workers do not each build the site."""
    folder, address = site
    page.goto(address)
    page.locator(".md-search__button").click()
    box, results = page.get_by_role("combobox"), page.locator("ol a")
    for query, section in SEARCHES.items():
        box.fill(query)
        browser.expect(results.first).to_have_attribute("href", address + section)
        box.clear()
        browser.expect(results).to_have_count(0)
    box.fill("lambda")
    browser.expect(results.first).to_contain_text("½‖w‖²")

    # Without scripts, a page does not load the search index again.
    page = page.context.browser.new_page(viewport=page.viewport_size, java_script_enabled=False)
    pages = [path for path in folder.rglob("*.html") if "<math" in path.read_text("utf-8")]
    assert len(pages) > 10
    for path in pages:
        page.goto(address + path.relative_to(folder).as_posix())
        assert page.evaluate(CUT_OFF) == [], path.name
