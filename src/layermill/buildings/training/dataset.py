"""Examples opened as scenes: which ground counts, and which is held out for validation."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import numpy as np
import shapely

from layermill.buildings.imagery.bands import in_given_order
from layermill.buildings.imagery.pansharpen import open_image
from layermill.buildings.imagery.view import View, ground_pixel_m, view_of
from layermill.buildings.polygons.overlaps import overlaps
from layermill.buildings.training.examples import Annotations, Example
from layermill.buildings.training.scenes import Scene
from layermill.errors import InputError
from layermill.gis.files import name_of
from layermill.gis.raster.options import ReadOptions
from layermill.gis.raster.reader import inspect_raster
from layermill.gis.vector.reader import read_area, shapes_on_grid
from layermill.learn.splits import group_folds

Item = TypeVar("Item")

#: Without `area` or `complete=True`, ground counts only so near to a label.
NEAR_M = 12.0
#: With more examples than this, whole ones are held out, and each is read only when it is needed.
FEW_EXAMPLES = 24
#: A scene is sampled in proportion to its building count to this power. At 0 all scenes would weigh the
#: same, and at 1 all buildings. The shipped model was trained with this compromise.
SAMPLING_EXPONENT = 0.55

_HELD_OUT_ONE_IN = 6
_MOST_HELD_OUT = 24  # scenes
_FEWEST_TO_SPLIT = 12  # buildings
_BLOCK_PIXELS = 192  # one chip
_MOST_CHECKED = 300  # examples, in the search for one that has a label
_MOST_MEASURED = 8  # examples, for their pixel size
_LABEL_MARGIN_PIXELS = 2
_DETECTION_MARGIN_PIXELS = 4


@dataclass
class Dataset:
    """Opens examples as scenes, and counts what becomes of their labels.

    Attributes
    ----------
    examples : sequence of Example
        The images with their labels.
    pixel_m : float
        The pixel size of the scenes, in metres.
    resolution : float or None
        The images' pixel size in metres, if the user gave it.
    complete : bool
        Every building is labelled, also in examples whose labels are vectors.
    reading : ReadOptions
        How to read the images. Its `area` is the ground that counts.
    detect : callable, optional
        Returns the outlines of probable buildings near a geometry in a view. Unlabelled ones do not count.
    """

    examples: Sequence[Example]
    pixel_m: float
    resolution: float | None
    complete: bool
    reading: ReadOptions
    detect: Callable[[View, shapely.Geometry], np.ndarray] | None = None
    _label_counts: dict[int, Counter[str]] = field(default_factory=dict, init=False)

    @cached_property
    def scene(self) -> Callable[[int], Scene]:
        """The function that opens an example by its index, and keeps the latest ones open."""
        return lru_cache(2 * FEW_EXAMPLES)(self._open)

    def label_counts(self) -> dict[str, int]:
        """Count the images that were read, and their labels by what became of them."""
        total = sum(self._label_counts.values(), Counter())
        fates = {fate: total[fate] for fate in ("used", "repaired", "skipped", "rejected")}
        return {"images": len(self._label_counts), **fates}

    def check_labels(self) -> None:
        """Raise `InputError` if no label lies on the imagery."""
        for index in range(min(len(self.examples), _MOST_CHECKED)):
            self.scene(index)
            if self._label_counts[index]["used"] or self._label_counts[index]["rejected"]:
                return
        first = self.examples[0]
        where = "" if self._area is None else " inside `area`"
        raise InputError(
            f"{name_of(first.labels, 'The labels')}: no building polygon lies on "
            f"{name_of(first.image, 'the image')}{where}. Check that they show one place, and their CRS."
        )

    @cached_property
    def _area(self) -> Any:
        area = self.reading.get("area")
        return None if area is None else read_area(area, crs=self.reading.get("crs"))

    def _open(self, index: int) -> Scene:
        example = self.examples[index]
        # Pixels beyond the area still give context; they only do not count.
        reading: ReadOptions = {**self.reading, "area": None}
        raster = in_given_order(open_image(example.image, None, **reading), reading.get("bands"))
        view = view_of(raster, self.pixel_m, ground_pixel_m(raster, self.resolution))

        annotations = example.read_annotations(raster)
        parts = shapely.get_parts(shapely.get_parts(annotations.buildings))
        polygons = view.from_image(parts[shapely.area(parts) >= 1])
        ground = self._labelled_ground(view, polygons, annotations, example.complete or self.complete)
        ground -= shapely.union_all(view.from_image(np.array(annotations.unknown, object)))
        scene = Scene(view, polygons, ground)

        under_a_pixel = int(np.count_nonzero(shapely.area(annotations.buildings) < 1))
        self._label_counts[index] = Counter(
            used=scene.building_count,
            repaired=annotations.repaired,
            skipped=under_a_pixel + len(annotations.unknown),
            rejected=len(annotations.rejected),
        )
        return scene

    def _labelled_ground(
        self, view: View, polygons: np.ndarray, annotations: Annotations, complete: bool
    ) -> shapely.Geometry:
        """Return the area in which a pixel without a label can be taken for background."""
        if self._area is not None:
            return view.frame & shapely.union_all(view.from_image(shapes_on_grid(self._area, view.grid)))
        if complete:
            return view.frame
        near = view.frame & shapely.union_all(shapely.buffer(polygons, NEAR_M / view.pixel_m, quad_segs=2))
        if self.detect is not None and not near.is_empty:
            # Even near a label, what looks like a building and has none may just not have been drawn.
            near -= _unlabelled_area(self.detect(view, near), polygons)
        rejected = view.from_image(np.array(annotations.rejected, object))
        labelled = shapely.buffer(np.concatenate([polygons, rejected]), _LABEL_MARGIN_PIXELS, quad_segs=1)
        return view.frame & shapely.union_all([near, *labelled])


def _unlabelled_area(detections: np.ndarray, labels: np.ndarray) -> shapely.Geometry:
    """Unite the detections of which labels cover less than half, each with a margin."""
    detection, _, shared_area = overlaps(detections, labels)
    labelled_area = np.bincount(detection, shared_area, len(detections))
    unlabelled = detections[labelled_area < 0.5 * shapely.area(detections)]
    return shapely.union_all(shapely.buffer(unlabelled, _DETECTION_MARGIN_PIXELS, quad_segs=1))


def thinned(items: Sequence[Item], most: int) -> Sequence[Item]:
    """Return at most `most` items, at even steps."""
    step = max(math.ceil(len(items) / most), 1)
    return items[::step]


def typical_pixel_m(
    examples: Sequence[Example], resolution: float | None, reading: ReadOptions
) -> float | None:
    """Return the median size in metres of some examples' pixels, or None if none states it."""
    rasters = (inspect_raster(example.image, **reading) for example in thinned(examples, _MOST_MEASURED))
    sizes_m = [max(sides_m) for raster in rasters if (sides_m := ground_pixel_m(raster, resolution))]
    return float(np.median(sizes_m)) if sizes_m else None


