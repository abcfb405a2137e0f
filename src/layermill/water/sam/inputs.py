"""Training tiles: read from a folder, varied as scans vary, and prepared as the network will see them."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from layermill.errors import InputError, listing
from layermill.gis.files import PathLike, Provenance, existing
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Computed, Plane, load
from layermill.gis.raster.folders import image_files
from layermill.gis.raster.pictures import true_colour
from layermill.gis.raster.reader import open_raster
from layermill.gis.tiles import Window, tiles
from layermill.water.mask.codes import CODES, is_water, open_mask, read_codes
from layermill.water.results import Water
from layermill.water.sam.snapping import snapped
from layermill.water.sheet.ink import Inks
from layermill.water.sheet.measurement import Sheet, measure_sheet
from layermill.water.sheet.morphology import closed, dilated, eroded

SIDE = 512
PAPER_LEVEL = 235
#: A mask prompt is 0 on land, 1 on water, and this deep inside water.
CORE = 2

_CORE_DEPTH = 2  # in line widths
_GAP_RADIUS = 3  # in those depths


class Tile(NamedTuple):
    """A window of an image and of its mask."""

    image: Path
    mask: Path
    window: Window

    @property
    def sheet(self) -> str:
        return re.sub(r"_r\d+_c\d+$", "", self.image.stem)


@dataclass(frozen=True)
class Example:
    """What the network is given, and what it should answer. `prompt` is made from the image alone."""

    layers: np.ndarray
    prompt: np.ndarray
    water: np.ndarray
    counted: np.ndarray


def layers_of(sheet: Sheet, window: Window) -> np.ndarray:
    """uint8 (5, rows, columns): the colours as if on standard paper, and blueness as a tint and as a line."""
    seen = window.grown(Inks.reach(sheet.line_width), sheet.grid.shape)
    rgb, paper = sheet.read(seen)[0], sheet.palette.paper
    inks = Inks.of(rgb, paper, sheet.line_width)
    gains = PAPER_LEVEL / paper.astype(np.float32)
    balanced = np.minimum(rgb * gains[:, None, None], 255).astype(np.uint8)
    return np.concatenate([balanced, inks.tint[None], inks.line[None]])[:, *window.within(seen)]


def prompt_of(mask: Plane, sheet: Sheet) -> Plane:
    """The colour method's mask as a prompt."""
    depth = round(_CORE_DEPTH * sheet.line_width)

    def graded(window: Window) -> np.ndarray:
        seen = window.grown(2 * _GAP_RADIUS * depth + depth, mask.shape)
        water = mask[seen.slices]
        # The edge of a gap in a lake's hatching is no shore.
        core = water & closed(eroded(water, depth), _GAP_RADIUS * depth)
        return (water.view(np.uint8) + core)[window.within(seen)]

    return Computed(mask.shape, graded)


def blank_like(layers: np.ndarray) -> np.ndarray:
    """The layers of unprinted paper."""
    return np.zeros_like(layers) + np.array([PAPER_LEVEL] * 3 + [0, 0], np.uint8)[:, None, None]


def mirrored_out(values: np.ndarray, side: int = SIDE) -> np.ndarray:
    """The last two axes mirrored out to a square."""
    missing = [(0, side - length) for length in values.shape[-2:]]
    return np.pad(values, [(0, 0)] * (values.ndim - 2) + missing, "symmetric")


def find_tiles(folder: PathLike) -> list[Tile]:
    """The pairs of one name in `images/` and `masks/`. Large ones are cut up."""
    folder = existing(folder)
    if not ((folder / "images").is_dir() and (folder / "masks").is_dir()):
        raise InputError(f"{folder}: has no images/ and masks/. Make them with: layermill water label.")
    masks, images = (
        {mask.stem: mask for mask in image_files(folder / "masks")},
        image_files(folder / "images"),
    )
    if lone := [image.name for image in images if image.stem not in masks]:
        raise InputError(
            f"{folder}: masks/ has nothing for {listing(lone)}. Add the masks, or remove the images."
        )
    found = []
    for image in images:
        shape, mask = open_raster(image).shape, masks[image.stem]
        if open_mask(mask).shape != shape:
            raise InputError(
                f"{mask}: is not the size of its image, {shape[1]} x {shape[0]}. Save it at that size."
            )
        found += [
            Tile(image, mask, window) for window in tiles(shape, SIDE) if min(window.shape) >= min(64, *shape)
        ]
    return found


def varied(rgb: np.ndarray, variant: int, random: np.random.Generator) -> np.ndarray:
    """A (rows, columns, 3) picture as it is (variant 0), or blurred, faded, stained or grey."""
    picture: np.ndarray = rgb.astype(np.float32)
    if variant % 4 == 1:
        picture = ndimage.gaussian_filter(picture, (*[random.uniform(0.4, 0.9)] * 2, 0))
    if variant % 4 >= 2:
        paper, kept = np.percentile(picture, 90, axis=(0, 1)), 0.6 + 0.4 * _cloud(rgb.shape, random)
        picture = paper + (picture - paper) * kept
    if variant % 4 == 3:
        picture *= 1 - (0.3 + _cloud(rgb.shape, random)) * random.uniform(0.3, 1) * np.array(
            [0.06, 0.11, 0.2]
        )
    if variant % 8 == 6:
        picture = (picture @ [0.3, 0.59, 0.11])[..., None].repeat(3, axis=2)
    return picture.clip(0, 255).astype(np.uint8)


def _cloud(shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    """A smooth random field from about 0 to 1, as (rows, columns, 1)."""
    coarse = Image.fromarray(random.random((4, 4), np.float32))
    return np.asarray(coarse.resize((shape[1], shape[0]), Image.Resampling.BICUBIC))[..., None]


def _by_colour(rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A picture's layers and prompt, made exactly as in a run."""
    runner, raster = Runner(1), open_raster(rgb.transpose(2, 0, 1))
    sheet = measure_sheet(raster, runner, framed=False, plain=False, clusters=12, fuzziness=2, seed=0)
    mask = Water(sheet, "auto", (), Provenance("water train"), runner).plane
    return layers_of(sheet, Window.whole(raster.shape)), load(prompt_of(mask, sheet))


def examples_of(tile: Tile, variants: list[int], seed: int, *, snap: bool) -> list[Example]:
    """A tile in several variants, of which the odd ones are also flipped."""
    rgb, valid = true_colour(open_raster(tile.image)).read(tile.window)
    codes, (layers, prompt) = read_codes(tile.mask, tile.window), _by_colour(rgb)
    water = snapped(is_water(codes), layers[3:].max(axis=0).clip(0, 100)) if snap else is_water(codes)
    counted = valid & (codes != CODES["ignored"]) & ~_beside_centrelines(water, prompt > 0)
    examples = []
    for variant in variants:
        random = np.random.default_rng([seed, variant, *tile.image.stem.encode()])
        given = _by_colour(varied(rgb, variant, random)) if variant else (layers, prompt)
        parts = (part[..., :: -1 if variant % 2 else 1] for part in (*given, water, counted))
        examples.append(Example(*map(np.ascontiguousarray, parts)))
    return examples


def _beside_centrelines(labels: np.ndarray, ink: np.ndarray) -> np.ndarray:
    """Labels one pixel wide say where a stream runs, but not that the rest of its ink is land."""
    are_lines = np.count_nonzero(dilated(labels, 1)) > 2.2 * np.count_nonzero(labels)
    return ink & ~labels & dilated(labels, 4) & are_lines
