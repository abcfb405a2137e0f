"""Other people's awkward files, through each workflow that takes their kind. Their notes give the facts."""

import json
from typing import NamedTuple

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine

import layermill
from layermill import InputError, open_raster
from layermill.chart.reading.surveys import grid_nodes
from layermill.gis.planes import load
from layermill.gis.raster.reader import inspect_raster
from layermill.learn.labels import read_labels
from layermill.scenes.photos.reading import read_photo
from layermill.workbench.layers.raster_files import RasterFile
from layermill.workbench.layers.vector_files import read_layers

REUNION_AT_SEA_LEVEL = (55.651594, -21.233651)  # the centre of rpc_only.tif's pixel (192, 192)


class Facts(NamedTuple):
    shape: tuple[int, int]
    bands: int
    missing: int
    epsg: int | None


RASTERS = {
    "raster/palette.tif": Facts((46, 84), 3, 0, 5070),
    "raster/uint16_bgra.tif": Facts((411, 634), 3, 133_258, 32612),
    "raster/nan_nodata.tif": Facts((332, 316), 1, 22_049, 3412),
    "raster/stray_nan.tif": Facts((160, 160), 1, 12_061, 32610),
    "raster/undeclared_nodata.tif": Facts((193, 232), 1, 12_367, 4326),
    "raster/mask_band.tif": Facts((232, 383), 3, 2739, 26913),
    "raster/alpha_band.tif": Facts((232, 383), 3, 10_044, 26913),
    "raster/rotated.tif": Facts((400, 400), 1, 0, 32759),
    "raster/geographic.tif": Facts((200, 200), 1, 0, 4326),
    "raster/south_up.tif": Facts((200, 200), 1, 0, 4326),
    "raster/gcp_only.tif": Facts((400, 400), 1, 0, 4326),
    "raster/rpc_only.tif": Facts((384, 384), 1, 0, 4326),
    "raster/worldfile.jpg": Facts((512, 512), 1, 0, None),
    "raster/worldfile_crs.png": Facts((475, 968), 3, 0, 3857),
    "raster/cmyk.jpg": Facts((100, 100), 3, 0, None),
    "raster/cmyk.tif": Facts((100, 100), 3, 0, None),
    "envi/kernel_bil.hdr": Facts((6, 43), 580, 0, None),
    "envi/kernel_bip.hdr": Facts((6, 43), 580, 0, None),
    "envi/prism_bil.hdr": Facts((2, 1), 246, 0, None),
    "envi/aviris3_micrometres.hdr": Facts((1, 1), 284, 0, None),
}
#: Undeclared zeros surround the island, and run down the side of the radar scene.
BLACK_COLLARS = ("raster/palette.tif", "raster/gcp_only.tif")

#: A pixel position (column, row), where it lies, how nearly, and the options that place it so.
PLACES = {
    "rotated.tif": ((0.5, 0.5), (337358.303, 7840171.227), 0.1, []),
    "gcp_only.tif": ((200.5, 200.5), (76.08012, 10.21959), 2e-5, []),
    "rpc_only.tif": ((192.5, 192.5), REUNION_AT_SEA_LEVEL, 4e-6, ["--height", 0]),
    "worldfile.jpg": ((0.5, 0.5), (440750, 3751290), 10, []),
    "worldfile_crs.png": ((0.5, 0.5), (7699959.85, 1323859.68), 400, []),
}


@pytest.fixture(scope="module")
def awkward(data):
    return data / "awkward"


def summary(result):
    return json.loads(result.stdout)


