"""Water against the truth: pooled pixel scores, and how much of the streams' length is right."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from skimage.morphology import skeletonize

from layermill.errors import InputError, listing
from layermill.gis.files import Provenance, name_of
from layermill.gis.ops.common_ground import (
    CommonGround,
    RasterInput,
    VectorInput,
    common_grid,
    on_common_grid,
    read_pair,
)
from layermill.gis.ops.components import label_components
from layermill.gis.parallel.runner import Runner
from layermill.gis.raster.folders import IMAGE_SUFFIXES
from layermill.gis.raster.reader import RasterLike
from layermill.gis.tiles import Window, tiles
from layermill.gis.vector.reader import VECTOR_SUFFIXES, VectorLike
from layermill.learn.scores import Confusion, ratio
from layermill.report.page import Page
from layermill.report.result import Result
from layermill.water.mask.codes import open_mask
from layermill.water.mask.reading import (
    UNKNOWN,
    WATER,
    WATER_LAYER,
    found_water,
    grid_around,
    mask_water,
    rasterize_water,
    wet,
)
from layermill.water.results import Water
from layermill.water.sheet.morphology import dilated, opened

WaterLike: TypeAlias = Water | RasterLike | VectorLike

#: How far a stream's centreline may lie from the other side's water.
TOLERANCE_PX = 2

# Water into which a disc of this radius does not fit is a stream.
_STREAM_RADIUS_PX = 3
_TILE_PX = 1024
_MARGIN_PX = 24


@dataclass(frozen=True)
class Tally:
    """Counts that add up over tiles and sheets.

    Attributes
    ----------
    pixels : Confusion
        Pixels of water and of the rest.
    streams : ndarray
        Pixels of true centreline, those of them near found water, pixels of found centreline, and those of
        them near true water.
    pieces : ndarray
        The number of connected pieces of true water, and of found water.
    """

    pixels: Confusion
    streams: np.ndarray
    pieces: np.ndarray

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.pixels + other.pixels, self.streams + other.streams, self.pieces + other.pieces)

    def scores(self) -> dict[str, Any]:
        """Return the scores by name."""
        true_px, true_reached_px, found_px, found_right_px = self.streams
        true_pieces, found_pieces = self.pieces
        return {
            "iou": float(self.pixels.iou[1]),
            "precision": float(self.pixels.precision[1]),
            "recall": float(self.pixels.recall[1]),
            "f1": float(self.pixels.f1[1]),
            "stream_completeness": float(ratio(true_reached_px, true_px)),
            "stream_correctness": float(ratio(found_right_px, found_px)),
            "accuracy": self.pixels.accuracy,
            "true_pieces": int(true_pieces),
            "found_pieces": int(found_pieces),
        }


@dataclass(frozen=True, repr=False)
class Score(Result):
    """How well found water agrees with the truth. It saves as JSON.

    Attributes
    ----------
    sheets : dict of Tally
        Each sheet's counts, by its name.
    """

    title = "Water against the truth"
    forms = (".json",)

    sheets: dict[str, Tally]
    provenance: Provenance

    @property
    def pooled(self) -> Tally:
        """The counts of all sheets together."""
        return reduce(add, self.sheets.values())

    def headline(self) -> dict[str, Any]:
        """Return the pooled scores, and how much water was invented on sheets that have none."""
        matrices = (tally.pixels.counts for tally in self.sheets.values())
        invented = [wrong for (_, wrong), true_water in matrices if not true_water.any()]
        return self.pooled.scores() | {
            "sheets": len(self.sheets),
            "dry_sheets": len(invented),
            "invented_pixels": int(sum(invented)),
        }

    def describe(self, page: Page) -> Page:
        """Add the pooled scores and each sheet's to a page, and return the page."""
        super().describe(page)
        page.text(f"Streams count within {TOLERANCE_PX} pixels. Invented pixels lie on sheets without water.")
        page.confusion(self.pooled.pixels.counts, self.pooled.pixels.classes)
        header = ["sheet", *(name.replace("_", " ") for name in self.pooled.scores())]
        return page.table(header, ([name, *tally.scores().values()] for name, tally in self.sheets.items()))


