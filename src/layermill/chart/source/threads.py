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
def sharing(runner: Runner) -> Iterator[None]:
    token = _threads.set(runner.threads)
    try:
        yield
    finally:
        _threads.reset(token)


def shared(task: Callable[[Any], Outcome], items: Sequence[Any] | np.ndarray) -> Iterator[Outcome]:
    """`task` of each item, in order. Later ones are worked out while the caller uses the earlier."""
    return Runner(_threads.get() if len(items) > 1 else 1).map(task, items, "Compiling")


def together(*calls: Callable[[], Any]) -> list[Any]:
    return list(shared(lambda call: call(), calls))


def dealt(task: Callable[[np.ndarray], Any], items: np.ndarray, vertices: Any = None) -> np.ndarray:
    """A shape for each item, from a `task` that takes many at once. The largest items go first."""
    vertices = shapely.get_num_coordinates(items) if vertices is None else vertices
    made = np.empty(len(items), object)
    count = 1 if _threads.get() == 1 or vertices.sum() < _FEWEST_VERTICES else 2 * _threads.get() + 1
    order = np.argsort(-vertices)
    before = np.cumsum(vertices[order]) - vertices[order]
    hands = np.split(order, np.flatnonzero(np.diff(before * count // max(vertices.sum(), 1))) + 1)
    for hand, shapes in zip(hands, shared(lambda hand: task(items[hand]), hands), strict=True):
        made[hand] = shapes
    return made
