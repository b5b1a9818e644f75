"""Generate training data on every core, with a result that does not depend on their number."""

import multiprocessing
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

import numpy as np

from station.core.progress import track_progress

T = TypeVar("T")

CHUNK_SIZE = 32  # of the work that a process takes at a time

_worker_functions: list[Callable[[np.random.Generator], Any]] = []


def generate_in_parallel(
    generate: Callable[[np.random.Generator], T],
    count: int,
    seed: list[int],
    description: str,
    *,
    chunk_size: int = CHUNK_SIZE,
) -> Iterator[T]:
    """Yield `count` results of `generate`, each from a random generator of its own.

    Call it before Keras is imported, because it may fork.
    """
    # Forked workers share the data of `generate`, which may be gigabytes. Only Linux forks safely.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    with ProcessPoolExecutor(None, context, _set_worker_function, (generate,)) as pool:
        results = pool.map(
            _call_worker_function, ([*seed, index] for index in range(count)), chunksize=chunk_size
        )
        yield from track_progress(results, description, count)


def _set_worker_function(generate: Callable[[np.random.Generator], Any]) -> None:
    _worker_functions.append(generate)


def _call_worker_function(seed: list[int]) -> Any:
    return _worker_functions[0](np.random.default_rng(seed))
