"""Every object of a cell reaches the chart, and a chart leaves as a whole cell."""

import shutil

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely

import layermill
from layermill import InputError, LayermillError, chart
from layermill.chart import export
from layermill.chart.reading import cells
from layermill.chart.s57 import contents

PIER = shapely.LineString([(0, 400), (150, 400)])
DREDGED = shapely.box(120, 100, 180, 200)


@pytest.fixture(scope="module")
def source(seabeds):
    """A harbour with a pier, a pile, a pontoon, a fish farm, a buoy, a bridge and a dredged berth."""
    harbour = seabeds.harbour()
    shapes = [PIER, shapely.Point(260, 520), shapely.box(-10, 20, 30, 26), shapely.box(480, 60, 560, 140)]
    things = seabeds.frame(shapes, s57_class=["SLCONS", "PILPNT", "PONTON", "MARCUL"])
    things = things.assign(WATLEV=[3, None, None, 3], VALSOU=[None, None, None, 3.6])
    shapes = [shapely.Point(300, 300), shapely.LineString([(0, 550), (600, 550)]), DREDGED]
    others = seabeds.frame(shapes, s57_class=["BOYLAT", "BRIDGE", "DRGARE"], DRVAL1=[None, None, 5.0])
    others = others.assign(
        OBJNAM=["Bouée 3", "长江大桥", None], COLOUR=["3,1", None, None], VERCLR=[None, 12.5, None]
    )
    pontoon = things.geometry[2]
    areas = harbour["depth_areas"]
    return harbour | {
        "depth_areas": areas.set_geometry(areas.difference(pontoon)),
        "land": gpd.GeoDataFrame({"OBJNAM": ["Main"]}, geometry=harbour["land"].union(pontoon)),
        "soundings": harbour["soundings"][~harbour["soundings"].intersects(pontoon)],
        "structures": things,
        "others": others,
    }


@pytest.fixture(scope="module")
def made(source):
    return chart.run(source, scale=10_000)


@pytest.fixture(scope="module")
def cell(made, tmp_path_factory):
    made.save(path := tmp_path_factory.mktemp("cell") / "XX5TEST1.000")
    return path


def read(cell, name, **options):
    return pyogrio.read_dataframe(cell, layer=name, **options)


def test_objects_are_sorted_and_keep_their_attributes(made):
    assert made.structures["kind"].tolist() == ["shoreline_construction", "pile", "pontoon"]
    assert made.dangers.set_index("s57_class").loc["MARCUL", "depth"] == 3.6
    others = made.others.set_index("s57_class")
    assert (others.loc["BOYLAT", "COLOUR"], others.loc["BRIDGE", "VERCLR"]) == ("3,1", 12.5)
    assert made.land["OBJNAM"].tolist() == ["Main"]


def test_gdal_reads_back_depths_shapes_and_attributes(made, cell, seabeds):
    soundings = read(cell, "SOUNDG", SPLIT_MULTIPOINT="ON", ADD_SOUNDG_DEPTH="ON").to_crs(seabeds.crs)
    assert sorted(soundings["DEPTH"].round(1)) == sorted(made.soundings["depth"])
    assert soundings.distance(made.soundings.union_all()).max() < 0.02
    contours = read(cell, "DEPCNT").to_crs(seabeds.crs)
    lengths = made.contours.length.groupby(made.contours["depth"]).sum()
    assert contours.length.groupby(contours["VALDCO"]).sum().to_dict() == pytest.approx(
        lengths.to_dict(), abs=0.5
    )
    assert read(cell, "WRECKS")[["VALSOU", "WATLEV"]].to_numpy().tolist() == [[8.5, 3]]
    assert read(cell, "BOYLAT")["OBJNAM"].tolist() == ["Bouée 3"]
    assert read(cell, "BRIDGE")[["NOBJNM", "VERCLR"]].to_numpy().tolist() == [["长江大桥", 12.5]]
    assert read(cell, "DRGARE").to_crs(seabeds.crs).area.sum() == pytest.approx(DREDGED.area, rel=1e-3)
    header = read(cell, "DSID").iloc[0]
    assert (header["DSID_DSNM"], header["DSPM_CSCL"], header["DSSI_DSTR"]) == ("XX5TEST1.000", 10_000, 2)


