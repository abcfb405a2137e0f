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
from typing import Any, TypeVar

from layermill.errors import ClusterLost, LayermillError, require_extra

log = logging.getLogger(__name__)

Error = TypeVar("Error", bound=LayermillError)

#: Tells this process from a worker's.
PROCESS = uuid.uuid4().hex

_TASKS_HELD = 4
_LOST = "The cluster no longer answers. Start it again and repeat the command, which will resume."

# On a worker: the tasks that it has been sent, with any models inside them, latest last.
_held: dict[str, Callable[[Any], Any]] = {}
_holding = threading.Lock()


@contextmanager
def cluster(address: str) -> Iterator[Executor]:
    """An executor on the Dask scheduler at `address`."""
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
    """How many tasks can run at once. Executors have no common way to say, so each kind is asked."""
    if client := getattr(executor, "_client", None):
        with suppress(OSError):  # its tasks will tell of a lost scheduler
            return sum(client.nthreads().values()) if client.status == "running" else None
    return getattr(executor, "_max_workers", None)


class Sent:
    """Calls `task` on the executor and waits. A worker asks for the task when it first meets its key."""

    def __init__(self, executor: Executor, task: Callable[[Any], Any]) -> None:
        self._executor, self._task, self._key = executor, task, PROCESS + uuid.uuid4().hex
        self._running: set[Future[Any]] = set()
        self._cancelled = False

    def __call__(self, item: Any) -> Any:
        (outcome,) = self._ask(item, None) or self._ask(item, self._task)
        return outcome

    def _ask(self, item: Any, task: Callable[[Any], Any] | None) -> list[Any]:
        try:
            future = self._executor.submit(_on_worker, self._key, item, task)
        except Exception as error:  # Dask raises a plain Exception here
            if getattr(getattr(self._executor, "_client", None), "status", "running") == "running":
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
        self._cancelled = True
        for future in self._running.copy():
            future.cancel()


def _on_worker(key: str, item: Any, task: Callable[[Any], Any] | None) -> list[Any]:
    """A list of the outcome, or an empty one if this worker has not seen the task."""
    with _holding:
        if (task := _held.pop(key, task)) is None:
            return []
        _held[key] = task
        for old in list(_held)[:-_TASKS_HELD]:
            del _held[old]
    if not key.startswith(PROCESS):
        _limit_threads("torch" in sys.modules, threading.get_ident())
    try:
        return [task(item)]
    except LayermillError as error:
        plain = without_cause(error)
    raise plain


def without_cause(error: Error) -> Error:
    """The same error, fit to travel: its cause may not pickle."""
    return type(error)(str(error))


@cache
def _limit_threads(has_torch: bool, thread: int) -> None:
    """A worker's threads each have a task. More within one would crowd the cores and change rounding."""
    from threadpoolctl import threadpool_limits

    os.environ["OMP_NUM_THREADS"] = "1"  # for libraries that a task has yet to load
    threadpool_limits(1)
    if has_torch:
        sys.modules["torch"].set_num_threads(1)
