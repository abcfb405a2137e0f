"""Prompts, change and fine-tuning on real sheets: `steering [clicks] [tracing] [editions] [series]`.

The lines and areas that they are scored against are the model-labelled crops of `sheets.py`.
"""

import logging
import shutil
import sys
import time

import numpy as np
import shapely
from PIL import Image
from scipy import ndimage

from benchmarks.measuring import data, scratch, target
from benchmarks.water import sheets
from layermill import water
from layermill.gis.tiles import Window
from layermill.water.dates.other_ink import Verdict, pieces_of, verdicts_along
from layermill.water.mask.codes import CODES

VERTEX_SPACING_PX = 200
SHORTEST_STREAM_PX = 60


def run(name: str, **options: object) -> water.Water:
    return water.run(data("water/sheets", name), **options)


def clicks() -> None:
    """The network leaves the spur dry, so it is drawn in first, from the canal that it hung on."""
    found = run("cluj_1869_epsg3857.tif")
    spur = water.Prompt.polygon(shapely.LineString([(1570, 1022), (1587, 1056)]).buffer(1.5))
    for name, start, click in (
        ("brook", found, water.Prompt.point(558, 1406)),
        ("spur", found.corrected([spur]), water.Prompt.point(1583, 1048, water=False)),
    ):
        before = start.mask
        began = time.perf_counter()
        mended = start.corrected([*start.prompts, click])
        target(f"Cluj, the {name}: seconds to answer", time.perf_counter() - began, at_most=0.3)
        changed = np.count_nonzero(mended.mask != before) / np.count_nonzero(before)
        target(f"Cluj, the {name}: share of the water changed", changed, at_most=0.05)


def tracing() -> None:
    """The share of the labelled streams that the traced mask comes within 3 px of, with all else erased."""
    for name in sheets.BLACK_SHEETS:
        found = run(name)
        erase = water.Prompt.box(0, 0, *found.grid.shape[::-1], water=False)
        reached = []
        for crop in (crop for crop in sheets.CROPS if crop["sheet"] == name):
            origin = np.array([crop["left"], crop["top"]])
            lines = [
                shapely.linestrings(np.reshape(xy, (-1, 2)) + origin + 0.5) for _, xy in crop.get("lines", [])
            ]
            for line in (line for line in lines if line.length > SHORTEST_STREAM_PX):
                vertices = _evenly(line, VERTEX_SPACING_PX)
                window = Window(crop["top"], crop["left"], *(origin[::-1] + crop["side"]))
                mask = found.corrected([erase, water.Prompt.line(vertices)]).plane[window.slices]
                near = ndimage.distance_transform_edt(~mask) <= sheets.TOLERANCE_PX
                columns, rows = (
                    (_evenly(line, 1) - origin).astype(int).clip(0, np.array(mask.shape[::-1]) - 1).T
                )
                reached.append(near[rows, columns])
        target(f"{name}: share of the streams traced", np.concatenate(reached).mean(), at_least=0.95)


def _evenly(line: shapely.LineString, spacing: float) -> np.ndarray:
    shares = np.linspace(0, 1, int(np.ceil(line.length / spacing)) + 1)
    return shapely.get_coordinates(shapely.line_interpolate_point(line, shares, normalized=True))


def editions() -> None:
    """Both printings show the same streams. As a control, the streams are also looked for 60 px aside."""
    change = water.change(run("india_63P14_palamau_1918.jpg"), run("india_63P14_palamau_1955.jpg"))
    before = change.lines[change.lines["date"] != "after"]
    shares = before.groupby("change")["length_m"].sum() / before["length_m"].sum()
    target("Palamau: share of 1918's waterways that vanished", shares.get("vanished", 0), at_most=0.1)
    target("Palamau: share that is unknown", shares.get("unknown", 0))
    pair = change.pair
    pieces, _ = pieces_of(before.geometry[before.length > 100].to_numpy(), pair.line_width_px)
    displaced = [piece + np.array([60, -30]) for piece in pieces]
    verdicts = verdicts_along(displaced, pair.after.sheet, pair.to_after, change.tolerance_px, pair.runner)
    target("Control: share of displaced streams taken to persist", np.mean(verdicts == Verdict.PRINTED))
    target("Control: share of them that is unknown", np.mean(verdicts == Verdict.UNCLEAR))


def series() -> None:
    """Fine-tune on one labelled crop of a sheet, and score the other, both ways round."""
    for name in ("birbhum_1924bw.jpg", "india_63P14_palamau_1955.jpg"):
        found = run(name)
        crops = [crop for crop in sheets.CROPS if crop["sheet"] == name]
        masks = {}
        for taught, scored in (crops, crops[::-1]):
            began = time.perf_counter()
            model = water.train(_as_tiles(found, taught))
            target(f"{name}: seconds to train", time.perf_counter() - began, at_most=120)
            masks[id(scored)] = sheets.cut(run(name, model=model).mask, scored)
        shipped = sheets.shares(name, lambda crop, mask=found.mask: sheets.cut(mask, crop))
        for measure, share in sheets.shares(name, lambda crop, masks=masks: masks[id(crop)]).items():
            target(f"{name}: {measure}, from {shipped[measure]:.2f}", share)


def _as_tiles(found: water.Water, crop: sheets.Crop) -> object:
    shutil.rmtree(folder := scratch("water-corner"), ignore_errors=True)
    window = Window(crop["top"], crop["left"], crop["top"] + crop["side"], crop["left"] + crop["side"])
    wet, scored = sheets.labels(crop)
    codes = np.where(scored, wet * CODES["water"], CODES["ignored"]).astype(np.uint8)
    for part, picture in (("images", found.sheet.whole.read(window)[0]), ("masks", codes)):
        (folder / part).mkdir(parents=True)
        Image.fromarray(picture).save(folder / part / "corner.png")
    return folder


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parts = {part.__name__: part for part in (clicks, tracing, editions, series)}
    for wanted in sys.argv[1:] or parts:
        parts[wanted]()
