"""The default matcher: compare photos while discounting the ways in which photos of one class differ.

A few photos say little about their own class, but together all classes show what changes with the
view and not with the place. Support vector machines then decide among classes of many photos.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from layermill.scenes.descriptors.embedding import BLOCK_SHARES, COLOUR_BINS, COLOUR_SHARE, blocks_of
from layermill.scenes.matching.lmnn import smallest
from layermill.scenes.matching.matcher import Matches, class_maxima

_SCATTER_FLOOR = 0.15
_MOST_DIRECTIONS = 512
_MOST_PHOTOS_FITTED = 3000
_NEAREST_SHARE = 0.3
_HUB_SHARE, _HUB_PHOTOS = 0.6, 10
_LARGE_CLASS = 20
_SVM_GAMMA, _SVM_COST = 0.2, 10
#: Brings a machine's output to the scale of the cosines.
_SVM_SCALE = 0.12


@dataclass(frozen=True)
class WhiteningMatcher:
    """Photos are compared as x·y − (`nuisance` x)·(`nuisance` y), after `mean` and `scale`.

    An embedded photo is x followed by `nuisance` x. `bias` is added to each class's evidence. Each
    `large` class has a machine, with a column of `support` over the references and one of `intercepts`.
    """

    mean: np.ndarray
    scale: np.ndarray
    nuisance: np.ndarray
    centres: np.ndarray
    bias: np.ndarray
    large: np.ndarray
    support: np.ndarray
    intercepts: np.ndarray

    usual_sharpness: ClassVar[float] = 15.0

    @classmethod
    def fit(cls, descriptors: np.ndarray, classes: np.ndarray, seed: int) -> Self:
        mean, scale = descriptors.mean(axis=0), _scales(descriptors)
        points = (descriptors - mean) * scale
        fitted = _even_sample(classes, seed)
        products = points[fitted] @ points[fitted].T
        nuisance = _nuisance(points[fitted], products, classes[fitted])
        matcher = cls(mean, scale, nuisance, np.empty(0), np.empty(0), *_machines(products, fitted, classes))
        embedded = matcher.embed(descriptors)
        embedded /= matcher._lengths(embedded)[:, None]
        matcher = replace(matcher, centres=_class_means(embedded, classes))
        # Some classes resemble everything. Each is marked down by how well it suits others' photos.
        foreign = matcher._similarities(embedded[fitted], matcher.centres)[1]
        foreign[np.arange(len(fitted)), classes[fitted]] = np.nan
        hubs = -np.nanmean(np.sort(-foreign, axis=0)[:_HUB_PHOTOS], axis=0)
        # A class that is unlike all the rest must not gain so much that it collects every poor match.
        return replace(matcher, bias=-_HUB_SHARE * np.maximum(hubs, np.quantile(hubs, 0.1)))

    def embed(self, descriptors: np.ndarray) -> np.ndarray:
        points = (descriptors - self.mean) * self.scale
        return np.hstack([points, points @ self.nuisance.T])

    def match(self, photos: np.ndarray, references: np.ndarray, classes: np.ndarray, top: int) -> Matches:
        products, similar = self._similarities(photos, references)
        evidence = (1 - _NEAREST_SHARE) * self._similarities(photos, self.centres)[1] + self.bias
        evidence += _NEAREST_SHARE * class_maxima(similar, classes)
        if len(self.large):
            squares = (_squares(rows[:, : len(self.mean)]) for rows in (photos, references))
            decisions = _SVM_SCALE * (_gaussian(products, *squares) @ self.support + self.intercepts)
            # Machines favour large classes, so they only reorder those, and the best keeps its evidence.
            lead = evidence[:, self.large].max(axis=1) - decisions.max(axis=1)
            evidence[:, self.large] = decisions + lead[:, None]
        chosen = evidence.argmax(axis=1)
        nearest = _nearest_with_a_witness(similar, classes == chosen[:, None], top)
        distances = np.maximum(1 - np.take_along_axis(similar, nearest, axis=1), 0)
        return Matches(chosen, evidence, nearest, distances)

    def _similarities(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Plain dot products, and cosines with the nuisance discounted."""
        size = len(self.mean)
        products = rows[:, :size] @ columns[:, :size].T
        discounted = products - rows[:, size:] @ columns[:, size:].T
        return products, discounted / self._lengths(rows)[:, None] / self._lengths(columns)

    def _lengths(self, embedded: np.ndarray) -> np.ndarray:
        size = len(self.mean)
        return np.sqrt(np.maximum(_squares(embedded[:, :size]) - _squares(embedded[:, size:]), 1e-12))


