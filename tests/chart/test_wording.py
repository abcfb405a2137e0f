"""What a survey says of its unit, sign and datum is heeded, and what it says of other things is not."""

import sys

import numpy as np
import pytest
import rasterio
import shapely

import layermill
from layermill import InputError
from layermill.chart.reading.conventions import Stated
from layermill.chart.reading.sources import read_sources
from layermill.gis.parallel.runner import Runner

LAT, MLLW = "lowest astronomical tide", "mean lower low water"


def read(source, shifts=(), **stated):
    return read_sources(source, Stated(crs=32650, **stated), shifts, Runner(1))[0]


@pytest.fixture
def survey(tmp_path):
    def write(top, row="1,2,10"):
        (tmp_path / "a.csv").write_text(f"{top}\n{row}\n", "utf-8")
        return tmp_path / "a.csv"

    return write


@pytest.mark.parametrize(
    ("top", "depth", "datum"),
    [
        ("x,y,水深(英尺)", 3.048, None),
        ("x,y,水深（米）", 10, None),
        ("测量单位：航道局\n单位：米\nx,y,水深", 10, None),
        ("x,y,Depth (in metres)", 10, None),
        ("x,y,Depth (below MLLW)", 10, MLLW),
        ("x,y,Depth (m, drying heights negative)", 10, None),
        ("Ft Pierce inlet, depths in metres\nx,y,depth", 10, None),
        ("Dates are dd/mm/yyyy\nx,y,depth", 10, None),
        ("# z positive up\nx,y,z", -10, None),
        ("# Positive upwards", -10, None),
        ("# heave positive up\nx,y,depth", 10, None),
        ("x,y,z (m above chart datum)", -10, None),
        ("x,y,Depth (ft, positive up)", -3.048, None),
        ("x,y,Elevation (positive down)", 10, None),
        ("Depths in metres below LAT (2.1 m below MSL)\nx,y,depth", 10, LAT),
        ("Heights above MHWS, depths below LAT\nx,y,z", 10, LAT),
        ("# Vertical datum: MLLW; shoreline at MHW\nx,y,depth", 10, MLLW),
        ("Datum: LAT; heights above MHWS\nx,y,depth", 10, LAT),
        ("Depths (in metres)\nx,y,z", 10, None),
        ("Horizontal units: feet\nVertical units: metres\nx,y,z", 10, None),
        ("# Shoreline at MHW\nx,y,depth", 10, None),
        ("Chart datum is 2.9 m below ODN\nx,y,depth", 10, None),
        ("Gauge levelled to NAVD88\nx,y,depth (m MLLW)", 10, MLLW),
        ("# Columns: X Y Z", 10, None),
        ("# Columns: x, y, z\n# Reduced to LAT", 10, LAT),
        ("# Columns: x y z\nx,y,depth_ft", 3.048, None),
    ],
)
def test_titles_and_headings(survey, top, depth, datum):
    found = read(survey(top))
    assert (found.xy.tolist(), found.depth.tolist(), found.datum) == ([[1, 2]], [depth], datum)


@pytest.mark.parametrize(
    ("top", "cause"),
    [
        *(
            (f"x,y,{name}", "not plain metres")
            for name in ("水深(分米)", "水深（厘米）", "Depth (in)", "z (0.1 m)")
        ),
        *((f"x,y,Depth ({unit})", "`units`") for unit in ("pieds", "µm", "'", "pieds LAT")),
        *((f"{title}\nx,y,水深", "`units`") for title in ("单位：厘米", "水深以分米计", "Units: pieds")),
        ("# Soundings in feet: x y z", "`units`"),
        ("Depths in pieds\nx,y,z", "`units`"),
        ("# x y z\n# in feet", "`units`"),
        ("x,y,z\n#DIV/0!,5,0.5", "not a number"),
        ("#N/A,5,0.5", "no header row"),
        ("X (ft),Y (ft),Z", "`units`"),
        ("x,y,z (m AHD)", "dry ground"),
        ("Levels in metres above Ordnance Datum\nx,y,z", "dry ground"),
        ("x,y,高程(1985国家高程基准)", "国家高程基准.*`datum_shift`"),
        ("x,y,Depth (m, NAVD88)", "NAVD88.*`datum_shift`"),
        ("x,y,Depth (mODN)", "ODN.*`datum_shift`"),
        ("Depths below MSL (LAT is 2.1 m lower)\nx,y,depth", "MSL.*`datum_shift`"),
        ("MSL depths (LAT is 2.1 m lower)\nx,y,depth", "MSL.*`datum_shift`"),
        ("MLLW is 0.5 m lower\nDatum: NAVD88\nx,y,depth", "NAVD88.*`datum_shift`"),
        ("LAT/LON from GPS, NAVD88\nx,y,depth", "NAVD88.*`datum_shift`"),
    ],
)
def test_titles_and_headings_that_are_refused(survey, top, cause):
    with pytest.raises(InputError, match=cause):
        read(survey(top))


