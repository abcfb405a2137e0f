"""Sharing the steps of one chart among threads. No outcome depends on how many there are.

A prepared geometry builds its index on first use, so two threads must never test against the same one.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np
import shapely

from layermill.gis.parallel.runner import Runner

Outcome = TypeVar("Outcome")

_FEWEST_VERTICES = 1500  # less work than this is not worth starting threads for

# Geometry helpers at any depth find the threads here. A pool's own threads see the default, and work alone.
_threads = ContextVar("threads", default=1)


@contextmanager
def using_threads(runner: Runner) -> Iterator[None]:
    """Within this block, `parallel_map` and `map_shapes` use as many threads as the runner has."""
    token = _threads.set(runner.threads)
    try:
        yield
    finally:
        _threads.reset(token)


def parallel_map(task: Callable[[Any], Outcome], items: Sequence[Any] | np.ndarray) -> Iterator[Outcome]:
    """Yield `task` of each item, in order. Later ones are computed while the caller uses the earlier."""
    threads = _threads.get() if len(items) > 1 else 1
    return Runner(threads).map(task, items, "Compiling")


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
    is_serial = _threads.get() == 1 or vertices.sum() < _FEWEST_VERTICES
    batch_count = 1 if is_serial else 2 * _threads.get() + 1
    largest_first = np.argsort(-vertices)
    work_before = np.cumsum(vertices[largest_first]) - vertices[largest_first]
    batch_number = work_before * batch_count // max(vertices.sum(), 1)
    batches = np.split(largest_first, np.flatnonzero(np.diff(batch_number)) + 1)
    shapes = np.empty(len(items), object)
    for batch, made in zip(batches, parallel_map(lambda batch: task(items[batch]), batches), strict=True):
        shapes[batch] = made
    return shapes
