"""Finding labelled examples in the layouts that people keep them in. No pixel is read here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import shapely

from layermill.buildings.polygons.footprints import LAYER, mask_patches
from layermill.buildings.training.coco import CocoImage, read_coco, shapes_of
from layermill.errors import InputError, listing
from layermill.gis.files import existing, name_of, paths_in
from layermill.gis.notes import pass_over
from layermill.gis.ops.common_ground import repaired
from layermill.gis.raster.folders import IMAGE_SUFFIXES, image_files, is_batch
from layermill.gis.raster.image import Raster
from layermill.gis.raster.reader import open_raster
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
        return _coco_examples(Path(labels), image_files(source, labels=paths_in(labels)))
    images = _images_in(source, paths_in(labels))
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
        if validation is None:
            folders = (paths[0] / name for name in ("val", "valid", "validation"))
            validation = next((folder for folder in folders if folder.is_dir()), None)
    training = find_examples(source, labels, **reading)
    return training, [] if validation is None else find_examples(validation, **reading)


def files_of(examples: Sequence[Example]) -> list[Path]:
    """List the files of examples' images and labels, each once."""
    return list(dict.fromkeys(paths_in([[example.image, example.labels] for example in examples])))


def _images_in(source: Any, labels: Sequence[Path]) -> list[Any]:
    if is_batch(source):
        return image_files(source, labels=labels)
    if isinstance(source, list | tuple):
        return paths_in(source)[:1]
    return [source]


def _examples_at(path: Path, reading: dict[str, Any]) -> list[Example]:
    """Find the labels of an image beside it, and those of a folder in masks, layers or a COCO file."""
    if not path.is_dir():
        return [_with_own_labels(path, _files_by_stem(path.parent, VECTOR_SUFFIXES), reading)]
    labels = [*(path / name for name in _MASK_FOLDERS), *filter(_is_coco, path.glob("*.json"))]
    images = image_files(path / "images" if (path / "images").is_dir() else path, labels=labels)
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
        rejected = (labels["status"].astype("string").str.casefold() == "rejected").to_numpy(
            bool, na_value=False
        )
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


def _coco_examples(path: Path, files: Sequence[Path]) -> list[Example]:
    """Pair the images of a COCO file with files by name. If there is one of each, their names may differ."""
    images = read_coco(path)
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
    paired = {example.image for example in examples}
    pass_over("images", [file.name for file in files if file not in paired], f"not in {path.name}")
    absent = [image.name for image in images if image.name not in by_name]
    pass_over(f"images of {path.name}", absent, "not among the files given")
    return examples


def _coco_annotations(image: CocoImage, path: Path, raster: Raster) -> Annotations:
    if image.shape not in (None, raster.shape):
        raise InputError(
            f"{raster.name}: is not of the size that {path} states. Give the images it was made for."
        )
    shapes = shapes_of(image.outlined, path)
    unknown = list(repaired(shapes_of(image.vague, path)))
    return Annotations(repaired(shapes), unknown=unknown, repaired=int((~shapely.is_valid(shapes)).sum()))
