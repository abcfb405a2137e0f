"""Model-made labels for imagery that has none.

The network draws good outlines but mistakes fields and yards for roofs. A linear probe on DINOv2 draws
nothing finer than 3.5 m, but knows a field from a roof. Each covers for the other.
"""

from dataclasses import dataclass

import numpy as np
import shapely
import torch
from scipy import ndimage
from sklearn.linear_model import LogisticRegression
from transformers import AutoModel

from layermill.buildings.imagery.view import View
from layermill.buildings.model import Model
from layermill.buildings.polygons.extraction import extract
from layermill.buildings.polygons.footprints import patches
from layermill.buildings.training.scenes import Scene
from layermill.gis.ops.rasterize import Rasterized, shape_mask
from layermill.gis.parallel.runner import Runner
from layermill.gis.tiles import Window, tiles
from layermill.nets.devices import choose_device
from layermill.nets.encoders import standardised
from layermill.nets.hub import pretrained_folder

PATCH = 14


class Probe:
    """The chance that each patch of a view is building."""

    def __init__(self, scenes: list[Scene]) -> None:
        self.device = choose_device()
        folder = pretrained_folder("facebook/dinov2-small", ["config.json", "model.safetensors"])
        self.encoder = self.device.place(AutoModel.from_pretrained(folder).eval())
        features, built = [], []
        for scene in scenes:
            features.append(self._features(scene.view))
            rows, columns, _ = features[-1].shape
            mask = shape_mask(scene.polygons, scene.view.shape)[: rows * PATCH, : columns * PATCH]
            built.append(mask.reshape(rows, PATCH, columns, PATCH).mean(axis=(1, 3)).ravel() > 0.5)
        samples = np.vstack([each.reshape(-1, each.shape[2]) for each in features])
        self.classifier = LogisticRegression(C=0.003, max_iter=300).fit(samples, np.concatenate(built))

    def _features(self, view: View) -> np.ndarray:
        shape = view.shape[0] // PATCH, view.shape[1] // PATCH
        features = np.zeros((*shape, self.encoder.config.hidden_size), np.float32)
        for tile in tiles(shape, 24):
            seen = tile.grown(2, shape)
            rgb = view.read(Window(*(PATCH * edge for edge in seen)))[0].transpose(2, 0, 1)[None]
            with torch.no_grad(), self.device.autocast():
                tokens = self.encoder(standardised(self.device.tensor(rgb))).last_hidden_state[0, 1:]
            features[tile.slices] = tokens.float().reshape(*seen.shape, -1).cpu().numpy()[tile.within(seen)]
        return features

    def __call__(self, view: View) -> np.ndarray:
        features = self._features(view)
        chances = self.classifier.predict_proba(features.reshape(-1, features.shape[2]))[:, 1]
        return chances.reshape(features.shape[:2])


@dataclass(frozen=True)
class Turned:
    """A model whose maps are averaged over four quarter turns, which leave the direction maps as they are."""

    model: Model

    def network_on(self, device):
        network = self.model.network_on(device)
        return lambda rgb: (
            sum(network(device.tensor(rgb.rot90(k, (2, 3)))).float().rot90(-k, (2, 3)) for k in range(4)) / 4
        )


@dataclass(frozen=True)
class Unlabelled:
    """A view, the `ground` in it that may be used, and `roofs`: a coarse map of where buildings may be."""

    view: View
    ground: shapely.Geometry
    roofs: np.ndarray
    step: float  # the view's pixels in one of `roofs`
    largest_m2: float = np.inf  # of a building that is believed

    def _where(self, mask: np.ndarray) -> shapely.Geometry:
        return shapely.transform(shapely.union_all(patches(mask)), lambda xy: xy * self.step)

    def open_ground(self) -> Scene:
        """Only the ground that is clear of anything like a roof."""
        near_roofs = ndimage.binary_dilation(ndimage.uniform_filter(self.roofs, 2) > 0.3, iterations=2)
        return Scene(self.view, np.empty(0, object), self.ground - self._where(near_roofs))

    def labelled_by(self, model: Model) -> Scene:
        """Buildings on which both agree. Ground on which they differ, or either is unsure, is left out."""
        found = extract(self.view, Turned(model), "auto", Runner(torch.get_num_threads()), self.ground)
        numbers = np.arange(1, len(found.outlines) + 1)
        shrunk = shapely.transform(found.outlines, lambda xy: xy / self.step * 3)
        roofs = self.roofs.repeat(3, 0).repeat(3, 1)
        owners = Rasterized(roofs.shape, shrunk, numbers)[:, :]
        sums, counts = (
            np.bincount(owners.ravel(), each, len(numbers) + 1)[1:] for each in (roofs.ravel(), None)
        )
        support = sums / np.maximum(counts, 1)
        agreed = (support > 0.4) & (found.confidence > 0.75)
        agreed &= shapely.area(found.outlines) * self.view.pixel_m**2 < self.largest_m2
        unsure = shapely.union_all(shapely.buffer(found.outlines[~agreed & (support > 0.2)], 3, quad_segs=1))
        unclaimed = (roofs > 0.45) & ~ndimage.binary_dilation(
            owners > 0, iterations=max(round(24 / self.step), 1)
        )
        missed = ndimage.binary_dilation(ndimage.binary_opening(unclaimed, np.ones((4, 4))), iterations=4)
        left_out = unsure | shapely.transform(self._where(missed), lambda xy: xy / 3)
        kept = shapely.union_all(shapely.buffer(found.outlines[agreed], 2, quad_segs=1))
        return Scene(self.view, found.outlines[agreed], self.ground - (left_out - kept))
