"""Boxes, Cancel and photos in a browser, and edits that are made while the workbench is closed."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
import shapely
from affine import Affine
from PIL import Image, ImageDraw

from layermill.workbench.folder import folder_for

from .test_keeping import BUILDINGS_MODEL, rested, started

# Opening a layer and updating a result each last for as long as the file `hold` exists.
HELD = """
import pathlib, time
from layermill.cli.main import main
from layermill.workbench import opening
from layermill.workbench.tasks.landuse import LandUseTask
from layermill.workbench.tasks.water import WaterTask

def held(step):
    def wait_then_step(*arguments, **options):
        pathlib.Path("reached").touch()
        while pathlib.Path("hold").exists():
            time.sleep(0.05)
        return step(*arguments, **options)
    return wait_then_step

opening._open_features = held(opening._open_features)
WaterTask.update = held(WaterTask.update)
LandUseTask.update = held(LandUseTask.update)
main()
"""


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name):
    return next(Path("layermill-work").glob(f"*/{name}"))


def cancel_and_release(user):
    user.press("Cancel")
    user.sees("Cancelling", ".progress")
    Path("hold").unlink()


def test_a_box_takes_what_lies_in_it_whether_or_not_it_was_left_out(user, serve, geotiff):
    village = Image.new("RGB", (288, 96), (70, 110, 60))
    for x in (48, 144, 240):
        ImageDraw.Draw(village).rectangle((x - 15, 29, x + 15, 67), (200, 195, 190), (30, 30, 30), 2)
    pixels = np.asarray(village).transpose(2, 0, 1) + np.random.default_rng(0).normal(0, 5, (96, 288))
    grid = Affine(0.25, 0, 500_000, 0, -0.25, 3_000_000)
    geotiff(pixels.astype(np.uint8), transform=grid)
    user.open(serve("image.tif", "--model", BUILDINGS_MODEL, cwd=".").address).tab("Buildings")
    user.sees("of 3 candidates", ".count")
    user.rest().slide(".confidence", 1)
    user.sees("0 of 3", ".count")
    user.box(20, 15, 80, 80)
    user.sees("1 of 3", ".count")
    user.press("Reject")
    user.box(57, 15, 231, 80)  # it reaches into both neighbours
    user.sees("1 accepted, 1 rejected", ".verdicts")
    review = user.rest() and gpd.read_file(saved("review.gpkg"))
    found = [list(review["status"][review.contains(shapely.Point(grid @ (x, 48)))]) for x in (48, 144, 240)]
    assert found == [["accepted"], ["rejected"], []]


def test_a_colour_that_was_cancelled_is_not_saved_unseen(user, serve):
    sheet = Image.new("RGB", (400, 300), (240, 232, 210))
    ImageDraw.Draw(sheet).line([(0, 60), (200, 100), (400, 50)], (70, 130, 200), 9)
    ImageDraw.Draw(sheet).line([(0, 220), (400, 220)], (200, 50, 40), 9)
    sheet.save("scan.png")
    user.open(serve("scan.png", cwd=".", program=("-c", HELD)).address).redrawn(lambda: user.tab("Water"))
    user.page.get_by_text("Colours that are water everywhere").click()
    Path("hold").touch()
    user.page.locator(".clusters .choice", has_text="red").first.click()
    cancel_and_release(user)
    user.sees("Cancelled.")
    assert user.page.get_by_role("button", name="Save the layers").is_disabled()
    user.press("Undo")
    user.press("Save the layers")
    user.sees("water.gpkg", ".note")
    lines = gpd.read_file(saved("water.gpkg"), layer="water_bodies")
    assert np.ptp(lines.total_bounds[[1, 3]]) < 80  # the river alone

    user.press("Trace")
    for x in (20, 380):
        user.click(x, 220)
    user.press("Save the layers")  # with the trace on the screen, and not yet finished
    user.page.locator(".highlight").first.wait_for(state="detached")
    user.rest().sees("water.gpkg", ".note")
    assert np.ptp(gpd.read_file(saved("water.gpkg"), layer="water_bodies").total_bounds[[1, 3]]) > 150


def test_saving_just_after_a_class_lost_its_last_label_is_explained(user, serve, geotiff):
    halves = np.kron([[60, 190]], np.ones((80, 40)))
    geotiff((halves + np.random.default_rng(0).normal(0, 4, (3, 80, 80))).astype("u1"))
    user.open(serve("image.tif", "--scale", "60", cwd=".", program=("-c", HELD)).address).tab("Land use")
    user.sees("objects", ".level")
    for name, x in (("dark", 20), ("light", 60)):
        user.add_class(name)
        user.click(x, 40)
        user.sees("1 labelled", ".classes .chosen")
    user.rest().choose_class("Erase labels")
    Path("hold").touch()
    user.click(60, 40)
    user.press("Save the map")
    user.choose_class("dark")  # the server has then heard both
    Path("hold").unlink()
    user.sees("There is nothing to save yet.", ".problem")
    assert not list(Path("layermill-work").glob("*/landuse.gpkg"))


def test_files_that_cancel_leaves_out_are_named(user, serve):
    names = ["first.gpkg", "second.gpkg", "third.gpkg"]
    for name in names:
        gpd.GeoDataFrame(geometry=[shapely.Point(10, 50)], crs=4326).to_file(name)
    Path("hold").touch()
    user.page.goto(serve(*names, cwd=".", program=("-c", HELD)).address)
    user.sees("Opening first.gpkg", ".progress")
    cancel_and_release(user)
    user.sees("third.gpkg", ".message")
    assert "second.gpkg" in user.page.inner_text(".message")


def test_every_photo_at_one_position_opens_and_gps_conflicts_stand_out(user, serve):
    rows = ["file,label,lon,lat,gps_conflict"]
    for number, (lon, conflict) in enumerate([(10, False)] * 3 + [(10.01, True)]):
        Image.new("RGB", (64, 48), (60 * number, 90, 90)).save(f"{number}.jpg")
        rows.append(f"{number}.jpg,fen,{lon},{50 - (lon - 10) / 2},{conflict}")
    Path("found.csv").write_text("\n".join(rows))
    user.open(serve("found.csv", cwd=".").address).sees("GPS conflict", ".layers")
    good, doubtful = user.colour(0, 0), user.colour(4096, 4096 * 0.5 / np.cos(np.radians(50)))
    assert good[2] > 150 > good[0] and doubtful[0] > 150 > doubtful[2]
    user.click(0, 0)
    user.page.locator(".attributes img").nth(2).wait_for()
    assert user.page.locator(".attributes img").count() == 3


def test_verdicts_edited_while_the_workbench_was_closed_are_taken_up(tmp_path):
    houses = [shapely.box(60 * n, 0, 60 * n + 20, 15) for n in range(2)]
    gpd.GeoDataFrame({"change": ["new"] * 2}, geometry=houses, crs=32650).to_file("change.gpkg")
    task = (bench := started(tmp_path / "change.gpkg", "review")).task
    task.step(1)
    task.judge("confirmed")
    path = rested(bench).task.clicks_path
    gpd.read_file(path, layer="change").assign(verdict=["unsure", "rejected"]).to_file(path, layer="change")

    task = started(tmp_path / "change.gpkg").task
    assert task.verdicts(task.queue) == ["unsure", "rejected"]
    assert list(gpd.read_file(path, layer="change")["verdict"]) == ["unsure", "rejected"]


def test_locks_edited_while_the_workbench_was_closed_are_taken_up(tmp_path):
    places = [shapely.Point(5e5 + 100 * n, 3e6 - 100 * n) for n in range(3)]
    gpd.GeoDataFrame({"depth": [5, 6, 7]}, geometry=places, crs=32650).to_file("survey.gpkg")
    bench = started(tmp_path / "survey.gpkg", "chart")
    for _ in range(2):  # lock and unlock, which leaves an empty file
        bench.task.click(0, 0, 5)
    path = rested(bench).task.clicks_path
    gpd.GeoDataFrame(geometry=places[1:], crs=32650).to_file(path, layer="keep")

    assert started(tmp_path / "survey.gpkg").task.locks == [place.wkt for place in places[1:]]


def test_two_folders_of_one_name_keep_their_own_clicks(tmp_path):
    def named(project, year):
        (photos := tmp_path / project / year / "photos").mkdir(parents=True)
        return folder_for([photos], "photos", tmp_path / project / "layermill-work").name

    assert named("moved", "2023") == named("survey", "2023") != named("survey", "2024")


def test_a_contours_figure_is_not_printed_over_a_sounding(user, serve):
    lines = [shapely.LineString([(0, y), (500, y), (1000, y)]) for y in (0, 500, 1000)]
    gpd.GeoDataFrame({"depth": [5, 10, 20]}, geometry=lines, crs=32650).to_file("contours.gpkg")
    gpd.GeoDataFrame({"depth": [9]}, geometry=[shapely.Point(503, 500)], crs=32650).to_file("soundings.gpkg")
    user.open(serve("contours.gpkg", "soundings.gpkg", cwd=".").address)
    assert sorted(user.page.locator(".texts span:visible").all_inner_texts()) == ["20", "5", "9"]


def test_streams_found_in_black_can_be_cleared(user, serve, cli, data):
    Image.open(data / "water/sheets/birbhum_1924bw.jpg").crop((1500, 1500, 2100, 2100)).save("scan.png")
    user.open(serve("scan.png", cwd=".").address).tab("Water")
    user.sees("the switch “No streams in black”", ".message")
    user.rest().redrawn(user.page.get_by_role("switch", name="No streams in black").click)
    user.sees("no water was found", ".message")
    cli(*user.command())
    assert gpd.read_file("water.gpkg", layer="waterways").empty
