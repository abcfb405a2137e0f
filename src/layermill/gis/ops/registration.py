"""Aligning two pictures of one place: an affine fit to patches that match, with its residual."""

from dataclasses import dataclass

import numpy as np
from affine import Affine
from PIL import Image
from scipy import fft, ndimage

from layermill.errors import InputError
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Computed, Plane
from layermill.gis.tiles import Shape, Window, shrunk

#: The longer side of the pictures that `register` is meant for.
OVERVIEW = 1600

_COARSE = 256
_PATCH, _SMALLEST_PATCH = 96, 16
_MIN_MATCHES = 6
_MIN_AGREEING = 0.3
_TOLERANCE_PX = 2.5
_TURNS_DEG = (0, -3, 3, -6, 6)
_ZOOMS = (1, 0.95, 1.05, 0.9, 1.11, 0.85, 1.17)


class NotAligned(InputError):
    """The pictures do not show the same place clearly enough."""


@dataclass(frozen=True)
class Registration:
    """`transform` takes the fixed picture's pixel coordinates to the moving one's.

    `residual_px` is the root mean square miss of the matched patches, in fixed pixels.
    """

    transform: Affine
    residual_px: float
    matches: int

    def enlarged(self, fixed: tuple[Shape, Shape], moving: tuple[Shape, Shape]) -> "Registration":
        """The same fit at full size. Each pair is an overview's shape and its image's shape."""
        up, moving_up = stretch(*fixed), stretch(*moving)
        return Registration(moving_up @ self.transform @ ~up, self.residual_px * up.a, self.matches)


def stretch(source: tuple[int, ...], target: tuple[int, ...]) -> Affine:
    """The transform that lays a grid of one shape over a grid of another."""
    return Affine.scale(target[1] / source[1], target[0] / source[0])


def fit_affine(source: np.ndarray, target: np.ndarray) -> Affine:
    """The least-squares transform between two sets of (n, 2) points."""
    return Affine(*np.linalg.lstsq(np.column_stack([source, np.ones(len(source))]), target)[0].T.ravel())


def apply_affine(transform: Affine, points: np.ndarray) -> np.ndarray:
    matrix = np.reshape(transform[:6], (2, 3))
    return points @ matrix[:, :2].T + matrix[:, 2]


def warped(plane: Plane, transform: Affine, shape: Shape, *, smooth: bool = False) -> Computed:
    """`plane` seen on a grid of `shape`, whose pixel coordinates `transform` takes to the plane's.

    The plane holds uint8, int32 or float32, and 0 lies beyond it. It is read bilinearly if `smooth`.
    """

    def compute(window: Window) -> np.ndarray:
        corners = np.array([(x, y) for x in (window.left, window.right) for y in (window.top, window.bottom)])
        reached = apply_affine(transform, corners)
        (left, top), (right, bottom) = reached.min(axis=0).astype(int), reached.max(axis=0).astype(int)
        source = Window(top, left, bottom, right).grown(2, plane.shape)
        if 0 in source.shape:
            return np.zeros(window.shape, plane[:1, :1].dtype)
        local = Affine.translation(-source.left, -source.top) @ transform
        local = local @ Affine.translation(window.left, window.top)
        method = Image.Resampling.BILINEAR if smooth else Image.Resampling.NEAREST
        picture = Image.fromarray(plane[source.slices])
        return np.array(picture.transform(window.shape[::-1], Image.Transform.AFFINE, local[:6], method))

    return Computed(shape, compute)


def register(
    fixed: np.ndarray, moving: np.ndarray, guess: Affine | None = None, runner: Runner | None = None
) -> Registration:
    """Align two grey pictures or masks, each about `OVERVIEW` pixels long or less.

    `guess` takes fixed to moving pixels; without it, the pictures are taken to be about equally wide.
    It may be off by a third of the picture, 7 degrees and 18% in scale. Raises `NotAligned`.
    """
    guess = guess or Affine.scale(moving.shape[1] / fixed.shape[1])
    if min(*fixed.shape, *moving.shape) < 3 * _SMALLEST_PATCH:
        raise NotAligned("they are too small")
    blurs = (fixed, 1.0), (moving, np.sqrt(abs(guess.determinant)))
    fixed_edges, moving_edges = (runner or Runner()).local.map(
        lambda given: _edges(*given), blurs, "Aligning"
    )
    try:
        found = _refined(fixed_edges, moving_edges, guess)
    except NotAligned:
        found = _refined(fixed_edges, moving_edges, _searched(fixed_edges, moving_edges, guess))
    corners = np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * fixed.shape[::-1]
    if np.abs(apply_affine(~guess @ found.transform, corners) - corners).max() < _TOLERANCE_PX:
        return found
    # Patches match more sharply once turn and scale are gone, and the second pass finds more of them.
    return _refined(fixed_edges, moving_edges, found.transform)


