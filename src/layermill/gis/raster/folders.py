"""Which of the files that a user names are images, or make up one image."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from layermill.errors import InputError, listing
from layermill.gis.files import VERB_TAG, PathLike, existing, name_of
from layermill.gis.raster.sources import FileSource

_COMMON_SUFFIXES = (".tif", ".tiff", ".jpg", ".jpeg", ".png", ".jp2")
IMAGE_SUFFIXES = (*_COMMON_SUFFIXES, ".j2k", ".img", ".vrt", ".bmp", ".webp")

_BAND_FILE_SUFFIXES = (".tif", ".tiff", ".jp2", ".img")
_TILE_SUFFIXES = (*_BAND_FILE_SUFFIXES, ".png", ".jpg", ".jpeg")
_BAND_NUMBER = re.compile(r"(^|[_.-])B\d+A?([_.-]|$)", re.IGNORECASE)  # as in LC08_B4 or T50_B8A_20m


def is_batch(source: object) -> bool:
    """Tell whether a source is a folder or a list of several images."""
    if isinstance(source, list | tuple):
        return len(source) != 1 or is_batch(source[0])
    return isinstance(source, str | Path) and Path(source).is_dir()


def image_files(sources: PathLike | Sequence[PathLike]) -> list[Path]:
    """List the separate images of a batch.

    Parameters
    ----------
    sources : path or sequence of paths
        Files and folders. Subfolders are not searched.

    Returns
    -------
    list of Path
        The named files and the images in the named folders, each once.
    """
    named = [sources] if isinstance(sources, str | os.PathLike) else sources
    files: list[Path] = []
    for path in map(Path, named):
        files += _visible_files(path, IMAGE_SUFFIXES) if path.is_dir() else [path]
    if not files:
        raise InputError(f"{listing(named)}: holds no image. Name files such as {listing(_COMMON_SUFFIXES)}.")
    return list({file.resolve(): file for file in files}.values())


def open_files(
    image: PathLike | Sequence[PathLike], *, mosaic: bool, expand_palette: bool, nodata: float | None
) -> list[FileSource]:
    """Open the files that make up one image.

    Parameters
    ----------
    image : path or sequence of paths
        Files, and folders of band files or tiles.
    mosaic : bool
        The files are adjoining tiles, not bands.
    expand_palette, nodata
        As for `FileSource`.

    Returns
    -------
    list of FileSource
        In the given order, and in natural order within a folder.
    """
    paths = image if isinstance(image, Sequence) and not isinstance(image, str) else [image]
    named = dict.fromkeys(map(existing, paths))
    files = [file for path in named for file in _parts_of_image(path, mosaic)]
    if not files:
        raise InputError(
            f"{name_of(image, 'The list')}: holds no image. Name the image's file or band files."
        )
    alone = mosaic or len(files) == 1
    opened: list[FileSource] = []
    inputs: list[FileSource] = []
    for file in files:
        source = FileSource(file, expand_palette=expand_palette, alone=alone, nodata=nodata)
        if mosaic:
            source.close()  # there may be more tiles than the system has file handles
        opened.append(source)
        # An earlier result that was saved among a folder's bands or tiles is not one of them.
        if file in named or VERB_TAG not in source.tags:
            inputs.append(source)
    return inputs or opened


def _parts_of_image(path: Path, mosaic: bool) -> list[Path]:
    if not path.is_dir():
        return [path]
    if mosaic:
        return _visible_files(path, _TILE_SUFFIXES)
    files = _visible_files(path, _BAND_FILE_SUFFIXES)
    # Products keep previews and quality rasters beside the bands, which alone carry a band number.
    return [file for file in files if _BAND_NUMBER.search(file.stem)] or files


def _visible_files(folder: Path, suffixes: Sequence[str]) -> list[Path]:
    files = (file for file in folder.iterdir() if file.suffix.lower() in suffixes)
    return sorted((file for file in files if not file.name.startswith(".")), key=_natural_order)


def _natural_order(path: Path) -> list[str | int]:
    """Give a sort key that puts B2 before B10."""
    return [int(part) if part.isdecimal() else part.lower() for part in re.split(r"(\d+)", path.name)]
