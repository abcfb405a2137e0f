"""Opening whatever another verb reads or writes, as layers of a workspace."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import shapely

from layermill.errors import InputError, listing
from layermill.gis.raster.folders import is_batch
from layermill.gis.vector.reader import is_vector
from layermill.workbench.folder import folder_for
from layermill.workbench.layers.painter import Layer
from layermill.workbench.layers.raster_files import RasterFile
from layermill.workbench.layers.rasters import Picture
from layermill.workbench.words import say
from layermill.workbench.worker import Worker, reported
from layermill.workbench.workspace import Workspace

_PHOTO_SUFFIXES = (".jpg", ".jpeg", ".heic", ".heif", ".avif", ".png", ".webp")
_DEPTH_SUFFIXES = (".000", ".h5")


def holds_cells(path: Path) -> bool:
    """Tell whether a path is an S-57 cell or an S-102 file, or a folder or zip of cells."""
    if not (path.is_dir() or path.suffix.lower() == ".zip"):
        return path.suffix.lower() in _DEPTH_SUFFIXES
    from layermill.chart.reading.exchange_sets import Cell, find_cells

    with suppress(InputError):
        return any(isinstance(cell, Cell) for cell in find_cells(path))
    return False


def holds_photos(path: Path) -> bool:
    """Tell whether a folder has photos in it or below it, and no map rasters of its own."""
    if not (path.is_dir() and is_batch(path)) or any(path.glob("*.[tT][iI][fF]")):
        return False
    return any(file.suffix.lower() in _PHOTO_SUFFIXES for file in path.rglob("*"))


def open_files(
    workspace: Workspace, files: Sequence[Path], worker: Worker, *, as_photos: bool = False
) -> None:
    """Read files into a workspace: images first, then maps, then features. A bad one becomes a message.

    Parameters
    ----------
    workspace : Workspace
        It gets the layers.
    files : sequence of Path
        Files and folders.
    worker : Worker
        It shows the progress, and may be cancelled.
    as_photos : bool
        Pictures are field photos, and not images of the ground.
    """
    is_mosaic = workspace.options.reading.get("mosaic")
    cells = list(filter(holds_cells, files))
    features = [path for path in files if path in cells or is_vector(path)]
    others = [path for path in files if path not in features]
    photos = [path for path in others if as_photos or (holds_photos(path) and not is_mosaic)]
    workspace.photo_sources += photos
    names = _distinct_names(files)

    _open_rasters(workspace, [path for path in others if path not in photos], names)
    for number, path in enumerate(features):
        if not worker.progress(say("Opening {file}", file=path.name), 0):
            left_out = listing(names[path] for path in features[number:])
            workspace.tell(say("Cancelled, so these were not opened: {files}.", files=left_out))
            break
        with reported(f"Opening {path}", workspace.tell):
            _open_features(workspace, path, names[path], is_cell=path in cells)
    if workspace.image is None and (present := [file for file in files if file.exists()]):
        workspace.folder = folder_for(present[:1], present[0].resolve().stem, workspace.options.work)


def _distinct_names(files: Sequence[Path]) -> dict[Path, str]:
    """Call each file by its name or, where names clash, by as much of its path as tells them apart."""
    names = {file: file.absolute().name for file in files}
    uses = Counter(names.values())
    for file, name in list(names.items()):
        if uses[name] > 1:
            with suppress(ValueError):  # they are on two drives
                shared = os.path.commonpath([f.absolute() for f in files if f.absolute().name == name])
                names[file] = file.absolute().relative_to(shared).as_posix()
    return names


def _open_rasters(workspace: Workspace, paths: list[Path], names: dict[Path, str]) -> None:
    opened = []
    reading = workspace.options.reading.copy()
    for group in [paths] if paths and reading.get("mosaic") else [[path] for path in paths]:
        with reported(f"Opening {group[0]}", workspace.tell):
            opened.append(RasterFile.open(group, reading))
            if opened[-1].is_picture:  # control points are those of one image
                reading.pop("gcps", None)
    for file in sorted(opened, key=lambda file: not file.is_picture):
        with reported(f"Opening {file.paths[0]}", workspace.tell):
            _add_raster(workspace, file, listing((names[path] for path in file.paths), most=2))


def _add_raster(workspace: Workspace, file: RasterFile, name: str) -> None:
    raster = file.raster
    layers = file.layers(workspace.frame or raster.grid, name)
    if file.is_picture and not workspace.images:
        main = [source.paths[0] for source in raster.sources]
        workspace.folder = folder_for(main, file.paths[0].stem, workspace.options.work)
    if file.is_picture and len(raster.bands) <= 2 and raster.dtype.kind in "if":
        workspace.depth_sources += file.paths
    (workspace.images if file.is_picture else workspace.class_rasters).append(file)
    workspace.frame = workspace.frame or raster.grid
    workspace.home_on(layers)
    _add(workspace, layers, name)
    if isinstance(layers[0].painter, Picture):  # while the browser is still starting
        layers[0].painter.sampler.preview()


def _open_features(workspace: Workspace, path: Path, name: str, *, is_cell: bool) -> None:
    from layermill.workbench.layers.cells import cell_layers
    from layermill.workbench.layers.vector_files import read_layers

    options = workspace.options
    if is_cell:
        found = cell_layers(path, options.depth_reading)
    else:
        found = read_layers(path, options.reading.get("crs"), options.encoding)
    shown = [each for each in found if len(each.features)]
    if is_cell or any(each.may_hold_depths for each in shown):
        workspace.depth_sources.append(path)
    if photos := [file for each in found for file in each.photo_files() if options.reaches(file)]:
        workspace.photo_sources += photos
    if unplaced := [photo for each in found for photo in each.unplaced]:
        message = "{file}: {count} have no position, and are not on the map: {names}."
        workspace.tell(say(message, file=name, count=len(unplaced), names=listing(unplaced, 6)), good=True)
    elif [len(each.features) for each in found if each.name == "findings"] == [0]:
        workspace.tell(say("{file}: there are no findings.", file=name), good=True)
    elif not shown:
        workspace.tell(say("{file}: holds no features, so there is nothing to show.", file=name))
    _add(workspace, workspace.as_layers(shown, name), name)
    workspace.vectors += shown


def _add(workspace: Workspace, layers: list[Layer], name: str) -> None:
    if workspace.images and workspace.frame and layers:
        image = shapely.box(0, 0, *workspace.frame.shape[::-1])
        if not any(image.intersects(shapely.box(*layer.painter.bounds)) for layer in layers):
            workspace.tell(say("{file}: lies off the image. Its zoom button leads there.", file=name))
    workspace.file_layers += layers
    workspace.changed()
