"""The one decorator that compiles this package's inner loops with Numba."""

import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from numba import njit
from numba.core import event

from cvxclass.core.screen import someone_is_watching

#: A product and a sum may become one fused multiply-add.
FUSE = frozenset({"contract"})
#: Sums may also be reordered, so that they run in vector instructions. Infinities are respected.
REORDER = FUSE | {"reassoc", "nsz"}
#: All of LLVM's fast-math. It assumes that no value is infinite or NaN, as a bound may be.
ASSUME_FINITE = frozenset({"fast"})
#: The seconds of compilation after which a line on screen explains the wait.
PATIENCE = 2.5
NOTICE = "cvxclass is compiling its inner loops. This happens once, and takes a few more seconds."


class CompilationNotice(event.Listener):
    """Prints one line for each long run of this package's compilations."""

    def __init__(self) -> None:
        self.depth, self.due, self.ended, self.told = 0, 0.0, -float("inf"), False

    def on_start(self, started: Any) -> None:
        module = str(started.data["dispatcher"].__module__)  # That of a jitclass is None.
        if not self.depth and not module.startswith("cvxclass."):
            return
        self.depth += 1
        if self.depth == 1:
            # Compilations that follow each other closely are one wait.
            if (now := time.monotonic()) > self.ended + PATIENCE:
                self.due, self.told = now + PATIENCE, False
            self.timer = threading.Timer(max(self.due - now, 0), self._tell)
            self.timer.start()

    def on_end(self, ended: Any) -> None:
        if self.depth == 1:
            self.timer.cancel()
            self.ended = time.monotonic()
        self.depth = max(self.depth - 1, 0)

    def _tell(self) -> None:
        if not self.told and someone_is_watching():
            print(NOTICE, file=sys.stderr, flush=True)
        self.told = True


event.register("numba:compile", CompilationNotice())


def compiled(
    fastmath: frozenset[str] = frozenset(), *, allocates: bool = True, inner: bool = False
) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function on first use, to run without the GIL and to divide as NumPy does.

    ``fastmath`` lists the departures from IEEE arithmetic that are allowed. The machine code is
    cached on disk; where no folder can be written, each process compiles its own. A function
    compiles sooner if it allocates no array, and sooner again if it is ``inner``, which means that
    only compiled code may call it.
    """
    jit = partial(
        njit, nogil=True, fastmath=set(fastmath), error_model="numpy", no_cfunc_wrapper=True,
        no_cpython_wrapper=inner, _nrt=allocates and not inner,
    )  # fmt: skip

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return jit(cache=not inner)(function)
        except RuntimeError:
            # Nothing is compiled yet, so this is Numba's failure to find a folder for its cache.
            return jit(cache=False)(function)

    return decorate
