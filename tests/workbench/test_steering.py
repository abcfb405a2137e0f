"""The three workflows that clicks steer, in a browser. Each also runs the command that the page shows."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from PIL import Image, ImageDraw


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name):
    return next(Path("layermill-work").glob(f"*/{name}"))


def same_features(first, second, **options):
    first, second = gpd.read_file(first, **options), gpd.read_file(second, **options)
    return len(first) > 0 and first.to_wkb().equals(second.to_wkb())


def test_land_use(user, serve, geotiff, cli):
    is_water = np.kron(np.indices((6, 6)).sum(axis=0) % 2, np.ones((40, 40), int))
    colours = np.array([(60, 150, 50), (30, 50, 140)])[is_water].transpose(2, 0, 1)
    geotiff((colours + np.random.default_rng(0).normal(0, 4, colours.shape)).astype(np.uint8), "my field.tif")
    server = serve("my field.tif", "--scale", "5,60", cwd=".")
    user.open(server.address).tab("Land use")
    user.slide(".scale", 0)
    user.sees("Scale 5:", ".level")
    user.redrawn(lambda: user.slide(".scale", 1))
    user.sees("Scale 60: 36 objects", ".level")

    for name, places in {
        "<b>grass</b>": [(20, 20), (180, 180), (20, 180), (180, 20)],
        "water": [(60, 20), (140, 180), (220, 100), (100, 60), (20, 140)],
    }.items():
        user.add_class(name)
        for place in places:
            user.click(*place)
    user.sees("5 labelled", ".classes .chosen")
    user.rest().sees("Estimated accuracy")
    assert user.page.locator(".doubts .choice").count() == user.page.locator(".highlight").count() == 5
    red, green, blue = user.colour(100, 220)
    assert blue > 150 > green > red

    user.redrawn(lambda: user.click(20, 20))  # a slip: grass becomes water
    user.sees("6 labelled", ".classes .chosen")
    user.redrawn(lambda: user.page.keyboard.press("Control+z"))
    user.page.get_by_role("button", name="Rename").first.click()
    user.page.get_by_label("Class name").fill("草地")
    user.redrawn(lambda: user.page.keyboard.press("Enter"))
    user.choose_class("Erase labels")
    user.click(220, 100)
    user.page.locator(".classes .choice", has_text="water").get_by_text("4 labelled").wait_for()
    server.kill()

    user.open(serve("my field.tif", "--scale", "5,60", cwd=".").address).sees("Estimated accuracy")
    user.sees("Scale 60", ".level")
    user.press("Save the map")
    user.sees("Saved", ".note")
    labels = gpd.read_file(saved("labels.gpkg"), layer="landuse")
    assert list(labels["class"]) == ["草地"] * 4 + ["water"] * 4
    assert labels.geometry[0].equals(shapely.box(500_000, 2_999_600, 500_400, 3_000_000))
    cli(*user.command())
    assert same_features("landuse.gpkg", saved("landuse.gpkg"), layer="landuse")
    cli(*user.command()[:-1], "map.tif")
    with rasterio.open("map.tif") as mapped:
        assert np.array_equal(mapped.read(1) == 1, is_water)


# Land use's first step lasts for as long as the file `hold` exists, however fast the computer is.
HELD = """
import pathlib, time
from layermill.cli.main import main
from layermill.landuse import labelling

def held(raster, criterion, runner, read=labelling.merge_history):
    while pathlib.Path("hold").exists():
        runner.report("Working hard", 0.5)
        time.sleep(0.1)
    return read(raster, criterion, runner)

