"""A real Dask scheduler and worker processes on loopback, started as the docs say."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from distributed import Client

from benchmarks.measuring import best_seconds
from layermill.gis.parallel.remote import cluster


@dataclass(frozen=True)
class Running:
    address: str
    scheduler: subprocess.Popen
    workers: list[subprocess.Popen]


@contextmanager
def local_cluster(workers: int) -> Iterator[Running]:
    """Each worker has one thread, and no nanny to bring it back."""
    started: list[subprocess.Popen] = []

    def start(*words: str) -> None:
        command = [sys.executable, "-m", "dask", *words, "--host", "127.0.0.1", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0"]
        started.append(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))

    with tempfile.TemporaryDirectory() as folder:
        try:
            start("scheduler", "--port", "0", "--scheduler-file", str(file := Path(folder, "scheduler.json")))
            while not (file.exists() and file.read_text().endswith("}")) and started[0].poll() is None:
                time.sleep(0.05)
            address = json.loads(file.read_text())["address"]
            for _ in range(workers):
                start("worker", address, "--nthreads", "1", "--no-nanny", "--local-directory", folder)
            with Client(address, set_as_default=False) as client:
                client.wait_for_workers(workers, timeout=120)
            yield Running(address, started[0], started[1:])
        finally:
            for process in started:
                process.kill()
                process.wait()


def seconds_on_workers(job: Callable[[Executor], object], workers: int, repeats: int = 2) -> float:
    """The best time of a job on a fresh cluster. Its first run also pays for the workers' imports."""
    with local_cluster(workers) as running, cluster(running.address) as executor:
        return best_seconds(lambda: job(executor), repeats)
