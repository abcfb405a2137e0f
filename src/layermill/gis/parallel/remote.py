"""Running a task on another executor, such as a Dask cluster's, without sending it for every item."""

import logging
import os
import sys
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import contextmanager, suppress
from functools import cache
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

from layermill.errors import ClusterLost, LayermillError, require_extra

log = logging.getLogger(__name__)

Error = TypeVar("Error", bound=LayermillError)

#: Tells this process from a worker's.
PROCESS = uuid.uuid4().hex

_TASKS_HELD = 4  # enough for the stages of one verb that overlap
# Sending a batch costs Dask about 10 ms, so a batch should take far longer than that.
_BATCH_SECONDS = 0.3
_LARGEST_BATCH = 6
_LOST = "The cluster no longer answers. Start it again and repeat the command, which will resume."

# On a worker: the tasks that it has been sent, with any models inside them, latest last.
_held: dict[str, Callable[[Any], Any]] = {}
_holding = threading.Lock()


@contextmanager
def cluster(address: str) -> Iterator[Executor]:
    """Connect to a Dask cluster.

    Parameters
    ----------
    address : str
        The scheduler's address, such as ``'tcp://10.0.0.5:8786'``.

    Yields
    ------
    concurrent.futures.Executor
        What a verb takes as `executor`.
    """
    require_extra("distributed", "cluster", "`scheduler`")
    from distributed import Client

    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise LayermillError(
            f"{address}: no Dask scheduler answers. Start one with: dask scheduler"
        ) from error
    with client:
        if not client.nthreads():
            log.info("%s has no worker yet. Waiting for one: dask worker %s", address, address)
        yield client.get_executor(pure=False)


def width_of(executor: Executor) -> int | None:
    """Count the tasks that an executor can run at once, or give None if it does not say."""
    # Executors have no common way to say, so Dask's and the standard library's are each asked.
    if client := getattr(executor, "_client", None):
        with suppress(OSError):  # its tasks will tell of a lost scheduler
            return sum(client.nthreads().values()) if client.status == "running" else None
    return getattr(executor, "_max_workers", None)


class _Done(NamedTuple):
    """The outcomes of a batch, and how long its worker took."""

    outcomes: list[Any]
    seconds: float


class RemoteTask:
    """A function that runs on an executor. Calling it with a batch of items waits for their outcomes.

    A task may hold a whole model, so a batch travels with just the task's key. Only if the worker does not
    know that key is the batch sent again, with the task.

    Parameters
    ----------
    executor : concurrent.futures.Executor
        Where the task runs.
    task : callable
        A function of one item. It must pickle.

    Attributes
    ----------
    batch_size : int
        How many items are worth sending together, by the time that the latest took.
    """

    def __init__(self, executor: Executor, task: Callable[[Any], Any]) -> None:
        self.batch_size = 1
        self._executor = executor
        self._task = task
        self._key = PROCESS + uuid.uuid4().hex
        self._running: set[Future[Any]] = set()
        self._cancelled = False

    def __call__(self, items: list[Any]) -> list[Any]:
        done: Any = self._submit(items, None) or self._submit(items, self._task)
        seconds_each = max(done.seconds, 1e-6) / len(items)
        self.batch_size = min(max(int(_BATCH_SECONDS / seconds_each), 1), _LARGEST_BATCH)
        return done.outcomes

    def _submit(self, items: list[Any], task: Callable[[Any], Any] | None) -> _Done | None:
        try:
            future = self._executor.submit(_on_worker, self._key, items, task)
        except Exception as error:  # Dask raises a plain Exception here
            client = getattr(self._executor, "_client", None)
            if client is None or client.status == "running":
                raise
            raise ClusterLost(_LOST) from error
        self._running.add(future)
        try:
            if self._cancelled:
                future.cancel()
            return future.result()
        except CancelledError as error:
            raise ClusterLost(_LOST) from error
        except Exception as error:
            if type(error).__name__ != "KilledWorker":
                raise
            raise LayermillError(
                "Every worker that took one task died. Give the workers more memory."
            ) from error
        finally:
            self._running.discard(future)

    def cancel(self) -> None:
        """Cancel the calls that are under way, and any that follow."""
        self._cancelled = True
        for future in self._running.copy():
            future.cancel()


def _on_worker(key: str, items: list[Any], task: Callable[[Any], Any] | None) -> _Done | None:
    """Run the task of this key on each item, or return None if the task is needed."""
    with _holding:
        task = _held.pop(key, task)
        if task is None:
            return None
        _held[key] = task
        for old in list(_held)[:-_TASKS_HELD]:
            del _held[old]
    if not key.startswith(PROCESS):
        _limit_threads("torch" in sys.modules, threading.get_ident())
    started = perf_counter()
    try:
        outcomes = [task(item) for item in items]
        return _Done(outcomes, perf_counter() - started)
    except LayermillError as error:
        plain = without_cause(error)
    raise plain


def without_cause(error: Error) -> Error:
    """Copy an error without its cause, which may not pickle."""
    return type(error)(str(error))


@cache
def _limit_threads(has_torch: bool, thread: int) -> None:
    """Keep a worker's numerical libraries to one thread a task.

    More would crowd the cores and change rounding. The arguments key the cache, so that this runs once
    for each thread, and again once torch is loaded.
    """
    from threadpoolctl import threadpool_limits

    os.environ["OMP_NUM_THREADS"] = "1"  # for libraries that a task has yet to load
    threadpool_limits(1)
    if has_torch:
        sys.modules["torch"].set_num_threads(1)
