import pickle

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine

import layermill
from layermill import InputError, OptionError, open_raster
from layermill.gis.raster.pictures import stretched, true_colour
from layermill.gis.tiles import Window

PIXELS = np.random.default_rng(0).integers(1, 200, (4, 40, 50))


@pytest.mark.parametrize(
    "dtype", ["uint8", "int16", "uint16", "int32", "uint32", "int64", "float32", "float64"]
)
def test_any_type_reads_by_windows(geotiff, dtype):
    raster = pickle.loads(pickle.dumps(open_raster(geotiff(PIXELS.astype(dtype)))))
    image = raster.read(Window(5, 7, 20, 30))
    assert np.array_equal(image.pixels, PIXELS[:, 5:20, 7:30])
    assert image.valid.all()


def test_scale_and_offset_give_physical_values(geotiff):
    path = geotiff(PIXELS[:1].astype("int16"))
    with rasterio.open(path, "r+") as dataset:
        dataset.scales, dataset.offsets = [0.5], [-3]
    assert np.allclose(open_raster(path).read().values(), PIXELS[:1] * 0.5 - 3)


def test_a_gap_in_one_band_hides_the_pixel_and_an_empty_band_is_dropped(geotiff):
    pixels = PIXELS.astype("int16")
    pixels[1], pixels[2, 3, 4] = -9999, -9999
    raster = open_raster(geotiff(pixels, nodata=-9999))
    assert [band.name for band in raster.dropped] == ["b2"]
    assert np.argwhere(~raster.read().valid).tolist() == [[3, 4]]


def test_one_saturated_colour_is_not_a_gap(geotiff):
    pixels = PIXELS[:3].astype("uint8")
    pixels[0, 1, 1] = pixels[:, 2, 2] = 255
    assert np.argwhere(~open_raster(geotiff(pixels, nodata=255)).read().valid).tolist() == [[2, 2]]


def test_near_infrared_tagged_as_alpha_is_a_band(geotiff):
    assert len(open_raster(geotiff(PIXELS.astype("uint8"), photometric="rgb", alpha="yes")).bands) == 4


def test_band_files_stack_in_natural_order(geotiff, tmp_path):
    for number in (10, 2, 1):
        geotiff(np.full((4, 4), number, "uint16"), f"scene_B{number}.tif")
    geotiff(np.zeros((2, 2), "uint8"), "scene_preview.tif")
    assert open_raster(tmp_path).read().pixels[:, 0, 0].tolist() == [1, 2, 10]


def test_bands_are_picked_and_named(geotiff):
    path = geotiff(PIXELS.astype("uint16"))
    assert np.array_equal(open_raster(path, bands="4,1-2").read().pixels, PIXELS[[3, 0, 1]])
    assert [band.colour for band in open_raster(path, bands="blue,green,red,nir").bands][2:] == ["red", "nir"]
    with pytest.raises(InputError, match="no band '7'.*1 to 4"):
        open_raster(path, bands="7")


def test_an_area_hides_what_lies_outside(geotiff):
    area = shapely.box(500_100, 2_999_800, 500_200, 2_999_900)
    valid = open_raster(geotiff(PIXELS.astype("uint16")), area=area).read().valid
    assert valid[10:20, 10:20].all()
    assert valid.sum() == 100


def test_tiles_make_one_image_only_as_a_mosaic(geotiff, tmp_path):
    for top, left in ((0, 0), (0, 25), (20, 0)):
        place = Affine(10, 0, 500_000 + 10 * left, 0, -10, 3_000_000 - 10 * top)
        geotiff(
            PIXELS[:, top : top + 20, left : left + 25].astype("uint16"),
            f"{9 - top}{left}.tif",
            transform=place,
        )
    with pytest.raises(InputError, match="`mosaic=True`"):
        open_raster(tmp_path)
    raster = pickle.loads(pickle.dumps(open_raster(tmp_path, mosaic=True)))
    expected = PIXELS.copy()
    expected[:, 20:, 25:] = 0
    assert raster.grid.transform == Affine(10, 0, 500_000, 0, -10, 3_000_000)
    assert np.array_equal(raster.read(Window(10, 10, 35, 45)).pixels, expected[:, 10:35, 10:45])
    assert np.array_equal(raster.read(shape=(8, 10)).pixels, expected[:, 2::5, 2::5])
    assert raster.read().valid.sum() == 1500


@pytest.mark.parametrize("driver", ["GTiff", "ENVI", "PNG", "JPEG"])
def test_a_truncated_file_is_refused(geotiff, driver):
    noise = np.random.default_rng(0).integers(0, 255, (3, 300, 300), "uint8")
    path = geotiff(noise, f"cut.{driver.lower()}", driver=driver)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=r"cut\..*(truncated|cannot be opened)"):
        open_raster(path).read()


def test_an_image_past_the_limit_is_refused_unread(tmp_path):
    (path := tmp_path / "huge.vrt").write_text(
        '<VRTDataset rasterXSize="900000" rasterYSize="900000">'
        '<VRTRasterBand dataType="Byte" band="1"/></VRTDataset>'
    )
    with pytest.raises(InputError, match="past the limit"):
        open_raster(path)


def test_heights_need_rpcs(geotiff):
    with pytest.raises(OptionError, match="not placed by RPCs"):
        open_raster(geotiff(PIXELS.astype("uint16")), height=3)


