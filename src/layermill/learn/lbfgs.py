"""Minimising a smooth convex loss by L-BFGS (Nocedal and Wright, algorithms 7.4 and 7.5).

Importing SciPy's optimiser takes longer than all the fits of a small run.
"""

from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

_STEPS_REMEMBERED = 8
# A step must gain this share of what its slope promises (Armijo's condition).
_SUFFICIENT_DECREASE = 1e-4
_MOST_HALVINGS = 30


class _Step(NamedTuple):
    """A move, the change of the gradient along it, and their dot product."""

    move: np.ndarray
    change: np.ndarray
    curvature: float


def minimise(
    loss: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    tolerance: float,
    most_steps: int,
) -> np.ndarray:
    """Find where a loss is least.

    Parameters
    ----------
    loss : callable
        Returns the loss at a vector, and its gradient there.
    start : ndarray
        The vector to search from.
    tolerance : float
        The search ends with a step that lowers the loss by less than this share of it.
    most_steps : int
        It also ends after so many steps.

    Returns
    -------
    ndarray
    """
    point = start
    value, gradient = loss(point)
    steps: deque[_Step] = deque(maxlen=_STEPS_REMEMBERED)
    for _ in range(most_steps):
        move = _newton_move(gradient, steps)
        for _ in range(_MOST_HALVINGS):
            new_value, new_gradient = loss(point + move)
            if new_value <= value + _SUFFICIENT_DECREASE * (gradient @ move):
                break
            move = move / 2
        else:
            return point
        point = point + move
        if value - new_value <= tolerance * max(abs(value), 1):
            return point
        change = new_gradient - gradient
        if (curvature := move @ change) > 0:
            steps.append(_Step(move, change, curvature))
        value = new_value
        gradient = new_gradient
    return point


def _newton_move(gradient: np.ndarray, steps: Sequence[_Step]) -> np.ndarray:
    """Apply the inverse Hessian that some steps imply. Without any, move downhill by at most 1."""
    if not steps:
        return -gradient / max(np.linalg.norm(gradient), 1)
    move = -gradient
    shares = []
    for step in reversed(steps):
        shares.append(step.move @ move / step.curvature)
        move -= shares[-1] * step.change
    move *= steps[-1].curvature / (steps[-1].change @ steps[-1].change)
    for step in steps:
        move += (shares.pop() - step.change @ move / step.curvature) * step.move
    return move
