"""Endless training batches: windows on a slowly renewed pool of chips, zoomed and retoned."""

from collections import deque
from pathlib import Path

import numpy as np
from PIL import Image

from layermill.water.synthetic.canvas import Chance
from layermill.water.synthetic.chips import Chip, draw_chip

_SEEDS_PER_RUN = 10_000_000


class Batches:
    """Called with a step's number, returns its images, paper colours, black-stream flags and labels.

    Drawing a chip costs as much as training on two windows, so only every other step draws one,
    and most windows come from those drawn before.

    Parameters
    ----------
    seed : int
        Runs with different seeds share no chips.
    size, side : int
        The windows in a batch, and their side in pixels.
    first, most : int
        The chips that the pool starts with, and the most that it keeps.
    fonts : Path, optional
        A folder of further fonts.
    """

    def __init__(
        self,
        seed: int = 0,
        *,
        size: int = 8,
        side: int = 224,
        first: int = 200,
        most: int = 2500,
        fonts: Path | None = None,
    ) -> None:
        self._first_seed = seed * _SEEDS_PER_RUN
        self._size = size
        self._side = side
        self._fonts = fonts
        self._pool = deque((draw_chip(self._first_seed + n, fonts=fonts) for n in range(first)), most)
        self._first_seed += first

    def __call__(self, step: int) -> list[np.ndarray]:
        """Return (n, 3, side, side) images and (n, 3, 1, 1) papers from 0 to 1, the flags, and the labels."""
        if step % 2 == 0:
            self._pool.append(draw_chip(self._first_seed + step, fonts=self._fonts))
        chance = Chance(self._first_seed + step, self._side)
        windows = [retoned(chance, self._window(chance)) for _ in range(self._size)]
        return [
            np.stack([chip.image for chip in windows]).transpose(0, 3, 1, 2) / np.float32(255),
            np.array([chip.paper for chip in windows], np.float32)[..., None, None],
            np.array([chip.black_streams for chip in windows], np.float32)[:, None, None, None],
            np.array([chip.labels for chip in windows], np.int64),
        ]

    def _window(self, chance: Chance) -> Chip:
        """Cut out a window. Half are the one of two that has more shore, where there is more to learn."""
        choices = [window(chance, chance.pick(self._pool)) for _ in range(chance.pick([1, 2]))]
        return max(choices, key=lambda chip: np.count_nonzero(np.diff(chip.labels[::4])))


def window(chance: Chance, chip: Chip) -> Chip:
    """Cut out a square of `chance.side` pixels, sometimes at another scale, mirrored or turned."""
    side = chance.side
    span = side if chance.chance(0.65) else min(round(side * chance.between(0.7, 1.3)), len(chip.labels))
    top, left = chance.rng.integers(len(chip.labels) - span + 1, size=2)
    image = chip.image[top : top + span, left : left + span]
    labels = chip.labels[top : top + span, left : left + span]
    if span != side:
        image = np.asarray(Image.fromarray(image).resize((side, side), Image.Resampling.BICUBIC))
        labels = np.asarray(Image.fromarray(labels).resize((side, side), Image.Resampling.NEAREST))
    if chance.chance(0.3):
        image, labels = image[:, ::-1], labels[:, ::-1]
    if chance.chance(0.15):
        image, labels = np.rot90(image), np.rot90(labels)
    return Chip(image, labels, chip.paper, chip.black_streams)


def retoned(chance: Chance, chip: Chip) -> Chip:
    """Change the saturation, gamma and white balance, and misjudge the paper's colour a little."""
    saturation = chance.between(0.7, 1.6)
    mixing = (saturation * np.eye(3) + (1 - saturation) / 3).astype(np.float32)
    gamma = np.float32(chance.between(0.8, 1.35))
    gain = chance.rng.uniform(0.95, 1.06, 3).astype(np.float32)

    def tone(colours: np.ndarray) -> np.ndarray:
        return np.minimum(np.clip(colours @ mixing, 1e-3, 1) ** gamma * gain, 1)

    image = tone(chip.image.reshape(-1, 3) / np.float32(255))
    paper = tone(chip.paper)
    if chance.chance(0.25):  # where little paper is bare, a tint is taken for it
        land = image[::13] if chance.chance(0.3) else image[::13][chip.labels.ravel()[::13] == 0]
        if len(land):
            paper += chance.uniform(0, 0.9) * (np.quantile(land, 0.8, axis=0) - paper)
    paper = paper * chance.rng.uniform(0.98, 1.02, 3) * chance.uniform(0.94, 1.08)
    if chance.chance(0.2):  # this part of the sheet lies in shade
        image *= chance.uniform(0.72, 1) ** np.array([1, 1, chance.uniform(0.8, 1.4)], np.float32)
    elif chance.chance(0.25):  # the map is yellower than its margin
        image *= np.array([0.97, 0.95, 0.86], np.float32) ** chance.uniform(0.3, 1.2)
    pixels = (image * 255 + 0.5).astype(np.uint8).reshape(chip.image.shape)
    return Chip(pixels, chip.labels, paper, chip.black_streams)
