"""From a folder of corrected tiles to examples for the U-Net, at the size at which it reads a sheet."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from layermill.errors import InputError
from layermill.gis.files import PathLike
from layermill.gis.notes import pass_over
from layermill.gis.parallel.runner import Runner
from layermill.gis.raster.reader import open_raster
from layermill.water.mask.codes import CODES, is_water, read_codes
from layermill.water.mask.snapping import beside_centrelines, snapped
from layermill.water.mask.training_tiles import Tile, corrected_tiles, find_tiles, hold_out
from layermill.water.net import unet
from layermill.water.net.inference import working_zoom
from layermill.water.sheet.ink import Inks
from layermill.water.sheet.measurement import Sheet, measure_sheet
from layermill.water.sheet.morphology import dilated, eroded, resized
from layermill.water.sheet.palette import Clustering

_MOST_TILES = 400
# With fewer tiles of water than this, none can be spared.
_FEWEST_TO_HOLD_OUT = 4
# Labels are moved onto blue ink if this share of their shores and streams is near it.
_BLUE_SHARE = 0.6
# A series has streams in other inks unless this share of its shores and streams is blue.
_ALL_BLUE_SHARE = 0.8


class Example(NamedTuple):
    """A tile's uint8 (3, rows, columns) `rgb`, its mask's `codes`, and its sheet's `paper` colour."""

    rgb: np.ndarray
    codes: np.ndarray
    paper: np.ndarray


class _Measured(NamedTuple):
    sheet: Sheet
    rgb: np.ndarray
    codes: np.ndarray
    shore_px: int
    blue_shore_px: int


@dataclass(frozen=True)
class Examples:
    """`training` and `validation` examples, whether their streams are `black`, and the split's `facts`."""

    training: list[Example]
    validation: list[Example]
    black: bool
    facts: dict[str, Any]

    @classmethod
    def read(cls, folder: PathLike, runner: Runner, *, seed: int, snap: bool) -> Self:
        """Read the tiles that were corrected or, if none was, all of them."""
        tiles = _chosen_tiles(folder, seed)
        measured = dict(
            zip(tiles, runner.map(partial(_measured, snap), tiles, "Preparing tiles"), strict=True)
        )
        wet = [tile for tile in tiles if measured[tile].shore_px or is_water(measured[tile].codes).any()]
        if not wet:
            raise InputError(f"{folder}: no mask shows water. Label at least one tile with water.")
        held_out, held_out_by = hold_out(tiles, wet) if len(wet) >= _FEWEST_TO_HOLD_OUT else ([], "nothing")
        blue_px = sum(each.blue_shore_px for each in measured.values())
        black = blue_px < _ALL_BLUE_SHARE * sum(each.shore_px for each in measured.values())
        examples = _at_working_size(measured, black)
        training = [examples[tile] for tile in tiles if tile not in held_out]
        facts = {"training_tiles": len(training), "held_out_tiles": len(held_out), "held_out_by": held_out_by}
        return cls(training, [examples[tile] for tile in held_out], black, facts)

    @property
    def checksum(self) -> int:
        """Tells a resumed run whether the training examples have changed."""
        return sum(zlib.crc32(each.rgb.tobytes(), zlib.crc32(each.codes.tobytes())) for each in self.training)

    @property
    def allowed(self) -> np.ndarray:
        """[code, class]: which of the network's classes a mask's code permits.

        Masks need not tell kinds of water apart, nor show wetland. The network keeps what they leave open.
        """
        used = {
            int(code) for each in self.training for code in np.flatnonzero(np.bincount(each.codes.ravel()))
        }
        allowed = np.zeros((256, len(unet.CLASSES)), bool)
        allowed[:, unet.OTHER] = True
        allowed[:, unet.MARSH] = CODES["wetland"] not in used
        only = {
            "water": [unet.STREAM, unet.DASHED, unet.AREA],
            "channel": [unet.STREAM, unet.DASHED, unet.AREA],
            "river": [unet.STREAM, unet.AREA],
            "lake": [unet.AREA],
            "intermittent": [unet.DASHED],
            "wetland": [unet.MARSH],
        }
        for name, classes in only.items():
            allowed[CODES[name]] = np.isin(range(len(unet.CLASSES)), classes)
        return allowed


