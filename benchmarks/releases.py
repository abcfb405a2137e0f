"""Whole commands beside those of an earlier release, in turn, in the same environment.

git worktree add ../layermill-0.1.0 c7f0b84
python -m benchmarks.releases ../layermill-0.1.0/src
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import Cost, data, process_cost

REPEATS = 3
COMMANDS = [
    "landuse segment landuse/chesapeake_naip/train_image.tif --scale 31 -o {}/ids.tif",
    "landuse run landuse/chesapeake_naip/train_image.tif "
    "--labels landuse/chesapeake_naip/train_reference.tif -o {}/map.gpkg",
    "chart run chart/enc/US5HA24M --scale 80000 -o {}/chart.gpkg",
    "chart run chart/survey/Sloehaven_10meter.csv.xz --crs EPSG:28992 --scale 20000 -o {}/chart.gpkg",
    "water run water/sheets/india_63P14_palamau_1918.jpg -o {}/water.gpkg",
    "buildings run buildings/banepa_town/banepa_town.tif -o {}/buildings.gpkg",
]


def cost(command: str, source: Path) -> Cost:
    """Run a command in the data's folder, with the package that lies in `source`."""
    with tempfile.TemporaryDirectory() as folder:
        words = [word.format(folder) for word in command.split()]
        setting = ["env", "-C", data(), f"PYTHONPATH={source.resolve()}"]
        return process_cost([*setting, sys.executable, "-m", "layermill", *words, "-q"])


def main() -> None:
    sources = Path(sys.argv[1]), Path(__file__).parents[1] / "src"
    for command in COMMANDS:
        runs = [[cost(command, source) for source in sources] for _ in range(REPEATS)]
        fastest = (min(each, key=lambda run: run.seconds) for each in zip(*runs, strict=True))
        earlier, now = (f"{run.seconds:.2f} s, {run.peak_mb:,.0f} MB" for run in fastest)
        print(f"{' '.join(command.split()[:2]):16} earlier {earlier:18} now {now}", flush=True)


if __name__ == "__main__":
    main()
