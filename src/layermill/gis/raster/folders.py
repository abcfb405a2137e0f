"""Which of the files that a user names make up an image."""

import re
from collections.abc import Sequence
from pathlib import Path

from layermill.errors import InputError
from layermill.gis.files import VERB_TAG, PathLike, existing, name_of
from layermill.gis.raster.sources import FileSource

_BAND_FILE_SUFFIXES = (".tif", ".tiff", ".jp2", ".img")
_TILE_SUFFIXES = (*_BAND_FILE_SUFFIXES, ".png", ".jpg", ".jpeg")


def natural_order(path: Path) -> list[str | int]:
    """A sort key that puts B2 before B10."""
    return [int(part) if part.isdecimal() else part.lower() for part in re.split(r"(\d+)", path.name)]


def open_files(
    image: PathLike | Sequence[PathLike], *, mosaic: bool, expand_palette: bool, nodata: float | None
) -> list[FileSource]:
    """The named files, and the bands or tiles in the named folders."""
    paths = image if isinstance(image, Sequence) and not isinstance(image, str) else [image]
    named = dict.fromkeys(map(existing, paths))
    files = [file for path in named for file in _files_in(path, mosaic)]
    if not files:
        raise InputError(
            f"{name_of(image, 'The list')}: holds no image. Name the image's file or band files."
        )
    opened, given = [], []
    for file in files:
        source = FileSource(
            file, expand_palette=expand_palette, alone=mosaic or len(files) == 1, nodata=nodata
        )
        opened.append(source.close() if mosaic else source)
        # An earlier result that was saved among a folder's bands or tiles is not one of them.
        if file in named or VERB_TAG not in source.tags:
            given.append(source)
    return given or opened


def _files_in(path: Path, mosaic: bool) -> list[Path]:
    if not path.is_dir():
        return [path]
    suffixes = _TILE_SUFFIXES if mosaic else _BAND_FILE_SUFFIXES
    files = [f for f in path.iterdir() if f.suffix.lower() in suffixes and f.name[0] != "."]
    # Products keep previews and quality rasters beside the bands, which alone carry a band number.
    numbered = [file for file in files if re.search(r"(^|[_.-])B\d+A?([_.-]|$)", file.stem, re.IGNORECASE)]
    return sorted(files if mosaic else numbered or files, key=natural_order)
