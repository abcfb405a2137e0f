import io
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from PIL import Image
from scipy import ndimage

from layermill import water
from layermill.errors import InputError, OptionError
from layermill.water import Prompt
from layermill.water.sheet import planes


def kind_at(found, x, y, field="kind"):
    return found.water_bodies[found.water_bodies.contains(shapely.Point(x, y))][field].tolist()


def test_water_is_one_piece_and_the_margin_yields_nothing(sheet, found, iou):
    assert iou(found.mask, sheet.truth) > 0.92
    assert ndimage.label(found.mask)[1] == 1
    assert not found.mask[545:].any()


def test_kinds_widths_and_junctions(found):
    assert [kind_at(found, *at) for at in ((490, 170), (100, 415), (215, 212))] == [
        ["lake"],
        ["river"],
        ["channel"],
    ]
    assert kind_at(found, 490, 170, "symbol") == ["filled"]
    lines = found.waterways
    assert lines.union_all().buffer(0.01).geom_type == "Polygon"
    rivers, channels = (
        lines[(lines["kind"] == "river") & (lines["length_m"] > 60)],
        lines[lines["kind"] == "channel"],
    )
    assert rivers["length_m"].sum() == pytest.approx(623, rel=0.03)
    assert rivers["width_m"].tolist() == pytest.approx([30] * 3, abs=2.5)
    assert channels["width_m"].tolist() == pytest.approx([3, 3], abs=1.8)


@pytest.mark.parametrize(
    ("ink", "paper"),
    [
        ((161, 159, 150), (222, 196, 168)),
        ((40, 40, 210), (255, 255, 255)),
        ((120, 200, 205), (245, 240, 225)),
    ],
)
def test_other_inks_and_papers(draw, iou, ink, paper):
    sheet = draw(ink, paper)
    assert iou(water.run(sheet.scan).mask, sheet.truth) > 0.88


def test_a_ring_is_a_lake_a_field_between_ditches_is_not_and_a_fold_is_crossed(draw):
    def more(pen):
        pen.ellipse((70, 70, 160, 150), outline=(90, 150, 200), width=3)
        pen.line([(217, 290), (90, 290), (90, 414)], (90, 150, 200), 3)
        pen.line([(470, 270), (530, 270)], (244, 238, 222), 12)

    found = water.run(draw(more=more).scan)
    assert kind_at(found, 115, 110, "symbol") == ["ring"]
    assert not found.mask[350, 150]
    assert ndimage.label(found.mask)[1] == 2


def test_a_dry_sheet_gives_empty_layers_and_says_so(draw, tmp_path, caplog):
    found = water.run(
        draw(wet=False, more=lambda pen: pen.rectangle((60, 60, 250, 300), (190, 215, 160))).scan
    )
    found.save(tmp_path / "dry.gpkg")
    found.report().html()
    assert "no water" in caplog.text
    assert gpd.read_file(tmp_path / "dry.gpkg", layer="waterways").empty


def test_the_papers_method(sheet, iou):
    assert iou(water.run(sheet.scan, method="paper").mask, sheet.truth) > 0.85


def test_tiles_threads_and_workers_change_nothing(sheet, found, monkeypatch):
    class Remote(ThreadPoolExecutor):
        def submit(self, *call):
            return super().submit(*pickle.loads(pickle.dumps(call)))

    monkeypatch.setattr(planes, "TILE", 208)
    with Remote(2) as executor:
        shared = water.run(sheet.scan, jobs=2, executor=executor)
    alone = water.run(sheet.scan, jobs=1)
    assert (shared.mask == found.mask).all()
    assert shared.water_bodies.to_wkb().equals(alone.water_bodies.to_wkb())
    assert shared.waterways.to_wkb().equals(alone.waterways.to_wkb())


def test_a_pale_hairline_outlasts_compression_and_a_black_one_stays_out(draw):
    def more(pen):
        pen.line([(100, 60), (120, 410)], (60, 120, 150), 1)
        pen.line([(160, 60), (170, 410)], (90, 85, 75), 1)

    Image.fromarray(draw(more=more).scan).save(packed := io.BytesIO(), "JPEG", quality=50)
    mask = water.run(np.asarray(Image.open(packed))).mask
    assert mask[70:370, 90:130].any(axis=1).mean() > 0.95
    assert not mask[70:370, 150:180].any()


def test_prompts_are_in_the_given_crs(sheet, geotiff, tmp_path):
    lake = gpd.GeoSeries.from_xy([504_905], [2_998_295], crs=32650).to_crs(4326)[0]
    (tmp_path / "prompts.csv").write_text(f"x,y,label\n{lake.x},{lake.y},not water\n")
    scan = geotiff(sheet.scan.transpose(2, 0, 1))
    assert not water.run(scan, prompts=tmp_path / "prompts.csv", crs=4326).mask[170, 490]


