"""Sharing a command's kernels among helper processes, which leave them in the cache."""

import json
import subprocess
import sys
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from layermill.gis.kernels import Kernel

SIGNATURES = Path(__file__).with_name("signatures.jsonl")
#: A few kernels take most of the time, so that more helpers would only use memory.
_MOST_HELPERS = 4
_HELPER = (sys.executable, "-P", "-m", "layermill.cli.precompiling.helper")


@contextmanager
def precompiling(words: set[str], helpers: int) -> Iterator[None]:
    """Start helpers if a kernel turns out not to be in the cache, and end them afterwards.

    Parameters
    ----------
    words : set of str
        The workflow, the verb, the names of the options that have a value, and the output's extension.
    helpers : int
        The number of spare cores.
    """
    pool = _Pool(words, min(helpers, _MOST_HELPERS))
    Kernel.before_compiling = pool.wait_for
    try:
        yield
    finally:
        Kernel.before_compiling = None
        pool.close()


def needed_signatures(words: set[str]) -> list[dict[str, Any]]:
    """List the kernels that a command will call, in order, with the types of their arguments."""
    rows = map(json.loads, SIGNATURES.read_text().splitlines())
    return [row for row in rows if any(words.issuperset(command.split()) for command in row["commands"])]


class _Pool:
    """The helpers work from the last kernel backwards, until they meet the command itself."""

    def __init__(self, words: set[str], helpers: int) -> None:
        self._words = words
        self._unstarted = helpers
        self._processes: list[subprocess.Popen[str]] = []
        self._pending: list[dict[str, Any]] = []
        self._reached: set[str] = set()
        self._in_hand: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def wait_for(self, kernel: str) -> None:
        """Let a helper finish this kernel, or keep the helpers from beginning it."""
        self._reached.add(kernel)
        if self._unstarted:
            self._start()
        with self._in_hand[kernel]:
            pass

    def close(self) -> None:
        for process in self._processes:
            process.kill()
            process.wait()

    def _start(self) -> None:
        self._pending = needed_signatures(self._words)
        count = min(self._unstarted, len(self._pending) - 1)
        self._unstarted = 0
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        for _ in range(count):
            process = subprocess.Popen(_HELPER, text=True, **pipes)  # type: ignore[call-overload]
            self._processes.append(process)
            threading.Thread(target=self._feed, args=[process], daemon=True).start()

    def _feed(self, process: Any) -> None:
        """If a helper fails, the command compiles the rest itself and reports any error."""
        with suppress(IndexError, OSError), process:
            is_ready = process.stdout.readline()
            while is_ready:
                row = self._pending.pop()
                with self._in_hand[row["kernel"]]:
                    if row["kernel"] not in self._reached:
                        print(json.dumps(row), file=process.stdin, flush=True)
                        is_ready = process.stdout.readline()
