"""Image registration: an affine fit to patches that match by phase correlation, with its residual."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from affine import Affine
from scipy import fft, ndimage

from layermill.errors import InputError
from layermill.gis.georef.placement import apply_affine, fit_affine
from layermill.gis.ops.warp import warp
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import load
from layermill.gis.tiles import Shape, Window, overview_shape

#: The longer side of the pictures that `register` is meant for, in pixels.
OVERVIEW = 1600

_SEARCH_SIDE_PX = 256
_SEARCH_ROTATIONS_DEG = (0, -3, 3, -6, 6)
_SEARCH_SCALES = (1, 0.95, 1.05, 0.9, 1.11, 0.85, 1.17)
_PATCH_PX = 96
_SMALLEST_PATCH_PX = 16
_MOST_PATCHES_ACROSS = 20
_MIN_CONTRAST = 0.3  # of all patches' together; flatter ones are blank paper
_MIN_INLIERS = 6
_MIN_INLIER_SHARE = 0.3
_TOLERANCE_PX = 2.5
_MAX_DISTORTION = 0.15  # patches that differ more in scale or rotation do not correlate
_RANSAC_TRIALS = 300


class NotAligned(InputError):
    """The pictures do not show the same place clearly enough."""


@dataclass(frozen=True)
class Registration:
    """How one picture lies on another.

    Attributes
    ----------
    transform : Affine
        Takes the fixed picture's pixel coordinates to the moving one's.
    residual_px : float
        The root mean square miss of the matched patches, in the fixed picture's pixels.
    matches : int
        The number of patches that the fit rests on.
    sharpness : float
        The median height of their correlation peaks, over the highest that noise would give.
    """

    transform: Affine
    residual_px: float
    matches: int
    sharpness: float = np.inf

    def enlarged(self, fixed: tuple[Shape, Shape], moving: tuple[Shape, Shape]) -> "Registration":
        """Return the same fit at full size. Each pair is an overview's shape and its image's shape."""
        fixed_up = stretch(*fixed)
        moving_up = stretch(*moving)
        transform = moving_up @ self.transform @ ~fixed_up
        return Registration(transform, self.residual_px * fixed_up.a, self.matches, self.sharpness)


def stretch(source: tuple[int, ...], target: tuple[int, ...]) -> Affine:
    """Return the transform that lays a grid of one shape over a grid of another."""
    return Affine.scale(target[1] / source[1], target[0] / source[0])


def register(
    fixed: np.ndarray, moving: np.ndarray, guess: Affine | None = None, runner: Runner | None = None
) -> Registration:
    """Align two pictures of one place by their edges.

    Parameters
    ----------
    fixed, moving : ndarray
        Grey pictures or masks, each about `OVERVIEW` pixels long or less.
    guess : Affine, optional
        Takes fixed to moving pixels. It may be off by a third of the picture, 7 degrees and 18% in scale.
        By default the pictures are taken to be equally wide on the ground.
    runner : Runner, optional
        Gives the threads and reports progress.

    Returns
    -------
    Registration
        The fit and its residual.

    Raises
    ------
    NotAligned
        If too few patches agree on a position.
    """
    guess = guess or Affine.scale(moving.shape[1] / fixed.shape[1])
    if min(*fixed.shape, *moving.shape) < 3 * _SMALLEST_PATCH_PX:
        raise NotAligned("they are too small")
    blurs = (fixed, 1.0), (moving, _scale_of(guess))
    threads = (runner or Runner()).local
    fixed_edges, moving_edges = threads.map(lambda blur: _edges(*blur), blurs, "Aligning")
    try:
        found = _match_patches(fixed_edges, moving_edges, guess)
    except NotAligned:
        coarse = _coarse_search(fixed_edges, moving_edges, guess)
        found = _match_patches(fixed_edges, moving_edges, coarse)
    corners = np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * fixed.shape[::-1]
    correction_px = np.abs(apply_affine(~guess @ found.transform, corners) - corners).max()
    if correction_px < _TOLERANCE_PX:
        return found
    # Patches match more sharply once rotation and scale are gone, so a second pass finds more of them.
    return _match_patches(fixed_edges, moving_edges, found.transform)


def _scale_of(transform: Affine) -> float:
    return float(np.sqrt(abs(transform.determinant)))


def _edges(picture: np.ndarray, sigma: float) -> np.ndarray:
    """Return the root of the gradient magnitude, which two editions share even where their tones differ."""
    # Central differences blur a little too, so the filter is narrower than `sigma`.
    blurred = ndimage.gaussian_filter(picture.astype(np.float32), 0.85 * sigma, truncate=3)
    down, across = np.gradient(blurred)
    magnitude = np.sqrt(down * down + across * across)
    return np.sqrt(magnitude)


def _spectra(pictures: np.ndarray) -> np.ndarray:
    _, rows, columns = pictures.shape
    taper = np.sqrt(np.outer(np.hanning(rows), np.hanning(columns))).astype(np.float32)
    centred = pictures - pictures.mean(axis=(1, 2), keepdims=True)
    return fft.rfft2(centred * taper)


def _correlate(fixed: np.ndarray, moving: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For (n, rows, columns) pairs, return the (x, y) shift of `moving` and its peak's height in sigmas."""
    _, rows, columns = fixed.shape
    cross_power = _spectra(moving) * _spectra(fixed).conj()
    # Half-way to phase correlation: sharp peaks, without trusting the noise at high frequencies.
    surfaces = fft.irfft2(cross_power / (np.sqrt(np.abs(cross_power)) + 1e-6), (rows, columns))
    each = np.arange(len(surfaces))
    row, column = np.unravel_index(surfaces.reshape(len(surfaces), -1).argmax(axis=1), (rows, columns))
    across = _subpixel_shifts(surfaces[each, row, :], column)
    down = _subpixel_shifts(surfaces[each, :, column], row)
    heights = surfaces[each, row, column] / (surfaces.std(axis=(1, 2)) + 1e-12)
    return np.column_stack([across, down]), heights


