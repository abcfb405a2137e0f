"""The transformer layer that DINOv2 and both towers of SigLIP share. Tokens have shape (tokens, width)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from layermill.nets.ops import Ops, Tensor

NORM_EPSILON = 1e-6
_HEAD_WIDTH = 64


@dataclass(frozen=True)
class Layer:
    """One layer of a published network, with the names that its weights have.

    Attributes
    ----------
    prefix : str
        What all the names start with.
    norms : tuple of str
        The layer norms before the attention and before the feed-forward network.
    attention_output : str
        The dense layer after the attention.
    width, hidden_width : int
        The size of a token, and of the feed-forward network's inner layer.
    gelu : {'none', 'tanh'}
        The approximation of the activation.
    int8 : bool
        Whether a CPU may multiply in 8-bit integers.
    """

    prefix: str
    norms: tuple[str, str]
    attention_output: str
    width: int
    hidden_width: int
    gelu: Literal["none", "tanh"]
    int8: bool

    def apply(self, ops: Ops, tokens: Tensor) -> Tensor:
        """Add self-attention and then the feed-forward network to the tokens."""
        dense = ops.coarse_linear if self.int8 else ops.linear
        normed = ops.layer_norm(tokens, f"{self.prefix}.{self.norms[0]}", NORM_EPSILON)
        query, key, value = ops.split(dense(normed, f"{self.prefix}.qkv", 3 * self.width), 3)
        attended = attend(ops, query, key, value)
        tokens = tokens + dense(attended, f"{self.prefix}.{self.attention_output}", self.width)
        return self.feed_forward(ops, tokens)

    def feed_forward(self, ops: Ops, tokens: Tensor) -> Tensor:
        """Add the feed-forward network to the tokens."""
        dense = ops.coarse_linear if self.int8 else ops.linear
        normed = ops.layer_norm(tokens, f"{self.prefix}.{self.norms[1]}", NORM_EPSILON)
        hidden = ops.gelu(dense(normed, f"{self.prefix}.mlp.fc1", self.hidden_width), self.gelu)
        return tokens + dense(hidden, f"{self.prefix}.mlp.fc2", self.width)

    def joined(self, arrays: Mapping[str, np.ndarray], names: tuple[str, str, str]) -> dict[str, np.ndarray]:
        """Join the query, key and value projections of these `names`, so that one product gives all three."""
        return {
            f"{self.prefix}.qkv.{kind}": np.concatenate(
                [arrays[f"{self.prefix}.{name}.{kind}"] for name in names]
            )
            for kind in ("weight", "bias")
        }


def attend(ops: Ops, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Return scaled dot-product attention, in heads of 64 values."""

    def heads(tokens: Tensor, axes: tuple[int, int, int]) -> Tensor:
        return ops.transpose(ops.reshape(tokens, (0, -1, _HEAD_WIDTH)), axes)

    logits = heads(query, (1, 0, 2)) @ heads(key, (1, 2, 0)) * _HEAD_WIDTH**-0.5
    attended = ops.softmax(logits, -1) @ heads(value, (1, 0, 2))
    return ops.reshape(ops.transpose(attended, (1, 0, 2)), (0, -1))


def cut_into_patches(pixels: np.ndarray, side: int) -> np.ndarray:
    """Turn a picture of shape (rows, columns, 3) into square patches of shape (patches, 3, side²)."""
    rows = pixels.shape[0] // side
    columns = pixels.shape[1] // side
    squares = pixels.reshape(rows, side, columns, side, 3).transpose(0, 2, 4, 1, 3)
    return squares.reshape(rows * columns, 3, side**2).astype(np.float32)
