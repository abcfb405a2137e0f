import json
import subprocess
import sys

import geopandas as gpd
import numpy as np
import pytest
import shapely
from click.testing import CliRunner

from layermill.cli.main import main
from layermill.cli.options import share_layer
from layermill.gis.vector.reader import read_area
from layermill.landuse import sample


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from layermill.cli.main import main;"
        "main(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    words = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "landuse" in words
    assert "numpy" not in words


def test_info_says_how_files_are_read(cli):
    image, labels = json.loads(cli("info", sample.IMAGE, sample.LABELS, "--json").stdout)
    assert [band["colour"] for band in image["bands"]] == ["red", "green", "blue", "nir"]
    assert image["pixel_size"] == pytest.approx([1, 1], abs=1e-3)
    assert labels["layers"]["labels"]["features"] == 72
    assert "EPSG:26918" in cli("info", sample.IMAGE).stdout


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_names_survive_a_console_that_lacks_their_characters(geotiff, form):
    path = geotiff(np.ones((4, 4), "uint8"), "影像 é𠀀.tif")
    result = CliRunner(charset="cp1252").invoke(main, ["info", str(path), *form], catch_exceptions=False)
    assert json.loads(result.stdout)["file"] == str(path) if form else r"\u5f71\u50cf é" in result.stdout


@pytest.mark.parametrize(("other", "kept"), [("coco.json", None), ("two.gpkg", "b")])
def test_one_layer_option_serves_the_area_and_other_inputs_that_have_it(tmp_path, other, kept):
    (tmp_path / "coco.json").write_text('{"images": []}')
    for name, side in (("a", 1), ("b", 2)):
        gpd.GeoSeries([shapely.box(0, 0, side, side)], crs=32650).to_file(tmp_path / "two.gpkg", layer=name)
    given = {"area": tmp_path / "two.gpkg", "layer": "b"}
    share_layer(given, [tmp_path / other, tmp_path / "two.gpkg"])
    assert (read_area(given["area"]).area.tolist(), given["layer"]) == ([4], kept)
