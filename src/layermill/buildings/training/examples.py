"""Finding labelled examples in the layouts that people keep them in. No pixel is read here."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import geopandas as gpd
import numpy as np
import shapely

from layermill.buildings.polygons.footprints import LAYER, mask_patches
from layermill.errors import InputError, listing, one_line
from layermill.gis.files import existing, name_of, paths_in
from layermill.gis.ops.common_ground import repaired
from layermill.gis.raster.folders import IMAGE_SUFFIXES, image_files, is_batch
from layermill.gis.raster.reader import Raster, open_raster
from layermill.gis.vector.reader import VECTOR_SUFFIXES, is_vector, read_vector, shapes_on_grid

_MASK_FOLDERS = ("masks", "mask", "labels", "label", "gt")


@dataclass(frozen=True)
class Annotations:
    """What the labels say of one image, as geometry in its pixels."""

    buildings: np.ndarray
    #: Ground that is said to hold no building.
    rejected: Sequence[shapely.Geometry] = ()
    #: Ground that must not count either way.
    unknown: Sequence[shapely.Geometry] = ()
    #: How many polygons were invalid.
    repaired: int = 0


@dataclass(frozen=True)
class Example:
    """An image and its labels, neither of which is read yet."""

    image: Any
    labels: Any
    #: Reads the labels onto the grid of the opened image.
    read_annotations: Callable[[Raster], Annotations]
    #: Whether this kind of label marks every building in the image.
    complete: bool


def find_examples(source: Any, labels: Any = None, **reading: Any) -> list[Example]:
    """Pair images with their labels.

    Parameters
    ----------
    source : path, list of paths, Raster or ndarray
        Images, or folders of them.
    labels : path, GeoDataFrame or ndarray, optional
        Footprints, a mask, a COCO file or a folder. By default labels are looked for beside the images.
    **reading
        The `layer`, `encoding` and `crs` of vector labels.

    Returns
    -------
    list of Example
    """
    if labels is None:
        if not paths_in(source) or isinstance(source, Raster):
            raise InputError("The image has no labels. Give them with `labels`.")
        return [example for path in paths_in(source) for example in _examples_at(existing(path), reading)]
    in_folder = any(path.is_dir() and not is_vector(path) for path in paths_in(labels))
    if isinstance(source, Raster | np.ndarray) and (in_folder or _is_coco(labels)):
        raise InputError(
            f"{name_of(labels)}: labels images by file name, so it cannot label a mosaic, band files or an "
            "array. Give one layer of footprints, or one mask."
        )
    if _is_coco(labels):
        return _coco_examples(Path(labels), image_files(source))
    images = _images_in(source)
    if in_folder:
        label_files = _files_by_stem(Path(labels))
        return [_with_own_labels(image, label_files, reading) for image in images]
    if is_vector(labels):
        read = partial(_vector_annotations, read_vector(labels, prefer=LAYER, **reading))
        return [Example(image, labels, read, complete=False) for image in images]
    return [Example(image, labels, partial(_mask_annotations, labels), complete=True) for image in images]


def training_and_validation(
    source: Any, labels: Any, validation: Any, **reading: Any
) -> tuple[list[Example], list[Example]]:
    """Find the examples to train on, and any to validate on. A folder may hold both, as `train` and `val`."""
    paths = paths_in(source)
    if len(paths) == 1 and labels is None and (paths[0] / "train").is_dir():
        source = paths[0] / "train"
        if validation is None and (paths[0] / "val").is_dir():
            validation = paths[0] / "val"
    training = find_examples(source, labels, **reading)
    return training, [] if validation is None else find_examples(validation, **reading)


def files_of(examples: Sequence[Example]) -> list[Path]:
    """List the files of examples' images and labels, each once."""
    return list(dict.fromkeys(paths_in([[example.image, example.labels] for example in examples])))


def _images_in(source: Any) -> list[Any]:
    if is_batch(source):
        return image_files(source)
    if isinstance(source, list | tuple):
        return paths_in(source)[:1]
    return [source]


def _examples_at(path: Path, reading: dict[str, Any]) -> list[Example]:
    """Find the labels of an image beside it, and those of a folder in masks, layers or a COCO file."""
    if not path.is_dir():
        return [_with_own_labels(path, _files_by_stem(path.parent, VECTOR_SUFFIXES), reading)]
    images = image_files(path / "images" if (path / "images").is_dir() else path)
    for name in _MASK_FOLDERS:
        if (path / name).is_dir():
            label_files = _files_by_stem(path / name)
            return [_with_own_labels(image, label_files, reading) for image in images]
    label_files = _files_by_stem(path, VECTOR_SUFFIXES)
    if not any(image.stem in label_files for image in images):
        for file in sorted(path.glob("*.json"), key=lambda file: len(file.name)):
            if _is_coco(file):
                return _coco_examples(file, images)
    return [_with_own_labels(image, label_files, reading) for image in images]


def _files_by_stem(
    folder: Path, suffixes: Sequence[str] = (*VECTOR_SUFFIXES, *IMAGE_SUFFIXES)
) -> dict[str, Path]:
    """Index a folder's files by name. Of two with one name, the earlier suffix wins."""
    files = [file for file in folder.iterdir() if file.suffix.lower() in suffixes]
    files.sort(key=lambda file: suffixes.index(file.suffix.lower()), reverse=True)
    return {file.stem: file for file in files}


