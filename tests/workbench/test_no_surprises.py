"""What is saved is what is shown, nothing is hidden, and the page fits, in a browser."""

import shutil
import subprocess
from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
import shapely
from affine import Affine

from layermill import chart
from layermill.workbench.layers.looks import stored_styles

QGIS_EDITS = """
import sys
from qgis.core import *
application = QgsApplication([], False)
application.initQgis()
layer = QgsVectorLayer(sys.argv[1] + "|layername=landuse", "labels")
layer.startEditing()
layer.changeAttributeValue(next(layer.getFeatures()).id(), layer.fields().indexOf("class"), "sand")
layer.commitChanges(False)
layer.saveStyleToDatabase("mine", "", True, "")
print("edited", flush=True)
sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def labelling(user, serve, geotiff):
    """A user who has labelled two squares each of zinc and of acre."""
    squares = np.kron(np.indices((3, 3)).sum(axis=0) % 2, np.ones((40, 40)))
    geotiff((50 + 120 * squares + np.random.default_rng(0).normal(0, 4, (3, 120, 120))).astype("u1"))
    user.open(serve("image.tif", "--scale", "30,60", cwd=".").address).tab("Land use")
    user.sees("objects", ".level")
    for name, places in {"zinc": [(20, 20), (100, 100)], "acre": [(60, 20), (20, 60)]}.items():
        user.add_class(name)
        for place in places:
            user.click(*place)
        user.sees("2 labelled", ".classes .chosen")
    return user.rest()


def saved(name):
    return next(Path("layermill-work").glob(f"*/{name}"))


def save_the_map(user):
    user.press("Save the map")
    user.sees("Saved", ".note")
    return gpd.read_file(saved("landuse.gpkg"), layer="landuse")


def listed(user):
    return user.page.locator(".classes .grow").all_inner_texts()


def test_what_is_saved_is_what_is_shown(labelling):
    user = labelling
    user.click(100, 60)
    save_the_map(user)  # during the update
    user.page.wait_for_function("!document.querySelector('.accuracy').textContent.includes('…')")
    shown = user.page.locator(".classes .swatch").first.evaluate("(swatch) => swatch.style.background")
    channels = shown.removeprefix("rgb(").rstrip(")").replace(" ", "")
    zinc = f'"{channels},255"'
    for file in ("landuse.gpkg", "labels.gpkg"):
        assert zinc in stored_styles(saved(file))["landuse"]

    user.slide(".scale", 0.99)
    user.slide(".scale", 0)
    user.page.locator(".note").wait_for(state="hidden")

    user.rest()
    shutil.move("layermill-work", "elsewhere")
    user.click(60, 100)
    user.sees("4 labelled", ".classes .chosen")
    assert user.rest() and len(gpd.read_file(saved("labels.gpkg"), layer="landuse")) == 6

    user.tab("Inspect")
    user.sees("Click the map")
    user.click(60, 60)
    user.sees("zinc", ".attributes")


@pytest.mark.skipif(not shutil.which("qgis_process"), reason="QGIS is not installed")
def test_an_edit_and_a_style_from_a_qgis_that_is_still_open_are_saved(labelling, tmp_path):
    environment = {"QT_QPA_PLATFORM": "offscreen", "QGIS_CUSTOM_CONFIG_PATH": str(tmp_path / "qgis")}
    command = ["/usr/bin/python3", "-c", QGIS_EDITS, saved("labels.gpkg")]
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as qgis:
        assert qgis.stdout.readline() == b"edited\n"
        save_the_map(labelling)
        assert "sand" in listed(labelling)
        assert "sand" in stored_styles(saved("landuse.gpkg"))["landuse"]
        assert "sand" in set(
            labelling.rest() and gpd.read_file(saved("labels.gpkg"), layer="landuse")["class"]
        )
        qgis.stdin.close()


def test_classes_change_only_as_asked(labelling):
    user, page = labelling, labelling.page
    field = page.get_by_placeholder("New class")
    field.fill("ZINC")
    field.press("Enter")
    user.sees("zinc", ".classes .chosen")
    field.fill("cao")
    field.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    user.add_class("third")
    assert listed(user) == ["zinc", "acre", "third"]

    page.get_by_role("button", name="Rename").first.click()
    page.get_by_label("Class name").fill(" ")
    page.keyboard.press("Enter")
    user.sees("Type a name.")
    user.press("Remove the class")
    page.locator(".classes .choice", has_text="zinc").wait_for(state="detached")
    user.sees("third", ".classes .chosen")

    page.locator(".q-dialog").wait_for(state="detached")
    page.locator(".classes .choice", has_text="acre").focus()
    page.keyboard.press("Space")
    user.sees("acre", ".classes .chosen")
    assert page.get_by_role("slider", name="Size of objects").count() == 1


def test_the_page_fits_small_windows(labelling):
    labelling.page.set_viewport_size({"width": 1366, "height": 650})
    save_the_map(labelling)
    on_top = """(note) => {
        const box = note.getBoundingClientRect();
        return document.elementFromPoint(box.x + 5, box.bottom - 5) === note;
    }"""
    assert labelling.page.locator(".note").evaluate(on_top)
    labelling.page.set_viewport_size({"width": 683, "height": 650})
    assert labelling.page.locator(".canvas").bounding_box()["width"] > 650


def test_nothing_is_hidden(user, serve, geotiff):
    cube = np.random.default_rng(0).integers(1, 999, (45, 40, 40), np.uint16)
    geotiff(cube, crs="EPSG:4326", transform=Affine(0.001, 0, 203.5, 0, -0.001, 20.8))
    here = [shapely.Point(-156.48, 20.78)] * 2
    gpd.GeoDataFrame({"northing": [2_297_123.25, 123_456_789.0]}, geometry=here, crs=4326).to_file(
        "twins.gpkg"
    )
    soundings = [shapely.Point(-156.49 + n * 1e-5, 20.79) for n in range(3)]
    gpd.GeoDataFrame({"DEPTH": [30, 1.5, 30]}, geometry=soundings, crs=4326).to_file("survey.gpkg")
    gpd.GeoDataFrame(geometry=[shapely.Point(10, 50)], crs=4326).to_file("far.gpkg")
    x, y = np.mgrid[0:401:50, 0:401:50].reshape(2, -1)
    slope = np.c_[5e5 + x, 3e6 + y, 30 + 0 * x]
    audit = chart.run(slope, scale=5000, crs=32650).audit
    assert audit.findings.empty
    audit.save("audit.gpkg")

    user.open(serve("image.tif", "twins.gpkg", "survey.gpkg", "far.gpkg", "audit.gpkg", cwd=".").address)
    user.sees("far.gpkg: lies off the image", ".message")
    user.sees("audit.gpkg: there are no findings", ".message.good")
    assert user.page.locator(".texts span").all_inner_texts() == ["1.5"]
    user.click(20, 20)
    for text in ("2297123.25", "123456789", "b45"):
        user.sees(text, ".attributes")
