"""Draw the pictures of figures.md again, by running its own code: python docs/images/draw.py"""

import io
import re
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

FOLDER = Path(__file__).parent
BLOCK = re.compile(r"```python\n(.*?)```\n(?:\n!\[[^\]]*\]\(images/(.*?)\))?", re.DOTALL)

if __name__ == "__main__":
    plt.switch_backend("agg")
    namespace = {}
    for code, name in BLOCK.findall((FOLDER.parent / "figures.md").read_text(encoding="utf-8")):
        exec(code.replace('plt.close("all")', ""), namespace)
        if name:
            plt.savefig(picture := io.BytesIO(), dpi=150 if name == "boundary.png" else 100)
            # A palette makes the file a third of the size.
            small = Image.open(picture).convert("RGB").quantize(256, kmeans=1)
            small.save(FOLDER / name, optimize=True)
        plt.close("all")
