"""Small made-up products under the real ones' names, whose reflectance is known."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
from affine import Affine

import layermill
from layermill import InputError, landuse
from layermill.gis.raster.folders import image_files, is_batch
from layermill.gis.raster.products import panchromatic_of

RED, NIR = 0.03, 0.35
NDVI = (NIR - RED) / (NIR + RED)
SIDE = 24
TILE = "T33UUP_20230601T100601"
LANDSAT = "LC09_L2SP_192026_20230601_20230607_02_T1"
PLANET = "20230601_093012_45_2408"


def write(path, pixels, metres=10, **profile):
    pixels = np.array(pixels, ndmin=3)
    path.parent.mkdir(parents=True, exist_ok=True)
    grid = {"crs": "EPSG:32633", "transform": Affine(metres, 0, 400_000, 0, -metres, 5_400_000)}
    size = dict(zip(("count", "height", "width"), pixels.shape, strict=True))
    with rasterio.open(path, "w", driver="GTiff", dtype=pixels.dtype, **size, **grid, **profile) as file:
        file.write(pixels)
    return path


def band(stored, side=SIDE):
    """The last sixth of the columns is fill."""
    pixels = np.full((side, side), round(stored), np.uint16)
    pixels[:, side * 5 // 6 :] = 0
    return pixels


def quality(clear, cloudy, side=SIDE, dtype=np.uint16):
    """The first quarter of the rows is cloud."""
    pixels = np.full((side, side), clear, dtype)
    pixels[: side // 4] = cloudy
    return pixels


def sentinel(folder, level="2A", offset=-1000):
    safe = folder / f"S2B_MSIL{level}_20230601T100601_N0509_R022_T33UUP_20230601T160000.SAFE"
    granule = safe / "GRANULE" / f"L{level}_T33UUP"
    for name, reflectance, metres in [("B04", RED, 10), ("B08", NIR, 10), ("B11", 0.2, 20), ("TCI", 0.1, 10)]:
        file = f"R{metres}m/{TILE}_{name}_{metres}m.jp2" if level == "2A" else f"{TILE}_{name}.jp2"
        write(granule / "IMG_DATA" / file, band(reflectance * 1e4 - offset, SIDE * 10 // metres), metres)
    if level == "2A":
        write(granule / f"IMG_DATA/R20m/{TILE}_B04_20m.jp2", band(9999, 12), 20)
        write(granule / f"IMG_DATA/R20m/{TILE}_SCL_20m.jp2", quality(4, 9, 12), 20)
    else:
        write(
            granule / "QI_DATA/MSK_CLASSI_B00.jp2", [quality(0, 1, 4), quality(0, 0, 4), quality(1, 0, 4)], 60
        )
    unit, added = ("BOA_", "BOA") if level == "2A" else ("", "RADIO")
    offsets = "".join(f'<{added}_ADD_OFFSET band_id="{n}">{offset}</{added}_ADD_OFFSET>' for n in range(13))
    (safe / f"MTD_MSIL{level}.xml").write_text(
        f'<n:P xmlns:n="x"><{unit}QUANTIFICATION_VALUE>10000</{unit}QUANTIFICATION_VALUE>'
        f"{offsets if offset else ''}</n:P>"
    )
    return safe


def landsat(folder):
    folder = folder / LANDSAT
    for name, reflectance in [("SR_B4", RED), ("SR_B5", NIR), ("ST_B10", 0.9), ("SR_QA_AEROSOL", 0.5)]:
        write(folder / f"{LANDSAT}_{name}.TIF", band((reflectance + 0.2) / 2.75e-5), 30)
    write(folder / f"{LANDSAT}_QA_PIXEL.TIF", quality(21824, 22280), 30, nodata=1)
    groups = {
        "LEVEL2_SURFACE_REFLECTANCE_PARAMETERS": (2.75e-5, -0.2),
        "LEVEL1_RADIOMETRIC_RESCALING": (2e-5, -0.1),
    }
    lines = [
        f"GROUP = {group}\nREFLECTANCE_MULT_BAND_{n} = {gain}\nREFLECTANCE_ADD_BAND_{n} = {bias}\n"
        f"END_GROUP = {group}\n"
        for group, (gain, bias) in groups.items()
        for n in (4, 5)
    ]
    (folder / f"{LANDSAT}_MTL.txt").write_text("".join(lines))
    return folder


def planet(folder):
    folder = folder / "order"
    factors = [2e-5, 2e-5, 2e-5, 4e-5]
    radiance = [band(value / factor) for value, factor in zip([0.02, 0.05, RED, NIR], factors, strict=True)]
    write(folder / f"PSScene/{PLANET}_3B_AnalyticMS_clip.tif", radiance, 3)
    flags = [quality(1, 0), *[quality(0, 0)] * 4, quality(0, 1), quality(90, 90), quality(0, 0)]
    write(folder / f"PSScene/{PLANET}_3B_udm2_clip.tif", np.uint8(flags), 3, nodata=0)
    stated = "".join(f"<ps:reflectanceCoefficient>{factor}</ps:reflectanceCoefficient>" for factor in factors)
    metadata = folder / f"PSScene/{PLANET}_3B_AnalyticMS_metadata_clip.xml"
    metadata.write_text(f'<ps:E xmlns:ps="x">{stated}</ps:E>')
    return folder


PRODUCTS = {
    "sentinel 2A": sentinel,
    "sentinel 2A before the offset": lambda folder: sentinel(folder, offset=0),
    "sentinel 1C": lambda folder: sentinel(folder, "1C"),
    "landsat": landsat,
    "planet": planet,
}
FORMS = {
    "folder": lambda product: product,
    "zip": lambda product: shutil.make_archive(product, "zip", product.parent, product.name),
    "tar": lambda product: shutil.make_archive(product, "tar", product),
    "files": lambda product: [
        f for f in sorted(product.rglob("*.*")) if f.suffix in (".jp2", ".TIF", ".tif")
    ],
}


def features(image, **options):
    return landuse.features(image, segments=np.ones((SIDE, SIDE), np.int32), **options)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("product", PRODUCTS)
def test_a_product_gives_reflectance_without_its_fill_and_cloud(product, form, tmp_path):
    image = FORMS[form](PRODUCTS[product](tmp_path))
    if form == "files":
        image = [file for file in image if "MSK_" not in file.name]
    found = features(image)
    assert found.table["ndvi"][0] == pytest.approx(NDVI, abs=1e-3)
    expected = np.zeros((SIDE, SIDE), bool)
    expected[6:, :20] = True
    np.testing.assert_array_equal(found.raster.read().valid, expected)
    assert found.summary()["products"][0]["cloud_mask"] != "none"
    assert not is_batch(image)


def test_masks_and_previews_are_named_and_never_become_bands(tmp_path):
    found = features(sentinel(tmp_path))
    assert [band.name for band in found.raster.bands] == ["B4", "B8", "B11"]
    (row,) = found.summary()["passed_over"]
    assert row["count"] == 2
    assert "TCI" in row["names"]


@pytest.mark.parametrize(("make", "mask"), [(sentinel, "*SCL*"), (landsat, "*QA_PIXEL*"), (planet, "*udm2*")])
def test_a_products_mask_is_understood_as_the_mask_option(make, mask, tmp_path):
    product = make(tmp_path)
    assert features(product, keep_clouds=True).raster.read().valid[:, :20].all()
    valid = features(product, keep_clouds=True, mask=next(product.rglob(mask))).raster.read().valid
    assert valid[:, 0].tolist() == [False] * 6 + [True] * 18


@pytest.mark.parametrize("name", [TILE + "_{}_10m.tif", "{}.tif"])
def test_loose_sentinel_bands_give_no_index_until_the_offset_is_stated(name, tmp_path):
    files = [write(tmp_path / name.format(b), band(r * 1e4 + 1000)) for b, r in [("B04", RED), ("B08", NIR)]]
    assert "ndvi" not in features(files, sensor="sentinel-2").table
    assert features(files, sensor="sentinel-2", offset=-1000).table["ndvi"][0] == pytest.approx(NDVI)


def test_level_1_landsat_is_corrected_for_the_sun_and_offers_its_pan_band(tmp_path):
    scene = "LE07_L1TP_192026_20010601_20200917_02_T1"
    write(tmp_path / f"{scene}_B3.TIF", band(60), 30)
    write(tmp_path / f"{scene}_B8.TIF", band(70, 48), 15)
    assert not layermill.open_raster(tmp_path).bands[0].calibrated
    (tmp_path / f"{scene}_MTL.txt").write_text(
        "GROUP = IMAGE_ATTRIBUTES\nSUN_ELEVATION = 30.0\nGROUP = LEVEL1_RADIOMETRIC_RESCALING\n"
        "REFLECTANCE_MULT_BAND_3 = 1.0000E-03\nREFLECTANCE_ADD_BAND_3 = -0.010000\n"
    )
    raster = layermill.open_raster(tmp_path)
    assert raster.read().values()[:, 0, 0] == pytest.approx([0.1])
    assert panchromatic_of(raster).shape == (48, 48)


def test_zhuhai_in_an_archive(tmp_path):
    scene = "HFM2_20200827222226_0001_L1B"
    for number in range(1, 33):
        write(tmp_path / "scene" / f"{scene}_B{number:02}_CMOS3.tif", band(number))
    write(tmp_path / "scene" / f"{scene}_CMOS3_preview.tif", band(7, 6))
    raster = layermill.open_raster(shutil.make_archive(tmp_path / "scene", "gztar", tmp_path / "scene"))
    assert raster.read().pixels[:, 0, 0].tolist() == list(range(1, 33))
    assert raster.bands[12].wavelength_nm == 665


def test_a_folder_of_scenes_is_a_batch_and_no_stack(tmp_path):
    scenes = [sentinel(tmp_path), landsat(tmp_path)]
    assert set(image_files(tmp_path)) == set(scenes)
    with pytest.raises(InputError, match="holds 2 scenes"):
        layermill.open_raster(tmp_path)


def test_a_truncated_download_is_refused(tmp_path):
    archive = tmp_path / "scene.zip"
    shutil.move(FORMS["zip"](sentinel(tmp_path)), archive)
    archive.write_bytes(archive.read_bytes()[:-300])
    with pytest.raises(InputError, match="truncated"):
        layermill.open_raster(archive)


def test_envi_bad_bands_and_reflectance_factor(tmp_path):
    np.repeat(np.int16([300, 9, 3500]), 4).tofile(tmp_path / "cube.img")
    (tmp_path / "cube.hdr").write_text(
        "ENVI\nsamples = 2\nlines = 2\nbands = 3\ndata type = 2\ninterleave = bsq\nbyte order = 0\n"
        "bbl = {1.0, 0.0,\n 1.0}\nreflectance scale factor = 10000.0\n"
    )
    assert layermill.open_raster(tmp_path / "cube.hdr").read().values()[:, 0, 0] == pytest.approx([RED, NIR])
    assert len(layermill.open_raster(tmp_path / "cube.hdr", bands="1-3").bands) == 3


@pytest.mark.parametrize("pattern", ["S2A*N0301*", "S2A*N0509*", "LC08_L1TP*", "*.tar", "PSScene", "GF2*"])
def test_the_look_alikes_have_their_forests_ndvi(data, pattern):
    (product,) = (data / "products").glob(pattern)
    table = landuse.features(product, segments=landuse.segment(product, object_size=300)).table
    assert table["ndvi"].max() == pytest.approx(0.84, abs=0.02)


@pytest.mark.parametrize("product", ["sentinel 2A", "landsat"])
def test_a_product_opens_by_its_metadata_file(product, tmp_path):
    metadata = next(PRODUCTS[product](tmp_path).glob("*MT[DL]*"))
    assert features(metadata).table["ndvi"][0] == pytest.approx(NDVI, abs=1e-3)


def test_stored_numbers_that_were_saved_as_floats_yield_no_index_until_the_offset_is_stated(tmp_path):
    for name, reflectance in [("B04", RED), ("B08", NIR)]:
        write(tmp_path / f"numbers/{TILE}_{name}_10m.tif", np.float32(band(reflectance * 1e4 + 1000)))
        write(tmp_path / f"reflectance/{TILE}_{name}_10m.tif", np.float32(band(1) * reflectance))
    assert "ndvi" not in features(tmp_path / "numbers").table
    assert features(tmp_path / "numbers", offset=-1000).table["ndvi"][0] == pytest.approx(NDVI, abs=1e-3)
    assert features(tmp_path / "reflectance").table["ndvi"][0] == pytest.approx(NDVI, abs=1e-3)


@pytest.mark.parametrize("mask", ["SCL.tif", "composite_udm2.tif"])
def test_a_cloud_mask_beside_renamed_bands_is_applied_and_is_no_band(mask, tmp_path):
    if mask == "SCL.tif":
        write(tmp_path / "B04.tif", band(300))
        write(tmp_path / "B08.tif", band(3500))
        write(tmp_path / mask, quality(4, 9, 12), 20)
    else:
        write(tmp_path / "composite.tif", [band(300), band(3500)])
        write(tmp_path / mask, np.uint8([quality(1, 0), *[quality(0, 0)] * 7]))
    for image in (tmp_path, sorted(tmp_path.iterdir())):
        raster = layermill.open_raster(image)
        assert len(raster.bands) == 2
        assert raster.read().valid.any(axis=1).tolist() == [False] * 6 + [True] * 18
    assert layermill.open_raster(tmp_path, keep_clouds=True).read().valid.all()
    assert layermill.open_raster(tmp_path / mask).read().valid.all()


@pytest.mark.parametrize("form", ["zip", "tar"])
def test_info_names_a_download_that_was_cut_short(form, tmp_path):
    archive = Path(FORMS[form](sentinel(tmp_path)))
    archive.write_bytes(archive.read_bytes()[: archive.stat().st_size // 2 + 7])
    with pytest.raises(InputError, match="truncated or damaged"):
        layermill.info(archive)
