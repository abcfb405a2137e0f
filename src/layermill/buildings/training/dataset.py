"""Examples as scenes to learn from: which ground counts, and which is held out for validation."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import shapely

from layermill.buildings.imagery.bands import in_given_order
from layermill.buildings.imagery.view import View, ground_pixel_m, view_of
from layermill.buildings.polygons.metrics import overlaps
from layermill.buildings.training.examples import Example, Marks
from layermill.buildings.training.scenes import Scene, frame_of
from layermill.errors import InputError
from layermill.gis.files import name_of
from layermill.gis.raster.reader import Raster, open_raster
from layermill.gis.vector.reader import read_area, shapes_on_grid
from layermill.learn.splits import group_folds

#: Without `area` or `complete=True`, ground counts only so near to a label.
NEAR_M = 12.0
#: With more examples than this, whole ones are held out and all are read as they are needed.
FEW = 24
_HELD_OUT_ONE_IN = 6
_MOST_HELD_OUT = 24
_BLOCK_PIXELS = 192
_FEWEST_TO_SPLIT = 12


@dataclass
class Lessons:
    """Opens examples as scenes. `suspects` gives the outlines of probable buildings near a geometry."""

    examples: Sequence[Example]
    pixel_m: float
    resolution: float | None
    complete: bool
    reading: dict[str, Any]
    suspects: Callable[[View, Any], np.ndarray] | None = None
    _counts: dict[int, Counter[str]] = field(default_factory=dict)

    @cached_property
    def scene(self) -> Callable[[int], Scene]:
        return lru_cache(2 * FEW)(self._open)

    @cached_property
    def _area(self) -> Any:
        return (
            None
            if self.reading.get("area") is None
            else read_area(self.reading["area"], crs=self.reading.get("crs"))
        )

    def counts(self) -> dict[str, int]:
        """What became of the labels in the images that were read."""
        total = sum(self._counts.values(), Counter())
        return {
            "images": len(self._counts),
            **{name: total[name] for name in ("used", "repaired", "skipped", "rejected")},
        }

    def _open(self, at: int) -> Scene:
        example = self.examples[at]
        # Pixels beyond the area still give context; they only do not count.
        reading: dict[str, Any] = self.reading | {"area": None}
        raster = in_given_order(open_raster(example.image, **reading), reading.get("bands"))
        view = view_of(raster, self.pixel_m, ground_pixel_m(raster, self.resolution))
        marks = example.marks(raster)
        parts = shapely.get_parts(shapely.get_parts(marks.buildings))
        polygons = view.from_image(parts[shapely.area(parts) >= 1])
        ground = self._ground(view, raster, polygons, marks, example.complete or self.complete)
        ground -= shapely.union_all(view.from_image(np.array(marks.unknown, object)))
        skipped = np.count_nonzero(shapely.area(marks.buildings) < 1) + len(marks.unknown)
        scene = Scene(view, polygons, ground)
        self._counts[at] = Counter(
            used=scene.building_count,
            repaired=marks.repaired,
            skipped=int(skipped),
            rejected=len(marks.rejected),
        )
        return scene

    def _ground(self, view: View, raster: Raster, polygons: np.ndarray, marks: Marks, complete: bool) -> Any:
        frame = frame_of(view)
        if self._area is not None:
            return frame & shapely.union_all(view.from_image(shapes_on_grid(self._area, raster.grid)))
        if complete:
            return frame
        rejected = view.from_image(np.array(marks.rejected, object))
        near = frame & shapely.union_all(shapely.buffer(polygons, NEAR_M / view.pixel_m, quad_segs=2))
        if self.suspects is not None and not near.is_empty:
            # Even near a label, what looks like a building and has none may just not have been drawn.
            suspects = self.suspects(view, near)
            suspect, _, shared = overlaps(suspects, polygons)
            unlabelled = np.bincount(suspect, shared, len(suspects)) < 0.5 * shapely.area(suspects)
            near -= shapely.union_all(shapely.buffer(suspects[unlabelled], 4, quad_segs=1))
        marked = shapely.buffer(np.concatenate([polygons, rejected]), 2, quad_segs=1)
        return frame & shapely.union_all([near, *marked])

    def usable(self) -> list[Scene]:
        """All scenes that have ground to learn from. For few examples only."""
        return [scene for scene in map(self.scene, range(len(self.examples))) if scene.ground.area]

    def check(self) -> None:
        """Refuse labels that miss the imagery. Of very many examples, the first few hundred must tell."""
        for at in range(min(len(self.examples), 300)):
            self.scene(at)
            if self._counts[at]["used"] or self._counts[at]["rejected"]:
                return
        first, where = self.examples[0], "" if self._area is None else " inside `area`"
        raise InputError(
            f"{name_of(first.labels, 'The labels')}: no building polygon lies on "
            f"{name_of(first.image, 'the image')}{where}. Check that they show one place, and their CRS."
        )


@dataclass(frozen=True)
class Split:
    """Scenes to train on, by position, with how often each is drawn; and scenes of held-out ground."""

    scene: Callable[[int], Scene]
    shares: np.ndarray
    held_out: list[Scene]


def split(lessons: Lessons, validation: Lessons | None, seed: int) -> Split:
    """Hold out the `validation` examples, else whole examples if there are many, else blocks of ground."""
    count = len(lessons.examples)
    held_out = [] if validation is None else _sampled(validation, np.arange(len(validation.examples)))
    if count > FEW:
        shares = np.ones(count)
        if validation is None:
            picks = np.random.default_rng(seed).permutation(count)[
                : min(count // _HELD_OUT_ONE_IN, _MOST_HELD_OUT)
            ]
            shares[picks], held_out = 0, _sampled(lessons, picks)
        return Split(lessons.scene, shares, held_out)
    scenes = lessons.usable()
    if validation is None:
        scenes, held_out = _by_blocks(scenes, seed)
    return Split(
        scenes.__getitem__, np.array([(1 + len(scene.polygons)) ** 0.55 for scene in scenes]), held_out
    )


def _sampled(lessons: Lessons, positions: np.ndarray) -> list[Scene]:
    scenes = (lessons.scene(int(at)) for at in positions[:: -(-len(positions) // _MOST_HELD_OUT)])
    return [scene for scene in scenes if scene.ground.area]


def _by_blocks(scenes: list[Scene], seed: int) -> tuple[list[Scene], list[Scene]]:
    """Square blocks that hold about a sixth of the buildings are held out, if there are enough to spare."""
    places = []
    for at, scene in enumerate(scenes):
        side = min(_BLOCK_PIXELS, np.sqrt(scene.ground.envelope.area) / 2)
        built = scene.polygons[shapely.intersects(scene.ground, scene.polygons)]
        corners = shapely.get_coordinates(shapely.centroid(built)) // side * side
        places += [(at, x, y, x + side, y + side) for x, y in corners]
    if len(places) < _FEWEST_TO_SPLIT or len(set(places)) < 2:
        return scenes, []
    _, block = np.unique(places, axis=0, return_inverse=True)
    fold = group_folds(np.zeros(len(block)), block.ravel(), _HELD_OUT_ONE_IN, seed)
    chosen = np.unique(np.array(places)[fold == fold.max()], axis=0)
    blocks = [shapely.union_all(shapely.box(*chosen[chosen[:, 0] == at, 1:].T)) for at in range(len(scenes))]
    kept = [replace(scene, ground=scene.ground - block) for scene, block in zip(scenes, blocks, strict=True)]
    held = [replace(scene, ground=scene.ground & block) for scene, block in zip(scenes, blocks, strict=True)]
    return [scene for scene in kept if scene.ground.area], [scene for scene in held if scene.ground.area]