labelling.merge_history = held
main()
"""


def test_long_work_shows_progress_and_can_be_cancelled(user, serve, geotiff):
    geotiff(np.random.default_rng(0).integers(0, 255, (3, 100, 100), np.uint8))
    Path("hold").touch()
    user.open(serve("image.tif", cwd=".", program=("-c", HELD)).address).tab("Land use")
    user.sees("Working hard", ".progress")
    user.add_class("still responsive")
    user.press("Cancel")
    user.sees("Cancelled.")
    assert user.page.locator(".level").count() == 0
    Path("hold").unlink()
    user.press("Go on")
    user.sees("objects", ".level")


def test_water(user, serve, cli):
    sheet = Image.new("RGB", (600, 500), (240, 232, 210))
    pen = ImageDraw.Draw(sheet)
    pen.line([(0, 100), (300, 140), (600, 90)], (70, 130, 200), 9)
    pen.ellipse((60, 300, 160, 400), (70, 130, 200))
    pen.line([(300, 500), (420, 300), (600, 260)], (200, 50, 40), 9)
    for top in range(190, 260, 14):
        pen.line([(20, top), (280, top + 9)], (30, 30, 30), 3)
    sheet.save("scan.png")
    river, pond, road = (150, 120), (110, 350), (360, 400)

    def found(*places):
        return [bool(user.colour(*place)[1] < 100 < user.colour(*place)[2]) for place in places]

    user.open(serve("scan.png", cwd=".").address).redrawn(lambda: user.tab("Water"))
    assert found(river, pond, road) == [True, True, False]
    user.page.get_by_text("Colours that are water everywhere").click()
    red = user.page.locator(".clusters .choice", has_text="red").first
    user.redrawn(red.click)
    assert found(road) == [True]
    user.redrawn(lambda: user.press("Undo"))
    red.dblclick()  # on, and off again before the first has been worked out
    user.page.wait_for_function("document.querySelector('.saved').textContent.startsWith('Saved')")
    assert user.rest() and found(road) == [False] and red.get_attribute("aria-selected") == "false"
    for _ in range(2):
        user.press("Undo")
    user.sees("Each click is saved", ".saved")

    user.rest().press("Erase")
    user.redrawn(lambda: user.page.mouse.dblclick(*user.on_screen(*pond)))
    assert found(river, pond, road) == [True, False, False]
    user.redrawn(lambda: user.press("Undo"))
    assert found(pond) == [True]
    user.redrawn(lambda: user.press("Redo"))

    user.press("Trace")
    user.sees("Click along a line")
    user.click(312, 480)
    user.page.locator(".highlight").wait_for()
    user.page.mouse.move(*user.on_screen(510, 280), steps=2)
    user.page.locator(".highlight").nth(1).wait_for()  # the preview
    user.redrawn(lambda: user.page.mouse.dblclick(*user.on_screen(510, 280)))
    assert found(road, (430, 298), (570, 267)) == [True, True, False]  # round the bend, and no further

    user.press("Remove a mark")
    user.redrawn(lambda: user.click(*pond))
    user.page.reload()
    assert user.rest() and found(river, pond, road) == [True, True, True]
    assert list(gpd.read_file(saved("prompts.gpkg")).geom_type) == ["LineString"]
    user.press("Save training tiles")
    user.sees("training tiles in", ".note")
    assert list(saved("tiles").glob("masks/*.png"))
    user.press("Save the layers")
    user.sees("water.gpkg", ".note")
    cli(*user.command())
    assert same_features("water.gpkg", saved("water.gpkg"), layer="water_bodies")


def test_buildings(user, serve, geotiff, cli):
    pytest.importorskip("torch")
    village = Image.new("RGB", (288, 192), (70, 110, 60))
    houses = [(x, y) for y in (48, 144) for x in (48, 144, 240)]
    for x, y in houses:
        ImageDraw.Draw(village).rectangle((x - 15, y - 19, x + 15, y + 19), (200, 195, 190), (30, 30, 30), 2)
    grain = np.random.default_rng(0).normal(0, 5, (192, 288))
    grid = Affine(0.25, 0, 500_000, 0, -0.25, 3_000_000)
    geotiff((np.asarray(village).transpose(2, 0, 1) + grain).astype(np.uint8), transform=grid)
    model = Path(__file__).parents[1] / "buildings" / "mini.safetensors"

    user.open(serve("image.tif", "--model", model, cwd=".").address).redrawn(lambda: user.tab("Buildings"))
    user.redrawn(lambda: user.slide(".confidence", 1))
    user.sees("At 1.00: 0 of 6", ".count")
    user.redrawn(lambda: user.slide(".confidence", 0.3))
    user.sees("At 0.30: 6 of 6", ".count")
    cli(*user.command())
    assert len(gpd.read_file("buildings.gpkg", layer="buildings")) == 6

    user.redrawn(lambda: user.box(10, 10, 280, 90))
    user.press("Reject")
    user.redrawn(lambda: user.click(*houses[0]))
    user.redrawn(lambda: user.click(*houses[5]))
    user.redrawn(lambda: user.press("Undo"))
    user.sees("2 accepted, 1 rejected", ".verdicts")
    review = gpd.read_file(saved("review.gpkg"))
    verdicts = [list(review["status"][review.contains(shapely.Point(grid @ house))]) for house in houses]
    assert verdicts == [["rejected"], ["accepted"], ["accepted"], [], [], []]
    user.press("Save the footprints")
    user.sees("Saved", ".note")
    assert len(gpd.read_file(saved("buildings.gpkg"), layer="buildings")) == 5
    cli(*user.command(1), "--steps", 1)
    assert Path("tuned.model").exists()
