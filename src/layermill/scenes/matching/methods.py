"""What differs between the methods: how a photo is described, and which matcher is fitted."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from PIL import Image

from layermill.errors import OptionError
from layermill.learn.modelfile import Arrays
from layermill.scenes.descriptors.gabor import BANKS
from layermill.scenes.descriptors.layout import (
    MEAN_BLOCK,
    SUBJECT_BLOCK,
    TEXTURE_BLOCK,
    colour_histogram,
    network_blocks,
)
from layermill.scenes.descriptors.neighbours import normalise
from layermill.scenes.encoders import dino, siglip
from layermill.scenes.encoders.loading import find_weights, load_network, remember_folder, shareable
from layermill.scenes.matching.regression import RegressionMatcher
from layermill.scenes.matching.voting import LMNN_FORMS, VotingMatcher
from layermill.scenes.matching.whitening import WhiteningMatcher
from layermill.scenes.naming.classes import descriptions_for
from layermill.scenes.naming.vectors import Names

#: SigLIP's share of a photo's appearance, where it takes part.
_SIGLIP_SHARE = 0.3


@dataclass(frozen=True)
class _Edition:
    """How DINOv2 describes a photo. A model keeps to the edition that described its references."""

    patches: int
    int8: bool
    #: The blocks that make up a photo's appearance, with their shares.
    appearance: dict[int, float]


_EDITIONS = {
    1: _Edition(256, int8=False, appearance={TEXTURE_BLOCK: 0.75, SUBJECT_BLOCK: 0.25}),
    2: _Edition(192, int8=True, appearance={TEXTURE_BLOCK: 0.65, MEAN_BLOCK: 0.35}),
}


@dataclass(frozen=True)
class AutoMethod:
    """The default method for sites: DINOv2 features and colour, compared after within-class whitening.

    Attributes
    ----------
    weights : str
        The network's weights, as a Hugging Face name or a folder.
    checksum : str or None
        Ties a model to the weights that described its references.
    edition : int
        The size and precision at which photos are described.
    """

    weights: str = dino.DEFAULT_WEIGHTS
    checksum: str | None = None
    edition: int = 2

    name: ClassVar[str] = "auto"
    encoders: ClassVar[str] = "DINOv2"
    matcher: ClassVar[type[WhiteningMatcher]] = WhiteningMatcher
    #: Photos whose appearances are nearer than this are near-duplicates.
    duplicate_distance: ClassVar[float] = 0.03

    def with_weights(self, given: Mapping[str, str]) -> Self:
        """Return this method with the `given` weights, or else with its own wherever they are now."""
        found = given.get("dino") or find_weights(self.weights, self.checksum, dino.DEFAULT_WEIGHTS)
        return replace(self, weights=found)

    def loaded(self, device: str) -> Self:
        """Return this method with its network loaded and checked."""
        checksum = self._network(device).checksum
        remember_folder(self.weights, checksum)
        return replace(self, checksum=checksum)

    def _network(self, device: str) -> dino.Dino:
        return load_network(dino.Dino, self.weights, self.checksum, device, _EDITIONS[self.edition].int8)

    def describe(self, images: Sequence[Image.Image], device: str) -> np.ndarray:
        """Return each picture's DINOv2 statistics followed by its colour histogram."""
        network = self._network(device)
        pictures = (dino.resize_to_patches(image, _EDITIONS[self.edition].patches) for image in images)
        return np.array(
            [np.append(network.describe(each), colour_histogram(each)) for each in pictures], np.float16
        )

    def appearance(self, descriptors: np.ndarray) -> np.ndarray:
        """Return unit vectors that compare photos without regard to any classes."""
        blocks = network_blocks(descriptors)
        shares = _EDITIONS[self.edition].appearance.items()
        return np.hstack(
            [share**0.5 * normalise(blocks[:, block].astype(np.float32)) for block, share in shares]
        )

    def among(self, classes: np.ndarray) -> Self:
        """Return the method for some of the classes, which is the same."""
        return self

    def fit(self, descriptors: np.ndarray, classes: np.ndarray, seed: int) -> WhiteningMatcher:
        """Fit this method's matcher to the references."""
        return WhiteningMatcher.fit(descriptors.astype(np.float32), classes, seed)

    def pack(self) -> tuple[dict[str, Any], Arrays]:
        """Return the settings and arrays that a model file holds."""
        return asdict(replace(self, weights=shareable(self.weights, dino.DEFAULT_WEIGHTS))), {}


