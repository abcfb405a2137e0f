"""Every form of source gives the right depths, or a refusal that names the cause."""

import shutil
import zipfile

import h5py
import numpy as np
import pytest
import rasterio
import shapely

from layermill import InputError, chart
from layermill.chart.reading.conventions import Stated
from layermill.chart.reading.sources import read_sources
from layermill.gis.parallel.runner import Runner


def read(source, shifts=(), jobs=1, **stated):
    return read_sources(source, Stated(**stated), shifts, Runner(jobs))


@pytest.fixture
def table(tmp_path):
    def write(text, name="survey.csv"):
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("text", "stated", "depths"),
    [
        ("10 20 3.5\n11 21 4\n", {}, [3.5, 4]),
        ("10 20 -3.5\n11 21 -4\n", {}, [3.5, 4]),
        ("10 20 -0.5\n11 21 4\n", {"positive": "down"}, [-0.5, 4]),
        ("10 20 -3.5\n11 21 -4\n", {"positive": "down"}, [-3.5, -4]),
        ("Elevation;Y;X\n0,5;20;10\n-4;21;11\n", {}, [-0.5, 4]),
        ("x,y,Depth (ft)\n10,20,10\n11,21,100\n", {}, [3.048, 30.48]),
        ("x,y,depth_fathoms\n10,20,10\n11,21,1\n", {"units": "m"}, [18.288, 1.829]),
        ("x,y,DepthInFeet\n10,20,10\n11,21,100\n", {"field": "DepthInFeet"}, [3.048, 30.48]),
        ("x,y,WATERDEPTHFT\n10,20,10\n11,21,100\n", {"field": "WATERDEPTHFT"}, [3.048, 30.48]),
        ("x,y,depth,Unit\n10,20,10,ft\n11,21,100,feet\n", {}, [3.048, 30.48]),
        ("10 20 800\n11 21 999\n", {}, [800, 999]),
        ("x,y,draft\n10,20,3\n11,21,4\n", {"field": "draft"}, [3, 4]),
        ("x,y,z\n10,20,10\n11,21,100\n", {"units": "ft"}, [3.048, 30.48]),
        ("x,y,z,depth\n10,20,1,3\n11,21,2,4\n", {"field": "depth"}, [3, 4]),
        ("x,y,z\n10,20,3\n11,21,4\n12,22,-9999\n", {"nodata": -9999}, [3, 4]),
    ],
)
def test_tables(table, text, stated, depths):
    (found,) = read(table(text), crs=32650, **stated)
    assert found.depth.tolist() == depths
    assert found.xy.tolist() == [[10, 20], [11, 21]]


@pytest.mark.parametrize(
    ("text", "stated", "cause"),
    [
        ("10 20 3.5\n", {}, "no CRS"),
        ("10 20 -0.5\n11 21 4\n", {"crs": 32650}, "`positive="),
        ("x,y,z,depth\n10,20,1,3\n", {"crs": 32650}, "several columns"),
        ("x,y,depth (cm)\n10,20,300\n", {"crs": 32650}, "not plain metres"),
        ("10 20 3\n11 21 9999\n", {"crs": 32650}, "`nodata=9999`"),
        ("10 20 3\n", {"crs": "EPSG:26915+5703"}, "may be dry ground"),
        ("10 20 3\n", {"crs": 2263}, "`units`"),
        ("Soundings in feet\n\nx,y,depth\n10,20,3\n", {"crs": 32650}, "`units`"),
        ("# depths in cm\n10 20 300\n", {"crs": 32650}, "converting them"),
        ("x,y,depth,unit\n10,20,3,m\n11,21,9,ft\n", {"crs": 32650}, "several units"),
        ("x,y,depth_m,unit\n10,20,3,ft\n", {"crs": 32650}, "Correct one"),
        ("# Elevations\n10 20 3\n", {"crs": 32650}, "may be dry ground"),
        ("x,y,Elevation (m NAVD88)\n10,20,-3\n", {"crs": 32650}, "NAVD88.*`datum_shift`"),
        ("Depths below MSL\nx,y,depth\n10,20,3\n", {"crs": 32650}, "MSL.*`datum_shift`"),
        ("10 20 -3\n11 21 -999\n", {"crs": 32650}, "`nodata=-999`"),
        ("500000 3000000 3\n", {"crs": 4326}, "not longitude and latitude"),
    ],
)
def test_tables_that_are_refused(table, text, stated, cause):
    with pytest.raises(InputError, match=cause):
        read(table(text), **stated)