def test_the_skin_tiles_the_coverage_and_each_edge_is_stored_once(cell, seabeds):
    skin = pd.concat([read(cell, name) for name in ("DEPARE", "DRGARE", "LNDARE", "PONTON")])
    coverage = read(cell, "M_COVR").query("CATCOV == 1")
    assert shapely.coverage_is_valid(skin.geometry.to_numpy())
    assert shapely.equals(shapely.coverage_union_all(skin.geometry.to_numpy()), coverage.union_all())
    edges = read(cell, "Edge", RETURN_PRIMITIVES="ON", on_invalid="ignore").dropna(subset="geometry")
    ends = np.sort(edges[["NAME_RCID_0", "NAME_RCID_1"]].to_numpy(), axis=1)
    between = [frozenset(map(tuple, shapely.get_coordinates(edge))) for edge in edges.geometry]
    assert len({(*pair, inner) for pair, inner in zip(ends.tolist(), between, strict=True)}) == len(edges)


@pytest.mark.parametrize("form", ["000", "gpkg", "parquet"])
def test_a_written_chart_passes_its_audit(made, source, tmp_path, form):
    made.save(tmp_path / f"a.{form}")
    assert chart.audit(tmp_path / f"a.{form}", source=source).passed


def test_geoparquet_is_read_whole_or_not_at_all(made, seabeds, tmp_path):
    made.save(tmp_path / "a.parquet")
    with pytest.raises(InputError, match="one layer of a chart"):
        chart.run(tmp_path / "a.soundings.parquet", scale=20_000)
    (tmp_path / "a.dangers.parquet").unlink()
    with pytest.raises(InputError, match=r"a\.dangers\.parquet"):
        chart.run(tmp_path / "a.parquet", scale=20_000)
    seabeds.frame(shapely.points([(0, 0), (50, 0), (0, 50)]), depth=[3, 4, 5]).to_parquet(
        tmp_path / "b.parquet"
    )
    assert chart.run(tmp_path / "b.parquet", scale=2000).soundings["depth"].min() == 3


def test_a_silted_berth_is_a_finding_and_is_not_written_as_dredged(source, seabeds, tmp_path):
    silt = seabeds.survey(lambda x, y: np.full(len(x), 3.0), 80, 4, jitter=0) + np.array([110, 110, 0])
    made = chart.run(source, supersede=silt, scale=10_000, crs=seabeds.crs)
    assert (
        "3 m in an area dredged to 5 m"
        in made.findings.query("kind == 'silted_dredged_area'")["detail"].item()
    )
    made.save(tmp_path / "a.000")
    middle = shapely.Point(seabeds.origin + np.array([150, 150]))
    assert not read(tmp_path / "a.000", "DRGARE").to_crs(seabeds.crs).contains(middle).any()


def test_a_cell_that_breaks_a_rule_is_not_kept(made, tmp_path, monkeypatch):
    def with_a_hole(features):
        objects = contents.cell_objects(features)
        return objects[objects["s57_class"] != "PONTON"]

    monkeypatch.setattr(export, "cell_objects", with_a_hole)
    with pytest.raises(LayermillError, match="do not tile"):
        made.save(tmp_path / "a.000")
    assert not list(tmp_path.iterdir())


def test_a_lost_structure_is_a_veto_and_a_lost_buoy_a_finding(cell):
    whole = chart.run(cell, scale=10_000)
    layers = {
        name: getattr(whole, name) for name in ("soundings", "contours", "depth_areas", "land", "dangers")
    }
    audited = chart.audit(layers, source=cell, scale=10_000)
    assert audited.vetoes["lost_structure"] == 2  # the pontoon lies within the land
    assert audited.findings.query("kind == 'missing_object'")["detail"].str.contains("BOYLAT").any()


@pytest.mark.parametrize("name", ["MARCUL", "PILPNT", "DEPARE"])
def test_the_audit_finds_what_the_reader_has_lost(cell, monkeypatch, name):
    def forgetful(objects, sort=cells.sort_objects):
        is_lost = (objects["s57_class"] == name) & ~(objects["DRVAL1"] < 10)
        return sort(objects[~is_lost])

    monkeypatch.setattr(cells, "sort_objects", forgetful)
    found = chart.audit(cell, source=cell).findings.query("kind == 'lost_object'")
    assert len(found) and found["detail"].str.contains(name).all()


def recoded(cell, folder, old, new, primitive, group, count=-1):
    """Copy a cell with another code for one class of object."""
    before, after = (
        bytes([primitive, group]) + code.to_bytes(2, "little") + b"\x01\x00\x01\x1e" for code in (old, new)
    )
    assert before in cell.read_bytes()
    (folder / cell.name).write_bytes(cell.read_bytes().replace(before, after, count))
    return folder / cell.name


