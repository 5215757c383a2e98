"""Draw the manual's pictures again, by running its own code: python docs/images/draw.py"""

import io
import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

FOLDER = Path(__file__).parent
BLOCK = re.compile(r"```python\n(.*?)```\n(?:\n!\[[^\]]*\]\(images/(.*?)\))?", re.DOTALL)


def page(name):
    return (FOLDER.parent / name).read_text(encoding="utf-8")


def save(name, dpi):
    plt.savefig(picture := io.BytesIO(), dpi=dpi)
    # A palette makes the file a third of the size.
    small = Image.open(picture).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE, kmeans=2)
    small.save(FOLDER / name, optimize=True)


if __name__ == "__main__":
    plt.switch_backend("agg")
    namespace = {}
    for code, name in BLOCK.findall(page("figures.md")):
        exec(code, namespace)
        if name:
            save(name, 150 if name == "boundary.png" else 70 if name == "slide.png" else 100)
        plt.close("all")
    for name in re.findall(r"images/example-(\w+)\.png", page("examples.md")):
        plt.show = lambda name=name: save(f"example-{name}.png", 80)
        runpy.run_path(str(FOLDER.parents[1] / "examples" / f"{name}.py"))
        plt.close("all")
