from dataclasses import replace

import geopandas as gpd
import numpy as np
import pytest
import shapely
from PIL import Image, ImageDraw
from scipy import ndimage

from layermill import water
from layermill.errors import InputError
from layermill.water import Prompt

RED = (200, 60, 50)


@pytest.fixture(scope="module")
def black_sheet(winding):
    """A stream crossed by a road, a name and a gap; a dashed one; a tank whose outline is broken."""
    stream, dashed = winding((20, 100), (580, 130), 25), winding((20, 330), (400, 330))
    image = Image.new("L", (600, 400), 230)
    pen = ImageDraw.Draw(image)
    pen.line(stream[:200], 40, 2)
    pen.line(stream[206:], 40, 2)
    pen.line([(150, 0), (190, 280)], 40, 2)
    pen.text((270, 95), "Bhusna", 30, font_size=20)
    for at in range(0, len(dashed), 8):
        pen.line(dashed[at : at + 5], 40, 2)
    pen.rectangle((450, 230, 550, 300), outline=40, width=2)
    pen.rectangle((490, 226, 493, 234), 230)
    pen.text((470, 255), "Tank", 30, font_size=14)
    return (
        water.run(np.asarray(image), method="colour", prompts=[Prompt.box(0, 0, 600, 400, water=False)]),
        stream,
        dashed,
    )


def added(found, *prompts):
    return found.corrected([*found.prompts, *prompts])


def share_near(course, mask):
    columns, rows = np.array(course).astype(int).T
    return ndimage.binary_dilation(mask, iterations=2)[rows, columns].mean()


def test_a_line_is_traced_across_a_road_a_name_and_a_gap(black_sheet):
    found, stream, _ = black_sheet
    vertices = np.array([*stream[::100], stream[-1]]) + np.array([1, -2])
    traced = added(found, Prompt.line(vertices))
    assert share_near(stream, traced.mask) > 0.95
    assert traced.waterways["intermittent"].tolist() == [False]
    assert found.traced(vertices).hausdorff_distance(traced.waterways.geometry[0]) < 4


def test_a_dashed_line_is_traced_as_intermittent(black_sheet):
    found, _, dashed = black_sheet
    traced = added(found, Prompt.line([dashed[1], dashed[97], dashed[-4]]))
    assert share_near(dashed, traced.mask) > 0.95
    assert traced.waterways["intermittent"].tolist() == [True]


def test_a_point_follows_its_line_straight_over_a_crossing(black_sheet):
    found, stream, _ = black_sheet
    mask = added(found, Prompt.point(*stream[50])).mask
    assert share_near(stream[:115], mask) > 0.95
    assert not mask[:60].any()
    assert not mask[180:].any()


def test_a_point_fills_a_broken_outline_and_its_lettering(black_sheet):
    mask = added(black_sheet[0], Prompt.point(525, 280)).mask
    assert mask[233:298, 453:548].all()
    assert mask.sum() == pytest.approx(101 * 71, rel=0.05)


def test_a_point_fills_a_ruled_lake(black_sheet):
    scan, _ = black_sheet[0].sheet.whole.read()
    scan[180:260:4, 250:400] = 40
    found = water.run(scan, method="colour", prompts=[*black_sheet[0].prompts, Prompt.point(320, 221)])
    assert found.mask[183:255, 253:397].all()
    assert found.mask.sum() == pytest.approx(78 * 150, rel=0.2)


def test_a_point_on_open_paper_adds_nothing_and_says_so(sheet, found):
    result = water.run(sheet.scan, prompts=[Prompt.point(100, 200)])
    assert (result.mask == found.mask).all()
    assert result.summary()["passed_over"][0]["names"] == "at 100 200"


@pytest.fixture(scope="module")
def red_ponds(draw):
    def ponds(pen):
        pen.ellipse((70, 70, 130, 120), RED)
        pen.ellipse((70, 200, 130, 250), RED)

    return water.run(draw(more=ponds).scan)


@pytest.mark.parametrize("prompt", [Prompt.point(100, 95), Prompt.box(60, 60, 140, 130)])
def test_a_mark_adds_one_pond_and_not_its_colour(red_ponds, prompt):
    changed = red_ponds.corrected([prompt]).mask != red_ponds.mask
    assert changed[60:130, 60:140].sum() == changed.sum() == pytest.approx(np.pi * 30.5 * 25.5, rel=0.1)


def test_a_colour_prompt_adds_its_ink_everywhere(red_ponds):
    assert red_ponds.corrected([Prompt.colour_at(100, 95)]).mask[[95, 225, 170], [100, 100, 490]].all()
    assert not red_ponds.corrected([Prompt.colour_at(490, 170, water=False)]).mask.any()


def test_not_water_removes_one_branch_or_one_lake(found):
    places = [175, 170, 300, 415, 425], [210, 490, 500, 100, 560]  # tributary, lake, outflow, river twice
    for point, gone in (((212, 176), 0), ((490, 170), 1), ((500, 300), 2)):
        mask = found.corrected([Prompt.point(*point, water=False)]).mask
        assert np.flatnonzero(~mask[places]).tolist() == [gone]
        assert mask[402:412, 150:300].all()
    assert not found.corrected([Prompt.point(212, 176, water=False)]).mask[90:380, 180:240].any()


def test_a_short_spur_goes_and_its_river_stays(found):
    spur = Prompt.polygon(shapely.box(100, 385, 104, 410))
    mask = found.corrected([spur, Prompt.point(102, 388, water=False)]).mask
    assert not mask[385:396, 100:104].any()
    assert (mask != found.mask).sum() < 25


