"""From a folder of tiles to training and validation examples."""

import logging
import math
import zlib
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from layermill.errors import InputError
from layermill.gis.files import PathLike
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import load
from layermill.gis.raster.reader import open_raster
from layermill.gis.tiles import Window
from layermill.water.mask.codes import CODES, is_water, read_codes
from layermill.water.mask.extraction import colour_mask, stored_mask
from layermill.water.mask.snapping import beside_centrelines, snapped
from layermill.water.mask.training_tiles import Tile, find_tiles, hold_out
from layermill.water.sam.augmentation import VARIANTS, aged
from layermill.water.sam.inputs import BLUENESS, Example, input_channels, mask_prompt
from layermill.water.sheet.measurement import measure_sheet
from layermill.water.sheet.palette import Clustering

log = logging.getLogger(__name__)

_MOST_VALIDATION_TILES = 16
_ALL_WATER = 0.97
# An example takes 2 MB. A few tiles are augmented up to the first number.
_EXAMPLES_WANTED = 96
_MOST_TILES = 400


@dataclass(frozen=True)
class Dataset:
    """The `training` and `validation` examples, and `facts` about the split for the model's header."""

    training: list[Example]
    validation: list[Example]
    facts: dict[str, Any]

    @classmethod
    def read(
        cls, folder: PathLike, runner: Runner, *, seed: int, snap: bool, steps: int | None = None
    ) -> "Dataset":
        """Split and augment the tiles in a folder. A run of few `steps` gets few examples."""
        tiles, wet_tiles = _usable_tiles(folder)
        held_out, held_out_by = hold_out(tiles, wet_tiles)
        shuffled = [tiles[index] for index in np.random.default_rng(seed).permutation(len(tiles))]
        training = _with_variants([tile for tile in shuffled if tile not in held_out], steps)
        step = math.ceil(len(held_out) / _MOST_VALIDATION_TILES)
        validation = [(tile, [0]) for tile in held_out[::step]]
        prepare = partial(_prepare, seed, snap)
        by_tile = list(runner.map(prepare, training + validation, "Preparing tiles"))
        return cls(
            [example for examples in by_tile[: len(training)] for example in examples],
            [example for examples in by_tile[len(training) :] for example in examples],
            {"training_tiles": len(training), "held_out_tiles": len(validation), "held_out_by": held_out_by},
        )

    @property
    def checksum(self) -> int:
        """Tells a resumed run whether the training examples have changed."""
        return sum(
            zlib.crc32(example.channels.tobytes(), zlib.crc32(example.water.tobytes()))
            for example in self.training
        )


def _usable_tiles(folder: PathLike) -> tuple[list[Tile], list[Tile]]:
    """All the tiles that can be learnt from, and those among them that have water."""
    shares = {tile: is_water(read_codes(tile.mask, tile.window)).mean() for tile in find_tiles(folder)}
    # A tile of nothing but water has its tint taken for paper, and would teach that paper is water.
    tiles = [tile for tile, share in shares.items() if share < _ALL_WATER]
    wet_tiles = [tile for tile in tiles if shares[tile] > 0]
    if len(wet_tiles) < 2:
        raise InputError(f"{folder}: fewer than two masks show water. Label at least two tiles with water.")
    return tiles, wet_tiles


def _with_variants(tiles: list[Tile], steps: int | None) -> list[tuple[Tile, list[int]]]:
    """The tiles to train on, each with its variants. With many tiles, each gets fewer, and different ones."""
    used = tiles[: min(_MOST_TILES, steps or _MOST_TILES)]
    if len(used) < len(tiles):
        log.info("Training on %d of the %d tiles, picked at random.", len(used), len(tiles))
    examples = min(_EXAMPLES_WANTED, steps or _EXAMPLES_WANTED)
    per_tile = int(np.clip(examples // len(used), 1, VARIANTS))
    return [
        (tile, [(position * per_tile + number) % VARIANTS for number in range(per_tile)])
        for position, tile in enumerate(used)
    ]


def _prepare(seed: int, snap: bool, planned: tuple[Tile, list[int]]) -> list[Example]:
    return examples_of(*planned, seed, snap=snap)


def examples_of(tile: Tile, variants: list[int], seed: int, *, snap: bool) -> list[Example]:
    """Make an example of each of a tile's `aged` variants. The odd ones are also mirrored."""
    planes, valid = tile.colours()
    rgb = np.ascontiguousarray(planes.transpose(1, 2, 0))
    codes = read_codes(tile.mask, tile.window)
    channels, prompt = _inputs(rgb)
    water = is_water(codes)
    if snap:
        water = snapped(water, channels[BLUENESS].max(axis=0).clip(0, 100))
    valid = valid & (codes != CODES["ignored"]) & ~(beside_centrelines(water) & (prompt > 0))
    examples = []
    for variant in variants:
        rng = np.random.default_rng([seed, variant, *tile.image.stem.encode()])
        inputs = _inputs(aged(rgb, variant, rng)) if variant else (channels, prompt)
        flip = -1 if variant % 2 else 1
        examples.append(
            Example(*(np.ascontiguousarray(part[..., ::flip]) for part in (*inputs, water, valid)))
        )
    return examples


def _inputs(rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A picture's channels and mask prompt, made exactly as in a run."""
    runner = Runner(1)
    sheet = measure_sheet(open_raster(rgb.transpose(2, 0, 1)), Clustering(), runner)
    mask = stored_mask(colour_mask(sheet, sheet.palette.blue, runner), sheet, runner)
    return input_channels(sheet, Window.whole(sheet.grid.shape)), load(mask_prompt(mask, sheet))
