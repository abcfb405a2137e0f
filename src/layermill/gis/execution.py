"""The one way of running many tasks: in order, a few at a time, with progress that can cancel."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache, partial
from typing import TypeVar

from layermill.errors import Cancelled, LayermillError, OptionError, require_extra

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

#: Called with a stage's name and the share of it that is done. Returning False cancels.
Progress = Callable[[str, float], bool | None]


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Runner:
    """Where tasks run (`jobs` threads, or any `executor`) and who hears of their progress."""

    jobs: int | None = None
    executor: Executor | None = None
    progress: Progress | None = None

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise OptionError(f"--jobs must be 1 or more, not {self.jobs}.")

    @property
    def threads(self) -> int:
        return self.jobs or available_cores()

    @property
    def is_remote(self) -> bool:
        """Whether tasks may run in other processes."""
        return getattr(self.executor, "remote", self.executor) is not None

    @property
    def width(self) -> int:
        """How many tasks can run at once. Executors have no common way to say, so each kind is asked."""
        if client := getattr(self.executor, "_client", None):
            return max(sum(client.nthreads().values()), self.threads)
        return int(getattr(self.executor, "width", getattr(self.executor, "_max_workers", self.threads)))

    @property
    def local(self) -> "Runner":
        """This runner on threads, for tasks that share memory or are too small to send away."""
        return Runner(self.jobs, None, self.progress)

    def report(self, stage: str, done: float) -> None:
        if self.progress is not None and self.progress(stage, done) is False:
            raise Cancelled(f"Cancelled while {stage.lower()}.")

    def map(
        self, task: Callable[[Item], Outcome], items: Iterable[Item], stage: str, total: int | None = None
    ) -> Iterator[Outcome]:
        """Yield `task(item)` in the items' order. Few outcomes wait at once, so memory stays bounded.

        To run on a cluster, `task` and the items must pickle: use a module-level function or a
        `functools.partial` of one. Give `total` when `items` is a generator.
        """
        count = len(items) if isinstance(items, Sized) else total or 1
        self.report(stage, 0.0)
        alone = self.executor is None and self.threads == 1
        for done, outcome in enumerate(map(task, items) if alone else self._parallel(task, items), 1):
            self.report(stage, min(done / count, 1.0))
            yield outcome

    def _parallel(self, task: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
        waiting: deque[Future[Outcome]] = deque()
        most, task = 2 * self.width, partial(_on_worker, task) if self.is_remote else task
        with nullcontext(self.executor) if self.executor else ThreadPoolExecutor(self.threads) as pool:
            try:
                for item in items:
                    waiting.append(pool.submit(task, item))
                    if len(waiting) > most:
                        yield waiting.popleft().result()
                while waiting:
                    yield waiting.popleft().result()
            finally:
                for future in waiting:
                    future.cancel()


def _on_worker(task: Callable[[Item], Outcome], item: Item) -> Outcome:
    _limit_blas()
    try:
        return task(item)
    except LayermillError as error:
        plain = type(error)(str(error))
    raise plain  # without its cause, which may not survive the journey


@cache
def _limit_blas() -> None:
    """A worker's threads each have a task. More threads within one would also change how sums round."""
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, "blas")


@contextmanager
def cluster(address: str) -> Iterator[Executor]:
    """An executor on the Dask scheduler at `address`."""
    require_extra("distributed", "cluster", "--scheduler")
    from distributed import Client

    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise LayermillError(
            f"{address}: no Dask scheduler answers. Start one with: dask scheduler"
        ) from error
    with client:
        yield client.get_executor(pure=False)
