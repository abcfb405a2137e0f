"""`water.run` on whole sheets of many series, scored on two fixed crops of each.

The crops in `crops.json` are model-labelled: a model drew them by eye on enlargements, before the shipped
weights were tuned. Their coordinates are x, y, x, y... in pixels from the crop's corner. `lines` are
streams, each after its width, and `areas` less `islands` are open water. What the picture leaves open is
`unsure` and is not scored: wells, straight drains, and the empty outlines of tanks on a black sheet.

Give parts of sheets' names as arguments to score only those.
"""

import json
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage.morphology import disk

from benchmarks.measuring import data, target
from layermill import water

Crop = dict[str, Any]

CROPS: list[Crop] = json.loads(Path(__file__).with_name("crops.json").read_text())
BLACK_SHEETS = ("birbhum_1924bw.jpg", "gaihozu1.jpg", "os_1920_6.png")
#: The network's errors on these were not looked at while the made-up maps were tuned.
HELD_OUT = ("gaihozu1.jpg", "india_72A04_champaran_1928.jpg", "usgs_hesperia_1902.jpg")
TOLERANCE_PX = 3
#: Shores count a stream's length as much as a lake's outline, where pixels let one lake outweigh all streams.
MEASURES = ("found", "right", "shores found", "shores right")


def painted(side: int, lines: list, areas: list) -> np.ndarray:
    """Return the mask of some of a crop's lines and areas."""
    image = Image.new("1", (side, side))
    pen = ImageDraw.Draw(image)
    for width, points in lines:
        pen.line(points, 1, width, joint="curve")
    for points in areas:
        pen.polygon(points, 1)
    return np.array(image)


def labels(crop: Crop) -> tuple[np.ndarray, np.ndarray]:
    """Return a crop's water, and where it is scored."""
    side = crop["side"]
    wet = painted(side, crop.get("lines", []), crop.get("areas", []))
    islands = painted(side, [], crop.get("islands", []))
    unsure = painted(side, crop.get("unsure_lines", []), crop.get("unsure_areas", []))
    return wet & ~islands, ~unsure


def counts(found: np.ndarray, crop: Crop) -> np.ndarray:
    """Return the pixels that agree and the pixels in all, for each of the `MEASURES`."""
    true, scored = labels(crop)
    true_shores, found_shores = (
        mask & ~ndimage.binary_erosion(mask, border_value=1) for mask in (true, found)
    )
    rows = []
    for mask, other in (
        (true, found),
        (found, true),
        (true_shores, found_shores),
        (found_shores, true_shores),
    ):
        near = ndimage.binary_dilation(other, disk(TOLERANCE_PX))
        rows.append([np.sum(mask & scored & near), np.sum(mask & scored)])
    return np.array(rows)


def shares(sheet: str, found_in: Callable[[Crop], np.ndarray]) -> dict[str, float]:
    """Return the `MEASURES` of a sheet, pooled over its crops. Of nothing found, 0 is right."""
    agreeing, total = sum(counts(found_in(crop), crop) for crop in CROPS if crop["sheet"] == sheet).T
    return dict(zip(MEASURES, (agreeing / np.maximum(total, 1)).tolist(), strict=True))


def cut(mask: np.ndarray, crop: Crop) -> np.ndarray:
    """Return a crop of a whole sheet's mask."""
    return mask[crop["top"] :, crop["left"] :][: crop["side"], : crop["side"]]


def main(wanted: list[str]) -> None:
    logging.disable(logging.WARNING)
    for sheet in sorted({crop["sheet"] for crop in CROPS}):
        if wanted and not any(part in sheet for part in wanted):
            continue
        found = water.run(data("water/sheets", sheet))
        mask = np.asarray(found.mask, bool)
        goal = {"at_least": 0.7 if sheet in BLACK_SHEETS else 0.9}
        name = sheet + " (held out)" * (sheet in HELD_OUT)
        for measure, share in shares(sheet, lambda crop, mask=mask: cut(mask, crop)).items():
            target(f"{name}: {measure}", share, **({} if "shores" in measure else goal))
        target(f"{name}: doubt", found.doubt)


if __name__ == "__main__":
    main(sys.argv[1:])