def test_a_geotiff_gives_cell_centres_and_its_own_sign_and_unit(geotiff):
    path = geotiff(np.array([[-10, 2], [-9999, -20]], np.float32), nodata=-9999)
    with rasterio.open(path, "r+") as dataset:
        dataset.descriptions, dataset.units = ["Elevation"], ["ft"]
    (found,) = read(path)
    assert found.depth.tolist() == [3.048, -0.61, 6.096]
    assert found.xy[2].tolist() == [500_015, 2_999_985]


@pytest.mark.parametrize(("unit", "cause"), [("centimetre", "not plain metres"), ("pieds", "`units`")])
def test_a_band_in_another_unit_is_not_read_as_metres(geotiff, unit, cause):
    path = geotiff(np.full((2, 2), 300, np.float32))
    with rasterio.open(path, "r+") as dataset:
        dataset.units = [unit]
    with pytest.raises(InputError, match=cause):
        read(path)


def s102(path, datum=12):
    with h5py.File(path, "w") as file:
        file.attrs.update(horizontalCRS=32650, verticalDatum=datum)
        instance = file.create_group("BathymetryCoverage/BathymetryCoverage.01")
        instance.attrs.update(
            gridOriginLongitude=500_000,
            gridOriginLatitude=3_000_000,
            gridSpacingLongitudinal=4,
            gridSpacingLatitudinal=2,
        )
        values = np.zeros((2, 2), [("depth", "f4"), ("uncertainty", "f4")])
        values["depth"] = [[7.43, 1e6], [-0.5, 9]]
        instance["Group_001/values"] = values
    return path


def test_s102_rows_run_from_the_south(tmp_path):
    (found,) = read(s102(tmp_path / "grid.h5"))
    assert found.depth.tolist() == [7.43, -0.5, 9]
    assert (found.xy - [500_000, 3_000_000]).tolist() == [[0, 0], [0, 2], [4, 2]]
    assert found.datum == "mean lower low water"


def test_s102_may_declare_heights(tmp_path):
    with h5py.File(path := s102(tmp_path / "grid.h5"), "r+") as file:
        file.attrs["verticalCS"] = 6499
    assert read(path)[0].depth.tolist() == [-7.43, 0.5, -9]


def test_s102_edition_2_0_holds_heights(tmp_path):
    with h5py.File(path := s102(tmp_path / "grid.h5"), "r+") as file:
        file.attrs["productSpecification"] = np.bytes_("INT.IHO.S-102.2.0.0")
    with pytest.raises(InputError, match="`positive="):
        read(path)
    assert read(path, positive="up")[0].depth.tolist() == [-7.43, 0.5, -9]
    with h5py.File(path, "r+") as file:
        file["BathymetryCoverage/BathymetryCoverage.01/Group_001/values"]["depth"] = [[-7, 1e6], [-1, -9]]
    assert read(path)[0].depth.tolist() == [7, 1, 9]
    with h5py.File(path, "r+") as file:
        file.attrs["productSpecification"] = "INT.IHO.S-102.2.2.0"
    assert read(path)[0].depth.tolist() == [-7, -1, -9]


@pytest.mark.parametrize(
    "layout",
    [
        {"sequencingRule.scanDirection": "Easting, -Northing"},
        {"startSequence": "0,1"},
        {"dataCodingFormat": 3},
        {"numPointsLatitudinal": 1, "numPointsLongitudinal": 4},
    ],
)
def test_s102_in_another_order_is_refused(tmp_path, layout):
    with h5py.File(path := s102(tmp_path / "grid.h5"), "r+") as file:
        file["BathymetryCoverage"].attrs.update(layout)
    with pytest.raises(InputError, match="south-west"):
        read(path)


