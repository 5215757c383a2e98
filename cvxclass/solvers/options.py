"""What a caller may ask of a solve, and the count of what it has used."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cvxclass.core import threads
from cvxclass.core.parameters import require_count, require_positive

#: The largest count that every solver's integers hold.
MOST_ITERATIONS = 2**31 - 1


@dataclass(frozen=True)
class Options:
    """The keywords of ``Formulation.solve``, which documents them."""

    solver: Any = None
    solver_options: dict[str, Any] | None = None
    tol: float | None = None
    finish: bool = True
    warm_start: Any = None
    max_iter: int | None = None
    time_limit: float | None = None
    n_jobs: int | None = None
    cache_size: float = 200.0
    progress: bool | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.solver, str | None) and not callable(self.solver):
            raise ValueError(f'solver must be a name such as "CLARABEL", not {self.solver!r}.')
        if isinstance(self.solver, str):
            name = "native" if self.solver.lower() == "native" else self.solver.upper()
            object.__setattr__(self, "solver", name)
        if self.solver_options and (self.solver in (None, "native") or callable(self.solver)):
            raise ValueError('solver_options go to a CVXPY solver. Name it, as in solver="OSQP".')
        if self.tol is not None:
            require_positive("tol", self.tol)
            object.__setattr__(self, "tol", float(self.tol))
        if self.max_iter is not None:
            require_count("max_iter", self.max_iter)
            object.__setattr__(self, "max_iter", int(min(self.max_iter, MOST_ITERATIONS)))
        if self.time_limit is not None:
            require_positive("time_limit", self.time_limit, infinite=True)
        require_positive("cache_size", self.cache_size)


class Budget:
    """The iterations and time that one problem may still use.

    ``watcher``, if set, is told each new estimate of the relative gap.
    """

    def __init__(self, options: Options, started: float | None = None) -> None:
        self.max_iter, self.iterations = options.max_iter, 0
        started = time.monotonic() if started is None else started
        self.deadline = started + (options.time_limit or float("inf"))
        self.watcher: Callable[[Callable[[], float]], None] | None = None
        self.gap: Callable[[], float] = lambda: 1.0

    def spend(self, iterations: int = 1) -> None:
        self.iterations += iterations
        threads.stop_if_abandoned()
        self.report(self.gap)

    def allow(self, iterations: int) -> int:
        """As many of these iterations as are left, which is none once the time is up."""
        if self.exhausted or iterations < 0:
            return 0
        return min(iterations, self.max_iter - self.iterations) if self.max_iter else iterations

    @property
    def exhausted(self) -> str | None:
        """The name of the limit that has been reached, if any."""
        if self.max_iter and self.iterations >= self.max_iter:
            return "max_iter"
        return "time_limit" if time.monotonic() >= self.deadline else None

    def report(self, gap: Callable[[], float]) -> None:
        """Offer an estimate of the gap, which is computed only if someone is watching."""
        if self.watcher is not None:
            self.gap = gap
            self.watcher(gap)
