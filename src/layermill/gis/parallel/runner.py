"""The one way of running many tasks: in order, a few at a time, with progress that can cancel."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from time import monotonic
from typing import TypeVar

from layermill.errors import Cancelled, ClusterLost, OptionError
from layermill.gis.parallel.remote import Sent, width_of
from layermill.gis.resuming import Resuming

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

#: Called with a stage's name and the share of it that is done. Returning False cancels.
Progress = Callable[[str, float], bool | None]

_ASK_EVERY_S, _MOST_AWAY = 1.0, 2048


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
            raise OptionError(f"`jobs` must be 1 or more, not {self.jobs}.")

    @property
    def threads(self) -> int:
        return self.jobs or available_cores()

    @property
    def _remote(self) -> Executor | None:
        return self.executor.remote if isinstance(self.executor, Resuming) else self.executor

    @property
    def is_remote(self) -> bool:
        """Whether tasks may run in other processes."""
        return self._remote is not None

    @property
    def resumes(self) -> bool:
        """Whether this run takes up one that was cut short."""
        return isinstance(self.executor, Resuming) and self.executor.resumes

    @property
    def width(self) -> int:
        """How many tasks can run at once."""
        return (self._remote and width_of(self._remote)) or self.threads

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
        for done, outcome in enumerate(self._outcomes(task, items), 1):
            self.report(stage, min(done / count, 1.0))
            yield outcome

    def map_jobs(
        self, job: Callable[[Item, "Runner"], Outcome], items: Sequence[Item], stage: str
    ) -> Iterator[Outcome | Exception]:
        """`map` for large items, such as sheets, that are cut into tasks in turn: `job(item, runner)`.

        Given enough items, each worker takes whole ones. Otherwise they go one by one, so that memory holds
        one, and their tiles are shared out. An item that fails yields its error.
        """
        remote = self._remote
        sent = Sent(remote, partial(_alone, job)) if remote and 2 * len(items) > self.width else None
        call: Callable[[Item], Outcome] = sent or (lambda item: job(item, self))
        if isinstance(self.executor, Resuming):
            call = self.executor.remembering(job, call, whole_jobs=True)
        tried = partial(attempt, call)
        for done, outcome in enumerate(self._in_order(tried, items, sent) if sent else map(tried, items), 1):
            self.report(stage, done / len(items))
            yield outcome

    def meanwhile(self, task: Callable[[], Outcome]) -> Callable[[], Outcome]:
        """Start a task on a thread of its own, if jobs allow. The function returned waits for its outcome."""
        pool = ThreadPoolExecutor(1)
        future = pool.submit(task)
        pool.shutdown(wait=self.threads == 1)
        return future.result

    def forget(self) -> None:
        """Drop what was kept for resuming, once all is written."""
        if isinstance(self.executor, Resuming):
            self.executor.forget()

    def _outcomes(self, task: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
        sent = Sent(self._remote, task) if self._remote else None
        call = sent or task
        if isinstance(self.executor, Resuming):
            call = self.executor.remembering(task, call)
        return self._in_order(call, items, sent) if sent or self.threads > 1 else map(call, items)

    def _in_order(
        self, call: Callable[[Item], Outcome], items: Iterable[Item], sent: Sent | None
    ) -> Iterator[Outcome]:
        waiting: deque[Future[Outcome]] = deque()
        upcoming, width, asked = iter(items), self.width, monotonic()
        # A thread waits on each task that is away, and each worker has one more queued.
        pool = ThreadPoolExecutor(_MOST_AWAY if sent else width)
        try:
            while True:
                if sent and monotonic() - asked > _ASK_EVERY_S:  # workers come and go
                    width, asked = self.width, monotonic()
                room = max(2 * width + 1 - len(waiting), 0)
                waiting.extend(pool.submit(call, item) for item in islice(upcoming, room))
                if not waiting:
                    return
                with suppress(TimeoutError):
                    waiting[0].exception(_ASK_EVERY_S)
                if waiting[0].done():
                    yield waiting.popleft().result()
        finally:
            if sent:
                sent.cancel()
            pool.shutdown(cancel_futures=True)


def attempt(call: Callable[[Item], Outcome], item: Item) -> Outcome | Exception:
    """The outcome, or the error if it is this item's own, however unforeseen. A full disk is everyone's."""
    try:
        return call(item)
    except (Cancelled, ClusterLost, OSError):
        raise
    except Exception as error:  # noqa: BLE001
        return error


def _alone(job: Callable[[Item, Runner], Outcome], item: Item) -> Outcome:
    return job(item, Runner(jobs=1))
