"""Two dates as one image: the second laid on the first's pixels, and brought to its values."""

from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from affine import Affine

from layermill.errors import InputError
from layermill.gis.georef.grid import Grid
from layermill.gis.georef.placement import apply_affine
from layermill.gis.notes import note
from layermill.gis.ops.registration import OVERVIEW, NotAligned, register
from layermill.gis.ops.warp import PixelMapping, between_grids, warp
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Computed
from layermill.gis.raster.image import Raster
from layermill.gis.tiles import Shape, Window, overview_shape, sample_tiles
from layermill.landuse.dates.derived import derived_raster
from layermill.landuse.transfer.bands import band_positions, described
from layermill.landuse.transfer.normalisation import Normalisation, box_means, scattered_pixels

_PLACES = 6000
_PLACE_TILES = 48
_BOX_RADIUS_PX = 1
_DETAIL_PX = 512
#: Patches overlap, so some agree by chance. Those of one place match more sharply than this.
LEAST_SHARPNESS = 1.6
# Interpolating blurs, so a shift this near to whole pixels is taken for that.
_WHOLE_PIXEL = 0.25
# Dates that cannot be registered are still compared if their values agree this well where they lie.
_MISFIT_IN_PLACE = 0.3


@dataclass(frozen=True)
class Pair:
    """Two dates on the first one's grid and in its units, each valid only where both are.

    Attributes
    ----------
    before, after : Raster
        The dates.
    both : Raster
        The bands of the first, then those of the second.
    """

    before: Raster
    after: Raster
    both: Raster

    @classmethod
    def of(cls, before: Raster, after: Raster, runner: Runner, align: bool) -> "Pair":
        """Register and normalise a second date, and tell of both in the summary.

        Parameters
        ----------
        before, after : Raster
            Images of the same bands, on any grids.
        runner : Runner
            Gives the threads and reports progress.
        align : bool
            Whether to look for a shift, and to refuse images that do not match.

        Returns
        -------
        Pair

        Raises
        ------
        InputError
            If the bands differ, or the images do not show the same ground.
        """
        after = _with_bands_of(before, after)
        stated = _stacked(before, after, Affine.identity(), runner)
        if not stated.has_data():
            raise InputError(
                f"{after.name}: shares no ground with {before.name}. Check the files and their CRS."
            )
        failure = None
        try:
            shift = _registration(before, after, stated, runner) if align else Affine.identity()
        except NotAligned as error:
            shift, failure = Affine.identity(), error
        normalisation = _normalisation(_stacked(before, after, shift, runner))
        if failure and normalisation.misfit > _MISFIT_IN_PLACE:
            raise NotAligned(
                f"{before.name} and {after.name} cannot be aligned: {failure}. Check that they show one "
                "place, hide any cloud with `mask`, and georeference the second to the first. "
                "If you know that they lie in place, give `align=False`."
            )
        note("second_date", **moves_px(shift, before.shape), misfit=round(normalisation.misfit, 2))
        both = _stacked(before, after, shift, runner, normalisation)
        count = len(before.bands)
        first, second = (
            replace(both.select(range(start, start + count)), bands=before.bands) for start in (0, count)
        )
        return cls(first, second, both)


def moves_px(shift: Affine, shape: Shape) -> dict[str, float]:
    """Say how far a registration moves the middle of the second date."""
    centre = np.array([shape[::-1]]) / 2
    across, down = (centre - apply_affine(shift, centre))[0].round(2).tolist()
    return {"moved_across_px": across, "moved_down_px": down}


def _with_bands_of(before: Raster, after: Raster) -> Raster:
    positions = band_positions(after, before.bands, len(before.dropped), match=False)
    if positions is None or len(set(positions)) < len(positions):
        raise InputError(
            f"{after.name}: its {len(after.bands)} bands ({described(after.bands)}) are not those of "
            f"{before.name} ({described(before.bands)}). Pick the ones that both have with `bands`."
        )
    return after.select(positions)


def _stacked(
    before: Raster, after: Raster, shift: Affine, runner: Runner, normalisation: Normalisation | None = None
) -> Raster:
    to_after = _mapping(before.grid, after, shift)
    bands = [
        replace(band, name=f"{date}_{band.name}") for date in ("before", "after") for band in before.bands
    ]
    compute = partial(_read_both, before, after, to_after, normalisation)
    return derived_raster(compute, before.grid, bands, [before, after], runner)


def _mapping(grid: Grid, after: Raster, shift: Affine) -> Affine | PixelMapping:
    """Return what takes the first date's pixel coordinates to the second's."""
    if not (grid.georeferenced and after.grid.georeferenced) or grid.matches(after.grid):
        return shift
    stated = between_grids(grid, after.grid)
    return stated @ shift if isinstance(stated, Affine) else partial(_after_shift, stated, shift)


