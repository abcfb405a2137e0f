"""`landuse run` to polygons beside an earlier release: python -m benchmarks.landuse.release ITS/src

Each release maps the large image with a model that it trained itself.
"""

import sys
from pathlib import Path

from benchmarks.landuse.inputs import four_bands, labels_for
from benchmarks.landuse.large import CHESAPEAKE
from benchmarks.measuring import scratch, target
from benchmarks.releases import cost

REPEATS = 2


def main() -> None:
    sources = {"earlier": Path(sys.argv[1]), "now": Path(__file__).parents[2] / "src"}
    learning = f"{four_bands(1024)} --labels {labels_for(*CHESAPEAKE)}"
    for name, source in sources.items():
        cost(f"landuse train {learning} -o {scratch(name)}.model --overwrite", source)
    inputs = {
        "1 MP with labels": dict.fromkeys(sources, learning),
        "17 MP with a model": {name: f"{four_bands(4096)} --model {scratch(name)}.model" for name in sources},
    }
    for what, words in inputs.items():
        runs = [
            [cost(f"landuse run {words[name]} -o {{}}/map.gpkg", source) for name, source in sources.items()]
            for _ in range(REPEATS)
        ]
        earlier, now = (min(each, key=lambda run: run.seconds) for each in zip(*runs, strict=True))
        costs = [
            f"{run.seconds:.1f} s, {run.cpu_seconds:.1f} CPU s, {run.peak_mb:.0f} MB"
            for run in (earlier, now)
        ]
        target(
            f"{what} ({costs[0]}; now {costs[1]}), times faster", earlier.seconds / now.seconds, at_least=1.5
        )


if __name__ == "__main__":
    main()
