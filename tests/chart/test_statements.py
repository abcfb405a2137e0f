"""Unit, sign and datum come from metadata, a plain heading or options. Anything else stops the run."""

import sys

import h5py
import numpy as np
import pytest
import rasterio
import shapely
from scipy.io import netcdf_file

import layermill
from layermill import InputError
from layermill.chart.reading.conventions import Stated
from layermill.chart.reading.sources import read_sources
from layermill.gis.parallel.runner import Runner

LAT, MLLW = "lowest astronomical tide", "mean lower low water"


def read(source, shifts=(), **stated):
    return read_sources(
        source, Stated(**{"crs": 32650, **stated}, has_datum_shift=bool(shifts)), shifts, Runner(1)
    )[0]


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
        ("x,y,Depth (in metres)", 10, None),
        ("x,y,Depth (below MLLW)", 10, MLLW),
        ("x,y,depth_mllw", 10, MLLW),
        ("x,y,DepthFt_LAT", 3.048, LAT),
        ("x,y,depth_m_2019", 10, None),
        ("x,y,least_depth_fm", 18.288, None),
        ("x,y,z (m above chart datum)", -10, None),
        ("x,y,Depth (ft, positive up)", -3.048, None),
        ("x,y,Elevation (positive down)", 10, None),
        ("# Columns: X Y Z", 10, None),
        ("# 2024-05-17\nx,y,depth", 10, None),
        ("Gauge levelled to NAVD88\nx,y,depth (m MLLW)", 10, MLLW),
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
        ("Profondeurs en pieds\nx,y,depth", "Profondeurs en pieds.*`units`.*`datum_shift`"),
        ("# z positive up\nx,y,z", "`units`.*`positive`"),
        ("Reduced to Trieste 1875\nx,y,depth_m", "`datum_shift`"),
        ("x,y,Depth (m, Trieste)", "Trieste.*`datum_shift`"),
        ("x,y,高程(1985国家高程基准)", "国家高程基准.*`datum_shift`"),
        ("x,y,Depth (m, NAVD88)", "NAVD88.*`datum_shift`"),
        ("x,y,Depth (mODN)", "ODN.*`datum_shift`"),
        ("x,y,tiefe", "x, y, tiefe with `field`"),
    ],
)
def test_titles_and_headings_that_are_refused(survey, top, cause):
    with pytest.raises(InputError, match=cause):
        read(survey(top))


def test_options_settle_what_words_leave_open(survey):
    assert read(survey("x,y,Depth (pieds)"), units="ft").depth[0] == 3.048
    assert read(survey("x,y,z (m AHD)"), [-1], positive="up").depth[0] == -11
    assert read(survey("x,y,水深(1985国家高程基准)"), [-1], units="m").depth[0] == 9
    assert read(survey("Profondeurs en pieds\nx,y,depth"), units="ft").depth[0] == 3.048
    assert read(survey("x,y,Depth (m, Trieste)"), [-0.5]).depth[0] == 9.5


@pytest.mark.parametrize(
    "title", ["Depths below MSL", "Depths below MSL (LAT is 2.1 m lower)", "Datum: NAVD88"]
)
def test_a_land_datum_in_a_title_needs_a_shift_whatever_else_is_given(survey, title):
    with pytest.raises(InputError, match="`datum_shift`"):
        read(survey(f"{title}\nx,y,depth"), units="m", positive="down")


@pytest.mark.parametrize("others", ["Tide,Depth_MLLW", "Tide,Reduced", "tide,remark", "speed,MLLW"])
def test_a_raw_depth_is_not_taken_beside_a_reduced_one(survey, others):
    path = survey(f"x,y,Depth,{others}", "1,2,13.5,2.5,11")
    with pytest.raises(InputError, match=r"several columns.*`field`"):
        read(path)
    assert read(path, field=others.split(",")[1]).depth.tolist() == [11]


def test_z_beside_a_numeric_field_is_refused(seabeds):
    points = seabeds.frame(shapely.points([(0, 0), (10, 0)]))
    points = points.set_geometry(points.force_3d([31.5, 32.5]))
    for column in ("depth", "tiefe"):
        frame = points.assign(**{column: [3.5, 4.5]})
        with pytest.raises(InputError, match=f"`field='Z'` or `field='{column}'`"):
            read(frame)
        assert read(frame, field=column).depth.tolist() == [3.5, 4.5]
        assert read(frame, field="Z").depth.tolist() == [31.5, 32.5]
    assert read(points.assign(depth=[31.5, 32.5], line_id=[1, 2])).depth.tolist() == [31.5, 32.5]


