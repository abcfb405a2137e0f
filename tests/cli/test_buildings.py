import json
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from affine import Affine

torch = pytest.importorskip("torch")

MINI = Path(__file__).parents[1] / "buildings" / "mini.safetensors"
PLACE = {"transform": Affine(0.25, 0, 500_000, 0, -0.25, 3_000_000)}


@pytest.fixture
def house(geotiff, tmp_path):
    """One 8 by 10 m house, with its label beside it."""
    pixels = np.full((128, 128, 3), (70, 110, 60), np.uint8)
    pixels[40:80, 48:80], pixels[41:79, 49:79] = 30, 200
    outline = shapely.box(500_012, 2_999_980, 500_020, 2_999_990)
    gpd.GeoSeries([outline], crs=32650).to_crs(4326).to_file(tmp_path / "房子 1.geojson")
    return geotiff(pixels.transpose(2, 0, 1), "房子 1.tif", **PLACE)


def test_train_run_score_change(cli, house, tmp_path):
    model, found, truth = tmp_path / "m.safetensors", tmp_path / "b.gpkg", house.with_suffix(".geojson")
    assert (
        "too few labels"
        in cli("buildings", "train", tmp_path, "--model", MINI, "--steps", 1, "-o", model).stderr
    )
    cli("buildings", "run", house, "--model", model, "-o", found, "--report", tmp_path / "r.html")
    assert gpd.read_file(found, layer="buildings")["area_m2"].tolist() == pytest.approx([80], rel=0.15)
    assert json.loads(cli("buildings", "score", found, "--truth", truth, "--json").stdout)["f1"] == 1
    changes = cli("buildings", "change", truth, house, "--model", MINI, "-o", tmp_path / "c.gpkg", "--json")
    assert json.loads(changes.stdout)["unchanged"] == 1
    assert not list(tmp_path.glob("*.checkpoint"))


def test_a_batch_goes_on_past_a_bad_file(cli, house, tmp_path):
    (tmp_path / "broken.tif").write_text("no")
    cli("buildings", "run", tmp_path, "--model", MINI, "-o", tmp_path / "out", status=1)
    assert pd.read_csv(tmp_path / "out/summary.csv")["buildings"].fillna(-1).tolist() == [-1, 1]


def test_bad_input_gets_a_message_and_no_output(cli, house, geotiff, tmp_path):
    damaged, far = tmp_path / "damaged.safetensors", tmp_path / "far.gpkg"
    damaged.write_bytes(MINI.read_bytes()[:-9] + b"different")
    gpd.GeoSeries([shapely.box(0, 0, 9, 9)], crs=32650).to_file(far)
    two = geotiff(np.ones((2, 40, 40), np.uint8), "two.tif", **PLACE)
    cases = {
        "is damaged": ["run", house, "--model", damaged],
        "has 2 bands": ["run", two, "--model", MINI],
        "no building polygon lies on": ["train", house, "--labels", far, "--model", MINI],
        "has no labels": ["train", two, "--model", MINI],
        "no such GPU": ["run", house, "--model", MINI, "--device", f"cuda:{torch.cuda.device_count()}"],
        "--pan takes a file of one band": ["run", house, "--model", MINI, "--pan", two],
    }
    for message, arguments in cases.items():
        assert message in cli("buildings", *arguments, "-o", tmp_path / "out.gpkg", status=1).stderr
        assert not (tmp_path / "out.gpkg").exists()