def _after_shift(stated: PixelMapping, shift: Affine, pixels: np.ndarray) -> np.ndarray:
    return stated(apply_affine(shift, pixels))


def _read_both(
    before: Raster,
    after: Raster,
    to_after: Affine | PixelMapping,
    normalisation: Normalisation | None,
    window: Window,
) -> tuple[np.ndarray, np.ndarray]:
    first = before.read(window)
    second, valid = _warped(after, to_after, before.shape, window)
    if normalisation:
        rows, columns = np.mgrid[window.slices].reshape(2, -1)
        bias = normalisation.bias.T.astype(np.float32) @ _trend_terms(rows, columns, before.shape).T
        second *= normalisation.gain[:, None, None]
        second += bias.reshape(second.shape)
    return np.concatenate([first.pixels, second], dtype=np.float32), first.valid & valid


def _warped(
    raster: Raster, to_source: Affine | PixelMapping, shape: Shape, window: Window
) -> tuple[np.ndarray, np.ndarray]:
    """Read a window of another grid. A pixel is valid if all that it is interpolated from are."""
    read = cache(raster.read)  # each band asks for the same part
    is_affine = isinstance(to_source, Affine)
    interpolates = is_affine and not (to_source[:2] == (1, 0) and np.all(np.mod(to_source[:6], 1) == 0))  # type: ignore[index]

    def warped(band: int | None) -> np.ndarray:
        def values(part: Window) -> np.ndarray:
            return (read(part).valid if band is None else read(part).pixels[band]).astype(np.float32)

        return warp(Computed(raster.shape, values), to_source, shape, bilinear=interpolates)[window.slices]

    return np.stack([warped(band) for band in range(len(raster.bands))]), warped(None) > 0.999


def _trend_terms(rows: np.ndarray, columns: np.ndarray, shape: Shape) -> np.ndarray:
    """Return the (n, 6) terms of a quadratic surface over an image, as which haze is taken to vary."""
    y = (rows / shape[0] - 0.5).astype(np.float32)
    x = (columns / shape[1] - 0.5).astype(np.float32)
    return np.stack([np.ones_like(x), x, y, x * x, x * y, y * y]).T


def _normalisation(both: Raster) -> Normalisation:
    rows, columns = scattered_pixels(both, _PLACES, _PLACE_TILES)
    first, second = np.hsplit(box_means(both, rows, columns, _BOX_RADIUS_PX), 2)
    return Normalisation.fit(first, second, _trend_terms(rows, columns, both.shape).astype(float))


def _registration(before: Raster, after: Raster, stated: Raster, runner: Runner) -> Affine:
    """Find where the second date really shows each pixel of the first, in the first's pixel coordinates."""
    small = overview_shape(before.shape, OVERVIEW)
    shapes = small, before.shape
    overview = stated.read(shape=small)
    coarse = register(*_greys(overview.pixels, overview.valid), runner=runner)
    if coarse.sharpness < LEAST_SHARPNESS:
        raise NotAligned("their details match no better than by chance")
    found = coarse.enlarged(shapes, shapes).transform
    if small != before.shape:
        found @= _remaining_shift(before, after, found, runner)
    corners = np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * before.shape[::-1]
    moves = apply_affine(found, corners) - corners
    whole = moves.mean(axis=0).round()
    return Affine.translation(*whole) if np.abs(moves - whole).max() < _WHOLE_PIXEL else found


def _remaining_shift(before: Raster, after: Raster, shift: Affine, runner: Runner) -> Affine:
    """Measure at full size what an overview is too coarse to show."""
    to_after = _mapping(before.grid, after, shift)
    shifts = []
    for window in sample_tiles(before.shape, _DETAIL_PX, 5):
        centre = np.array([window.shape[::-1]]) / 2
        try:
            found = register(*_greys(*_read_both(before, after, to_after, None, window)), runner=runner)
        except NotAligned:
            continue
        shifts.append(apply_affine(found.transform, centre)[0] - centre[0])
    return Affine.translation(*np.median(shifts, axis=0)) if shifts else Affine.identity()


def _greys(both: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Make a grey picture of each date. Its gaps take the nearest values, so that they make no edges."""
    from scipy.ndimage import distance_transform_edt

    if not valid.any():
        raise NotAligned("they have too little ground in common")
    nearest = tuple(distance_transform_edt(~valid, return_distances=False, return_indices=True))
    greys = []
    for bands in np.split(both, 2):
        grey = np.zeros(valid.shape, np.float32)
        for band in bands:
            low, high = np.percentile(band[valid][::7], [2, 90])  # cloud must not set the contrast
            grey += ((band - low) / ((high - low) or 1)).clip(0, 1.5)
        greys.append(grey[nearest])
    return greys[0], greys[1]
