"""Each kernel under the lean compiler and under numba's own: python -m benchmarks.kernels [WORKFLOW...]

Each compiler gets a process and an empty cache, and runs the workflows on the demo's samples.
A kernel's time is the least of several runs.
"""

import os
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

from benchmarks.measuring import target
from layermill.cli.demo import SAMPLES, WORKFLOWS
from layermill.gis.kernels import Kernel

REPEATS = 7
LISTED_FROM_S = 0.001


def kernel_seconds(workflows: list[str], lean: bool) -> tuple[float, dict[str, float]]:
    """Return the time to compile, and each kernel's time."""
    with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
        from numba.core.compiler import Compiler

        from layermill.gis import compiler

        if not lean:
            compiler.LeanCompiler = Compiler
        first, *later = (timed_run(workflows) for _ in range(1 + REPEATS))
    least = {name: min(run[name] for run in later) for name in first}
    return first.total() - sum(least.values()), least


def timed_run(workflows: list[str]) -> Counter[str]:
    seconds: Counter[str] = Counter()

    def timed(kernel: Kernel, *arguments: Any, **keywords: Any) -> Any:
        start = time.thread_time()
        result = kernel.entry(*arguments, **keywords)
        seconds[kernel.name] += time.thread_time() - start
        return result

    Kernel.__call__ = timed
    for name in workflows:
        WORKFLOWS[name](SAMPLES / name)
    return seconds


def main(workflows: list[str]) -> None:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        own_compiling, own = pool.submit(kernel_seconds, workflows, lean=False).result()
        lean_compiling, lean = pool.submit(kernel_seconds, workflows, lean=True).result()
    print(f"{'kernel':<68}{'numba ms':>10}{'lean ms':>10}")
    for name in own:
        if max(own[name], lean[name]) >= LISTED_FROM_S:
            print(f"{name:<68}{1000 * own[name]:>10.2f}{1000 * lean[name]:>10.2f}")
    target("Time in kernels, lean over numba's own", sum(lean.values()) / sum(own.values()), at_most=1.03)
    target(f"Time to compile, lean over {own_compiling:.1f} s", lean_compiling / own_compiling, at_most=0.85)


if __name__ == "__main__":
    main(sys.argv[1:] or ["landuse", "chart", "water", "buildings"])
