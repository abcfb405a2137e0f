"""Marking functions as numba kernels. numba itself is imported only when one is first called."""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Any, ClassVar, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "nsz"}


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL so that threads run in parallel."""
    return cast(Function, Kernel(function))


def in_place(function: Function) -> Function:
    """Compile a `kernel` that, like all that it calls, makes no array. It is spared counting references."""
    return cast(Function, Kernel(function, _nrt=False))


def inline(function: Function) -> Function:
    """Compile a small step of a hot loop into its caller."""
    return cast(Function, Kernel(function, forceinline=True))


def vectorised(function: Function) -> Function:
    """Compile an `inline` step whose floating-point sums may be reordered."""
    return cast(Function, Kernel(function, forceinline=True, fastmath=_REORDER))


class Kernel:
    """A function that is compiled in one form for calls from Python, and in a cheaper one for other kernels.

    Parameters
    ----------
    function : callable
        A function at the top level of a module.
    **options
        numba's options for it.
    """

    __qualname__: str
    #: Hears the `name` of a kernel that the cache lacks, and may wait for another process to put it there.
    before_compiling: ClassVar[Callable[[str], None] | None] = None

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        update_wrapper(self, function)
        self.py_func = function
        self.options = options
        self.name = f"{function.__module__}:{function.__name__}"

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.entry(*arguments, **keywords)

    def __reduce__(self) -> str:
        return self.__qualname__

    @cached_property
    def entry(self) -> Any:
        """The numba dispatcher that Python calls."""
        from layermill.gis.compiler import Entry

        return Entry(self.py_func, self.options, self._on_miss)

    def _on_miss(self) -> None:
        if Kernel.before_compiling:
            Kernel.before_compiling(self.name)

    @cached_property
    def _numba_type_(self) -> Any:
        """numba looks here for the type of a global that a kernel uses."""
        from layermill.gis.compiler import Callee

        self._callee = Callee(self.py_func, self.options)  # the type refers to it only weakly
        return self._callee._numba_type_
