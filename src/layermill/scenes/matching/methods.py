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
from layermill.scenes.descriptors.gabor import BANKS
from layermill.scenes.descriptors.layout import SUBJECT_BLOCK, TEXTURE_BLOCK, colour_histogram, network_blocks
from layermill.scenes.descriptors.neighbours import normalise
from layermill.scenes.matching.voting import LMNN_FORMS, VotingMatcher
from layermill.scenes.matching.whitening import WhiteningMatcher

if TYPE_CHECKING:
    from layermill.scenes.descriptors.dino import Dino

#: How much of the default method's appearance is texture. The rest is the subject.
_TEXTURE_SHARE = 0.75


@dataclass(frozen=True)
class AutoMethod:
    """The default method: DINOv2 features and colour, compared after within-class whitening.

    Attributes
    ----------
    weights : str
        The network's weights, as a Hugging Face name or a folder.
    checksum : str or None
        Ties a model to the weights that described its references.
    """

    weights: str = "facebook/dinov2-small"
    checksum: str | None = None

    name: ClassVar[str] = "auto"
    matcher: ClassVar[type[WhiteningMatcher]] = WhiteningMatcher
    #: Photos whose appearances are nearer than this are near-duplicates.
    duplicate_distance: ClassVar[float] = 0.03

    def with_weights(self, weights: PathLike) -> Self:
        """Return this method with other weights. A folder is kept by its full path, to be found again."""
        return replace(self, weights=str(Path(weights).absolute() if Path(weights).exists() else weights))

    def loaded(self, device: str) -> Self:
        """Return this method with its network loaded and checked."""
        require_extra("torch", "deep", "The auto method (unlike `method='gist'`)")
        return replace(self, checksum=self._network(device).checksum)

    def _network(self, device: str) -> "Dino":
        """Load the network and check its weights. Each worker does so for its own copy."""
        from layermill.scenes.descriptors.dino import load_dino

        network = load_dino(self.weights, device)
        if self.checksum not in (None, network.checksum):
            raise InputError(
                f"{self.weights}: are not the weights that trained the model. Point `weights` at those."
            )
        return network

    @contextmanager
    def single_threaded(self) -> Iterator[None]:
        """Keep torch to one thread."""
        from layermill.nets.devices import torch_threads

        with torch_threads(1):
            yield

    def describe(self, images: Sequence[Image.Image], device: str) -> np.ndarray:
        """Return each picture's DINOv2 statistics followed by its colour histogram."""
        from layermill.scenes.descriptors.dino import resize_to_patches

        pictures = [resize_to_patches(image) for image in images]
        with self.single_threaded():  # on a worker too
            statistics = self._network(device).describe(pictures).reshape(len(images), -1)
        colours = [colour_histogram(picture) for picture in pictures]
        return np.hstack([statistics, colours]).astype(np.float16)

    def appearance(self, descriptors: np.ndarray) -> np.ndarray:
        """Return unit vectors that compare photos without regard to any classes."""
        blocks = network_blocks(descriptors)
        texture = normalise(blocks[:, TEXTURE_BLOCK].astype(np.float32))
        subject = normalise(blocks[:, SUBJECT_BLOCK].astype(np.float32))
        return np.hstack([_TEXTURE_SHARE**0.5 * texture, (1 - _TEXTURE_SHARE) ** 0.5 * subject])

    def fit(self, descriptors: np.ndarray, classes: np.ndarray, seed: int) -> WhiteningMatcher:
        """Fit this method's matcher to the references."""
        return WhiteningMatcher.fit(descriptors.astype(np.float32), classes, seed)


@dataclass(frozen=True)
class GistMethod:
    """The paper's method: GIST, PCA, large-margin nearest neighbour and a vote.

    Attributes
    ----------
    bank : {'half-peak', 'classic'}
        The Gabor filter bank.
    lmnn : {'kernel', 'linear', 'weighted'}
        The form of LMNN.
    """

    bank: str = "half-peak"
    lmnn: str = "kernel"

    name: ClassVar[str] = "gist"
    matcher: ClassVar[type[VotingMatcher]] = VotingMatcher
    duplicate_distance: ClassVar[float] = 0.005

    def __post_init__(self) -> None:
        if self.bank not in BANKS:
            raise OptionError(f"`bank` must be {' or '.join(BANKS)}, not {self.bank}.")
        if self.lmnn not in LMNN_FORMS:
            raise OptionError(f"`lmnn` must be {' or '.join(LMNN_FORMS)}, not {self.lmnn}.")

    def loaded(self, device: str) -> Self:
        """Return this method as it is, since it has no network."""
        return self

    @contextmanager
    def single_threaded(self) -> Iterator[None]:
        """Keep BLAS to one thread."""
        from threadpoolctl import threadpool_limits

        with threadpool_limits(1):
            yield

    def describe(self, images: Sequence[Image.Image], device: str) -> np.ndarray:
        """Return each picture's GIST descriptor."""
        from layermill.scenes.descriptors.gist import gist

        return np.stack([gist(np.asarray(image), self.bank) for image in images])

    def appearance(self, descriptors: np.ndarray) -> np.ndarray:
        """Return unit vectors that compare photos without regard to any classes."""
        return normalise(descriptors)

    def fit(self, descriptors: np.ndarray, classes: np.ndarray, seed: int) -> VotingMatcher:
        """Fit this method's matcher to the references."""
        return VotingMatcher.fit(descriptors, classes, self.lmnn, seed)


Method = AutoMethod | GistMethod
METHODS: dict[str, type[Method]] = {"auto": AutoMethod, "gist": GistMethod}


def choose_method(
    name: str | None, *, bank: str | None, lmnn: str | None, weights: PathLike | None, base: Method | None
) -> Method:
    """Return the method that the options of `train` ask for. `base` is that of a model being added to."""
    if name is not None and name not in METHODS:
        raise OptionError(f"`method` must be {' or '.join(METHODS)}, not {name}.")
    method = base or METHODS[name or "auto"]()
    if name not in (None, method.name):
        raise OptionError(f"`add_to` keeps the model's method, {method.name}. Leave out `method`.")
    if isinstance(method, AutoMethod):
        if bank is not None or lmnn is not None:
            raise OptionError("`bank` and `lmnn` belong to the gist method. Add `method='gist'`.")
        return method if weights is None else method.with_weights(weights)
    if weights is not None:
        raise OptionError("The gist method uses no network. Leave out `weights`.")
    if base and bank not in (None, method.bank):
        raise OptionError(f"`add_to` keeps the model's bank, {method.bank}. Leave out `bank`.")
    return GistMethod(bank or method.bank, lmnn or method.lmnn)
