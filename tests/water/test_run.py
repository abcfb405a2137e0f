import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from PIL import Image, ImageDraw
from scipy import ndimage

from layermill import water
from layermill.errors import InputError, OptionError
from layermill.water import Prompt
from layermill.water.sheet import planes

BLUE = (90, 150, 200)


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


@pytest.mark.parametrize("method", ["auto", "colour"])
def test_a_ring_is_a_lake_a_field_between_ditches_is_not_and_a_fold_is_crossed(draw, method):
    def more(pen):
        pen.ellipse((70, 70, 160, 150), outline=(90, 150, 200), width=3)
        pen.line([(217, 290), (90, 290), (90, 414)], (90, 150, 200), 3)
        pen.line([(470, 270), (530, 270)], (244, 238, 222), 12)

    found = water.run(draw(more=more).scan, method=method)
    assert kind_at(found, 115, 110, "symbol") == ["ring"]
    assert not found.mask[350, 150]
    pieces = ndimage.label(found.mask)[0]
    assert pieces[170, 490] == pieces[415, 100]


def test_a_dry_sheet_gives_empty_layers_and_says_so(draw, tmp_path, caplog):
    found = water.run(
        draw(wet=False, more=lambda pen: pen.rectangle((60, 60, 250, 300), (190, 215, 160))).scan
    )
    found.save(tmp_path / "dry.gpkg")
    found.report().html()
    assert "no water" in caplog.text
    assert gpd.read_file(tmp_path / "dry.gpkg", layer="waterways").empty


@pytest.mark.parametrize(("method", "least"), [("colour", 0.92), ("paper", 0.85)])
def test_the_colour_methods(sheet, iou, method, least):
    assert iou(water.run(sheet.scan, method=method).mask, sheet.truth) > least


def test_threads_and_workers_change_nothing_and_tiles_leave_no_seams(sheet, found, iou, monkeypatch):
    class Remote(ThreadPoolExecutor):
        def submit(self, *call):
            return super().submit(*pickle.loads(pickle.dumps(call)))

    monkeypatch.setattr(planes, "TILE", 208)
    with Remote(2) as executor:
        shared = water.run(sheet.scan, jobs=2, executor=executor)
    alone = water.run(sheet.scan, jobs=1)
    assert iou(shared.mask, found.mask) > 0.95
    assert ndimage.label(shared.mask)[1] == 1
    assert shared.water_bodies.to_wkb().equals(alone.water_bodies.to_wkb())
    assert shared.waterways.to_wkb().equals(alone.waterways.to_wkb())


def test_a_pale_hairline_outlasts_compression_and_a_black_one_stays_out(draw, winding):
    def more(pen):
        pen.line(winding((105, 60), (110, 410)), (60, 120, 190), 1)
        pen.line(winding((165, 60), (165, 410)), (90, 85, 75), 1)

    Image.fromarray(draw(more=more).scan).save(packed := io.BytesIO(), "JPEG", quality=50)
    mask = water.run(np.asarray(Image.open(packed))).mask
    assert mask[70:370, 85:130].any(axis=1).mean() > 0.95
    assert not mask[70:370, 150:180].any()


def test_tanks_that_print_grey_on_a_yellow_wash_are_kept(draw):
    def more(pen):
        pen.rectangle((60, 60, 190, 300), (226, 218, 188))
        for top in (90, 150, 210):
            pen.rectangle((100, top, 128, top + 22), (184, 190, 188), (30, 30, 30), 3)

    found = water.run(draw((150, 175, 190), (233, 233, 233), more=more).scan)
    assert found.mask[[101, 161, 221], 114].all()


def test_a_wooded_island_is_land_and_a_name_on_a_lake_is_water(draw):
    def more(pen):
        pen.ellipse((55, 60, 185, 290), (90, 150, 200))
        pen.ellipse((100, 100, 140, 150), (170, 200, 130), (35, 32, 30))
        pen.text((80, 200), "Lough", (35, 32, 30), font_size=24)

    mask = water.run(draw(more=more).scan).mask
    assert not mask[115:135, 112:128].any()
    assert mask[200:230, 80:150].all()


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


def test_a_grey_scan_is_read_for_black_streams_and_refused_by_colour(sheet):
    grey = np.asarray(Image.fromarray(sheet.scan).convert("L"))
    assert water.run(grey).summary()["black"]
    assert not water.run(grey, black=False).summary()["black"]
    with pytest.raises(InputError, match="greyscale"):
        water.run(grey, method="colour")


def test_a_collar_is_not_mapped_but_white_paper_is(sheet, tmp_path):
    def mapped(scan):
        return dict(water.run(scan).layers())["mapped_area"].features.area.sum()

    scan = sheet.scan[60:520, 60:640].copy()
    scan[:, 380:] = 255
    assert mapped(scan) == pytest.approx(460 * 380, rel=0.01)
    scan[:] = 255
    scan[100:300] = 90, 150, 200
    assert mapped(scan) == 460 * 580


