"""How well found footprints agree with true ones. All take valid polygons in one flat frame."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial

import numpy as np
import shapely

from layermill.buildings.polygons.overlaps import BATCH_SHAPES, overlaps, shared_areas
from layermill.gis.ops.rings import Rings, previous_in_ring
from layermill.gis.parallel.runner import Runner
from layermill.gis.tiles import spans
from layermill.learn.scores import Confusion, ratio

RIGHT_ANGLE_WITHIN_DEG = 10


def matches(
    found: np.ndarray, truth: np.ndarray, runner: Runner | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """SpaceNet's pairs: one to one, with an IoU above 0.5, the best first."""
    one, other, shared = overlaps(found, truth, runner)
    iou = shared / (shapely.area(found)[one] + shapely.area(truth)[other] - shared)
    paired: dict[int, int] = {}
    taken: set[int] = set()
    for at in np.argsort(-iou, kind="stable")[: np.count_nonzero(iou > 0.5)]:
        if one[at] not in paired and other[at] not in taken:
            paired[one[at]] = other[at]
            taken.add(other[at])
    return np.array(list(paired), np.intp), np.array(list(paired.values()), np.intp)


def area_confusion(found: np.ndarray, truth: np.ndarray, runner: Runner) -> Confusion:
    """Areas found rightly, wrongly and not at all. Ground under overlapping shapes counts once."""
    found, truth = _dissolved(found, runner), _dissolved(truth, runner)
    shared = overlaps(found, truth, runner)[2].sum()
    counts = [[0, shapely.area(found).sum() - shared], [shapely.area(truth).sum() - shared, shared]]
    return Confusion(np.array(counts), ("other", "building"))


def _dissolved(shapes: np.ndarray, runner: Runner) -> np.ndarray:
    """Replace the shapes that overlap by the parts of their union."""
    pairs = shapely.STRtree(shapes).query(shapes)
    pairs = pairs[:, pairs[0] < pairs[1]]
    pairs = pairs[:, _in_batches(shapely.intersects, runner, *shapes[pairs])]
    is_crowded = np.zeros(len(shapes), bool)
    is_crowded[pairs[:, _in_batches(shared_areas, runner, *shapes[pairs]) > 0]] = True
    parts = shapely.get_parts(shapely.disjoint_subset_union_all(shapes[is_crowded]))
    return np.concatenate([shapes[~is_crowded], parts])


def _in_batches(measure: Callable[..., np.ndarray], runner: Runner, *shapes: np.ndarray) -> np.ndarray:
    """Share out a function that gives a value for each shape, or for each pair of shapes."""
    batches = spans(len(shapes[0]) or 1, BATCH_SHAPES)
    return np.concatenate(list(runner.pipeline(lambda at: measure(*(each[at] for each in shapes)), batches)))


def inner_bands(shapes: np.ndarray, width: float) -> np.ndarray:
    """What boundary IoU compares: the part of each shape within `width` of its outline."""
    return shapely.difference(shapes, shapely.buffer(shapes, -width, join_style="mitre"))


def corners_of(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each vertex once, with the position of its shape and its turn in degrees."""
    rings = Rings.of(shapes)
    starts, ends, ring = rings.edges()
    headings = np.degrees(np.arctan2(*(ends - starts).T))
    turns = (headings - headings[previous_in_ring(ring)] + 180) % 360 - 180
    return starts, rings.shape_of_ring[ring], np.abs(turns)


def vertex_counts(shapes: np.ndarray) -> np.ndarray:
    """Count each shape's corners."""
    return np.bincount(corners_of(shapes)[1], minlength=len(shapes))


def right_angles(shapes: np.ndarray) -> np.ndarray:
    """For each vertex, whether it is a right angle."""
    return np.abs(corners_of(shapes)[2] - 90) <= RIGHT_ANGLE_WITHIN_DEG


def polis(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each pair, half the mean distance from one's vertices to the other's outline, plus the reverse.

    This is PoLiS. A ring's closing point is not counted twice.
    """
    total = np.zeros(len(first))
    for own, other in ((first, second), (second, first)):
        xy, shape, _ = corners_of(own)
        distances = shapely.distance(shapely.points(xy), shapely.boundary(other)[shape])
        total += np.bincount(shape, distances, len(own)) / np.bincount(shape, minlength=len(own)) / 2
    return total


@dataclass(frozen=True)
class Tally:
    """The raw counts behind all scores. Tallies add, so scenes pool."""

    buildings: Confusion
    areas: Confusion
    bands: Confusion
    distances: list[float]
    vertices: list[int]
    true_vertices: list[int]
    square: list[bool]
    true_square: list[bool]

    @classmethod
    def of(cls, found: np.ndarray, truth: np.ndarray, band: float, runner: Runner | None = None) -> "Tally":
        """Compare found footprints with the true ones."""
        runner = runner or Runner(jobs=1)
        one, other = matches(found, truth, runner)
        found_bands, true_bands = (
            _in_batches(partial(inner_bands, width=band), runner, each) for each in (found, truth)
        )
        counts = np.array([[0, len(found) - len(one)], [len(truth) - len(one), len(one)]])
        return cls(
            Confusion(counts, ("other", "building")),
            area_confusion(found, truth, runner),
            area_confusion(found_bands, true_bands, runner),
            _in_batches(polis, runner, found[one], truth[other]).tolist(),
            vertex_counts(found).tolist(),
            vertex_counts(truth).tolist(),
            right_angles(found).tolist(),
            right_angles(truth).tolist(),
        )

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(getattr(self, field.name) + getattr(other, field.name) for field in fields(self)))

    def scores(self) -> dict[str, float]:
        """Turn the counts into named scores."""
        (_, extra), (missed, matched) = self.buildings.counts.tolist()
        return {
            "f1": float(self.buildings.f1[1]),
            "matched": matched,
            "extra": extra,
            "missed": missed,
            "building_precision": float(self.buildings.precision[1]),
            "building_recall": float(self.buildings.recall[1]),
            "precision": float(self.areas.precision[1]),
            "recall": float(self.areas.recall[1]),
            "iou": float(self.areas.iou[1]),
            "boundary_iou": float(self.bands.iou[1]),
            "polis": _mean(self.distances),
            "median_vertices": _median(self.vertices),
            "true_median_vertices": _median(self.true_vertices),
            "right_angles": _mean(self.square),
            "true_right_angles": _mean(self.true_square),
        }


def _median(values: list[int]) -> float:
    return float(np.median(values)) if values else np.nan


def _mean(values: list[float] | list[bool]) -> float:
    return float(ratio(sum(values), len(values)))
