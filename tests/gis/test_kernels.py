"""Kernels and their cache, in fresh processes."""

import os
import pickle
import subprocess
import sys

import pytest

from layermill.gis.ops.filling import _rows_above

STEP = """
from layermill.gis.kernels import inline

@inline
def step(value):
    return value + {}
"""
LOOP = """
from layermill.gis.kernels import kernel
from steps import step

@kernel
def loop(value):
    return step(value) * step(0) * step(1)
"""
CALL = """
import logging, sys
logging.basicConfig(level="INFO", stream=sys.stdout, format="%(message)s")
import loops
assert "numba" not in sys.modules
print(loops.loop({}), "scipy.linalg" in sys.modules, len(loops.loop.entry.stats.cache_hits))
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "steps.py").write_text(STEP.format(1))
    (tmp_path / "loops.py").write_text(LOOP)
    settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}

    def start(argument, **more):
        command = [sys.executable, "-c", CALL.format(argument)]
        return subprocess.Popen(command, cwd=tmp_path, env=settings | more, stdout=subprocess.PIPE, text=True)

    return start


def said(process):
    return process.communicate()[0].splitlines()


def test_two_processes_fill_one_cache_which_loads_without_the_compiler(start):
    first = [said(process) for process in [start(2), start(2.5)]]
    assert [lines[0] for lines in first] == ["Compiling for this computer. Later runs start at once."] * 2
    assert said(start(2)) == ["6 False 1"]
    assert said(start(2.5)) == ["7.0 False 1"]


def test_a_changed_callee_or_a_broken_file_is_compiled_again(start, tmp_path):
    said(start(2))
    (tmp_path / "steps.py").write_text(STEP.format(2))
    assert said(start(2))[-1].startswith("24 ")
    (stored,) = tmp_path.rglob("*.nbc")
    stored.write_bytes(stored.read_bytes()[:100])
    assert said(start(2))[-1].startswith("24 ")


@pytest.mark.skipif(sys.platform == "win32", reason="its cache folder comes from the registry")
def test_a_file_with_a_lost_sector_is_compiled_again(start, tmp_path):
    said(start(2))
    (file,) = tmp_path.rglob("*.nbc")
    stored = file.read_bytes()
    file.write_bytes(stored[:512] + bytes(512) + stored[1024:])
    compiling, answer = said(start(2))
    assert compiling.startswith("Compiling")
    assert answer.split()[::2] == ["6", "0"]


def test_a_kernel_runs_where_no_folder_is_writable(start, tmp_path):
    (tmp_path / "__pycache__").touch()
    blocked = str(tmp_path / "__pycache__" / "folder")
    homes = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], blocked)
    advice, answer = said(start(2, **homes))
    assert "set NUMBA_CACHE_DIR" in advice
    assert answer.startswith("6 ")


def test_a_kernel_reaches_a_worker_by_its_name():
    assert pickle.loads(pickle.dumps(_rows_above)) is _rows_above