def test_lines_whose_z_varies_are_tracks(seabeds):
    def lines(*depths):
        frame = seabeds.frame([shapely.LineString([(0, 0), (10, 0), (20, 0)])], line=[1])
        xy = shapely.get_coordinates(frame.geometry)
        return frame.set_geometry([shapely.LineString(np.column_stack([xy, depths]))], crs=frame.crs)

    tracks = read(lines(22.9, 1.2, 23))
    assert (tracks.depth.tolist(), len(tracks.contours)) == ([22.9, 1.2, 23], 0)
    assert read(lines(5, 5, 5)).contours["depth"].tolist() == [5]


def test_a_danger_keeps_its_depth_or_is_refused(seabeds):
    soundings = seabeds.frame(shapely.points([(0, 0), (10, 0)]), depth=[3, 4])
    wreck = seabeds.frame(shapely.points([(5, 5)]))
    kept = read({"soundings": soundings, "wrecks": wreck.assign(least_depth=1.2)})
    assert kept.dangers[["kind", "depth"]].to_numpy().tolist() == [["wreck", 1.2]]
    with pytest.raises(InputError, match="brassiage"):
        read({"soundings": soundings, "wrecks": wreck.assign(brassiage=1.2)})


@pytest.mark.parametrize(
    ("tags", "depth", "cause"),
    [
        ({"positive": "up"}, -5, None),
        ({"NETCDF_VARNAME": "Band1"}, 5, None),
        ({"standard_name": "sea_floor_depth", "units": "ft"}, 1.524, None),
        ({"standard_name": "height_above_mean_sea_level"}, None, "mean sea level.*`datum_shift`"),
        ({"standard_name": "sea_floor_depth_below_geoid"}, None, "GEOID.*`datum_shift`"),
        ({"VERTICAL_DATUM": "NAVD88", "positive": "down"}, None, "NAVD88.*`datum_shift`"),
        ({"long_name": "Soundings in feet"}, None, "`units`"),
    ],
)
def test_a_raster_s_attributes_count(geotiff, tags, depth, cause):
    with rasterio.open(path := geotiff(np.full((2, 2), 5, np.float32)), "r+") as dataset:
        dataset.update_tags(1, **tags)
    if cause:
        with pytest.raises(InputError, match=cause):
            read(path)
    else:
        assert read(path).depth[0] == depth


@pytest.mark.parametrize(
    ("vertical", "datum"), [(9287, LAT), (9672, "Norwegian Chart Datum"), (5866, MLLW), (5715, None)]
)
def test_a_vertical_crs_is_judged_by_its_datum(survey, vertical, datum):
    path = survey("x,y,z")
    if datum:
        assert read(path, crs=f"EPSG:32631+{vertical}").datum == datum
    else:
        with pytest.raises(InputError, match=r"mean sea level.*`datum_shift`"):
            read(path, crs=f"EPSG:32631+{vertical}")


def test_a_bag_s_datum_is_found_in_its_xml(data):
    for path, datum in (
        (data / "chart/survey/JD211_public_Release_1-4_UTM.bag", "mean sea level"),
        (data / "faults/chart-datums/datum_only.bag", "NAVD88"),
    ):
        with pytest.raises(InputError, match=f"{datum}.*`datum_shift`"):
            read(path)


def test_a_run_says_how_it_read_the_depths(seabeds, tmp_path):
    rows = seabeds.survey(lambda x, y: 10 + x / 30, side_m=200, spacing_m=20)
    np.savetxt(tmp_path / "a.csv", rows, delimiter=",", header="x,y,depth_ft", comments="")
    (row,) = layermill.chart.run(tmp_path / "a.csv", scale=10_000, crs=seabeds.crs).summary()["depths_read"]
    assert (row["source"], row["field"], row["unit"], row["positive"]) == ("a.csv", "depth_ft", "ft", "down")
    assert row["assumed"] == ["sign", "datum"]


