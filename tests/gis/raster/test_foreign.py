"""Images from other libraries, from PDF files and from a web server on this computer."""

import subprocess
import sys

import geopandas as gpd
import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio.vrt import WarpedVRT

from layermill import InputError, landuse, open_raster

PIXELS = np.random.default_rng(0).integers(1, 255, (4, 40, 50), np.uint16)
SERVER = """
import http.server, re, sys
content = open(sys.argv[1], "rb").read()
class Ranges(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        asked = re.match(r"bytes=(\\d+)-(\\d+)", self.headers.get("Range", ""))
        start, stop = (int(asked[1]), min(int(asked[2]) + 1, len(content))) if asked else (0, len(content))
        self.send_response(403 if "good" not in self.path else 206 if asked else 200)
        self.send_header("Content-Range", f"bytes {start}-{stop - 1}/{len(content)}")
        self.send_header("Content-Length", stop - start)
        self.end_headers()
        self.wfile.write(content[start:stop] if self.command == "GET" else b"")
    do_GET = do_HEAD
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Ranges)
print(server.server_port, flush=True)
server.serve_forever()
"""


@pytest.fixture
def image(geotiff):
    path = geotiff(PIXELS, nodata=0)
    with rasterio.open(path, "r+") as dataset:
        dataset.descriptions = "blue", "green", "red", "nir"
    return path


def assert_same(raster, expected):
    assert raster.grid.matches(expected.grid)
    assert raster.grid.crs == expected.grid.crs
    assert raster.bands == expected.bands
    np.testing.assert_array_equal(raster.read().pixels, expected.read().pixels)


@pytest.mark.parametrize("wrap", [lambda dataset: dataset, WarpedVRT])
def test_an_open_dataset_outlives_its_block(image, wrap):
    with rasterio.open(image) as dataset, wrap(dataset) as given:
        raster = open_raster(given)
    assert_same(raster, open_raster(image))


def test_xarray_in_and_out(image):
    rioxarray = pytest.importorskip("rioxarray")
    array = rioxarray.open_rasterio(image)
    assert_same(open_raster(array), open_raster(image))
    assert_same(open_raster(array.sel(band=[4, 3]).transpose()), open_raster(image, bands="4,3"))

    part = array[:, 10:30, 5:45]
    ids = landuse.segment(part, object_size=100).to_xarray()
    assert (ids.rio.crs, ids.rio.bounds(), ids.rio.nodata) == (part.rio.crs, part.rio.bounds(), 0)


def test_dates_and_variables_name_the_bands():
    xarray = pytest.importorskip("xarray")
    coordinates = {"time": np.array(["2021-05-03", "2021-06-01"], "M8[ns]"), "lat": np.linspace(5, 4, 40)}
    layers = {"red": (("time", "lat", "lon"), PIXELS[:2]), "nir": (("time", "lat", "lon"), PIXELS[2:])}
    raster = open_raster(xarray.Dataset(layers, coordinates | {"lon": np.linspace(9, 10, 50)}))
    names = ["2021-05-03_red", "2021-05-03_nir", "2021-06-01_red", "2021-06-01_nir"]
    assert [band.name for band in raster.bands] == names
    np.testing.assert_array_equal(raster.read().pixels, PIXELS[[0, 2, 1, 3]])
    assert raster.grid.crs.to_epsg() == 4326


@pytest.mark.parametrize("dpi", [72, 300, 401])
def test_a_pdf_gives_its_scan_pixel_for_pixel(tmp_path, dpi):
    scan = Image.fromarray(np.moveaxis(PIXELS[:3], 0, 2).astype(np.uint8)).quantize(64)
    scan.save(tmp_path / "sheet.pdf", resolution=dpi)
    pixels = open_raster(tmp_path / "sheet.pdf").read().pixels
    np.testing.assert_array_equal(np.moveaxis(pixels, 0, 2), scan.convert("RGB"))
    scan.save(tmp_path / "atlas.pdf", save_all=True, append_images=[scan])
    with pytest.raises(InputError, match="2 pages"):
        open_raster(tmp_path / "atlas.pdf")


def test_geoparquet_out_and_in(image, tmp_path):
    pytest.importorskip("pyarrow")
    objects = landuse.segment(image, object_size=100)
    for name in ("objects.parquet", "objects.gpkg"):
        objects.save(tmp_path / name)
    written = gpd.read_parquet(tmp_path / "objects.parquet")
    assert written.geom_equals(gpd.read_file(tmp_path / "objects.gpkg", layer="objects")).all()
    written[:1].to_parquet(tmp_path / "area.parquet")
    assert open_raster(image, area=tmp_path / "area.parquet").read().valid.sum() == pytest.approx(
        written.area[0] / 100, rel=0.05
    )


def test_an_address_is_read_and_its_secrets_go_nowhere(image, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    command = [sys.executable, "-c", SERVER, image]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            address = f"http://me:SECRET@127.0.0.1:{int(server.stdout.readline())}/scene.tif?sig=SECRET"
            assert_same(open_raster(address + "good"), open_raster(image))
            outputs = [tmp_path / "ids.gpkg", tmp_path / "ids.html"]
            segment = ["landuse", "segment", "-v", "--scale", 50, "-o", outputs[0], "--report", outputs[1]]
            refused = cli(*segment, address, status=1).output
            told = cli(*segment, address + "good").output + cli("info", address + "good").output
        finally:
            server.kill()
    assert "scene.tif: cannot be read from its server" in refused
    assert "SECRET" not in refused + told
    assert all(b"scene.tif" in path.read_bytes() and b"SECRET" not in path.read_bytes() for path in outputs)
