"""Made-up scans on which the network's activations span their usual range.

Running in 8-bit integers needs those ranges. Measured on the user's scan, they would make a stream depend on
what else the sheet shows.
"""

import numpy as np
from PIL import Image, ImageDraw

_SIDE = 160
_LINES = 14
_PAPERS = ((250, 250, 245), (220, 195, 160), (230, 225, 210))
# The share of the paper's red, green and blue that each ink lets through.
_BLUES = ((0.2, 0.5, 0.85), (0.4, 0.6, 0.8), (0.2, 0.2, 0.2))
_OTHER_INKS = ((0.15, 0.15, 0.15), (0.8, 0.5, 0.3), (0.9, 0.35, 0.35))
_LAKE = (0.6, 0.85, 1.0)
_WOOD = (0.75, 0.9, 0.55)


def calibration_inputs() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return three scans, their papers and their flags for black. The last has its streams in black."""
    rng = np.random.default_rng(0)
    papers = np.array(_PAPERS)
    scans = np.stack([_scan(paper, blue, rng) for paper, blue in zip(papers, _BLUES, strict=True)])
    return (
        scans,
        (papers / 255).astype(np.float32)[..., None, None],
        np.array([0, 0, 1], np.float32).reshape(3, 1, 1, 1),
    )


def _scan(paper: np.ndarray, blue: tuple[float, ...], rng: np.random.Generator) -> np.ndarray:
    def printed(ink: tuple[float, ...]) -> tuple[int, ...]:
        return tuple((paper * ink).astype(int).tolist())

    picture = Image.new("RGB", (_SIDE, _SIDE), printed((1, 1, 1)))
    pen = ImageDraw.Draw(picture)
    pen.rectangle((0, 110, 70, _SIDE), printed(_WOOD))
    for row in range(10, 60, 4):  # marsh
        for column in range(row % 8, 50, 12):
            pen.line((column, row, column + 7, row), printed(blue))
    for ink in [*_OTHER_INKS * _LINES][:_LINES] + [blue] * 3:
        headings = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.3, 40).cumsum()
        course = 4 * np.column_stack([np.cos(headings), np.sin(headings)]).cumsum(axis=0)
        course += rng.uniform(0, _SIDE, 2) - course.mean(axis=0)
        pen.line(course.ravel().tolist(), printed(ink), int(rng.integers(1, 4)))
    pen.ellipse((85, 70, 190, 150), printed(_LAKE), printed(blue), 2)
    grainy = np.asarray(picture) + rng.normal(0, 3, (_SIDE, _SIDE, 1))
    return grainy.clip(0, 255).astype(np.uint8).transpose(2, 0, 1)
