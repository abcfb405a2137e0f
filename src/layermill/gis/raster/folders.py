"""Which of the files that a user names are images, or make up one image."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from layermill.errors import InputError, listing
from layermill.gis.addresses import Url
from layermill.gis.files import VERB_TAG, PathLike, existing, name_of
from layermill.gis.notes import pass_over
from layermill.gis.raster.foreign import UrlSource, pdf_source
from layermill.gis.raster.products.clouds import is_cloud_mask
from layermill.gis.raster.products.finding import is_auxiliary, is_product, scenes_in, with_scenes_joined
from layermill.gis.raster.products.scene import Scene
from layermill.gis.raster.products.sentinel2 import METADATA
from layermill.gis.raster.products.source import ProductSource
from layermill.gis.raster.sources import FileSource, Source

_COMMON_SUFFIXES = (".tif", ".tiff", ".jpg", ".jpeg", ".png", ".jp2")
IMAGE_SUFFIXES = (*_COMMON_SUFFIXES, ".j2k", ".img", ".vrt", ".bmp", ".webp", ".gif")

BAND_FILE_SUFFIXES = (".tif", ".tiff", ".jp2", ".img")
_TILE_SUFFIXES = (*BAND_FILE_SUFFIXES, ".png", ".jpg", ".jpeg")
_BAND_NUMBER = re.compile(r"(^|[_.-])B\d+A?([_.-]|$)", re.IGNORECASE)  # as in LC08_B4 or T50_B8A_20m
_METADATA = re.compile(rf"{METADATA}|L\w+_MTL\.txt")  # by which QGIS opens a product


def is_batch(source: object) -> bool:
    """Tell whether a source is a folder or a list of several images. A satellite product is one image."""
    if isinstance(source, list | tuple):
        return is_batch(source[0]) if len(source) == 1 else not _is_one_scene(source)
    return isinstance(source, str | Path) and Path(source).is_dir() and not is_product(Path(source))


def holds_band_files(folder: Path) -> bool:
    """Tell whether a folder's rasters are numbered or named as the bands of one image are."""
    stems = [file.stem for file in _visible_files(folder, BAND_FILE_SUFFIXES)]
    names = [re.split(r"[\W_]", stem.lower())[-1] for stem in stems]
    is_rgb = {"r", "g", "b"} <= set(names) or {"red", "green", "blue"} <= set(names)
    return is_rgb or sum(bool(_BAND_NUMBER.search(stem)) for stem in stems) > 1


def _is_one_scene(sources: Sequence[object]) -> bool:
    paths = [Path(source) for source in sources if isinstance(source, str | Path)]
    return len(paths) == len(sources) and len(with_scenes_joined(paths)) == 1 and len(set(paths)) > 1


def image_files(sources: PathLike | Sequence[PathLike], *, labels: Sequence[Path] = ()) -> list[Path]:
    """List the separate images of a batch.

    Parameters
    ----------
    sources : path or sequence of paths
        Files and folders. Subfolders are not searched.
    labels : sequence of Path
        Files and folders that may lie among the images, and are put to use: they are not passed over.

    Returns
    -------
    list of Path
        The named files and the images in the named folders, each once.
    """
    named = [sources] if isinstance(sources, str | os.PathLike) else sources
    if any(isinstance(source, Url) for source in named):
        raise InputError("A batch takes files on this computer. Run each web address on its own.")
    files: list[Path] = []
    for path in map(Path, named):
        files += _images_in(path, labels) if path.is_dir() else [path]
    if not files:
        raise InputError(f"{listing(named)}: holds no image. Name files such as {listing(_COMMON_SUFFIXES)}.")
    return list({file.resolve(): file for file in files}.values())


