import json

import numpy as np
import pytest
import shapely
from PIL import Image

from layermill.buildings.training.coco import run_length_mask
from layermill.buildings.training.dataset import Dataset
from layermill.buildings.training.examples import find_examples
from layermill.gis.notes import collecting_notes, current_notes

SQUARE = {"segmentation": [[2, 2, 12, 2, 12, 12, 2, 12]]}
#: Rows 20 to 30 of columns 20 to 30.
RUNS = {"segmentation": {"size": [64, 64], "counts": [1300, *[10, 54] * 9, 10, 2210]}}
BOX = {"segmentation": [], "bbox": [40, 40, 10, 10]}


@pytest.mark.parametrize("names", [("Buildings", "house", "outbuilding"), ("buildings", "villa", "hut")])
def test_all_kinds_of_building_count_and_a_box_leaves_its_ground_out(tmp_path, names):
    Image.fromarray(np.full((64, 64, 3), 90, np.uint8)).save(tmp_path / "a.png")
    annotations = [
        {"id": number, "image_id": 1, "category_id": 1 + number % 2, **shape}
        for number, shape in enumerate([SQUARE, RUNS, BOX])
    ]
    categories = [{"id": number, "name": name} for number, name in enumerate(names)]
    coco = {"images": [{"id": 1, "file_name": "a.png"}], "categories": categories, "annotations": annotations}
    (tmp_path / "_annotations.coco.json").write_text(json.dumps(coco))
    with collecting_notes():
        scene = Dataset(find_examples(tmp_path), 0.25, None, False, {}).scene(0)
        assert [row["count"] for row in current_notes()["passed_over"] if "box" in row["reason"]] == [1]
    assert shapely.bounds(scene.polygons).tolist() == [[2, 2, 12, 12], [20, 20, 30, 30]]
    assert scene.ground.area == 64 * 64 - 100


def test_compressed_runs():
    # 40 takes two characters, and the fourth run, 1, is written as 1 - 3.
    expected = np.repeat([False, True, False, True], [40, 3, 4, 1]).reshape(6, 8).T
    assert (run_length_mask("X134N", 8, 6) == expected).all()