@dataclass(frozen=True)
class SiglipExtractor:
    """Describes photos by SigLIP's picture tower. Its attributes are like those of `AutoMethod`."""

    weights: str
    checksum: str | None = None

    def loaded(self, device: str) -> Self:
        """Return this extractor with its network loaded and checked."""
        checksum = load_network(siglip.PictureTower, self.weights, self.checksum, device).checksum
        remember_folder(self.weights, checksum)
        return replace(self, checksum=checksum)

    def describe(self, images: Sequence[Image.Image], device: str) -> np.ndarray:
        """Return each picture's unit vector."""
        tower = load_network(siglip.PictureTower, self.weights, self.checksum, device)
        return np.array([tower.describe(image) for image in images], np.float16)


@dataclass(frozen=True)
class HabitatMethod:
    """The default method for habitats: DINOv2 and SigLIP, with what the class names say.

    Attributes
    ----------
    dino : AutoMethod
        Gives the start of a descriptor.
    siglip : SiglipExtractor
        Gives its end.
    descriptions : dict
        Each class's descriptions, in the order of the classes.
    names : Names
        The vectors of those texts, so that a run needs no text tower.
    """

    dino: AutoMethod
    siglip: SiglipExtractor
    descriptions: dict[str, list[str]]
    names: Names

    name: ClassVar[str] = "auto"
    encoders: ClassVar[str] = "DINOv2 and SigLIP 2"
    matcher: ClassVar[type[RegressionMatcher]] = RegressionMatcher
    duplicate_distance: ClassVar[float] = 0.03

    @classmethod
    def of(
        cls, described: dict[str, list[str]], weights: Mapping[str, str], base: AutoMethod | None = None
    ) -> Self:
        """Read the classes' texts, with the given `weights` or the published ones."""
        source = weights.get("siglip", siglip.DEFAULT_WEIGHTS)
        start = base or AutoMethod().with_weights(weights)
        return cls(start, SiglipExtractor(source), described, Names.of(described, source))

    def naming(self, labels: Sequence[str], described: Mapping[str, list[str]]) -> Self:
        """Return the method for these classes. They keep their descriptions, unless `described` anew."""
        descriptions = descriptions_for(labels, {**self.descriptions, **described})
        if list(descriptions.items()) == list(self.descriptions.items()):
            return self
        return replace(self, descriptions=descriptions, names=Names.of(descriptions, self.siglip.weights))

    def with_weights(self, given: Mapping[str, str]) -> Self:
        """Return this method with the `given` weights, or else with its own wherever they are now."""
        own = self.siglip
        found = given.get("siglip") or find_weights(own.weights, own.checksum, siglip.DEFAULT_WEIGHTS)
        return replace(self, dino=self.dino.with_weights(given), siglip=replace(own, weights=found))

    def loaded(self, device: str) -> Self:
        """Return this method with its networks loaded and checked."""
        return replace(self, dino=self.dino.loaded(device), siglip=self.siglip.loaded(device))

    def describe(self, images: Sequence[Image.Image], device: str) -> np.ndarray:
        """Return each picture's DINOv2 descriptor followed by SigLIP's."""
        return np.hstack([self.dino.describe(images, device), self.siglip.describe(images, device)])

    def dino_part(self, descriptors: np.ndarray) -> np.ndarray:
        """Return the descriptors that `dino` alone gives."""
        return descriptors[:, : -self.names.subjects.shape[1]]

    def siglip_part(self, descriptors: np.ndarray) -> np.ndarray:
        """Return SigLIP's unit vectors."""
        return descriptors[:, -self.names.subjects.shape[1] :].astype(np.float32)

    def appearance(self, descriptors: np.ndarray) -> np.ndarray:
        """Return unit vectors that compare photos without regard to any classes."""
        looks = (1 - _SIGLIP_SHARE) ** 0.5 * self.dino.appearance(self.dino_part(descriptors))
        return np.hstack([looks, _SIGLIP_SHARE**0.5 * self.siglip_part(descriptors)])

    def among(self, classes: np.ndarray) -> Self:
        """Return the method for some of the classes."""
        return replace(self, names=self.names.among(classes))

    def fit(self, descriptors: np.ndarray, classes: np.ndarray, seed: int) -> RegressionMatcher:
        """Fit this method's matcher to the references."""
        return RegressionMatcher.fit(descriptors.astype(np.float32), classes, self.names.classes, seed)

    def pack(self) -> tuple[dict[str, Any], Arrays]:
        """Return the settings and arrays that a model file holds."""
        arrays = dict(vars(self.names))
        settings = {
            "dino": self.dino.pack()[0],
            "siglip": asdict(
                replace(self.siglip, weights=shareable(self.siglip.weights, siglip.DEFAULT_WEIGHTS))
            ),
            "descriptions": self.descriptions,
            "subjects": arrays.pop("subject_names"),
        }
        return settings, arrays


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
    encoders: ClassVar[str] = "GIST"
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

    def with_weights(self, given: Mapping[str, str]) -> Self:
        """Return this method as it is, since it has no network."""
        return self

    def among(self, classes: np.ndarray) -> Self:
        """Return the method for some of the classes, which is the same."""
        return self

    def pack(self) -> tuple[dict[str, Any], Arrays]:
        """Return the settings and arrays that a model file holds."""
        return asdict(self), {}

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


