import geopandas as gpd
import numpy as np
import pytest
import shapely
from affine import Affine
from PIL import Image

from layermill import water
from layermill.errors import InputError, OptionError
from layermill.gis.ops import polygonize as tracing
from layermill.gis.parallel.runner import Runner
from layermill.water.dates.other_ink import Verdict, verdicts_along
from layermill.water.sheet.measurement import Sheet


def totals(change):
    return {row["change"]: row for row in change.summary()["changes"]}


def test_each_change_is_measured(tmp_path):
    before, after = np.zeros((2, 400, 600), bool)
    before[20:40] = after[22:42] = True  # within the tolerance
    before[100:140, 50:100] = after[300:330, 400:500] = True
    before[200:204, 100:400] = after[212:216, 100:400] = True
    change = water.change(before, after, align=False, tolerance=3)
    areas = {name: row["area_m2"] for name, row in totals(change).items()}
    assert areas == pytest.approx(
        {"persisted": 12_000, "shifted": 1200, "vanished": 2000, "appeared": 3000, "unknown": 0}, rel=0.01
    )
    assert totals(change)["shifted"]["length_m"] == pytest.approx(300, abs=8)
    change.save(tmp_path / "change.gpkg")
    assert len(gpd.read_file(tmp_path / "change.gpkg", layer="change")) == 5
    assert gpd.read_file(tmp_path / "change.gpkg", layer="waterway_change")["length_m"].dtype == float


def test_streamed_layers_are_whole_and_the_same_for_any_jobs(tmp_path, monkeypatch):
    monkeypatch.setattr(tracing, "_BATCH_CORNERS", 8)
    before, after = np.zeros((2, 1600, 300), bool)
    for top in range(20, 1500, 100):
        before[top : top + 4, 20:120] = after[top + 50 : top + 54, 150:280] = True
    before[10:1590, 135:139] = after[10:1590, 135:139] = True
    one, two = (water.change(before, after, align=False, jobs=jobs) for jobs in (1, 2))
    two.save(tmp_path / "change.gpkg")
    written = gpd.read_file(tmp_path / "change.gpkg", layer="change")
    assert written.groupby("change")["area_m2"].sum().to_dict() == pytest.approx(
        {"appeared": 15 * 520, "persisted": 4 * 1580, "vanished": 15 * 400}, rel=0.01
    )
    assert one.summary() == two.summary()
    assert one.areas.to_wkb().equals(two.areas.to_wkb())
    assert one.lines.to_wkb().equals(two.lines.to_wkb())


def test_an_area_also_limits_masks():
    before, after = np.ones((100, 100), bool), np.zeros((100, 100), bool)
    change = water.change(before, after, align=False, area=shapely.box(0, 0, 40, 100))
    assert totals(change)["vanished"]["area_m2"] == pytest.approx(4000)


def test_editions_are_registered_first(draw, found):
    later = Image.fromarray(draw(more=lambda pen: pen.ellipse((70, 70, 130, 120), (90, 150, 200))).scan)
    later = later.rotate(1.5, Image.Resampling.BICUBIC, translate=(9, -6), fillcolor=(236, 226, 200)).resize(
        (770, 704)
    )
    change = water.change(found, np.asarray(later))
    assert change.summary()["residual_px"] < 1.5
    assert totals(change)["appeared"]["area_m2"] == pytest.approx(np.pi * 30.5 * 25.5, rel=0.08)
    assert totals(change)["vanished"]["area_m2"] + totals(change)["shifted"]["area_m2"] < 30


def test_a_stream_reprinted_in_black_persists_and_one_left_out_vanishes(draw, winding):
    kept, dropped = winding((90, 60), (90, 410)), winding((150, 60), (150, 410))
    blue = draw(more=lambda pen: [pen.line(course, (90, 150, 200), 3) for course in (kept, dropped)]).scan
    black = draw(more=lambda pen: pen.line([(x + 1, y) for x, y in kept], (40, 40, 40), 2)).scan
    for dates, gone in (((blue, black), "vanished"), ((black, blue), "appeared")):
        change = water.change(*dates, align=False)
        lines = change.lines.clip((60, 70, 180, 390))
        along = lines.groupby([lines.centroid.x > 120, "change"]).geometry.apply(
            lambda each: each.length.sum()
        )
        assert along[False, "persisted"] > 0.9 * along[False].sum() > 300
        assert along[True, gone] > 0.9 * along[True].sum() > 300


def test_a_scan_is_searched_from_the_top_down_since_a_jpeg_cannot_go_back(draw, monkeypatch):
    sheet = water.run(draw(wet=False, more=lambda pen: pen.line((80, 300, 160, 300), "black", 3)).scan).sheet
    tops = []
    read = Sheet.read
    monkeypatch.setattr(Sheet, "read", lambda sheet, window: tops.append(window.top) or read(sheet, window))
    courses = [np.linspace((80, row), (160, row), 30) for row in (300, 400, -50, 100)]
    verdicts = verdicts_along(courses, sheet, np.asarray, 2, Runner())
    assert len(tops) == 3
    assert tops == sorted(tops)
    assert verdicts.tolist() == [Verdict.PRINTED, Verdict.ABSENT, Verdict.UNCLEAR, Verdict.ABSENT]


def test_what_a_sheet_in_black_cannot_show_is_unknown(sheet, draw):
    black = np.asarray(Image.fromarray(draw(wet=False).scan).convert("L"))
    found = totals(water.change(sheet.scan, black, align=False))
    assert found["unknown"]["area_m2"] > 0.9 * sheet.truth.sum()
    assert found["vanished"]["area_m2"] == 0


