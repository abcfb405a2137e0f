"""`water label`: training tiles from the colour method, in a folder that a user can correct."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from layermill.errors import InputError
from layermill.gis.files import PathLike, Provenance, check_output, writing
from layermill.gis.ops.rasterize import Rasterized
from layermill.gis.tiles import Window, tiles
from layermill.gis.vector.tables import read_table, write_table
from layermill.report.batches import Batch
from layermill.water.mask.codes import CODES, COLOURS, LEGEND
from layermill.water.mask.prompts import OTHER_LABELS, cluster_of
from layermill.water.results import Water
from layermill.water.sam.inputs import SIDE
from layermill.water.sheet.ink import descreened
from layermill.water.sheet.morphology import opened

INDEX_FILE = "tiles.csv"
LABELLED_BY = "model-labelled"

_LABEL_OF_ROLE = {"black": "lettering", "brown": "contours", "red": "roads", "purple": "stamps"}
_DRY_TILES_PER_WET = 0.25


@dataclass(frozen=True, repr=False)
class Labels:
    """Training tiles, which are cut when they are saved."""

    found: Water | Batch[Water]

    def save(self, folder: PathLike, *, overwrite: bool = False) -> dict[str, Any]:
        """Write `images/`, `masks/` and `tiles.csv`, and return what was written."""
        sheets: Iterable[tuple[str, Water]] = (
            self.found if isinstance(self.found, Batch) else [(self.found.sheet.stem, self.found)]
        )
        counts = [write_tiles(water, folder, overwrite=overwrite, name=name) for name, water in sheets]
        failures = self.found.failures if isinstance(self.found, Batch) else {}
        return {"sheets": len(counts), "tiles": sum(counts), "labels": LABELLED_BY, "failed": list(failures)}


def write_tiles(water: Water, folder: PathLike, *, overwrite: bool, name: str | None = None) -> int:
    """Add one sheet's tiles to a folder. Tiles that exist may hold corrections, so they need `overwrite`."""
    folder, name = Path(folder), name or water.sheet.stem
    if folder.is_file():
        raise InputError(f"{folder}: is a file. Name a folder for the tiles.")
    windows = {f"{name}_r{window.top:05}_c{window.left:05}": window for window in _windows(water)}
    for tile in windows:
        for part in ("images", "masks"):
            check_output(folder / part / f"{tile}.png", overwrite=overwrite, inputs=water.provenance.inputs)
    bodies, others = water.network.bodies, _other_codes(water)
    kinds = Rasterized(
        water.grid.shape, bodies["shape"].to_numpy(), bodies["kind"].map(CODES).to_numpy(np.uint8)
    )

    def write(tile: str) -> None:
        rgb, codes = _tile(water, windows[tile], kinds, others)
        _write_png(folder / "images" / f"{tile}.png", Image.fromarray(rgb), water.provenance)
        _write_png(folder / "masks" / f"{tile}.png", _paletted(codes), water.provenance)

    list(water.runner.local.map(write, list(windows), "Writing tiles"))
    rows = pd.DataFrame({"name": list(windows), "sheet": name, "labels": LABELLED_BY})
    if (folder / INDEX_FILE).exists():
        rows = pd.concat([read_table(folder / INDEX_FILE, {"name": ()}), rows]).drop_duplicates(
            "name", keep="last"
        )
    write_table(folder / INDEX_FILE, rows, water.provenance, overwrite=True)
    return len(windows)


def _windows(water: Water) -> list[Window]:
    """Every tile with water, and some of the rest of the map. Those at the edges move in to stay whole."""
    height, width = water.grid.shape
    whole = [
        Window(max(t.bottom - SIDE, 0), max(t.right - SIDE, 0), t.bottom, t.right)
        for t in tiles((height, width), SIDE)
    ]
    wet = [window for window in whole if water.plane[window.slices].any()]
    dry = [
        w for w in sorted(set(whole) - set(wet)) if water.sheet.picture.raster.valid[w.slices].mean() > 0.5
    ]
    return sorted(wet + dry[:: max(len(dry) // max(round(len(wet) * _DRY_TILES_PER_WET), 1), 1)])


def _other_codes(water: Water) -> np.ndarray:
    """Each cluster's label other than water: by its colour, or as the prompts name it."""
    palette = water.sheet.palette
    names = np.array([_LABEL_OF_ROLE.get(cluster.role, "other") for cluster in water.clusters], object)
    if palette.shares[names == "stamps"].sum() > 0.01:  # so much purple is a grid
        names[names == "stamps"] = "other"
    for prompt in water.prompts:
        if prompt.label in OTHER_LABELS and (at := cluster_of(prompt, water.sheet)) is not None:
            names[palette.same_ink(at)] = prompt.label
    return np.array([CODES[name] for name in names], np.uint8)


def _tile(
    water: Water, window: Window, kinds: Rasterized, others: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    sheet = water.sheet
    rgb, valid = sheet.read(window)
    codes = others[sheet.palette.classify(descreened(rgb, sheet.line_width))]
    # Roads and houses share their red; houses are the parts too thick for a line.
    codes[opened(codes == CODES["roads"], round(1.5 * sheet.line_width))] = CODES["settlements"]
    codes = np.where(water.plane[window.slices], np.maximum(kinds[window.slices], 1), codes)
    return np.ascontiguousarray(rgb.transpose(1, 2, 0)), np.where(valid, codes, np.uint8(CODES["ignored"]))


def _paletted(codes: np.ndarray) -> Image.Image:
    table = np.zeros((256, 3), np.uint8)
    table[list(LEGEND)] = COLOURS
    image = Image.fromarray(codes.astype(np.uint8))
    image.putpalette(table.tobytes())
    return image


def _write_png(path: Path, image: Image.Image, provenance: Provenance) -> None:
    tags = PngInfo()
    for key, value in (provenance.tags() | {"LAYERMILL_LABELS": LABELLED_BY}).items():
        tags.add_text(key, value)
    with writing(path, provenance, overwrite=True) as draft:
        image.save(draft, pnginfo=tags, compress_level=2)