Method = AutoMethod | HabitatMethod | GistMethod
METHODS: dict[str, type[AutoMethod | GistMethod]] = {"auto": AutoMethod, "gist": GistMethod}


def unpack_method(name: str, settings: dict[str, Any], arrays: Arrays) -> Method:
    """Rebuild a method from what its `pack` returned."""
    if name == "gist":
        return GistMethod(**settings)
    if "siglip" not in settings:
        return AutoMethod(**{"edition": 1, **settings})
    names = Names(subject_names=settings["subjects"], **arrays)
    extractor = SiglipExtractor(**settings["siglip"])
    return HabitatMethod(AutoMethod(**settings["dino"]), extractor, settings["descriptions"], names)


def may_use_siglip(weights: Mapping[str, str]) -> bool:
    """Someone who gives DINOv2's weights alone may be offline, so nothing more is downloaded."""
    return "siglip" in weights or not weights


def pile_method(weights: Mapping[str, str]) -> AutoMethod | HabitatMethod:
    """Return the method for photos that have no classes yet."""
    return HabitatMethod.of({}, weights) if may_use_siglip(weights) else AutoMethod().with_weights(weights)


def choose_method(
    name: str | None, *, bank: str | None, lmnn: str | None, weights: Mapping[str, str], base: Method | None
) -> Method:
    """Return the method that the options of `train` ask for. `base` is that of a model being added to."""
    if name is not None and name not in METHODS:
        raise OptionError(f"`method` must be {' or '.join(METHODS)}, not {name}.")
    method = base or METHODS[name or "auto"]()
    if name not in (None, method.name):
        raise OptionError(f"`add_to` keeps the model's method, {method.name}. Leave out `method`.")
    if not isinstance(method, GistMethod):
        if bank is not None or lmnn is not None:
            raise OptionError("`bank` and `lmnn` belong to the gist method. Add `method='gist'`.")
        return method.with_weights(weights)
    if weights:
        raise OptionError("The gist method uses no network. Leave out `weights`.")
    if base and bank not in (None, method.bank):
        raise OptionError(f"`add_to` keeps the model's bank, {method.bank}. Leave out `bank`.")
    return GistMethod(bank or method.bank, lmnn or method.lmnn)
