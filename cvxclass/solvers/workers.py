"""Whole tasks, run here or by whichever joblib backend the caller has chosen, such as Dask's."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from cvxclass.core import threads


def spread(task: Callable[..., Any], arguments: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
    """``task(*each)`` for each of the arguments, in order."""
    if not threads.on_cluster():
        return (task(*each) for each in arguments)
    from joblib import Parallel, delayed
    from joblib.parallel import get_active_backend

    # Some backends, such as multiprocessing, can only return all results at once.
    streams = get_active_backend()[0].supports_return_generator
    run = Parallel(return_as="generator" if streams else "list")
    return iter(run(delayed(_on_worker)(task, each) for each in arguments))


def count() -> int:
    """How many tasks ``spread`` can run at once."""
    from joblib import effective_n_jobs

    return int(effective_n_jobs(None)) if threads.on_cluster() else 1


def _on_worker(task: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    from joblib import parallel_config

    # A task keeps to its worker's share of the cores, and hands nothing on to other workers.
    with parallel_config(backend="sequential"), threads.cores():
        return task(*arguments)
