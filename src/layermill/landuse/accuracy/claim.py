"""From accuracy on held-out labels to accuracy over the whole map.

Labels are drawn where a class is plain to see, and a few of them say little. The classifiers' agreement over
the whole map, their mean confidence, says more in that case, so the estimate leans on both.
"""

import numpy as np

from layermill.landuse.classify.folds import Trials
from layermill.landuse.classify.samples import Samples
from layermill.learn.scores import Confusion, accuracy_interval

# These were fitted on simulated polygons and the fixed splits (benchmarks/landuse/validation.py).
# The confidence counts for as much as so many tested places.
_PRIOR_PLACES = 7
# The share of the labels' lead in confidence over the map that is taken off their accuracy.
_EASE_DISCOUNT = 0.5
# The standard error from ground unlike the labels, for each unit of the map's doubt, with one place.
_UNSEEN_ERROR = 0.55
_Z_95 = 1.96


def trial_weights(samples: Samples, trials: Trials) -> np.ndarray:
    """Weigh the trials so that each class's add up to 1.

    A polygon weighs the root of its area: its pixels err together, and its size was the analyst's choice.
    """
    count = len(samples.classes)
    pairs = samples.places * count + samples.class_indices
    tested = pairs[trials.held_out]
    labelled_px = np.bincount(pairs, samples.weights)[tested]
    weights = labelled_px ** (0.5 if samples.by_polygon else 1) / np.bincount(tested)[tested]
    truth = samples.class_indices[trials.held_out]
    return weights / np.bincount(truth, weights)[truth]


def recall_matrix(samples: Samples, trials: Trials) -> np.ndarray:
    """Return the share of each true class, in rows, that went to each class. An untested row is all 0."""
    truth = samples.class_indices[trials.held_out]
    predicted = trials.probabilities.argmax(axis=1)
    return Confusion.of(truth, predicted, samples.classes, trial_weights(samples, trials)).counts


def claim_accuracy(samples: Samples, trials: Trials, map_pixels: int) -> tuple[float, tuple[float, float]]:
    """Estimate a map's overall accuracy.

    Parameters
    ----------
    samples, trials
        The labelled pixels, and what cross-validation found.
    map_pixels : int
        The size of the map. The more of it is labelled, the more the held-out accuracy counts as it is.

    Returns
    -------
    accuracy : float
    interval : tuple of float
        Its 95% interval.
    """
    truth = samples.class_indices[trials.held_out]
    places = samples.places[trials.held_out]
    right = trials.probabilities.argmax(axis=1) == truth
    # Probabilities give a class that the map often misses more of its true share than its pixels do.
    shares = trials.survey_probabilities.mean(axis=0, dtype=float) + 1e-9
    weights = trial_weights(samples, trials) * shares[truth]
    weights /= weights.sum()
    effective_places = 1 / np.sum(np.bincount(places, weights) ** 2)
    unlabelled = 1 - samples.counts["pixels"] / map_pixels

    confidence = trials.survey_probabilities.max(axis=1).mean(dtype=float)
    ease = weights @ trials.probabilities.max(axis=1) - confidence
    tested = weights @ right - unlabelled * _EASE_DISCOUNT * ease
    trust = 1 - unlabelled * _PRIOR_PLACES / (_PRIOR_PLACES + effective_places)
    accuracy = float(np.clip(trust * tested + (1 - trust) * confidence, 0, 1))

    low, high = accuracy_interval(right, places, weights)
    unseen_error = unlabelled * _UNSEEN_ERROR * (1 - confidence) / effective_places**0.25
    margin = float(np.hypot(trust * (high - low) / 2, _Z_95 * unseen_error))
    return accuracy, (max(accuracy - margin, 0.0), min(accuracy + margin, 1.0))