@pytest.mark.parametrize("name", RASTERS)
def test_a_raster_in_info_the_workbench_and_land_use(awkward, cli, tmp_path, name):
    facts, told = RASTERS[name], summary(cli("info", awkward / name, "--json"))
    assert (told["rows"], told["columns"], told["band_count"]) == (*facts.shape, facts.bands)
    assert (told["crs"] or "EPSG:None").split()[0] == f"EPSG:{facts.epsg}"

    shown = RasterFile.open([awkward / name], {})
    assert shown.layers(shown.raster.grid, name)[0].painter.bounds == (0, 0, *facts.shape[::-1])
    assert np.sum(~shown.raster.read().valid) == facts.missing

    cli("landuse", "segment", awkward / name, "--object-size", 300, "-o", tmp_path / "ids.tif")
    with rasterio.open(tmp_path / "ids.tif") as ids:
        left_out = ids.read(1) == 0
    if name in BLACK_COLLARS:
        with rasterio.open(awkward / name) as stored:
            zeros = stored.read(1) == 0
        assert not left_out[~zeros].any()
        assert left_out[zeros].mean() > 0.99  # a few of the island's lie in its bays
    else:
        assert (left_out.shape, left_out.sum()) == (facts.shape, facts.missing)
    assert layermill.info(tmp_path / "ids.tif")["bounds"] == pytest.approx(told["bounds"])


@pytest.mark.parametrize("name", ["all_nodata.tif", "south_up_empty.tif"])
@pytest.mark.parametrize("verb", ["landuse segment", "water run", "buildings run"])
def test_an_empty_raster_is_refused(awkward, cli, tmp_path, name, verb):
    pytest.importorskip("torch")
    failed = cli(*verb.split(), awkward / "raster" / name, "-o", tmp_path / "out.tif", status=1)
    assert f"{name}: every pixel is nodata" in failed.stderr
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("workflow", ["water", "buildings"])
@pytest.mark.parametrize("name", ["mask_band.tif", "alpha_band.tif", "cmyk.jpg", "cmyk.tif"])
def test_masks_keep_the_pictures_grid_and_gaps(awkward, cli, tmp_path, workflow, name):
    pytest.importorskip("torch")
    cli(workflow, "run", awkward / "raster" / name, "-o", tmp_path / "mask.tif")
    with rasterio.open(tmp_path / "mask.tif") as mask, rasterio.open(awkward / "raster" / name) as source:
        assert (mask.shape, mask.transform, mask.crs) == (source.shape, source.transform, source.crs)
        assert np.sum(mask.read_masks(1) == 0) == RASTERS[f"raster/{name}"].missing


def one_pixel_objects(geotiff, shape, pixel):
    """Segments with object 2 on one pixel, and object 1 on the rest."""
    ids = np.ones(shape, "int32")
    ids[int(pixel[1]), int(pixel[0])] = 2
    return geotiff(ids, "segments.tif", crs=None, transform=None)


@pytest.mark.parametrize("name", PLACES)
def test_placement_moves_labels_in_and_shapes_out(awkward, cli, geotiff, tmp_path, name):
    (pixel, place, tolerance, options), image = PLACES[name], awkward / "raster" / name
    facts = RASTERS[f"raster/{name}"]
    segments = one_pixel_objects(geotiff, facts.shape, pixel)
    cli("landuse", "features", image, "--segments", segments, *options, "-o", tmp_path / "objects.gpkg")
    objects = gpd.read_file(tmp_path / "objects.gpkg", layer="objects")
    smallest = objects.geometry.iloc[objects["area_m2"].argmin()]
    assert shapely.get_coordinates(smallest.centroid)[0] == pytest.approx(place, abs=tolerance)

    marks = gpd.GeoDataFrame({"class": [7]}, geometry=[shapely.Point(place)], crs=facts.epsg)
    grid = open_raster(image, **({"height": 0} if options else {})).grid
    labels = read_labels(marks.to_crs(3832) if facts.epsg else marks, grid)
    assert np.argwhere(load(labels.plane))[0] == pytest.approx(np.floor(pixel[::-1]), abs=facts.epsg == 4326)


@pytest.mark.parametrize(
    ("name", "pixel", "area_m2"),
    [
        ("rotated.tif", (9, 9), 0.59424**2),
        ("geographic.tif", (100, 100), 24.2 * 30.8),
        ("south_up.tif", (100, 100), 24.2 * 30.8),
        ("worldfile_crs.png", (0, 0), (2445.985 * np.cos(np.radians(11.8))) ** 2),
    ],
)
def test_areas_are_ground_metres(awkward, geotiff, name, pixel, area_m2):
    segments = one_pixel_objects(geotiff, RASTERS[f"raster/{name}"].shape, pixel)
    table = layermill.landuse.features(awkward / "raster" / name, segments=segments).table
    assert table["area_m2"].min() == pytest.approx(area_m2, rel=0.01)


