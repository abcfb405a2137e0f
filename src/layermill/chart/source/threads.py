"""Sharing the steps of one chart among threads. No outcome depends on how many there are.

`Runner.map` starts threads for one stage. A chart has hundreds of short stages, within each other and side by
side, so they share one pool of the runner's size.

A prepared geometry builds its index on first use, so two threads must never test against the same one.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np
import shapely

from layermill.gis.parallel.runner import Runner

Outcome = TypeVar("Outcome")

_FEWEST_VERTICES = 1500  # less work than this is not worth sharing


class _Pool(ThreadPoolExecutor):
    """The threads of one chart. Their tasks may give the pool further tasks, and wait for those."""

    def __init__(self, width: int) -> None:
        super().__init__(width, initializer=_pool.set, initargs=(self,))
        self.width = width
        self.owner = threading.current_thread()

    def start(self, call: Callable[[], Outcome]) -> Callable[[], Outcome]:
        """Queue a task, and return a function that waits for its outcome."""
        return partial(self._outcome, self.submit(call), call)

    def _outcome(self, future: Future[Outcome], call: Callable[[], Outcome]) -> Outcome:
        """Wait for a task. A thread of the pool takes over one that is not begun, lest all should wait."""
        takes_over = threading.current_thread() is not self.owner and future.cancel()
        return call() if takes_over else future.result()


# Geometry helpers at any depth find the threads here.
_pool: ContextVar[_Pool | None] = ContextVar("pool", default=None)


@contextmanager
def using_threads(runner: Runner) -> Iterator[None]:
    """Within this block, the functions of this module use as many threads as the runner has."""
    pool = _Pool(runner.threads)
    token = _pool.set(pool if pool.width > 1 else None)
    try:
        yield
    finally:
        _pool.reset(token)
        pool.shutdown(cancel_futures=True)


def meanwhile(task: Callable[..., Outcome], *arguments: Any) -> Callable[[], Outcome]:
    """Start a task, and return a function that gives its outcome. On one thread, the task waits for that."""
    call = partial(_perform, task, *arguments)
    pool = _pool.get()
    return cache(call if pool is None else pool.start(call))


def _perform(task: Callable[..., Outcome], *arguments: Any) -> Outcome:
    """A profile knows by this frame what could run beside other work."""
    return task(*arguments)


def parallel_map(task: Callable[[Any], Outcome], items: Sequence[Any] | np.ndarray) -> Iterator[Outcome]:
    """Yield `task` of each item, in order. Later ones are computed while the caller uses the earlier."""
    if len(items) < 2:
        return map(task, items)
    started = deque(meanwhile(task, item) for item in items)
    return (started.popleft()() for _ in items)


def parallel_calls(*calls: Callable[[], Any]) -> list[Any]:
    """Call several functions at once, and return their results in order."""
    return list(parallel_map(lambda call: call(), calls))


def map_shapes(task: Callable[[np.ndarray], Any], items: np.ndarray, vertices: Any = None) -> np.ndarray:
    """Apply a vectorised task in parallel, to batches that hold about equally many vertices.

    Parameters
    ----------
    task : callable
        Takes an array of items, and returns one geometry for each.
    items : ndarray
        Geometries, or anything else if `vertices` is given.
    vertices : ndarray, optional
        The amount of work in each item. The default is its number of vertices.

    Returns
    -------
    ndarray
        The geometries, in the order of `items`.
    """
    vertices = shapely.get_num_coordinates(items) if vertices is None else vertices
    pool = _pool.get()
    width = 1 if pool is None else pool.width
    batch_count = 1 if vertices.sum() < _FEWEST_VERTICES else 2 * width + 1
    largest_first = np.argsort(-vertices)
    work_before = np.cumsum(vertices[largest_first]) - vertices[largest_first]
    batch_number = work_before * batch_count // max(vertices.sum(), 1)
    batches = np.split(largest_first, np.flatnonzero(np.diff(batch_number)) + 1)
    shapes = np.empty(len(items), object)
    for batch, made in zip(batches, parallel_map(lambda batch: task(items[batch]), batches), strict=True):
        shapes[batch] = made
    return shapes
