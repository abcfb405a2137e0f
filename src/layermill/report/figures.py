"""Figures that any workflow may need. Pictures are uint8 (rows, columns, 3)."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def new_figure(width_in: float = 8.0, height_in: float = 3.2) -> "Figure":
    """Make a figure, sized in inches, that needs no screen and leaves pyplot's global state alone."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width_in, height_in), dpi=110, layout="constrained")


def encode(picture: Any, form: str = "png") -> bytes:
    """Turn a picture into the bytes of a file.

    Parameters
    ----------
    picture : ndarray or matplotlib.figure.Figure
        What to store.
    form : {'png', 'jpeg'}
        The file's format.

    Returns
    -------
    bytes
    """
    from PIL import Image

    stream = io.BytesIO()
    if isinstance(picture, np.ndarray):
        Image.fromarray(picture).save(stream, form, quality=88, compress_level=3)
    else:
        picture.savefig(stream, format=form)
    return stream.getvalue()


def data_url(picture: Any, photo: bool) -> str:
    """Return a picture as the text of an image's address. A `photo` is stored as JPEG."""
    form = "jpeg" if photo else "png"
    return f"data:image/{form};base64,{base64.b64encode(encode(picture, form)).decode()}"


def curves(
    x: Any, lines: Mapping[str, Any], x_label: str, y_label: str, marks: Sequence[float] = ()
) -> "Figure":
    """Plot named lines over one x axis.

    Parameters
    ----------
    x : array_like
        The positions that all lines share.
    lines : mapping
        Each line's y values, by its name in the legend.
    x_label, y_label : str
        The axes' titles.
    marks : sequence of float
        x positions to mark with dotted verticals.

    Returns
    -------
    matplotlib.figure.Figure
    """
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
    """Turn a ``#rrggbb`` colour into three bytes."""
    return np.frombuffer(bytes.fromhex(colour[1:]), np.uint8)


def painted(codes: np.ndarray, colours: Sequence[str]) -> np.ndarray:
    """Make a picture that has the ``#rrggbb`` colour ``colours[code]`` at each pixel of `codes`."""
    return np.stack([rgb_of(colour) for colour in colours])[codes]


def tinted(picture: np.ndarray, mask: np.ndarray, colour: str, opacity: float = 0.5) -> np.ndarray:
    """Lay a colour over part of a picture.

    Parameters
    ----------
    picture : ndarray
        It is left as it is.
    mask : ndarray of bool
        The pixels to tint.
    colour : str
        As ``#rrggbb``.
    opacity : float
        From 0 to 1.

    Returns
    -------
    ndarray
        The tinted copy.
    """
    result = picture.copy()
    result[mask] = (1 - opacity) * picture[mask] + opacity * rgb_of(colour)
    return result


def outlined(picture: np.ndarray, ids: np.ndarray, colour: str = "#ffe100") -> np.ndarray:
    """Copy a picture, with a line in a ``#rrggbb`` colour wherever `ids` changes."""
    edges = np.zeros(ids.shape, bool)
    edges[1:] |= ids[1:] != ids[:-1]
    edges[:, 1:] |= ids[:, 1:] != ids[:, :-1]
    return tinted(picture, edges, colour, opacity=0.85)


def side_by_side(*pictures: np.ndarray) -> np.ndarray:
    """Put pictures of one height in a row, with white gutters between them."""
    gutter = np.full((len(pictures[0]), 8, 3), 255, np.uint8)
    parts = [pictures[0]]
    for picture in pictures[1:]:
        parts += [gutter, picture]
    return np.hstack(parts)