@pytest.fixture(params=["height", "dem", "gcps"])
def reunion(request, awkward, geotiff, tmp_path):
    """The image that has only RPCs, options that place it, and where pixel (192, 192) then lies."""
    image = awkward / "raster/rpc_only.tif"
    if request.param == "height":
        return image, ["--height", 0], REUNION_AT_SEA_LEVEL
    if request.param == "dem":
        cells = Affine(100, 0, 355_000, 0, -100, 7_656_000)
        sea_level = geotiff(np.zeros((100, 100), "float32"), "dem.tif", crs="EPSG:32740", transform=cells)
        return image, ["--dem", sea_level], REUNION_AT_SEA_LEVEL
    surveyed = (55.6519, -21.2339)
    (points := tmp_path / "fix.points").write_text(
        f"#CRS: EPSG:4326\nmapX,mapY,sourceX,sourceY,enable\n{surveyed[0]},{surveyed[1]},192.5,-192.5,1\n"
    )
    return image, ["--height", 0, "--gcps", points], surveyed


def test_rpcs_place_labels_the_map_and_its_score(reunion, cli, geotiff, tmp_path):
    image, options, place = reunion
    ids = np.ones((384, 384), "int32")
    ids[182:203, 182:203] = 2
    here = shapely.Point(place)
    spots = [here.buffer(3e-5), shapely.Point(place[0] + 5e-4, place[1]).buffer(1e-4)]
    gpd.GeoDataFrame({"class": ["here", "rest"]}, geometry=spots, crs=4326).to_file(tmp_path / "l.gpkg")
    given = ["--labels", tmp_path / "l.gpkg", "--segments", geotiff(ids, crs=None, transform=None)]
    for form in ("map.gpkg", "map.tif"):
        cli("landuse", "run", image, *given, "--method", "knn", *options, "-o", tmp_path / form)
    patch = gpd.read_file(tmp_path / "map.gpkg", layer="landuse").set_index("class").geometry["here"]
    assert patch.centroid.distance(here) < 4e-6
    # The raster carries its height and refinement, so it needs no options again.
    scored = summary(cli("landuse", "score", tmp_path / "map.tif", "--truth", tmp_path / "l.gpkg", "--json"))
    assert scored["overall_accuracy"] == 1


def test_rpcs_place_a_water_prompt_and_its_lake(reunion, cli, tmp_path):
    image, options, place = reunion
    lake = shapely.Point(place).buffer(1e-4)
    gpd.GeoDataFrame({"label": ["water"]}, geometry=[lake], crs=4326).to_file(tmp_path / "prompts.gpkg")
    cli("water", "run", image, "--prompts", tmp_path / "prompts.gpkg", *options, "-o", tmp_path / "w.gpkg")
    found = gpd.read_file(tmp_path / "w.gpkg", layer="water_bodies").union_all()
    assert found.intersection(lake).area > 0.9 * lake.area


def test_rpcs_place_the_ground_searched_for_buildings(reunion, cli, tmp_path):
    pytest.importorskip("torch")
    image, options, place = reunion
    cli("buildings", "run", image, *options, "-o", tmp_path / "b.gpkg")
    searched = gpd.read_file(tmp_path / "b.gpkg", layer="mapped_area").union_all()
    assert searched.centroid.distance(shapely.Point(place)) < 1e-5


def test_a_dem_of_other_ground_is_refused(awkward):
    with pytest.raises(InputError, match="geographic.tif: has no height under"):
        open_raster(awkward / "raster/rpc_only.tif", dem=awkward / "raster/geographic.tif")


