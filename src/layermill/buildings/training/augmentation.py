"""Training chips: cut at any angle and scale, then recoloured and degraded as other sensors would.

The chances and ranges here are the recipe of the shipped model, which was trained at a `strength` of 1.
"""

import math
from typing import NamedTuple

import numpy as np
import shapely
from numpy.random import Generator
from PIL import Image, ImageFilter

from layermill.buildings.imagery.view import NODATA_RGB
from layermill.buildings.net.targets import BODY, CELL_PIXELS, DISTANCE, OUTLINE, SINE, rasterize_targets
from layermill.buildings.training.scenes import Scene
from layermill.gis.tiles import Window

CHIP_PIXELS = 192
#: The coarsest sensor that is simulated, in metres a pixel.
COARSEST_SIMULATED_M = 1.0

_LUMA = np.array([0.3, 0.59, 0.11])  # of ITU-R BT.601
_BICUBIC = Image.Resampling.BICUBIC


class Chip(NamedTuple):
    """A square of imagery with its targets. In a batch, each array has one more axis in front."""

    #: uint8 (3, rows, columns).
    pixels: np.ndarray
    #: float32 (6, rows / 2, columns / 2), from `rasterize_targets`.
    targets: np.ndarray


def plain_chip(scene: Scene, centre: np.ndarray, pixel_m: float) -> Chip:
    """Cut a chip with pixels of `pixel_m` around a point (x, y), as the network would meet it in use."""
    rgb, targets = _cut(scene, centre, np.full(2, pixel_m / scene.view.pixel_m))
    return Chip(np.asarray(rgb).transpose(2, 0, 1), targets)


def augmented_chip(scene: Scene, pixel_m: float, rng: Generator, strength: float = 1.0) -> Chip:
    """Cut a chip at random and alter it.

    Parameters
    ----------
    scene : Scene
        The scene to cut it from.
    pixel_m : float
        The chip's pixel size in metres, before it is zoomed at random.
    rng : numpy.random.Generator
        The source of all choices.
    strength : float
        From 0, which keeps scale and colours, to 1, which prepares a network for any sensor.

    Returns
    -------
    Chip
    """
    rgb, targets = _cut_at_random(scene, pixel_m, rng, strength)
    if rng.random() < 0.25 * strength:
        rgb = _repaint_roofs(rgb, targets[BODY], rng)
    rgb = jitter_lighting(rgb, rng, strength)
    rgb = simulate_sensor(rgb, pixel_m, rng, strength)
    chip = Chip(np.array(rgb).transpose(2, 0, 1), targets)
    if rng.random() < 0.1:
        _erase_one_side(chip, rng)
    return _mirrored(chip) if rng.random() < 0.5 else chip


def moved_inside(scene: Scene, point: np.ndarray, inset: np.ndarray | float) -> np.ndarray:
    """Move a point (x, y), if need be, to lie `inset` pixels within the scene's edge."""
    size = np.array(scene.view.shape[::-1])
    margin = np.minimum(inset, size / 2)
    return np.clip(point, margin, size - margin)


def _random_factor(rng: Generator, largest: float) -> float:
    """Draw a factor between 1 / `largest` and `largest`, more often near 1."""
    return largest ** rng.triangular(-1, 0, 1)


def _cut_at_random(
    scene: Scene, pixel_m: float, rng: Generator, strength: float
) -> tuple[Image.Image, np.ndarray]:
    zoom = _random_factor(rng, 1 + 0.75 * strength) * pixel_m / scene.view.pixel_m
    stretch = _random_factor(rng, 1 + 0.12 * strength)
    scale = zoom * stretch ** np.array([1.0, -1.0])
    centres = scene.chip_centres.anywhere if rng.random() < 0.3 else scene.chip_centres.on_buildings
    centre = rng.choice(centres) + rng.uniform(-0.3, 0.3, 2) * CHIP_PIXELS * scale
    angle = rng.uniform(0, math.tau) if rng.random() < 0.75 else rng.integers(4) * math.pi / 2
    return _cut(scene, moved_inside(scene, centre, 0.45 * CHIP_PIXELS * scale), scale, angle)


def _window_under(scene: Scene, centre: np.ndarray, scale: np.ndarray, angle: float) -> Window:
    half_extent = CHIP_PIXELS / 2 * (abs(math.cos(angle)) + abs(math.sin(angle))) * scale
    left, top = np.floor(centre - half_extent).astype(int)
    right, bottom = np.ceil(centre + half_extent).astype(int)
    return Window(top, left, bottom, right).overlap(Window.whole(scene.view.shape))


def _cut(
    scene: Scene, centre: np.ndarray, scale: np.ndarray, angle: float = 0.0
) -> tuple[Image.Image, np.ndarray]:
    """Cut a chip and make its targets. `scale` is the scene's pixels in one of the chip's, in x and y."""
    window = _window_under(scene, centre, scale, angle)
    corner = np.array([window.left, window.top])
    pixels = scene.read(window)
    colours = Image.fromarray(pixels[..., :3])
    labelled = Image.fromarray(pixels[..., 3])

    # Scaling comes first and by itself, because only resizing filters properly.
    size = np.maximum(np.round(colours.size / scale), 1).astype(int)
    zoom = size / colours.size
    scaled = colours.resize(tuple(size), _BICUBIC)

    rotation = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    origin = np.round((centre - corner) * zoom - rotation @ [CHIP_PIXELS / 2, CHIP_PIXELS / 2])
    chip_to_scaled = np.column_stack([rotation, origin])
    cell_to_window = chip_to_scaled * [CELL_PIXELS, CELL_PIXELS, 1] / zoom[:, None]

    def scene_to_cells(xy: np.ndarray) -> np.ndarray:
        return ((xy - corner) * zoom - origin) @ rotation / CELL_PIXELS

    affine = Image.Transform.AFFINE
    cells = CHIP_PIXELS // CELL_PIXELS
    rgb = scaled.transform(
        (CHIP_PIXELS, CHIP_PIXELS), affine, tuple(chip_to_scaled.flat), _BICUBIC, fillcolor=NODATA_RGB
    )
    weight = np.asarray(labelled.transform((cells, cells), affine, tuple(cell_to_window.flat))) > 0
    polygons = shapely.transform(scene.polygons_in(window), scene_to_cells)
    return rgb, rasterize_targets(polygons, weight)


