import geopandas as gpd
import numpy as np
import pytest
from affine import Affine
from rasterio.crs import CRS
from shapely import box

from layermill import InputError, buildings, landuse, water
from layermill.gis.georef.grid import Grid
from layermill.gis.ops.common_ground import MAPPED_LAYER, RasterInput, on_common_grid, read_pair, shared_layer
from layermill.gis.tiles import Window

GRID = Grid((20, 30), Affine(10, 0, 500_000, 0, -10, 3_000_000), CRS.from_epsg(32650))


def layer(*shapes):
    placed = gpd.GeoSeries(shapes, crs=32650).translate(500_000, 3_000_000 - 200)
    return gpd.GeoDataFrame({"class": 1}, index=placed.index, geometry=placed)


def ones(columns_east, name):
    grid = Grid(GRID.shape, GRID.transform @ Affine.translation(columns_east, 0), GRID.crs)
    return RasterInput(np.ones(GRID.shape, np.uint8), grid, name)


def test_only_ground_that_both_cover_is_common():
    later = ones(10, "later").within(layer(box(0, 0, 900, 50)))
    covered = on_common_grid(ones(0, "earlier"), later, GRID).covered(Window.whole(GRID.shape))
    assert covered[15:, 10:].all()
    assert covered.sum() == 5 * 20


def test_inputs_that_lie_apart_are_refused_by_name():
    with pytest.raises(InputError, match="later: shares no ground with earlier"):
        on_common_grid(ones(0, "earlier"), ones(30, "later"), GRID)


def test_placing_goes_to_the_first_raster_alone():
    def read_raster(source, **placing):
        return placing

    placing = {"gcps": "scan.points"}
    assert read_pair("a.tif", "b.tif", read_raster, prefer="x", placing=placing) == (placing, {})
    assert read_pair(layer(box(0, 0, 1, 1)), "b.tif", read_raster, prefer="x", placing=placing)[1] == placing


def test_one_layer_name_serves_whichever_input_has_it(tmp_path):
    ours, theirs = tmp_path / "ours.gpkg", tmp_path / "theirs.gpkg"
    layer(box(0, 0, 1, 1)).to_file(ours, layer="found")
    layer(box(0, 0, 1, 1)).to_file(theirs, layer="survey")
    assert shared_layer(ours, theirs, "survey") == (None, "survey")
    assert shared_layer(theirs, theirs, "survey") == ("survey", "survey")


@pytest.mark.parametrize(
    ("workflow", "name", "measure"),
    [
        (water, "water_bodies", "iou"),
        (buildings, "buildings", "iou"),
        (landuse, "landuse", "overall_accuracy"),
    ],
)
def test_every_score_keeps_to_the_mapped_area(workflow, name, measure, tmp_path, geotiff):
    truth = np.zeros(GRID.shape, np.uint8)
    truth[:, :10] = 1
    truth[:, 20:] = 2 if workflow is landuse else 1
    result = tmp_path / "result.gpkg"
    layer(box(0, 0, 100, 200), box(250, 0, 300, 200)).to_file(result, layer=name)
    layer(box(0, 0, 150, 200)).to_file(result, layer=MAPPED_LAYER)
    score = workflow.score(result, truth=geotiff(truth, transform=GRID.transform))
    assert score.summary()[measure] == pytest.approx(1, abs=1e-3)


def test_land_use_change_keeps_to_an_area():
    before = np.ones((20, 30), np.uint8)
    after = before.copy()
    after[:, 5:] = 2
    found = landuse.change(before, after, area=box(0, 0, 10, 20))
    assert found.table["area_m2"].tolist() == [100, 100]