def _edges(picture: np.ndarray, sigma: float) -> np.ndarray:
    """Outlines, which two editions or seasons share even where their tones differ."""
    # Differences between neighbours blur a little too.
    down, across = np.gradient(ndimage.gaussian_filter(picture.astype(np.float32), 0.85 * sigma, truncate=3))
    return np.sqrt(np.sqrt(down * down + across * across))


def _correlate(fixed: np.ndarray, moving: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For (n, rows, columns) pairs: the (x, y) shift of `moving`, and its peak in standard deviations."""
    shape = fixed.shape[1:]
    taper = np.sqrt(np.outer(np.hanning(shape[0]), np.hanning(shape[1]))).astype(np.float32)
    first, second = (fft.rfft2((p - p.mean(axis=(1, 2), keepdims=True)) * taper) for p in (fixed, moving))
    cross = second * first.conj()
    # Half-way to phase correlation: sharp peaks, without trusting the noise at high frequencies.
    surface = fft.irfft2(cross / (np.sqrt(np.abs(cross)) + 1e-6), shape)
    every = np.arange(len(surface))
    row, column = np.unravel_index(surface.reshape(len(surface), -1).argmax(axis=1), shape)
    peak = surface[every, row, column]
    shifts = []
    for at, length, (down, across) in ((column, shape[1], (0, 1)), (row, shape[0], (1, 0))):
        before = surface[every, row - down, column - across]
        after = surface[every, (row + down) % shape[0], (column + across) % shape[1]]
        between = (after - before) / (2 * (2 * peak - before - after) + 1e-12)
        shifts.append((at + length // 2) % length - length // 2 + between)
    return np.column_stack(shifts), peak / (surface.std(axis=(1, 2)) + 1e-12)


def _searched(fixed: np.ndarray, moving: np.ndarray, guess: Affine) -> Affine:
    """The turn, scale and shift about `guess` at which small copies of the pictures agree best."""
    shape = shrunk(fixed.shape, _COARSE)
    up = stretch(shape, fixed.shape)
    small = warped(ndimage.gaussian_filter(fixed, up.a / 2), up, shape)[:, :]
    blurred = ndimage.gaussian_filter(moving, up.a / 2 * np.sqrt(abs(guess.determinant)))
    centre = Affine.translation(fixed.shape[1] / 2, fixed.shape[0] / 2)
    trials = [
        guess @ centre @ Affine.rotation(turn) @ Affine.scale(zoom) @ ~centre @ up
        for turn in _TURNS_DEG
        for zoom in _ZOOMS
    ]
    level = blurred.mean()
    views = np.stack([warped(blurred - level, trial, shape)[:, :] for trial in trials])
    shifts, peaks = _correlate(small[None], views)
    return trials[peaks.argmax()] @ Affine.translation(*shifts[peaks.argmax()]) @ ~up


def _refined(fixed: np.ndarray, moving: np.ndarray, guess: Affine) -> Registration:
    side = min(_PATCH, min(fixed.shape) // 3)
    view = warped(moving, guess, fixed.shape, smooth=True)[:, :]
    tops, lefts = (np.linspace(0, n - side, min(2 * n // side - 1, 20)).astype(int) for n in fixed.shape)
    patches = [Window(top, left, top + side, left + side) for top in tops for left in lefts]
    first, second = (np.stack([picture[patch.slices] for patch in patches]) for picture in (fixed, view))
    busy = _is_busy(first) & _is_busy(second)
    if busy.sum() < _MIN_MATCHES:
        raise NotAligned("they have too little detail in common")
    centres = np.array([(patch.left, patch.top) for patch in patches])[busy] + side / 2
    targets = centres + _correlate(first[busy], second[busy])[0]
    agreeing = _consensus(centres, targets)
    if agreeing.sum() < max(_MIN_MATCHES, _MIN_AGREEING * len(centres)):
        raise NotAligned(f"only {agreeing.sum()} of {len(centres)} patches agree on a position")
    fit = fit_affine(centres[agreeing], targets[agreeing])
    misses = apply_affine(fit, centres[agreeing]) - targets[agreeing]
    return Registration(guess @ fit, float(np.sqrt(np.mean(misses**2) * 2)), int(agreeing.sum()))


def _is_busy(patches: np.ndarray) -> np.ndarray:
    some = patches[:, ::2, ::2]
    return some.std(axis=(1, 2)) > 0.3 * some.std()


def _consensus(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The largest set of matches that one affine transform explains (RANSAC, seeded)."""
    points = np.column_stack([source, np.ones(len(source))])

    def explained(chosen: np.ndarray) -> np.ndarray:
        """For each row of positions, the matches that agree with their fit."""
        fits = np.linalg.pinv(points[chosen]) @ target[chosen]
        plausible = np.abs(fits[:, :2] - np.eye(2)).max(axis=(1, 2)) < 0.15
        return plausible[:, None] & (np.linalg.norm(points @ fits - target, axis=2) < _TOLERANCE_PX)

    trials = explained(np.random.default_rng(0).random((300, len(source))).argsort()[:, :3])
    best = trials[trials.sum(axis=1).argmax()]
    return explained(np.flatnonzero(best)[None])[0] if best.sum() >= 3 else best
