import json
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pytest
import shapely

from layermill.cli.demo import SAMPLES


def test_the_demo_runs_every_workflow_on_its_sample(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "no downloads"))
    printed = json.loads(cli("demo", "--json").stdout)
    assert len(list(Path("layermill-demo").glob("*.html"))) == 5

    layer = gpd.read_file(printed["land_use_layer"], layer="landuse")
    assert printed["held_out_accuracy"] > 0.75
    assert layer["class"].nunique() == 6
    assert shapely.coverage_is_valid(layer.geometry.to_numpy())
    assert layer.area.sum() == pytest.approx(800 * 512)

    assert len(gpd.read_file(printed["chart_layers"], layer="soundings")) > 100
    assert {100, 200} <= set(gpd.read_file(printed["chart_layers"], layer="contours")["depth"])

    water = gpd.read_file(printed["water_layers"], layer="water_bodies")
    lakes = water[water["kind"] == "lake"].union_all()
    assert shapely.contains_xy(lakes, [503_180, 502_800], [5_598_952, 5_597_500]).all()

    found = gpd.read_file(printed["buildings_layer"], layer="buildings")
    register = gpd.read_file(SAMPLES / "buildings/register.geojson").to_crs(found.crs)
    assert found.intersects(register.union_all()).mean() > 0.85
    assert len(found) > 0.5 * len(register)

    photos = gpd.read_file(printed["scenes_layers"], layer="measured").sort_values("file")
    assert photos["label"].tolist() == pd.read_csv(SAMPLES / "scenes/truth.csv")["label"].tolist()


def test_samples_can_be_copied_again_but_an_edited_one_is_kept(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = Path("layermill-samples/landuse/labels.geojson")
    cli("demo", "--samples")
    cli("demo", "--samples")
    labels.write_text("mine")
    assert "Kept your versions of labels.geojson" in cli("demo", "--samples").stdout
    assert labels.read_text() == "mine"
    cli("demo", "--samples", "--overwrite")
    assert labels.read_bytes() == (SAMPLES / "landuse/labels.geojson").read_bytes()
