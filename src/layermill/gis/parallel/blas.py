"""Keeping BLAS's own threads from fighting the pool's for the cores, and from spinning between products."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module

from threadpoolctl import threadpool_limits

_lock = threading.Lock()
_limit = ExitStack()
_holders = 0


@contextmanager
def one_blas_thread(*, with_scipy: bool = False) -> Iterator[None]:
    """Keep matrix products on the thread that asks for them. It also serves as a decorator.

    The limit is the whole process's, so the first caller in sets it, and the last one out lifts it.
    SciPy has a BLAS of its own, which `with_scipy` loads first, as only a loaded one can be limited.
    """
    global _holders
    if with_scipy:
        import_module("scipy.linalg")
    with _lock:
        if not _holders:
            _limit.enter_context(threadpool_limits(1, "blas"))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()
