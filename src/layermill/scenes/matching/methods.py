"""What differs between the two methods: how a photo is described, and which matcher is fitted."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from PIL import Image

from layermill.errors import InputError, OptionError, require_extra
from layermill.gis.files import PathLike
from layermill.scenes.descriptors.embedding import SUBJECT_BLOCK, TEXTURE_BLOCK, blocks_of, colour_histogram
from layermill.scenes.descriptors.gabor import BANKS
from layermill.scenes.matching.matcher import unit
from layermill.scenes.matching.voting import FORMS, VotingMatcher
from layermill.scenes.matching.whitening import WhiteningMatcher

if TYPE_CHECKING:
    from layermill.scenes.descriptors.dino import Dino


@dataclass(frozen=True)
class AutoMethod:
    """DINOv2 and colour. `checksum` ties a model to the weights that described its references."""

    weights: str = "facebook/dinov2-small"
    checksum: str | None = None

    name: ClassVar[str] = "auto"
    matcher: ClassVar[type[WhiteningMatcher]] = WhiteningMatcher
    #: Photos whose appearances are nearer than this are near-duplicates.
    duplicate_distance: ClassVar[float] = 0.03

    def loading(self, weights: PathLike) -> Self:
        """This method with other weights. A folder is kept by its full path, so that it is found again."""
        return replace(self, weights=str(Path(weights).absolute() if Path(weights).exists() else weights))

    def ready(self, device: str) -> Self:
        """This method with its network loaded and checked."""
        require_extra("torch", "deep", "The auto method (unlike `method='gist'`)")
        return replace(self, checksum=self._network(device).checksum)

    def _network(self, device: str) -> "Dino":
        """Each worker loads its own copy, so each checks it."""
        from layermill.scenes.descriptors.dino import load_dino

        network = load_dino(self.weights, device)
        if self.checksum not in (None, network.checksum):
            raise InputError(
                f"{self.weights}: are not the weights that trained the model. Give those with `weights`."
            )
        return network

    @contextmanager
    def one_thread_a_task(self) -> Iterator[None]:
        from layermill.nets.devices import torch_threads

        with torch_threads(1):
            yield

    def describe(self, images: Sequence[Image.Image], device: str) -> np.ndarray:
        from layermill.scenes.descriptors.dino import fitted

        pictures = [fitted(image) for image in images]
        with self.one_thread_a_task():  # on a worker too
            statistics = self._network(device).describe(pictures).reshape(len(images), -1)
        return np.hstack([statistics, [colour_histogram(picture) for picture in pictures]]).astype(np.float16)

    def appearance(self, descriptors: np.ndarray) -> np.ndarray:
        """Unit vectors that compare photos without regard to any classes."""
        blocks = blocks_of(descriptors)
        textures, subject = (unit(blocks[:, at].astype(np.float32)) for at in (TEXTURE_BLOCK, SUBJECT_BLOCK))
        return np.hstack([0.75**0.5 * textures, 0.25**0.5 * subject])

    def fit(self, descriptors: np.ndarray, classes: np.ndarray, seed: int) -> WhiteningMatcher:
        return WhiteningMatcher.fit(descriptors.astype(np.float32), classes, seed)


@dataclass(frozen=True)
class GistMethod:
    """The paper's method, with one of the Gabor banks and one of the forms of LMNN."""

    bank: str = "half-peak"
    lmnn: str = "kernel"

    name: ClassVar[str] = "gist"
    matcher: ClassVar[type[VotingMatcher]] = VotingMatcher
    duplicate_distance: ClassVar[float] = 0.005

    def __post_init__(self) -> None:
        for option, value, allowed in (("bank", self.bank, BANKS), ("lmnn", self.lmnn, FORMS)):
            if value not in allowed:
                raise OptionError(f"--{option} {value} is not known. Use {' or '.join(allowed)}.")

    def ready(self, device: str) -> Self:
        return self

    @contextmanager
    def one_thread_a_task(self) -> Iterator[None]:
        from threadpoolctl import threadpool_limits

        with threadpool_limits(1):
            yield

    def describe(self, images: Sequence[Image.Image], device: str) -> np.ndarray:
        from layermill.scenes.descriptors.gist import gist

        return np.stack([gist(np.asarray(image), self.bank) for image in images])

    def appearance(self, descriptors: np.ndarray) -> np.ndarray:
        return unit(descriptors)

    def fit(self, descriptors: np.ndarray, classes: np.ndarray, seed: int) -> VotingMatcher:
        return VotingMatcher.fit(descriptors, classes, self.lmnn, seed)


Method = AutoMethod | GistMethod
METHODS: dict[str, type[Method]] = {"auto": AutoMethod, "gist": GistMethod}
