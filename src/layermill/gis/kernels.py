"""How numba kernels are compiled. A kernel's callees live in its own file, or its cache goes stale."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba
from numba.core import event

log = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "nsz"}


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL so that threads run in parallel."""
    return _compile(function)


def inline(function: Function) -> Function:
    """Compile a small step of a hot loop into its caller."""
    return _compile(function, forceinline=True)


def vectorised(function: Function) -> Function:
    """Compile an `inline` step whose floating-point sums may be reordered."""
    return _compile(function, forceinline=True, fastmath=_REORDER)


def _compile(function: Function, **options: Any) -> Function:
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return cast(Function, numba.jit(cache=True, **options)(function))
    except RuntimeError:  # no folder is writable, so each run compiles
        return cast(Function, numba.jit(**options)(function))


@cache
def _announce_once(is_cached: bool) -> None:
    if is_cached:
        log.info("Compiling for this computer. Later runs start at once.")
    else:
        log.info("Compiling for this computer. To do so only once, set NUMBA_CACHE_DIR to a writable folder.")


class _CompileNotice(event.Listener):
    """Tells the user why a first run is slow."""

    def on_start(self, started: event.Event) -> None:
        dispatcher = started.data["dispatcher"]
        if dispatcher.py_func.__module__.startswith("layermill"):
            _announce_once(dispatcher.stats.cache_path is not None)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
