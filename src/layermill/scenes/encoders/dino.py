"""Statistics of a pretrained DINOv2's patch features, from early layers (texture, light) to the last."""

import zlib
from collections import ChainMap
from functools import lru_cache, partial

import numpy as np
from PIL import Image

from layermill.nets.ops import Ops, Tensor
from layermill.nets.runtime import load_predictor
from layermill.nets.weights import StoredArrays, pretrained_arrays
from layermill.scenes.encoders.transformer import NORM_EPSILON, Layer, cut_into_patches

DEFAULT_WEIGHTS = "facebook/dinov2-small"

_PATCH = 14  # pixels a side
_MIN_PATCHES_A_SIDE = 4
_DEPTH = 12
#: The layers, counted from 0, whose mean patch is kept besides the last one's.
_TAPPED_LAYERS = (2, 5, 7, 9)
_PROJECTION = "embeddings.patch_embeddings.projection"
_ATTENTION_INPUTS = ("attention.attention.query", "attention.attention.key", "attention.attention.value")
_LAST_SCALES = f"encoder.layer.{_DEPTH - 1}.layer_scale2.lambda1"
# The normalisation that the weights were trained with.
_IMAGENET_MEAN = 255 * np.array([[0.485], [0.456], [0.406]], np.float32)
_IMAGENET_STD = 255 * np.array([[0.229], [0.224], [0.225]], np.float32)
#: Added to pixel values of 0 to 255 before their logarithm is taken, so that noise in shadows is damped.
_BLACK_OFFSET = 12
#: The free parameter of Keys' cubic kernel, as torch sets it.
_CUBIC_A = -0.75


def is_dino(arrays: StoredArrays) -> bool:
    """Tell whether weights are those of DINOv2 small or base."""
    others = (f"encoder.layer.{_DEPTH}.layer_scale2.lambda1", "embeddings.register_tokens")
    return _LAST_SCALES in arrays and not any(name in arrays for name in others)


def checksum(arrays: StoredArrays) -> str:
    """Return a short text that tells these weights from others."""
    return f"{zlib.crc32(arrays[_LAST_SCALES].astype(np.float32).tobytes()):08x}"


