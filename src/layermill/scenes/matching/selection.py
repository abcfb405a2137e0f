"""Which encoders a model needs, so that a run pays for none that does not help."""

from dataclasses import replace

import numpy as np

from layermill.gis.parallel.runner import Runner
from layermill.scenes.descriptors.extraction import describe_photos
from layermill.scenes.matching.methods import HabitatMethod
from layermill.scenes.matching.references import References
from layermill.scenes.matching.validation import OutOfFold


def add_siglip(references: References, method: HabitatMethod, device: str, runner: Runner) -> References:
    """Extend DINOv2 descriptors by SigLIP's. A file that has gone meanwhile gets a vector of zeros."""
    vectors = np.zeros((len(references.photos), method.names.classes.shape[1]), np.float16)
    for batch in describe_photos(references.photos, method.siglip, device, runner):
        vectors[batch.readable.index] = batch.descriptors.reshape(-1, vectors.shape[1])
    return replace(references, descriptors=np.hstack([references.descriptors, vectors]))


def siglip_helps(with_siglip: OutOfFold, without: OutOfFold, trust: float) -> bool:
    """Keep SigLIP if the names mean something, unless the held-out photos clearly say otherwise."""
    right = with_siglip.predicted == with_siglip.truth
    right_without = without.predicted == without.truth
    lead = int(right.sum()) - int(right_without.sum())
    standard_error = np.sqrt((right != right_without).sum())  # McNemar's
    return bool(lead >= -2 * standard_error if trust > 0.5 else lead > standard_error)