def open_files(
    image: PathLike | Sequence[PathLike],
    *,
    mosaic: bool,
    expand_palette: bool,
    nodata: float | None,
    keep_clouds: bool,
) -> list[Source]:
    """Open the files that make up one image.

    Parameters
    ----------
    image : path or sequence of paths
        Files, satellite products, and folders of band files or tiles.
    mosaic : bool
        The files are adjoining tiles, not bands.
    expand_palette, nodata
        As for `FileSource`.
    keep_clouds : bool
        Do not apply products' own cloud masks.

    Returns
    -------
    list of Source
        In the given order, and in natural order within a folder. All of a product's files are one source.
    """
    paths = image if isinstance(image, Sequence) and not isinstance(image, str) else [image]
    named = dict.fromkeys(path if isinstance(path, Url) else existing(path) for path in paths)
    parts = with_scenes_joined([part for path in named for part in _parts_of_image(path, mosaic)])
    if not parts:
        raise InputError(
            f"{name_of(image, 'The list')}: holds no image. Name the image's file or band files."
        )
    alone = mosaic or sum(not (isinstance(part, Path) and is_cloud_mask(part.name)) for part in parts) == 1
    opened: list[Source] = []
    earlier_results: list[Source] = []
    for part in parts:
        source: Source
        if isinstance(part, Scene):
            source = ProductSource(part, keep_clouds=keep_clouds)
        elif isinstance(part, Url):
            source = UrlSource(part, expand_palette=expand_palette, alone=alone, nodata=nodata)
        elif part.suffix.lower() == ".pdf":
            source = pdf_source(part)
        else:
            source = FileSource(part, expand_palette=expand_palette, alone=alone, nodata=nodata)
        if mosaic:
            source.close()  # there may be more tiles than the system has file handles
        is_earlier_result = part not in named and VERB_TAG in source.tags
        (earlier_results if is_earlier_result else opened).append(source)
    if not opened:
        return earlier_results
    pass_over("files", (source.paths[0].name for source in earlier_results), "earlier results", warn=False)
    return opened


def _parts_of_image(path: Path | Url, mosaic: bool) -> Sequence[Path | Url | Scene]:
    if isinstance(path, Url):
        return [path]
    if scenes := scenes_in(path.parent if _METADATA.fullmatch(path.name) else path):
        if len(scenes) > 1 and not mosaic:
            raise InputError(
                f"{path}: holds {len(scenes)} scenes ({listing((scene.name for scene in scenes), 3)}). "
                "Name those to use or, if they are adjoining, add `mosaic=True`."
            )
        return scenes
    if not path.is_dir():
        return [path]
    files = _visible_files(path, _TILE_SUFFIXES if mosaic else BAND_FILE_SUFFIXES)
    # Previews and quality rasters lie beside the bands, which alone carry a band number.
    numbered = [] if mosaic else [file for file in files if _BAND_NUMBER.search(file.stem)]
    masks = [file for file in files if is_cloud_mask(file.name)]
    if mosaic:
        files = [file for file in files if file not in masks] or files
    elif numbered:
        files = numbered + masks
    _tell_of_the_rest(path, files, "not a tile" if mosaic else "not a band")
    return files


def _images_in(folder: Path, labels: Sequence[Path]) -> list[Path]:
    """List a folder's images. A product is one image, and its masks are none."""
    if is_product(folder):
        return [folder]
    files = [file for file in _visible_files(folder, IMAGE_SUFFIXES) if not is_auxiliary(file.name)]
    packed = [entry for entry in sorted(folder.iterdir()) if is_product(entry)]
    files = files or _visible_files(folder, [".pdf"])  # beside images, a PDF is their documentation
    _tell_of_the_rest(folder, [*files, *packed, *labels], "not an image")
    return files + packed


def _tell_of_the_rest(folder: Path, used: Sequence[Path], reason: str) -> None:
    """Name what a folder holds beside the files that are used and their sidecars."""
    names = {file.name for file in used}
    stems = {file.name.partition(".")[0] for file in used}

    def is_sidecar(entry: Path) -> bool:
        return entry.name.partition(".")[0] in stems and entry.suffix.lower() not in IMAGE_SUFFIXES

    rest = (entry for entry in sorted(folder.iterdir()) if entry.name not in names and not is_sidecar(entry))
    visible = (entry.name for entry in rest if not entry.name.startswith("."))
    pass_over(f"files in {folder.resolve().name}", visible, reason, warn=False)


def _visible_files(folder: Path, suffixes: Sequence[str]) -> list[Path]:
    files = (file for file in folder.iterdir() if file.suffix.lower() in suffixes)
    return sorted((file for file in files if not file.name.startswith(".")), key=_natural_order)


def _natural_order(path: Path) -> list[str | int]:
    """Give a sort key that puts B2 before B10."""
    return [int(part) if part.isdecimal() else part.lower() for part in re.split(r"(\d+)", path.name)]
