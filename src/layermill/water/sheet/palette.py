"""A sheet's colours: its paper, its clusters, and which of them are water."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from layermill.water.sheet.clustering import bin_centres, colour_bins, fuzzy_c_means, histogram
from layermill.water.sheet.ink import BLUE_STEPS, blueness

_WATER_BLUENESS = 0.065
# Counts to this power let a rare ink have a cluster. Plain counts spend all twelve on shades of paper.
_TEMPERING = 0.25
_LIGHTNESS_WEIGHT = 0.25


@dataclass(frozen=True)
class Cluster:
    """One swatch. Numbers run from 1, bluest first; `share` is of the pixels inside the frame.

    `role` is what its colour suggests: water, faded water, paper, tint, black, red, brown, purple or other.
    """

    number: int
    colour: str
    share: float
    blueness: float
    role: str
    water: bool


def hex_colour(rgb: np.ndarray) -> str:
    return "#" + np.clip(np.rint(rgb), 0, 255).astype(np.uint8).tobytes().hex()


def paper_colour(rgb: np.ndarray) -> np.ndarray:
    """The uint8 colour of bare paper among (3, n) pixels: what has lost neither red nor blue to an ink."""
    reddest = rgb[:, rgb[0] >= 0.95 * np.percentile(rgb[0], 97)]
    # A white label or tear is brighter still, but covers less than this.
    bluest = np.percentile(reddest[2], 96)
    paper = np.median(reddest[:, np.abs(reddest[2] - 0.97 * bluest) <= 0.03 * bluest + 1], axis=1)
    if paper[2] > 1.25 * paper[0] or not np.isfinite(paper).all():  # no paper shows: all of it is water
        paper[:] = bluest
    return np.maximum(paper, 1).astype(np.uint8)


def _lab(relative: np.ndarray) -> np.ndarray:
    """CIE Lab of (n, 3) sRGB colours, where 1 is white, with lightness weighted down."""
    from skimage.color import rgb2lab

    return rgb2lab(relative) * (_LIGHTNESS_WEIGHT, 1, 1)


def _nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The nearest centre has the highest membership, whatever the fuzziness."""
    return (np.sum(centres**2, axis=1) - 2 * points @ centres.T).argmin(axis=1).astype(np.uint8)


@dataclass(frozen=True)
class Palette:
    """Clusters, indexed from 0. `table` gives the cluster of each colour bin."""

    paper: np.ndarray
    colours: np.ndarray
    shares: np.ndarray
    table: np.ndarray
    bits: int
    #: Below 1 on a sheet whose darkest ink has faded, and so all its inks.
    contrast: float

    @classmethod
    def of(
        cls, rgb: np.ndarray, paper: np.ndarray, *, plain: bool, clusters: int, fuzziness: float, seed: int
    ) -> "Palette":
        """Cluster (3, n) pixels: in Lab with tempered counts, or in the paper's `plain` RGB form."""
        bits = 6 if plain else 5
        colours, counts = histogram(rgb, bits)
        points, every = (c if plain else _lab(c / paper) for c in (colours, bin_centres(bits)))
        centres = fuzzy_c_means(points, counts if plain else counts**_TEMPERING, clusters, fuzziness, seed)
        used, member = np.unique(_nearest(points, centres), return_inverse=True)
        sizes = np.bincount(member, counts)
        means = np.column_stack([np.bincount(member, counts * part) for part in colours.T]) / sizes[:, None]
        darkest = np.quantile(colours[:, 1], 0.003, weights=counts, method="inverted_cdf") / paper[1]
        contrast = float(np.clip((1 - darkest) / 0.55, 0.6, 1))
        order = np.lexsort((-sizes, -blueness(means.T.astype(np.uint8), paper).astype(int)))
        return cls(
            paper,
            means[order],
            sizes[order] / sizes.sum(),
            _nearest(every, centres[used][order]),
            bits,
            contrast,
        )

    def classify(self, rgb: np.ndarray) -> np.ndarray:
        return self.table.take(colour_bins(rgb, self.bits))

    def shows(self, clusters: np.ndarray, rgb: np.ndarray) -> np.ndarray:
        """Which pixels belong to the clusters that are true."""
        return clusters[self.table].take(colour_bins(rgb, self.bits))

    @cached_property
    def relative(self) -> np.ndarray:
        """Each cluster's colour as if the paper were white, from 0 to about 1."""
        return self.colours / self.paper

    @cached_property
    def blueness(self) -> np.ndarray:
        return blueness(self.colours.T.astype(np.uint8), self.paper) / BLUE_STEPS

    @cached_property
    def blue(self) -> np.ndarray:
        """The clusters that are water unless the user says otherwise."""
        return self.blueness >= _WATER_BLUENESS * self.contrast

    @cached_property
    def bare(self) -> np.ndarray:
        """The clusters that are unprinted paper."""
        return ~self.blue & (self.relative.min(axis=1) > 0.9)

    @cached_property
    def ground(self) -> np.ndarray:
        """Paper and the light tints that cover much of it, which cannot hide water."""
        return self.bare | (~self.blue & (self.shares > 0.03) & (self.relative.max(axis=1) > 0.78))

    def role(self, index: int) -> str:
        red, green, blue = self.relative[index]
        if self.blue[index]:
            return "water" if self.blueness[index] >= 0.6 * self.blueness.max() else "faded water"
        if self.ground[index]:
            return "paper" if self.bare[index] else "tint"
        if np.ptp(self.relative[index]) < 0.14:
            return "black" if green < 0.6 else "other"
        if min(red, blue) > green + 0.08:
            return "purple"
        if red > green + 0.1:
            return "red" if green - blue < 0.25 * (red - green) else "brown"
        return "other"

    def closest(self, relative: np.ndarray) -> int | None:
        """The cluster that has this paper-relative colour, if the sheet has one like it."""
        distances = np.linalg.norm(_lab(self.relative) - _lab(relative[None]), axis=1)
        # A pale ink from another sheet must not be matched to this one's paper.
        from_paper = np.linalg.norm(_lab(relative[None]) - _lab(np.ones((1, 3))))
        return int(distances.argmin()) if distances.min() < np.clip(from_paper / 2, 3, 12) else None

    def same_ink(self, index: int) -> np.ndarray:
        """The clusters that are the ink of this one, printed at least half as strongly."""
        taken = 1 - self.relative
        strength = np.linalg.norm(taken, axis=1) + 1e-9
        alike = taken @ taken[index] / (strength * strength[index]) > 0.985
        coloured = np.ptp(taken[index]) > 0.25 * strength[index]
        others = alike & coloured & (strength > 0.5 * strength[index]) & ~self.bare
        return others | (np.arange(len(taken)) == index)

    def swatches(self, water: np.ndarray) -> list[Cluster]:
        return [
            Cluster(
                at + 1, hex_colour(rgb), float(self.shares[at]), float(self.blueness[at]), self.role(at), on
            )
            for at, (rgb, on) in enumerate(zip(self.colours, water.tolist(), strict=True))
        ]
