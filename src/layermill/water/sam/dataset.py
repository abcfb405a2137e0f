"""`water train`: fine-tune slim SAM on a folder of tiles."""

import logging
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from layermill.errors import InputError
from layermill.gis.files import PathLike
from layermill.gis.parallel.runner import Runner
from layermill.water.mask.codes import is_water, read_codes
from layermill.water.sam.inputs import Example, Tile, examples_of, find_tiles

if TYPE_CHECKING:
    pass

log = logging.getLogger(__name__)

BASE_WEIGHTS = "facebook/sam-vit-base"
DEFAULT_STEPS = 900

_HELD_OUT_SHARE = 0.15
_MOST_HELD_OUT = 16
_ALL_WATER = 0.97
# An example takes 2 MB.
_EXAMPLES, _MOST_TILES, _VARIANTS = 96, 400, 8


@dataclass(frozen=True)
class Lessons:
    """The examples to learn from, and those kept aside to score on."""

    examples: list[Example]
    held_out: list[Example]
    facts: dict[str, Any]

    @classmethod
    def read(
        cls, folder: PathLike, seed: int, snap: bool, runner: Runner, steps: int | None = None
    ) -> "Lessons":
        """A run of few `steps` gets few examples."""
        tiles = find_tiles(folder)
        shares = [is_water(read_codes(tile.mask, tile.window)).mean() for tile in tiles]
        # A tile of nothing but water has its tint taken for paper, and would teach that paper is water.
        tiles = [tile for tile, share in zip(tiles, shares, strict=True) if share < _ALL_WATER]
        wet = [bool(share > 0) for share in shares if share < _ALL_WATER]
        if sum(wet) < 2:
            raise InputError(
                f"{folder}: fewer than two masks show water. Label at least two tiles with water."
            )
        aside, split = _held_out(tiles, wet)
        random = np.random.default_rng(seed)
        learn = [tiles[at] for at in random.permutation(len(tiles)) if tiles[at] not in aside]
        used = min(len(learn), _MOST_TILES, steps or _MOST_TILES)
        if used < len(learn):
            log.info("Learning from %d of the %d tiles, picked at random.", used, len(learn))
        count = int(np.clip(min(_EXAMPLES, steps or _EXAMPLES) // used, 1, _VARIANTS))
        # With many tiles, each gets fewer variants, and different ones.
        plan = [(learn[at], [(at * count + n) % _VARIANTS for n in range(count)]) for at in range(used)]
        plan += [(tile, [0]) for tile in aside[:: -(-len(aside) // _MOST_HELD_OUT)]]
        made = list(runner.map(partial(_made, seed, snap), plan, "Preparing tiles"))
        facts = {"training_tiles": used, "held_out_tiles": len(made) - used, "held_out_by": split}
        return cls([e for part in made[:used] for e in part], [part[0] for part in made[used:]], facts)

    @property
    def key(self) -> int:
        return sum(zlib.crc32(e.layers.tobytes(), zlib.crc32(e.water.tobytes())) for e in self.examples)


def _made(seed: int, snap: bool, planned: tuple[Tile, list[int]]) -> list[Example]:
    return examples_of(*planned, seed, snap=snap)


def _held_out(tiles: Sequence[Tile], wet: Sequence[bool]) -> tuple[list[Tile], str]:
    """Whole sheets if there are several with water, else the last rows of the only one."""
    with_water = [tile for tile, has in zip(tiles, wet, strict=True) if has]
    sizes, wanted = Counter(tile.sheet for tile in with_water), _HELD_OUT_SHARE * len(with_water)
    if len(sizes) == 1:
        return with_water[-max(round(wanted), 1) :], "place on the sheet"
    aside: list[str] = []
    for sheet in sorted(sizes, key=lambda sheet: abs(sizes[sheet] - wanted))[:-1]:
        aside += [sheet] if sum(sizes[name] for name in aside) < 0.75 * wanted else []
    return [tile for tile in tiles if tile.sheet in aside], "sheet"
