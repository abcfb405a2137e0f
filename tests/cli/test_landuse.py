import json

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely


@pytest.fixture
def scene(geotiff, tmp_path):
    """Two halves, each with two labelled squares. Class 0 is a class."""
    rng, right = np.random.default_rng(0), np.arange(60) >= 30
    image = geotiff((rng.normal(100, 5, (3, 40, 60)) + 60 * right).astype("uint16"), "影像 1.tif")
    corners = [(500_050 + 300 * side, 2_999_650 + 200 * row) for side in (0, 1) for row in (0, 1)]
    squares = [shapely.box(x, y, x + 100, y + 100) for x, y in corners]
    labels = gpd.GeoDataFrame(
        {"code": [0, 0, 40, 40], "name": ["林地", "林地", "水域", "水域"]}, geometry=squares, crs=32650
    )
    labels.to_crs(4326).to_file(tmp_path / "labels.gpkg")
    return image, tmp_path / "labels.gpkg", np.tile(right, (40, 1))


def test_a_map_as_a_raster_with_its_report_and_score(cli, scene, tmp_path):
    image, labels, right = scene
    output, report = tmp_path / "map.tif", tmp_path / "map.html"
    cli("landuse", "run", image, "--labels", labels, "--field", "CODE", "-o", output, "--report", report)
    with rasterio.open(output) as dataset:
        assert np.array_equal(dataset.read(1), 40 * right)
        assert (dataset.nodata, dataset.crs.to_epsg()) == (255, 32650)
        assert dataset.colormap(1)[0] != dataset.colormap(1)[40]
        assert json.loads(dataset.tags()["LAYERMILL_INPUTS"]) == ["影像 1.tif", "labels.gpkg"]
    assert "overall accuracy" in report.read_text("utf-8")
    scored = cli("landuse", "score", output, "--truth", labels, "--field", "code", "--json")
    assert json.loads(scored.stdout)["confusion"] == [[200, 0], [0, 200]]
    assert (
        "No class is in both"
        in cli("landuse", "score", output, "--truth", labels, "--field", "name", status=1).stderr
    )


def test_a_model_a_layer_and_change(cli, scene, geotiff, tmp_path):
    image, labels, _ = scene
    model, first, second = tmp_path / "model", tmp_path / "a.gpkg", tmp_path / "b.tif"
    cli("landuse", "train", image, "--labels", labels, "--field", "name", "-o", model)
    assert json.loads(cli("info", model, "--json").stdout)["workflow"] == "landuse"
    cli("landuse", "run", image, "--model", model, "-o", first)
    layer = gpd.read_file(first, layer="landuse")
    assert dict(zip(layer["class"], layer["area_m2"], strict=True)) == pytest.approx(
        {"林地": 120_000, "水域": 120_000}, rel=1e-3
    )
    with rasterio.open(image) as dataset:
        cli("landuse", "run", geotiff(dataset.read()[:, :, ::-1]), "--model", model, "-o", second)
    changed = cli("landuse", "change", first, second, "-o", tmp_path / "change.gpkg", "--json")
    assert json.loads(changed.stdout)["changed_share"] == 1
    assert sorted(gpd.read_file(tmp_path / "change.gpkg", layer="from_to")["to_class"]) == ["林地", "水域"]


def test_segments_scales_and_features(cli, scene, tmp_path):
    image, labels, right = scene
    cli("landuse", "segment", image, "--scale", "10,100", "-o", tmp_path / "ids.tif")
    with rasterio.open(tmp_path / "ids.tif") as dataset:
        assert np.array_equal(dataset.read(2), right + 1)
    cli(
        "landuse",
        "features",
        image,
        "--segments",
        tmp_path / "ids.tif",
        "--level",
        2,
        "-o",
        tmp_path / "f.csv",
    )
    assert pd.read_csv(tmp_path / "f.csv")["mean_b1"].tolist() == pytest.approx([99.5, 159.5], abs=0.5)
    cli("landuse", "scales", image, "-o", tmp_path / "esp.csv", "--report", tmp_path / "esp.html")
    assert len(pd.read_csv(tmp_path / "esp.csv")) == 100
    options = "--labels", labels, "--field", "code", "--segments", tmp_path / "ids.tif", "--method", "knn"
    cli("landuse", "run", image, *options, "-o", tmp_path / "map.gpkg")
    assert set(gpd.read_file(tmp_path / "map.gpkg", layer="landuse")["class"]) <= {0, 40}