def test_the_later_of_two_marks_wins(found):
    erase, add = Prompt.box(420, 110, 560, 230, water=False), Prompt.point(490, 170)
    assert found.corrected([erase, add]).mask[170, 450]
    assert not found.corrected([add, erase]).mask[170, 450]
    assert (
        not found.corrected([Prompt.line([(480, 300), (520, 300)], water=False)]).mask[298:302, 490:510].any()
    )


def test_a_second_blue_is_rejected_everywhere_only_by_its_label(draw, winding):
    def streams(pen):
        for x in (80, 140):
            pen.line(winding((x, 70), (x, 280)), (20, 50, 150), 5)

    found = water.run(draw((150, 205, 215), more=streams).scan)
    box = Prompt.box(60, 60, 100, 290, water=False)
    mask = found.corrected([box]).mask
    assert (mask[70:280, 60:100].any(), mask[70:280, 120:160].any()) == (False, True)
    mask = found.corrected([replace(box, label="stamps")]).mask
    assert not mask[70:280, 120:160].any()
    assert mask[170, 490]


def test_switches_and_prompts_survive_their_file(sheet, found, tmp_path):
    brown = max((c for c in found.clusters if c.role == "brown"), key=lambda c: c.share).number
    marks = [Prompt.polygon(shapely.box(600, 60, 640, 90)), Prompt.line([(60, 320), (150, 321)])]
    corrected = found.corrected([*marks, Prompt.point(490, 170, water=False)]).switched(brown, water=True)
    assert corrected.clusters[brown - 1].water
    assert corrected.mask[[75, 320, 170], [620, 100, 490]].tolist() == [True, True, False]
    assert corrected.mask[110:290, 240:420].any()
    corrected.save_prompts(tmp_path / "prompts.gpkg")
    assert (water.run(sheet.scan, prompts=tmp_path / "prompts.gpkg").mask == corrected.mask).all()
    assert not water.run(sheet.scan, water_clusters=[]).mask.any()


@pytest.mark.parametrize(("kind", "everywhere"), [("point", False), ("colour", True)])
def test_a_released_prompt_file_acts_locally_until_its_kind_says_colour(
    red_ponds, tmp_path, kind, everywhere
):
    fields = {"label": ["water"], "kind": [kind], "colour": ["#d84440"], "source": ["scan"]}
    table = gpd.GeoDataFrame(fields, geometry=[shapely.Point(100, 95)])
    scan, _ = red_ponds.sheet.whole.read()
    assert water.run(scan, prompts=table).mask[[95, 225], 100].tolist() == [True, everywhere]


def test_only_colour_prompts_serve_the_series(draw, tmp_path, iou):
    sheet = draw(RED)
    Image.fromarray(sheet.scan).save(tmp_path / "a.png")
    Image.fromarray((sheet.scan[::-1] * [0.97, 0.94, 0.9]).astype(np.uint8)).save(tmp_path / "b.png")
    (tmp_path / "prompts.csv").write_text("x,y,Water,Kind\n490,-170,yes,Colour\n")
    results = dict(water.run(tmp_path, prompts=tmp_path / "prompts.csv", black=False))
    assert iou(results["b"].mask, sheet.truth[::-1]) > 0.85
    (tmp_path / "prompts.csv").write_text("x,y,Water\n490,-170,yes\n")
    results = dict(water.run(tmp_path, prompts=tmp_path / "prompts.csv", black=False))
    assert results["a"].mask[170, 490]
    assert not results["b"].mask.any()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n5,5\n", "no field 'label'"),
        ("x,y,label\n5,5,maybe\n", "holds maybe"),
        ("x,y,label\n5,5,\n", "empty for 1"),
        ("x,y,label\n9000,5,water\n", "no prompt lies"),
    ],
)
def test_bad_prompts_are_explained(sheet, tmp_path, text, message):
    (tmp_path / "prompts.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        water.run(sheet.scan, prompts=tmp_path / "prompts.csv")


def test_one_click_mends_the_brook_at_cluj(data):
    found = water.run(data / "water/sheets/cluj_1869_epsg3857.tif", method="colour")
    mended = found.corrected([Prompt.point(558, 1406)]).mask
    assert mended[1403:1410, 555:562].any()
    assert 100 < (mended != found.mask).sum() < 0.05 * found.mask.sum()


def test_a_prompt_on_none_of_the_sheets_is_named(sheet, tmp_path):
    scans = [tmp_path / "a.png", tmp_path / "b.png"]
    for scan in scans:
        Image.fromarray(sheet.scan[100:240, 420:560]).save(scan)
    (tmp_path / "marks.csv").write_text("x,y,label,source\n70,70,no,b\n900,70,no,a\n70,70,no,c\n")
    (strays,) = water.run(scans, prompts=tmp_path / "marks.csv").provenance.notes["passed_over"]
    assert (strays["count"], strays["reason"]) == (2, "on none of the sheets")


def test_without_black_a_traced_line_still_prefers_the_stream_to_a_shorter_road(draw, winding):
    stream = winding((90, 100), (150, 200)) + winding((150, 200), (90, 300))[3:]

    def more(pen):
        pen.line(stream, (35, 32, 30), 3)
        pen.line([(90, 45), (90, 500)], (35, 32, 30), 3)

    found = water.run(draw(wet=False, more=more).scan, black=False)
    assert not found.mask.any()
    assert share_near(stream, added(found, Prompt.line([stream[0], stream[-1]])).mask) > 0.95


def test_a_line_of_no_length_adds_nothing(found):
    assert np.array_equal(found.corrected([Prompt.line([(5, 5), (5, 5)])]).mask, found.mask)
