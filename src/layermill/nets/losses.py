"""Losses on logits. `weights` broadcast against the logits, and 0 leaves an element out."""

import torch
from torch import Tensor
from torch.nn import functional


def weighted_mean(values: Tensor, weights: Tensor | None = None) -> Tensor:
    if weights is None:
        return values.mean()
    return (values * weights).sum() / weights.expand_as(values).sum().clamp(min=1e-6)


def binary_cross_entropy(logits: Tensor, targets: Tensor, weights: Tensor | None = None) -> Tensor:
    return weighted_mean(_entropies(logits, targets), weights)


def _entropies(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits.float(), targets.float(), reduction="none")


def dice(logits: Tensor, targets: Tensor, weights: Tensor | None = None) -> Tensor:
    """1 − (2 Σpt + 1) / (Σp + Σt + 1), pooled over the batch."""
    chances, scale = logits.float().sigmoid(), 1.0 if weights is None else weights
    return 1 - (2 * (chances * targets * scale).sum() + 1) / (((chances + targets) * scale).sum() + 1)


def binary_focal(
    logits: Tensor,
    targets: Tensor,
    weights: Tensor | None = None,
    *,
    gamma: float = 2.0,
    alpha: float | None = None,
) -> Tensor:
    """−α (1 − p)^γ log p, with p the chance given to the truth. Negatives weigh 1 − α."""
    targets = targets.float()
    # At exactly 0, a power below 1 has no finite gradient.
    misses = (logits.float().sigmoid() - targets).abs().clamp(min=1e-12)
    losses = misses**gamma * _entropies(logits, targets)
    if alpha is not None:
        losses = losses * torch.where(targets > 0.5, alpha, 1 - alpha)
    return weighted_mean(losses, weights)