def test_bad_input_gets_one_line_and_no_output(cli, scene, geotiff, tmp_path):
    image, labels, _ = scene
    gpd.read_file(labels)[:2].to_file(tmp_path / "one.gpkg")
    (cut := tmp_path / "cut.tif").write_bytes(image.read_bytes()[:5000])
    far = geotiff(np.ones((9, 9), "uint8"), "far.tif", crs="EPSG:32610")
    empty = geotiff(np.zeros((9, 9), "uint8"), "empty.tif", nodata=0)
    for source, given, field, cause in [
        (far, labels, "code", "labels.gpkg: none of its 4 features lies on the image"),
        (image, labels, "kind", "labels.gpkg: has no field 'kind'. Its fields are: code, name"),
        (image, tmp_path / "one.gpkg", "code", "one.gpkg: only one class"),
        (empty, labels, "code", "empty.tif: every pixel is nodata"),
        (cut, labels, "code", "cut.tif: is truncated"),
    ]:
        done = cli(
            "landuse",
            "run",
            source,
            "--labels",
            given,
            "--field",
            field,
            "-o",
            tmp_path / "out/map.tif",
            status=1,
        )
        assert cause in done.stderr
        assert len(done.stderr.splitlines()) == 1
        assert not (tmp_path / "out").exists()


def test_outputs_are_checked_before_the_work(cli, scene, tmp_path):
    image = scene[0]
    (tmp_path / "ids.tif").write_text("earlier")
    assert "--overwrite" in cli("landuse", "segment", image, "-o", tmp_path / "ids.tif", status=1).stderr
    assert "is an input" in cli("landuse", "segment", image, "-o", image, "--overwrite", status=1).stderr
    assert ".gpkg" in cli("landuse", "segment", image, "-o", tmp_path / "ids.png", status=2).stderr
    assert "--labels" in cli("landuse", "run", image, "-o", tmp_path / "map.tif", status=2).stderr


@pytest.mark.parametrize("name", ["geographic", "south_up", "rotated", "gcp_only", "rpc_only"])
def test_real_awkward_grids_give_objects_that_cover_the_ground(cli, data, tmp_path, name):
    path = data / f"awkward/raster/{name}.tif"
    facts = json.loads(cli("info", path, "--json").stdout)
    with_collar = ["--nodata", "nan"] if name == "gcp_only" else []
    cli("landuse", "segment", path, "--object-size", 500, *with_collar, "-o", tmp_path / "objects.gpkg")
    layer = gpd.read_file(tmp_path / "objects.gpkg", layer="objects")
    assert layer.total_bounds == pytest.approx(facts["bounds"], abs=1e-3)
    ground = facts["rows"] * facts["columns"] * np.prod(facts["pixel_size"])
    assert layer["area_m2"].sum() == pytest.approx(ground, rel=0.02)


def test_tables_are_also_written_as_workbooks(cli, geotiff, tmp_path):
    image = geotiff(np.repeat([[50, 200]], [30, 30], axis=1).repeat(40, axis=0).astype("uint8"))
    cli("landuse", "segment", image, "--scale", 100, "-o", ids := tmp_path / "ids.tif")
    cli("landuse", "features", image, "--segments", ids, "-o", tmp_path / "objects.xlsx")
    assert list(pd.read_excel(tmp_path / "objects.xlsx", engine="calamine")["area_m2"]) == pytest.approx(
        [120_000] * 2, rel=0.01
    )
