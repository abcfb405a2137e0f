"""Losses on logits. `weights` broadcast against the logits, and 0 leaves an element out."""

import torch
from torch import Tensor
from torch.nn import functional


def weighted_mean(values: Tensor, weights: Tensor | None = None) -> Tensor:
    """Return Σ w v / Σ w, which is 0 if all weights are."""
    if weights is None:
        return values.mean()
    return (values * weights).sum() / weights.expand_as(values).sum().clamp(min=1e-6)


def binary_cross_entropy(logits: Tensor, targets: Tensor, weights: Tensor | None = None) -> Tensor:
    """Return the weighted mean of −t log p − (1 − t) log(1 − p), for targets t from 0 to 1."""
    return weighted_mean(_cross_entropies(logits, targets), weights)


def _cross_entropies(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits.float(), targets.float(), reduction="none")


def dice(logits: Tensor, targets: Tensor, weights: Tensor | None = None) -> Tensor:
    """Return the soft Dice loss, 1 − (2 Σpt + 1) / (Σp + Σt + 1), pooled over the batch."""
    probabilities = logits.float().sigmoid()
    scale = 1.0 if weights is None else weights
    overlap = (probabilities * targets * scale).sum()
    total = ((probabilities + targets) * scale).sum()
    return 1 - (2 * overlap + 1) / (total + 1)


def binary_focal(
    logits: Tensor,
    targets: Tensor,
    weights: Tensor | None = None,
    *,
    gamma: float = 2.0,
    alpha: float | None = None,
) -> Tensor:
    """Return the focal loss, −α (1 − p)^γ log p, with p the probability of the truth and 1 − α for 0s."""
    targets = targets.float()
    # At exactly 0, a power below 1 has no finite gradient.
    errors = (logits.float().sigmoid() - targets).abs().clamp(min=1e-12)
    losses = errors**gamma * _cross_entropies(logits, targets)
    if alpha is not None:
        losses = losses * torch.where(targets > 0.5, alpha, 1 - alpha)
    return weighted_mean(losses, weights)
