"""A satellite scene's files as one source of pixels, calibrated and with its clouds hidden."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from layermill.gis.notes import note, pass_over
from layermill.gis.raster.image import Raster, stack_bands
from layermill.gis.raster.products.clouds import decoder_for, without_clouds
from layermill.gis.raster.products.members import Member
from layermill.gis.raster.products.scene import Scene
from layermill.gis.raster.sources import FileSource
from layermill.gis.raster.warped import finest
from layermill.gis.tiles import Shape, Window

log = logging.getLogger(__name__)

#: Every mission stores this beyond the scene.
_FILL = 0
#: Stored numbers lie far above this.
_MOST_REFLECTANCE = 2


class ProductSource:
    """The bands of a scene, on the grid of its finest one.

    Parameters
    ----------
    scene : Scene
        The files.
    keep_clouds : bool
        Do not apply the scene's own cloud mask.
    """

    bad_bands: frozenset[int] = frozenset()
    colormap = None

    def __init__(self, scene: Scene, *, keep_clouds: bool = False) -> None:
        files = [_calibrated(scene, file) for file in scene.files]
        raster = stack_bands(files, finest(files))
        self._handles = list(files)
        mask = None if keep_clouds else _cloud_mask(scene)
        if mask is not None:
            self._handles.append(quality := mask.open())
            raster = without_clouds(raster, stack_bands([quality]), mask.name)
        self._raster = raster
        self.scene = scene
        self.hides_clouds = mask is not None
        self.gaps = f"fill, and cloud by {mask.name}" if mask else "fill"
        self.grid = raster.grid
        self.bands = list(raster.bands)
        self.nodata: list[float | None] = [None] * len(self.bands)
        self.dtype = raster.dtype
        self.paths = tuple(dict.fromkeys(path for file in self._handles for path in file.paths))
        self.tags = files[0].tags
        _tell_of(scene, raster, mask)

    def read(
        self, positions: Sequence[int], window: Window, shape: Shape, smooth: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Read bands and their mask, as `FileSource.read` does."""
        image = self._raster.select(positions).read(window, shape, smooth=smooth)
        return image.pixels, ~image.valid

    def close(self) -> None:
        """Give up the files' handles until they are next read."""
        for file in self._handles:
            file.close()


def _calibrated(scene: Scene, file: Member) -> FileSource:
    source = file.open()
    bands = scene.mission.bands_of(scene, file, len(source.bands))
    if len(bands) != len(source.bands):
        return source
    # A copy that someone has converted states its own scale, or holds reflectance already.
    states_scale = any(band.scale != 1 for band in source.bands)
    if states_scale or (source.dtype.kind == "f" and _holds_reflectance(source)):
        pairs = zip(bands, source.bands, strict=True)
        bands = [replace(band, scale=own.scale, offset=own.offset, calibrated=True) for band, own in pairs]
    elif source.dtype.kind == "f":  # whoever made floats of it may or may not have taken the offset off
        bands = [replace(band, offset=0, calibrated=band.calibrated and not band.offset) for band in bands]
    source.bands = bands
    source.nodata = [_FILL if value is None else value for value in source.nodata]
    return source


def _holds_reflectance(source: FileSource) -> bool:
    sample = stack_bands([source]).sample
    measured = sample[sample > _FILL]
    return not measured.size or bool(np.median(measured) <= _MOST_REFLECTANCE)


def _cloud_mask(scene: Scene) -> Member | None:
    """Find the scene's own mask. Level 2A has both a classification and Level 1C's coarser mask."""
    masks = [file for file in scene.beside if decoder_for(file.name)]
    own = (file for file in masks if (role := scene.mission.role_of(file.name)) and role.scene == scene.name)
    return next(own, None) or scene.find(r"MSK_CLASSI_B00\.jp2")


def _tell_of(scene: Scene, raster: Raster, mask: Member | None) -> None:
    bands = ", ".join(
        f"{band.name} {band.wavelength_nm or 0:g} nm".removesuffix(" 0 nm") for band in raster.bands
    )
    clouds = mask.name if mask else "none"
    if note("products", scene=scene.name, mission=scene.mission.name, cloud_mask=clouds):
        log.info("%s is read as %s (%s). Cloud mask: %s.", scene.name, scene.mission.name, bands, clouds)
    unused = (file.name for file in scene.unused if file != mask)
    pass_over(f"rasters of {scene.name}", unused, "not a reflective band at its finest", warn=False)


def panchromatic_of(raster: Raster) -> Raster | None:
    """Open the panchromatic band that came with a product's colour bands, or give None if there is none."""
    source = raster.sources[0]
    if not isinstance(source, ProductSource):
        return None
    scene = source.scene
    for file in scene.beside:
        role = scene.mission.role_of(file.name)
        if role and (role.scene, role.kind) == (scene.name, "pan") and file not in scene.files:
            return stack_bands([_calibrated(scene, file)])
    return None
