import json
import re
import sqlite3

import geopandas as gpd
import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def survey(tmp_path):
    """A slope from 1 to 16 m over 2 km, with a pinnacle of 3.27 m."""
    x, y = np.mgrid[0:2001:40, 0:1001:40].reshape(2, -1)
    depth = np.where((x == 1600) & (y == 480), 3.27, 1 + x * 0.0075)
    np.savetxt(path := tmp_path / "测深 $a$.xyz", np.column_stack([x + 5e5, y + 3e6, -depth]), "%.2f")
    return path


OPTIONS = ("--scale", "1:10,000", "--crs", "EPSG:32650")


def test_run_writes_a_styled_chart_that_passes_the_audit(cli, survey, tmp_path):
    output, report = tmp_path / "chart.gpkg", tmp_path / "report.html"
    summary = json.loads(
        cli("chart", "run", survey, *OPTIONS, "-o", output, "--report", report, "--json").stdout
    )
    assert summary["levels"] == [2, 5, 10]
    names = ["contours", "dangers", "depth_areas", "findings", "land", "mapped_area", "others", "soundings"]
    names += ["structures", "unsurveyed"]
    with sqlite3.connect(output) as database:
        assert sorted(row[0] for row in database.execute("select f_table_name from layer_styles")) == names
    soundings, areas = (gpd.read_file(output, layer=name) for name in ("soundings", "depth_areas"))
    assert soundings.crs == 32650 and len(soundings) == summary["soundings"]
    assert soundings.cx[501_599:501_601, 3_000_479:3_000_481]["depth"].tolist() == [3.2]
    assert (areas["DRVAL1"] == areas["min_depth"]).all()
    assert "Not for navigation" in report.read_text("utf-8")
    audited = json.loads(cli("chart", "audit", output, "--source", survey, *OPTIONS[2:], "--json").stdout)
    assert audited["passed"] and audited["representativeness"] == pytest.approx(summary["representativeness"])


def test_audit_exits_1_and_writes_the_findings(cli, survey, tmp_path):
    output, newer, findings = tmp_path / "chart.gpkg", tmp_path / "newer.csv", tmp_path / "findings.gpkg"
    cli("chart", "run", survey, *OPTIONS, "-o", output)
    newer.write_text("x,y,depth\n501810,3000810,6\n501815,3000810,14\n501810,3000815,14\n")
    result = cli("chart", "audit", output, "--source", survey, newer, *OPTIONS[2:], "-o", findings, status=1)
    assert "unsafe sounding (1)" in result.stderr
    unsafe = gpd.read_file(findings, layer="findings").query("kind == 'unsafe_sounding'")
    assert unsafe.get_coordinates().to_numpy().tolist() == [pytest.approx([501_810, 3_000_810], abs=1e-3)]


def test_drawings_are_true_to_scale(cli, survey, tmp_path):
    for suffix in ("png", "svg", "pdf"):
        cli("chart", "run", survey, *OPTIONS, "-o", tmp_path / f"chart.{suffix}")
    picture = Image.open(tmp_path / "chart.png")
    tinted = (np.asarray(picture.convert("RGB")) == (0x8F, 0xC7, 0xEA)).all(axis=2)  # the shoalest band
    assert np.ptp(np.flatnonzero(tinted.any(axis=1))) / picture.info["dpi"][1] * 25.4 == pytest.approx(
        100, abs=0.5
    )
    width_pt = float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", (tmp_path / "chart.pdf").read_bytes())[1])
    assert width_pt / 72 == pytest.approx(picture.width / 300, abs=0.01)
    assert "Not for navigation" in (tmp_path / "chart.svg").read_text("utf-8")


def test_refusals_leave_no_file(cli, survey, tmp_path):
    output = tmp_path / "chart.gpkg"
    assert "--crs" in cli("chart", "run", survey, "--scale", 10_000, "-o", output, status=1).stderr
    cli("chart", "run", survey, *OPTIONS, "-o", tmp_path / "chart.tif", status=2)
    cli("chart", "run", survey, "--scale", "big", "-o", output, status=2)
    assert list(tmp_path.iterdir()) == [survey]
