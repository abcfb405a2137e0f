"""What time and the scanner do to a printed sheet."""

import io

import numpy as np
from PIL import Image
from scipy import ndimage

from layermill.water.synthetic import patterns
from layermill.water.synthetic.canvas import Canvas

_STAIN = np.array([0.92, 0.85, 0.7])
_FLARE = np.array([-0.08, 0, 0.1], np.float32)[:, None, None]
_GRIME = np.array([0.72, 0.71, 0.7])


def age(canvas: Canvas) -> None:
    """Add stains, grime and folds."""
    for ink, share in ((_STAIN, 0.3), (_GRIME, 0.22)):
        if canvas.chance(share):
            blots = np.clip(canvas.noise(canvas.between(50, 200), 0.3) - canvas.uniform(0, 1), 0, 1)
            canvas.print(blots, ink, canvas.uniform(0.2, 1))
    if canvas.chance(0.18):
        angle = canvas.pick([0, np.pi / 2, canvas.uniform(0, np.pi)]) + canvas.rng.normal(0, 0.02)
        fold = patterns.ruling(canvas, angle, 500, canvas.between(1.5, 10)) * (0.7 + 0.2 * canvas.noise(10))
        canvas.erase(np.clip(fold * canvas.uniform(0, 1), 0, 1))
        canvas.print(np.roll(fold, canvas.rng.integers(0, 5), (0, 1)), _GRIME, canvas.uniform(0.2, 1))


def scan(canvas: Canvas, paper: np.ndarray, enlarged: bool) -> np.ndarray:
    """Return the 8-bit scan of the canvas on paper of a colour: unevenly lit, blurred, noisy, compressed.

    An `enlarged` scan was made at a smaller size.
    """
    light = (
        1 + canvas.between(0.005, 0.07) * canvas.noise(280) + canvas.between(0.002, 0.02) * canvas.noise(2.5)
    )
    if canvas.chance(0.2):  # streaks from the sensor
        light *= 1 + canvas.rng.normal(0, canvas.between(0.008, 0.035), canvas.side).astype(np.float32)
    contrast = canvas.uniform(0.8, 1.2)
    bands = np.ascontiguousarray(canvas.image.transpose(2, 0, 1))
    # Ink and dirt hide the paper's yellow, so that against the paper they look blue.
    hidden = (1 - bands[1]) * canvas.uniform(0, 1.1)
    if canvas.chance(0.2):
        hidden += np.clip(canvas.noise(canvas.between(40, 200), 0.3), 0, 2) * canvas.uniform(0.05, 0.2)
    ground = paper[:, None, None] + hidden * (paper.mean() - paper)[:, None, None]
    cast = canvas.rng.normal(0, canvas.pick([0.005, 0.005, 0.03]), (3, 1, 1)).astype(np.float32)
    if canvas.chance(0.15):  # flare, which turns black blue
        cast += _FLARE * canvas.uniform(0.3, 1)
    bands = (1 + (bands - 1) * contrast) * light * ground + cast * (1 - bands)
    if canvas.chance(0.3):  # the paper has yellowed unevenly
        bands[2] *= 1 + canvas.between(0.005, 0.03) * canvas.noise(200, 0.3)
    bands = _through_lens(canvas, bands)
    grain = canvas.rng.random(bands.shape, np.float32) - 0.5
    pixels = np.clip(bands * 255 + grain * canvas.between(2, 16), 0, 255).astype(np.uint8)
    image = Image.merge("RGB", [Image.fromarray(band) for band in pixels])
    if enlarged:
        small = round(canvas.side / canvas.uniform(1.1, max(canvas.pen * 0.85, 1.3)))
        image = image.resize((small, small), Image.Resampling.LANCZOS)
    return np.array(_saved_and_opened(canvas, image).resize(pixels.shape[1:], Image.Resampling.BICUBIC))


def _through_lens(canvas: Canvas, bands: np.ndarray) -> np.ndarray:
    bands = ndimage.gaussian_filter(
        bands, canvas.between(0.3, 0.35 + canvas.pen * 0.26), axes=(1, 2), truncate=2.5
    )
    if canvas.chance(0.3):  # sharpened
        bands += canvas.uniform(0.3, 1.4) * (bands - ndimage.uniform_filter(bands, (1, 3, 3)))
    if canvas.chance(0.15):  # the grain of the ink's screen, which shows most in its darkest band
        bands += (
            (1 - bands) * canvas.uniform(0.1, 0.3) * canvas.rng.standard_normal(bands.shape[1:], np.float32)
        )
    if canvas.chance(0.4):  # colour fringes, which put a blue edge on black lines
        fringe = canvas.uniform(0.1, 0.55)
        axis = canvas.rng.integers(2)
        shift = canvas.pick([-1, 1])
        bands[0] += fringe * (np.roll(bands[0], shift, axis) - bands[0])
        bands[2] += fringe * (np.roll(bands[2], -shift, axis) - bands[2])
    return bands


def _saved_and_opened(canvas: Canvas, image: Image.Image) -> Image.Image:
    if canvas.chance(0.75):
        file = io.BytesIO()
        image.save(file, "JPEG", quality=int(canvas.uniform(30, 95)))
        image = Image.open(file)
    if canvas.chance(0.04):
        image = image.convert("P").convert("RGB")  # dithered, as in a GIF
    elif canvas.chance(0.04):
        image = image.quantize(canvas.pick([128, 256]), Image.Quantize.FASTOCTREE).convert("RGB")
    return image
