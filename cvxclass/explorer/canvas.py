"""A picture that reports where it is clicked."""

from collections.abc import Callable
from typing import Any

import anywidget
import numpy as np
import traitlets

from cvxclass.core.arrays import Floats
from cvxclass.explorer.samples import VIEW

_SCRIPT = """
function render({ model, el }) {
  const image = document.createElement("img");
  image.alt = "boundary";
  image.draggable = false;
  image.style = "width:100%;cursor:crosshair;display:block";
  const show = () => { if (model.get("picture")) image.src = model.get("picture"); };
  model.on("change:picture", show);
  show();
  image.addEventListener("click", (event) => {
    const { left, bottom, width, height } = image.getBoundingClientRect();
    const spot = [(event.clientX - left) / width, (bottom - event.clientY) / height];
    // All clicks are sent each time, so that none is lost while a problem is being solved.
    model.set("clicks", [...model.get("clicks"), spot]);
    model.save_changes();
  });
  el.appendChild(image);
}
export default { render };
"""


class Canvas(anywidget.AnyWidget):
    """Shows ``picture``. ``box`` says where in it the corners of ``VIEW`` lie."""

    _esm = _SCRIPT
    picture = traitlets.Unicode().tag(sync=True)
    clicks: Any = traitlets.List().tag(sync=True)
    box: Any = (0.0, 0.0, 1.0, 1.0)
    #: Called with the coordinates of each click among the points.
    on_click: Callable[[Floats], None] | None = None

    @traitlets.observe("clicks")
    def _forward(self, change: Any) -> None:
        low, high = np.reshape(self.box, (2, 2))
        for spot in change["new"][len(change["old"] or ()) :]:
            share = (np.array(spot) - low) / (high - low)
            # The frame is a little larger than VIEW.
            if self.on_click is not None and (np.abs(share - 0.5) < 0.58).all():
                self.on_click(VIEW[0] + share * (VIEW[1] - VIEW[0]))
