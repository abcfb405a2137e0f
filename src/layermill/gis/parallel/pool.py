"""One pool of threads for work that has many short steps, within each other and side by side.

`Runner` starts threads for one stage at a time. Here any function at any depth can hand out tasks, and
there are still no more threads than `jobs`. No outcome depends on how many there are.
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

from layermill.gis.parallel.runner import Runner

Outcome = TypeVar("Outcome")


class _Pool(ThreadPoolExecutor):
    """Threads whose tasks may give the pool further tasks, and wait for those."""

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


def pool_width() -> int:
    """Count the threads that tasks started from here can run on."""
    pool = _pool.get()
    return 1 if pool is None else pool.width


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