@pytest.mark.parametrize("form", ["uint16", "float", "palette", "cmyk", "jp2"])
def test_scans_read_as_their_colours(sheet, geotiff, tmp_path, iou, form):
    bands, image = sheet.scan.transpose(2, 0, 1), Image.fromarray(sheet.scan)
    if form in ("uint16", "float"):
        path = geotiff(bands.astype(np.uint16) * 257 if form == "uint16" else bands / np.float32(255))
    else:
        image = {
            "palette": image.quantize(256, Image.Quantize.FASTOCTREE),
            "cmyk": image.convert("CMYK"),
        }.get(form, image)
        image.save(path := tmp_path / ("scan.jp2" if form == "jp2" else "scan.tif"))
    assert iou(water.run(path).mask, sheet.truth) > 0.9


def test_georeferencing_is_kept_and_sizes_are_ground_metres(sheet, geotiff, tmp_path):
    found = water.run(geotiff(sheet.scan.transpose(2, 0, 1)))
    lake = found.water_bodies.query("kind == 'lake'").iloc[0]
    assert lake["area_m2"] == pytest.approx(np.pi * 605 * 505, rel=0.04)
    assert lake.geometry.centroid.coords[0] == pytest.approx((504_905, 2_998_295), abs=10)
    found.save(tmp_path / "mask.tif")
    with rasterio.open(tmp_path / "mask.tif") as mask:
        assert mask.crs.to_epsg() == 32650
        assert (mask.read(1) == found.mask).all()


def test_an_area_overrides_the_frame(sheet):
    mask = water.run(sheet.scan, area=shapely.box(0, 480, 700, 640)).mask
    assert mask[600, 360]
    assert not mask[:480].any()


def test_a_sheet_index_places_the_frame(sheet, tmp_path):
    Image.fromarray(sheet.scan).save(tmp_path / "a.png")
    (tmp_path / "index.csv").write_text("Sheet;North;South;West;East\na;24,75;24,5;83,75;84\n")
    lake = water.run(tmp_path / "a.png", sheets=tmp_path / "index.csv").water_bodies.query("kind == 'lake'")
    assert lake.crs == "EPSG:4326"
    expected = (83.75 + 0.25 * 450.5 / 621, 24.75 - 0.25 * 130.5 / 501)
    assert lake.geometry.iloc[0].centroid.coords[0] == pytest.approx(expected, abs=6e-4)


def test_control_points_report_their_residuals(sheet, tmp_path):
    rows = [
        f"{5e5 + 2 * x + miss},{3e6 - 2 * y},{x},{-y},1"
        for x, y, miss in ((0, 0, 0), (700, 0, 0), (0, 640, 0), (700, 640, 8))
    ]
    (tmp_path / "a.points").write_text("\n".join(["mapX,mapY,sourceX,sourceY,enable", *rows]))
    summary = water.run(sheet.scan, gcps=tmp_path / "a.points", crs="EPSG:32650").summary()
    assert summary["control_point_residuals_px"] == pytest.approx([1] * 4, abs=0.02)


def test_a_grey_scan_needs_prompts(draw, iou):
    sheet = draw()
    grey = np.asarray(Image.fromarray(sheet.scan).convert("L"))
    with pytest.raises(InputError, match="`model` or `prompts`"):
        water.run(grey)
    assert iou(water.run(grey, prompts=[Prompt.point(490, 170)]).mask, sheet.truth) > 0.75


@pytest.mark.parametrize(
    "prompt", [Prompt.point(490, 170), Prompt.box(420, 110, 560, 230), Prompt.point(210, 175)]
)
def test_a_prompt_finds_water_of_any_colour(draw, iou, prompt):
    sheet = draw((60, 150, 70))
    found = water.run(sheet.scan)
    assert not found.mask.any()
    assert iou(found.corrected([prompt]).mask, sheet.truth) > 0.88


def test_striking_out_one_piece_spares_the_rest(draw):
    found = water.run(draw(more=lambda pen: pen.ellipse((70, 70, 130, 120), (90, 150, 200))).scan)
    assert found.mask[95, 100]
    for prompt in (Prompt.point(100, 95, water=False), Prompt.box(60, 60, 140, 130, water=False)):
        mask = found.corrected([prompt]).mask
        assert not mask[60:130, 60:140].any()
        assert (mask[:, 150:] == found.mask[:, 150:]).all()


def test_a_box_stays_local_when_another_ink_is_marked(found):
    prompts = [Prompt.box(420, 110, 560, 230, water=False), Prompt.point(330, 125)]
    assert found.corrected(prompts).mask[415, 100]
    assert not found.corrected([Prompt.point(490, 170, water=False), prompts[1]]).clusters[0].water