def test_info_on_s102(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.attrs.update(horizontalCRS=32650, verticalDatum=12)
        grid = file.create_group("BathymetryCoverage/BathymetryCoverage.01")
        grid.attrs.update(gridOriginLongitude=500_000, gridOriginLatitude=3_000_000)
        grid.attrs.update(gridSpacingLongitudinal=4, gridSpacingLatitudinal=2)
        grid["Group_001/values"] = np.array([[(7.5,), (9,)]], [("depth", "f4")])
    facts = layermill.info(tmp_path / "a.h5")
    (depths,) = facts["depths"]
    assert (facts["kind"], facts["bounds"]) == ("S-102", [500_000, 3_000_000, 500_004, 3_000_000])
    assert (depths["soundings"], depths["shoalest_m"], depths["datum"]) == (2, 7.5, MLLW)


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
        ({"depth_accuracy": "0.2", "chainage_km": "1", "time (hh:mm)": "12:00"}, 10, None),
    ],
)
def test_unit_and_datum_columns(with_columns, columns, depth, datum):
    found = read(with_columns(columns), field="depth" if "elev" in columns else None)
    assert (found.depth.tolist(), found.datum) == ([depth], datum)


@pytest.mark.parametrize(
    "columns", [{"datum": "NAVD88"}, {"vertical_datum": "Trieste 1875"}, {"v_datum": "WGS84"}]
)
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


@pytest.mark.parametrize(
    ("top", "cell", "option"),
    [
        ("depth,einheit", "ft", "units"),
        ("depth_m,vert_ref", "MSL", "datum_shift"),
        ("depth_m,datum", "NAD83/NAVD88", "datum_shift"),
        ("depth_m,datum", "WGS84 ellipsoid", "datum_shift"),
        ("uncorrected depth (m),boat", "Ada", "datum_shift"),
        ("pieds_depth,boat", "Ada", "units"),
    ],
)
def test_a_statement_counts_wherever_it_stands(survey, top, cell, option):
    with pytest.raises(InputError, match=f"`{option}`"):
        read(survey(f"x,y,{top}", f"1,2,10,{cell}"))


@pytest.fixture
def netcdf(tmp_path):
    def write(order=("lat", "lon"), lat=(51, 51.001, 51.002), title="A survey", **attributes):
        """Each depth tells its place: 10 m, plus 1 m a thousandth of a degree north, and 0.1 m east."""
        axes = {"lat": np.array(lat), "lon": np.array([3, 3.001, 3.002])}
        depth = 10 + 1000 * (axes["lat"][:, None] - 51) + 100 * (axes["lon"] - 3)
        with netcdf_file(tmp_path / "a.nc", "w") as file:
            file.title = title
            for name, unit in (("lat", "degrees_north"), ("lon", "degrees_east")):
                file.createDimension(name, len(axes[name]))
                file.createVariable(name, "f8", (name,))[:] = axes[name]
                file.variables[name].units = unit
            file.createVariable("z", "f4", order)[:] = depth if order[0] == "lat" else depth.T
            for name, value in attributes.items():
                setattr(file.variables["z"], name, value)
        return tmp_path / "a.nc"

    return write


@pytest.mark.parametrize(
    ("order", "lat"),
    [
        (("lat", "lon"), (51, 51.001, 51.002)),
        (("lon", "lat"), (51, 51.001, 51.002)),
        (("lon", "lat"), (51.003, 51.002, 51.001, 51)),
        (("lat", "lon"), (51.01, 51.002, 51.001, 51)),
    ],
)
def test_netcdf_nodes_lie_on_the_files_own_axes(netcdf, order, lat):
    found = read(netcdf(order, lat), crs=4326)
    assert found.depth == pytest.approx(10 + (found.xy - [3, 51]) @ [100, 1000], abs=1e-3)


@pytest.mark.parametrize(
    ("attributes", "option"),
    [
        ({"title": "Depths relative to NAVD88"}, "datum_shift"),
        ({"description": "Depths in feet"}, "units"),
        ({"long_name": "depth in centimetres"}, "units"),
        ({"vert_crs_epsg": "EPSG:5703", "positive": "down"}, "datum_shift"),
    ],
)
def test_netcdf_attributes_that_stop_the_run(netcdf, attributes, option):
    with pytest.raises(InputError, match=f"`{option}`"):
        read(netcdf(**attributes), crs=4326)


def test_netcdf_heights_and_a_second_mark_for_missing_values(netcdf):
    assert read(netcdf(long_name="elevation"), crs=4326).depth.max() == -10
    marks = {"_FillValue": np.float32(-1e9), "missing_value": np.float32(10)}
    assert read(netcdf(**marks), crs=4326).depth.min() == 10.1
