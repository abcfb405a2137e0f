import numpy as np
import pyogrio
import pytest
from scipy import ndimage
from skimage.feature import graycomatrix, graycoprops
from skimage.measure import regionprops

from layermill import landuse, open_raster
from layermill.landuse.features.selection import select_features
from layermill.landuse.features.texture import GreyScale
from layermill.landuse.inputs import open_image


@pytest.fixture(scope="module")
def scene():
    """Objects that cross a tile edge, and their features."""
    noise = np.random.default_rng(0).normal(size=(2, 60, 600))
    image = (1000 + 900 * ndimage.gaussian_filter(noise, (0, 2, 2))).astype(np.uint16)
    segments = landuse.segment(image, object_size=300)
    return image, segments.ids, landuse.features(image, segments=segments, texture_band=1).table


def test_spectra_and_moments_match_scikit_image(scene):
    image, ids, table = scene
    regions = regionprops(ids, image[1].astype(float))
    major, minor = np.array([region.inertia_tensor_eigvals for region in regions]).T
    assert table["mean_b2"].tolist() == pytest.approx([region.intensity_mean for region in regions])
    assert table["std_b2"].tolist() == pytest.approx([region.intensity_std for region in regions])
    assert table["pixels"].tolist() == [region.area for region in regions]
    assert table["asymmetry"].to_numpy() == pytest.approx((major - minor) / (major + minor))
    assert table["density"].to_numpy() == pytest.approx(
        np.sqrt(table["pixels"]) / (1 + np.sqrt(major + minor))
    )


def test_textures_match_scikit_image(scene):
    image, ids, table = scene
    grey = GreyScale.of(open_raster(image), 1).quantise(image[0])
    names = {"homogeneity", "contrast", "dissimilarity", "entropy", "mean", "std", "correlation"}
    for row in table[::4].itertuples():
        # Pixels outside the object get a level of their own, whose row and column are then dropped.
        counts = graycomatrix(
            np.where(ids == row.id, grey, 32), [1], np.arange(4) * np.pi / 4, 33, symmetric=True
        )
        matrix = counts[:32, :32].sum(axis=3, keepdims=True)
        for own, theirs in {**{name: name for name in names}, "second_moment": "ASM"}.items():
            assert getattr(row, f"glcm_{own}") == pytest.approx(graycoprops(matrix, theirs)[0, 0])


def test_a_rectangle_a_disc_a_ring_and_a_pixel(geotiff):
    ids, (rows, columns) = np.zeros((100, 200), int), np.mgrid[:100, :200]
    ids[5:15, 5:25], ids[99, 199] = 10, 40
    ids[np.hypot(rows - 55, columns - 50) < 30] = 20
    ids[abs(np.hypot(rows - 55, columns - 130) - 25) < 5] = 30
    table = landuse.features(geotiff(np.ones((100, 200), "uint8")), segments=ids).table.set_index("id")
    rectangle = {"border_length_m": 600, "asymmetry": 0.6024, "density": 1.9003, "shape_index": 1.0607}
    rectangle |= {"length_width": 2, "border_index": 1, "compactness": 1, "rectangular_fit": 1}
    rectangle |= {"area_m2": 20_000, "length_m": 200, "width_m": 100, "volume": 200}
    assert table.loc[10, list(rectangle)].to_dict() == pytest.approx(rectangle, rel=1e-3)
    disc = {"elliptic_fit": 1, "enclosed_ellipse_radius": 1, "enclosing_ellipse_radius": 1, "roundness": 0}
    assert table.loc[20, list(disc)].to_dict() == pytest.approx(disc, abs=0.01)
    assert table.loc[30, "enclosed_ellipse_radius"] == 0
    assert np.isfinite(table.loc[40]).all()


