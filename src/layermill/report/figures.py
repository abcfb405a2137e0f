"""Figures that any workflow may need. Pictures are uint8 (rows, columns, 3)."""

import io
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def new_figure(width_in: float = 8.0, height_in: float = 3.2) -> "Figure":
    """A figure that needs no screen and leaves pyplot's global state alone."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width_in, height_in), dpi=110, layout="constrained")


def encode(picture: Any, form: str = "png") -> bytes:
    """A matplotlib figure or a picture as the bytes of a PNG or JPEG file."""
    from PIL import Image

    stream = io.BytesIO()
    if isinstance(picture, np.ndarray):
        Image.fromarray(picture).save(stream, form, quality=88, compress_level=3)
    else:
        picture.savefig(stream, format=form)
    return stream.getvalue()


def curves(
    x: Any, lines: Mapping[str, Any], x_label: str, y_label: str, marks: Sequence[float] = ()
) -> "Figure":
    """Named lines over one x axis, with dotted verticals at `marks`."""
    figure = new_figure()
    axes = figure.subplots()
    for name, y in lines.items():
        axes.plot(x, y, label=name)
    for mark in marks:
        axes.axvline(mark, color="0.4", linestyle=":")
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(alpha=0.3)
    if len(lines) > 1:
        axes.legend()
    return figure


def rgb_of(colour: str) -> np.ndarray:
    return np.frombuffer(bytes.fromhex(colour[1:]), np.uint8)


def painted(codes: np.ndarray, colours: Sequence[str]) -> np.ndarray:
    """A picture with `colours[code]` at each pixel."""
    return np.stack([rgb_of(colour) for colour in colours])[codes]


def tinted(picture: np.ndarray, mask: np.ndarray, colour: str, opacity: float = 0.5) -> np.ndarray:
    """A copy of the picture with a colour laid over `mask`."""
    result = picture.copy()
    result[mask] = (1 - opacity) * picture[mask] + opacity * rgb_of(colour)
    return result


def outlined(picture: np.ndarray, ids: np.ndarray, colour: str = "#ffe100") -> np.ndarray:
    """A copy of the picture with a line wherever `ids` changes."""
    edges = np.zeros(ids.shape, bool)
    edges[1:] |= ids[1:] != ids[:-1]
    edges[:, 1:] |= ids[:, 1:] != ids[:, :-1]
    return tinted(picture, edges, colour, 0.85)


def side_by_side(*pictures: np.ndarray) -> np.ndarray:
    """Pictures of one height in a row, with a white gutter."""
    gutter = np.full((len(pictures[0]), 8, 3), 255, np.uint8)
    return np.hstack([part for picture in pictures for part in (gutter, picture)][1:])