def test_options_settle_what_words_leave_open(survey):
    assert read(survey("x,y,Depth (pieds)"), units="ft").depth[0] == 3.048
    assert read(survey("x,y,z (m AHD)"), [-1], positive="up").depth[0] == -11
    assert read(survey("x,y,水深(1985国家高程基准)"), [-1], units="m").depth[0] == 9


@pytest.fixture(params=["csv", "shp", "frame"])
def with_columns(request, survey, seabeds, tmp_path):
    def make(columns):
        if request.param == "csv":
            return survey(",".join(["x,y,depth", *columns]), ",".join(["1,2,10", *columns.values()]))
        frame = seabeds.frame(shapely.points([(1, 2)]), depth=[10]).assign(**columns)
        if request.param == "frame":
            return frame
        frame.rename(columns=lambda name: name[:10].replace(":", "_")).to_file(tmp_path / "a.shp")
        return tmp_path / "a.shp"

    return make


@pytest.mark.parametrize(
    ("columns", "depth", "datum"),
    [
        *(({name: "ft"}, 3.048, None) for name in ("unit", "z_units", "depth_uom", "vertical_unit")),
        ({"unit": "ft", "depth_unit": "m"}, 10, None),
        ({"xy_unit": "ft", "horizontal_datum": "NAD83"}, 10, None),
        ({"units": "degrees", "datum": "WGS84"}, 10, None),
        ({"elev": "3", "elev_unit": "ft"}, 10, None),
        ({"datum": "MLLW"}, 10, MLLW),
        ({"ellipsoid_height": "44", "chainage_km": "1", "time (hh:mm)": "12:00"}, 10, None),
    ],
)
def test_unit_and_datum_columns(with_columns, columns, depth, datum):
    found = read(with_columns(columns), field="depth" if "elev" in columns else None)
    assert (found.depth.tolist(), found.datum) == ([depth], datum)


@pytest.mark.parametrize("columns", [{"datum": "NAVD88"}, {"vertical_datum": "Trieste 1875"}])
def test_a_column_may_name_a_land_datum(with_columns, columns):
    with pytest.raises(InputError, match="`datum_shift`"):
        read(with_columns(columns))


def test_rows_and_layers_must_agree(survey, seabeds):
    with pytest.raises(InputError, match="several datums"):
        read(survey("x,y,depth,datum", "1,2,3,MLLW\n2,3,4,NAVD88"))
    layers = {
        "soundings": seabeds.frame(shapely.points([(1, 2)]), depth=[10], unit=["ft"]),
        "contours": seabeds.frame([shapely.LineString([(0, 5), (10, 5)])], depth=[20]),
    }
    with pytest.raises(InputError, match="only some of its layers"):
        read(layers)
    assert read(layers, units="ft").contours["depth"].tolist() == [6.096]


@pytest.mark.parametrize("label", ["# Columns:", "# Columns", "Fields =", "#Format:"])
def test_a_label_is_no_column(survey, label):
    assert read(survey(f"{label} X Y Z", "1 2 10")).depth.tolist() == [10]
    assert read(survey(f"{label} X Y Z error", "1 2 10 0.3")).depth.tolist() == [10]
    with pytest.raises(InputError, match="do not fit its header"):
        read(survey(f"{label} X Y Z", "1 2 10 0.3"))


@pytest.mark.parametrize(("kind", "fill"), [("int16", -32768), ("uint16", 65535), ("float32", -9999)])
def test_a_fill_is_seen_before_scaling(geotiff, kind, fill):
    with rasterio.open(path := geotiff(np.array([[9998, 9999], [fill, 500]], kind)), "r+") as dataset:
        dataset.scales = [0.01]
    with pytest.raises(InputError, match=f"`nodata={fill}`"):
        read(path)
    assert read(path, nodata=fill).depth.tolist() == [99.98, 99.99, 5]


def test_only_cells_need_pyogrios_private_part(survey, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyogrio._err", None)
    assert read(survey("x,y,z")).depth.tolist() == [10]
    (tmp_path / "A.000").write_bytes(b"000003L")
    with pytest.raises(layermill.LayermillError, match="With pyogrio"):
        read(tmp_path / "A.000")


def test_info_on_bare_numbers(survey):
    (points,) = layermill.info(survey("# a survey", "1 2 10\n3 4 11"))["layers"].values()
    assert (points["features"], points["bounds"], points["fields"][0]["name"]) == (2, [1, 2, 3, 4], "z")


def test_info_on_a_folder_of_cells(data):
    (cell,) = layermill.info(data / "chart/enc/US5WA22M")["cells"]
    assert (cell["cell"], cell["scale"], cell["update"]) == ("US5WA22M", 15_000, "4")


def test_a_word_before_a_comment_s_names_is_not_taken_for_a_column(survey):
    assert read(survey("# id x y z", "7 1 2 10")).depth.tolist() == [10]
    with pytest.raises(InputError, match="column or just a word"):
        read(survey("# UTM x y z", "1 2 10 0.3"))
