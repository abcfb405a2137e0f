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
from typing import Any, TypeVar

from layermill.errors import Cancelled, ClusterLost, OptionError
from layermill.gis.parallel.remote import RemoteTask, width_of
from layermill.gis.resuming import Resuming

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

#: Called with a stage's name and the share of it that is done. Returning False cancels.
Progress = Callable[[str, float], bool | None]

_BatchCall = Callable[[list[Any]], list[Any]]

_RECOUNT_WORKERS_EVERY_S = 1.0
_MOST_REMOTE_TASKS = 2048  # under way at once; a thread here waits for each


def available_cores() -> int:
    """Count the cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Runner:
    """Where tasks run, and who hears of their progress.

    Parameters
    ----------
    jobs : int, optional
        The most threads. There are never more than cores, which is also the default.
    executor : concurrent.futures.Executor, optional
        Runs the tasks in place of the threads, such as a Dask cluster's. A `Resuming` keeps their
        outcomes.
    progress : callable, optional
        Called with a stage's name and the share of it that is done. Returning False cancels.
    """

    jobs: int | None = None
    executor: Executor | None = None
    progress: Progress | None = None

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise OptionError(f"`jobs` must be 1 or more, not {self.jobs}.")

    @property
    def threads(self) -> int:
        """The number of threads on this machine. Any beyond its cores would only cost memory."""
        cores = available_cores()
        return min(self.jobs or cores, cores)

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
        """Tell `progress` the share of a stage that is done, and raise `Cancelled` if it asks to stop."""
        if self.progress is not None and self.progress(stage, done) is False:
            raise Cancelled(f"Cancelled while {stage.lower()}.")

    def map(
        self, task: Callable[[Item], Outcome], items: Iterable[Item], stage: str, total: int | None = None
    ) -> Iterator[Outcome]:
        """Run a task on each item. Few outcomes wait at once, so memory stays bounded.

        Parameters
        ----------
        task : callable
            A function of one item. To run on a cluster, it and the items must pickle: use a module-level
            function or a `functools.partial` of one.
        items : iterable
            Such as tiles.
        stage : str
            What `progress` is told is being done, such as ``'Segmenting'``.
        total : int, optional
            The number of items, when `items` is a generator.

        Yields
        ------
        object
            ``task(item)``, in the items' order.
        """
        count = len(items) if isinstance(items, Sized) else total or 1
        self.report(stage, 0.0)
        for done, outcome in enumerate(self._outcomes(task, items, count), 1):
            self.report(stage, min(done / count, 1.0))
            yield outcome

    def pipeline(
        self, task: Callable[[Item], Outcome], items: Iterable[Item], most_threads: int | None = None
    ) -> Iterator[Outcome]:
        """Do as `map` on this machine's threads, without progress, for a step before or after a stage.

        `most_threads` is for a step that more threads cannot speed up, such as one that feeds a writer.
        """
        return Runner(min(self.threads, most_threads or self.threads))._outcomes(task, items)

    def map_jobs(
        self, job: Callable[[Item, "Runner"], Outcome], items: Sequence[Item], stage: str
    ) -> Iterator[Outcome | Exception]:
        """Run a job on each of some large items, such as sheets, that are cut into tasks in turn.

        If the items would keep over half of a cluster busy, each worker takes whole ones. Otherwise they go
        one by one, so that memory holds one, and their tiles are shared out.

        Parameters
        ----------
        job : callable
            Called with an item and the `Runner` for its tasks.
        items : sequence
            Such as files.
        stage : str
            What `progress` is told is being done.

        Yields
        ------
        object or Exception
            Each item's outcome in order, or its error if it failed.
        """
        remote = None
        if self._remote and 2 * len(items) > self.width:
            remote = RemoteTask(self._remote, partial(_on_one_thread, job))
        call: _BatchCall = remote or partial(_each, lambda item: job(item, self))
        if isinstance(self.executor, Resuming):
            call = self.executor.remembering(job, call, self.width, whole_jobs=True)
        attempted = partial(attempt, lambda item: call([item])[0])
        outcomes = self._in_order(attempted, items, remote) if remote else map(attempted, items)
        for done, outcome in enumerate(outcomes, 1):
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

    def _outcomes(
        self, task: Callable[[Item], Outcome], items: Iterable[Item], count: int = 0
    ) -> Iterator[Outcome]:
        remote = RemoteTask(self._remote, task) if self._remote else None
        call: _BatchCall = remote or partial(_each, task)
        if isinstance(self.executor, Resuming):
            call = self.executor.remembering(task, call, self.width)
        batches = _batches(items, count, remote, self.width) if remote else ([item] for item in items)
        for outcomes in (
            self._in_order(call, batches, remote) if remote or self.threads > 1 else map(call, batches)
        ):
            while outcomes:
                yield outcomes.pop(0)  # so that the caller can free it

    def _in_order(
        self, call: Callable[[Item], Outcome], items: Iterable[Item], remote: RemoteTask | None
    ) -> Iterator[Outcome]:
        """Make the calls on threads, and yield their outcomes in order. `remote` is cancelled at the end."""
        waiting: deque[Future[Outcome]] = deque()
        upcoming = iter(items)
        width = self.width
        counted_at = monotonic()
        pool = ThreadPoolExecutor(_MOST_REMOTE_TASKS if remote else width)
        try:
            while True:
                if remote and monotonic() - counted_at > _RECOUNT_WORKERS_EVERY_S:  # they come and go
                    width = self.width
                    counted_at = monotonic()
                # Each worker has one task running and one queued, while the caller uses one outcome.
                room = max(2 * width + 1 - len(waiting), 0)
                for item in islice(upcoming, room):
                    waiting.append(pool.submit(call, item))
                    if waiting[0].done():  # the items may be slow to come, and the caller has work to do
                        break
                if not waiting:
                    return
                with suppress(TimeoutError):
                    waiting[0].exception(timeout=_RECOUNT_WORKERS_EVERY_S)  # waits, without raising
                if waiting[0].done():
                    yield waiting.popleft().result()
        finally:
            if remote:
                remote.cancel()
            pool.shutdown(cancel_futures=True)


def attempt(call: Callable[[Item], Outcome], item: Item) -> Outcome | Exception:
    """Return ``call(item)``, or the error that it raises, however unforeseen.

    Errors that would hit every other item too are raised: cancelling, a lost cluster and a full disk.
    """
    try:
        return call(item)
    except (Cancelled, ClusterLost, OSError):
        raise
    except Exception as error:  # noqa: BLE001
        return error


def _each(task: Callable[[Item], Outcome], items: list[Item]) -> list[Outcome]:
    return [task(item) for item in items]


def _batches(items: Iterable[Item], count: int, remote: RemoteTask, width: int) -> Iterator[list[Item]]:
    """Group about `count` quick items. The last batches are smaller, so that the workers finish together."""
    upcoming = iter(items)
    while batch := list(islice(upcoming, min(remote.batch_size, max(count // (2 * width), 1)))):
        count -= len(batch)
        yield batch


def _on_one_thread(job: Callable[[Item, Runner], Outcome], item: Item) -> Outcome:
    return job(item, Runner(jobs=1))
