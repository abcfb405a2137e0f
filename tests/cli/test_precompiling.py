import json
import os
import subprocess
import sys

import pytest

from docs.make_signatures import signatures
from layermill.cli.precompiling import pool
from layermill.gis.parallel import runner
from layermill.landuse import sample

KERNELS = """
from layermill.gis.kernels import kernel

@kernel
def first(value):
    return value + 1

@kernel
def last(pair):
    return pair[0] * pair[1]
"""
COMMAND = """
import pathlib, sys, time
import steps
from layermill.cli.precompiling import pool

pool.SIGNATURES = pathlib.Path("signatures.jsonl")
with pool.precompiling({"steps", "run"}, helpers=1):
    helpers = pool.Kernel.before_compiling.__self__
    print(steps.first(1))
    while helpers._processes and "steps:last" not in helpers._in_hand:
        time.sleep(0.01)
    time.sleep(0.05)  # the helper is now at work on it
    print(steps.last((2, 1.5)), len(steps.last.entry.stats.cache_hits))
print([process.returncode is not None for process in helpers._processes])
"""


@pytest.fixture
def run(tmp_path):
    """Give the results, whether the last kernel came from the cache, and whether each helper has ended."""
    (tmp_path / "steps.py").write_text(KERNELS)
    folders = os.pathsep.join([str(tmp_path), *sys.path])
    settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": folders}

    def run(last_arguments):
        rows = [
            {"kernel": "steps:first", "commands": ["steps run"], "arguments": ["int64"]},
            {"kernel": "steps:last", "commands": ["steps run"], "arguments": last_arguments},
        ]
        (tmp_path / "signatures.jsonl").write_text("\n".join(map(json.dumps, rows)))
        command = [sys.executable, "-c", COMMAND]
        done = subprocess.run(
            command, cwd=tmp_path, env=settings, capture_output=True, text=True, timeout=120
        )
        assert not done.stderr
        return done.stdout.splitlines()

    return run


def test_a_helper_compiles_a_later_kernel_and_a_second_run_starts_none(run):
    assert run([["int64", "float64"]]) == ["2", "3.0 1", "[True]"]
    assert run([["int64", "float64"]]) == ["2", "3.0 1", "[]"]


def test_the_command_compiles_what_a_helper_failed_to(run):
    assert run(["int64"]) == ["2", "3.0 0", "[True]"]


def test_only_what_a_command_needs_is_compiled():
    def modules(words):
        return {row["kernel"].partition(":")[0] for row in pool.needed_signatures(set(words.split()))}

    assert "layermill.gis.ops.polygonize" in modules("landuse segment .gpkg")
    assert "layermill.gis.ops.polygonize" not in modules("landuse segment .tif")
    assert not modules("scenes run .gpkg")


@pytest.mark.parametrize(("jobs", "helpers"), [([], 2), (["--jobs", 1], 0)])
def test_a_command_names_itself_and_keeps_to_its_jobs(cli, monkeypatch, tmp_path, jobs, helpers):
    pools = []
    monkeypatch.setattr(runner, "available_cores", lambda: 3)
    monkeypatch.setattr(pool._Pool, "wait_for", lambda self, kernel: None)
    monkeypatch.setattr(pool._Pool, "close", lambda self: pools.append(self))
    cli("landuse", "segment", sample.IMAGE, "--scale", 30, "-o", tmp_path / "ids.TIF", *jobs)
    (used,) = pools
    assert {"landuse", "segment", "scale", ".tif"} <= used._words
    assert used._unstarted == helpers


def test_the_signatures_are_those_of_todays_kernels():
    stored = list(map(json.loads, pool.SIGNATURES.read_text().splitlines()))
    assert stored == signatures(), "Run: python -m docs.make_signatures"