def test_a_palette_is_codes_as_labels_truth_and_mask(awkward, cli, geotiff, tmp_path):
    path = awkward / "raster/palette.tif"
    with rasterio.open(path) as source:
        codes = source.read(1)
        image = geotiff(codes.astype("uint16") * 100 + 1, crs=source.crs, transform=source.transform)
    cli(
        "landuse",
        "run",
        image,
        "--labels",
        path,
        "--scale",
        1,
        "--method",
        "forest",
        "-o",
        tmp_path / "m.tif",
    )
    with rasterio.open(tmp_path / "m.tif") as mapped:
        assert np.mean(mapped.read(1)[codes > 0] == codes[codes > 0]) > 0.95
        assert mapped.colormap(1)[42][:3] == (28, 99, 48)
    assert summary(cli("landuse", "score", path, "--truth", path, "--json"))["overall_accuracy"] == 1
    cli("landuse", "segment", image, "--mask", path, "--scale", 1, "-o", tmp_path / "sea.tif")
    assert np.array_equal(open_raster(tmp_path / "sea.tif").read().valid, codes == 0)
    assert np.array_equal(open_raster(path, nodata=42).read().valid, codes != 42)


def test_south_up_gives_the_same_depths_on_the_ground(awkward, cli, tmp_path):
    charts = []
    for name in ("geographic.tif", "south_up.tif"):
        reading = ["--positive", "down", "--levels", "20,50", "--scale", 100_000]
        cli("chart", "run", awkward / "raster" / name, *reading, "-o", tmp_path / f"{name}.gpkg")
        charts.append(gpd.read_file(tmp_path / f"{name}.gpkg", layer="soundings"))
    with rasterio.open(awkward / "raster/geographic.tif") as source:
        for soundings in charts:
            stored = np.concatenate([*source.sample(shapely.get_coordinates(soundings.geometry))])
            assert len(soundings) > 10
            assert soundings["depth"].to_numpy() == pytest.approx(stored, abs=0.1)
    assert charts[0]["depth"].min() == charts[1]["depth"].min()


@pytest.mark.parametrize("name", ["nan_nodata.tif", "stray_nan.tif", "rotated.tif", "gcp_only.tif"])
def test_a_raster_as_soundings(awkward, name):
    facts, raster = RASTERS[f"raster/{name}"], inspect_raster(awkward / "raster" / name)
    xy, depths = grid_nodes(raster)
    assert (len(depths), np.isfinite(depths).all()) == (np.prod(facts.shape) - facts.missing, True)
    if name in PLACES:
        assert np.hypot(*(xy - PLACES[name][1]).T).min() < PLACES[name][2]


@pytest.mark.parametrize("name", ["cmyk.jpg", "cmyk.tif"])
def test_inks_are_colours_in_a_photo(awkward, name):
    assert read_photo(awkward / "raster" / name).image.getpixel((5, 5)) == pytest.approx((1, 4, 4), abs=1)


def test_a_fill_value_is_never_a_depth(awkward, cli, tmp_path):
    path, output = awkward / "raster/undeclared_nodata.tif", tmp_path / "chart.gpkg"
    assert (
        "--nodata -32767" in cli("chart", "run", path, "--scale", 10_000_000, "-o", output, status=1).stderr
    )
    assert open_raster(path, nodata=np.nan).read().valid.all()


#: The options that each needs, its number of features, a field, and a value of that field.
VECTORS = {
    "gbk_bare.shp": ({"encoding": "gbk"}, 2, "NAME", "江西省"),
    "gbk_cpg.shp": ({}, 2, "NAME", "宁夏回族自治区"),
    "utf8_no_cpg.shp": ({}, 4, "FCNAME", "江西省"),
    "two_layers_feet.gpkg": ({"layer": "land"}, 1, "NAME", "Oregon"),
    "mixed_crs.gpkg": ({"layer": "oregon_2269"}, 1, "NAME", "Oregon"),
    "folders.kml": ({"layer": "Google Campus"}, 4, "Name", "Building 41"),
    "big5_cpg.shp": ({}, 1, "NAME", "國語"),
    "albania.kmz": ({}, 63, "Name", "DIV-33"),
}
POLYGONS = list(VECTORS)[:6]


def flags(options):
    return [word for name, value in options.items() for word in (f"--{name}", value)]