def pairs_by_name(result: Any, truth: Any) -> dict[str, tuple[Any, Any]]:
    """Return each sheet's result and truth by its name. In folders, files pair up by their stems."""
    if not _is_folder(truth):
        if _is_folder(result):
            raise InputError(f"{truth}: a folder of results needs a folder of truths with the same names.")
        return {Path(name_of(result, "result")).stem: (result, truth)}
    found = _by_stem(Path(result))
    true = _by_stem(Path(truth))
    wanted = list(true if _is_folder(result) else found)
    missing = [name for name in wanted if name not in found or name not in true]
    if missing or not wanted:
        names = listing(missing) if missing else "masks"
        raise InputError(
            f"{result} and {truth}: do not both hold {names}. Give results and truths the same names."
        )
    return {name: (found[name], true[name]) for name in wanted}


def _is_folder(source: Any) -> bool:
    return isinstance(source, str | Path) and Path(source).is_dir()


def _by_stem(source: Path) -> dict[str, Path]:
    folder = source / "masks" if (source / "masks").is_dir() else source
    files = sorted(folder.iterdir()) if folder.is_dir() else [source]
    return {file.stem: file for file in files if file.suffix.lower() in IMAGE_SUFFIXES + VECTOR_SUFFIXES}


def read_sheet(
    result: Any, truth: Any, placing: Mapping[str, Any], *, layer: str | None, crs: Any, encoding: str | None
) -> CommonGround:
    """Put one sheet's result and truth on one grid: the truth's, if it has one.

    Parameters
    ----------
    result, truth : Water, path, array or GeoDataFrame
        Each is a result, a mask or a vector layer.
    placing : mapping
        The `gcps`, `height` and `dem` of the first mask.
    layer : str or None
        The truth's layer.
    crs, encoding : str or None
        The CRS of inputs that state none, and the encoding of layers' text.

    Returns
    -------
    CommonGround
        The result's codes and then the truth's.
    """

    def read_raster(source: Any, **placing: Any) -> RasterInput:
        if isinstance(source, Water):
            return found_water(source.plane, source.sheet)
        return mask_water(open_mask(source, crs=crs, **placing), source)

    inputs = read_pair(
        result,
        truth,
        read_raster,
        prefer=WATER_LAYER,
        layers=(None, layer),
        encodings=(encoding, encoding),
        crs=crs,
        placing=placing,
    )
    grid = common_grid(inputs[1], inputs[0], grid_around)
    found, true = (rasterize_water(side, grid) if isinstance(side, VectorInput) else side for side in inputs)
    return on_common_grid(found, true, grid)


def tally(ground: CommonGround, runner: Runner) -> Tally:
    """Count how a result agrees with the truth, as `read_sheet` gives them."""
    parts = runner.map(partial(_tally_tile, ground), tiles(ground.grid.shape, _TILE_PX), "Scoring")
    total = reduce(add, parts)
    pieces = [label_components(wet(codes), runner).count for codes in (ground.second, ground.first)]
    return Tally(total.pixels, total.streams, np.array(pieces))


def _tally_tile(ground: CommonGround, tile: Window) -> Tally:
    window = tile.grown(_MARGIN_PX, ground.grid.shape)
    found_codes = ground.first[window.slices]
    true_codes = ground.second[window.slices]
    inner = tile.within(window)
    counted = np.zeros(window.shape, bool)
    counted[inner] = (true_codes[inner] != UNKNOWN) & (found_codes[inner] != UNKNOWN)
    true = true_codes == WATER
    found = found_codes == WATER
    true_lines = _centrelines(true) & counted
    found_lines = _centrelines(found) & counted
    streams = [
        true_lines,
        true_lines & dilated(found, TOLERANCE_PX),
        found_lines,
        found_lines & dilated(true, TOLERANCE_PX),
    ]
    pixels = Confusion.of_masks(true[counted], found[counted], "water")
    return Tally(pixels, np.count_nonzero(streams, axis=(1, 2)), np.zeros(2, int))


def _centrelines(water: np.ndarray) -> np.ndarray:
    """Return the skeleton of the water that is narrow."""
    wide = dilated(opened(water, _STREAM_RADIUS_PX), 1)
    return skeletonize(water & ~wide)
