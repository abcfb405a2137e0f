"""The shipped model's teacher. DINOv2 says what is there, and a shallow branch says where the edges are."""

from functools import partial

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from transformers import Dinov2Model

from layermill.buildings.net.pyramids import conv_bn_relu
from layermill.buildings.net.targets import MAP_COUNT
from layermill.nets.encoders import standardised
from layermill.nets.torch_ops import Network, TorchOps

TOKEN_PIXELS = 8
PATCH_PIXELS = 14
TAPPED_LAYERS = (3, 6, 9, 12)


def decode(ops, tokens, rgb):
    x = conv_bn_relu(ops, conv_bn_relu(ops, tokens, "narrow", 256), "middle", 192, 3)
    detail = ops.gelu(ops.conv(standardised(ops, rgb), "detail.0", 48, 7, stride=4, bias=True))
    x = ops.concat([ops.upsample(x, 2, "bilinear"), conv_bn_relu(ops, detail, "detail.1", 48, 3)])
    x = conv_bn_relu(ops, conv_bn_relu(ops, x, "decoder.0", 128, 3), "decoder.1", 96, 3)
    return ops.pixel_shuffle(ops.conv(x, "head", 4 * MAP_COUNT, bias=True), 2)


class Teacher(nn.Module):
    """Takes and returns what `DeepLab` does."""

    def __init__(self, weights):
        super().__init__()
        self.encoder = Dinov2Model.from_pretrained(weights, dtype=torch.float32)
        self.encoder.embeddings.requires_grad_(False)
        zeros = partial(np.zeros, dtype=np.float32)
        width = len(TAPPED_LAYERS) * self.encoder.config.hidden_size
        self.decoder = Network(decode, [zeros((1, width, 1, 1)), zeros((1, 3, TOKEN_PIXELS, TOKEN_PIXELS))])

    def forward(self, rgb):
        side = rgb.shape[-1] // TOKEN_PIXELS
        pixels = standardised(TorchOps(self, rgb.device), rgb)
        enlarged = functional.interpolate(pixels, side * PATCH_PIXELS, mode="bilinear")
        states = self.encoder(enlarged, output_hidden_states=True).hidden_states
        tokens = torch.cat([self.encoder.layernorm(states[layer][:, 1:]) for layer in TAPPED_LAYERS], 2)
        return self.decoder(tokens.transpose(1, 2).unflatten(2, (side, side)), rgb)