def test_marsh_is_wetland_and_dashes_are_one_intermittent_stream(draw, winding):
    def more(pen):
        for row in range(450, 530, 6):
            for column in range(330 + row % 12, 560, 19):
                pen.line((column, row + 15 * (row < 465), column + 11, row + 15 * (row < 465)), BLUE, 1)
        course = winding((110, 60), (110, 405))
        for at in range(0, len(course), 7):
            pen.line(course[at : at + 5], BLUE, 2)

    found = water.run(draw(more=more).scan)
    assert found.wetlands.intersection(shapely.box(340, 470, 560, 525)).area.sum() > 0.8 * 220 * 55
    assert not found.mask[475:530, 330:560].any()
    lines = found.waterways
    dashed = lines[lines["intermittent"]]
    assert dashed["length_m"].max() > 300
    assert dashed.total_bounds[2] < 140


def test_doubt_points_at_blue_that_is_left_unexplained(draw, found):
    def lettering(pen):
        for row in range(60, 200, 24):
            pen.text((60, row), "Lacus Magnus", (30, 100, 200), font_size=19, stroke_width=0.5)

    lettered = water.run(draw(more=lettering).scan)
    assert found.doubt < 0.1
    assert lettered.doubt > found.doubt + 0.05
    assert lettered.places_to_check.geometry[0].intersects(shapely.box(60, 60, 190, 200))
    assert lettered.corrected([Prompt.box(50, 50, 195, 215, water=False)]).doubt < found.doubt + 0.03


def test_water_without_a_shore_is_in_no_doubt():
    found = water.run(np.full((300, 300, 3), (70, 140, 210), np.uint8))
    assert found.mask.all()
    assert found.doubt == 0


def test_another_cluster_becomes_a_layer(sheet, found):
    brown = [cluster.number for cluster in found.clusters if cluster.role == "brown"]
    contours = dict(water.run(sheet.scan, also={"contours": brown}).layers())["contours"].features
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
    assert not found.mask[5645:5670, 800:1200].any()  # two blue wells lie just above these rows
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


def test_black_only_adds_to_the_blue_water(data):
    with Image.open(data / "water/sheets/india_63P14_palamau_1955.jpg") as scan:
        crop = np.asarray(scan.crop((1400, 4700, 2200, 5500)))
    blue, both = (water.run(crop, black=black).mask for black in (False, True))
    assert both[blue].mean() > 0.98
    assert both.sum() > blue.sum() > 100_000


def test_blue_hairlines_alone_keep_black_lines_out(data):
    with Image.open(data / "water/sheets/usgs_snoqualmie_pass.jpg") as scan:
        found = water.run(np.asarray(scan.crop((1500, 1500, 2400, 2300))))
    assert not found.summary()["black"]


def test_a_blue_stamp_on_a_black_sheet_does_not_pass_for_its_water(winding, caplog):
    image = Image.new("RGB", (1200, 1200), (236, 226, 200))
    pen = ImageDraw.Draw(image)
    for x in (200, 600, 1000):
        pen.line(winding((x, 0), (x - 80, 1200)), (35, 32, 30), 3)
    stamped = image.copy()
    ImageDraw.Draw(stamped).ellipse((680, 500, 840, 660), BLUE)
    assert not water.run(np.asarray(stamped)).is_reliable
    assert "blue in one place only" in caplog.text

    pen.line(winding((0, 300), (1200, 900)), BLUE, 5)
    assert water.run(np.asarray(image)).is_reliable


def test_a_black_sheet_that_is_mostly_missed_says_so(data, caplog):
    found = water.run(data / "water/sheets/os_1920_6.png")
    assert not found.summary()["reliable"]
    assert "trace" in caplog.text.lower()
    assert "trace" in found.report().html().lower()


def test_a_scan_in_a_pdf(sheet, tmp_path, iou):
    Image.fromarray(sheet.scan).save(tmp_path / "scan.pdf", resolution=254, quality=95)
    assert iou(water.run(tmp_path / "scan.pdf").mask, sheet.truth) > 0.9


def test_planes_on_disk_and_layers_in_batches_give_the_same_file(sheet, found, monkeypatch, tmp_path):
    monkeypatch.setattr("layermill.gis.planes.IN_MEMORY_BYTES", 0)
    monkeypatch.setattr("layermill.water.vector.medial_axis._BATCH_VERTICES", 1)
    monkeypatch.setattr("layermill.water.results.TASK_BYTES", 1)
    monkeypatch.setattr("layermill.gis.ops.polygonize._BATCH_CORNERS", 1)
    monkeypatch.setattr("layermill.gis.vector.stored_shapes._BATCH_BYTES", 1)
    streamed = water.run(sheet.scan)
    streamed.save(tmp_path / "water.gpkg")
    assert "water_bodies" not in vars(streamed)
    assert (streamed.mask == found.mask).all()
    for name, measure in (("water_bodies", "area_m2"), ("waterways", "length_m")):
        written = gpd.read_file(tmp_path / "water.gpkg", layer=name)
        assert sorted(written[measure]) == pytest.approx(sorted(getattr(found, name)[measure]))
