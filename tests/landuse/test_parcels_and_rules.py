import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from layermill import InputError, landuse
from layermill.landuse.features.geometry import GEOMETRY
from layermill.landuse.rules.parsing import read_rules


def box(left, top, right, bottom):
    return shapely.box(500_000 + 10 * left, 3e6 - 10 * bottom, 500_000 + 10 * right, 3e6 - 10 * top)


@pytest.fixture
def parcels(tmp_path):
    """Mostly forest, water in two parts, crops in less than a pixel, and one off the image."""
    shapes = [box(0, 0, 20, 16), box(20, 0, 32, 16) | box(0, 16, 16, 32), box(40.1, 8.1, 40.4, 8.4)]
    columns = {"fid": [7, 30, 31, 90], "ref": ["0701", "0702", "0703", "0704"], "class": list("abcd")}
    frame = gpd.GeoDataFrame(columns, geometry=[*shapes, box(200, 0, 210, 10)], crs=32650)
    frame.to_crs(4326).to_file(tmp_path / "parcels.gpkg")
    return tmp_path / "parcels.gpkg"


def test_parcels_keep_their_ids_fields_and_outlines(fields, geotiff, parcels, tmp_path):
    rules = ["ref = 0703 or area_m2 < 1: garden"]
    mapped = landuse.run(geotiff(fields.image, "a.tif"), labels=fields.placed, segments=parcels, rules=rules)
    mapped.save(tmp_path / "map.gpkg")
    found = gpd.read_file(tmp_path / "map.gpkg", layer="landuse", fid_as_index=True)
    assert found.index.tolist() == [7, 30, 31, 90]
    assert found["class"].fillna("").tolist() == ["林地", "water", "garden", ""]
    assert found["ref"].tolist() == ["0701", "0702", "0703", "0704"]
    assert found["parcel_class"].tolist() == list("abcd")
    assert found.area.tolist() == pytest.approx([32_000, 44_800, 9, 10_000], rel=1e-4)
    assert mapped.summary()["passed_over"][0]["names"] == "90"


def test_parcels_are_measured_and_are_the_objects_of_a_forest(fields, geotiff, parcels):
    image = geotiff(fields.image, "a.tif")
    table = landuse.features(image, segments=parcels).polygons.set_index("ref")
    assert table.loc["0701", "mean_b4"] == pytest.approx(fields.image[3, :16, :20].mean())
    assert np.isnan(table.loc["0704", "mean_b4"])
    assert {*GEOMETRY, "geometry"} == set(table.columns[table.columns.get_loc("pixels") :])
    cells = [box(x, y, x + 16, y + 16) for y in range(0, 96, 16) for x in range(0, 96, 16)]
    grid = gpd.GeoDataFrame(geometry=cells, crs=32650)
    mapped = landuse.run(image, labels=fields.placed, segments=grid, method="forest", skip_validation=True)
    assert mapped.polygons["class"].tolist() == fields.names[::16, ::16].ravel().tolist()


def test_rules_apply_in_order_and_travel_in_the_model(fields, tmp_path):
    image = fields.image.copy()
    image[:, 4:12, 36:44] = image[:, 4:12, 20:28]  # a pond among crops
    image[:, 52:60, 52:60] = image[:, 4:12, 20:28]  # and one in a forest, as the corner field is
    rules = [
        "# small ponds",
        'Water and area_m2 < 100 and touches "<b>=crop": deep shadow  # not in the forest',
        "",
        "not (deep shadow or water) and mean_b4 > 2200 and border water < 0.1 and length_m > 1e3: never",
        "water and border 林地 > 0.99：pond",
    ]
    (tmp_path / "rules.txt").write_text("\r\n".join(rules), "utf-8-sig")
    landuse.train(fields.image, labels=fields.labels, rules=tmp_path / "rules.txt").save(tmp_path / "model")
    mapped = landuse.run(image, model=tmp_path / "model")
    areas = pd.DataFrame(mapped.areas).set_index("class")["area_m2"]
    assert areas[["deep shadow", "never", "pond", "water"]].tolist() == pytest.approx(
        [64, 0, 64 + 256, 11 * 256], rel=0.1
    )
    assert mapped.codes[8, 40] == 4
    assert mapped.confidence[8, 40] > 0.5
    for rule, problem in [
        ("lake: x", "no class"),
        ("ndvi > 0: x", "no feature"),
        ("pixels > 1,5: x", "number"),
    ]:
        with pytest.raises(InputError, match=problem):
            landuse.run(image, model=tmp_path / "model", rules=[rule])


@pytest.mark.parametrize(
    "line",
    ["water", "water and: x", "(water: x", "a < : x", "a: b: c", "__import__('os').abort(): x", "(" * 99],
)
def test_a_line_that_is_no_rule_is_refused_by_its_number(line):
    with pytest.raises(InputError, match="line 2"):
        read_rules(["water: lake", line])
