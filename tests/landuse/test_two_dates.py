import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from scipy.ndimage import gaussian_filter

from layermill import InputError, OptionError, landuse


@pytest.fixture(scope="module")
def dates(fields):
    """Before, and a hazed, rescaled later date on which one labelled forest is a pond."""
    rng = np.random.default_rng(1)
    relief = np.kron(rng.normal(0, 40, (32, 32)), np.ones((3, 3)))  # lets a shift of whole fields show
    before = fields.image + relief
    after = before + rng.normal(0, 10, before.shape)
    after[:, 32:48, 64:80] = before[:, :16, 16:32]
    return before.astype("float32"), (after * 2 + 900).astype("float32")


@pytest.mark.parametrize("option", ["labels", "labels_after"])
def test_only_the_planted_change_is_found_in_a_hazed_and_misplaced_date(
    fields, dates, geotiff, tmp_path, option
):
    misplaced = Affine(10, 0, 500_020, 0, -10, 3_000_010)
    paths = geotiff(dates[0], "before.tif"), geotiff(dates[1], "after.tif", transform=misplaced)
    pond = shapely.box(500_640, 2_999_520, 500_800, 2_999_680)
    labels = fields.placed if option == "labels" else fields.placed[~fields.placed.intersects(pond)]
    found = landuse.change(*paths, **{option: labels})
    found.save(tmp_path / "change.gpkg")
    patches = gpd.read_file(tmp_path / "change.gpkg", layer="change")
    assert patches[["from_class", "to_class"]].to_numpy().tolist() == [["林地", "water"]]
    assert patches.geometry[0].symmetric_difference(pond).area < 0.1 * pond.area
    assert found.summary()["uncertain_share"] < 0.01
    assert found.summary()["second_date"][0]["moved_across_px"] == -2
    assert gpd.read_file(tmp_path / "change.gpkg", layer="mapped_area").area[0] == pytest.approx(960**2)
    found.save(tmp_path / "change.tif")
    with rasterio.open(tmp_path / "change.tif") as dataset:
        assert found.legend[dataset.read(1)[40, 72]] == "林地 to water"


def test_cloud_is_uncertain_and_masked_cloud_is_not_compared(fields, dates):
    cloudy = dates[0].copy()
    cloudy[:, 50:70, 4:28] = 6000
    found = landuse.change(dates[0], cloudy, labels=fields.labels)
    assert found.polygons.empty
    assert 480 <= found.uncertain["area_m2"].sum() < 700
    assert "uncertain" in found.report().html()
    masked = landuse.change(dates[0], cloudy, labels=fields.labels, mask_after=cloudy[0] == 6000)
    assert np.array_equal(masked.codes, cloudy[0] != 6000)


def test_what_cannot_be_compared_is_refused(fields, dates):
    elsewhere = np.random.default_rng(0).normal(900, 300, dates[0].shape)
    with pytest.raises(InputError, match="cannot be aligned"):
        landuse.change(dates[0], elsewhere, labels=fields.labels)
    with pytest.raises(InputError, match="3 bands"):
        landuse.change(dates[0], dates[1][:3], labels=fields.labels)
    with pytest.raises(InputError, match="give `labels`"):
        landuse.change(*dates)
    with pytest.raises(OptionError, match="is a map"):
        landuse.change(fields.labels, fields.labels, labels=fields.labels)


def test_a_misplaced_map_is_aligned_and_polygons_keep_to_the_ground_that_was_mapped(
    fields, geotiff, tmp_path
):
    classes = np.kron(np.random.default_rng(0).integers(1, 4, (16, 16)), np.ones((6, 6))).astype("uint8")
    misplaced = geotiff(classes, "b.tif", transform=Affine(10, 0, 500_020, 0, -10, 3_000_010))
    assert landuse.change(geotiff(classes, "a.tif"), misplaced).summary()["changed_share"] == 0
    cloud = np.indices((96, 96))[0] < 24
    image = geotiff(fields.image, "image.tif")
    landuse.run(image, labels=fields.placed, mask=cloud, skip_validation=True).save(tmp_path / "map.gpkg")
    assert gpd.read_file(tmp_path / "map.gpkg", layer="mapped_area").area[0] == pytest.approx(960 * 720)


def test_maps_too_far_apart_are_refused_but_not_maps_that_changed_much(geotiff):
    rng = np.random.default_rng(0)
    region = gaussian_filter(rng.normal(size=(4, 128, 256)), (0, 3, 3)).argmax(axis=0).astype("uint8") + 1
    first, elsewhere = region[:, :128], region[:, 100:228]
    paths = geotiff(first, "a.tif"), geotiff(elsewhere, "b.tif")
    with pytest.raises(InputError, match="a.tif and .*b.tif cannot be aligned.*`align=False`"):
        landuse.change(*paths)
    trusted = landuse.change(*paths, align=False)
    assert trusted.summary()["changed_share"] == pytest.approx(np.mean(first != elsewhere))
    for later in (np.where(np.arange(128) < 70, elsewhere, first), first % 4 + 1):
        found = landuse.change(first, later)
        assert found.summary()["changed_share"] == pytest.approx(np.mean(first != later))