@pytest.fixture
def under(awkward, geotiff):
    """A layer's shapes in degrees, an image around them, and which of its pixels' centres they hold."""

    def make(name):
        frame = gpd.read_file(awkward / "vector" / name, **VECTORS[name][0])
        shapes = (frame.to_crs(4326) if frame.crs else frame).geometry.force_2d()
        west, south, east, north = shapes.total_bounds + np.array([-1, -1, 1, 1]) * 1e-4
        transform = Affine((east - west) / 96, 0, west, 0, (south - north) / 96, north)
        pixels = np.random.default_rng(0).integers(150, 200, (3, 96, 96), "uint8")
        centres = transform @ np.meshgrid(np.arange(96) + 0.5, np.arange(96) + 0.5)
        inside = shapely.contains_xy(shapes.make_valid().union_all(), *centres)
        return geotiff(pixels, crs="EPSG:4326", transform=transform), inside, transform

    return make


@pytest.mark.parametrize("name", VECTORS)
def test_a_vector_file_in_info_the_workbench_and_as_labels(awkward, cli, under, name):
    (options, count, field, value), path = VECTORS[name], awkward / "vector" / name
    told = summary(cli("info", path, *flags(options), "--json"))
    assert [layer["features"] for layer in told["layers"].values()] == [count]
    shown = {layer.name: layer.features for layer in read_layers(path, None, options.get("encoding"))}
    assert value in set(shown[options.get("layer", next(iter(shown)))][field])

    image, inside, _ = under(name)
    labels = read_labels(path, open_raster(image).grid, field=field, **options)
    assert value in [kind.name for kind in labels.classes]
    assert labels.off_image == 0
    assert name not in POLYGONS or np.mean((load(labels.plane) != 0) == inside) > 0.999


@pytest.mark.parametrize("name", POLYGONS)
def test_polygons_as_area_mask_and_truth(awkward, cli, geotiff, under, tmp_path, name):
    options, path = VECTORS[name][0], awkward / "vector" / name
    image, inside, transform = under(name)
    layer = flags({"layer": options["layer"]} if "layer" in options else {})
    for option, kept in (("--area", inside), ("--mask", ~inside)):
        ids = tmp_path / f"ids{option}.tif"
        cli("landuse", "segment", image, option, path, *layer, "--scale", 50, "-o", ids)
        assert np.mean(open_raster(ids).read().valid == kept) > 0.999

    mask = geotiff(inside.astype("uint8"), "mask.tif", crs="EPSG:4326", transform=transform)
    assert summary(cli("water", "score", mask, "--truth", path, *flags(options), "--json"))["iou"] > 0.995
    crs = ["--crs", "EPSG:4326", "--area", path]
    assert (
        summary(cli("buildings", "score", mask, "--truth", path, *flags(options), *crs, "--json"))["iou"]
        > 0.9
    )


@pytest.mark.parametrize(
    ("name", "option"),
    [("gbk_bare.shp", "--encoding"), ("two_layers_feet.gpkg", "--layer"), ("folders.kml", "--layer")],
)
@pytest.mark.parametrize(
    "command",
    [
        "landuse run {image} --labels {path} -o {output}",
        "landuse score {mask} --truth {path}",
        "water run {image} --prompts {path} -o {output}",
        "water score {mask} --truth {path}",
        "buildings score {mask} --truth {path}",
        "buildings change {path} {path} -o {output}",
    ],
)
def test_a_choice_that_is_needed_is_asked_for(awkward, cli, geotiff, tmp_path, name, option, command):
    files = {
        "image": geotiff(np.ones((3, 9, 9), "uint8")),
        "mask": geotiff(np.eye(9, dtype="uint8"), "m.tif"),
    }
    files |= {"path": awkward / "vector" / name, "output": tmp_path / "out.gpkg"}
    assert option in cli(*(word.format(**files) for word in command.split()), status=1).stderr


@pytest.mark.parametrize("option", ["--area", "--mask"])
def test_an_area_with_several_layers_asks_which(awkward, cli, under, tmp_path, option):
    given = [under("mixed_crs.gpkg")[0], option, awkward / "vector/mixed_crs.gpkg"]
    assert "--layer" in cli("landuse", "segment", *given, "-o", tmp_path / "ids.tif", status=1).stderr
