import json

import geopandas as gpd
import numpy as np
import pytest
import shapely
from PIL import Image

from layermill import Cancelled, InputError, OptionError, buildings
from layermill.buildings.net.targets import BODY, DISTANCE, WEIGHT
from layermill.buildings.training.augmentation import augmented_chip
from layermill.buildings.training.dataset import Dataset, split
from layermill.buildings.training.examples import find_examples
from layermill.gis.ops.rasterize import shape_mask


def dataset_of(source, labels=None, detect=None, **reading):
    return Dataset(find_examples(source, labels), 0.25, None, False, reading, detect)


def picture(path, pixels):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(np.moveaxis(pixels, 0, -1) if pixels.ndim == 3 else pixels).save(path)


def coco(scene):
    notes = [
        {"image_id": 7, "category_id": 100, "segmentation": [np.ravel(s.exterior.coords).tolist()]}
        for s in scene.shapes
    ]
    notes.append({"image_id": 7, "category_id": 1, "segmentation": [[0, 0, 90, 0, 90, 90]]})
    kinds = [{"id": 100, "name": "building"}, {"id": 1, "name": "pond"}]
    return json.dumps(
        {"images": [{"id": 7, "file_name": "a.png"}], "categories": kinds, "annotations": notes}
    )


@pytest.mark.parametrize("layout", ["beside", "coco", "masks"])
def test_every_layout_gives_the_same_ground(village, aerial, tmp_path, layout):
    scene = village()
    if layout == "beside":
        aerial(scene.pixels, "a.tif")
        scene.labels.to_crs(4326).to_file(tmp_path / "a.geojson")
    else:
        picture(tmp_path / "images/a.png", scene.pixels)
    if layout == "coco":
        (tmp_path / "annotation.json").write_text(coco(scene))
    if layout == "masks":
        picture(tmp_path / "masks/a.png", shape_mask(scene.shapes, (384, 384))[:, :] * np.uint8(255))
    read, truth = shapely.union_all(dataset_of(tmp_path).scene(0).polygons), shapely.union_all(scene.shapes)
    assert (read ^ truth).area < 0.04 * truth.area


def test_damaged_coco_files_fail_cleanly(village, tmp_path):
    picture(tmp_path / "images/a.png", village(192).pixels)
    random, text, refused = np.random.default_rng(0), coco(village(192)), 0
    for at in random.integers(len(text), size=60):
        (tmp_path / "annotation.json").write_text(
            text[:at] + random.choice(list('[]{}",9e-n ')) + text[at + 1 :]
        )
        try:
            dataset_of(tmp_path).scene(0)
        except InputError:
            refused += 1
    assert refused > 20


def test_a_few_labels_do_not_make_the_other_houses_background(village, aerial):
    scene = village()
    sparse = dataset_of(aerial(scene.pixels), scene.labels[:1], detect=lambda view, near: scene.shapes).scene(
        0
    )
    assert sparse.ground.contains(scene.shapes[0])
    assert (sparse.ground & shapely.union_all(scene.shapes[1:])).area < 0.1 * scene.shapes[1].area
    assert sparse.ground.area < 0.15 * 384**2


def test_an_area_counts_whole_and_alone(village, aerial):
    scene, area = village(), gpd.GeoSeries([shapely.box(500_000, 2_999_952, 500_048, 3_000_000)], crs=32650)
    ground = dataset_of(aerial(scene.pixels), scene.labels, area=area).scene(0).ground
    assert ground.equals(shapely.box(0, 0, 192, 192))


def test_held_out_ground_is_never_trained_on(village, aerial):
    scene = village(768)
    parts = split(dataset_of(aerial(scene.pixels), scene.labels), None, seed=0)
    assert (parts.scene(0).ground & parts.held_out[0].ground).area == 0
    assert 0.08 < shapely.intersects(parts.held_out[0].ground, scene.shapes).mean() < 0.3


def test_many_examples_are_opened_only_when_sampled(village, tmp_path):
    for number in range(60):
        picture(tmp_path / f"images/{number}.png", np.full((3, 32, 32), number, np.uint8))
        picture(tmp_path / f"masks/{number}.png", np.tri(32, dtype=np.uint8) * 255)
    parts = split(many := dataset_of(tmp_path), None, seed=0)
    assert (many.label_counts()["images"], len(parts.held_out), parts.weights.sum()) == (10, 10, 50)


def test_chips_and_their_targets_turn_together(village, aerial):
    scene = dataset_of(aerial(village().pixels), village().labels).scene(0)
    for seed in range(12):
        pixels, targets = augmented_chip(scene, 0.25, np.random.default_rng(seed), strength=0)
        inside = (targets[DISTANCE] > 0.5) & (targets[WEIGHT] > 0)
        assert (pixels[0, ::2, ::2][inside] > 120).all()
        assert targets[BODY][inside].min() == 1


def test_bad_polygons_are_repaired_or_skipped_and_counted(village, aerial):
    bow_tie = shapely.Polygon([(0, 0), (9, -9), (9, 0), (0, -9)])
    extra = gpd.GeoSeries([bow_tie, shapely.box(50, -50, 50.1, -49.9)]).translate(500_000, 3e6)
    labels = gpd.GeoSeries([*village().labels.geometry, *extra], crs=32650)
    (read := dataset_of(aerial(village().pixels), labels)).check_labels()
    assert read.label_counts() == {"images": 1, "used": 24, "repaired": 1, "skipped": 1, "rejected": 0}


def test_reviewed_candidates_become_labels(village, aerial, mini, tmp_path):
    found = buildings.run(image := aerial(village().pixels), model=mini)
    found.save_labels(tmp_path / "reviewed.gpkg", accept=[0, 1], reject=[15])
    scene = dataset_of(image, tmp_path / "reviewed.gpkg").scene(0)
    assert len(scene.polygons) == 2
    assert scene.ground.contains(found.outlines[15])
    assert not scene.ground.intersects(found.outlines[-1])
    for unknown in (-1, len(found.candidates)):
        with pytest.raises(OptionError, match=f"id {unknown}"):
            found.save_labels(tmp_path / "other.gpkg", accept=[0, unknown])


def test_fine_tuning_resumes_and_learns_dark_roofs(village, aerial, mini, tmp_path):
    scene, other, shares = village(576), village(seed=5), []
    options = {
        "labels": scene.labels,
        "model": mini,
        "steps": 50,
        "checkpoint": tmp_path / "state",
        "jobs": 1,
    }
    image = aerial(255 - scene.pixels)
    with pytest.raises(Cancelled):
        buildings.train(image, progress=lambda stage, done: stage != "Training" or done < 0.2, **options)
    tuned = buildings.train(image, progress=lambda stage, done: shares.append(stage), **options)
    tuned.save(tmp_path / "tuned.safetensors")
    before, after = (
        buildings.score(
            buildings.run(aerial(255 - other.pixels, "other.tif"), model=model), other.labels
        ).summary()["iou"]
        for model in (mini, tmp_path / "tuned.safetensors")
    )
    assert shares.count("Training") == 40
    assert after > before + 0.3
    assert "<img" in tuned.report().html()