def test_inland_depth_areas_are_read_and_an_unknown_class_stops_the_run(cell, tmp_path):
    plain = chart.run(cell, scale=10_000).depth_areas
    for count in (-1, 2):  # all of them, or some beside the usual class
        inland = chart.run(recoded(cell, tmp_path, 42, 17003, 3, 1, count), scale=10_000).depth_areas
        assert shapely.equals(inland.geometry.to_numpy(), plain.geometry.to_numpy()).all()
    with pytest.raises(InputError, match="code 9876"):
        chart.run(recoded(cell, tmp_path, 90, 9876, 1, 2), scale=10_000)


def test_a_clearance_in_feet_is_converted(cell, tmp_path):
    scale = (10_000).to_bytes(4, "little")  # the units of depths and of heights follow it
    (tmp_path / cell.name).write_bytes(cell.read_bytes().replace(scale + b"\x01\x01", scale + b"\x01\x02"))
    assert chart.run(tmp_path / cell.name, scale=10_000).others["VERCLR"].dropna().tolist() == [3.8]


def test_files_beside_a_cell_are_named(cell, tmp_path):
    shutil.copy(cell, tmp_path)
    (tmp_path / "new survey.csv").write_text("x,y,depth\n1,2,3\n")
    (row,) = chart.run(tmp_path, scale=10_000).summary()["passed_over"]
    assert row["names"] == "new survey.csv"


def test_overwriting_keeps_the_users_layers(made, seabeds, tmp_path):
    seabeds.frame([shapely.Point(0, 0)], note=["mine"]).to_file(tmp_path / "a.gpkg", layer="notes")
    made.save(tmp_path / "a.gpkg", overwrite=True)
    assert read(tmp_path / "a.gpkg", "notes")["note"].tolist() == ["mine"]
    assert len(read(tmp_path / "a.gpkg", "soundings")) == len(made.soundings)
    assert read(tmp_path / "a.gpkg", "mapped_area").area.sum() == pytest.approx(680 * 600, rel=0.01)


def test_adjoining_sources_have_no_seam_and_no_duplicate(seabeds):
    harbour = seabeds.harbour()
    reef = seabeds.frame([shapely.box(380, 60, 460, 140)], kind="obstruction", depth=[6.0])
    wreck = seabeds.frame([shapely.Point(300, 100)], kind="wreck", depth=[7.0])

    def part(bottom, top):
        frame = seabeds.frame([shapely.box(-100, bottom, 700, top)])
        layers = {name: layer.clip(frame, keep_geom_type=True) for name, layer in harbour.items()}
        return layers | {"dangers": pd.concat([layers["dangers"], reef.clip(frame), wreck])}

    made = chart.run([part(0, 99.95), part(100, 600)], scale=10_000)
    seam = seabeds.frame([shapely.box(0, 99, 600, 101)]).geometry[0]
    assert made.contours.intersection(seam).length.sum() < 6  # two contours cross it
    assert made.depth_areas.union_all().covers(
        seam.buffer(-0.5) & seabeds.frame([shapely.box(20, 0, 600, 600)]).geometry[0]
    )
    assert sorted(made.dangers["depth"].dropna()) == [6, 7, 8.5]


def test_a_reissued_cell_takes_its_next_update(data, tmp_path):
    for file in (data / "faults/chart-reissue").iterdir():
        shutil.copyfile(file, tmp_path / file.name)
    shutil.copyfile(
        data / "chart/enc/US5WA22M/US5WA22M.001", tmp_path / "US5WA22M.001"
    )  # already in the base
    assert layermill.info(tmp_path)["cells"][0]["update"] == "2"
    shutil.copyfile(data / "chart/enc/US5WA22M/US5WA22M.004", tmp_path / "US5WA22M.004")
    with pytest.raises(InputError, match=r"update \.003 is missing"):
        chart.run(tmp_path, scale=80_000)


def test_a_real_cell_keeps_every_object(data, tmp_path):
    source = data / "chart/enc/US5HA24M/US5HA24M.000"
    chart.run(source, scale=80_000).save(path := tmp_path / "XX4MAUI1.000")
    for name in ("SLCONS", "PILPNT", "MORFAC", "BOYLAT", "LIGHTS", "BCNLAT", "RESARE", "CBLSUB", "M_QUAL"):
        before, after = (
            read(each, name, LIST_AS_STRING="ON")
            .set_index("LNAM")
            .drop(columns=["RCID", "RVER", "SCAMIN", "LNAM_REFS", "FFPT_RIND"], errors="ignore")
            for each in (source, path)
        )
        after = after.loc[before.index]
        assert shapely.equals(before.pop("geometry").to_numpy(), after.pop("geometry").to_numpy()).all()
        pd.testing.assert_frame_equal(before, after, check_dtype=False)
    assert read(path, "BCNLAT")["LNAM_REFS"].notna().any()  # a beacon is still the master of its light
