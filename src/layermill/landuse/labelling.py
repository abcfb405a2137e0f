"""Labelling by clicks: an image is segmented and measured once, so that each new label costs only a refit."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Unpack

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from shapely.affinity import translate

from layermill.errors import InputError
from layermill.gis.files import PathLike, Provenance, check_output
from layermill.gis.ops.polygonize import polygonize
from layermill.gis.parallel.runner import Progress, Runner
from layermill.gis.planes import nearest_indices, overview
from layermill.gis.raster.reader import RasterLike
from layermill.gis.tiles import Window, overview_shape
from layermill.gis.vector import styles
from layermill.gis.vector.geopackage import Layer, write_layers
from layermill.gis.vector.reader import find_field, read_vector, shapes_on_grid
from layermill.landuse.accuracy.validation import Validation, validate
from layermill.landuse.classify.imagery import Imagery
from layermill.landuse.classify.objectwise import ObjectTraining
from layermill.landuse.classify.samples import Samples, draw_samples
from layermill.landuse.features.objects import FeatureTables
from layermill.landuse.features.texture import GreyScale
from layermill.landuse.figures import colours_for
from layermill.landuse.inputs import ImageOptions, open_image
from layermill.landuse.model import Model
from layermill.landuse.results import LandUse
from layermill.landuse.segmentation.criterion import Criterion
from layermill.landuse.segmentation.esp import MergeHistory, Numbers, merge_history
from layermill.landuse.segmentation.multiresolution import segment_levels
from layermill.learn.labels import read_labels

METHOD = "forest"

_LEVELS = 8
_FINEST_PX = 32
_MOST_OBJECTS = 100_000
_FEWEST_OBJECTS = 12
# A level moves onto a peak of the ESP curve that lies within this share of its scale.
_SNAP = 0.12
_SURVEY_SIDE = 500


_HAIR_PX = 0.01


class Mark(NamedTuple):
    """A shape in pixel coordinates and its class. With no class, it erases the marks under it."""

    shape: shapely.Geometry
    name: str | None


def uncovered(marks: Sequence[Mark]) -> list[Mark]:
    """What is left of each mark once the later ones, erasures too, are cut out of it."""
    shapes = np.array([mark.shape for mark in marks], object)
    earlier, later = shapely.STRtree(shapes).query(shapes, "intersects")
    for at, cover in zip(earlier[earlier < later], later[earlier < later], strict=True):
        shapes[at] -= marks[cover].shape
    return [
        Mark(shape, mark.name) for shape, mark in zip(shapes, marks, strict=True) if mark.name and shape.area
    ]


def changes(before: Sequence[Mark], after: Sequence[Mark]) -> list[Mark]:
    """The marks that turn one set of labels into another: erasures, then what is new."""
    old = set(before)
    new = set(after)
    # A trip through map coordinates shifts edges by a hair, which must leave no sliver behind.
    gone = [Mark(mark.shape.buffer(_HAIR_PX, join_style="mitre"), None) for mark in before if mark not in new]
    return [*gone, *(mark for mark in after if mark not in old)]


class Doubt(NamedTuple):
    """An object worth labelling: its outline in pixels, the map's guess and the confidence in that."""

    shape: shapely.Geometry
    guess: str
    confidence: float


