"""Where two dates differ, and which of those differences are changes of class."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from layermill.gis.ops.components import connected_components
from layermill.gis.parallel.runner import Runner
from layermill.landuse.dates.pair import Pair
from layermill.landuse.features.components import Components
from layermill.landuse.features.zonal import object_borders, object_moments
from layermill.landuse.segmentation.criterion import DEFAULT_COMPACTNESS
from layermill.landuse.segmentation.esp import merge_history
from layermill.landuse.segmentation.hierarchy import Hierarchy
from layermill.landuse.segmentation.multiresolution import segment_levels
from layermill.landuse.transfer.normalisation import difference_scores
from layermill.landuse.transfer.spectra import Spectra, band_spreads, thinned

_SHAPE = 0.3
_OBJECT_PX = (12, 48, 192)
_MOST_OBJECTS = 600_000
_ITERATIONS = 5
_FAMILIAR_OBJECTS = 3000
# Ground is familiar within this many times the distance that 99% of unchanged objects lie from another.
_FAMILIAR_SPACINGS = 1.5
# These were chosen on changes planted in the benchmark scenes (benchmarks/landuse/change.py). A class is sure
# if it has this probability, and is `_ODDS` times as probable as the other date's class.
_SURE = 0.35
_ODDS = 1.5
# Where the images are alike, classes must be this probable for their disagreement to raise a doubt.
_CONTRADICTING = 0.6
_LEAST_DIFFERENCE = 0.1
_STRANGE_SHARE = 0.3


class Verdict(NamedTuple):
    """Each object's class position at each date, and whether to leave the object as uncertain."""

    before: np.ndarray
    after: np.ndarray
    uncertain: np.ndarray


@dataclass(frozen=True)
class Comparison:
    """Objects that are whole on both dates. Arrays are indexed by the finest level's ids.

    Attributes
    ----------
    hierarchy : Hierarchy
        The objects.
    means : ndarray of shape (2, ids, bands)
        Each one's mean values on each date.
    differs : ndarray of bool
        Whether those differ by more than noise and season explain.
    patches : ndarray
        A number that touching objects which differ have in common.
    """

    hierarchy: Hierarchy
    means: np.ndarray
    differs: np.ndarray
    patches: np.ndarray

    @classmethod
    def of(cls, pair: Pair, runner: Runner) -> "Comparison":
        """Segment the bands of both dates together, and compare each object's means."""
        both = pair.both
        criterion = Components.fit(both).criterion(both, _SHAPE, DEFAULT_COMPACTNESS)
        history = merge_history(both, criterion, runner)
        coarsening = max(np.prod(both.shape) / _MOST_OBJECTS / _OBJECT_PX[0], 1)
        scales = [history.scale_for(size * coarsening) for size in _OBJECT_PX]
        hierarchy = segment_levels(both, criterion, scales, runner)
        means = np.stack(np.hsplit(object_moments(both, hierarchy.ids(), hierarchy.count(), runner).means, 2))
        residuals = (means[1, 1:] - means[0, 1:]) / band_spreads(pair.before.sample.T)
        sizes = np.linalg.norm(residuals, axis=1)
        unchanged = sizes <= np.median(sizes)
        for _ in range(_ITERATIONS):
            unchanged = difference_scores(residuals, unchanged, _LEAST_DIFFERENCE) <= 1
        differs = np.insert(~unchanged, 0, False)
        pairs = object_borders(hierarchy.ids(), runner).pairs
        return cls(
            hierarchy, means, differs, connected_components(len(differs), pairs[differs[pairs].all(axis=1)])
        )

    def verdict(self, probabilities: list[np.ndarray], labelled: list[np.ndarray]) -> Verdict:
        """Decide what became of each object.

        Parameters
        ----------
        probabilities : list of ndarray of shape (ids, classes)
            From each date's classifier.
        labelled : list of ndarray of bool
            For each date, the objects that the user labelled.

        Returns
        -------
        Verdict
            A change needs images that differ, two sure classes, and ground like some that is known.
        """
        first, second = probabilities
        ids = np.arange(len(first))
        before = first.argmax(axis=1)
        after = second.argmax(axis=1)
        least = np.minimum(first[ids, before], second[ids, after])
        are_sure = least >= _SURE
        are_apart = first[ids, before] > _ODDS * first[ids, after]
        are_apart &= second[ids, after] > _ODDS * second[ids, before]
        is_known = self._is_familiar(labelled)
        changed = self.differs & are_sure & are_apart & is_known
        contradict = are_apart & (least >= _CONTRADICTING)
        stayed = np.where(self.differs, are_sure & (before == after) & is_known, ~contradict)
        same = (first + second).argmax(axis=1)
        return Verdict(np.where(changed, before, same), np.where(changed, after, same), ~(changed | stayed))

    def _is_familiar(self, labelled: list[np.ndarray]) -> np.ndarray:
        """Cloud, its shadow and smoke are like no unchanged or labelled ground, and are no class."""
        unchanged = thinned(np.flatnonzero(~self.differs)[1:], _FAMILIAR_OBJECTS)
        taught = [thinned(self.means[date, known], _FAMILIAR_OBJECTS) for date, known in enumerate(labelled)]
        familiar = np.ones(len(self.differs), bool)
        for means in self.means:
            spreads = band_spreads(means[unchanged])
            limit = _FAMILIAR_SPACINGS * np.quantile(Spectra(means[unchanged], spreads).spacings, 0.99)
            _, distances = Spectra(np.vstack([means[unchanged], *taught]), spreads).nearest(
                means[self.differs]
            )
            familiar[self.differs] &= distances <= limit
        # The fringe of a cloud or a shadow is faint enough to look like some ground, so it shares their fate.
        shares = np.bincount(self.patches, ~familiar) / np.bincount(self.patches)
        return familiar & (shares[self.patches] < _STRANGE_SHARE)
