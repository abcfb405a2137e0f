"""The one raster reader: any files or array in, windows of pixels with their mask, grid and bands out."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from layermill.errors import InputError, listing
from layermill.gis.files import OPTIONS_TAG, PathLike, paths_in
from layermill.gis.georef.placement import HEIGHT_TAG, SensorModel
from layermill.gis.limits import MAX_BANDS, MAX_PIXELS, check_limit
from layermill.gis.notes import note, pass_over
from layermill.gis.raster.bands import choose_bands, with_unique_names
from layermill.gis.raster.folders import open_files
from layermill.gis.raster.foreign import is_in_memory, memory_source
from layermill.gis.raster.georeferencing import georeference
from layermill.gis.raster.image import Raster, stack_bands
from layermill.gis.raster.mosaics import MosaicSource
from layermill.gis.raster.options import ReadOptions
from layermill.gis.raster.products.clouds import is_cloud_mask, without_clouds
from layermill.gis.raster.sources import FileSource, Source
from layermill.gis.raster.warped import finest
from layermill.gis.verbs import verb

log = logging.getLogger(__name__)


RasterLike = PathLike | Sequence[PathLike] | np.ndarray | Raster


@verb
def open_raster(image: RasterLike, **options: Unpack[ReadOptions]) -> Raster:
    """Open an image as every verb does, to read it by windows.

    Bands that are all nodata or listed as bad are dropped and named. A fill value such as -9999 that lies
    far below all others counts as missing, with a warning, even if the file does not declare it.

    Parameters
    ----------
    image : path, sequence of paths, ndarray or Raster
        A file, a satellite product as downloaded, several layers as a list or a folder, or an array of
        shape (rows, columns) or (bands, rows, columns). Layers are warped onto the first one's grid.
        A web address, an open rasterio dataset and an xarray array or dataset serve too.

    Returns
    -------
    Raster
        The open image. Its `read` method loads pixels, and its `grid` places them on the map.

    Raises
    ------
    InputError
        If the image cannot be read or has no valid pixel.

    Examples
    --------
    >>> import numpy as np
    >>> import layermill
    >>> pixels = np.array([[[1, 2], [0, 4]], [[5, 6], [0, 8]]])
    >>> raster = layermill.open_raster(pixels, bands="nir=2", nodata=0)
    >>> [band.name for band in raster.bands]
    ['nir']
    >>> image = raster.read()
    >>> image.pixels[0][image.valid]
    array([5, 6, 8])
    """
    raster = inspect_raster(image, **options)
    if raster is image:
        _check_has_data(raster, raster.name, options)
        return raster
    name = raster.name
    if options.get("bands") is None and not isinstance(image, Raster):
        raster = _told_of(raster, raster.without_bad_bands(), "listed as bad")
    with_data = raster.without_empty_bands()
    _check_has_data(with_data, name, options)
    raster = _told_of(raster, with_data, "all nodata")
    if options.get("height") is None and not options.get("dem"):
        _warn_of_height(raster)
    fill = raster.undeclared_fill() if options.get("nodata") is None else None
    if fill is None:
        return raster
    log.warning(
        "%s declares no nodata, so %d is taken for it. To keep it, give `nodata=nan`.", raster.name, fill
    )
    return raster.with_nodata(fill).without_empty_bands()


def _told_of(before: Raster, after: Raster, reason: str) -> Raster:
    """Name the bands that were dropped from one raster to make the other, and return the latter."""
    pass_over("bands", (band.name for band in after.dropped[len(before.dropped) :]), reason, warn=False)
    return after


def _check_has_data(raster: Raster, name: str, options: ReadOptions) -> None:
    if not raster.has_data():
        fix = "that `area` lies on the image" if options.get("area") is not None else "the file and `nodata`"
        if any(getattr(source, "hides_clouds", False) for source in raster.sources):
            fix += ". If it is all cloud by its own mask, add `keep_clouds=True`"
        raise InputError(f"{name}: every pixel is nodata. Check {fix}.")


def _warn_of_height(raster: Raster) -> None:
    """Warn if RPCs place the image at a height that the user has not chosen."""
    model = raster.grid.placement
    if not isinstance(model, SensorModel):
        return
    tags = raster.sources[0].tags
    # A result of layermill's knows the height that it was made at, but not the DEM.
    if HEIGHT_TAG not in tags or "dem" in json.loads(tags.get(OPTIONS_TAG, "{}")):
        log.warning(
            "%s is placed by %s. Give `height` or `dem` if that is wrong.", raster.name, model.description
        )


def inspect_raster(
    image: RasterLike, *, expand_palette: bool = True, **options: Unpack[ReadOptions]
) -> Raster:
    """Open an image as it is stored: empty bands are kept, and an image without data is not refused.

    Parameters
    ----------
    image : path, sequence of paths, ndarray or Raster
        As for `open_raster`.
    expand_palette : bool
        Read a palette's colours, in place of its codes.
    **options
        As for `open_raster`.

    Returns
    -------
    Raster
    """
    if unknown := options.keys() - ReadOptions.__annotations__.keys():
        raise TypeError(f"Unknown options: {listing(unknown)}.")
    raster = image if isinstance(image, Raster) else _opened(image, expand_palette, options)
    check_limit(raster.name, np.prod(raster.shape, dtype=float), MAX_PIXELS, "pixels")
    check_limit(raster.name, len(raster.bands), MAX_BANDS, "bands")
    if options.get("bands") is not None:
        chosen = choose_bands(raster.bands, options["bands"], raster.name)
        bands = with_unique_names(list(chosen.values()))
        raster = replace(raster.select(list(chosen)), bands=tuple(bands))
    if (offset := options.get("offset")) is not None:
        raster = replace(raster, bands=tuple(band.with_stored_offset(offset) for band in raster.bands))
    nodata = options.get("nodata")
    # An expanded palette has hidden that entry already, and its colours are not stored values.
    if nodata is not None and not (expand_palette and raster.sources[0].colormap):
        raster = raster.with_nodata(nodata)
    placing: Any = {name: options.get(name) for name in ("crs", "gcps", "height", "dem")}
    grid = georeference(raster.grid, raster.name, check=not isinstance(image, Raster), **placing)
    if grid is not raster.grid:
        raster = replace(raster, grid=grid)
    if options.get("area") is not None:
        from layermill.gis.ops.rasterize import area_mask

        raster = raster.restricted(area_mask(options["area"], raster.grid, crs=options.get("crs")))
    return raster


def _opened(image: Any, expand_palette: bool, options: ReadOptions) -> Raster:
    if is_in_memory(image):
        return stack_bands([memory_source(image)])
    mosaic = bool(options.get("mosaic"))
    sources = open_files(
        image,
        mosaic=mosaic,
        expand_palette=expand_palette,
        nodata=options.get("nodata"),
        keep_clouds=bool(options.get("keep_clouds")),
    )
    if mosaic:
        return stack_bands([MosaicSource(sources)])
    masks = [source for source in sources if _is_loose_mask(source)]
    layers = [source for source in sources if source not in masks]
    if not layers:
        return stack_bands(sources)
    # The files of a folder are in no order of the user's choosing.
    is_folder = paths_in(image)[0].is_dir() and len(paths_in(image)) == 1
    raster = stack_bands(layers, finest(layers) if is_folder else None)
    names = [mask.paths[0].name for mask in masks]
    if options.get("keep_clouds"):
        pass_over("files", names, "a cloud mask", warn=False)
        return raster
    for mask, name in zip(masks, names, strict=True):
        if note("cloud_masks", file=name):
            log.info("%s is applied as a cloud mask. To ignore it, add `keep_clouds=True`.", name)
        raster = without_clouds(raster, stack_bands([mask]), name)
    return raster


def _is_loose_mask(source: Source) -> bool:
    """Tell a cloud mask that came with renamed bands. UDM2 has eight bands, and the others one."""
    is_codes = source.dtype.kind in "ui" and len(source.bands) in (1, 8)
    return isinstance(source, FileSource) and is_codes and is_cloud_mask(source.paths[0].name)