def test_datums_must_agree_or_be_shifted(tmp_path, geotiff):
    lower, other = s102(tmp_path / "a.h5"), s102(tmp_path / "b.h5", datum=23)
    on_land_datum = geotiff(np.full((2, 2), -5, np.float32), crs="EPSG:26915+5703")
    for sources in ([lower, other], [on_land_datum]):
        with pytest.raises(InputError, match="`datum_shift`"):
            read(sources)
    for shifts in ([-0.3], [0, -0.3]):
        first, second = read([lower, other], shifts)
        assert (first.depth[0], second.depth[0], second.datum) == (7.43, 7.13, "mean lower low water")
    (shifted,) = read(on_land_datum, [-1])
    assert shifted.depth[0] == 4 and "NAVD88" in shifted.datum


def test_vector_depths_come_from_a_field_or_from_z(seabeds, tmp_path):
    points = shapely.points([(0, 0), (10, 0)])
    seabeds.frame(points, DEPTH_FT=[10, 20]).to_file(tmp_path / "a.shp")
    flat = seabeds.frame(points)
    flat.set_geometry(shapely.force_3d(flat.geometry, [-3, -4]), crs=flat.crs).to_file(tmp_path / "b.gpkg")
    assert [part.depth.tolist() for part in read([tmp_path / "a.shp", tmp_path / "b.gpkg"])] == [
        [3.048, 6.096],
        [3, 4],
    ]
    for frame, cause in (
        (flat, "no field 'depth'"),
        (flat.assign(depth=["3", "deep"]), "'deep'"),
        (flat.assign(z=1, depth=2), "`field`"),
    ):
        with pytest.raises(InputError, match=cause):
            read(frame)


def test_layers_that_could_hide_a_shoal_are_refused(seabeds, tmp_path):
    soundings = seabeds.frame(shapely.points([(0, 0), (10, 0)]), depth=[3, 4])
    for title in ("soundings", "resurvey"):
        soundings.to_file(tmp_path / "a.gpkg", layer=title)
    with pytest.raises(InputError, match="'resurvey' has depths"):
        read(tmp_path / "a.gpkg")

    filled = {"soundings": soundings, "wrecks": soundings.assign(depth=[2, 9999])}
    with pytest.raises(InputError, match="`nodata=9999`"):
        read(filled)
    assert read(filled, nodata=9999)[0].dangers["depth"].isna().tolist() == [False, True]

    in_z = seabeds.frame(shapely.points([(0, 0), (10, 0)])).force_3d(3).to_frame("geometry")
    contours = seabeds.frame([shapely.LineString([(0, 5), (10, 5)])], depth_fathoms=[2])
    with pytest.raises(InputError, match="Z values"):
        read({"soundings": in_z, "contours": contours})


def test_an_encrypted_cell_is_refused(tmp_path):
    (tmp_path / "GB5X01NE.000").write_bytes(np.random.default_rng(0).bytes(4096))
    with pytest.raises(InputError, match="encrypted"):
        read(tmp_path)


@pytest.fixture
def tacoma(data, tmp_path):
    return shutil.copytree(
        data / "chart/enc/US5WA22M", tmp_path / "海图 cells", copy_function=shutil.copyfile
    )


def test_a_cell_reads_alike_as_file_folder_and_zip(tacoma, tmp_path):
    with zipfile.ZipFile(tmp_path / "cell.zip", "w") as archive:
        for file in tacoma.iterdir():
            archive.write(file, f"ENC_ROOT/US5WA22M/{file.name}")
    for source in (tacoma, tacoma / "US5WA22M.000", tmp_path / "cell.zip"):
        (found,) = read(source)
        assert (len(found.depth), found.depth.max(), len(found.contours), found.scale) == (
            977,
            177.3,
            406,
            15_000,
        )
        assert found.dangers["depth"].count() == 31 and found.quality["SORDAT"].notna().any()


