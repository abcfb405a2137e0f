"""Tiles, and what every kind of layer can do."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

SIDE = 512
RESULT_OPACITY = 0.65

#: Left, top, right and bottom, in the frame's pixels.
Bounds = tuple[float, float, float, float]

_numbers = count()


class Tile(NamedTuple):
    """A square of the screen. At zoom 0 its pixels are the frame's, and each zoom doubles their number."""

    zoom: int
    across: int
    down: int

    @property
    def step(self) -> float:
        """The frame's pixels to one of the tile's."""
        return 2.0**-self.zoom

    def bounds(self, margin: float = 0) -> Bounds:
        left, top = self.across * SIDE, self.down * SIDE
        sides = left - margin, top - margin, left + SIDE + margin, top + SIDE + margin
        return sides[0] * self.step, sides[1] * self.step, sides[2] * self.step, sides[3] * self.step


@dataclass(frozen=True, eq=False)
class Finding:
    """What lies under a click: its attributes, its shape in the frame, and where its photo may lie."""

    attributes: Mapping[str, Any]
    shape: Any = None
    photo_places: tuple[Path, ...] = ()


class Painter:
    """Draws one state of a layer. It never changes, so the browser may keep its tiles by `number`."""

    bounds: Bounds
    legend: Mapping[str, str]
    has_labels = False

    def __init__(self, bounds: Bounds, legend: Mapping[str, str] | None = None) -> None:
        self.bounds, self.legend, self.number = bounds, legend or {}, next(_numbers)

    def paint(self, tile: Tile) -> Image.Image | None:
        raise NotImplementedError

    def labels(self, tile: Tile) -> list[tuple[float, float, str, bool]]:
        """Each text's position in the tile, the text, and whether it is a point's."""
        return []

    def identify(self, x: float, y: float, reach: float) -> list[Finding]:
        """What lies under a click, which may miss by `reach`."""
        return []

    def encoded(self, tile: Tile) -> tuple[bytes, str]:
        """A tile's bytes and their media type."""
        picture, stream = self.paint(tile) or Image.new("RGBA", (1, 1)), io.BytesIO()
        if picture.mode == "RGB":
            picture.save(stream, "jpeg", quality=92, subsampling=0)
            return stream.getvalue(), "image/jpeg"
        picture.save(stream, "png", compress_level=1)
        return stream.getvalue(), "image/png"


def rgba(colour: str, opacity: float = 1.0) -> tuple[int, ...]:
    return (*bytes.fromhex(colour[1:]), round(255 * opacity))


def indexed(codes: np.ndarray, colours: list[tuple[int, ...]]) -> Image.Image:
    """A picture of codes below 256, which packs several times faster than its colours would."""
    picture = Image.fromarray(codes.astype(np.uint8))
    picture.putpalette(bytes(part for colour in colours for part in colour), "RGBA")
    return picture


@dataclass(eq=False)
class Layer:
    """An entry of the layer list."""

    name: str
    painter: Painter
    opacity: float = 1.0
    visible: bool = True
    number: int = field(default_factory=_numbers.__next__)
