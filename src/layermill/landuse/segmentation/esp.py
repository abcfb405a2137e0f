"""Estimating the scale parameter (ESP, Drăguţ et al. 2010), from one run of merging to the very end.

Each merge has a height: the highest cost paid on the way to it. The objects at a scale are what the
merges below that scale's square leave, so every scale's curve point comes from the same run.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from layermill.errors import OptionError
from layermill.gis.parallel.runner import Runner
from layermill.gis.raster.image import Raster
from layermill.gis.tiles import TILE, Window, sample_tiles, tiles
from layermill.landuse.segmentation.criterion import Criterion
from layermill.landuse.segmentation.multiresolution import merge_to_the_end

#: One scale or object size, or one for each of several levels.
Numbers = float | Sequence[float]

# A larger image is sampled, in windows that are at least so many objects wide.
_MAX_WHOLE_PIXELS = 2_500_000
_SAMPLE_WINDOWS = 8
_OBJECTS_ACROSS_WINDOW = 16

_MAX_CANDIDATES = 8
# The sizes of object that an estimate may give. Smaller ones have no texture, and larger ones mix fields.
_MIN_OBJECT_PX = 25
_TYPICAL_OBJECT_PX = 200
_MAX_OBJECT_PX = 1000
# By default the curve ends where so few objects are left, or where they are so large.
_LAST_OBJECT_COUNT = 30
_LAST_OBJECT_PX = 4000


def significant(value: float, digits: int) -> float:
    """Round to some significant digits, so that a scale can be typed as it is printed."""
    return float(f"{value:.{digits}g}")


@dataclass(frozen=True)
class ScaleCurve:
    """The ESP curve.

    Attributes
    ----------
    scales : ndarray
        Evenly spaced scale parameters.
    object_px : ndarray
        The mean size of the objects at each scale, in pixels.
    local_variance : ndarray
        The mean of the objects' standard deviations at each scale.
    """

    scales: np.ndarray
    object_px: np.ndarray
    local_variance: np.ndarray

    @property
    def rate_of_change(self) -> np.ndarray:
        """The percentage by which local variance rose since the scale before (ROC)."""
        before = np.insert(self.local_variance[:-1], 0, 0)
        return 100 * (self.local_variance - before) / np.where(before > 0, before, np.nan)

    @property
    def candidates(self) -> list[float]:
        """The scales at the clearest peaks of the rate of change, in rising order."""
        clearest = self._peaks()[:_MAX_CANDIDATES]
        return sorted(self.scales[clearest].tolist())

    @property
    def estimate(self) -> float:
        """The clearest peak that gives objects of a usual size; failing that, the scale of a typical size."""
        for peak in self._peaks():
            if _MIN_OBJECT_PX <= self.object_px[peak] <= _MAX_OBJECT_PX:
                return float(self.scales[peak])
        misfit = np.abs(np.log(self.object_px / _TYPICAL_OBJECT_PX))
        return float(self.scales[misfit.argmin()])

    def _peaks(self) -> np.ndarray:
        """Return the indices at which the rate of change peaks, the clearest first."""
        rate = self.rate_of_change
        rise = rate[1:-1] - np.maximum(rate[:-2], rate[2:])
        peaks = np.flatnonzero(rise > 0) + 1
        # Large objects are few and make a noisy curve, so their peaks count for less.
        clarity = rise[peaks - 1] / np.sqrt(self.object_px[peaks])
        return peaks[np.argsort(-clarity, kind="stable")]


@dataclass(frozen=True)
class MergeHistory:
    """All the merges of an image, or of a sample of a large one.

    Attributes
    ----------
    pixels : int
        The number of pixels that merging started from.
    merge_scales : ndarray
        The least scale at which each merge takes place.
    deviation_changes : ndarray
        How each merge changed the sum of the objects' standard deviations, as a mean over the bands.
    """

    pixels: int
    merge_scales: np.ndarray
    deviation_changes: np.ndarray

    def scale_for(self, object_px: float) -> float:
        """Return the scale at which objects have this mean size in pixels."""
        if not 1 <= object_px < np.inf:
            raise OptionError(f"`object_size` is a number of pixels, 1 or more, not {object_px}.")
        if not len(self.merge_scales):
            return 1.0
        objects = self.pixels / object_px
        merges = min(round(self.pixels - objects), len(self.merge_scales) - 1)
        scale = np.partition(self.merge_scales, merges)[merges]
        return significant(max(scale, 1e-3), 4)  # flat areas merge at 0, which is not a scale

    def curve(self, steps: int = 100, step: float | None = None) -> ScaleCurve:
        """Cut the history at evenly spaced scales.

        Parameters
        ----------
        steps : int
            The number of scales.
        step : float, optional
            The first scale, and the distance between them. By default they rise until objects are few or
            very large.

        Returns
        -------
        ScaleCurve
        """
        if steps < 3:
            raise OptionError(f"`steps` must be 3 or more, not {steps}.")
        if step is None:
            last_object_px = min(max(self.pixels / _LAST_OBJECT_COUNT, 1), _LAST_OBJECT_PX)
            step = significant(self.scale_for(last_object_px) / steps, 2)
        if not 0 < step < np.inf:
            raise OptionError(f"`step` must be above 0, not {step}.")
        step_of_merge = np.minimum(self.merge_scales / np.float32(step), steps).astype(np.intp)
        merges = np.bincount(step_of_merge, minlength=steps)[:steps]
        changes = np.bincount(step_of_merge, self.deviation_changes, minlength=steps)[:steps]
        objects = self.pixels - np.cumsum(merges)
        local_variance = np.maximum(np.cumsum(changes), 0) / objects
        scales = (step * np.arange(1, steps + 1)).round(10)
        return ScaleCurve(scales, self.pixels / objects, local_variance)


def merge_history(raster: Raster, criterion: Criterion, runner: Runner, object_px: float = 1) -> MergeHistory:
    """Merge an image to the very end, or sample windows of a large one.

    Parameters
    ----------
    raster : Raster
        The image.
    criterion : Criterion
        What makes regions alike.
    runner : Runner
        Where the tiles are merged.
    object_px : float
        The largest mean object size, in pixels, that will be asked about. It sets the size of the windows.

    Returns
    -------
    MergeHistory
    """
    object_width_px = np.sqrt(np.clip(np.nan_to_num(object_px), 1, 1e9))
    side = TILE * int(np.ceil(_OBJECTS_ACROSS_WINDOW * object_width_px / TILE))
    if np.prod(raster.shape) <= max(_MAX_WHOLE_PIXELS, (2 * side) ** 2):
        pixels, merges = merge_to_the_end(raster, criterion, Window.whole(raster.shape), runner)
    else:
        windows = sample_tiles(raster.shape, side, _SAMPLE_WINDOWS)
        pixels, merges = _merge_windows(raster, criterion, windows, runner)
        if pixels < side**2:  # the sample is mostly nodata
            pixels, merges = _merge_windows(raster, criterion, _fullest_windows(raster, side), runner)
    heights, deviation_changes = merges
    return MergeHistory(pixels, np.sqrt(heights), deviation_changes / len(criterion.mixing))


def choose_scales(
    raster: Raster, criterion: Criterion, scale: Numbers | None, object_size: Numbers | None, runner: Runner
) -> tuple[list[float], ScaleCurve | None]:
    """Turn what the user asked for into scale parameters.

    Parameters
    ----------
    raster, criterion, runner
        As for `merge_history`.
    scale : float or sequence of float, optional
        Scales, which are used as they are.
    object_size : float or sequence of float, optional
        Mean object sizes in pixels. With neither these nor scales, one scale is estimated.

    Returns
    -------
    scales : list of float
    curve : ScaleCurve or None
        The ESP curve, unless the scales were given.
    """
    if scale is not None and object_size is not None:
        raise OptionError("Give `scale` or `object_size`, not both.")
    if scale is not None:
        return np.ravel(scale).tolist(), None
    sizes = np.ravel([] if object_size is None else object_size)
    history = merge_history(raster, criterion, runner, sizes.max(initial=1))
    curve = history.curve()
    if not len(sizes):
        return [curve.estimate], curve
    return [history.scale_for(size) for size in sizes], curve


def _merge_windows(
    raster: Raster, criterion: Criterion, windows: list[Window], runner: Runner
) -> tuple[int, np.ndarray]:
    """Do as `merge_to_the_end` for several windows, one on each thread, and pool the results."""
    merge_window = partial(merge_to_the_end, raster, criterion, runner=Runner(1))
    pixels, merges = zip(*runner.local.map(merge_window, windows, "Estimating the scale"), strict=True)
    return sum(pixels), np.hstack(merges)


def _fullest_windows(raster: Raster, side: int) -> list[Window]:
    windows = sorted(tiles(raster.shape, side), key=lambda window: -raster.read(window).valid.sum())
    return windows[:_SAMPLE_WINDOWS]