def _subpixel_shifts(profiles: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """Return the signed position of each circular profile's peak, by a parabola through three samples."""
    count, length = profiles.shape
    before, peak, after = (profiles[np.arange(count), (peaks + step) % length] for step in (-1, 0, 1))
    fraction = (after - before) / (2 * (2 * peak - before - after) + 1e-12)
    signed = (peaks + length // 2) % length - length // 2
    return signed + fraction


def _coarse_search(fixed: np.ndarray, moving: np.ndarray, guess: Affine) -> Affine:
    """Return the rotation, scale and shift about `guess` at which small copies agree best."""
    shape = overview_shape(fixed.shape, _SEARCH_SIDE_PX)
    enlarge = stretch(shape, fixed.shape)
    sigma = enlarge.a / 2
    small = load(warp(ndimage.gaussian_filter(fixed, sigma), enlarge, shape))
    blurred = ndimage.gaussian_filter(moving, sigma * _scale_of(guess))
    blurred -= blurred.mean()  # so that the zeros beyond it make no edge
    centre = Affine.translation(fixed.shape[1] / 2, fixed.shape[0] / 2)
    trials = [
        guess @ centre @ Affine.rotation(degrees) @ Affine.scale(scale) @ ~centre @ enlarge
        for degrees in _SEARCH_ROTATIONS_DEG
        for scale in _SEARCH_SCALES
    ]
    views = np.stack([load(warp(blurred, trial, shape)) for trial in trials])
    shifts, heights = _correlate(small[None], views)
    best = heights.argmax()
    return trials[best] @ Affine.translation(*shifts[best]) @ ~enlarge


def _match_patches(fixed: np.ndarray, moving: np.ndarray, guess: Affine) -> Registration:
    """Improve `guess` by the shifts of patches all over the picture."""
    view = load(warp(moving, guess, fixed.shape, bilinear=True))
    patches = _patches(fixed.shape)
    fixed_patches = np.stack([fixed[patch.slices] for patch in patches])
    moving_patches = np.stack([view[patch.slices] for patch in patches])
    textured = _has_texture(fixed_patches) & _has_texture(moving_patches)
    if textured.sum() < _MIN_INLIERS:
        raise NotAligned("they have too little detail in common")
    centres = np.array([(patch.left + patch.right, patch.top + patch.bottom) for patch in patches]) / 2
    centres = centres[textured]
    shifts, heights = _correlate(fixed_patches[textured], moving_patches[textured])
    targets = centres + shifts
    inliers = _inliers(centres, targets)
    if inliers.sum() < max(_MIN_INLIERS, _MIN_INLIER_SHARE * len(centres)):
        raise NotAligned(f"only {inliers.sum()} of {len(centres)} patches agree on a position")
    fit = fit_affine(centres[inliers], targets[inliers])
    misses = _misses_px(fit, centres[inliers], targets[inliers])
    sharpness = np.median(heights[inliers]) / np.sqrt(2 * np.log(fixed_patches[0].size))
    return Registration(guess @ fit, float(np.sqrt(np.mean(misses**2))), int(inliers.sum()), float(sharpness))


def _patches(shape: tuple[int, ...]) -> list[Window]:
    """Return squares spread evenly over a picture, overlapping by half at most."""
    side = min(_PATCH_PX, min(shape) // 3)

    def starts(length: int) -> np.ndarray:
        count = min(2 * length // side - 1, _MOST_PATCHES_ACROSS)
        return np.linspace(0, length - side, count).astype(int)

    return [
        Window(top, left, top + side, left + side) for top in starts(shape[0]) for left in starts(shape[1])
    ]


def _has_texture(patches: np.ndarray) -> np.ndarray:
    thinned = patches[:, ::2, ::2]
    return thinned.std(axis=(1, 2)) > _MIN_CONTRAST * thinned.std()


def _misses_px(transform: Affine, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    return np.linalg.norm(apply_affine(transform, source) - target, axis=1)


def _inliers(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Mark the largest set of matches that one affine transform explains, by seeded RANSAC."""
    from skimage.measure import ransac
    from skimage.transform import AffineTransform

    with warnings.catch_warnings(action="ignore"):  # it warns of finding none, which the caller reports
        _, consensus = ransac(
            (source, target),
            AffineTransform,
            min_samples=3,
            residual_threshold=_TOLERANCE_PX,
            is_data_valid=_is_triangle,
            is_model_valid=_is_plausible,
            max_trials=_RANSAC_TRIALS,
            rng=0,
        )
    if consensus is None:
        return np.zeros(len(source), bool)
    # A fit to the whole consensus is steadier than one to three matches.
    refit = fit_affine(source[consensus], target[consensus])
    return _misses_px(refit, source, target) < _TOLERANCE_PX


def _is_triangle(source: np.ndarray, _target: np.ndarray) -> bool:
    """Patches lie in rows, and three in a line fix no transform."""
    return bool(abs(np.linalg.det(source[1:] - source[0])) >= 1)


def _is_plausible(model: Any, *_matches: np.ndarray) -> bool:
    return bool(np.abs(model.params[:2, :2] - np.eye(2)).max() < _MAX_DISTORTION)
