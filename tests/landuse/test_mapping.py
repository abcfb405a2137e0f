import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import shapely
from affine import Affine

from layermill import InputError, landuse, open_raster
from layermill.gis.files import Provenance
from layermill.learn.modelfile import load_model, save_model


def names_of(mapped):
    return np.array(["", *(kind.name for kind in mapped.model.classes)])[mapped.codes]


@pytest.fixture(scope="module")
def model(fields):
    return landuse.train(fields.image, labels=fields.labels)


@pytest.mark.parametrize("method", ["auto", "forest", "knn", "cnn", "paper"])
def test_each_method_recovers_the_fields_and_survives_its_file(fields, tmp_path, monkeypatch, method):
    if method in ("cnn", "paper"):
        pytest.importorskip("torch")
        monkeypatch.setattr("layermill.landuse.classify.octc._STEPS", 60)
    size = None if method in ("auto", "paper") else 30
    mapped = landuse.run(fields.image, labels=fields.labels, method=method, object_size=size)
    assert np.mean(names_of(mapped) == fields.names) > (0.9 if method == "knn" else 0.97)
    assert mapped.model.validation.confusion.accuracy > 0.85
    assert "&lt;b&gt;=crop" in mapped.report().html()
    mapped.model.save(tmp_path / "model")
    again = landuse.run(fields.image, model=tmp_path / "model")
    assert np.array_equal(again.codes, mapped.codes)
    assert again.model.summary()["validation"]["confusion"] == mapped.summary()["validation"]["confusion"]


def test_a_model_file_of_format_1_still_maps(fields):
    mapped = landuse.run(fields.image, model=Path(__file__).with_name("format1.safetensors"))
    assert np.mean(names_of(mapped) == fields.names) > 0.99


def test_points_alone_are_enough_and_jobs_change_nothing(fields):
    points = fields.labels.set_geometry(fields.labels.centroid)
    one, two = (landuse.run(fields.image, labels=points, jobs=jobs) for jobs in (1, 2))
    assert np.mean(names_of(one) == fields.names) > 0.97
    assert np.array_equal(one.probabilities, two.probabilities)


def test_one_polygon_a_class_maps_but_is_not_validated(fields):
    mapped = landuse.run(fields.image, labels=fields.labels[:3])
    assert np.mean(names_of(mapped) == fields.names) > 0.97
    assert mapped.summary()["validation"]["overall_accuracy"] is None


def test_given_segments_are_the_objects(fields):
    ids = np.kron(np.arange(1, 37).reshape(6, 6) * 5, np.ones((16, 16), int))
    for method in ("auto", "forest"):
        mapped = landuse.run(fields.image, labels=fields.labels, segments=ids, method=method)
        assert mapped.summary()["objects"] == 36
        assert np.array_equal(names_of(mapped), fields.names)


def test_a_mask_leaves_cloud_out_and_min_area_removes_specks(fields, model):
    image, cloud = fields.image.copy(), np.zeros((96, 96), bool)
    cloud[:20, :20], image[:, :20, :20] = True, 9000
    image[:, 52:60, 52:60] = image[:, 20:28, 68:76]
    plain, clean = (landuse.run(image, model=model, mask=cloud, min_area=area) for area in (None, 80))
    assert np.array_equal(plain.codes == 0, cloud)
    assert names_of(plain)[56, 56] != fields.names[56, 56] == names_of(clean)[56, 56]
    assert shapely.coverage_is_valid(clean.polygons.geometry.to_numpy())
    assert clean.polygons["area_m2"].min() > 75


def test_a_model_refuses_other_bands_and_matches_other_values(fields, model):
    with pytest.raises(InputError, match="3 bands.*not the model's 4"):
        landuse.run(fields.image[:3], model=model)
    for other in (fields.image / 10_000, fields.image * 10 + 9000):
        assert np.mean(names_of(landuse.run(other, model=model, match=True)) == fields.names) > 0.99


def test_a_model_refuses_another_pixel_size_unless_told_to_match(fields, geotiff, tmp_path):
    model = landuse.train(geotiff(fields.image, "fine.tif"), labels=fields.placed, skip_validation=True)
    coarse = geotiff(fields.image, "coarse.tif", transform=Affine(30, 0, 500_000, 0, -30, 3_000_000))
    with pytest.raises(InputError, match="30 m pixels.*10 m.*`match=True`"):
        landuse.run(coarse, model=model)
    assert landuse.run(coarse, model=model, match=True).codes.all()


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("features", lambda x: -x.astype("i4")),
        ("features", lambda x: x + 500),
        ("shares", lambda x: x[:, :2]),
    ],
)
def test_a_model_whose_trees_do_not_fit_is_refused_as_it_opens(model, tmp_path, name, damage):
    model.save(path := tmp_path / "model")
    header, arrays = load_model(path, "landuse")
    changed = {f"learner.colour.{name}": damage(arrays[f"learner.colour.{name}"])}
    save_model(path, header, arrays | changed, Provenance("test"), overwrite=True)
    with pytest.raises(InputError, match="damaged"):
        landuse.Model.load(path)


