"""Let photos that look alike correct each other's labels.

A name draws its class's border in the wrong place, and the gaps between the photos of a run show where it
belongs. The classes are fitted to the run as a Gaussian mixture that the names hold in place. Its class
shares are free, so a run that lacks a class is not forced to have one.
"""

import numpy as np

from layermill.scenes.descriptors.neighbours import softmax

# These were chosen on the training photos of benchmarks/scenes/accuracy.py, in even and in lopsided runs.
_LOGIT_WEIGHT = 0.33
_PRECISION = 48
#: A class's centre is shrunk towards the mean, as if by this many photos.
_SHRINKAGE_PHOTOS = 3
_PSEUDO_COUNT = 2
#: With this many references a class, the run and the references count equally.
_EQUAL_AT_REFERENCES = 15
#: The mixture counts a photo's looks twice, so its logits are too sure by this factor.
_OVERCONFIDENCE = 1.6
#: In a smaller run, chance likenesses cost a folder of one class more than a mixed one gains.
_MIN_PHOTOS = 20
_ITERATIONS = 15


def adapt(logits: np.ndarray, photos: np.ndarray, references: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Revise the class logits of a run's photos.

    Parameters
    ----------
    logits : ndarray of shape (photos, classes)
        What each photo gets on its own.
    photos, references : ndarray
        The appearance of the run's photos, and of any labelled ones.
    classes : ndarray
        The references' classes.

    Returns
    -------
    ndarray of shape (photos, classes)
        The new logits. Those of a few photos stay as they were.
    """
    if len(photos) < _MIN_PHOTOS:
        return logits
    mean = (photos.sum(axis=0) + references.sum(axis=0)) / (len(photos) + len(references))
    photos = photos - mean
    labelled = np.eye(logits.shape[1], dtype=np.float32)[classes]
    labelled_sums = labelled.T @ (references - mean)
    revised = logits
    for _ in range(_ITERATIONS):
        shares = softmax(revised).astype(np.float32)
        others = shares.sum(axis=0) - shares
        weights = others + labelled.sum(axis=0) + _SHRINKAGE_PHOTOS
        closeness = _closeness(photos, shares, shares.T @ photos + labelled_sums, weights)
        revised = _LOGIT_WEIGHT * logits + _PRECISION * closeness + np.log(others + _PSEUDO_COUNT)
    trust = _EQUAL_AT_REFERENCES / (_EQUAL_AT_REFERENCES + len(references) / logits.shape[1])
    return (1 - trust) * logits + trust * revised / _OVERCONFIDENCE


def _closeness(photos: np.ndarray, shares: np.ndarray, sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each photo's log density, up to a constant, about each class's centre of the other photos.

    A photo that counted towards its own centre would confirm any class that nothing else belongs to.
    """
    own = shares * np.square(photos).sum(axis=1, keepdims=True)
    products = photos @ sums.T
    squared_sums = np.square(sums).sum(axis=1) - shares * (2 * products - own)
    return (products - own) / weights - squared_sums / (2 * weights**2)
