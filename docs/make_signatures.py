"""Record which kernels each command calls on the samples, and with what: python -m docs.make_signatures"""

import json
import tempfile
from contextlib import chdir
from typing import Any
from unittest.mock import patch

from layermill.cli.main import main as layermill
from layermill.cli.precompiling.helper import describe_type, parse_type
from layermill.cli.precompiling.pool import SIGNATURES
from layermill.gis.kernels import Kernel

_IMAGE = "landuse/naip.tif"
_LABELLED = f"{_IMAGE} --labels landuse/labels.geojson"
#: The words by which a user's command gets a list, and the command that fills it. The first to call a kernel
#: sets its place in the order.
COMMANDS = {
    "landuse run labels": f"landuse run {_LABELLED} -o map.tif",
    "landuse train": f"landuse train {_LABELLED} -o landuse.model",
    "landuse run .gpkg": f"landuse run {_IMAGE} --model landuse.model -o map.gpkg",
    "landuse run": f"landuse run {_IMAGE} --model landuse.model -o map.tif",
    "landuse segment .gpkg": f"landuse segment {_IMAGE} -o objects.gpkg",
    "landuse segment": f"landuse segment {_IMAGE} -o ids.tif",
    "landuse scales": f"landuse scales {_IMAGE}",
    "landuse features": f"landuse features {_IMAGE} --segments ids.tif -o objects.csv",
    "landuse change": "landuse change map.tif map.tif -o landuse-change.gpkg",
    "chart run": "chart run chart/strait.gpkg --scale 650000 --max-gap 8000 -o chart.gpkg",
    "water run": "water run water/sheet_1890.tif -o water.gpkg",
    "water change": "water change water/sheet_1890.tif water/sheet_1950.tif -o water-change.gpkg",
    "buildings run": "buildings run buildings/town.tif -o buildings.gpkg",
    "buildings change": "buildings change buildings/register.geojson buildings/town.tif -o register.gpkg",
}


def calls_of(command: str) -> list[str]:
    """Run a command, and return each kernel that it called with the types of its arguments, as JSON."""
    calls = {}

    def record(kernel: Kernel, *arguments: Any) -> Any:
        calls[kernel.name, tuple(map(kernel.entry.typeof_pyval, arguments))] = None
        return kernel.entry(*arguments)

    with patch.object(Kernel, "__call__", record):
        layermill([*command.split(), "--jobs", "1", "--overwrite", "-q"], standalone_mode=False)
    for name, kinds in calls:
        if tuple(parse_type(describe_type(kind)) for kind in kinds) != kinds:
            raise TypeError(f"{name} takes a type that cli/precompiling/helper.py cannot describe.")
    return [json.dumps([name, list(map(describe_type, kinds))]) for name, kinds in calls]


def signatures() -> list[dict[str, Any]]:
    """Return the rows of the file."""
    commands: dict[str, list[str]] = {}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        layermill(["demo", "--samples", "-o", ".", "-q"], standalone_mode=False)
        for words, command in COMMANDS.items():
            for call in calls_of(command):
                commands.setdefault(call, []).append(words)
    calls = zip(map(json.loads, commands), commands.values(), strict=True)
    return [{"kernel": name, "commands": words, "arguments": kinds} for (name, kinds), words in calls]


if __name__ == "__main__":
    SIGNATURES.write_text("".join(f"{json.dumps(row)}\n" for row in signatures()))