def resize_to_patches(image: Image.Image, patches: int) -> np.ndarray:
    """Resize the whole photo to about so many patches, in nearly its own proportions."""
    rows = round((patches * image.height / image.width) ** 0.5)
    rows = int(np.clip(rows, _MIN_PATCHES_A_SIDE, patches // _MIN_PATCHES_A_SIDE))
    columns = round(patches / rows)
    return np.asarray(image.resize((columns * _PATCH, rows * _PATCH), Image.Resampling.BICUBIC))


class Dino:
    """DINOv2, run from its published weights.

    Parameters
    ----------
    source : str
        A Hugging Face name or a folder with the weights of DINOv2 small or base.
    device : str
        Where the network runs.
    int8 : bool
        Whether a CPU may multiply in 8-bit integers.
    """

    def __init__(self, source: str, device: str, int8: bool = True) -> None:
        arrays = pretrained_arrays(source)
        self.checksum = checksum(arrays)
        stored = arrays["embeddings.position_embeddings"][0].astype(np.float32)
        side = round((len(stored) - 1) ** 0.5)
        self._patch_positions = stored[1:].reshape(side, side, -1)
        # The class token enters as a patch of zeros, which the projection turns into its bias.
        self._class_token = stored[:1] + arrays["embeddings.cls_token"][0] - arrays[f"{_PROJECTION}.bias"]
        self._positions = lru_cache(16)(self._resized_positions)
        layers, prepared = _layers(arrays, int8)
        example = [np.zeros((1, 3 * _PATCH**2), np.float32), self._class_token]
        weights = ChainMap(prepared, arrays)  # type: ignore[arg-type]
        self._predict = load_predictor(partial(_define, layers), weights, example, device)

    def describe(self, picture: np.ndarray) -> np.ndarray:
        """Compute ten statistics of a picture's patch features.

        Parameters
        ----------
        picture : ndarray
            An RGB picture from `resize_to_patches`.

        Returns
        -------
        ndarray of shape (10, width)
            Blocks 0 to 3 are the mean patch of four inner layers. The rest are of the last layer: the
            patches' standard deviation and mean, the class token, and the features' covariance with the
            patches' brightness, redness and blueness.
        """
        patches = cut_into_patches(picture, _PATCH)
        standardised = ((patches - _IMAGENET_MEAN) / _IMAGENET_STD).reshape(len(patches), -1)
        positions = self._positions(picture.shape[0] // _PATCH, picture.shape[1] // _PATCH)
        *inner, last = self._predict(np.pad(standardised, ((1, 0), (0, 0))), positions)
        mean = last[1:].mean(axis=0)
        deviations = last[1:] - mean
        spread = np.sqrt(np.square(deviations).mean(axis=0))
        colour_covariance = _opponent_colours(patches) @ deviations / len(patches)
        inner_means = [tokens[1:].mean(axis=0) for tokens in inner]
        return np.vstack([*inner_means, spread, mean, last[0], colour_covariance])

    def _resized_positions(self, rows: int, columns: int) -> np.ndarray:
        """Return the class token and the position embeddings, interpolated to a grid of patches."""
        side = len(self._patch_positions)
        down = np.tensordot(_bicubic_weights(side, rows), self._patch_positions, 1)
        grid = _bicubic_weights(side, columns) @ down
        return np.vstack([self._class_token, grid.reshape(rows * columns, -1)])


def _define(layers: list[Layer], ops: Ops, patches: Tensor, positions: Tensor) -> list[Tensor]:
    tokens = ops.linear(patches, _PROJECTION, layers[0].width) + positions
    outputs = []
    for number, layer in enumerate(layers):
        tokens = layer.apply(ops, tokens)
        if number in _TAPPED_LAYERS:
            outputs.append(ops.layer_norm(tokens, "plain_norm", epsilon=1e-5))
    return [*outputs, ops.layer_norm(tokens, "layernorm", NORM_EPSILON)]


def _layers(arrays: StoredArrays, int8: bool) -> tuple[list[Layer], dict[str, np.ndarray]]:
    """Return the layers, and the weights that they need besides the published ones."""
    hidden_width, width = arrays.sliceable("encoder.layer.0.mlp.fc1.weight").get_shape()
    layers = []
    prepared = {"plain_norm.weight": np.ones(width), "plain_norm.bias": np.zeros(width)}
    prepared[f"{_PROJECTION}.weight"] = arrays[f"{_PROJECTION}.weight"].reshape(width, -1)
    for number in range(_DEPTH):
        prefix = f"encoder.layer.{number}"
        layer = Layer(prefix, ("norm1", "norm2"), "attention.output.dense", width, hidden_width, "none", int8)
        layers.append(layer)
        prepared |= layer.joined(arrays, _ATTENTION_INPUTS)
        # DINOv2 scales what each half of a layer adds, which the dense layer before can do for nothing.
        for dense, scales in ((layer.attention_output, "layer_scale1"), ("mlp.fc2", "layer_scale2")):
            gains = arrays[f"{prefix}.{scales}.lambda1"]
            prepared[f"{prefix}.{dense}.weight"] = arrays[f"{prefix}.{dense}.weight"] * gains[:, None]
            prepared[f"{prefix}.{dense}.bias"] = arrays[f"{prefix}.{dense}.bias"] * gains
    return layers, prepared


def _bicubic_weights(length: int, new_length: int) -> np.ndarray:
    """Return the matrix that resamples one axis with Keys' kernel, repeating the values at its ends."""
    centres = (np.arange(new_length) + 0.5) * length / new_length - 0.5
    taps = np.floor(centres)[:, None] + np.arange(-1, 3)
    distance = np.abs(centres[:, None] - taps)
    near = (_CUBIC_A + 2) * distance**3 - (_CUBIC_A + 3) * distance**2 + 1
    far = _CUBIC_A * (distance**3 - 5 * distance**2 + 8 * distance - 4)
    weights = np.zeros((new_length, length), np.float32)
    columns = taps.clip(0, length - 1).astype(int)
    np.add.at(weights, (np.arange(new_length)[:, None], columns), np.where(distance <= 1, near, far))
    return weights


def _opponent_colours(patches: np.ndarray) -> np.ndarray:
    """Return each patch's log brightness, redness and blueness, with shape (3, patches)."""
    red, green, blue = np.log(patches + _BLACK_OFFSET).mean(axis=2).T
    return np.stack([(red + green + blue) / 3, red - green, blue - green])