def _chosen_tiles(folder: PathLike, seed: int) -> list[Tile]:
    tiles = find_tiles(folder)
    if corrected := corrected_tiles(folder, tiles):
        untouched = [tile.image.name for tile in tiles if tile not in corrected]
        pass_over("tiles", untouched, "not corrected", warn=False)
        tiles = corrected
    order = np.random.default_rng(seed).permutation(len(tiles))
    pass_over("tiles", [tiles[at].image.name for at in order[_MOST_TILES:]], f"beyond {_MOST_TILES}")
    return [tiles[at] for at in sorted(order[:_MOST_TILES])]


def _measured(snap: bool, tile: Tile) -> _Measured:
    rgb, valid = tile.colours()
    sheet = measure_sheet(open_raster(rgb), Clustering(), Runner(1))
    codes = np.where(valid, read_codes(tile.mask, tile.window), np.uint8(CODES["ignored"]))
    inks = Inks.of(rgb, sheet.palette.paper, sheet.line_width)
    blueness = np.maximum(inks.tint, inks.line)
    is_blue = blueness > max(sheet.noise)
    water = is_water(codes)
    shore = water & ~eroded(water, 1)  # so that one river does not outweigh all the streams
    blue_shore_px = np.count_nonzero(shore & dilated(is_blue, 6))
    if snap and blue_shore_px > _BLUE_SHARE * shore.sum():
        codes = snapped(water, blueness.clip(0, 100), codes)
    codes[beside_centrelines(is_water(codes))] = CODES["ignored"]
    return _Measured(sheet, rgb, codes, int(shore.sum()), int(blue_shore_px))


def _at_working_size(measured: dict[Tile, _Measured], black: bool) -> dict[Tile, Example]:
    """Scale the tiles as a run would. A sheet's line width and paper are the medians of its tiles'."""
    examples = {}
    for name in {tile.sheet for tile in measured}:
        own = {tile: each for tile, each in measured.items() if tile.sheet == name}
        zoom = working_zoom(float(np.median([each.sheet.line_width for each in own.values()])), black)
        paper = np.median([each.sheet.palette.paper for each in own.values()], axis=0).astype(np.uint8)
        for tile, each in own.items():
            rows, columns = (max(round(side * zoom), 1) for side in each.codes.shape)
            codes = resized(each.codes, (rows, columns), nearest=True)
            examples[tile] = Example(resized(each.rgb, (rows, columns)), codes, paper)
    return examples


def random_batch(
    examples: Sequence[Example], count: int, side: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Cut square crops, half of them around water, mirrored and toned at random.

    Returns their colours and their paper's, from 0 to 1, and their codes.
    """
    chosen = rng.integers(len(examples), size=count).tolist()
    crops = [_random_crop(examples[index], side, at % 2 == 0, rng) for at, index in enumerate(chosen)]
    rgb, codes, paper = map(np.stack, zip(*crops, strict=True))
    gain = rng.uniform(0.94, 1.06, (count, 3, 1, 1))
    gamma = np.exp(rng.uniform(-0.2, 0.2, (count, 1, 1, 1)))
    toned = (((values / 255) ** gamma * gain).clip(0, 1) for values in (rgb, paper[..., None, None]))
    return [*(values.astype(np.float32) for values in toned), codes]


def _random_crop(example: Example, side: int, on_water: bool, rng: np.random.Generator) -> Example:
    size = np.array(example.codes.shape)
    wet = np.argwhere(is_water(example.codes) & on_water)
    centre = rng.choice(wet) + rng.integers(-side // 3, side // 3, 2) if len(wet) else rng.integers(0, size)
    top, left = np.clip(centre - side // 2, 0, np.maximum(size - side, 0))
    missing = [(0, max(side - length, 0)) for length in size]
    rgb = np.pad(example.rgb[:, top : top + side, left : left + side], [(0, 0), *missing], "symmetric")
    codes = np.pad(example.codes[top : top + side, left : left + side], missing, "symmetric")
    # Marsh signs and lettering stand upright, so crops are mirrored but not turned.
    flip = rng.choice([1, -1])
    return Example(rgb[..., ::flip], codes[..., ::flip], example.paper)
