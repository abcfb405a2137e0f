"""The network as torch trains it: its starting weights and its loss."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from layermill.buildings.net.deeplab import EXAMPLE, DeepLab
from layermill.buildings.net.targets import BODY, DIRECTION, DISTANCE, OUTLINE, WEIGHT
from layermill.errors import InputError
from layermill.gis.files import PathLike
from layermill.nets.encoders import encoder_named
from layermill.nets.losses import binary_cross_entropy, dice, weighted_mean
from layermill.nets.torch_ops import Network
from layermill.nets.weights import pretrained_tensors


def trained_network(deeplab: DeepLab, arrays: Mapping[str, np.ndarray]) -> Network:
    """Make a network that has a model's weights."""
    return Network(deeplab, EXAMPLE, arrays)


def pretrained_network(deeplab: DeepLab, weights: PathLike | None, seed: int) -> Network:
    """Make a new network whose encoder has `weights`, by default those from ImageNet."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = Network(deeplab, EXAMPLE)
    _start_undilated(network.get_submodule("pyramid"))
    if source := weights or encoder_named(deeplab.encoder).weights:
        _load_encoder(network.get_submodule("encoder"), deeplab.encoder, source)
    return network


def _start_undilated(pyramid: nn.Module) -> None:
    """Zero the outer taps of each 3 x 3 kernel. Tripling the centre keeps the variance of nine taps."""
    centre_only = torch.zeros(3, 3)
    centre_only[1, 1] = 3.0
    for parameter in pyramid.parameters():
        if parameter.shape[2:] == centre_only.shape:
            parameter.data *= centre_only


def _load_encoder(encoder: nn.Module, name: str, source: PathLike) -> None:
    tensors = pretrained_tensors(source)
    wanted = encoder.state_dict()
    for key, tensor in wanted.items():
        if tensor.ndim and (key not in tensors or tensors[key].shape != tensor.shape):
            raise InputError(
                f"{source}: these are not weights of {name} ({key} is missing or of another shape). "
                "Give timm's weights of that network."
            )
    encoder.load_state_dict({key: tensors.get(key, tensor) for key, tensor in wanted.items()})


def multitask_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Sum the losses of all maps, given the network's output and what `rasterize_targets` made.

    Body, outline and distance have a cross entropy, and the first two also a Dice loss. Outlines count
    double inside buildings, where they part neighbours. Direction has a squared error, on buildings only.
    The factors are those with which the shipped model was trained.
    """
    logits = logits.float().contiguous()
    targets = targets.contiguous()
    weight = targets[:, WEIGHT]
    body = targets[:, BODY]
    outline = targets[:, OUTLINE]
    direction_error = (logits[:, DIRECTION].sigmoid() - targets[:, DIRECTION]).square().sum(1)
    return (
        binary_cross_entropy(logits[:, BODY], body, weight)
        + 0.5 * dice(logits[:, BODY], body, weight)
        + 2 * binary_cross_entropy(logits[:, OUTLINE], outline, weight * (1 + body))
        + dice(logits[:, OUTLINE], outline, weight)
        + 2 * binary_cross_entropy(logits[:, DISTANCE], targets[:, DISTANCE], weight)
        + weighted_mean(direction_error, weight * torch.maximum(body, outline))
    )