@pytest.mark.parametrize(
    ("name", "bands", "hidden"),
    [
        ("uint16_bgra.tif", 3, 133_258),
        ("nan_nodata.tif", 1, 22_049),
        ("stray_nan.tif", 1, 12_061),
        ("mask_band.tif", 3, 2739),
        ("alpha_band.tif", 3, 10_044),
        ("cmyk.tif", 3, 0),
    ],
)
def test_real_gaps(data, name, bands, hidden):
    raster = open_raster(data / "awkward/raster" / name)
    assert (len(raster.bands), np.sum(~raster.read().valid)) == (bands, hidden)
    assert stretched(raster).overview().max() > 0


def test_real_colours_and_stated_nodata(data):
    folder = data / "awkward/raster"
    assert np.sum(~open_raster(folder / "undeclared_nodata.tif", nodata=-32767).read().valid) == 12_367
    with rasterio.open(folder / "palette.tif") as dataset:
        water = dataset.read(1) == 11
    assert (true_colour(open_raster(folder / "palette.tif")).read()[0][water] == (71, 107, 161)).all()
    for name in ("cmyk.jpg", "cmyk.tif"):
        assert true_colour(open_raster(folder / name)).read()[0][5, 5] == pytest.approx((1, 4, 4), abs=1)
    for name in ("all_nodata.tif", "south_up_empty.tif"):
        with pytest.raises(InputError, match="every pixel is nodata"):
            open_raster(folder / name)


@pytest.mark.parametrize(
    ("name", "options", "pixel", "place", "tolerance"),
    [
        ("rotated.tif", {}, (0.5, 0.5), (337358.303, 7840171.227), 1e-3),
        ("gcp_only.tif", {}, (200.5, 200.5), (76.08012, 10.21959), 1e-5),
        ("rpc_only.tif", {"height": 0}, (192.5, 192.5), (55.651594, -21.233651), 4e-6),
        ("rpc_only.tif", {}, (192.5, 192.5), (55.651077, -21.231906), 4e-6),
        ("worldfile.jpg", {}, (0, 0), (440720, 3751320), 1e-3),
        ("worldfile_crs.png", {}, (0, 0), (7698736.86, 1325082.67), 1e-2),
    ],
)
def test_real_placement(data, name, options, pixel, place, tolerance):
    grid = open_raster(data / "awkward/raster" / name, **options).grid
    assert grid.to_world(np.array([pixel], float))[0] == pytest.approx(place, abs=tolerance)
    assert grid.to_pixels(np.array([place], float))[0] == pytest.approx(pixel, abs=1)


def test_rpcs_take_a_dem_and_control_points(data, geotiff, tmp_path):
    path, pixel = data / "awkward/raster/rpc_only.tif", np.array([[192.5, 192.5]])
    dem = geotiff(
        np.zeros((50, 50), "float32"), crs="EPSG:4326", transform=Affine(0.002, 0, 55.6, 0, -0.002, -21.2)
    )
    assert open_raster(path, dem=dem).grid.to_world(pixel)[0] == pytest.approx(
        (55.651594, -21.233651), abs=4e-6
    )
    (points := tmp_path / "fix.points").write_text(
        "#CRS: EPSG:4326\nmapX,mapY,sourceX,sourceY,enable\n55.6516,-21.2337,192.5,-192.5,1\n"
    )
    assert open_raster(path, height=0, gcps=points).grid.to_world(pixel)[0] == pytest.approx(
        (55.6516, -21.2337), abs=1e-7
    )


def test_real_envi_cubes(data):
    folder = data / "awkward/envi"
    by_line, by_pixel = (
        open_raster(folder / f"kernel_{order}.hdr").read().pixels for order in ("bil", "bip")
    )
    assert np.array_equal(by_line, by_pixel)
    assert by_line.sum() == 130_328_064
    for name, first, last in (("prism_bil.hdr", 350.55, 1045.65), ("aviris3_micrometres.hdr", 389.75, 2494)):
        bands = open_raster(folder / name).bands
        assert (bands[0].wavelength_nm, bands[-1].wavelength_nm) == pytest.approx((first, last), abs=0.01)


def test_an_earlier_result_among_tiles_is_no_tile(geotiff, tmp_path):
    geotiff(PIXELS[:3].astype("uint8"))
    layermill.landuse.segment(tmp_path, mosaic=True, scale=50).save(tmp_path / "a.tif")
    assert open_raster(tmp_path, mosaic=True).paths == (tmp_path / "image.tif",)


@pytest.mark.parametrize(("others", "hidden"), [(5, 1), (-9000, 0)])
def test_a_fill_value_is_missing_only_if_far_below_the_rest(geotiff, others, hidden):
    path = geotiff(np.array([[-9999, others, others]], "int16"))
    assert np.sum(~open_raster(path).read().valid) == hidden


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([(0, 0, 0, 0), (1, 1, 9, 0), (2, 2, 0, -9)], "in one line"),
        ([(0, 0, 900, -900), (1, 0, 990, -900), (0, 1, 900, -990)], "far off the image"),
        ([(x, x * x, x % 9, -((x % 9) ** 2) / 3) for x in range(10)], "share a pixel"),
    ],
)
def test_control_points_that_place_nothing_are_refused(geotiff, tmp_path, rows, cause):
    lines = ["#CRS: EPSG:32650", "mapX,mapY,sourceX,sourceY", *(",".join(map(str, row)) for row in rows)]
    (tmp_path / "a.points").write_text("\n".join(lines))
    with pytest.raises(InputError, match=f"a.points: .*{cause}"):
        open_raster(PIXELS, gcps=tmp_path / "a.points")


def test_degrees_are_printed_to_a_metre(cli, geotiff):
    place = {"crs": "EPSG:4326", "transform": Affine(1e-4, 0, 114.31234, 0, -1e-4, 30.51234)}
    assert (
        "114.31234, 30.51134, 114.31334" in cli("info", geotiff(np.ones((10, 10), "uint8"), **place)).stdout
    )
