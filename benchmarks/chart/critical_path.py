"""The share of one chart's work that no number of cores can shorten: its longest chain of steps.

    python -m benchmarks.chart.critical_path

Every task runs at once on this thread, and a clock is set back as if it had had a core of its own. So a long
task that all the rest waits for counts in full, which it does not in `benchmarks.overlap`. The GIL is left
out: that benchmark measures it.
"""

import time
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

from benchmarks.chart.surveys import SURVEYS
from benchmarks.measuring import data, scratch, target
from layermill import chart
from layermill.gis.parallel.runner import Runner

CORES = 16
SOURCES = {
    "enc/US5HA24M": {"scale": 80_000},
    **{f"survey/{name}": SURVEYS[name] for name in SURVEYS if name.startswith(("Sloehaven", "JD211"))},
}


class IdealPool:
    """Stands in for a chart's threads."""

    width = CORES

    def __init__(self) -> None:
        self.saved_s = 0.0

    def now(self) -> float:
        return time.process_time() - self.saved_s

    def start(self, call: Callable[[], Any]) -> Callable[[], Any]:
        started = self.now()
        outcome = call()
        ended = self.now()
        self.saved_s += ended - started

        def wait() -> Any:
            self.saved_s -= max(ended - self.now(), 0)
            return outcome

        return wait

    def shutdown(self, cancel_futures: bool) -> None:
        """There is no thread to stop."""


def measure(work: Callable[[], object], pool: IdealPool) -> tuple[float, float]:
    """Return the seconds of all the work, and of its longest chain."""
    with patch("layermill.gis.parallel.pool._Pool", lambda _: pool), patch.object(Runner, "threads", 1):
        started = time.process_time()
        work()
        seconds = time.process_time() - started
    return seconds, seconds - pool.saved_s


def main() -> None:
    for name, options in SOURCES.items():

        def work(name: str = name, options: dict[str, Any] = options) -> None:
            made = chart.run(data("chart", name), **options)
            made.save(scratch("chart.gpkg"), overwrite=True)
            made.summary()

        seconds, chain = min(measure(work, IdealPool()) for _ in range(2))
        target(f"{name}: % of {seconds:.2f} s in the longest chain", 100 * chain / seconds, at_most=35)


if __name__ == "__main__":
    main()
