"""A raster file as layers: a picture, a map of classes, or levels of objects."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from layermill.gis.georef.grid import Grid
from layermill.gis.raster.codes import read_codes
from layermill.gis.raster.geotiff import CLASSES_TAG
from layermill.gis.raster.image import Raster
from layermill.gis.raster.options import ReadOptions
from layermill.gis.raster.reader import inspect_raster, open_raster
from layermill.gis.tiles import Shape, Window
from layermill.gis.vector.styles import distinct_colours
from layermill.workbench.layers.painter import RESULT_OPACITY, Layer
from layermill.workbench.layers.rasters import Classes, Outlines, Picture
from layermill.workbench.layers.sampling import Sampler

_MOST_CLASSES = 24
_MASK_COLOURS = {"water": "#0a84ff", "building": "#ffb000"}


@dataclass(frozen=True)
class RasterFile:
    """One file, or the band files or tiles of one image. `legend` has each code's name and colour."""

    paths: Sequence[Path]
    raster: Raster
    legend: Mapping[int, tuple[str, str]] = field(default_factory=dict)
    holds_objects: bool = False

    @classmethod
    def open(cls, paths: Sequence[Path], reading: ReadOptions) -> "RasterFile":
        """`reading` is for pictures: a result's bands and nodata are its own."""
        if len(paths) == 1 and paths[0].is_file():
            stored = inspect_raster(paths, expand_palette=False)
            if stored.sources[0].tags.get("LAYERMILL_VERB") == "landuse segment":
                return cls(paths, stored, holds_objects=True)
            if legend := _legend(stored):
                return cls(paths, stored, legend)
        return cls(paths, open_raster(paths, **reading))

    @property
    def is_picture(self) -> bool:
        return not (self.legend or self.holds_objects)

    def layers(self, frame: Grid, name: str) -> list[Layer]:
        """Draw it in a frame, under a name."""
        raster = self.raster
        if self.is_picture:
            return [Layer(name, Picture(raster, frame))]
        if self.legend:
            sampler = Sampler(partial(_ranks, raster, np.array(list(self.legend))), raster.grid, frame)
            return [Layer(name, Classes(sampler, dict(self.legend.values())), RESULT_OPACITY)]
        return [
            Layer(
                f"{name}: {band.name}",
                Outlines(Sampler(partial(_values, raster.select([at])), raster.grid, frame)),
                visible=at == len(raster.bands) - 1,
            )
            for at, band in enumerate(raster.bands)
        ]


def _legend(raster: Raster) -> dict[int, tuple[str, str]]:
    """The name and colour of each code, in rising order. It is empty unless the raster holds classes."""
    store, band = raster.sources[0], raster.bands[0].name
    if len(raster.bands) > 1 or raster.dtype.kind == "f":
        return {}
    if "LAYERMILL_VERB" in store.tags and band in _MASK_COLOURS:
        return {1: (band, _MASK_COLOURS[band])}
    names = {int(code): str(name) for code, name in json.loads(store.tags.get(CLASSES_TAG, "{}")).items()}
    if not names:
        # Scans with a palette, or in black and white, have few values too.
        seen = np.unique(raster.sample)
        if len(seen) > _MOST_CLASSES or store.colormap or 255 in seen:
            return {}
        names = {code: str(code) for code in read_codes(raster, most=255).codes.tolist()}
    own = {code: "#" + bytes(colour[:3]).hex() for code, colour in (store.colormap or {}).items()}
    spare = distinct_colours(len(names))
    return {code: (names[code], own.get(code, spare[at])) for at, code in enumerate(sorted(names))}


def _values(raster: Raster, window: Window, shape: Shape) -> np.ndarray:
    return raster.read(window, shape).pixels[0]


def _ranks(raster: Raster, codes: np.ndarray, window: Window, shape: Shape) -> np.ndarray:
    image = raster.read(window, shape)
    at = np.searchsorted(codes, image.pixels[0]).clip(max=len(codes) - 1)
    return np.where(image.valid & (codes[at] == image.pixels[0]), at + 1, 0).astype(np.uint8)
