import geopandas as gpd
import numpy as np
import pytest
import shapely
from affine import Affine
from PIL import Image
from pyproj import Transformer

from layermill.gis.georef.grid import Grid, parse_crs
from layermill.workbench.bench import Bench
from layermill.workbench.layers.painter import SIDE, Tile
from layermill.workbench.layers.rasters import Mask
from layermill.workbench.layers.sampling import Sampler
from layermill.workbench.workspace import Options

UTM = Grid((600, 700), Affine(10, 0, 500_000, 0, -10, 3_000_000), parse_crs(32650))


def opened(*files):
    bench = Bench(files, Options(files[0].parent / "work"))
    bench.open()
    return bench


def pixels(painter, tile=Tile(0, 0, 0)):  # noqa: B008
    return np.asarray(painter.paint(tile).convert("RGBA"))


@pytest.mark.parametrize("tile", [Tile(0, 1, 2), Tile(3, 9, 30), Tile(-1, 2, 1), Tile(-4, 0, 0)])
def test_a_tile_holds_the_pixels_under_it_at_any_zoom(tile):
    grid = Grid((2700, 2900))
    rows = np.broadcast_to(np.arange(1, 2701)[:, None], grid.shape)
    expected = tile.bounds()[1] + (np.arange(SIDE) + 0.5) * tile.step
    found = Sampler.of_plane(rows, grid, grid).sample(tile)[:, 0]
    assert np.abs(found - 0.5 - expected)[expected < 2700].max() <= max(tile.step / 2, 0.5)
    assert not found[expected >= 2700].any()


def test_another_crs_lands_within_a_pixel():
    degrees = Grid((900, 900), Affine(1e-4, 0, 116.99, 0, -1e-4, 27.13), parse_crs(4326))
    columns = np.broadcast_to(np.arange(900), degrees.shape)
    x, y = np.meshgrid(500_005 + 10 * np.arange(SIDE), 2_999_995 - 10 * np.arange(SIDE))
    lon, _ = Transformer.from_crs(32650, 4326, always_xy=True).transform(x, y)
    found = Sampler.of_plane(columns, degrees, UTM).sample(Tile(0, 0, 0))
    assert np.abs(found + 0.5 - (lon - 116.99) / 1e-4).max() < 0.55


def test_a_hairline_of_water_shows_from_afar():
    mask = np.zeros((3000, 3000), bool)
    mask[1001] = True
    assert pixels(Mask(mask, Grid(mask.shape), "water", "#0000ff"), Tile(-3, 0, 0))[125, :375, 3].all()


def test_nodata_is_clear_and_the_picture_is_the_frame_whatever_the_order(geotiff):
    image = np.random.default_rng(0).integers(1, 999, (3, 40, 40), np.uint16)
    image[:, :10] = 0
    bench = opened(geotiff(np.eye(40, dtype=np.uint8) * 7, "map.tif"), geotiff(image, nodata=0))
    picture, classes = bench.layers
    assert (picture.name, list(classes.painter.legend)) == ("image.tif", ["7"])
    assert np.array_equal(pixels(picture.painter)[:40, :40, 3] > 0, image[0] > 0)
    assert np.array_equal(pixels(classes.painter)[:40, :40, 3] > 0, np.eye(40))


def test_a_scan_with_a_small_palette_is_an_image_to_work_on(tmp_path):
    Image.effect_noise((64, 64), 40).quantize(8).save(tmp_path / "drg.tif")
    assert opened(tmp_path / "drg.tif").image is not None