@dataclass(frozen=True)
class Split:
    """The ground to train on, and the ground to validate on."""

    #: Opens a training scene by its index.
    scene: Callable[[int], Scene]
    #: How often each training scene is sampled, in proportion.
    weights: np.ndarray
    held_out: list[Scene]


def split(dataset: Dataset, validation: Dataset | None, seed: int) -> Split:
    """Hold out the `validation` examples, else whole examples if there are many, else blocks of ground."""
    count = len(dataset.examples)
    held_out = []
    if validation is not None:
        held_out = _usable_scenes(validation, thinned(range(len(validation.examples)), _MOST_HELD_OUT))
    if count > FEW_EXAMPLES:
        weights = np.ones(count)
        if validation is None:
            shuffled = np.random.default_rng(seed).permutation(count)
            chosen = shuffled[: min(count // _HELD_OUT_ONE_IN, _MOST_HELD_OUT)].tolist()
            weights[chosen] = 0
            held_out = _usable_scenes(dataset, chosen)
        return Split(dataset.scene, weights, held_out)
    scenes = _usable_scenes(dataset, range(count))
    if validation is None:
        scenes, held_out = _split_by_blocks(scenes, seed)
    weights = np.array([(1 + len(scene.polygons)) ** SAMPLING_EXPONENT for scene in scenes])
    return Split(scenes.__getitem__, weights, held_out)


def _usable_scenes(dataset: Dataset, indices: Sequence[int]) -> list[Scene]:
    return [scene for scene in map(dataset.scene, indices) if scene.ground.area]


def _blocks_of_buildings(scene: Scene) -> list[tuple[float, float, float, float]]:
    """Return the bounds of the square block in which each building lies. A small scene has smaller blocks."""
    side = min(_BLOCK_PIXELS, np.sqrt(scene.ground.envelope.area) / 2)
    buildings = scene.polygons[shapely.intersects(scene.ground, scene.polygons)]
    corners = shapely.get_coordinates(shapely.centroid(buildings)) // side * side
    return [(x, y, x + side, y + side) for x, y in corners]


def _split_by_blocks(scenes: list[Scene], seed: int) -> tuple[list[Scene], list[Scene]]:
    """Hold out square blocks with about a sixth of the buildings, if there are enough to spare."""
    blocks = [
        (index, *bounds) for index, scene in enumerate(scenes) for bounds in _blocks_of_buildings(scene)
    ]
    if len(blocks) < _FEWEST_TO_SPLIT or len(set(blocks)) < 2:
        return scenes, []
    _, block_of_building = np.unique(blocks, axis=0, return_inverse=True)
    folds = group_folds(np.zeros(len(blocks)), block_of_building.ravel(), _HELD_OUT_ONE_IN, seed)
    scene_of_block, *bounds = np.unique(np.array(blocks)[folds == folds.max()], axis=0).T
    boxes = shapely.box(*bounds)

    training, held_out = [], []
    for index, scene in enumerate(scenes):
        reserved = shapely.union_all(boxes[scene_of_block == index])
        if (ground := scene.ground - reserved).area:
            training.append(replace(scene, ground=ground))
        if (ground := scene.ground & reserved).area:
            held_out.append(replace(scene, ground=ground))
    return training, held_out