def test_an_array_with_its_many_bands_last_is_refused():
    with pytest.raises(InputError, match="moveaxis"):
        landuse.segment(np.ones((60, 70, 12)))


def test_validation_changes_no_class(fields, model):
    unchecked = landuse.run(fields.image, labels=fields.labels, skip_validation=True)
    assert np.array_equal(unchecked.codes, landuse.run(fields.image, model=model).codes)


def test_labels_that_change_from_pixel_to_pixel_get_no_large_objects(model):
    truth = np.random.default_rng(0).integers(1, 4, (96, 96))
    mapped = landuse.run(
        np.eye(4)[truth].transpose(2, 0, 1) * 100 + 50, labels=truth[:], skip_validation=True
    )
    assert len(mapped.model.scales) <= 2 < len(model.scales)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("bands", [1, 4])
def test_a_flat_image_is_mapped_with_no_confidence(fields, bands):
    mapped = landuse.run(np.full((bands, 96, 96), 7, "uint16"), labels=fields.labels)
    assert mapped.confidence == pytest.approx(1 / 3, abs=0.05)


def test_change_between_two_maps(geotiff):
    before = np.ones((30, 40), "uint8")
    before[:, 20:] = 2
    after = before.copy()
    after[5:15, 5:15], after[:, 38:] = 3, 0
    found = landuse.change(geotiff(before, "a.tif"), geotiff(after, "b.tif"))
    table = {(row.from_class, row.to_class): row.area_m2 for row in found.table.itertuples()}
    assert table == pytest.approx({("1", "1"): 50_000, ("1", "3"): 10_000, ("2", "2"): 54_000}, rel=1e-3)
    assert found.polygons[["from_class", "to_class"]].to_numpy().tolist() == [["1", "3"]]
    assert found.polygons.area[0] == pytest.approx(10_000)


def test_real_field_points(data):
    folder = data / "landuse/nc_landsat"
    mapped = landuse.run(folder / "landsat_multiband.tif", labels=folder / "landsat96_points.shp", field="id")
    assert mapped.model.labels["features_off_image"] + mapped.model.labels["pixels_on_nodata"] > 100
    found = landuse.score(mapped, truth=folder / "strata.tif").assessment.confusion.accuracy
    low, high = mapped.model.validation.interval
    assert found > 0.65
    assert low < found < high + 0.05


def test_a_model_refuses_bands_of_other_names_and_one_wild_band(fields, model):
    named = landuse.train(fields.image, labels=fields.labels, bands="B2,B3,B4,B8", skip_validation=True)
    with pytest.raises(InputError, match="not the model's"):
        landuse.run(fields.image, model=named, bands="B5,B6,B11,B12")
    with pytest.raises(InputError, match="far outside.*band b4"):
        landuse.run(fields.image[:, ::-1] * np.array([1, 1, 1, 100])[:, None, None], model=model)


def test_neither_labels_nor_an_earlier_map_become_a_band(fields, geotiff, tmp_path):
    for number, band in enumerate(fields.image):
        geotiff(band, f"band{number}.tif")
    landuse.run(tmp_path, labels=fields.placed, skip_validation=True).save(tmp_path / "map.tif")
    assert len(open_raster(tmp_path).bands) == 4
    labels = geotiff((np.unique(fields.names, return_inverse=True)[1] + 1).astype("uint8"), "labels.tif")
    assert landuse.score(tmp_path / "map.tif", truth=labels).assessment.confusion.accuracy > 0.99
    with pytest.raises(InputError, match="also among the image's bands"):
        landuse.train(tmp_path, labels=labels)


def test_real_rpcs_keep_rasters_on_one_grid_at_any_height(data, tmp_path):
    image = data / "awkward/raster/rpc_only.tif"
    found = landuse.segment(image, object_size=2000, height=0)
    found.save(tmp_path / "ids.tif")
    table = landuse.features(image, segments=tmp_path / "ids.tif", height=900).table
    assert table["pixels"].tolist() == np.bincount(found.ids.ravel())[1:].tolist()
    assert open_raster(tmp_path / "ids.tif").grid.placement.height_m == 0


def test_a_model_maps_to_a_raster_without_pandas_or_scipy(tmp_path):
    model = landuse.train(landuse.sample.IMAGE, labels=landuse.sample.LABELS, skip_validation=True)
    model.save(tmp_path / "model")
    script = (
        "import sys; from layermill import landuse;"
        "landuse.run(landuse.sample.IMAGE, model='model').save('map.tif');"
        "print(*{'pandas', 'scipy.linalg', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split() == []
