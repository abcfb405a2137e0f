"""Train the value network against the feedback channel, on the states that its own choices lead to."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from layermill.chart.joint.actions import Action, Step, optimise
from layermill.chart.joint.draft import Draft
from layermill.chart.joint.state_images import samples
from layermill.chart.joint.value_network import LearnedPolicy, ValueNetwork
from layermill.errors import InputError, OptionError
from layermill.gis.parallel.runner import Runner
from layermill.nets.devices import choose_device
from layermill.nets.training import Recipe, train

ROUNDS = 3
BATCH = 64
MOST_SAMPLES = 12_000  # 1 GB of pictures

_TEST_BLOCK_MM = 50.0
_SCORED, _SCORED_FOR_THE_CURVE = 1000, 300  # samples
_STEPS_PER_VALIDATION = 50


class _ReplayBuffer:
    """States with the reward of every action. A fifth of the sheet, in blocks, is kept for the test."""

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.pictures: list[np.ndarray] = []
        self.rewards = np.empty((0, len(Action)), np.float32)
        self.possible = np.empty((0, len(Action)), bool)
        self.held_out = np.empty(0, bool)

    def gather(self, drafts: Sequence[Draft], policy: LearnedPolicy, exploration: float) -> None:
        """Play through each draft with noise on the policy's values, and keep the states that it meets."""

        def act(step: Step) -> np.ndarray:
            worth = np.flatnonzero(step.possible[:, : Action.STOP].any(axis=1))
            pictures = samples(step)[worth]
            values = np.zeros((len(step.bends), len(Action)))
            values[worth] = policy.values(pictures) + exploration * self.rng.normal(
                size=(len(worth), len(Action))
            )
            kept = worth[: max(0, limit - len(self.pictures))]
            column, row = np.floor(step.centres[kept] / _TEST_BLOCK_MM).T
            self.pictures.extend(pictures[: len(kept)])
            self.rewards = np.vstack([self.rewards, step.rewards()[kept]], dtype=np.float32)
            self.possible = np.vstack([self.possible, step.possible[kept]])
            self.held_out = np.append(self.held_out, (column + 2 * row) % 5 == 2)
            return values

        for draft in drafts:
            limit = len(self.pictures) + MOST_SAMPLES // (ROUNDS * len(drafts))
            selection = draft.base_selection(self.rng.uniform(8, 12))
            optimise(selection, draft.required, draft.editable_contours(), act)

    def batch(self, _: int) -> tuple[np.ndarray, ...]:
        """Training states, mirrored at random."""
        rows = self.rng.choice(np.flatnonzero(~self.held_out), BATCH)
        pictures = np.stack([self.pictures[row] for row in rows])
        pictures = np.flip(pictures, tuple(axis for axis in (2, 3) if self.rng.random() < 0.5))
        return pictures.copy(), self.rewards[rows], self.possible[rows]

    def scores(self, policy: LearnedPolicy, held_out: bool, most: int = _SCORED) -> dict[str, float]:
        """The mean reward of the network's choices and of the best ones, and the error of its estimates."""
        rows = np.flatnonzero(self.held_out == held_out)
        stride = len(rows) // most + 1
        rows = rows[::stride]
        if not len(rows):
            return {"reward": np.nan, "best_reward": np.nan, "rmse": np.nan}
        values = policy.values(np.stack([self.pictures[row] for row in rows]))
        rewards = self.rewards[rows]
        possible = self.possible[rows]
        taken = np.where(possible, values, -np.inf).argmax(axis=1)
        is_move = possible[:, : Action.STOP]
        errors = (values - rewards)[:, : Action.STOP][is_move]
        return {
            "reward": float(rewards[np.arange(len(rows)), taken].mean()),
            "best_reward": float(rewards.max(axis=1).mean()),
            "rmse": float(np.sqrt(np.mean(errors**2))),
        }


def _loss(network: ValueNetwork, pictures: Tensor, rewards: Tensor, possible: Tensor) -> Tensor:
    """The mean squared error of the estimated rewards, over the actions that were possible."""
    return ((network(pictures) - rewards) ** 2)[possible].mean()


def train_policy(
    drafts: Sequence[Draft], steps: int, seed: int, device: str, runner: Runner
) -> tuple[dict[str, np.ndarray], dict[str, Any], np.ndarray]:
    """Gather samples and fit to them in turn. Returns the weights, scores and curve that `Model` holds."""
    if steps < ROUNDS:
        raise OptionError(f"`steps` must be {ROUNDS} or more, not {steps}.")
    chosen = choose_device(device)
    buffer = _ReplayBuffer(seed)
    curve = []
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        policy = LearnedPolicy(chosen.place(ValueNetwork()), chosen)

    def record(_: object) -> float:
        curve.append(
            [buffer.scores(policy, held_out, _SCORED_FOR_THE_CURVE)["reward"] for held_out in (False, True)]
        )
        return len(curve)  # the test blocks must not choose the weights, so the latest count as best

    marks: list[int] = []
    validations = int(np.clip(steps // ROUNDS // _STEPS_PER_VALIDATION, 1, 3))
    recipe = Recipe(steps // ROUNDS, learning_rate=1e-3, weight_decay=0.1, validations=validations, seed=seed)
    for turn in range(ROUNDS):
        runner.report("Gathering samples", turn / ROUNDS)
        buffer.gather(drafts, policy, exploration=0.3 / (1 + turn) ** 2)
        if (~buffer.held_out).sum() < 8:
            raise InputError("These sources have too few bends to learn from. Give more, or a larger scale.")
        history = train(
            policy.network,
            buffer.batch,
            _loss,
            recipe,
            validate=record,
            device=chosen,
            progress=runner.progress,
        )
        marks += [turn * (steps // ROUNDS) + done for done in history.scored_steps]
    weights = policy.arrays()
    policy = LearnedPolicy.from_arrays(weights, chosen)  # score what the file will hold
    scores = {
        "samples": len(buffer.pictures),
        "train": buffer.scores(policy, False),
        "test": buffer.scores(policy, True),
    }
    return weights, scores, np.column_stack([marks, curve])
