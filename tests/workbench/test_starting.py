"""From a folder to a checked layer, in a browser."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
import shapely
from PIL import Image

from layermill import landuse

from .driving import User


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name):
    return next(Path("layermill-work").glob(f"*/{name}"))


def test_a_headerless_survey_becomes_a_chart_with_a_locked_sounding(user, serve, cli, tmp_path_factory):
    x, y = np.mgrid[0:1001:50, 0:1001:50].reshape(2, -1)
    Path("job/surveys").mkdir(parents=True)
    np.savetxt("job/surveys/bay.xyz", np.c_[5e5 + x, 3e6 + y, 3 + x / 100 + y / 1e4], "%.2f")
    (outside := tmp_path_factory.mktemp("outside") / "private.csv").write_text("x,y\n1,2\n")
    Path("job/link.csv").symlink_to(outside)
    Path("job/more").mkdir()
    Path("job/more/link.csv").symlink_to(outside)

    user.page.goto(serve("job", cwd=".").address)
    user.pick("more", job="Just look")
    user.sees("leads outside the folder", ".problem")
    assert (
        user.page.get_by_text("link.csv").count() == user.page.get_by_role("button", name="Up").count() == 0
    )
    user.page.get_by_role("checkbox", name="more").click()
    user.press("Look in surveys")
    user.pick("bay.xyz", job="Chart")
    user.rest().page.get_by_label("Scale").fill("10000")
    user.press("Make the chart")
    user.sees("“CRS” (Files, Options)", ".problem")

    user.press("Files")
    user.page.get_by_text("Options").click()
    user.page.get_by_label("CRS").fill("EPSG:32650")
    user.pick(job="Chart")
    user.sees("The audit has passed", ".count")
    user.rest().redrawn(user.page.get_by_role("checkbox", name="bay.xyz").click)
    user.redrawn(lambda: user.click(4096 * 0.55, 4096 * 0.45))
    user.sees("1 locked", ".locks")
    user.press("Save the layers")
    user.sees("Saved", ".note")
    cli(*user.command())
    for chart in (saved("chart.gpkg"), "chart.gpkg"):
        assert (
            gpd.read_file(chart, layer="soundings").distance(shapely.Point(500_550, 3_000_550)).min() < 0.01
        )


def test_a_sample_is_judged_blind_and_the_areas_follow(user, serve, geotiff):
    classes = np.ones((60, 60), np.uint8)
    classes[:, 30:] = 2
    geotiff(np.random.default_rng(0).integers(60, 200, (3, 60, 60), np.uint8))
    landuse.sample(geotiff(classes, "map.tif"), points=4, min_points=2).save("sample.gpkg")
    user.open(serve("image.tif", "map.tif", "sample.gpkg", cwd=".").address).tab("Review")
    user.sees("0 of 4 judged")
    user.page.keyboard.press("ArrowRight")
    user.sees("point", ".attributes")
    assert "stratum" not in user.page.inner_text(".attributes")
    assert "map.tif" not in user.page.inner_text(".layers")
    for done in range(1, 5):
        user.page.keyboard.press("1")  # all is class 1, so the map is half wrong
        user.sees(f"{done} of 4 judged")
    user.sees("stratum", ".attributes")
    user.sees("36.0", ".areas")
    assert user.rest() and list(gpd.read_file(saved("verdicts.gpkg"), layer="sample")["class"]) == ["1"] * 4


def test_two_dates_of_one_name_are_compared_and_reviewed(user, serve, geotiff):
    houses = [shapely.box(500_100 + 60 * n, 2_999_800, 500_120 + 60 * n, 2_999_815) for n in range(5)]
    for year, level, kept in (("2019", 60, houses[:4]), ("2024", 200, houses[1:])):
        Path(year).mkdir()
        geotiff(np.full((3, 50, 50), level, np.uint8), f"{year}/town.tif")
        gpd.GeoDataFrame(geometry=kept, crs=32650).to_file(f"{year}.gpkg")
    user.open(serve("2019/town.tif", "2024/town.tif", "2019.gpkg", "2024.gpkg", cwd=".").address)
    user.sees("2024/town.tif", ".layers")
    user.tab("Two dates")
    for date, file in (("Before", "2019.gpkg"), ("After", "2024.gpkg")):
        user.page.locator(".q-select", has_text=date).click()
        user.page.get_by_role("option", name=file).last.click()
        user.page.locator(".q-menu").wait_for(state="detached")
    user.page.get_by_role("radio", name="Buildings").click()
    user.tab("Review")
    user.page.locator(".panel .q-select", has_text="Show").click()
    user.page.locator(".q-menu").get_by_text("demolished").click()
    user.page.locator(".audit .choice").nth(1).wait_for(state="detached")
    user.press("Next")
    user.page.locator(".dates img").nth(1).wait_for()
    user.press("rejected [2]")
    user.sees("rejected", ".audit")
    verdicts = user.rest() and gpd.read_file(saved("verdicts.gpkg"), layer="change").dropna(subset="verdict")
    assert verdicts[["change", "verdict"]].to_numpy().tolist() == [["demolished", "rejected"]]


def test_a_few_labelled_photos_sort_the_rest(user, serve, data):
    for kind in ("coast", "forest"):
        for number, photo in enumerate(sorted((data / "scenes/outdoor").rglob(f"*{kind}*/*.jpg"))[:4]):
            Path("pile").mkdir(exist_ok=True)
            Image.open(photo).save(f"pile/{kind}{number}.jpg")
    user.page.goto(serve("pile", cwd=".").address)
    user.pick("All of pile", job="Photos")
    for kind in ("coast", "forest"):
        for number in range(2):
            user.page.get_by_alt_text(f"pile/{kind}{number}.jpg").click()
        user.sees("2 selected", ".count")
        user.page.get_by_placeholder("New class").fill(kind)
        user.press("Label")
        user.sees(kind, ".classes")
    user.sees("forest (4)", ".over")
    for button, name in (("Save the table", "found.csv"), ("Save the model", "photos.model")):
        user.press(button)
        user.sees(name, ".note")
    user.page.goto(serve(saved("found.csv"), cwd=".").address)
    user.sees("8 have no position", ".message")
    user.page.get_by_alt_text("pile/coast0.jpg").wait_for()


def test_a_cells_folder_is_drawn_as_a_chart(user, serve, data):
    user.open(serve(data / "chart/enc/US4HA23M", cwd=".").address)
    assert user.page.locator(".layer", has_text="depth_areas").locator(".swatch").count() > 3
    assert user.page.locator(".texts span").count() > 50


def test_a_chinese_browser_gets_the_chinese_page(browser, serve, geotiff):
    user = User(browser, locale="zh-CN")
    user.page.goto(serve(geotiff(np.zeros((3, 9, 9), np.uint8) + 90), cwd=".").address)
    user.sees("点击地图")
    user.press("English")
    user.sees("Click the map")
    user.page.close()
