"""A sheet's colours: its paper, its colour clusters, and which of them are water.

The thresholds that name an ink by its colour are set by hand, not fitted.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from layermill.water.sheet.clustering import bin_centres, colour_bins, fuzzy_c_means, histogram
from layermill.water.sheet.ink import BLUE_STEPS, blueness

_WATER_BLUENESS = 0.065
# Counts to this power let a rare ink have a cluster. Plain counts spend all twelve on shades of paper.
_TEMPERING = 0.25
_LIGHTNESS_WEIGHT = 0.25
# On a sheet that has not faded, the darkest ink absorbs at least this share of the green light.
_FRESH_BLACK = 0.55
# Two clusters are one ink if the cosine between their absorptions exceeds this: an angle of 10°.
_SAME_HUE = 0.985
# The primaries and the white point of sRGB, in CIE XYZ.
_XYZ_OF_RGB = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_D65_WHITE = np.array([0.95047, 1.0, 1.08883])


@dataclass(frozen=True)
class Cluster:
    """One colour cluster of a sheet, as the report shows it.

    Attributes
    ----------
    number : int
        From 1, bluest first. `water_clusters`, `also` and `Water.switched` take these numbers.
    colour : str
        Its mean colour, as ``#rrggbb``.
    share : float
        Its share of the pixels inside the map frame.
    blueness : float
        The share of the paper's blue light that it keeps, less its share of the red.
    role : str
        What its colour suggests: water, faded water, paper, tint, black, red, brown, purple or other.
    water : bool
        Whether it is taken as water.
    """

    number: int
    colour: str
    share: float
    blueness: float
    role: str
    water: bool


@dataclass(frozen=True)
class Clustering:
    """How to cluster a sheet's colours: in Lab with tempered counts, or as the paper does, in `plain_rgb`."""

    clusters: int = 12
    fuzziness: float = 2.0
    seed: int = 0
    plain_rgb: bool = False


@dataclass(frozen=True)
class Palette:
    """A sheet's colour clusters, indexed from 0, bluest first.

    Attributes
    ----------
    paper : (3,) uint8 array
        The colour of bare paper.
    colours : (clusters, 3) array
        Each cluster's mean colour.
    shares : (clusters,) array
        Each cluster's share of the pixels.
    cluster_of_bin : uint8 array
        The cluster of each bin of the colour histogram.
    bits : int
        How many bits of each channel those bins keep.
    contrast : float
        From 0.6 to 1. It is below 1 on a sheet whose darkest ink has faded, and so all its inks.
    """

    paper: np.ndarray
    colours: np.ndarray
    shares: np.ndarray
    cluster_of_bin: np.ndarray
    bits: int
    contrast: float

    @classmethod
    def of(cls, rgb: np.ndarray, paper: np.ndarray, clustering: Clustering) -> "Palette":
        """Cluster (3, n) uint8 pixels by fuzzy C-means."""
        bits = 6 if clustering.plain_rgb else 5
        colours, counts = histogram(rgb, bits)
        weights = counts if clustering.plain_rgb else counts**_TEMPERING

        def features(colours: np.ndarray) -> np.ndarray:
            return colours if clustering.plain_rgb else _lab(colours / paper)

        points = features(colours)
        centres = fuzzy_c_means(points, weights, clustering.clusters, clustering.fuzziness, clustering.seed)
        used, cluster = np.unique(_nearest(points, centres), return_inverse=True)
        sizes = np.bincount(cluster, counts)
        sums = np.column_stack([np.bincount(cluster, counts * channel) for channel in colours.T])
        means = sums / sizes[:, None]
        bluest_first = np.lexsort((-sizes, -blueness(means.T.astype(np.uint8), paper).astype(int)))
        return cls(
            paper=paper,
            colours=means[bluest_first],
            shares=sizes[bluest_first] / sizes.sum(),
            cluster_of_bin=_nearest(features(bin_centres(bits)), centres[used][bluest_first]),
            bits=bits,
            contrast=_contrast(colours, counts, paper),
        )

    def classify(self, rgb: np.ndarray) -> np.ndarray:
        """Return the cluster of each uint8 colour in (3, ...)."""
        return self.cluster_of_bin.take(colour_bins(rgb, self.bits))

    def pixels_in(self, selected: np.ndarray, rgb: np.ndarray) -> np.ndarray:
        """Return which colours in (3, ...) belong to the clusters for which `selected` is true."""
        return selected[self.cluster_of_bin].take(colour_bins(rgb, self.bits))

    @cached_property
    def relative(self) -> np.ndarray:
        """Each cluster's colour as if the paper were white, from 0 to about 1."""
        return self.colours / self.paper

    @cached_property
    def blueness(self) -> np.ndarray:
        """Each cluster's blueness against the paper."""
        return blueness(self.colours.T.astype(np.uint8), self.paper) / BLUE_STEPS

    @cached_property
    def blue(self) -> np.ndarray:
        """Which clusters are water unless the user says otherwise."""
        return self.blueness >= _WATER_BLUENESS * self.contrast

    @cached_property
    def bare(self) -> np.ndarray:
        """Which clusters are unprinted paper."""
        return ~self.blue & (self.relative.min(axis=1) > 0.9)

    @cached_property
    def background(self) -> np.ndarray:
        """Which clusters are paper, or light tints that cover much of it. Neither can hide water."""
        widespread = self.shares > 0.03
        light = self.relative.max(axis=1) > 0.78
        return self.bare | (~self.blue & widespread & light)

    def role(self, index: int) -> str:
        """Name what a cluster's colour suggests that it is."""
        red, green, blue = self.relative[index]
        if self.blue[index]:
            return "water" if self.blueness[index] >= 0.6 * self.blueness.max() else "faded water"
        if self.background[index]:
            return "paper" if self.bare[index] else "tint"
        if np.ptp(self.relative[index]) < 0.14:
            return "black" if green < 0.6 else "other"
        if min(red, blue) > green + 0.08:
            return "purple"
        if red > green + 0.1:
            return "red" if green - blue < 0.25 * (red - green) else "brown"
        return "other"

    def closest(self, relative: np.ndarray) -> int | None:
        """Find the cluster that has this paper-relative colour, or None if the sheet has none like it."""
        wanted = _lab(relative[None])
        distances = np.linalg.norm(_lab(self.relative) - wanted, axis=1)
        # A pale ink from another sheet must not be matched to this one's paper.
        from_paper = np.linalg.norm(wanted - _lab(np.ones((1, 3))))
        tolerance = np.clip(from_paper / 2, 3, 12)
        return int(distances.argmin()) if distances.min() < tolerance else None

    def same_ink(self, index: int) -> np.ndarray:
        """Return which clusters are the ink of this one, printed at least half as strongly."""
        absorbed = 1 - self.relative
        strength = np.linalg.norm(absorbed, axis=1) + 1e-9
        same_hue = absorbed @ absorbed[index] / (strength * strength[index]) > _SAME_HUE
        has_hue = np.ptp(absorbed[index]) > 0.25 * strength[index]
        same = same_hue & has_hue & (strength > 0.5 * strength[index]) & ~self.bare
        same[index] = True
        return same

    def swatches(self, water: np.ndarray) -> list[Cluster]:
        """Describe every cluster, given which of them are taken as `water`."""
        return [
            Cluster(
                number=index + 1,
                colour=hex_colour(colour),
                share=float(self.shares[index]),
                blueness=float(self.blueness[index]),
                role=self.role(index),
                water=bool(water[index]),
            )
            for index, colour in enumerate(self.colours)
        ]


