"""The picture, with the controls that edit its points."""

from pathlib import Path
from typing import Any

import anywidget
import traitlets

from cvxclass.explorer.samples import SETS


class Canvas(anywidget.AnyWidget):
    """Shows ``picture``, and reports ``edits`` in the form that ``edits.replay`` reads."""

    _esm = Path(__file__).with_name("canvas.js").read_text(encoding="utf-8")
    _css = Path(__file__).with_name("canvas.css").read_text(encoding="utf-8")
    samples: Any = traitlets.List(list(SETS)).tag(sync=True)
    #: The fields of a ``Picture``, the name of its ``sample``, and how many edits it has ``seen``.
    picture: Any = traitlets.Dict().tag(sync=True)
    #: Every edit so far, so that none is lost while a problem is being solved.
    edits: Any = traitlets.List().tag(sync=True)
