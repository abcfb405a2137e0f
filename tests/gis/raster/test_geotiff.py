import numpy as np
import rasterio

from layermill.gis.files import Provenance
from layermill.gis.georef.grid import Grid
from layermill.gis.raster import geotiff as writer


def test_a_large_raster_is_cloud_optimised_with_its_mask(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "CLOUD_OPTIMISED_FROM_PIXELS", 1000)
    codes = np.random.default_rng(0).integers(0, 3, (1100, 700), "uint8")
    layer = writer.RasterLayer({"class": codes}, Grid(codes.shape), valid=codes > 0)
    writer.write_geotiff(tmp_path / "map.tif", layer, Provenance.of("test"), overwrite=False)
    with rasterio.open(tmp_path / "map.tif") as dataset:
        assert dataset.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert dataset.overviews(1)
        assert np.array_equal(dataset.read(1), codes)
        assert np.array_equal(dataset.read_masks(1) > 0, codes > 0)
