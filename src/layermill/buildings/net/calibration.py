"""A made-up picture on which any model's activations span their usual range.

Running in 8-bit integers needs those ranges. Measured on the user's image, they would make a building depend
on what else the image shows.
"""

import numpy as np
from PIL import Image, ImageDraw

_SIDE = 256
_ROOFS = 120


def calibration_images() -> np.ndarray:
    """Draw roofs of all sizes and colours with their shadows, crowded to one side: (1, 3, rows, columns)."""
    rng = np.random.default_rng(0)
    picture = Image.new("RGB", (_SIDE, _SIDE), (80, 100, 60))
    canvas = ImageDraw.Draw(picture)
    for rank in range(1, _ROOFS + 1):
        half_width, half_depth = rng.uniform(25, 60, 2) / np.sqrt(rank)
        corners = np.array([1, 1, -1, -1]) * half_width + np.array([1j, -1j, -1j, 1j]) * half_depth
        centre = _SIDE * complex(rng.random() ** 2, rng.random())
        corners = centre + corners * np.exp(1j * rng.uniform(0, np.pi))
        colour = np.clip(rng.uniform(40, 255) + rng.normal(0, 30, 3), 0, 255).astype(int)
        for outline, fill in ((corners + 2 + 3j, (15, 15, 20)), (corners, tuple(colour))):
            canvas.polygon([(corner.real, corner.imag) for corner in outline], fill)
    grainy = np.asarray(picture) + rng.normal(0, 5, (_SIDE, _SIDE, 1))
    return grainy.clip(0, 255).astype(np.uint8).transpose(2, 0, 1)[None]