class Labelling:
    """Nested objects to click on, and the map that `run` gives with `METHOD` and these `scales`.

    Parameters
    ----------
    image : path, list of paths or ndarray
        The image.
    scale : float or sequence of float, optional
        The scale of each level. By default objects double in size from level to level. Levels count from 0.
    jobs, progress, **reading
        As for `segment`.
    """

    def __init__(
        self,
        image: RasterLike,
        *,
        scale: Numbers | None = None,
        jobs: int | None = None,
        progress: Progress | None = None,
        **reading: Unpack[ImageOptions],
    ) -> None:
        self.raster = open_image(image, **reading)
        self._reading = reading
        self._runner = Runner(jobs, None, progress)
        self._criterion = Criterion.of(self.raster)
        history = merge_history(self.raster, self._criterion, self._runner)
        self.curve = history.curve()
        scales = self._doubling_scales(history) if scale is None else np.ravel(scale).tolist()
        self.hierarchy = segment_levels(self.raster, self._criterion, scales, self._runner)

    def _doubling_scales(self, history: MergeHistory) -> list[float]:
        pixels = int(np.prod(self.raster.shape))
        peaks = self.curve.candidates
        sizes = max(_FINEST_PX, pixels / _MOST_OBJECTS) * 2.0 ** np.arange(_LEVELS)
        scales = [history.scale_for(size) for size in np.minimum(sizes, max(pixels / _FEWEST_OBJECTS, 1))]
        return [
            next((peak for peak in peaks if abs(peak / scale - 1) < _SNAP), float(f"{scale:.3g}"))
            for scale in scales
        ]

    @property
    def scales(self) -> tuple[float, ...]:
        """The segmentation scale of each level."""
        return self.hierarchy.scales

    @property
    def estimated_level(self) -> int:
        """The level nearest to the scale that the ESP curve suggests."""
        return int(np.abs(np.subtract(self.scales, self.curve.estimate)).argmin())

    def outline(self, level: int, column: float, row: float) -> shapely.Polygon | None:
        """The object at a position, along its pixels' edges. None off the image and on nodata."""
        ids = self.hierarchy.ids(level)
        shape = self.raster.shape
        reach = 64
        if not (0 <= row < shape[0] and 0 <= column < shape[1]):
            return None
        pixel = Window(int(row), int(column), int(row) + 1, int(column) + 1)
        if not (wanted := ids[pixel.slices].item()):
            return None
        while True:
            window = pixel.grown(reach, shape)
            inside = ids[window.slices] == wanted
            if inside.sum() == inside[pixel.grown(reach - 1, shape).within(window)].sum():
                traced = polygonize(inside.astype(np.int32), smooth=False)[0]
                return translate(traced, window.left, window.top)
            reach *= 4

    def labels(self, marks: Sequence[Mark]) -> gpd.GeoDataFrame:
        """The marks on the map, with `class`. Where they overlap, the later one counts."""
        kept = uncovered(marks)
        grid = self.raster.grid
        shapes = grid.shapes_to_world(np.array([mark.shape for mark in kept], object))
        names = pd.array([mark.name for mark in kept], "string")
        return gpd.GeoDataFrame({"class": names}, geometry=shapes, crs=grid.crs)

    def save_labels(
        self,
        path: PathLike,
        labels: gpd.GeoDataFrame,
        *,
        colours: dict[str, str] | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write the GeoPackage that `labels=` reads, in the classes' `colours` or in customary ones."""
        check_output(path, (".gpkg",), overwrite=overwrite)
        colours = colours or colours_for(sorted({*labels["class"]}))
        fills = {name: styles.fill(colour) for name, colour in colours.items()}
        layer = Layer(labels, styles.categorised("class", {**fills}), "Unknown")
        write_layers(path, {"landuse": layer}, Provenance.of("view", self.raster), overwrite=overwrite)

    def read_marks(self, path: PathLike) -> list[Mark]:
        """The marks in a file of `save_labels`. A point or line drawn into it is made a pixel wide."""
        labels = read_vector(path, prefer="landuse")
        names = labels[find_field(labels, "class", path)].astype("string").str.strip().fillna("")
        shapes = shapes_on_grid(labels, self.raster.grid)
        return [
            Mark(shape if shape.area else shape.buffer(0.5, cap_style="square"), name)
            for shape, name in zip(shapes, names, strict=True)
            if name and not shape.is_empty
        ]

    @cached_property
    def _measures(self) -> tuple[FeatureTables, Imagery]:
        grey = GreyScale.of(self.raster)
        return FeatureTables.of(self.raster, self.hierarchy, grey, self._runner), Imagery.of(self.raster)

    def measured(self) -> "Labelling":
        """This labelling with its objects' features worked out now, and not at the first `classify`."""
        _ = self._measures
        return self

    def _samples(self, labels: gpd.GeoDataFrame) -> Samples:
        if labels["class"].nunique() < 2:
            raise InputError("Label objects of at least two classes.")
        return draw_samples(read_labels(labels, self.raster.grid), self.raster, self._runner, 0)

    def _training(self, samples: Samples) -> ObjectTraining:
        return ObjectTraining(self._measures[0], samples, METHOD)

    def classify(self, labels: gpd.GeoDataFrame) -> LandUse:
        """The map, without validation."""
        samples = self._samples(labels)
        learner, _ = self._training(replace(samples, validates=False)).run(self._runner)
        made = Provenance.of("landuse run", self.raster, method=METHOD, scale=self.scales, **self._reading)
        model = Model(
            method=METHOD,
            classes=samples.classes,
            imagery=self._measures[1],
            criterion=self._criterion,
            scales=self.scales,
            learner=learner,
            validation=None,
            labels=samples.counts,
            curve=self.curve,
            provenance=made,
        )
        return LandUse.classify(model, self.raster, self.hierarchy, made, self._runner)

    def validate(self, labels: gpd.GeoDataFrame) -> Validation | None:
        """Estimate the map's accuracy from held-out labels. None while they cannot support a figure."""
        validation = self.validation(labels)
        return None if validation.reason else validation

    def validation(self, labels: gpd.GeoDataFrame) -> Validation:
        """As `validate`, but without a figure it still says which classes need labels."""
        samples = self._samples(labels)
        _, trials = self._training(samples).run(self._runner)
        return validate(samples, trials, self.raster.grid)

    def least_certain(
        self, mapped: LandUse, marks: Sequence[Mark], level: int, count: int = 5
    ) -> list[Doubt]:
        """The unmarked objects of a level, scraps aside, where the map's mean confidence is lowest."""
        lattice = overview_shape(self.raster.shape, _SURVEY_SIDE)
        ids = overview(self.hierarchy.ids(level), lattice).ravel()
        mapped_ids = overview(mapped.objects, lattice).ravel()
        present, first_pixels, object_index, sizes = np.unique(
            ids, return_index=True, return_inverse=True, return_counts=True
        )
        confidence = np.bincount(object_index, mapped.object_confidence[mapped_ids]) / sizes

        rows, columns = map(nearest_indices, self.raster.shape, lattice)
        lattice_rows, lattice_columns = np.divmod(first_pixels, lattice[1])
        xy = np.column_stack([columns[lattice_columns], rows[lattice_rows]]) + 0.5
        labelled = shapely.STRtree([mark.shape for mark in uncovered(marks)])
        already_labelled, _ = labelled.query(shapely.points(xy), "within")
        offered = (present > 0) & (sizes >= np.median(sizes))
        offered[already_labelled] = False

        doubts = []
        least_confident = np.argsort(confidence[offered], kind="stable")[:count]
        for index in np.flatnonzero(offered)[least_confident]:
            commonest_rank = np.bincount(mapped.ranks[mapped_ids[object_index == index]]).argmax()
            guess = mapped.model.classes[commonest_rank - 1].name
            doubts.append(Doubt(self.outline(level, *xy[index]), guess, float(confidence[index])))
        return doubts
