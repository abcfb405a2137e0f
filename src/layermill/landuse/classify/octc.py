"""The paper's networks over an object's feature vector: a plain 1-D CNN, and OCTC, which adds a
Transformer encoder and a one-dimensional CBAM (Woo et al. 2018) after the convolutions."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from layermill.landuse.classify.classifiers import TrainingSet
from layermill.learn.modelfile import Arrays
from layermill.nets.devices import Device, choose_device, torch_threads
from layermill.nets.training import Recipe, train
from layermill.nets.weights import load_arrays, to_arrays

_WIDTH = 32
_MOST_TOKENS = 24
_BATCH = 48
_STEPS = 400


class BlockAttention(nn.Module):
    """CBAM on (batch, channels, length): weigh the channels, then the positions."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = nn.Sequential(
            nn.Linear(channels, channels // 4), nn.ReLU(), nn.Linear(channels // 4, channels)
        )
        self.positions = nn.Conv1d(2, 1, 7, padding=3)

    def forward(self, maps: Tensor) -> Tensor:
        maps = maps * torch.sigmoid(self.channels(maps.mean(2)) + self.channels(maps.amax(2)))[:, :, None]
        return maps * torch.sigmoid(self.positions(torch.stack([maps.mean(1), maps.amax(1)], 1)))


class Encoder(nn.Module):
    """A Transformer encoder over the positions of (batch, channels, length), with learned position codes."""

    def __init__(self, channels: int, length: int) -> None:
        super().__init__()
        self.position = nn.Parameter(0.1 * torch.randn(length, channels))
        self.layers = nn.Sequential(
            *(nn.TransformerEncoderLayer(channels, 2, 2 * channels, 0.0, batch_first=True) for _ in range(2))
        )

    def forward(self, maps: Tensor) -> Tensor:
        return self.layers(maps.transpose(1, 2) + self.position).transpose(1, 2)


def build_network(features: int, classes: int, attention: bool) -> nn.Sequential:
    """Two convolutions with ReLU and max pooling, the attention stages if wanted, and two dense layers."""
    halved = (features + 1) // 2
    pool = max(2, -(-halved // _MOST_TOKENS))
    length = -(-halved // pool)
    return nn.Sequential(
        nn.Unflatten(1, (1, features)),
        *(nn.Conv1d(1, _WIDTH // 2, 3, padding=1), nn.ReLU(), nn.MaxPool1d(2, ceil_mode=True)),
        *(nn.Conv1d(_WIDTH // 2, _WIDTH, 3, padding=1), nn.ReLU(), nn.MaxPool1d(pool, ceil_mode=True)),
        *([Encoder(_WIDTH, length), BlockAttention(_WIDTH)] if attention else []),
        *(nn.Flatten(), nn.Dropout(0.3), nn.Linear(_WIDTH * length, 64), nn.ReLU(), nn.Linear(64, classes)),
    )


def _in_full_precision(device: str) -> Device:
    """Casting would cost these small layers more than it saves."""
    return Device(choose_device(device).name)


@dataclass(frozen=True)
class Network:
    module: nn.Module
    device: Device

    @classmethod
    def fit(cls, examples: TrainingSet, attention: bool, seed: int, device: str) -> "Network":
        """Train the network on the examples, with or without its attention blocks."""
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            module = build_network(examples.samples.shape[1], examples.count, attention)
        probabilities = examples.weights / examples.weights.sum()

        def batch(step: int) -> tuple[np.ndarray, np.ndarray]:
            rng = np.random.default_rng([seed, step])
            picks = rng.choice(len(probabilities), _BATCH, p=probabilities)
            noise = 0.1 * rng.standard_normal((_BATCH, examples.samples.shape[1]), np.float32)
            return examples.samples[picks] + noise, examples.classes[picks].astype(np.int64)

        def loss(network: nn.Module, samples: Tensor, classes: Tensor) -> Tensor:
            return nn.functional.cross_entropy(network(samples), classes, label_smoothing=0.05)

        place = _in_full_precision(device)
        recipe = Recipe(steps=_STEPS, learning_rate=3e-3, weight_decay=0.05, seed=seed)
        with torch_threads(1):  # threads would spend longer meeting than working
            train(module, batch, loss, recipe, device=place)
        return cls(module, place)

    @classmethod
    def restore(cls, arrays: Arrays, features: int, classes: int, attention: bool) -> "Network":
        """Rebuild a network on the CPU from its `arrays`."""
        module = build_network(features, classes, attention)
        load_arrays(module, arrays)
        return cls(module.eval(), Device())

    def on_device(self, name: str) -> "Network":
        """Return a copy on another device, or this network if it is already there."""
        device = _in_full_precision(name)
        return self if device == self.device else Network(device.place(deepcopy(self.module)), device)

    def arrays(self) -> Arrays:
        """Return the weights, for a model file."""
        return to_arrays(self.module)

    def predict_proba(self, samples: np.ndarray) -> np.ndarray:
        """Return the probability of each class, as (samples, classes)."""
        with self.device.inferring(), torch_threads(1):
            return self.module(self.device.tensor(samples)).softmax(1).cpu().numpy()
