"""Looking at sources and results, in a browser."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely
from affine import Affine
from PIL import ExifTags, Image
from rasterio.warp import transform_bounds

from layermill.gis.files import Provenance
from layermill.gis.vector import styles
from layermill.gis.vector.geopackage import Layer, write_layers

MARKUP = '<img src=x onerror="window.ran=1">${ran=1}{{1+1}}'


def near(colour, expected):
    return np.abs(colour - np.array(expected)).max() < 25


def test_two_dates_and_a_result(user, serve, geotiff, tmp_path):
    before = np.full((4, 300, 400), 100, np.uint16)
    before[0, :, :200], before[1, :, 200:], before[3, :150] = 3000, 3000, 3000
    before[2, -20:] = 3000
    # The later date is in degrees, and covers the lower half only.
    west, south, east, north = transform_bounds(32650, 4326, 500_000, 2_997_000, 504_000, 2_998_500)
    after = np.full((3, 50, 90), np.array([20, 20, 230])[:, None, None], np.uint8)
    geotiff(
        after,
        "after.tif",
        crs="EPSG:4326",
        transform=Affine((east - west) / 90, 0, west, 0, (south - north) / 50, north),
    )
    plot = gpd.GeoDataFrame(
        {MARKUP: ["owner " + MARKUP], "class": [MARKUP]},
        geometry=[shapely.box(502_500, 2_999_000, 503_500, 2_999_700)],
        crs=32650,
    )
    style = styles.categorised("class", {MARKUP: styles.fill("#ffffff")})
    write_layers(tmp_path / "结果 1.gpkg", {"plots": Layer(plot, style)}, Provenance("test"), overwrite=False)
    (tmp_path / "&lt;broken.tif").write_text("no picture")
    files = geotiff(before, "before.tif").name, "&lt;broken.tif", "after.tif", "结果 1.gpkg"
    user.open(serve(*files, cwd=tmp_path).address)

    user.sees("&lt;broken.tif: cannot be opened as an image", ".message")
    user.press("Close")
    assert near(user.colour(100, 100), (255, 0, 0)) and near(user.colour(100, 200), (20, 20, 230))
    assert near(user.colour(300, 70), (166, 255, 166))

    user.sees(MARKUP, ".legend")
    user.click(300, 70)
    user.sees("owner " + MARKUP, ".attributes")
    user.sees("3000", ".attributes")
    assert user.page.evaluate("window.ran") is None

    user.slide(".layer:first-child .q-slider", 1)
    user.page.wait_for_function(
        "document.querySelector('.leaflet-pane[style*=\"z-index: 202\"]').style.opacity == 1"
    )
    assert near(user.colour(300, 70), (255, 255, 255))

    user.page.get_by_text("Swipe").click()
    user.page.locator(".divider").wait_for()
    assert near(user.colour(100, 200), (255, 0, 0)) and near(user.colour(300, 200), (20, 20, 230))
    user.drag(user.on_screen(200, 200), user.on_screen(50, 200))
    assert near(user.colour(100, 200), (20, 20, 230))

    user.page.get_by_text("Bands and stretch").last.click()
    user.page.locator(".layer:last-child .q-select").nth(2).click()
    user.redrawn(user.page.get_by_role("option", name="b4").click)
    assert near(user.colour(100, 100), (255, 0, 255))

    view = user.page.url
    user.redrawn(lambda: user.page.get_by_role("checkbox", name="after.tif").click())
    user.page.get_by_role("button", name="Zoom in").click()
    user.page.wait_for_url(lambda url: url != view)
    view = user.page.url
    user.page.reload()
    assert user.rest().page.url == view and near(user.colour(180, 170), (255, 0, 0))
    assert not (tmp_path / "layermill-work").exists()


def test_a_chart_shows_its_soundings_and_steps_through_findings(user, serve, tmp_path):
    from layermill import chart

    x, y = np.mgrid[0:2001:100, 0:2001:100].reshape(2, -1)
    survey = gpd.GeoDataFrame(
        {"depth": 3 + x / 100}, geometry=gpd.points_from_xy(x + 5e5, y + 3e6), crs=32650
    )
    chart.run(survey, scale=20_000).save(tmp_path / "chart.gpkg")
    survey.loc[[215, 300], "depth"] = 0.5  # shoals that the chart does not know of
    audit = chart.audit(tmp_path / "chart.gpkg", source=survey)
    audit.save(tmp_path / "audit.gpkg")
    user.open(serve("chart.gpkg", "audit.gpkg", cwd=tmp_path).address)

    printed = set(gpd.read_file(tmp_path / "chart.gpkg", layer="soundings")["label"])
    assert printed == set(user.page.locator(".texts span:not(.of-line)").all_inner_texts())

    vetoes, views = audit.findings[audit.findings["veto"]], set()
    user.tab("Review")
    user.sees(f"{len(vetoes)} of them broken vetoes")
    for number, detail in enumerate(vetoes["detail"][:2], 1):
        user.page.keyboard.press("ArrowRight")
        user.sees(f"{number}. ", ".audit .chosen.veto")
        user.sees(detail, ".attributes")
        user.page.wait_for_url(lambda url: url.split("#")[1].startswith("0/") and url not in views)
        views.add(user.page.url)
    assert len(views) == 2


def test_a_click_on_a_point_shows_its_photo(user, serve, tmp_path):
    from layermill import scenes

    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {1: "N", 2: (33, 15, 0), 3: "E", 4: (120, 30, 0)}
    (trip := tmp_path / "trip").mkdir()
    Image.effect_noise((150, 100), 30).convert("RGB").save(trip / "marsh.jpg", exif=exif.tobytes())
    scenes.run(trip / "marsh.jpg", model=Path(__file__).parents[1] / "scenes" / "gist.model").save(
        trip / "found.gpkg"
    )
    trip.rename(tmp_path / "moved")
    user.open(serve("moved/found.gpkg", cwd=tmp_path).address)

    assert not near(user.colour(0, 0), user.colour(9, 9))  # a lone point is drawn too
    user.click(0, 0)
    user.sees("marsh.jpg", ".attributes")
    user.page.wait_for_function("document.querySelector('.photo').naturalWidth > 0")
    assert user.page.evaluate("document.querySelector('.photo').naturalWidth") == 150