def _nearest_with_a_witness(similar: np.ndarray, of_chosen_class: np.ndarray, top: int) -> np.ndarray:
    """The nearest references. If none is of the chosen class, the last gives way to the nearest that is."""
    nearest = smallest(-similar, top)
    lacking = ~np.take_along_axis(of_chosen_class, nearest, axis=1).any(axis=1)
    nearest[lacking, -1] = np.where(of_chosen_class[lacking], similar[lacking], -np.inf).argmax(axis=1)
    return nearest


def _squares(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def _gaussian(products: np.ndarray, row_squares: np.ndarray, column_squares: np.ndarray) -> np.ndarray:
    return np.exp(-_SVM_GAMMA * (row_squares[:, None] + column_squares - 2 * products))


def _class_means(points: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return np.stack([points[classes == code].mean(axis=0) for code in range(classes.max() + 1)])


def _scales(descriptors: np.ndarray) -> np.ndarray:
    """Factors that even out the network's values, and give each block its share of a total variance of 1."""
    variances = descriptors.var(axis=0) + 1e-12
    blocks = blocks_of(variances)
    # With few photos a value's own variance is mostly chance, so its block's is mixed in.
    evened = 1 / (blocks + blocks.mean(axis=1, keepdims=True) * 10 / len(descriptors))
    network = evened * (BLOCK_SHARES / (evened * blocks).sum(axis=1))[:, None]
    colour = np.full(COLOUR_BINS, COLOUR_SHARE / max(variances[-COLOUR_BINS:].sum(), 0.01))
    return np.sqrt(np.append(network, colour) / (BLOCK_SHARES.sum() + COLOUR_SHARE)).astype(np.float32)


def _even_sample(classes: np.ndarray, seed: int) -> np.ndarray:
    """All photos, or if there are too many for a dense kernel, as many of each class as fit."""
    order = np.random.default_rng(seed).permutation(len(classes))
    order = order[np.argsort(classes[order], kind="stable")]
    rank_in_class = np.arange(len(order)) - np.searchsorted(classes[order], classes[order])
    count = max(_MOST_PHOTOS_FITTED, classes.max() + 1)
    return np.sort(order[np.argsort(rank_in_class, kind="stable")[:count]])


def _nuisance(points: np.ndarray, products: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """N for which 1 − NᵀN is proportional to the inverse of the within-class scatter plus a floor."""
    from scipy.linalg import eigh

    within = products - _class_means(products, classes)[classes]
    within = within.T - _class_means(within.T, classes)[classes]
    scatter, mixes = eigh(within, driver="evd")
    # The directions that are left out all count as the strongest of them.
    rest = scatter[-_MOST_DIRECTIONS - 1].clip(0) if len(scatter) > _MOST_DIRECTIONS else 0
    kept = np.flatnonzero(scatter > rest + 1e-4)
    gains = np.sqrt((scatter[kept] - rest) / (scatter[kept] + _SCATTER_FLOOR) / scatter[kept])
    return ((mixes[:, kept] * gains).T @ (points - _class_means(points, classes)[classes])).astype(np.float32)


def _machines(products: np.ndarray, fitted: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, ...]:
    """The large classes, and the coefficients and intercept of each one's machine against the rest."""
    large = np.flatnonzero(np.bincount(classes[fitted]) >= _LARGE_CLASS)
    large = large if len(large) > 1 else large[:0]
    support, intercepts = np.zeros((len(classes), len(large)), np.float32), np.zeros(len(large), np.float32)
    if len(large):
        from sklearn.svm import SVC

        kernel = _gaussian(products, products.diagonal(), products.diagonal()).astype(np.float64)
        for column, code in enumerate(large):
            machine = SVC(kernel="precomputed", C=_SVM_COST).fit(kernel, classes[fitted] == code)
            support[fitted[machine.support_], column] = machine.dual_coef_[0]
            intercepts[column] = machine.intercept_[0]
    return large, support, intercepts
