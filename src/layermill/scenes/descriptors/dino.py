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

_PATCH = 14
_PATCHES = 256
_HEAD_WIDTH = 64
_DEPTH = 12
_TAPPED = (2, 5, 7, 9)
_MEAN, _SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_ONE_DNN = torch.ops.mkldnn
_loading = threading.Lock()


def fitted(image: Image.Image) -> np.ndarray:
    """The whole photo, resized to about 256 patches and nearly its own proportions."""
    rows = int(np.clip(round((_PATCHES * image.height / image.width) ** 0.5), 4, _PATCHES // 4))
    return np.asarray(
        image.resize((round(_PATCHES / rows) * _PATCH, rows * _PATCH), Image.Resampling.BICUBIC)
    )


class Dino:
    """The network's forward pass over the published tensors. It starts seconds sooner than transformers."""

    def __init__(self, source: str, device: str) -> None:
        tensors = pretrained_tensors(source)
        last, beyond = (f"encoder.layer.{number}.layer_scale2.lambda1" for number in (_DEPTH - 1, _DEPTH))
        if last not in tensors or beyond in tensors or "embeddings.register_tokens" in tensors:
            raise InputError(f"{source}: is not DINOv2 small or base. Use facebook/dinov2-small.")
        self.checksum = f"{zlib.crc32(tensors[last].float().numpy().tobytes()):08x}"
        chosen = choose_device(device)
        self._device, self._dtype = chosen.name, torch.bfloat16 if chosen.bf16 else torch.float32
        for number in range(_DEPTH):
            for kind in ("weight", "bias"):
                start = f"encoder.layer.{number}.attention.attention"
                parts = [tensors.pop(f"{start}.{name}.{kind}") for name in ("query", "key", "value")]
                tensors[f"{start}.{kind}"] = torch.cat(parts)
        self._tensors = {
            name: tensor.to(self._device, torch.float32 if _is_delicate(name) else self._dtype)
            for name, tensor in tensors.items()
        }
        # oneDNN lays a bf16 matrix out anew for every product, unless that is done beforehand.
        self._packed = chosen.bf16 and chosen.name == "cpu" and hasattr(_ONE_DNN, "_reorder_linear_weight")
        for name, tensor in self._tensors.items() if self._packed else ():
            if name.endswith(".weight") and tensor.ndim > 1:
                self._tensors[name] = _ONE_DNN._reorder_linear_weight(tensor.flatten(1), _PATCHES + 1)
        self._positions = lru_cache(16)(self._resized_positions)

    def describe(self, pictures: Sequence[np.ndarray]) -> np.ndarray:
        """(picture, 10, width): the mean patch of four layers; then of the last layer its spread, mean and
        class token, and how its features vary with the patches' brightness, redness and blueness.
        """
        described: dict[int, np.ndarray] = {}
        for shape in {picture.shape for picture in pictures}:
            alike = [at for at, picture in enumerate(pictures) if picture.shape == shape]
            # On a CPU one picture at a time stays in the cache, and never depends on its companions.
            for batch in [[at] for at in alike] if self._device == "cpu" else [alike]:
                pixels = torch.from_numpy(np.stack([pictures[at] for at in batch])).to(self._device)
                described |= dict(zip(batch, self._forward(pixels).cpu().numpy(), strict=True))
        return np.stack([described[at] for at in range(len(pictures))])

    @torch.inference_mode()
    def _forward(self, pixels: torch.Tensor) -> torch.Tensor:
        rows, columns = pixels.shape[1] // _PATCH, pixels.shape[2] // _PATCH
        patches = pixels.view(-1, rows, _PATCH, columns, _PATCH, 3).permute(0, 1, 3, 5, 2, 4)
        patches = patches.reshape(-1, rows * columns, 3, _PATCH**2).float()
        tokens, found = self._tokens(patches, rows, columns), []
        for number in range(_DEPTH):
            self._add_layer(tokens, f"encoder.layer.{number}")
            if number in _TAPPED:
                found.append(functional.layer_norm(tokens[:, 1:], tokens.shape[-1:]).mean(1))
        tokens = self._norm(tokens, "layernorm")
        mean = tokens[:, 1:].mean(1)
        deviations = tokens[:, 1:] - mean[:, None]
        red, green, blue = (patches + 12).log().mean(3).unbind(2)
        tints = torch.stack([(red + green + blue) / 3, red - green, blue - green], 1)
        found += [deviations.square().mean(1).sqrt(), mean, tokens[:, 0]]
        return torch.cat([torch.stack(found, 1), tints @ deviations / (rows * columns)], 1)

    def _tokens(self, patches: torch.Tensor, rows: int, columns: int) -> torch.Tensor:
        mean, spread = (255 * patches.new_tensor(level)[:, None] for level in (_MEAN, _SPREAD))
        tokens = self._positions(rows, columns).repeat(len(patches), 1, 1)
        standard = ((patches - mean) / spread).flatten(2)
        tokens[:, 1:] += self._linear(standard, "embeddings.patch_embeddings.projection")
        return tokens

    def _resized_positions(self, rows: int, columns: int) -> torch.Tensor:
        """The class token and the position embeddings of a grid of patches."""
        stored = self._tensors["embeddings.position_embeddings"]
        side = round((stored.shape[1] - 1) ** 0.5)
        grid = functional.interpolate(
            stored[:, 1:].mT.unflatten(2, (side, side)), (rows, columns), mode="bicubic"
        )
        return torch.cat([stored[:, :1] + self._tensors["embeddings.cls_token"], grid.flatten(2).mT], 1)

    def _add_layer(self, tokens: torch.Tensor, name: str) -> None:
        heads = self._linear(self._norm(tokens, f"{name}.norm1"), f"{name}.attention.attention")
        query, key, value = heads.unflatten(2, (3, -1, _HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        # At this length plain products take half the time of torch's fused attention on a CPU.
        attended = ((query * _HEAD_WIDTH**-0.5 @ key.mT).softmax(-1) @ value).transpose(1, 2).flatten(2)
        change = self._linear(attended, f"{name}.attention.output.dense")
        tokens.addcmul_(change, self._tensors[f"{name}.layer_scale1.lambda1"])
        hidden = functional.gelu(self._linear(self._norm(tokens, f"{name}.norm2"), f"{name}.mlp.fc1"))
        tokens.addcmul_(
            self._linear(hidden, f"{name}.mlp.fc2"), self._tensors[f"{name}.layer_scale2.lambda1"]
        )

    def _linear(self, values: torch.Tensor, name: str) -> torch.Tensor:
        weight, bias = self._tensors[f"{name}.weight"], self._tensors[f"{name}.bias"]
        if self._packed:
            return _ONE_DNN._linear_pointwise(values.to(self._dtype), weight, bias, "none", [], "")
        return functional.linear(values.to(self._dtype), weight.flatten(1), bias)

    def _norm(self, tokens: torch.Tensor, name: str) -> torch.Tensor:
        weight, bias = self._tensors[f"{name}.weight"], self._tensors[f"{name}.bias"]
        return functional.layer_norm(tokens, weight.shape, weight, bias, 1e-6)


def _is_delicate(name: str) -> bool:
    """The tokens' running sum keeps full precision, so that results barely depend on having bf16."""
    return any(word in name for word in ("norm", "layer_scale", "position_embeddings", "cls_token"))


_cached = lru_cache(2)(Dino)


def load_dino(source: str, device: str) -> Dino:
    """The network, loaded once in each process."""
    with _loading:
        return _cached(source, device)