def _jitter_colours(
    rgb: Image.Image, rng: Generator, largest_hue_turn: float, gain: float = 1.0, *, grey: bool = False
) -> Image.Image:
    """Turn the hue about the grey axis, scale the saturation, and shift the white balance."""
    hue = rng.uniform(-largest_hue_turn, largest_hue_turn)
    saturation = _random_factor(rng, 2.2)
    identity = np.eye(3)
    grey_axis = np.ones(3) / math.sqrt(3)
    rotation = math.cos(hue) * identity + math.sin(hue) * np.cross(identity, grey_axis)
    to_grey = np.tile(_LUMA, (3, 1))
    if grey:
        matrix = to_grey
    else:
        white_balance = rng.normal(1, 0.05, (3, 1))
        matrix = (to_grey + saturation * rotation @ (identity - to_grey)) * white_balance
    with_offsets = np.column_stack([gain * matrix, np.zeros(3)])
    return rgb.convert("RGB", tuple(with_offsets.flat))


def _repaint_roofs(rgb: Image.Image, body: np.ndarray, rng: Generator) -> Image.Image:
    """Give the buildings alone any hue, and mostly darken them, as other towns have other roofing."""
    roofs = Image.fromarray((body * 255).astype(np.uint8)).resize(rgb.size, Image.Resampling.BILINEAR)
    repainted = _jitter_colours(rgb, rng, math.pi, gain=rng.uniform(0.4, 1.15))
    return Image.composite(repainted, rgb, roofs)


def jitter_lighting(rgb: Image.Image, rng: Generator, strength: float) -> Image.Image:
    """Change the whole chip's colours, gamma, black level and white level."""
    if rng.random() < 0.9 * strength:
        largest_hue_turn = math.pi if rng.random() < 0.12 * strength else 0.4
        rgb = _jitter_colours(rgb, rng, largest_hue_turn, grey=rng.random() < 0.1 * strength)
    gamma = _random_factor(rng, 1 + 0.9 * strength)
    black = rng.triangular(-0.2, 0, 0.25) * strength
    white = _random_factor(rng, 1 + 0.6 * strength)
    curve = black + np.linspace(0, 1, 256) ** gamma * (white - black)
    table = np.clip(255 * curve + 0.5, 0, 255).astype(int)
    return rgb.point(np.tile(table, 3).tolist())


def simulate_sensor(rgb: Image.Image, pixel_m: float, rng: Generator, strength: float) -> Image.Image:
    """Perhaps coarsen, blur or sharpen a chip and add noise, and bring it back to its size."""
    if rng.random() < 0.3 * strength and pixel_m < COARSEST_SIMULATED_M:
        side = round(CHIP_PIXELS * (pixel_m / COARSEST_SIMULATED_M) ** rng.uniform(0.2, 1))
        rgb = rgb.resize((side, side), _BICUBIC)
    choice = rng.random()
    if choice < 0.15 * strength:
        rgb = rgb.filter(ImageFilter.GaussianBlur(radius=rng.uniform(0.3, 0.8)))
    elif choice < 0.35 * strength:
        rgb = rgb.filter(ImageFilter.UnsharpMask(radius=1, percent=int(rng.integers(30, 150)), threshold=0))
    if rng.random() < 0.3 * strength:
        noise = rng.standard_normal((*rgb.size, 1), np.float32) * rng.uniform(1, 8)
        rgb = Image.fromarray(np.clip(np.asarray(rgb) + noise + 0.5, 0, 255).astype(np.uint8))
    return rgb.resize((CHIP_PIXELS, CHIP_PIXELS), _BICUBIC)


def _erase_one_side(chip: Chip, rng: Generator) -> None:
    """Fill one side in place, as nodata is filled, or with the white or black that mosaics leave."""
    cells = CHIP_PIXELS // CELL_PIXELS
    y, x = np.indices((cells, cells)) / cells - 0.5
    angle = rng.uniform(0, math.tau)
    erased_cells = y * math.sin(angle) + x * math.cos(angle) > rng.uniform(-0.2, 0.45)
    for plane in (BODY, OUTLINE, DISTANCE):
        chip.targets[plane, erased_cells] = 0
    erased_pixels = erased_cells.repeat(CELL_PIXELS, 0).repeat(CELL_PIXELS, 1)
    colour = rng.choice([NODATA_RGB, NODATA_RGB, (0, 0, 0), (255, 255, 255)])
    chip.pixels[:, erased_pixels] = colour[:, None]


def _mirrored(chip: Chip) -> Chip:
    targets = chip.targets[..., ::-1].copy()
    targets[SINE] = 1 - targets[SINE]  # mirroring negates each wall's angle
    return Chip(chip.pixels[..., ::-1], targets)
