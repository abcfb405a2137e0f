"""A damaged COCO file is read, or refused in a message that names it."""

import json

import numpy as np
import pytest
import shapely

from layermill import InputError, open_raster
from layermill.buildings.training.examples import find_examples

RUNS = {"size": [20, 30], "counts": [305, 4, 16, 4, 16, 4, 16, 4, 231]}
COCO = {
    "images": [{"id": 1, "file_name": "image.tif", "height": 20, "width": 30}],
    "categories": [{"id": 5, "name": "building"}],
    "annotations": [
        {"image_id": 1, "category_id": 5, "segmentation": [[2, 2, 12, 2, 12, 8, 2, 8]], "iscrowd": 0},
        {"image_id": 1, "category_id": 5, "segmentation": RUNS, "bbox": [15, 5, 4, 4]},
    ],
}
STRANGERS = [None, "", "x", -1, 1e308, float("nan"), True, [], [[]], [1], [[1, 2, 3]], [None], {}, {"a": 1}]


def with_each_part_replaced(value):
    yield from STRANGERS
    if isinstance(value, dict):
        for key, part in value.items():
            yield {other: value[other] for other in value if other != key}
            yield from (value | {key: changed} for changed in with_each_part_replaced(part))
    elif isinstance(value, list):
        for at, part in enumerate(value):
            yield from ([*value[:at], changed, *value[at + 1 :]] for changed in with_each_part_replaced(part))


def with_a_byte_changed(clean, count):
    rng = np.random.default_rng(0)
    for at, byte in zip(rng.integers(len(clean), size=count), rng.integers(256, size=count), strict=True):
        yield clean[:at] + bytes([byte]) + clean[at + 1 :]


@pytest.mark.filterwarnings("ignore:overflow encountered")
def test_a_mutated_coco_file_reads_or_fails_cleanly(geotiff, tmp_path):
    image, path = geotiff(np.ones((3, 20, 30), "uint8")), tmp_path / "coco.json"
    raster, clean = open_raster(image), json.dumps(COCO).encode()

    def buildings(contents):
        path.write_bytes(contents)
        return find_examples([image], path)[0].read_annotations(raster).buildings

    assert shapely.area(buildings(clean)).tolist() == [60, 16]
    changed = [json.dumps(coco).encode() for coco in with_each_part_replaced(COCO)]
    refused = 0
    for contents in [*changed, *with_a_byte_changed(clean, 200)]:
        try:
            assert shapely.is_valid(buildings(contents)).all()
        except InputError as error:
            assert "coco.json" in str(error)
            refused += 1
    assert refused > 200
