"""From accuracy on held-out labels to accuracy over the whole map."""

import numpy as np

from layermill.landuse.classify.folds import Trials
from layermill.landuse.classify.samples import Samples
from layermill.learn.scores import Confusion, accuracy_interval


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


def claim_accuracy(samples: Samples, trials: Trials, shares: np.ndarray) -> tuple[float, tuple[float, float]]:
    """Estimate the overall accuracy and its 95% interval, given each class's share of the map."""
    truth = samples.class_indices[trials.held_out]
    weights = trial_weights(samples, trials) * shares[truth]
    right = trials.probabilities.argmax(axis=1) == truth
    return float(weights @ right / weights.sum()), accuracy_interval(
        right, samples.places[trials.held_out], weights
    )
