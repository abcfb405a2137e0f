import json

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from PIL import Image


@pytest.fixture
def scans(tmp_path):
    """Two sheets with a river 20 pixels wide, and their truth."""
    for part in ("scans", "truth"):
        (tmp_path / part).mkdir()
    for name, top in (("a", 50), ("黄河 b", 120)):
        scan = np.full((200, 300, 3), (235, 225, 200), np.uint8)
        scan[top : top + 20], scan[:, 100:102] = (100, 150, 200), 30
        Image.fromarray(scan).save(tmp_path / f"scans/{name}.png")
        Image.fromarray(scan[:, :1, 0].repeat(300, 1) == 100).save(tmp_path / f"truth/{name}.png")
    return tmp_path / "scans"


def test_run_writes_layers_and_a_report(cli, scans, tmp_path):
    said = cli(
        "water", "run", scans / "a.png", "-o", tmp_path / "a.gpkg", "--report", tmp_path / "a.html", "--json"
    )
    assert json.loads(said.stdout)["units"] == "pixels"
    assert gpd.read_file(tmp_path / "a.gpkg", layer="water_bodies").area.sum() == pytest.approx(
        6000, rel=0.02
    )
    assert "Colour clusters" in (tmp_path / "a.html").read_text("utf-8")
    cli("water", "run", scans / "a.png", "-o", tmp_path / "a.shp", status=2)


def test_a_folder_finishes_past_a_bad_file_and_is_scored(cli, scans, tmp_path):
    (scans / "broken.jpg").write_text("no picture")
    cli(
        "water",
        "run",
        scans,
        "-o",
        tmp_path / "out",
        "--form",
        "tif",
        "--report",
        tmp_path / "all.html",
        status=1,
    )
    assert pd.read_csv(tmp_path / "out/summary.csv")["error"].notna().tolist() == [True, False, False]
    said = cli(
        "water",
        "score",
        tmp_path / "out",
        "--truth",
        tmp_path / "truth",
        "--json",
        "--report",
        tmp_path / "s.html",
    )
    assert json.loads(said.stdout)["iou"] > 0.97


def test_a_joint_output_names_its_sources(cli, scans, tmp_path):
    cli("water", "run", *sorted(scans.iterdir()), "-o", tmp_path / "all.gpkg")
    assert gpd.read_file(tmp_path / "all.gpkg", layer="waterways")["source"].tolist() == ["a", "黄河 b"]


def test_label(cli, scans, tmp_path):
    cli("water", "label", scans, "-o", tmp_path / "tiles")
    assert np.asarray(Image.open(tmp_path / "tiles/masks/a_r00000_c00000.png"))[60, 150] == 2


def test_change(cli, scans, tmp_path):
    dates = [*sorted(scans.iterdir()), "-o", tmp_path / "change.tif"]
    Image.new("RGB", (300, 200), (235, 225, 200)).save(blank := tmp_path / "blank.png")
    assert "cannot be aligned" in cli("water", "change", blank, *dates[1:], status=1).stderr
    said = cli("water", "change", *dates, "--no-align", "--json", "--report", tmp_path / "change.html")
    areas = {row["change"]: row["area_m2"] for row in json.loads(said.stdout)["changes"]}
    assert areas == pytest.approx(
        {"persisted": 0, "shifted": 0, "unknown": 0, "vanished": 6000, "appeared": 6000}, abs=150
    )
