"""The small model finds roofs in any colours, so these tests look at the pixels that it is shown."""

import subprocess
import sys

import numpy as np
import pytest
from affine import Affine
from PIL import Image

from layermill import InputError, buildings, open_raster
from layermill.gis.tiles import Window


def shown(found):
    return found.view.read(Window.whole(found.view.shape))[0].transpose(2, 0, 1)


def band_files(aerial, pixels, names):
    return [aerial(band, f"{name}.tif") for band, name in zip(pixels[[2, 1, 1, 0]], names, strict=True)]


@pytest.mark.parametrize("bands", ["3,2,1", [3, 2, 1], "blue=1,green=2,red=3"])
def test_chosen_bands_overrule_the_files_tags(village, aerial, mini, bands):
    pixels = village(96).pixels
    found = buildings.run(aerial(pixels[::-1], photometric="rgb"), model=mini, bands=bands)
    assert np.array_equal(shown(found), pixels)


def test_training_and_change_heed_chosen_bands(village, aerial, mini):
    scene = village(192)
    plain, turned = aerial(scene.pixels, "rgb.tif"), aerial(scene.pixels[::-1], "bgr.tif", photometric="rgb")
    one, other = (
        buildings.train(image, labels=scene.labels, model=mini, steps=1, bands=bands).arrays
        for image, bands in ((plain, None), (turned, "3,2,1"))
    )
    assert all(np.array_equal(one[name], other[name]) for name in one)
    one, other = (
        buildings.change(scene.labels[:1], image, model=mini, bands=bands).features.geometry
        for image, bands in ((plain, None), (turned, "3,2,1"))
    )
    assert len(one) == len(scene.labels)
    assert one.geom_equals_exact(other, 0).all()


@pytest.mark.parametrize(
    ("names", "bands"),
    [("BGNR", None), (["a_blue", "a_green", "a_nir", "a_red"], None), (["B2", "B3", "B8", "B4"], "B4,B3,B2")],
)
def test_band_files_are_one_colour_image(village, aerial, mini, names, bands):
    scene = village(96)
    folder = band_files(aerial, scene.pixels, names)[0].parent
    assert np.array_equal(shown(buildings.run(folder, model=mini, bands=bands)), scene.pixels)
    trained = buildings.train(folder, labels=scene.labels, model=mini, steps=1, bands=bands)
    assert trained.summary()["labels"]["images"] == 1


def test_grey_files_of_one_place_stay_a_batch_and_say_so(village, aerial, mini, caplog):
    files = band_files(aerial, village(96).pixels, ["2001", "2002", "2003", "2004"])
    assert buildings.run(files, model=mini).summary()["images"] == 4
    assert "each is taken as a grey image" in caplog.text


@pytest.mark.parametrize("grey", [False, True])
def test_separate_images_are_not_told_of_as_bands(village, aerial, mini, tmp_path, grey):
    pixels = village(96).pixels
    for number in range(3):
        if grey:
            aerial(pixels[0], f"{number}.tif", transform=Affine(0.25, 0, 500_000 + 9 * number, 0, -0.25, 3e6))
        else:
            Image.fromarray(pixels.transpose(1, 2, 0)).save(tmp_path / f"{number}.png")
    assert not buildings.run(tmp_path, model=mini).provenance.notes


def test_a_folder_of_labels_cannot_label_a_mosaic(village, aerial, mini, tmp_path):
    with pytest.raises(InputError, match="cannot label a mosaic"):
        buildings.train([aerial(village(96).pixels)], labels=tmp_path, model=mini, mosaic=True)


def test_coarse_pixels_are_refused_without_a_crs_too(village, aerial, mini):
    image = aerial(village(96).pixels, crs=None, transform=Affine(60, 0, 440_720, 0, -60, 3_751_320))
    with pytest.raises(InputError, match="60 m, too coarse"):
        buildings.run(image, model=mini)


def test_the_command_sharpens_a_product_by_its_own_pan_file(data, tmp_path):
    (product,) = (data / "products").glob("GF2*")
    command = [sys.executable, "-m", "layermill", "buildings", "run", product, "-o", tmp_path / "mask.tif"]
    assert "passed over" not in subprocess.check_output(command, text=True)
    assert open_raster(tmp_path / "mask.tif").shape == open_raster(next(product.glob("*PAN1.tiff"))).shape