@pytest.mark.parametrize("form", ["gpkg", "tif"])
def test_saved_results_are_compared_only_where_both_were_mapped(sheet, geotiff, tmp_path, form):
    bands = sheet.scan[60:520, 60:640].transpose(2, 0, 1)
    for name, part in (("whole", bands), ("half", bands[..., :300])):
        water.run(geotiff(part, name=f"{name}_scan.tif")).save(tmp_path / f"{name}.{form}")
    change = water.change(tmp_path / f"whole.{form}", tmp_path / f"half.{form}", align=False)
    assert totals(change)["vanished"]["area_m2"] == 0
    change.save(tmp_path / "change.gpkg")
    mapped = gpd.read_file(tmp_path / "change.gpkg", layer="mapped_area")
    assert mapped.contains(shapely.Point(501_000, 2_996_500))[0]
    assert mapped.total_bounds[2] == pytest.approx(503_000, abs=10)


def test_another_place_is_refused(found):
    other = np.random.default_rng(0).random((40, 44)).repeat(16, 0).repeat(16, 1) > 0.8
    with pytest.raises(InputError, match="cannot be aligned"):
        water.change(found, other)


def test_a_modern_layer_in_another_crs(sheet, geotiff):
    found = water.run(geotiff(sheet.scan.transpose(2, 0, 1)))
    modern = found.water_bodies.query("kind != 'lake'").translate(70, -40).to_crs(4326)
    change = water.change(found, modern)
    assert totals(change)["vanished"]["area_m2"] == pytest.approx(np.pi * 605 * 505, rel=0.06)
    assert totals(change)["appeared"]["area_m2"] < 3000
    with pytest.raises(InputError, match="`gcps` or `sheets`"):
        water.change(sheet.scan, modern)


def test_two_scans_on_different_grids(sheet, geotiff):
    bands = sheet.scan.transpose(2, 0, 1)
    cut = Affine(10, 0, 500_200 + 30, 0, -10, 2_999_900 - 20)  # and misplaced by 3 and 2 pixels
    change = water.change(geotiff(bands), geotiff(bands[:, 10:, 20:], name="later.tif", transform=cut))
    assert totals(change)["persisted"]["area_m2"] == pytest.approx(100 * sheet.truth.sum(), rel=0.08)
    assert change.summary()["residual_px"] < 0.5
    assert (
        np.mean((change.pair.ground.first[:, :] != change.pair.ground.second[:, :])[50:500, 50:650]) < 0.002
    )


def test_scores_by_hand():
    truth, said = np.zeros((2, 60, 100), np.uint8)
    truth[10:13], truth[40:, :50], truth[40:, 50:] = 1, 3, 4
    said[11:14, :50] = said[40:] = 1
    scores = water.score(said, truth=truth).summary()
    assert scores["iou"] == pytest.approx(1100 / 1350)
    assert scores["stream_completeness"] == pytest.approx(0.52, abs=0.02)
    assert scores["stream_correctness"] == 1


def test_layers_score_like_their_mask(sheet, found, iou):
    assert water.score(found.water_bodies, truth=sheet.truth).summary()["iou"] == pytest.approx(
        iou(found.mask, sheet.truth), abs=1e-3
    )
    assert water.score(shapely.box(0, 0, 100, 100), truth=shapely.box(0, 0, 100, 200)).summary()[
        "iou"
    ] == pytest.approx(0.5)


def test_what_cannot_be_compared_is_refused(sheet, tmp_path):
    Image.fromarray(sheet.scan).save(tmp_path / "scan.png")
    with pytest.raises(InputError, match="a picture, not a mask"):
        water.score(tmp_path / "scan.png", truth=sheet.truth)
    with pytest.raises(InputError, match="only one has a CRS"):
        water.score(gpd.GeoSeries([shapely.box(5e5, 3e6, 5.1e5, 3.1e6)], crs=32650), truth=sheet.truth)
    with pytest.raises(OptionError, match="`tolerance`"):
        water.change(sheet.truth, sheet.truth, tolerance=np.inf)


@pytest.mark.parametrize(("name", "mode"), [("bits.tif", "1"), ("bits.png", "1"), ("bytes.png", "L")])
def test_a_scan_in_pure_black_and_white_is_no_mask(draw, tmp_path, name, mode):
    grey = Image.fromarray(draw(wet=False).scan).convert("L")
    grey.point(lambda level: 255 * (level > 170)).convert(mode).save(tmp_path / name)
    change = water.change(np.zeros((640, 700), bool), tmp_path / name, align=False)
    assert change.pair.after.sheet.grey
    assert totals(change)["appeared"]["area_m2"] < 2000  # as a mask, all its paper would be water


@pytest.mark.parametrize("name", ["black.gpkg", "black.tif"])
def test_a_saved_result_that_is_not_reliable_shows_no_change(draw, found, tmp_path, name):
    found.save(tmp_path / "blue.gpkg")
    black = water.run(np.asarray(Image.fromarray(draw(wet=False).scan).convert("L")))
    assert not black.summary()["reliable"]
    black.save(tmp_path / name)
    changes = totals(water.change(tmp_path / "blue.gpkg", tmp_path / name, align=False))
    assert changes["vanished"]["area_m2"] == 0
    assert changes["unknown"]["area_m2"] == pytest.approx(found.mask.sum(), rel=0.03)
