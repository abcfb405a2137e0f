"""The paper's value network, and the policy that follows it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from layermill.chart.joint.actions import Action, Step
from layermill.chart.joint.state_images import CHANNELS, samples
from layermill.learn.modelfile import Arrays
from layermill.nets.devices import Device
from layermill.nets.weights import load_arrays, to_arrays

_BATCH = 64


class ValueNetwork(nn.Module):
    """Two 5 x 5 convolutions of stride 3 and a dense layer estimate the reward of each action."""

    def __init__(self, first: int = 32, second: int = 64, dense: int = 128) -> None:
        super().__init__()
        self.first = nn.Conv2d(len(CHANNELS), first, 5, stride=3)
        self.second = nn.Conv2d(first, second, 5, stride=3)
        self.dense = nn.Linear(second * 13 * 13, dense)
        self.values = nn.Linear(dense, len(Action))

    def forward(self, pictures: Tensor) -> Tensor:
        maps = self.second(self.first(pictures.float() / 127).relu()).relu()
        return self.values(self.dense(maps.flatten(1)).relu()).float()


@dataclass(frozen=True)
class LearnedPolicy:
    """A `Policy` that values each action by the network's estimate of its reward."""

    network: ValueNetwork
    device: Device

    def __call__(self, step: Step) -> np.ndarray:
        """Where stopping is the only action, the network is not asked."""
        values = np.zeros((len(step.bends), len(Action)))
        has_choice = step.possible[:, : Action.STOP].any(axis=1)
        values[has_choice] = self.values(samples(step)[has_choice])
        return values

    def values(self, pictures: np.ndarray) -> np.ndarray:
        """Estimate the (n, 5) rewards of the actions in some state images."""
        batches = np.array_split(pictures, len(pictures) // _BATCH + 1)
        with torch.no_grad():
            return np.vstack([self.network(self.device.tensor(batch)).cpu().numpy() for batch in batches])

    def arrays(self) -> dict[str, np.ndarray]:
        """The dense layer is nearly all of the file, so it is stored as bytes with a step for each row."""
        arrays = to_arrays(self.network)
        step = np.abs(arrays["dense.weight"]).max(axis=1, keepdims=True) / 127 + np.float32(1e-12)
        return arrays | {
            "dense.weight": np.rint(arrays["dense.weight"] / step).astype(np.int8),
            "dense.step": step,
        }

    @classmethod
    def from_arrays(cls, stored: Arrays, device: Device) -> "LearnedPolicy":
        """Rebuild a policy from what `arrays` returned. The layers' widths follow the arrays."""
        arrays = dict(stored)
        arrays["dense.weight"] = arrays["dense.weight"] * arrays.pop("dense.step")
        network = ValueNetwork(*(len(arrays[f"{name}.weight"]) for name in ("first", "second", "dense")))
        load_arrays(network, arrays)
        return cls(device.place(network).eval(), device)
