"""How well control points agree, judged by predicting each from the others."""

import numpy as np

#: A spline through fewer points bends wildly between them.
SPLINE_FROM_POINTS = 10

#: A point disagrees if the others miss it by so many times their own scatter,
_OUTLIER_RATIO = 8
#: and by more than a careless click.
CLICK_PX = 5
_CLICK_SHARE = 0.003  # of the points' extent


def rms(values: np.ndarray) -> float:
    """Return the root mean square of the values that are not NaN, or 0 if there are none."""
    known = values[~np.isnan(values)]
    return float(np.sqrt(np.mean(known**2))) if known.size else 0.0


def _affine_terms(pixels: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Return the columns 1, x and y, centred and scaled as suits the points `like`."""
    return np.column_stack([np.ones(len(pixels)), (pixels - like.mean(axis=0)) / np.ptp(like)])


def _off_the_affine_px(pixels: np.ndarray, world: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Return each point's (n, 2) residual in pixels, from an affine fit to those that are `used`."""
    terms = _affine_terms(pixels, pixels[used])
    centred = world - world[used].mean(axis=0)
    coefficients = np.linalg.lstsq(terms[used], centred[used])[0]
    to_pixels = np.linalg.pinv(coefficients[1:]) * np.ptp(pixels[used])
    return (centred - terms @ coefficients) @ to_pixels


def _leverages(pixels: np.ndarray, used: np.ndarray) -> np.ndarray:
    terms = _affine_terms(pixels, pixels[used])
    return np.einsum("ni,ij,nj->n", terms, np.linalg.pinv(terms[used].T @ terms[used]), terms)


def _spline_system(at: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return a thin-plate spline's terms at some pixels: r² log r for each knot, then 1, x and y."""
    squared = (((at[:, None] - knots) / np.ptp(knots)) ** 2).sum(axis=2)
    return np.hstack([squared * np.log(squared.clip(1e-300)) / 2, _affine_terms(at, knots)])


def _spline_inverse(knots: np.ndarray) -> np.ndarray:
    """Return the matrix that takes the values at the knots to the spline's coefficients."""
    constraints = np.hstack([_affine_terms(knots, knots).T, np.zeros((3, 3))])
    return np.linalg.inv(np.vstack([_spline_system(knots, knots), constraints]))[:, : len(knots)]


def held_out_misses_px(pixels: np.ndarray, world: np.ndarray, spline: bool) -> np.ndarray:
    """Measure how far a fit misses each control point when that point is left out.

    No fit is repeated. An affine fit's miss is ``residual / (1 - leverage)``, and a spline's is the point's
    coefficient over its diagonal element of the inverse matrix (Rippa, 1999).

    Parameters
    ----------
    pixels, world : ndarray of shape (n, 2)
        The points on the image and on the map.
    spline : bool
        Fit a thin-plate spline, in place of an affine transform.

    Returns
    -------
    ndarray of shape (n,)
        In pixels. It is NaN for a point without which no fit can be made.
    """
    pairs, copies = np.unique(np.hstack([pixels, world]), axis=0, return_inverse=True)
    pixels, world = np.hsplit(pairs, 2)
    everyone = np.ones(len(pixels), bool)
    residuals = _off_the_affine_px(pixels, world, everyone)
    freedom = 1 - _leverages(pixels, everyone)
    if spline:
        inverse = _spline_inverse(pixels)[: len(pixels)]
        residuals = inverse @ residuals
    divisors = np.where(freedom > 1e-9, inverse.diagonal() if spline else freedom, np.nan)
    return np.abs(np.linalg.norm(residuals, axis=1) / divisors)[copies]


def disagreeing(pixels: np.ndarray, world: np.ndarray) -> dict[int, float]:
    """Find the control points that the others contradict.

    The worst point is set aside, then the next, until all those set aside lie far beyond the scatter of the
    rest. A point that a spline through the rest predicts is a bend in the sheet, and no mistake.

    Parameters
    ----------
    pixels, world : ndarray of shape (n, 2)
        The points on the image and on the map. It takes five to tell which one is wrong.

    Returns
    -------
    dict
        By each such point's position in the arrays, the pixels by which the others miss it.
    """
    used = np.ones(len(pixels), bool)
    click_px = max(CLICK_PX, _CLICK_SHARE * float(np.hypot(*np.ptp(pixels, axis=0))))
    most = min((len(pixels) - 2) // 3, 20)
    for _ in range(most):
        residuals = np.linalg.norm(_off_the_affine_px(pixels, world, used), axis=1)
        standardised = residuals / np.sqrt((1 - _leverages(pixels, used)).clip(1e-6))
        used[np.argmax(np.where(used, standardised, -1))] = False

        offsets = _off_the_affine_px(pixels, world, used)
        misses = np.linalg.norm(offsets, axis=1)
        scatter = np.sqrt((misses[used] ** 2).sum() / (used.sum() - 3))
        expected = scatter * np.sqrt(1 + _leverages(pixels, used))
        if (misses > np.maximum(_OUTLIER_RATIO * expected, click_px))[~used].all():
            is_mistake = ~used & ~_fits_a_bend(pixels, world, offsets, used, click_px)
            return {int(at): float(misses[at]) for at in np.flatnonzero(is_mistake)}
    return _off_the_bend(pixels, world, click_px)


def _fits_a_bend(
    pixels: np.ndarray, world: np.ndarray, offsets: np.ndarray, used: np.ndarray, click_px: float
) -> np.ndarray:
    """Tell which points a spline through the `used` ones predicts about as well as it does those."""
    knots, first = np.unique(pixels[used], axis=0, return_index=True)
    if len(knots) < SPLINE_FROM_POINTS - 1:
        return np.zeros(len(pixels), bool)
    predicted = _spline_system(pixels, knots) @ (_spline_inverse(knots) @ offsets[used][first])
    scatter = rms(held_out_misses_px(pixels[used], world[used], spline=True))
    return np.linalg.norm(predicted - offsets, axis=1) < max(_OUTLIER_RATIO * scatter, click_px)


def _off_the_bend(pixels: np.ndarray, world: np.ndarray, click_px: float) -> dict[int, float]:
    """On a sheet that is bent all over, a mistake stands out only against the spline."""
    if len(np.unique(pixels, axis=0)) <= SPLINE_FROM_POINTS:
        return {}
    misses = np.nan_to_num(held_out_misses_px(pixels, world, spline=True))
    used = np.arange(len(pixels)) != misses.argmax()
    offsets = _off_the_affine_px(pixels, world, used)
    fits_the_affine = np.linalg.norm(offsets, axis=1) < click_px  # then it is the spline that is wild
    if (fits_the_affine | _fits_a_bend(pixels, world, offsets, used, click_px))[~used].all():
        return {}
    return {int(misses.argmax()): float(misses.max())}