def test_holes_stay_open_and_every_kind_of_shape_is_drawn(geotiff, tmp_path):
    ring = shapely.Polygon(shapely.box(10, 10, 90, 90).exterior, [shapely.box(30, 30, 70, 70).exterior])
    mixed = shapely.GeometryCollection(
        [shapely.MultiPoint([(150, 20)]), shapely.LineString([(120, 60), (180, 60)])]
    )
    gpd.GeoSeries(UTM.shapes_to_world([ring, mixed]), crs=UTM.crs).to_crs(4326).to_file(
        tmp_path / "a.geojson"
    )
    painter = (
        opened(geotiff(np.random.default_rng(0).random((9, 9))), tmp_path / "a.geojson").layers[1].painter
    )
    drawn = pixels(painter)[..., 3] > 0
    assert drawn[20, 20] and drawn[20, 150] and drawn[60, 150]
    assert not drawn[50, 50] and not drawn[100, 100]
    assert painter.nearest(20, 20, 2) == [0] and painter.nearest(50, 50, 2) == []


def test_of_crowded_soundings_the_shoalest_is_written(tmp_path):
    (tmp_path / "survey.csv").write_text(
        "x,y,depth\n0,0,30\n100,10,12\n100.1,10,2.5\n100.2,10,9\n200,20,40\n"
    )
    assert [
        text for _, _, text, _ in opened(tmp_path / "survey.csv").layers[0].painter.labels(Tile(-4, 0, 0))
    ] == [
        "2.5",
        "30",
        "40",
    ]


def test_a_placed_layer_over_an_unplaced_scan_is_explained(geotiff, tmp_path):
    scan = geotiff(np.random.default_rng(0).random((9, 9)), crs=None, transform=None)
    gpd.GeoSeries([shapely.Point(117, 27)], crs=4326).to_file(tmp_path / "a.geojson")
    assert "has a CRS, and the image has none" in opened(scan, tmp_path / "a.geojson").messages[0]


def test_shapes_drawn_in_qgis_lie_on_an_unplaced_scan(geotiff, tmp_path):
    scan = geotiff(np.random.default_rng(0).random((50, 50)), crs=None, transform=None)
    with pytest.warns(UserWarning, match="crs"):
        gpd.GeoSeries([shapely.box(10, -30, 20, -15)]).to_file(tmp_path / "drawn.shp")
    assert opened(scan, tmp_path / "drawn.shp").layers[1].painter.bounds == (10, 15, 20, 30)


def test_control_points_place_the_first_image_only(geotiff, tmp_path):
    noise = np.random.default_rng(0).random((50, 50))
    files = geotiff(noise, "scan.tif", crs=None, transform=None), geotiff(noise, "today.tif")
    rows = [f"{499_900 + 10 * x},{3_000_000 - 10 * y},{x},{-y},1" for x, y in ((0, 0), (50, 0), (0, 50))]
    header = ["#CRS: EPSG:32650", "mapX,mapY,sourceX,sourceY,enable"]
    (points := tmp_path / "scan.points").write_text("\n".join(header + rows))
    bench = Bench(files, Options(tmp_path / "work", reading={"gcps": points}))
    bench.open()
    assert bench.layers[1].painter.bounds == pytest.approx((10, 0, 60, 50), abs=0.01)


def test_the_first_view_holds_every_layer_of_the_first_file(tmp_path):
    for name, x in {"measured": 500_000, "inferred": 509_000}.items():
        gpd.GeoSeries([shapely.Point(x, 3e6)], crs=32650).to_file(tmp_path / "found.gpkg", layer=name)
    bench = opened(tmp_path / "found.gpkg")
    assert bench.frame.to_world(np.reshape(bench.home, (2, 2)))[:, 0] == pytest.approx([500_000, 509_000])


def test_every_awkward_file_is_drawn_or_explained(data):
    files = [
        file for file in (data / "awkward").rglob("*") if file.suffix in (".tif", ".hdr", ".shp", ".gpkg")
    ]
    assert files
    for file in files:
        bench = Bench([file], Options(file.parent))
        bench.open()
        assert bench.layers or file.stem in bench.messages[0]
        assert not any("failed" in message for message in bench.messages)
        assert all(layer.painter.encoded(Tile(-3, 0, 0))[0] for layer in bench.layers)