def test_broken_cells_are_refused(tacoma):
    tacoma.chmod(0o700)
    with pytest.raises(InputError, match="compiled at 1:15,000"):
        chart.run(tacoma, scale=10_000)
    last = tacoma / "US5WA22M.004"
    last.write_bytes(last.read_bytes().replace(b".004\x1f40\x1f4\x1f", b".004\x1f0\x1f04\x1f"))
    with pytest.raises(InputError, match="cancelled"):
        read(tacoma)
    last.unlink()
    (tacoma / "US5WA22M.002").unlink()
    with pytest.raises(InputError, match=r"update \.002 is missing"):
        read(tacoma)


@pytest.mark.parametrize(
    ("name", "share"), [("US5WA22M.000", 0.6), ("US5WA22M.000", 0.99), ("US5WA22M.004", 0.5)]
)
def test_a_truncated_cell_or_update_is_refused(tacoma, name, share):
    whole = (tacoma / name).read_bytes()
    (tacoma / name).write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(InputError, match=r"damaged|could not be applied"):
        read(tacoma)


def records(content):
    start = 0
    while start < len(content):
        yield content[start : (start := start + int(content[start : start + 5]))]


@pytest.mark.parametrize("lost", [slice(5, 6), slice(-600, None)])
def test_a_cell_that_lacks_whole_records_is_refused(data, tmp_path, lost):
    kept = list(records((data / "chart/enc/US5BOSDC/US5BOSDC.000").read_bytes()))
    del kept[lost]
    (tmp_path / "US5BOSDC.000").write_bytes(b"".join(kept))
    with pytest.raises(InputError, match="records that it declares are missing"):
        read(tmp_path)


@pytest.mark.parametrize("jobs", [1, 2])
def test_broken_outlines_are_noticed_on_any_thread(data, tmp_path, jobs):
    kept = list(records((data / "chart/enc/US5BOSDC/US5BOSDC.000").read_bytes()))
    kept[3212:3227] = [kept[3211]] * 15  # edges that depth areas need
    for name in ("A.000", "B.000"):
        (tmp_path / name).write_bytes(b"".join(kept))
    with pytest.raises(InputError, match=r"(?s)A.000: is damaged.*geometry.*B.000: is damaged"):
        read(tmp_path, jobs=jobs)


def test_a_folder_gives_its_linked_and_zipped_cells(data, tmp_path):
    (tmp_path / "linked").symlink_to(data / "chart/enc/US5BOSDC")
    (tmp_path / "circle").symlink_to(tmp_path)
    with zipfile.ZipFile(tmp_path / "maui.zip", "w") as archive:
        archive.write(data / "chart/enc/US5HA24M/US5HA24M.000", "ENC_ROOT/US5HA24M/US5HA24M.000")
    assert [len(cell.depth) for cell in read(tmp_path)] == [118, 4165]


def test_a_bag_and_its_geotiff_agree(data):
    bag, tif = read([data / "chart/survey/F00788_SR_8m.bag", data / "chart/survey/F00788_SR_8m.tif"])
    assert len(bag.depth) == 6537 and bag.depth.min() == pytest.approx(36.2, abs=0.05)
    assert np.array_equal(bag.depth, tif.depth) and np.allclose(bag.xy, tif.xy, rtol=0, atol=1e-3)


def test_a_variable_resolution_bag_gives_the_nodes_that_gdal_resamples(data):
    (found,) = read(path := data / "chart/survey/tiny_vr.bag")
    assert len(found.depth) == 9744 and found.depth.min() == pytest.approx(12.06, abs=0.01)
    with rasterio.open(path, MODE="RESAMPLED_GRID") as grid:
        heights = grid.read(1)[rasterio.transform.rowcol(grid.transform, *found.xy.T)]
    assert np.allclose(found.depth, -heights, atol=1e-3)
