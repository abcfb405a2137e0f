"""Estimating the scale parameter (ESP, Drăguţ et al. 2010), from one run of merging to the very end.

Each merge has a height: the highest cost paid on the way to it. The objects at a scale are what the
merges below that scale's square leave, so every scale's curve point comes from the same run.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from layermill.errors import OptionError
from layermill.gis.parallel.runner import Runner
from layermill.gis.raster.reader import Raster
from layermill.gis.tiles import TILE, Window, sample_tiles, tiles
from layermill.landuse.segmentation.multiresolution import Criterion, merge_history

_WHOLE_UP_TO_PIXELS = 2_500_000
_SAMPLE_TILES = 8
_MOST_CANDIDATES = 8
_USUAL_OBJECT_PX = (25, 200, 1000)  # least, typical and most for an estimated scale


@dataclass(frozen=True)
class ScaleCurve:
    """At each scale: the mean object size, and the local variance (the mean of the objects' deviations)."""

    scales: np.ndarray
    object_px: np.ndarray
    local_variance: np.ndarray

    @property
    def rate_of_change(self) -> np.ndarray:
        """ROC: the percentage by which local variance rose since the scale before."""
        before = np.insert(self.local_variance[:-1], 0, 0)
        return 100 * (self.local_variance - before) / np.where(before > 0, before, np.nan)

    def _peaks(self) -> np.ndarray:
        """Where ROC peaks, the clearest first. Few objects make a noisy curve, so such peaks count less."""
        rate = self.rate_of_change
        rise = rate[1:-1] - np.maximum(rate[:-2], rate[2:])
        peaks = np.flatnonzero(rise > 0)
        return peaks[np.argsort(-rise[peaks] / np.sqrt(self.object_px[1:-1][peaks]), kind="stable")] + 1

    @property
    def candidates(self) -> list[float]:
        """The scales at the clearest peaks."""
        return sorted(self.scales[self._peaks()[:_MOST_CANDIDATES]].tolist())

    @property
    def estimate(self) -> float:
        """The clearest peak that gives objects of a usual size; failing that, the scale of a typical size."""
        least, typical, most = _USUAL_OBJECT_PX
        usual = [peak for peak in self._peaks() if least <= self.object_px[peak] <= most]
        return float(self.scales[usual[0] if usual else np.abs(np.log(self.object_px / typical)).argmin()])


@dataclass(frozen=True)
class History:
    """All the merges of an image, or of a sample of a large one."""

    pixels: int
    merge_scales: np.ndarray
    deviation_changes: np.ndarray

    def scale_for(self, object_px: float) -> float:
        """The scale at which objects have this mean size."""
        if not 1 <= object_px < np.inf:
            raise OptionError(f"`object_size` is a number of pixels, 1 or more, not {object_px}.")
        if not len(self.merge_scales):
            return 1.0
        merges = min(round(self.pixels - self.pixels / object_px), len(self.merge_scales) - 1)
        return float(f"{max(np.partition(self.merge_scales, merges)[merges], 1e-3):.4g}")

    def curve(self, steps: int = 100, step: float | None = None) -> ScaleCurve:
        """Scales `step`, 2·`step`, ... By default they rise until objects are few or very large."""
        if step is None:
            step = float(f"{self.scale_for(min(max(self.pixels / 30, 1), 4000)) / max(steps, 1):.2g}")
        if steps < 3 or not 0 < step < np.inf:
            raise OptionError("`steps` must be 3 or more, and `step` above 0.")
        first_step = np.minimum(self.merge_scales / np.float32(step), steps).astype(np.intp)
        objects = self.pixels - np.cumsum(np.bincount(first_step, minlength=steps))[:steps]
        deviations = np.cumsum(np.bincount(first_step, self.deviation_changes, steps))[:steps]
        scales = (step * np.arange(1, steps + 1)).round(10)
        return ScaleCurve(scales, self.pixels / objects, np.maximum(deviations, 0) / objects)


def read_history(raster: Raster, criterion: Criterion, runner: Runner, object_px: float = 1) -> History:
    """Merge the image, or sample windows that are far larger than objects of `object_px`."""
    side = TILE * int(np.ceil(16 * np.sqrt(np.clip(np.nan_to_num(object_px), 1, 1e9)) / TILE))
    if np.prod(raster.shape) <= max(_WHOLE_UP_TO_PIXELS, 4 * side**2):
        found = [merge_history(raster, criterion, Window.whole(raster.shape), runner)]
    else:
        found = _sampled(raster, criterion, sample_tiles(raster.shape, side, _SAMPLE_TILES), runner)
        if sum(pixels for pixels, _ in found) < side**2:  # mostly nodata, so look for where the data is
            windows = tiles(raster.shape, side)
            fullest = np.argsort([-raster.read(window).valid.sum() for window in windows], kind="stable")
            found = _sampled(raster, criterion, [windows[at] for at in fullest[:_SAMPLE_TILES]], runner)
    heights, changes = np.hstack([history for _, history in found])
    return History(sum(pixels for pixels, _ in found), np.sqrt(heights), changes / len(criterion.mixing))


def _sampled(
    raster: Raster, criterion: Criterion, windows: list[Window], runner: Runner
) -> list[tuple[int, np.ndarray]]:
    def history(window: Window) -> tuple[int, np.ndarray]:
        return merge_history(raster, criterion, window, Runner(1))

    return list(runner.local.map(history, windows, "Estimating the scale"))


Numbers = float | Sequence[float]


def choose_scales(
    raster: Raster, criterion: Criterion, scale: Numbers | None, object_size: Numbers | None, runner: Runner
) -> tuple[list[float], ScaleCurve | None]:
    """The given scales, those that give the object sizes, or the estimate; and the curve, if it was made."""
    if scale is not None and object_size is not None:
        raise OptionError("Give `scale` or `object_size`, not both.")
    if scale is not None:
        return np.ravel(scale).tolist(), None
    sizes = np.ravel([] if object_size is None else object_size)
    history = read_history(raster, criterion, runner, sizes.max(initial=1))
    curve = history.curve()
    return [history.scale_for(size) for size in sizes] or [curve.estimate], curve
