"""`water score`: pooled pixel scores, and how much of the streams' length is right."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from skimage.morphology import skeletonize

from layermill.errors import InputError, listing
from layermill.gis.files import Provenance, name_of
from layermill.gis.ops.components import label_components
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane
from layermill.gis.raster.folders import IMAGE_SUFFIXES
from layermill.gis.tiles import Window, tiles
from layermill.gis.vector.reader import VECTOR_SUFFIXES
from layermill.learn.scores import Confusion, ratio
from layermill.report.page import Page
from layermill.water.mask.reading import (
    UNKNOWN,
    WATER,
    wet,
)
from layermill.water.sheet.morphology import dilated, opened

TOLERANCE_PX = 2
# Water into which a disc of this radius does not fit is a stream.
_STREAM_RADIUS_PX = 3
_MARGIN = 24


@dataclass(frozen=True)
class Tally:
    """Counts that add up over tiles and sheets.

    `streams` holds the true centreline's pixels and those near found water, then the reverse.
    `pieces` holds the number of connected pieces that are true and that were found.
    """

    pixels: Confusion
    streams: np.ndarray
    pieces: np.ndarray

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.pixels + other.pixels, self.streams + other.streams, self.pieces + other.pieces)

    def scores(self) -> dict[str, Any]:
        pixels, (true, reached, found, right) = self.pixels, self.streams
        shares = {
            "iou": pixels.iou[1],
            "precision": pixels.precision[1],
            "recall": pixels.recall[1],
            "f1": pixels.f1[1],
        }
        shares |= {"stream_completeness": ratio(reached, true), "stream_correctness": ratio(right, found)}
        counts = {"true_pieces": int(self.pieces[0]), "found_pieces": int(self.pieces[1])}
        return {
            name: float(share) for name, share in (shares | {"accuracy": pixels.accuracy}).items()
        } | counts


@dataclass(frozen=True, repr=False)
class WaterScore:
    """Each sheet's tally. Scores pool their pixels."""

    sheets: dict[str, Tally]
    provenance: Provenance

    @property
    def pooled(self) -> Tally:
        first, *rest = self.sheets.values()
        return sum(rest, first)

    def summary(self) -> dict[str, Any]:
        dry = [
            tally.pixels.counts[0, 1] for tally in self.sheets.values() if not tally.pixels.counts[1].any()
        ]
        return self.pooled.scores() | {
            "sheets": len(self.sheets),
            "dry_sheets": len(dry),
            "invented_pixels": int(sum(dry)),
        }

    def report(self) -> Page:
        page = Page("Water against the truth", self.provenance)
        page.facts({name.replace("_", " "): value for name, value in self.summary().items()})
        page.text(f"Streams count within {TOLERANCE_PX} pixels. Invented pixels lie on sheets without water.")
        page.confusion(self.pooled.pixels.counts, self.pooled.pixels.classes)
        rows = [[name, *tally.scores().values()] for name, tally in self.sheets.items()]
        return page.table(["sheet", *(name.replace("_", " ") for name in self.pooled.scores())], rows)


def pairs_by_name(result: Any, truth: Any) -> dict[str, tuple[Any, Any]]:
    folders = [isinstance(source, str | Path) and Path(source).is_dir() for source in (result, truth)]
    if not folders[1]:
        if folders[0]:
            raise InputError(f"{truth}: a folder of results needs a folder of truths with the same names.")
        return {Path(name_of(result, "result")).stem: (result, truth)}
    found, true = (_by_stem(Path(source)) for source in (result, truth))
    wanted = list(true if folders[0] else found)
    missing = [name for name in wanted if name not in found or name not in true]
    if missing or not wanted:
        names = listing(missing) if missing else "masks"
        raise InputError(
            f"{result} and {truth}: do not both hold {names}. Give results and truths the same names."
        )
    return {name: (found[name], true[name]) for name in wanted}


def _by_stem(source: Path) -> dict[str, Path]:
    folder = source / "masks" if (source / "masks").is_dir() else source
    files = sorted(folder.iterdir()) if folder.is_dir() else [source]
    return {file.stem: file for file in files if file.suffix.lower() in IMAGE_SUFFIXES + VECTOR_SUFFIXES}


def tally(found: Plane, truth: Plane, runner: Runner) -> Tally:
    """Compare two planes of `Mask` states on one grid."""
    parts = list(runner.map(partial(_tally_tile, found, truth), tiles(truth.shape, 1024), "Scoring"))
    pieces = np.array([label_components(wet(plane), runner).count for plane in (truth, found)])
    return sum(parts, Tally(Confusion(np.zeros((2, 2), int), ("other", "water")), np.zeros(4, int), pieces))


def _tally_tile(found: Plane, truth: Plane, tile: Window) -> Tally:
    window = tile.grown(_MARGIN, truth.shape)
    answer, states, inner = found[window.slices], truth[window.slices], tile.within(window)
    known = np.zeros(window.shape, bool)
    known[inner] = ((states != UNKNOWN) & (answer != UNKNOWN))[inner]
    true, said = states >= WATER, answer >= WATER
    true_lines, said_lines = _centrelines(true) & known, _centrelines(said) & known
    counts = [
        true_lines,
        true_lines & dilated(said, TOLERANCE_PX),
        said_lines,
        said_lines & dilated(true, TOLERANCE_PX),
    ]
    return Tally(
        Confusion.of_masks(true[known], said[known], "water"),
        np.count_nonzero(counts, (1, 2)),
        np.zeros(2, int),
    )


def _centrelines(water: np.ndarray) -> np.ndarray:
    """The skeleton of the water that is narrow."""
    return skeletonize(water & ~dilated(opened(water, _STREAM_RADIUS_PX), 1))