@pytest.mark.parametrize(("satellite", "seventh_nm"), [("HAM1", 566), ("HFM2", 550)])
def test_a_folder_of_zhuhai_bands_gives_97_features(geotiff, tmp_path, satellite, seventh_nm):
    for number in range(1, 33):
        geotiff(
            np.full((6, 6), number**2, "uint16"),
            f"{satellite}_20200827222226_0001_L1B_B{number:02}_CMOS3.tif",
        )
    assert open_image(tmp_path).bands[6].wavelength_nm == seventh_nm
    row = landuse.features(tmp_path, segments=np.ones((6, 6), int)).table.drop(columns="id").iloc[0]
    b = {number: number**2 for number in range(1, 33)}
    expected = {
        "gcvi": b[27] / b[7] - 1,
        "ndvi": (b[27] - b[13]) / (b[27] + b[13]),
        "rvi": b[27] / b[13],
        "gndvi": (b[27] - b[7]) / (b[27] + b[7]),
        "dvi": b[27] - b[13],
        "ndre1": (b[19] - b[16]) / (b[19] + b[16]),
        "ndre2": (b[22] - b[17]) / (b[22] + b[17]),
        "mtci": (b[20] - b[17]) / (b[17] - b[15]),
    }
    assert len(row) == 97
    assert row[list(expected)].to_dict() == pytest.approx(expected)


def test_indices_pick_bands_by_sensor_or_are_listed_as_missing():
    one, ramp = (
        np.ones((5, 5), int),
        np.arange(1, 13, dtype="uint16")[:, None, None] * np.ones((5, 5), "uint16"),
    )
    sentinel = landuse.features(ramp, segments=one, sensor="sentinel-2").table.iloc[0]
    assert sentinel[["ndvi", "ndre1", "mtci"]].tolist() == pytest.approx([4 / 12, 1 / 11, 1])
    assert landuse.features(ramp[:7], segments=one, sensor="landsat-8").table["dvi"][0] == 1
    photo = landuse.features(ramp[:4].astype("uint8"), segments=one)
    assert (photo.table["dvi"][0], photo.missing_indices) == (3, ["ndre1", "ndre2", "mtci"])


def test_selection_finds_the_features_that_separate():
    rng, classes = np.random.default_rng(0), np.arange(90) % 3
    values = rng.normal(size=(90, 12))
    values[:, 4] += 9 * (classes == 1) + 4 * (classes == 2)
    values[:, 7] += 9 * (classes == 2)
    values /= values.std(axis=0)
    found = select_features(values, classes, np.arange(90))
    assert set(found.order[:2]) == {4, 7} <= set(found.chosen)
    assert found.size < 8
    gaps = np.linalg.norm(values[:, None, [4, 7]] - values[:, [4, 7]], axis=2)
    between = [gaps[np.ix_(classes == a, classes == b)] for a, b in ((0, 1), (0, 2), (1, 2))]
    closest = min(np.mean([*each.min(axis=0), *each.min(axis=1)]) for each in between)
    assert found.separation[1] == pytest.approx(closest / np.sqrt(2), rel=1e-4)


def test_a_dropped_band_does_not_shift_a_sensors_names():
    stack = np.ma.masked_equal(np.arange(13)[:, None, None] * np.ones((5, 5), int), 0)
    assert [band.name for band in open_image(stack, sensor="sentinel-2").bands][:2] == ["B2", "B3"]


def test_the_layer_lists_objects_by_id_as_the_table_does(tmp_path):
    ids = np.array([[5, 5, 2, 2, 2, 9], [5, 5, 1, 1, 1, 1]]).repeat(4, axis=0)
    landuse.features(ids * np.uint8(10), segments=ids).save(tmp_path / "objects.gpkg")
    layer = pyogrio.read_dataframe(tmp_path / "objects.gpkg", layer="objects")
    assert layer["id"].tolist() == [1, 2, 5, 9]
    assert layer["pixels"].tolist() == [16, 12, 16, 4]
    assert layer.centroid.x.tolist() == pytest.approx([4, 3.5, 1, 5.5], abs=0.25)