def test_a_second_blue_is_rejected_everywhere_only_by_its_label(draw):
    def streams(pen):
        for x in (80, 140):
            pen.line([(x, 70), (x + 10, 280)], (20, 50, 150), 6)

    found = water.run(draw((150, 205, 215), more=streams).scan)
    box = Prompt.box(70, 60, 100, 290, water=False)
    for prompts in ([box], [box, Prompt.point(330, 125)], [Prompt.point(85, 175, water=False)]):
        assert found.corrected(prompts).mask[175, [85, 145]].tolist() == [False, True]
    mask = found.corrected([replace(box, label="stamps")]).mask
    assert not mask[175, 145]
    assert mask[170, 490]


def test_switches_and_prompts_survive_their_file(sheet, found, tmp_path):
    brown = max((c for c in found.clusters if c.role == "brown"), key=lambda c: c.share).number
    drawn = Prompt.polygon(shapely.box(600, 60, 640, 90))
    corrected = found.corrected([drawn]).switched(brown, water=True)
    assert corrected.clusters[brown - 1].water
    assert corrected.mask[75, 620]
    assert corrected.mask[110:290, 240:420].any()
    corrected.save_prompts(tmp_path / "prompts.gpkg")
    assert (water.run(sheet.scan, prompts=tmp_path / "prompts.gpkg").mask == corrected.mask).all()
    assert not water.run(sheet.scan, water_clusters=[]).mask.any()


def test_prompts_on_one_sheet_serve_the_series(draw, tmp_path, iou):
    sheet = draw((60, 150, 70))
    Image.fromarray(sheet.scan).save(tmp_path / "a.png")
    Image.fromarray((sheet.scan[::-1] * [0.97, 0.94, 0.9]).astype(np.uint8)).save(tmp_path / "b.png")
    (tmp_path / "prompts.csv").write_text("x,y,Water\n490,-170,yes\n")
    results = dict(water.run(tmp_path, prompts=tmp_path / "prompts.csv"))
    assert iou(results["b"].mask, sheet.truth[::-1]) > 0.88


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


def test_another_cluster_becomes_a_layer(sheet, found):
    brown = [cluster.number for cluster in found.clusters if cluster.role == "brown"]
    contours = water.run(sheet.scan, also={"contours": brown}).layers()["contours"].features
    assert contours.union_all().intersects(shapely.Point(330, 125).buffer(1))
    with pytest.raises(OptionError, match="no cluster 40"):
        water.run(sheet.scan, also={"roads": 40})
    with pytest.raises(OptionError, match="a new layer name"):
        water.run(sheet.scan, also={"roads": 3, "Roads": 4})


@pytest.mark.parametrize(
    ("name", "joined", "dry"),
    [
        ("cluj_1869_epsg3857.tif", [(1304, 520), (700, 1330), (1700, 936)], [(130, 1150), (1750, 400)]),
        (
            "india_63P14_palamau_1955.jpg",
            [(700, 5600), (4900, 3100), (2500, 5700)],
            [(4960, 7620), (2000, 2000)],
        ),
    ],
)
def test_real_sheets(data, name, joined, dry):
    """The places were picked from the scans by eye, by a model."""
    pieces = ndimage.label(water.run(data / "water/sheets" / name).mask)[0]
    under = {pieces[y - 12 : y + 12, x - 12 : x + 12].max() for x, y in joined}
    assert len(under) == 1
    assert 0 not in under
    assert not any(pieces[y - 30 : y + 30, x - 30 : x + 30].any() for x, y in dry)


def test_a_neatline_beside_a_tint_is_not_water(data):
    found = water.run(data / "water/sheets/india_72A04_champaran_1928.jpg")
    assert not found.mask[5630:5670, 800:1200].any()
    assert found.mask[5640, 4100]  # the Gandak still reaches it


@pytest.mark.parametrize(
    "scanned",
    [
        lambda rgb: rgb * [0.85, 0.93, 1],
        lambda rgb: rgb + np.array([-15, 0, 20]),
        lambda rgb: np.pad(rgb * [0.9, 0.8, 0.62], ((25, 25), (25, 25), (0, 0)), constant_values=252),
    ],
    ids=["blue cast", "blue flare", "white lid"],
)
def test_a_scanners_faults_invent_no_water(data, scanned):
    (tile,) = (data / "water/siegfried/train/images").glob("s138_1930_r3500_c4500.*")
    rgb = np.asarray(Image.open(tile).convert("RGB"))
    assert not water.run(scanned(rgb).clip(0, 255).astype(np.uint8)).mask.any()
