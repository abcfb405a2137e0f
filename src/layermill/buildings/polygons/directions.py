"""The direction in which most of a ring runs, up to a quarter turn.

Short chords of the ring are raised to the fourth power as complex numbers, so that a quarter turn is no turn.
The direction is their mode, found by mean shift, which oblique walls do not pull aside.
"""

import numpy as np

from layermill.buildings.polygons.spacing import Spaced

#: How well a chord must agree with a direction, as the cosine of four times the angle between them:
#: within 6° in the search for a first guess, then within 18°, 11° and 8° as the guess is refined.
_SEARCH_COSINE = 0.9
_REFINING_COSINES = (0.3, 0.7, 0.85)
_MOST_GUESSES = 32


def main_directions(rings: Spaced, hints: np.ndarray) -> np.ndarray:
    """Find each ring's direction in radians, from -π/4 to π/4, given a first guess at it or NaN."""
    spans = np.clip(rings.counts // 10, 4, 10)  # a tenth of the ring, and enough to bridge the pixels' steps
    chords = np.square(np.square(rings.points - rings.behind(spans)))
    lengths = np.abs(chords)
    modes = np.exp(4j * hints)
    if np.isnan(hints).any():
        modes = np.where(np.isnan(hints), _commonest(rings, chords, lengths), modes)
    for least_cosine in _REFINING_COSINES:
        modes = _sums_of_agreeing(rings, chords, least_cosine * lengths, modes)
    return np.angle(modes) / 4


def _sums_of_agreeing(
    rings: Spaced, chords: np.ndarray, least_along: np.ndarray, guesses: np.ndarray
) -> np.ndarray:
    """Sum each ring's chords that reach further than `least_along` in the direction of its guess."""
    back = np.exp(-1j * np.angle(guesses))
    agrees = (chords * rings.spread(back)).real > least_along
    return rings.sums(chords * agrees) + 1e-9 * guesses  # the trace keeps the guess if no chord agrees


def _commonest(rings: Spaced, chords: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Try some chords of each ring as its direction, and return the largest sum of those that agree."""
    counts = rings.counts
    tried = np.arange(_MOST_GUESSES)[:, None] * (1 + counts // _MOST_GUESSES)
    guesses = chords[rings.offsets[:-1] + tried * (tried < counts)]
    least_along = _SEARCH_COSINE * lengths
    sums = np.array([_sums_of_agreeing(rings, chords, least_along, guess) for guess in guesses])
    return sums[np.abs(sums).argmax(axis=0), np.arange(len(counts))]
