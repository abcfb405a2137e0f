"""The inks of a map series. An ink is the RGB colour that it leaves on white paper."""

from dataclasses import dataclass

import numpy as np

from layermill.water.synthetic.canvas import Chance

# fmt: off
PAPERS = [
    (1, 1, 0.99), (1, 1, 1), (0.97, 0.95, 0.86), (0.93, 0.89, 0.78), (0.85, 0.79, 0.68), (0.8, 0.66, 0.43),
    (0.9, 0.92, 0.82), (0.96, 0.88, 0.82), (0.88, 0.88, 0.88), (0.9, 0.8, 0.55), (0.88, 0.76, 0.58),
    (0.83, 0.89, 0.93), (0.88, 0.92, 0.98),
]
YELLOWED_PAPERS = [(0.88, 0.76, 0.58), (0.85, 0.74, 0.55), (0.93, 0.86, 0.7), (0.8, 0.66, 0.43)]
CYANS = [(0.03, 0.72, 0.98), (0.15, 0.8, 1), (0.05, 0.62, 0.92)]
BLUES = [
    (0.1, 0.35, 0.78), (0.1, 0.62, 0.88), (0.15, 0.5, 0.58), (0.38, 0.42, 0.68), (0.42, 0.55, 0.68),
    (0.1, 0.22, 0.5), (0.3, 0.62, 0.68), (0.25, 0.45, 0.8), (0.3, 0.75, 0.92), (0.03, 0.7, 0.98),
]
WATERCOLOUR_BLUES = [
    (0.35, 0.6, 0.75), (0.4, 0.62, 0.7), (0.4, 0.55, 0.75), (0.3, 0.62, 0.7), (0.25, 0.5, 0.85),
]
PALE_BLUES = [(0.55, 0.86, 0.94), (0.6, 0.8, 0.92), (0.55, 0.8, 0.85), (0.62, 0.76, 0.95)]
REDS = [(0.85, 0.2, 0.15), (0.8, 0.3, 0.25), (0.75, 0.2, 0.5), (0.9, 0.45, 0.25)]
BROWNS = [(0.78, 0.45, 0.2), (0.6, 0.38, 0.22), (0.85, 0.4, 0.3), (0.5, 0.42, 0.3)]
GREENS = [(0.72, 0.88, 0.5), (0.55, 0.8, 0.45), (0.8, 0.9, 0.7), (0.6, 0.72, 0.45), (0.62, 0.82, 0.6)]
MINTS = [(0.74, 0.92, 0.74), (0.68, 0.86, 0.72)]
TINTS = [
    *GREENS, *MINTS, (1, 0.92, 0.55), (1, 0.92, 0.55), (1, 0.75, 0.7), (0.9, 0.75, 0.55), (0.75, 0.75, 0.72),
    (0.9, 0.72, 0.88), (1, 0.97, 0.84), (1, 0.95, 0.78),
]
WASHES = [
    (0.78, 0.88, 0.78), (0.74, 0.85, 0.78), (0.62, 0.74, 0.64), (0.66, 0.72, 0.66), (0.75, 0.86, 0.62),
    (0.55, 0.7, 0.5), (0.95, 0.8, 0.84), (0.85, 0.76, 0.82), (0.98, 0.92, 0.6), (0.84, 0.74, 0.6),
    (0.72, 0.7, 0.7), (0.86, 0.82, 0.84), (0.74, 0.84, 0.8), (0.6, 0.7, 0.66), (0.78, 0.88, 0.82),
    (0.62, 0.72, 0.7), (0.78, 0.87, 0.84), (0.7, 0.82, 0.74),
]
BANDS = [
    (0.95, 0.6, 0.75), (0.8, 0.55, 0.8), (0.55, 0.8, 0.3), (1, 0.9, 0.3), (0.95, 0.55, 0.4),
    (0.45, 0.44, 0.46), (0.48, 0.45, 0.52), (0.45, 0.7, 0.45),
]
ROAD_FILLS = [(0.95, 0.35, 0.25), (1, 0.85, 0.2), (0.95, 0.6, 0.25), (0.85, 0.68, 0.5)]
GRID_INKS = [(0.85, 0.3, 0.7), (0.55, 0.25, 0.6), (0.85, 0.25, 0.2)]
STAMP_INKS = [(0.45, 0.3, 0.75), (0.25, 0.3, 0.75), (0.85, 0.3, 0.65), (0.2, 0.45, 0.8), (0.33, 0.32, 0.4)]
# fmt: on

#: How a chip is made: printed in colours, engraved and tinted by hand, or printed in black alone.
PROCESSES = ("colour", "tinted", "black")
_PROCESS_SHARES = (0.51, 0.22, 0.27)


@dataclass(frozen=True)
class Style:
    """A chip's process, paper and inks. On a black sheet every ink is `dark`.

    Streams and shores are `blue`, and lakes are filled with `lake`.
    A `bright` sheet is a modern print, scanned so that its paper is white.
    `black_streams` says that black lines may be streams, and is what the network is told.
    """

    process: str
    black_streams: bool
    paper: np.ndarray
    dark: np.ndarray
    blue: np.ndarray
    lake: np.ndarray
    red: np.ndarray
    brown: np.ndarray
    bright: bool = False

    @property
    def coloured(self) -> bool:
        """Whether there is any ink but black."""
        return self.process != "black"


def choose_style(chance: Chance, process: str | None = None) -> Style:
    """Choose the inks of a process, or of one taken at random."""
    process = process or str(chance.rng.choice(PROCESSES, p=_PROCESS_SHARES))
    papers = YELLOWED_PAPERS if process == "tinted" and chance.chance(0.6) else PAPERS
    paper = chance.colour(papers, 0.015) * min(chance.uniform(0.85, 1.15), 1)
    darkness = chance.uniform(0.2, 0.55) if process == "tinted" else chance.uniform(0.03, 0.33)
    dark = chance.colour(np.array([1.06, 1, chance.uniform(0.85, 1.08)]) * darkness, 0.012)
    if process == "tinted" and chance.chance(0.5):  # Indian ink, thinned to a cold grey
        dark = chance.colour(np.array([0.98, 1, chance.uniform(1.03, 1.2)]) * darkness, 0.008)
    if process == "black":
        return Style(process, True, paper, dark, dark, dark, dark, dark)
    blues = WATERCOLOUR_BLUES if process == "tinted" else BLUES
    blue = _mixed(chance.colour(blues), chance.colour(blues), chance.uniform(0, 1))
    if process == "colour" and chance.chance(0.3):
        blue = _mixed(blue, chance.uniform(0.4, 0.55), chance.uniform(0.2, 0.55))  # faded
    lake = chance.colour(PALE_BLUES, 0.02) if chance.chance(0.25) else chance.colour(blue, 0.025)
    bright = process == "colour" and chance.chance(0.17)
    if bright:
        paper = chance.colour((1, 1, 1), 0.01)
        blue = chance.colour([(0.05, 0.35, 0.8), *CYANS])
        lake = chance.colour(CYANS)
    brown = dark if chance.chance(0.5 if process == "tinted" else 0.15) else chance.colour(BROWNS)
    return Style(process, chance.chance(0.15), paper, dark, blue, lake, chance.colour(REDS), brown, bright)


def _mixed(first: np.ndarray, second: np.ndarray | float, share: float) -> np.ndarray:
    return first + (second - first) * share
