"""The one decorator that compiles this package's inner loops with Numba."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba import njit

#: A product and a sum may become one fused multiply-add.
FUSE = frozenset({"contract"})
#: Sums may also be reordered, so that they run in vector instructions. Infinities are respected.
REORDER = FUSE | {"reassoc", "nsz"}
#: All of LLVM's fast-math. It assumes that no value is infinite or NaN, as a bound may be.
ASSUME_FINITE = frozenset({"fast"})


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
