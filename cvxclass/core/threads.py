"""The one place that owns parallelism.

NumPy and SciPy each bring a BLAS with its own pool, and the pools fight over busy cores. Inside
``cores()`` every BLAS runs on one thread, and ``each()`` spreads work over the library's own.
"""

import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from numbers import Integral
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_allowed: ContextVar[int | None] = ContextVar("allowed", default=None)
_abandoned: ContextVar[tuple[threading.Event, ...]] = ContextVar("abandoned", default=())


class _SerialBlas:
    """Holds BLAS at one thread for as long as any thread of the process is inside."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.before: list[int] = []

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                self.before = [library.get_num_threads() for library in _blas_libraries()]
                for library in _blas_libraries():
                    library.set_num_threads(1)
            self.users += 1

    def __exit__(self, *exception: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                for library, count in zip(_blas_libraries(), self.before, strict=True):
                    library.set_num_threads(count)


_serial_blas = _SerialBlas()


@functools.cache
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  Loads SciPy's BLAS, so that the controller finds it.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@functools.cache
def _machine_cores() -> int:
    from joblib import cpu_count

    return int(cpu_count())


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    # Keyed by process, because a forked child inherits the pool but not its threads.
    return ThreadPoolExecutor(_machine_cores(), thread_name_prefix="cvxclass")


def available() -> int:
    """How many threads the caller may use."""
    if (allowed := _allowed.get()) is not None:
        return allowed
    # joblib and Dask tell each worker process its share of the machine through this variable.
    share = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(int(share), _machine_cores())) if share.isdigit() else _machine_cores()


@contextmanager
def cores(n_jobs: int | None = None) -> Iterator[None]:
    """Run the body on at most n_jobs threads: None or -1 for all, -2 for all but one."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    count = available()
    if n_jobs is not None:
        count = min(count, n_jobs) if n_jobs > 0 else max(1, count + 1 + n_jobs)
    token = _allowed.set(count)
    try:
        with _serial_blas:
            yield
    finally:
        _allowed.reset(token)


def stop_if_abandoned() -> None:
    """End a long task whose caller has been interrupted. Only the main thread sees Ctrl-C."""
    if any(event.is_set() for event in _abandoned.get()):
        raise InterruptedError


def each(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """``[task(item) for item in items]`` on the available threads. Tasks do not spread further.

    If several tasks fail, the error is that of the earliest item, as it is on one thread.
    """
    workers = min(available(), len(items))
    if workers <= 1:
        return [stop_if_abandoned() or task(item) for item in items]  # type: ignore[func-returns-value]
    results: list[Any] = [None] * len(items)
    failures: dict[int, Exception] = {}
    queue, abandoned = iter(range(len(items))), threading.Event()

    def drain() -> None:
        _allowed.set(1)
        _abandoned.set((*_abandoned.get(), abandoned))
        while not failures and (index := next(queue, None)) is not None:
            try:
                stop_if_abandoned()
                results[index] = task(items[index])
            except Exception as failure:
                failures[index] = failure

    with _serial_blas:
        helpers = [_pool(os.getpid()).submit(copy_context().run, drain) for _ in range(workers - 1)]
        try:
            copy_context().run(drain)
            for helper in [helper for helper in helpers if not helper.cancel()]:
                helper.result()
        finally:
            abandoned.set()
    if failures:
        raise failures[min(failures)]
    return results


def spans(length: int, step: int) -> list[slice]:
    """Consecutive slices of nearly equal size, at most ``step`` each, that cover the length."""
    count = -(-length // max(step, 1))
    return [slice(length * k // count, length * (k + 1) // count) for k in range(count)]


def shares(length: int, worthwhile: bool = True) -> list[slice]:
    """A share of the length for each thread, or all of it for one if that is not worthwhile."""
    return spans(length, -(-length // (available() if worthwhile else 1)))


def on_cluster() -> bool:
    """Whether the caller has asked joblib for other processes, as with its Dask backend."""
    from joblib import effective_n_jobs
    from joblib.parallel import get_active_backend

    return not getattr(get_active_backend()[0], "supports_sharedmem", False) and (
        effective_n_jobs(None) > 1
    )
