from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import rasterio

from layermill import InputError, landuse

FORMAT_1 = Path(__file__).with_name("format1.safetensors")


@pytest.fixture(scope="module")
def model(fields, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model"
    landuse.train(fields.image, labels=fields.labels).save(path)
    return landuse.Model.load(path)


def names_of(mapped):
    return np.array(["", *(kind.name for kind in mapped.classes)])[mapped.codes]


@pytest.mark.parametrize("ground", [np.s_[:, :], np.s_[::-1, 8:]], ids=["same", "other"])
@pytest.mark.parametrize(
    "alter",
    [
        lambda image: image + 1000,
        lambda image: image / 10_000,
        lambda image: image * 0.8 + np.array([600, 450, 350, 150])[:, None, None],
    ],
    ids=["offset", "units", "haze"],
)
def test_a_shift_is_corrected_and_told_and_no_accuracy_is_claimed(fields, model, alter, ground):
    mapped = landuse.run(alter(fields.image[:, *ground]), model=model)
    assert np.mean(names_of(mapped) == fields.names[ground]) > 0.99
    assert len(mapped.summary()["corrected"]) == 1
    assert mapped.summary()["validation"]["overall_accuracy"] is None


def test_one_class_alone_is_mapped_as_it_is_and_never_shifted_onto_another(fields, model):
    water = fields.image[:, :16, 16:32]
    mapped = landuse.run(water, model=model)
    assert set(names_of(mapped).ravel()) == {"water"}
    assert "corrected" not in mapped.summary()
    with pytest.raises(InputError, match="no safe correction"):
        landuse.run(water + 700, model=model)


@pytest.mark.parametrize("look", [[700, 700, 900, 900], [900, 1000, 1100, 1900]], ids=["new", "like crops"])
def test_a_season_that_alters_one_class_is_refused_by_name(fields, model, look):
    autumn = fields.image + (fields.names == "林地") * (np.array(look) - [300, 500, 350, 2500])[:, None, None]
    with pytest.raises(InputError, match="'林地' fits worst.*train on this image"):
        landuse.run(autumn, model=model)


def test_a_model_without_sample_pixels_is_judged_by_its_percentiles(fields, model):
    assert np.mean(names_of(landuse.run(fields.image + 1000, model=FORMAT_1)) == fields.names) > 0.99
    bare = replace(model, imagery=replace(model.imagery, reference=None))
    with pytest.raises(InputError, match="no safe correction"):
        landuse.run(fields.image[:, :16, :32] + 1000, model=bare)


def test_a_model_that_knew_no_scale_maps_the_same_numbers_once_they_state_one(fields, geotiff):
    path = geotiff(fields.image, "scaled.tif")
    with rasterio.open(path, "r+") as dataset:
        dataset.scales = [2.75e-5] * 4
        dataset.offsets = [-0.2] * 4
    mapped = landuse.run(path, model=FORMAT_1)
    assert np.mean(names_of(mapped) == fields.names) > 0.99
    assert "corrected" not in mapped.summary()


def test_a_real_dry_season_is_refused(data):
    folder = data / "landuse/chiapas_landsat7"
    wet = landuse.train(folder / "image.tif", labels=folder / "polygons.gpkg", skip_validation=True)
    with pytest.raises(InputError, match="band B1.*`landuse change`"):
        landuse.run(folder / "image_2002.tif", model=wet)
