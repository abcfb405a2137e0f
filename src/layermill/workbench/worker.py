"""Long work, off the page's thread: one job at a time, with progress, cancelling and a message on failure."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from layermill.errors import Cancelled, LayermillError, one_line

log = logging.getLogger(__name__)


@contextmanager
def reported(doing: str, tell: Callable[[str], object]) -> Iterator[None]:
    """Turn a failure into a message for the page, which must outlive any one file or job."""
    try:
        yield
    except Cancelled:
        raise
    except LayermillError as error:
        tell(str(error))
    except OSError as error:
        tell(f"{error.filename or doing}: {error.strerror or error}.")
    except Exception as error:
        log.debug("%s failed.", doing, exc_info=True)
        tell(f"{doing} failed: {type(error).__name__}: {one_line(error)}.")


class Worker:
    """`stage` says what is being done, and is None at rest. `problem` is why the last job failed."""

    def __init__(self, changed: Callable[[], None]) -> None:
        self.stage: str | None = None
        self.done = 0.0
        self.problem: str | None = None
        self.cancelled = False
        self._changed = changed
        self._waiting: deque[tuple[str, Callable[[], None]]] = deque()
        self._lock = threading.Lock()
        self._giving_way = False

    def submit(self, stage: str, job: Callable[[], None]) -> None:
        """A job that is already waiting is not added again, so a burst of clicks costs one update."""
        with self._lock:
            self.cancelled = False
            if (stage, job) not in self._waiting:
                self._waiting.append((stage, job))
            if self.stage is None:
                self.stage = stage
                threading.Thread(target=self._work, daemon=True).start()
        self._changed()

    def cancel(self) -> None:
        with self._lock:
            self.cancelled = self.stage is not None
            self._waiting.clear()
        self._changed()

    def progress(self, stage: str, done: float) -> bool:
        """The callback to hand to the library."""
        if self.stage is not None:
            self.stage, self.done = stage, done
            self._changed()
        return not self.cancelled and not (self._giving_way and self._waiting)

    @contextmanager
    def giving_way(self) -> Iterator[None]:
        """Around work that the next job would outdate: it stops as soon as one is waiting."""
        if self._waiting:
            raise Cancelled("A newer job is waiting.")
        self._giving_way = True
        try:
            yield
        finally:
            self._giving_way = False

    def _work(self) -> None:
        while job := self._next():
            with suppress(Cancelled), reported(str(self.stage), self._fail):
                job()
        self._changed()

    def _next(self) -> Callable[[], None] | None:
        with self._lock:
            if not self._waiting:
                self.stage = None
                return None
            (self.stage, job), self.done, self.problem = self._waiting.popleft(), 0.0, None
            return job

    def _fail(self, problem: str) -> None:
        self.problem = problem