def _with_own_labels(image: Any, label_files: dict[str, Path], reading: dict[str, Any]) -> Example:
    if (labels := label_files.get(Path(image).stem)) is None:
        raise InputError(
            f"{image}: has no labels. Put {Path(image).stem}.geojson or .gpkg beside it, keep folders called "
            "images and masks, add a COCO annotation.json, or give `labels`."
        )
    if not is_vector(labels):
        return Example(image, labels, partial(_mask_annotations, labels), complete=True)

    def read(raster: Raster) -> Annotations:
        return _vector_annotations(read_vector(labels, prefer=LAYER, **reading), raster)

    return Example(image, labels, read, complete=False)


def _vector_annotations(labels: gpd.GeoDataFrame, raster: Raster) -> Annotations:
    shapes = shapes_on_grid(labels, raster.grid)
    rows, columns = raster.shape
    on_image = shapely.intersects(shapes, shapely.box(0, 0, columns, rows))
    rejected = np.zeros(len(labels), bool)
    if "status" in labels:
        rejected = (labels["status"] == "rejected").to_numpy(bool, na_value=False)
    invalid = ~labels.geometry.is_valid.to_numpy()
    collapsed = invalid & shapely.is_empty(shapes)  # kept, to be counted among the skipped
    return Annotations(
        buildings=shapes[(on_image | collapsed) & ~rejected],
        rejected=list(shapes[on_image & rejected]),
        repaired=int((invalid & on_image).sum()),
    )


def _mask_annotations(source: Any, raster: Raster) -> Annotations:
    mask = open_raster(source, nodata=-1)  # masks often call their background nodata
    placed = mask.grid.georeferenced and raster.grid.georeferenced
    if not (mask.grid.matches(raster.grid) if placed else mask.shape == raster.shape):
        raise InputError(
            f"{name_of(source)}: is not on the grid of {raster.name}. Give a mask of the same pixels."
        )
    return Annotations(mask_patches(mask))


def _is_coco(labels: Any) -> bool:
    """Tell COCO from GeoJSON, which may share its suffix but names its features at the start."""
    if not any(path.suffix.lower() == ".json" for path in paths_in(labels)):
        return False
    with existing(labels).open("rb") as file:
        return b'"Feature' not in file.read(4096)


class _CocoRing(NamedTuple):
    """One ring of an annotation. A crowd stands for several buildings that were not told apart."""

    xy: np.ndarray
    is_crowd: bool


class _CocoImage(NamedTuple):
    name: str
    shape: tuple[int, int] | None
    rings: list[_CocoRing]


def _coco_examples(path: Path, files: Sequence[Path]) -> list[Example]:
    """Pair the images of a COCO file with files by name. If there is one of each, their names may differ."""
    try:
        images = _coco_images(json.loads(path.read_bytes()))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{path}: is not a COCO annotation file ({type(error).__name__}: {one_line(error)}). "
            "It needs images, and annotations with a segmentation."
        ) from error
    by_name = {file.name: file for file in files}
    if len(images) == len(files) == 1:
        by_name = {images[0].name: files[0]}
    examples = [
        Example(by_name[image.name], path, partial(_coco_annotations, image, path), complete=True)
        for image in images
        if image.name in by_name
    ]
    if not examples:
        names = listing([image.name for image in images], 3)
        raise InputError(f"{path}: names none of the images given. It names: {names}.")
    return examples


def _coco_images(coco: dict[str, Any]) -> list[_CocoImage]:
    """Gather each image's buildings. If no category is called a building, all annotations count."""
    categories = coco.get("categories", ())
    wanted = {category["id"] for category in categories if "building" in str(category["name"]).lower()}
    rings: dict[Any, list[_CocoRing]] = defaultdict(list)
    for annotation in coco["annotations"]:
        if not wanted or annotation["category_id"] in wanted:
            rings[annotation["image_id"]] += _coco_rings(annotation)
    images = {}
    for entry in coco["images"]:
        shape = (entry["height"], entry["width"]) if "height" in entry else None
        images[entry["id"]] = _CocoImage(Path(entry["file_name"]).name, shape, rings[entry["id"]])
    return list(images.values())


def _coco_rings(annotation: dict[str, Any]) -> list[_CocoRing]:
    """Read an annotation's rings. Of a run-length mask, only the bounding box is taken, as a crowd."""
    segmentation = annotation["segmentation"]
    if isinstance(segmentation, dict):
        x, y, width, height = map(float, annotation["bbox"])
        return [_CocoRing(shapely.get_coordinates(shapely.box(x, y, x + width, y + height)), is_crowd=True)]
    if segmentation and not isinstance(segmentation[0], list):
        segmentation = [segmentation]
    rings = [np.array(ring, np.float32).reshape(-1, 2) for ring in segmentation]
    if not all((np.abs(xy) < 1e9).all() for xy in rings):
        raise ValueError("a coordinate is not a pixel position")
    return [_CocoRing(xy, bool(annotation.get("iscrowd"))) for xy in rings]


def _coco_annotations(image: _CocoImage, path: Path, raster: Raster) -> Annotations:
    if image.shape not in (None, raster.shape):
        raise InputError(
            f"{raster.name}: is not of the size that {path} states. Give the images it was made for."
        )
    shapes = np.array(
        [shapely.Polygon(ring.xy if len(ring.xy) > 2 else None) for ring in image.rings], object
    )
    is_crowd = np.array([ring.is_crowd for ring in image.rings], bool)
    invalid = ~shapely.is_valid(shapes)
    shapes = repaired(shapes)
    return Annotations(shapes[~is_crowd], unknown=list(shapes[is_crowd]), repaired=int(invalid.sum()))