def hex_colour(rgb: np.ndarray) -> str:
    """Spell a colour from 0 to 255 as ``#rrggbb``."""
    return "#" + np.clip(np.rint(rgb), 0, 255).astype(np.uint8).tobytes().hex()


def paper_colour(rgb: np.ndarray) -> np.ndarray:
    """Find the uint8 colour of bare paper among (3, n) pixels: that which has lost neither red nor blue."""
    reddest = rgb[:, rgb[0] >= 0.95 * np.percentile(rgb[0], 97)]
    # A white label or tear is brighter still, but covers less than this.
    bluest = np.percentile(reddest[2], 96)
    unprinted = np.abs(reddest[2] - 0.97 * bluest) <= 0.03 * bluest + 1
    paper = np.median(reddest[:, unprinted], axis=1)
    if paper[2] > 1.25 * paper[0] or not np.isfinite(paper).all():  # no paper shows: all of it is water
        paper[:] = bluest
    return np.maximum(paper, 1).astype(np.uint8)


def _contrast(colours: np.ndarray, counts: np.ndarray, paper: np.ndarray) -> float:
    darkest = np.quantile(colours[:, 1], 0.003, weights=counts, method="inverted_cdf") / paper[1]
    return float(np.clip((1 - darkest) / _FRESH_BLACK, 0.6, 1))


def _lab(relative: np.ndarray) -> np.ndarray:
    """CIE Lab of (n, 3) sRGB colours, where 1 is white, with lightness weighted down."""
    # scikit-image has this too, but it imports SciPy, which takes longer than a small sheet's whole run.
    linear = np.where(relative > 0.04045, ((relative + 0.055) / 1.055) ** 2.4, relative / 12.92)
    xyz = np.einsum("nc,kc->kn", linear, _XYZ_OF_RGB) / _D65_WHITE[:, None]
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116)
    return np.column_stack([_LIGHTNESS_WEIGHT * (116 * y - 16), 500 * (x - y), 200 * (y - z)])


def _nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Each point's nearest centre, which has the highest membership whatever the fuzziness."""
    return (
        (np.sum(centres**2, axis=1) - 2 * np.einsum("pc,kc->pk", points, centres))
        .argmin(axis=1)
        .astype(np.uint8)
    )
