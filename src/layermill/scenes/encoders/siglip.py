"""SigLIP 2: towers for pictures and for text, whose vectors agree when a text describes a picture."""

import zlib
from collections import ChainMap
from collections.abc import Sequence
from functools import partial

import numpy as np
from PIL import Image

from layermill.nets.hub import pretrained_folder
from layermill.nets.ops import Ops, Tensor
from layermill.nets.runtime import load_predictor
from layermill.nets.weights import StoredArrays, pretrained_arrays
from layermill.scenes.encoders.transformer import NORM_EPSILON, Layer, attend, cut_into_patches

DEFAULT_WEIGHTS = "google/siglip2-base-patch16-224"

_PATCH = 16  # pixels a side
_HEAD = "vision_model.head"
_PROJECTION = "vision_model.embeddings.patch_embedding"
_PADDING_TOKEN = 0
_PROJECTIONS = ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj")


def is_siglip(arrays: StoredArrays) -> bool:
    """Tell whether weights are those of a SigLIP with square pictures and 16-pixel patches."""
    kernel = f"{_PROJECTION}.weight"
    return f"{_HEAD}.probe" in arrays and arrays.sliceable(kernel).get_shape()[2:] == [_PATCH, _PATCH]


def checksum(arrays: StoredArrays) -> str:
    """Return a short text that tells these weights from others."""
    biases = np.append(arrays[f"{_HEAD}.mlp.fc2.bias"], arrays["text_model.head.bias"])
    return f"{zlib.crc32(biases.tobytes()):08x}"


class PictureTower:
    """Turns a picture into a vector.

    Parameters
    ----------
    source : str
        A Hugging Face name or a folder with the weights.
    device : str
        Where the network runs.
    int8 : bool
        Whether a CPU may multiply in 8-bit integers.
    """

    def __init__(self, source: str, device: str, int8: bool = True) -> None:
        arrays = pretrained_arrays(source)
        self.checksum = checksum(arrays)
        self._probe = arrays[f"{_HEAD}.probe"][0].astype(np.float32)
        self._positions = arrays["vision_model.embeddings.position_embedding.weight"].astype(np.float32)
        self._side = _PATCH * round(len(self._positions) ** 0.5)
        layers, prepared = _layers(arrays, "vision_model", int8)
        width = layers[0].width
        prepared[f"{_PROJECTION}.weight"] = arrays[f"{_PROJECTION}.weight"].reshape(width, -1)
        for kind in ("weight", "bias"):
            projection = arrays[f"{_HEAD}.attention.in_proj_{kind}"]
            prepared[f"{_HEAD}.query.{kind}"] = projection[:width]
            prepared[f"{_HEAD}.key_value.{kind}"] = projection[width:]
        example = self._inputs(Image.new("RGB", (1, 1)))
        weights = ChainMap(prepared, arrays)  # type: ignore[arg-type]
        self._predict = load_predictor(partial(_define_picture_tower, layers), weights, example, device)

    def describe(self, image: Image.Image) -> np.ndarray:
        """Return the unit vector of the whole picture."""
        (vector,) = self._predict(*self._inputs(image))[0]
        return vector / np.linalg.norm(vector)

    def _inputs(self, image: Image.Image) -> list[np.ndarray]:
        square = np.asarray(image.resize((self._side, self._side), Image.Resampling.BILINEAR))
        patches = cut_into_patches(square, _PATCH) / 127.5 - 1
        return [patches.reshape(len(patches), -1), self._positions, self._probe]


def describe_texts(source: str, texts: Sequence[str], int8: bool = True) -> np.ndarray:
    """Load the text tower, turn each text into a unit vector, and let the tower go again.

    Parameters
    ----------
    source : str
        A Hugging Face name or a folder with the weights and ``tokenizer.json``.
    texts : sequence of str
        In any language. What follows the first 63 tokens is not read.
    int8 : bool
        Whether to multiply in 8-bit integers.

    Returns
    -------
    ndarray of shape (texts, width)
    """
    arrays = pretrained_arrays(source)
    positions = arrays["text_model.embeddings.position_embedding.weight"].astype(np.float32)
    token_ids = _tokenize(source, texts, len(positions))
    # The table of all tokens is half of the file, so only the rows in use are read.
    table = arrays.sliceable("text_model.embeddings.token_embedding.weight")
    rows = {token: table[token : token + 1][0] for token in set().union(*token_ids)}
    layers, prepared = _layers(arrays, "text_model", int8)
    weights = ChainMap(prepared, arrays)  # type: ignore[arg-type]
    predict = load_predictor(partial(_define_text_tower, layers), weights, [positions], "cpu")
    embedded = (np.stack([rows[token] for token in ids]) + positions for ids in token_ids)
    vectors = np.stack([predict(tokens)[0][-1] for tokens in embedded])
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _tokenize(source: str, texts: Sequence[str], length: int) -> list[list[int]]:
    """SigLIP was trained on lower-case text, padded to one length."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(pretrained_folder(source, ["tokenizer.json"]) / "tokenizer.json"))
    tokenizer.enable_truncation(length)
    tokenizer.enable_padding(length=length, pad_id=_PADDING_TOKEN)
    return [tokenizer.encode(text.lower()).ids for text in texts]


def _layers(arrays: StoredArrays, tower: str, int8: bool) -> tuple[list[Layer], dict[str, np.ndarray]]:
    """Return a tower's layers, and the weights that they need besides the published ones."""
    layers: list[Layer] = []
    prepared: dict[str, np.ndarray] = {}
    while f"{(prefix := f'{tower}.encoder.layers.{len(layers)}')}.mlp.fc1.weight" in arrays:
        hidden_width, width = arrays.sliceable(f"{prefix}.mlp.fc1.weight").get_shape()
        norms = ("layer_norm1", "layer_norm2")
        layer = Layer(prefix, norms, "self_attn.out_proj", width, hidden_width, "tanh", int8)
        layers.append(layer)
        prepared |= layer.joined(arrays, _PROJECTIONS)
    return layers, prepared


def _define_picture_tower(
    layers: list[Layer], ops: Ops, patches: Tensor, positions: Tensor, probe: Tensor
) -> Tensor:
    last = layers[-1]
    tokens = ops.linear(patches, _PROJECTION, last.width) + positions
    for layer in layers:
        tokens = layer.apply(ops, tokens)
    tokens = ops.layer_norm(tokens, "vision_model.post_layernorm", NORM_EPSILON)
    # One learnt query pools the patches.
    key, value = ops.split(ops.linear(tokens, f"{_HEAD}.key_value", 2 * last.width), 2)
    pooled = attend(ops, ops.linear(probe, f"{_HEAD}.query", last.width), key, value)
    pooled = ops.linear(pooled, f"{_HEAD}.attention.out_proj", last.width)
    head = Layer(_HEAD, ("", "layernorm"), "", last.width, last.hidden_width, "tanh", int8=False)
    return head.feed_forward(ops, pooled)


def _define_text_tower(layers: list[Layer], ops: Ops, tokens: Tensor) -> Tensor:
    for layer in layers:
        tokens = layer.apply(ops, tokens)
    tokens = ops.layer_norm(tokens, "text_model.final_layer_norm", NORM_EPSILON)
    return ops.linear(tokens, "text_model.head", layers[-1].width)
