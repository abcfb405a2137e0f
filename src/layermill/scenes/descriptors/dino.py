"""Statistics of a pretrained DINOv2's patch features, from early layers (texture, light) to the last."""

import threading
import zlib
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

from layermill.errors import InputError
from layermill.nets.devices import choose_device
from layermill.nets.weights import pretrained_tensors

_PATCH = 14  # pixels a side
_PATCHES = 256  # in a picture
_MIN_PATCHES_A_SIDE = 4
_HEAD_WIDTH = 64
_DEPTH = 12
#: The layers, counted from 0, whose mean patch is kept besides the last one's.
_TAPPED_LAYERS = (2, 5, 7, 9)
# The normalisation that the weights were trained with.
_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)
#: Added to pixel values of 0 to 255 before their logarithm is taken, so that noise in shadows is damped.
_BLACK_OFFSET = 12
_ONE_DNN = torch.ops.mkldnn
_loading = threading.Lock()

Tensors = dict[str, torch.Tensor]


def resize_to_patches(image: Image.Image) -> np.ndarray:
    """Resize the whole photo to about 256 patches, in nearly its own proportions."""
    rows = round((_PATCHES * image.height / image.width) ** 0.5)
    rows = int(np.clip(rows, _MIN_PATCHES_A_SIDE, _PATCHES // _MIN_PATCHES_A_SIDE))
    columns = round(_PATCHES / rows)
    return np.asarray(image.resize((columns * _PATCH, rows * _PATCH), Image.Resampling.BICUBIC))


class Dino:
    """DINOv2's forward pass over the published tensors. It starts seconds sooner than transformers.

    Parameters
    ----------
    source : str
        A Hugging Face name or a folder with the weights of DINOv2 small or base.
    device : str
        Where the network runs.

    Attributes
    ----------
    checksum : str
        Tells these weights from others.
    """

    def __init__(self, source: str, device: str) -> None:
        tensors = pretrained_tensors(source)
        self.checksum = _checksum(tensors, source)
        chosen = choose_device(device)
        self._device = chosen.name
        self._dtype = torch.bfloat16 if chosen.bf16 else torch.float32
        _fuse_attention_inputs(tensors)
        self._tensors = {
            name: tensor.to(self._device, torch.float32 if _needs_full_precision(name) else self._dtype)
            for name, tensor in tensors.items()
        }
        self._prepacked = chosen.bf16 and chosen.name == "cpu" and hasattr(_ONE_DNN, "_reorder_linear_weight")
        if self._prepacked:
            _prepack_matrices(self._tensors)
        self._positions = lru_cache(16)(self._resized_positions)

    def describe(self, pictures: Sequence[np.ndarray]) -> np.ndarray:
        """Compute ten statistics of each picture's patch features.

        Parameters
        ----------
        pictures : sequence of ndarray
            RGB pictures from `resize_to_patches`.

        Returns
        -------
        ndarray of shape (pictures, 10, width)
            Blocks 0 to 3 are the mean patch of four inner layers. The rest are of the last layer: the
            patches' standard deviation and mean, the class token, and the features' covariance with the
            patches' brightness, redness and blueness.
        """
        described: dict[int, np.ndarray] = {}
        for batch in self._batches(pictures):
            pixels = torch.from_numpy(np.stack([pictures[index] for index in batch])).to(self._device)
            described.update(zip(batch, self._forward(pixels).cpu().numpy(), strict=True))
        return np.stack([described[index] for index in range(len(pictures))])

    def _batches(self, pictures: Sequence[np.ndarray]) -> list[list[int]]:
        """Group the pictures' indices by shape."""
        if self._device == "cpu":  # one picture stays in the cache, and never depends on its companions
            return [[index] for index in range(len(pictures))]
        shapes = [picture.shape for picture in pictures]
        return [[index for index, shape in enumerate(shapes) if shape == wanted] for wanted in set(shapes)]

    @torch.inference_mode()
    def _forward(self, pixels: torch.Tensor) -> torch.Tensor:
        rows = pixels.shape[1] // _PATCH
        columns = pixels.shape[2] // _PATCH
        patches = pixels.view(-1, rows, _PATCH, columns, _PATCH, 3).permute(0, 1, 3, 5, 2, 4)
        patches = patches.reshape(-1, rows * columns, 3, _PATCH**2).float()
        tokens = self._embed(patches, rows, columns)
        blocks = []
        for layer in range(_DEPTH):
            self._add_attention(tokens, f"encoder.layer.{layer}")
            self._add_mlp(tokens, f"encoder.layer.{layer}")
            if layer in _TAPPED_LAYERS:
                blocks.append(functional.layer_norm(tokens[:, 1:], tokens.shape[-1:]).mean(1))
        tokens = self._norm(tokens, "layernorm")
        class_token = tokens[:, 0]
        features = tokens[:, 1:]
        mean = features.mean(1)
        deviations = features - mean[:, None]
        blocks += [deviations.square().mean(1).sqrt(), mean, class_token]
        colour_covariance = _opponent_colours(patches) @ deviations / (rows * columns)
        return torch.cat([torch.stack(blocks, 1), colour_covariance], 1)

    def _embed(self, patches: torch.Tensor, rows: int, columns: int) -> torch.Tensor:
        """Return the first layer's input: the class token, and then a token for each patch."""
        mean = 255 * patches.new_tensor(_IMAGENET_MEAN)[:, None]
        std = 255 * patches.new_tensor(_IMAGENET_STD)[:, None]
        standardised = ((patches - mean) / std).flatten(2)
        tokens = self._positions(rows, columns).repeat(len(patches), 1, 1)
        tokens[:, 1:] += self._linear(standardised, "embeddings.patch_embeddings.projection")
        return tokens

    def _resized_positions(self, rows: int, columns: int) -> torch.Tensor:
        """Return the class token and the position embeddings, interpolated to a grid of patches."""
        stored = self._tensors["embeddings.position_embeddings"]
        class_token = stored[:, :1] + self._tensors["embeddings.cls_token"]
        side = round((stored.shape[1] - 1) ** 0.5)
        square = stored[:, 1:].mT.unflatten(2, (side, side))
        grid = functional.interpolate(square, (rows, columns), mode="bicubic")
        return torch.cat([class_token, grid.flatten(2).mT], 1)

    def _add_attention(self, tokens: torch.Tensor, layer: str) -> None:
        """Add a layer's self-attention to the tokens, in place."""
        heads = self._linear(self._norm(tokens, f"{layer}.norm1"), f"{layer}.attention.attention")
        query, key, value = heads.unflatten(2, (3, -1, _HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        # At this length plain products take half the time of torch's fused attention on a CPU.
        attention = (query * _HEAD_WIDTH**-0.5 @ key.mT).softmax(-1)
        attended = (attention @ value).transpose(1, 2).flatten(2)
        residual = self._linear(attended, f"{layer}.attention.output.dense")
        tokens.addcmul_(residual, self._tensors[f"{layer}.layer_scale1.lambda1"])

    def _add_mlp(self, tokens: torch.Tensor, layer: str) -> None:
        """Add a layer's feed-forward network to the tokens, in place."""
        hidden = functional.gelu(self._linear(self._norm(tokens, f"{layer}.norm2"), f"{layer}.mlp.fc1"))
        residual = self._linear(hidden, f"{layer}.mlp.fc2")
        tokens.addcmul_(residual, self._tensors[f"{layer}.layer_scale2.lambda1"])

    def _linear(self, values: torch.Tensor, name: str) -> torch.Tensor:
        weight = self._tensors[f"{name}.weight"]
        bias = self._tensors[f"{name}.bias"]
        if self._prepacked:
            return _ONE_DNN._linear_pointwise(values.to(self._dtype), weight, bias, "none", [], "")
        return functional.linear(values.to(self._dtype), weight.flatten(1), bias)

    def _norm(self, tokens: torch.Tensor, name: str) -> torch.Tensor:
        weight = self._tensors[f"{name}.weight"]
        bias = self._tensors[f"{name}.bias"]
        return functional.layer_norm(tokens, weight.shape, weight, bias, eps=1e-6)


def _opponent_colours(patches: torch.Tensor) -> torch.Tensor:
    """Return each patch's log brightness, redness and blueness, with shape (picture, 3, patch)."""
    red, green, blue = (patches + _BLACK_OFFSET).log().mean(3).unbind(2)
    return torch.stack([(red + green + blue) / 3, red - green, blue - green], 1)


def _checksum(tensors: Tensors, source: str) -> str:
    """Return a checksum of the last layer's scales, and refuse the weights of any other network."""
    last = f"encoder.layer.{_DEPTH - 1}.layer_scale2.lambda1"
    beyond_last = f"encoder.layer.{_DEPTH}.layer_scale2.lambda1"
    if last not in tensors or beyond_last in tensors or "embeddings.register_tokens" in tensors:
        raise InputError(f"{source}: is not DINOv2 small or base. Use facebook/dinov2-small.")
    return f"{zlib.crc32(tensors[last].float().numpy().tobytes()):08x}"


def _fuse_attention_inputs(tensors: Tensors) -> None:
    """Join each layer's query, key and value projections in place, so that one product gives all three."""
    for layer in range(_DEPTH):
        prefix = f"encoder.layer.{layer}.attention.attention"
        for parameter in ("weight", "bias"):
            parts = [tensors.pop(f"{prefix}.{name}.{parameter}") for name in ("query", "key", "value")]
            tensors[f"{prefix}.{parameter}"] = torch.cat(parts)


def _prepack_matrices(tensors: Tensors) -> None:
    """Lay bf16 matrices out for oneDNN in place, which it would otherwise do anew for every product."""
    for name, tensor in tensors.items():
        if name.endswith(".weight") and tensor.ndim > 1:
            tensors[name] = _ONE_DNN._reorder_linear_weight(tensor.flatten(1), _PATCHES + 1)


def _needs_full_precision(name: str) -> bool:
    """The tokens' running sum keeps full precision, so that results barely depend on having bf16."""
    return any(word in name for word in ("norm", "layer_scale", "position_embeddings", "cls_token"))


_cached = lru_cache(2)(Dino)


def load_dino(source: str, device: str) -> Dino:
    """Return the network, which is loaded once in each process."""
    with _loading:
        return _cached(source, device)
