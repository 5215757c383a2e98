"""A progress bar that shows the gap shrinking, on fits that last."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from cvxclass.core.screen import someone_is_watching

DELAY_SECONDS = 2.0


class Progress:
    """Progress over several problems, each measured by the digits of its gap that are settled."""

    def __init__(self, shown: bool | None, tol: float, problems: int) -> None:
        self.tol, self.problems = min(tol, 0.1), problems
        self.shown = someone_is_watching() if shown is None else shown
        self.next_update = time.monotonic() + (0 if shown else DELAY_SECONDS)
        self.shares: dict[int, float] = {}
        self.bar: Any = None
        self.lock = threading.Lock()

    def watcher(self, problem: int) -> Callable[[Callable[[], float]], None] | None:
        """The function to which one problem's solver offers its gap."""
        return partial(self._update, problem) if self.shown else None

    def done(self, problem: int, gap: float | None = None) -> None:
        """Mark one problem as solved, to this gap if it is known yet."""
        with self.lock:
            self.shares[problem] = 1.0
        if self.shown:
            self._update(problem, lambda: gap)

    def _update(self, problem: int, estimate: Callable[[], float | None]) -> None:
        if time.monotonic() < self.next_update:
            return
        gap = estimate()
        with self.lock:
            self.next_update = time.monotonic() + 0.2
            words = []
            if self.problems > 1:
                solved = sum(share == 1 for share in self.shares.values())
                words.append(f"{solved} of {self.problems} problems")
            if gap is not None and math.isfinite(gap):
                digits = math.log(min(max(gap, self.tol), 1.0)) / math.log(self.tol)
                self.shares[problem] = max(digits, self.shares.get(problem, 0.0))
                words.append(f"gap {abs(gap):.1e}")
            if self.bar is None:
                from tqdm import tqdm

                layout = "{desc} |{bar}| {percentage:3.0f}%"
                self.bar = tqdm(total=self.problems, leave=False, bar_format=layout)
            self.bar.n = sum(self.shares.values())
            self.bar.set_description_str(", ".join(words))


@contextmanager
def progress_bar(shown: bool | None, tol: float, problems: int = 1) -> Iterator[Progress]:
    """A bar: at once if ``shown``, never if False, and by default when it is useful."""
    progress = Progress(shown, tol, problems)
    try:
        yield progress
    finally:
        if progress.bar is not None:
            progress.bar.close()
