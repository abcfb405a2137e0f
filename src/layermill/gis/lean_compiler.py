"""numba's compiler, spared the work that it repeats for each function that a kernel calls.

It takes a fifth off the time to compile. It overrides private methods of numba, so
tests/gis/test_lean_compiler.py checks that they still have their effect, and benchmarks/kernels.py that
kernels run as fast as numba's own compiler makes them.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class LeanCompiler(Compiler):
    """Compiles a kernel and all that it calls, numba's own functions too, into one piece of machine code."""

    def compile_extra(self, func: Callable[..., Any]) -> Any:
        """Compile with our kind of library. numba's lock keeps other threads from meeting it."""
        codegen = self.state.targetctx.codegen()
        codegen._library_class = _Library
        try:
            return super().compile_extra(func)
        finally:
            del codegen._library_class


class _Library(JITCodeLibrary):
    """A function's code. Unless Python calls it, it is left for its callers to optimise and to translate."""

    _is_entry = False

    def add_ir_module(self, ir_module: Any) -> None:
        """Leave unoptimised the wrapper that unpacks Python's arguments. It is long, but runs once a call."""
        if ir_module.name == "wrapper":
            self._is_entry = True
            for function in ir_module.functions:
                if not function.is_declaration:
                    function.attributes.add("noinline")  # LLVM demands it of `optnone`
                    function.attributes.add("optnone")
        super().add_ir_module(ir_module)

    def _optimize_functions(self, ll_module: Any) -> None:
        """Simplify each function as numba does, but not the many that are only declared."""
        ll_module.data_layout = str(self._codegen.target_data)
        for function in ll_module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        if self._is_entry:
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        if self._is_entry:
            with _interrupt_deferred():
                super()._finalize_final_module()
        self._finalized = True

    @property
    def codegen(self) -> Any:
        return self._codegen if self._is_entry else self

    def set_env(self, name: str, environment: Any) -> None:
        """Stand in for the code generator, which has no machine code to tell about Python's objects."""


@contextmanager
def _interrupt_deferred() -> Iterator[None]:
    """LLVM hands over machine code through a callback, which would swallow Ctrl-C and lose the code."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGINT) is None:
        yield  # Python can set no handler here, or could not put back the host program's
        return
    received: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if received:
            signal.raise_signal(signal.SIGINT)
