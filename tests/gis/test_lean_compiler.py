"""The lean compiler overrides private parts of numba. These tests fail if a new numba changes them."""

import re
import signal
import weakref

import numba
import numpy as np
import pytest
from numba.core.caching import NullCache
from numba.core.errors import TypingError

from layermill.gis.kernels import Kernel, kernel


@kernel
def checked_median(values):
    if len(values) == 0:
        raise ValueError("no values")
    return np.median(values)


@kernel
def doubled(value):
    return 2 * value


def centred(values):
    return values - checked_median(values)


def double_all(values):
    for index in range(len(values)):
        values[index] = doubled(values[index])


def compiled_afresh(function):
    entry = Kernel(function).entry
    entry._cache = NullCache()
    return entry


def test_a_callee_is_inlined_and_vectorised_but_not_translated_by_itself():
    entry = compiled_afresh(double_all)
    values = np.arange(100, dtype=np.int64)
    entry(values)
    assert values.tolist() == list(range(0, 200, 2))
    assert re.search(r"store <(vscale x )?\d+ x i64>", entry.inspect_llvm(entry.signatures[0]))
    (callee,) = doubled._callee.overloads.values()
    assert not hasattr(callee.library._final_module, "_CPUCodeLibrary__library")  # set on translating
    (caller,) = entry.overloads.values()
    assert hasattr(caller.library._final_module, "_CPUCodeLibrary__library")


def test_only_the_wrapper_is_left_unoptimised():
    entry = compiled_afresh(double_all)
    entry(np.zeros(1, np.int64))
    (compiled,) = entry.overloads.values()
    functions = compiled.library.get_defined_functions()
    unoptimised = [each.name for each in functions if b"optnone" in b" ".join(each.attributes)]
    assert unoptimised == [compiled.fndesc.llvm_cpython_wrapper_name]


def test_arrays_are_released_and_a_callees_error_arrives():
    entry = compiled_afresh(centred)
    values = np.array([1.0, 2.0, 6.0])
    assert entry(values).tolist() == [-1, 0, 4]
    alive = weakref.ref(values)
    del values
    assert alive() is None
    with pytest.raises(ValueError, match="no values"):
        entry(np.empty(0))


def test_a_users_own_numba_code_can_share_what_a_kernel_compiled():
    values = np.array([3, 1, 2], np.int16)
    compiled_afresh(centred)(values)
    with pytest.raises(TypingError):
        compiled_afresh(centred)("no array")
    own = numba.njit(lambda values: np.median(values))
    assert own(values) == 2
    (compiled,) = own.overloads.values()
    assert type(compiled.library).__module__ == "numba.core.codegen"


def test_ctrl_c_is_not_swallowed_while_machine_code_is_made(monkeypatch):
    entry = compiled_afresh(double_all)
    entry(np.zeros(1, np.int64))
    engine = entry.targetctx.codegen()._engine._ee
    monkeypatch.setattr(engine, "_object_cache_notify", lambda *_: signal.raise_signal(signal.SIGINT))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        with pytest.raises(KeyboardInterrupt):
            entry(np.zeros(1, np.int32))
    finally:
        signal.signal(signal.SIGINT, handler)
