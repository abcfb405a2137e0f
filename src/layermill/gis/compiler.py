"""How numba compiles kernels and keeps them on disk, with little waiting for either."""

import gc
import hashlib
import inspect
import logging
import os
import pickle
import secrets
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import types
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from layermill import __version__
from layermill.gis.lean_compiler import LeanCompiler

log = logging.getLogger(__name__)

_OPTIONS = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class Callee(CPUDispatcher):
    """A kernel as others call it. It becomes part of their code, so it needs no wrapper and no cache."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function, targetoptions=_OPTIONS | options | {"no_cpython_wrapper": True})

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Take a constant argument as any number. numba would compile once more for each constant."""
        return super().get_call_template([types.unliteral(each) for each in args], kws)


class Entry(CPUDispatcher):
    """A kernel as Python calls it. If it is not in the cache, it calls `on_miss` and looks once more."""

    def __init__(
        self, function: Callable[..., Any], options: dict[str, Any], on_miss: Callable[[], None]
    ) -> None:
        super().__init__(function, targetoptions=_OPTIONS | options, pipeline_class=LeanCompiler)
        try:
            self._cache = _Cache(function, on_miss)
        except RuntimeError:
            _announce("To do so only once, set NUMBA_CACHE_DIR to a writable folder.")

    def compile(self, sig: Any) -> Any:
        """Load or compile the kernel for these types of argument."""
        with _collector_paused():
            return super().compile(sig)


class _Cache(NullCache):
    """One file for each kernel and signature, in the folder that numba chooses.

    numba's own cache numbers its files in an index, which two processes can fill in wrongly at once. It also
    imports the whole compiler and SciPy to load a file, and misses changes to callees in other modules.
    """

    def __init__(self, function: Callable[..., Any], on_miss: Callable[[], None]) -> None:
        self._on_miss = on_miss
        self._format = CompileResultCacheImpl(function)
        self._folder = Path(self._format.locator.get_cache_path())
        self._name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
        self._edition = f"{self._name}-{_source_digest(function.__module__)}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        path = self._path(sig, target_context)
        if not os.path.exists(path):  # noqa: PTH110 (never raises)
            self._on_miss()
        stored = b""
        with suppress(OSError):
            stored = path.read_bytes()
        checksum, _, code = stored.partition(b"\n")
        if checksum != _digest(code).encode():  # damaged machine code would crash every later run
            _announce("Later runs start at once.")
            return None
        rtsys.initialize(target_context)
        return self._format.rebuild(target_context, pickle.loads(code))

    def save_overload(self, sig: Any, cres: Any) -> None:
        if not self._format.check_cachable(cres):
            return
        path = self._path(sig, cres.target_context)
        draft = path.with_suffix(f".{secrets.token_hex(4)}")
        code = dumps(self._format.reduce(cres))
        with suppress(OSError):  # the disk is full, or on Windows another process is reading the same file
            draft.write_bytes(_digest(code).encode() + b"\n" + code)
            draft.replace(path)
            for other in self._folder.glob(f"{self._name}-*"):
                if not other.name.startswith(self._edition):
                    other.unlink()

    def _path(self, sig: Any, target_context: Any) -> Path:
        platform = sys.version, numba.__version__, target_context.codegen().magic_tuple()
        return self._folder / f"{self._edition}-{_digest(repr((sig, platform)).encode())}.nbc"


@cache
def _source_digest(module: str) -> str:
    """Digest a module's source, with that of the kernels and named tuples that it imports, and our own."""
    imported = {each.__module__ for each in vars(sys.modules[module]).values() if _is_compiled_in(each)}
    others = "".join(map(_source_digest, sorted(imported - {module})))
    names = module, __name__, LeanCompiler.__module__
    sources = [Path(inspect.getfile(sys.modules[name])).read_bytes() for name in names]
    # An upgrade leaves the files behind, and may change a constant that the module imports.
    return _digest(b"".join(sources) + others.encode() + __version__.encode())


def _is_compiled_in(value: object) -> bool:
    is_named_tuple = inspect.isclass(value) and hasattr(value, "_fields")
    return is_named_tuple or hasattr(type(value), "_numba_type_")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


@contextmanager
def _collector_paused() -> Iterator[None]:
    """The compiler makes millions of objects, and searching them for garbage takes a sixth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@cache
def _announce(advice: str) -> None:
    log.info("Compiling for this computer. %s", advice)
