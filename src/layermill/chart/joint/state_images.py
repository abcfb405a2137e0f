"""What the value network sees: a 128 x 128 picture of the chart around a bend."""

import numpy as np
import shapely
from scipy.spatial import cKDTree

from layermill.chart.joint.actions import Action, Step
from layermill.chart.render import labels
from layermill.chart.source.geometry import (
    OUTWARD,
)

SIZE = 128
SIDE_MM = 20.0
CHANNELS = ("contours", "labels", "error", "moves", "cuts")

_PIXELS_PER_MM = SIZE / SIDE_MM


def samples(step: Step) -> np.ndarray:
    """(bends, channels, 128, 128) as int8. Besides the state, they show what each action would touch."""
    pictures = np.zeros((len(step.bends), len(CHANNELS), SIZE, SIZE), np.int8)
    contours, shown, error, moves, cuts = (
        _Canvas(pictures[:, at], step.centres) for at in range(len(CHANNELS))
    )
    soundings = step.soundings
    probes = slice(step.soundings.probes)
    contours.dots(shapely.get_coordinates(shapely.segmentize(step.constraints.lines, 0.3)), 127, 1)
    shown.boxes(labels.bounds_of(soundings.xy[step.chosen], soundings.depth[step.chosen]), 127)
    too_shoal = np.sign(soundings.depth[probes] - step.selection.standings["surface"])
    error.dots(soundings.xy[probes], 127 * too_shoal * np.tanh(np.sqrt(step.selection.losses())), 2)
    select, drop, whole, one = step.moves[: Action.STOP]
    for canvas, points, value in (
        (moves, select.added, 127),
        (moves, drop.dropped, -127),
        (cuts, whole.added, 60),
        (cuts, one.added, -60),
    ):
        bends = np.flatnonzero(points >= 0)
        canvas.paint(
            bends, labels.bounds_of(soundings.xy[points[bends]], soundings.depth[points[bends]]), value
        )
    for move, value in ((whole, 127), (one, -127)):
        for bend in np.flatnonzero(move.possible):
            corners = (
                np.tile(step.contours.xy[move.cuts[bend]], 2)
                + (0.2 + np.sqrt(move.water_mm2[bend]) / 2) * OUTWARD
            )
            cuts.paint(np.full(len(corners), bend), corners, value)
    return pictures


class _Canvas:
    """One channel of every bend's picture."""

    def __init__(self, pictures: np.ndarray, centres: np.ndarray) -> None:
        self.pictures = pictures
        self.centres = centres

    def _near(self, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a bend and a point in or just beside its picture."""
        pairs = cKDTree(self.centres).sparse_distance_matrix(
            cKDTree(xy), SIDE_MM / 2 + 3, p=np.inf, output_type="ndarray"
        )
        return pairs["i"], pairs["j"]

    def dots(self, xy: np.ndarray, values: np.ndarray | int, radius: int) -> None:
        """Paint a square of `radius` pixels at each point, in every image that it falls in."""
        bend, point = self._near(xy)
        pixel = np.rint((xy[point] - self.centres[bend]) * _PIXELS_PER_MM).astype(int) + SIZE // 2
        values = np.broadcast_to(values, len(xy))[point]
        for offset in np.ndindex(2 * radius, 2 * radius):
            column, row = (pixel + offset - radius).T
            inside = (np.minimum(column, row) >= 0) & (np.maximum(column, row) < SIZE)
            self.pictures[bend[inside], row[inside], column[inside]] = values[inside]

    def boxes(self, bounds: np.ndarray, value: int) -> None:
        """Paint each box in every image that it falls in."""
        bend, box = self._near((bounds[:, :2] + bounds[:, 2:]) / 2)
        self.paint(bend, bounds[box], value)

    def paint(self, bends: np.ndarray, bounds: np.ndarray, value: int) -> None:
        """Paint each box in the image of its own bend."""
        pixels = np.rint((bounds - np.tile(self.centres[bends], 2)) * _PIXELS_PER_MM).astype(int) + SIZE // 2
        for bend, (left, bottom, right, top) in zip(bends, np.clip(pixels, 0, SIZE), strict=True):
            self.pictures[bend, bottom:top, left:right] = value
