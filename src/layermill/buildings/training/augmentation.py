"""Training chips: cut at any angle and scale, then recoloured and coarsened as other sensors would."""

import math

import numpy as np
import shapely
from PIL import Image, ImageFilter

from layermill.buildings.imagery.view import BLANK
from layermill.buildings.net.targets import BODY, CELL_PIXELS, DIRECTION, draw_targets
from layermill.buildings.training.scenes import Scene
from layermill.gis.tiles import Window

CHIP = 192
COARSEST_TRAINED_M = 1.0

_LUMINANCE = np.array([0.3, 0.59, 0.11])

Random = np.random.Generator
Chip = tuple[np.ndarray, np.ndarray]


def _around_one(random: Random, most: float) -> float:
    """A factor between 1 / `most` and `most`, more often near 1."""
    return most ** random.triangular(-1, 0, 1)


def cut(
    scene: Scene, centre: np.ndarray, steps: np.ndarray, angle: float = 0.0
) -> tuple[Image.Image, np.ndarray]:
    """A chip and its targets. `steps` are the scene's pixels in one of the chip's, across and down."""
    reach = CHIP / 2 * (abs(math.cos(angle)) + abs(math.sin(angle))) * steps
    (left, top), (right, bottom) = np.floor(centre - reach).astype(int), np.ceil(centre + reach).astype(int)
    window = Window(top, left, bottom, right).overlap(Window.whole(scene.view.shape))
    pixels, corner = scene.read(window), np.array([window.left, window.top])
    # Scaling comes first and by itself, because only resizing filters properly.
    size = np.maximum(np.round(window.shape[::-1] / steps), 1).astype(int)
    scaled = Image.fromarray(pixels[..., :3]).resize(tuple(size), Image.Resampling.BICUBIC)
    zoom = size / window.shape[::-1]
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    origin = np.round((centre - corner) * zoom - turn @ [CHIP / 2, CHIP / 2])
    to_scaled = np.column_stack([turn, origin])
    rgb = scaled.transform(
        (CHIP, CHIP), Image.Transform.AFFINE, tuple(to_scaled.flat), Image.Resampling.BICUBIC, fillcolor=BLANK
    )
    to_window = to_scaled * [CELL_PIXELS, CELL_PIXELS, 1] / zoom[:, None]
    known = Image.fromarray(pixels[..., 3]).transform(
        (CHIP // CELL_PIXELS,) * 2, Image.Transform.AFFINE, tuple(to_window.flat)
    )
    polygons = shapely.transform(
        scene.polygons_in(window), lambda xy: ((xy - corner) * zoom - origin) @ turn / CELL_PIXELS
    )
    return rgb, draw_targets(polygons, np.asarray(known) > 0)


def inside(scene: Scene, centre: np.ndarray, inset: np.ndarray | float) -> np.ndarray:
    """The point moved, if need be, to lie `inset` within the scene's edge."""
    size = np.array(scene.view.shape[::-1])
    return np.clip(centre, np.minimum(inset, size / 2), size - np.minimum(inset, size / 2))


def plain_chip(scene: Scene, centre: np.ndarray, pixel_m: float) -> Chip:
    """A chip as the network would meet it in use: (3, rows, columns) and its targets."""
    rgb, targets = cut(scene, centre, np.full(2, pixel_m / scene.view.pixel_m))
    return np.asarray(rgb).transpose(2, 0, 1), targets


def random_chip(scene: Scene, pixel_m: float, random: Random, strength: float = 1.0) -> Chip:
    """An altered chip. `strength` runs from 0 (turned and mirrored only) to 1 (fit for any sensor)."""
    zoom = _around_one(random, 1 + 0.75 * strength) * pixel_m / scene.view.pixel_m
    steps = zoom * _around_one(random, 1 + 0.12 * strength) ** np.array([1.0, -1.0])
    anchors = scene.anchors[int(random.random() < 0.3)]
    centre = random.choice(anchors) + random.uniform(-0.3, 0.3, 2) * CHIP * steps
    angle = random.uniform(0, math.tau) if random.random() < 0.75 else random.integers(4) * math.pi / 2
    rgb, targets = cut(scene, inside(scene, centre, 0.45 * CHIP * steps), steps, angle)
    if random.random() < 0.25 * strength:
        roofs = Image.fromarray((targets[BODY] * 255).astype(np.uint8)).resize(
            rgb.size, Image.Resampling.BILINEAR
        )
        rgb = Image.composite(_recoloured(rgb, random, math.pi, random.uniform(0.4, 1.15)), rgb, roofs)
    pixels = np.array(_resensed(_relit(rgb, random, strength), pixel_m, random, strength)).transpose(2, 0, 1)
    if random.random() < 0.1:
        _blank_out(pixels, targets, random)
    if random.random() < 0.5:
        pixels, targets = pixels[..., ::-1], targets[..., ::-1]
        targets[DIRECTION][1] = 1 - targets[DIRECTION][1]  # mirroring negates the sine
    return pixels, targets


def _recoloured(
    rgb: Image.Image, random: Random, most_hue: float, gain: float, *, grey: bool = False
) -> Image.Image:
    """Turn the hue about the grey axis, scale the saturation, and shift the white balance."""
    hue, to_grey = random.uniform(-most_hue, most_hue), np.tile(_LUMINANCE, (3, 1))
    turn = math.cos(hue) * np.eye(3) + math.sin(hue) * np.cross(np.eye(3), np.ones(3) / math.sqrt(3))
    mixing = to_grey + _around_one(random, 2.2) * turn @ (np.eye(3) - to_grey)
    mixing = to_grey if grey else mixing * random.normal(1, 0.05, (3, 1))
    return rgb.convert("RGB", tuple(np.column_stack([gain * mixing, np.zeros(3)]).flat))


def _relit(rgb: Image.Image, random: Random, strength: float) -> Image.Image:
    if random.random() < 0.9 * strength:
        most_hue = math.pi if random.random() < 0.12 * strength else 0.4
        rgb = _recoloured(rgb, random, most_hue, 1.0, grey=random.random() < 0.1 * strength)
    tones = np.linspace(0, 1, 256) ** _around_one(random, 1 + 0.9 * strength)
    haze = random.triangular(-0.2, 0, 0.25) * strength
    tones = haze + tones * (_around_one(random, 1 + 0.6 * strength) - haze)
    return rgb.point(np.tile(np.clip(255 * tones + 0.5, 0, 255).astype(int), 3).tolist())


def _resensed(rgb: Image.Image, pixel_m: float, random: Random, strength: float) -> Image.Image:
    """As a coarser, noisier or sharpened sensor would give it, brought back to the chip's size."""
    if random.random() < 0.3 * strength and pixel_m < COARSEST_TRAINED_M:
        side = round(CHIP * (pixel_m / COARSEST_TRAINED_M) ** random.uniform(0.2, 1))
        rgb = rgb.resize((side, side), Image.Resampling.BICUBIC)
    if (choice := random.random()) < 0.15 * strength:
        rgb = rgb.filter(ImageFilter.GaussianBlur(random.uniform(0.3, 0.8)))
    elif choice < 0.35 * strength:
        rgb = rgb.filter(ImageFilter.UnsharpMask(1, int(random.integers(30, 150)), 0))
    if random.random() < 0.3 * strength:
        noise = random.standard_normal((*rgb.size, 1), np.float32) * random.uniform(1, 8)
        rgb = Image.fromarray(np.clip(np.asarray(rgb) + noise + 0.5, 0, 255).astype(np.uint8))
    return rgb.resize((CHIP, CHIP), Image.Resampling.BICUBIC)


def _blank_out(pixels: np.ndarray, targets: np.ndarray, random: Random) -> None:
    """Fill one side as nodata is filled, or with the white or black that mosaics leave undeclared."""
    rows, columns = np.indices(targets.shape[1:]) / targets.shape[1] - 0.5
    angle = random.uniform(0, math.tau)
    blank = rows * math.sin(angle) + columns * math.cos(angle) > random.uniform(-0.2, 0.45)
    targets[: DIRECTION.start, blank] = 0
    pixels[:, blank.repeat(CELL_PIXELS, 0).repeat(CELL_PIXELS, 1)] = random.choice(
        [BLANK, BLANK, (0, 0, 0), (255, 255, 255)]
    )[:, None]
