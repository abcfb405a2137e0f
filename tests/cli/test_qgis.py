"""The plugin in a real QGIS, which runs this installation of layermill."""

import json
import os
import shutil
import subprocess
import zipfile

import numpy as np
import pyogrio
import pytest
from PIL import Image

from layermill.cli.demo import SAMPLES
from layermill.cli.main import main
from layermill.cli.qgis import commands_of

# Debian 12 wraps the program in a script that adds an option which the program does not know.
QGIS_PROCESS = shutil.which("qgis_process.bin") or shutil.which("qgis_process")
pytestmark = pytest.mark.skipif(not QGIS_PROCESS, reason="QGIS is not installed")

RNG = np.random.default_rng(0)
IN_THE_APPLICATION = """
import json, sys
from qgis.core import *
application = QgsApplication([], False)
application.initQgis()
sys.path.insert(0, sys.argv[1])
import layermill_qgis
plugin = layermill_qgis.classFactory(None)
plugin.initGui()
image = QgsRasterLayer(sys.argv[2], "scan")
QgsProject.instance().addMapLayer(image)

def run(output, cancel):
    context, feedback = QgsProcessingContext(), QgsProcessingFeedback()
    context.setProject(QgsProject.instance())
    if cancel:
        feedback.cancel()
    algorithm = application.processingRegistry().createAlgorithmById("layermill:landuse_segment")
    algorithm.run({"IMAGE": [image.id()], "SCALE": "30", "OUTPUT": output}, context, feedback)
    sources = context.layersToLoadOnCompletion()
    loaded = [QgsProcessingUtils.mapLayerFromString(each, context) for each in sources]
    return sorted(layer.renderer().symbol().symbolLayer(0).strokeColor().name() for layer in loaded)

print(json.dumps([run("cancelled.gpkg", True), run("objects.gpkg", False)]), flush=True)
"""


@pytest.fixture(scope="module")
def qgis(cli, tmp_path_factory):
    """Run one of QGIS's programs with a profile of its own, in which the plugin is installed."""
    home = tmp_path_factory.mktemp("qgis")
    plugins = home / "profiles/default/python/plugins"
    cli("qgis", "-o", home / "plugin.zip")
    with zipfile.ZipFile(home / "plugin.zip") as plugin:
        plugin.extractall(plugins)
    own = {"QGIS_CUSTOM_CONFIG_PATH": str(home), "QT_QPA_PLATFORM": "offscreen", "PATH": os.defpath}
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | own

    def run(*arguments, cwd=None):
        return subprocess.run(
            list(map(str, arguments)), env=environment, cwd=cwd, capture_output=True, text=True
        )

    assert run(QGIS_PROCESS, "plugins", "enable", "layermill_qgis").returncode == 0
    run.plugins = plugins
    return run


def process(qgis, algorithm, **values):
    done = qgis(QGIS_PROCESS, "run", f"layermill:{algorithm}", "--", *(f"{k}={v}" for k, v in values.items()))
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_every_verb_is_in_the_toolbox(qgis):
    listed = qgis(QGIS_PROCESS, "list").stdout
    verbs = ["_".join(words) for words, _ in commands_of(main) if len(words) == 2]
    assert len(verbs) > 20
    assert [verb for verb in verbs if f"layermill:{verb}\t" not in listed] == []


def test_a_layer_of_the_project_is_run_or_cancelled_and_the_result_is_styled(qgis, geotiff, tmp_path):
    image = geotiff(RNG.integers(1, 255, (3, 40, 40), np.uint8))
    done = qgis("python3", "-c", IN_THE_APPLICATION, qgis.plugins, image, cwd=tmp_path)
    assert json.loads(done.stdout) == [[], ["#666666", "#ffe100"]], done.stderr  # mapped_area, objects
    assert sorted(path.name for path in tmp_path.glob("*.gpkg")) == ["objects.gpkg"]


def test_chart_and_a_refusal(qgis, tmp_path):
    x, y = np.mgrid[:600:20, :600:20].reshape(2, -1)
    survey = tmp_path / "survey.csv"
    np.savetxt(survey, np.c_[500_000 + x, 6e6 + y, 1 + x / 50], "%.1f", ",", header="x,y,depth", comments="")
    options = {"SOURCES": survey, "SCALE": 10_000, "OUTPUT": tmp_path / "chart.gpkg"}
    with pytest.raises(AssertionError, match="--crs"):
        process(qgis, "chart_run", **options)
    process(qgis, "chart_run", CRS="EPSG:32633", LEVELS="5", **options)
    assert set(pyogrio.read_dataframe(options["OUTPUT"], layer="contours")["depth"]) == {5}


def test_water(qgis, tmp_path):
    sheet = np.full((300, 300, 3), (235, 228, 205), np.uint8)
    sheet[np.hypot(*np.mgrid[-150:150, -150:150]) < 53] = 40, 90, 170
    sheet[np.hypot(*np.mgrid[-150:150, -150:150]) < 50] = 140, 185, 225
    Image.fromarray(sheet).save(tmp_path / "地图 1.png")
    process(qgis, "water_run", SCAN=tmp_path / "地图 1.png", OUTPUT=tmp_path / "water.gpkg")
    lakes = pyogrio.read_dataframe(tmp_path / "water.gpkg", layer="water_bodies")
    assert lakes.area.sum() == pytest.approx(np.pi * 52**2, rel=0.15)


def test_buildings(qgis, tmp_path):
    image = shutil.copy(SAMPLES / "buildings/town.tif", tmp_path)  # QGIS writes statistics beside it
    process(
        qgis, "buildings_run", IMAGE=image, OUTPUT=tmp_path / "found.gpkg", REPORT=tmp_path / "found.html"
    )
    assert len(pyogrio.read_dataframe(tmp_path / "found.gpkg", layer="buildings")) > 5
    assert (tmp_path / "found.html").exists()


def test_scenes(qgis, tmp_path):
    for axis, name in enumerate(["rows", "columns"]):
        (tmp_path / "photos" / name).mkdir(parents=True)
        for number in range(6):
            stripes = (
                120 + 90 * np.sin(np.mgrid[:96, :96][axis] / (2 + number / 3)) + RNG.normal(0, 9, (96, 96))
            )
            Image.fromarray(stripes.astype(np.uint8)).save(tmp_path / f"photos/{name}/{number}.png")
    process(
        qgis, "scenes_train", PHOTOS_FOLDER=tmp_path / "photos", METHOD="gist", OUTPUT=tmp_path / "a.model"
    )
    assert b"columns" in (tmp_path / "a.model").read_bytes()
