import json
import re
import shutil
from importlib import import_module

import click
import numpy as np
import pytest

from layermill.cli.briefs.telling import brief
from layermill.cli.main import main


@pytest.mark.parametrize("workflow", ["landuse", "chart", "water", "buildings", "scenes"])
def test_every_verb_has_its_sentences(workflow):
    verbs = main.get_command(click.Context(main), workflow).commands
    assert set(verbs) <= set(vars(import_module(f"layermill.cli.briefs.{workflow}")))


@pytest.fixture
def halves(geotiff):
    pixels = np.zeros((3, 40, 60), "uint8") + 50
    pixels[:, :, 30:] = 200
    return geotiff(pixels)


def test_a_run_ends_with_a_few_sentences(cli, halves, tmp_path):
    output = tmp_path / "ids.tif"
    lines = cli("landuse", "segment", halves, "--scale", 100, "-o", output).stdout.splitlines()
    assert lines[0] == "Cut 2 objects at scale 100, averaging 1,200 pixels."
    assert lines[1].endswith("give a smaller --scale.")
    assert lines[2:] == [f"Wrote {output}. Add -v or --json for every figure."]


def test_verbose_adds_the_figures_and_quiet_prints_nothing(cli, halves, tmp_path):
    segment = ("landuse", "segment", halves, "--scale", 100, "-o", tmp_path / "ids.tif", "--overwrite")
    verbose = cli(*segment, "-v").stdout
    assert verbose.index("mean pixels") < verbose.index("Cut 2 objects")
    assert cli(*segment, "-q").output == ""
    assert json.loads(cli(*segment, "-q", "--json").stdout)["levels"][0]["objects"] == 2


def test_a_score_is_printed_even_when_quiet(cli, geotiff):
    truth = np.zeros((40, 40), "uint8")
    truth[10:30, 10:30] = 1
    found = truth.copy()
    found[10:15] = 0
    printed = cli("water", "score", geotiff(found, "found.tif"), "--truth", geotiff(truth), "-q").stdout
    assert "The IoU is 0.75 on 1 sheet." in printed
    assert "By area, 75% of the true water is found, and 100% of the result is right." in printed


def test_what_was_assumed_of_depths_is_told(cli, tmp_path):
    x, y = np.mgrid[0:2000:100, 0:2000:100].reshape(2, -1)
    np.savetxt(survey := tmp_path / "bay.xyz", np.c_[x + 500_000, y + 3_000_000, 3 + x / 100], "%.1f")
    options = ("--scale", 20_000, "--crs", "EPSG:32650", "--positive", "down", "-o", tmp_path / "chart.gpkg")
    first, second, *_ = cli("chart", "run", survey, *options).stdout.splitlines()
    assert first.startswith("Read the depths of bay.xyz")
    assert first.endswith("in m, positive down, from chart datum. Assumed: unit, datum.")
    assert "1:20,000" in second
    assert "of 400 soundings" in second
    shutil.copy(survey, other := tmp_path / "cove.xyz")
    each = cli("chart", "run", survey, other, *options[:-1], tmp_path / "charts", "--each").stdout
    assert "bay (unit, datum)" in each
    assert "Of 2 charts, 2 passed the audit." in each


def test_unsurveyed_water_is_told(cli, tmp_path):
    x, y = np.mgrid[0:3001:50, 0:1001:50].reshape(2, -1)
    sounded = (x <= 1000) | (x >= 2000)
    np.savetxt(survey := tmp_path / "bay.xyz", np.c_[x + 500_000, y + 3_000_000, 3 + x / 200][sounded])
    run = ("chart", "run", survey, "--scale", 20_000, "--crs", "EPSG:32650", "-o", tmp_path / "chart.gpkg")
    share = re.search(r"Of the water, (\d+)% is charted as unsurveyed", cli(*run).stdout)[1]
    assert int(share) == pytest.approx(33, abs=4)


def test_a_batch_names_its_most_doubtful_files():
    rows = [
        {"source": "bad", "doubt": None, "reliable": None, "error": "bad: is empty."},
        {"source": "b", "doubt": 0.4, "reliable": False, "error": None},
        {"source": "a", "doubt": 0.0, "reliable": True, "error": None},
    ]
    assert brief("water", "run", {"images": 3, "failed": 1, "results": rows}) == [
        "Finished 2 of 3 files.",
        "These are not reliable, as their warnings say: b.",
        "Look first at those with the most doubt: b (40%).",
    ]
