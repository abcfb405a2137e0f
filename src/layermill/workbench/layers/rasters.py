"""Rasters on the map: pictures, classes, and the outlines of objects."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely
from PIL import Image, ImageDraw

from layermill.gis.georef.grid import Grid
from layermill.gis.planes import Plane
from layermill.gis.raster import pictures
from layermill.gis.raster.image import Raster
from layermill.gis.tiles import Shape, Window
from layermill.workbench.layers.painter import SIDE, Finding, Painter, Tile, indexed, rgba
from layermill.workbench.layers.sampling import Sampler

OUTLINE = "#ffe100"
_CLOSE_UP_PX = 300
_LEAST_CLOSE_UP_PX = 48


@dataclass(frozen=True)
class Tones:
    """The bands shown as red, green and blue, and the percentage cut from each end (None: no stretch)."""

    bands: tuple[int, ...]
    percent: float | None

    @classmethod
    def usual(cls, raster: Raster) -> "Tones":
        is_photo = raster.dtype == np.uint8 and any(band.colour == "red" for band in raster.bands)
        return cls(tuple(pictures.colour_positions(raster.bands)), None if is_photo else 1.0)

    def of(self, raster: Raster) -> pictures.Picture:
        chosen = raster.select(self.bands)
        named = [replace(b, colour=c) for b, c in zip(chosen.bands, ("red", "green", "blue"), strict=True)]
        chosen = replace(chosen, bands=tuple(named))
        return (
            pictures.true_colour(chosen) if self.percent is None else pictures.stretched(chosen, self.percent)
        )


class Picture(Painter):
    def __init__(self, raster: Raster, frame: Grid, tones: Tones | None = None) -> None:
        self.raster, self.tones = raster, tones or Tones.usual(raster)
        self._picture = self.tones.of(raster)
        self.sampler = Sampler(self._read, raster.grid, frame)
        super().__init__(self.sampler.bounds)

    def toned(self, tones: Tones) -> "Picture":
        return Picture(self.raster, self.sampler.frame, tones)

    def _read(self, window: Window, shape: Shape) -> np.ndarray:
        """Each pixel's four bytes as one number, which is quicker to pick out."""
        rgb, valid = self._picture.read(window, shape)
        packed = Image.fromarray(rgb)
        packed.putalpha(Image.fromarray(valid))
        return np.asarray(packed).view(np.uint32)[..., 0]

    def paint(self, tile: Tile) -> Image.Image | None:
        # From afar, four samples to a screen pixel keep thin lines from breaking up.
        fine = 2 if tile.zoom < 0 else 1
        if (packed := self.sampler.sample(tile, SIDE * fine, 1 / fine)) is None:
            return None
        picture = Image.frombytes("RGBA", packed.shape, packed.tobytes())
        opaque = packed.view(np.uint8)[:, 3::4].all()
        return (picture.convert("RGB") if opaque else picture).reduce(fine)

    def identify(self, x: float, y: float, reach: float) -> list[Finding]:
        pixel = self.sampler.pixel_at(x, y)
        if pixel is None or not (image := self.raster.read(pixel)).valid.all():
            return []
        values = {
            band.name: stored if (band.scale, band.offset) == (1, 0) else value
            for band, stored, value in zip(
                image.bands, image.pixels.ravel(), image.values().ravel(), strict=True
            )
        }
        return [Finding({"column": pixel.left, "row": pixel.top, **values})]

    def close_up(self, shape: Any) -> np.ndarray:
        """Return an RGB picture of the ground around a shape of the frame, with the shape's outline."""
        left, top, right, bottom = shape.bounds
        side = max(2 * (right - left), 2 * (bottom - top), _LEAST_CLOSE_UP_PX)
        zoom = int(np.floor(np.log2(_CLOSE_UP_PX / side)))
        corner = np.array([left + right, top + bottom]) / 2 * 2.0**zoom - _CLOSE_UP_PX / 2
        across, down = corner / SIDE
        picture = Image.new("RGB", (_CLOSE_UP_PX, _CLOSE_UP_PX), "white")
        for column, row in np.ndindex(2, 2):
            tile = Tile(zoom, int(np.floor(across)) + column, int(np.floor(down)) + row)
            if part := self.paint(tile):
                picture.paste(part, (round((tile.across - across) * SIDE), round((tile.down - down) * SIDE)))
        for ring in shapely.get_rings(shapely.get_parts(shape.buffer(3 / 2.0**zoom))):
            ImageDraw.Draw(picture).line(
                (shapely.get_coordinates(ring) * 2.0**zoom - corner).ravel().tolist(), "cyan"
            )
        return np.asarray(picture)


class _Numbered(Painter):
    """A raster of whole numbers, to which `table` is applied. 0 is nothing."""

    def __init__(self, sampler: Sampler, table: np.ndarray | None = None) -> None:
        super().__init__(sampler.bounds)
        self._sampler, self._table = sampler, table

    def _numbers(self, values: np.ndarray) -> np.ndarray:
        return values if self._table is None else self._table.take(values)

    def _number_at(self, x: float, y: float) -> int:
        pixel = self._sampler.pixel_at(x, y)
        return int(self._numbers(self._sampler.read(pixel, (1, 1))).item()) if pixel else 0


class Classes(_Numbered):
    """Numbers from 1 up, in the colours of `legend`."""

    def __init__(self, sampler: Sampler, legend: Mapping[str, str], table: np.ndarray | None = None) -> None:
        super().__init__(sampler, table)
        self.legend = legend

    @property
    def _colours(self) -> list[tuple[int, ...]]:
        return [(0, 0, 0, 0), *map(rgba, self.legend.values())]

    def paint(self, tile: Tile) -> Image.Image | None:
        values = self._sampler.sample(tile)
        return None if values is None else indexed(self._numbers(values), self._colours)

    def identify(self, x: float, y: float, reach: float) -> list[Finding]:
        rank = self._number_at(x, y)
        return [Finding({"class": list(self.legend)[rank - 1]})] if rank else []


class Mask(Classes):
    """A boolean plane of the frame, in one colour."""

    def __init__(self, mask: Plane, frame: Grid, name: str, colour: str) -> None:
        super().__init__(Sampler.of_mask(mask, frame), {name: colour})

    def paint(self, tile: Tile) -> Image.Image | None:
        fine = int(np.clip(tile.step, 1, 4))
        if (values := self._sampler.sample(tile, SIDE * fine, 1 / fine)) is None:
            return None
        touched = np.any(
            [values[down::fine, across::fine] for down, across in np.ndindex(fine, fine)], axis=0
        )
        return indexed(touched, self._colours)


class Outlines(_Numbered):
    """The borders between objects."""

    def paint(self, tile: Tile) -> Image.Image | None:
        if (values := self._sampler.sample(tile, SIDE + 1)) is None:
            return None
        ids = self._numbers(values)
        edges = (ids[:-1, :-1] != ids[1:, :-1]) | (ids[:-1, :-1] != ids[:-1, 1:])
        return indexed(edges, [(0, 0, 0, 0), rgba(OUTLINE)])

    def identify(self, x: float, y: float, reach: float) -> list[Finding]:
        number = self._number_at(x, y)
        return [Finding({"object": number})] if number else []
