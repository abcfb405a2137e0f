import subprocess
import sys

import numpy as np
import pytest
import rasterio

from layermill import InputError
from layermill.gis import geotiff as writer
from layermill.gis.files import Provenance, check_output, writing
from layermill.gis.grid import Grid


def test_an_interrupted_write_leaves_the_earlier_output(tmp_path):
    (path := tmp_path / "map.txt").write_text("earlier")
    with pytest.raises(KeyboardInterrupt), writing(path, Provenance.of("test"), overwrite=True) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("map.txt", "earlier")]


def test_an_input_is_never_replaced(tmp_path):
    (path := tmp_path / "in.tif").write_text("source")
    with (
        pytest.raises(InputError, match="is an input"),
        writing(path, Provenance.of("test", path), overwrite=True),
    ):
        pass


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
@pytest.mark.parametrize("name", ["ids.tif", "objects.gpkg"])
@pytest.mark.parametrize("room", [2000, 30_000])
def test_a_full_disk_leaves_the_earlier_output(geotiff, tmp_path, name, room):
    image = geotiff(np.random.default_rng(0).integers(0, 255, (200, 200), "uint8"))
    (output := tmp_path / name).write_text("earlier")
    script = (
        "import resource, sys, layermill; found = layermill.landuse.segment(sys.argv[1], scale=3);"
        f"found.polygons(); resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}));"
        "found.save(sys.argv[2], overwrite=True)"
    )
    done = subprocess.run([sys.executable, "-B", "-c", script, image, output], capture_output=True, text=True)
    assert "cannot be written" in done.stderr.splitlines()[-1]
    assert output.read_text() == "earlier"
    assert sorted(file.name for file in tmp_path.iterdir()) == sorted(["image.tif", name])


def test_a_large_raster_is_cloud_optimised_with_its_mask_and_legend(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "CLOUD_OPTIMISED_FROM_PIXELS", 1000)
    codes = np.random.default_rng(0).integers(0, 3, (1100, 700), "uint8")
    layer = writer.RasterLayer(
        {"class": codes}, Grid(codes.shape), valid=codes > 0, legend={1: ("水", "#0000ff")}
    )
    writer.write_geotiff(tmp_path / "map.tif", layer, Provenance.of("test"), overwrite=False)
    with rasterio.open(tmp_path / "map.tif") as dataset:
        assert dataset.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert dataset.overviews(1)
        assert np.array_equal(dataset.read(1), codes)
        assert np.array_equal(dataset.read_masks(1) > 0, codes > 0)
        assert dataset.colormap(1)[1] == (0, 0, 255, 255)


def test_a_shapefiles_table_is_an_input_too(tmp_path):
    (tmp_path / "s.dbf").write_text("attributes")
    with pytest.raises(InputError, match="is an input"):
        check_output(tmp_path / "s.dbf", overwrite=True, inputs=[tmp_path / "s.shp"])
