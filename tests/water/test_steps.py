import numpy as np
import pytest
import shapely
from scipy import ndimage

from layermill import open_raster
from layermill.gis.parallel.runner import Runner
from layermill.gis.raster.pictures import true_colour
from layermill.water.mask.gaps import Bridge, bridged
from layermill.water.mask.snapping import snapped
from layermill.water.sheet.clustering import fuzzy_c_means, histogram
from layermill.water.sheet.morphology import blurred, dilated, eroded, soft_opening
from layermill.water.sheet.overview import overview_of
from layermill.water.vector.chains import merged_borders
from layermill.water.vector.medial_axis import batches
from layermill.water.vector.river_network import StoredNetwork


def network_of(mask, line_width):
    return StoredNetwork.of(mask, shapely.box(0, 0, *mask.shape[::-1]), line_width, Runner(1)).load()


@pytest.mark.parametrize("m", [1.5, 2, 2.5])
def test_centres_satisfy_bezdeks_equations_on_the_pixels(m):
    rng = np.random.default_rng(0)
    truth = np.array([[40, 60, 200], [220, 210, 180], [150, 60, 40]])
    pixels = (truth[rng.integers(3, size=6000)] + rng.normal(0, 8, (6000, 3))).astype(np.uint8)
    centres = fuzzy_c_means(*histogram(pixels.T, 6), 3, m)
    closeness = np.linalg.norm(pixels[:, None] - centres, axis=2) ** (-2 / (m - 1))
    pull = (closeness / closeness.sum(axis=1, keepdims=True)) ** m
    assert pull.T @ pixels / pull.sum(axis=0)[:, None] == pytest.approx(centres, abs=0.2)
    assert np.sort(centres, axis=0) == pytest.approx(np.sort(truth, axis=0), abs=2)


@pytest.mark.parametrize("radius", [1, 3, 8, 30])
def test_discs_agree_with_scipy(radius):
    values = np.random.default_rng(radius).integers(256, size=(23, 41), dtype=np.uint8)
    disc = np.sum((np.indices((2 * radius + 1,) * 2) - radius) ** 2, axis=0) <= radius**2 + radius // 2
    assert (dilated(values, radius) == ndimage.maximum_filter(values, footprint=disc, mode="nearest")).all()
    assert (eroded(values, radius) == ndimage.minimum_filter(values, footprint=disc, mode="nearest")).all()


def test_blurring_agrees_with_scipy():
    values = np.random.default_rng(0).integers(256, size=(3, 23, 41), dtype=np.uint8)
    binomial = np.outer([1, 2, 1], [1, 2, 1])[None] / 16
    assert (
        blurred(values, 1) == np.floor(ndimage.convolve(values * 1.0, binomial, mode="nearest") + 0.5)
    ).all()


def test_an_overview_by_tiles_is_what_gdal_makes(geotiff, monkeypatch):
    pixels = np.random.default_rng(0).integers(256, size=(3, 1200, 3100), dtype=np.uint8)
    pixels[:, :, :1000] //= 2
    picture = true_colour(open_raster(geotiff(pixels)))
    by_gdal = overview_of(picture, Runner())
    monkeypatch.setattr("layermill.water.sheet.overview._MOST_PIXELS_FOR_GDAL", 0)
    by_tiles = overview_of(picture, Runner())
    assert np.abs(by_tiles.rgb.astype(int) - by_gdal.rgb).max() <= 1
    assert np.percentile(by_tiles.samples, [5, 50, 95]) == pytest.approx(
        np.percentile(pixels, [5, 50, 95]), abs=2
    )


def test_the_borders_of_regions_that_touch_themselves_enclose_them():
    rows, columns = np.indices((9, 9)).reshape(2, -1)
    regions = np.random.default_rng(0).random(81) < 0.3
    cells = shapely.box(columns, rows, columns + 1, rows + 1)
    truth = shapely.get_parts([shapely.union_all(cells[regions == region]) for region in range(2)])
    assert shapely.get_num_interior_rings(truth).any()
    starts, ends, owners = [], [], []
    for region, shape in enumerate(shapely.orient_polygons(truth)):
        for xy in map(shapely.get_coordinates, shapely.get_rings(shape)):
            starts.extend(xy[:-1])
            ends.extend(xy[1:])
            owners += [region] * (len(xy) - 1)
    points, numbers = np.unique([*starts, *ends], axis=0, return_inverse=True)
    lines, line_regions = merged_borders(points, *numbers.reshape(2, -1), np.array(owners))
    assert shapely.equals(
        shapely.build_area(shapely.multilinestrings(lines, indices=line_regions.astype(int))), truth
    ).all()


def test_the_soft_opening_drops_specks_and_keeps_two_pixel_lines():
    line = np.zeros((20, 20), bool)
    line[9:11, 2:18] = True
    specked = line.copy()
    specked[3, 3] = specked[15, 8:10] = True
    assert (soft_opening(specked) == line).all()


def test_water_is_bridged_under_ink_but_not_over_paper():
    water, ink = np.zeros((2, 40, 80), bool)
    water[15:21, :35] = water[15:21, 45:] = ink[:, 35:45] = True
    assert bridged(water, ink, Bridge(30, 2, 6))[15:21].all()
    assert (bridged(water, ink & False, Bridge(30, 2, 6)) == water).all()


def test_a_wide_river_has_one_centreline_from_edge_to_edge():
    mask = np.zeros((400, 1500), bool)
    mask[140:260] = mask[132:140, 700:712] = True
    lines = network_of(mask, 2).waterways
    assert lines["kind"].tolist() == ["river"]
    assert lines["shape"][0].bounds == pytest.approx((0, 200, 1500, 200), abs=1.5)
    assert lines["width"][0] == pytest.approx(120, rel=0.05)


@pytest.mark.parametrize(
    ("shapes", "kind"),
    [
        ([shapely.box(0, 100, 600, 300)], "river"),  # short, but it flows in and out
        ([shapely.LineString([(90, 200), (510, 200)]).buffer(25)], "lake"),  # long, but nothing does
        ([shapely.LineString([(0, 200), (510, 200)]).buffer(25)], "river"),
        ([shapely.Point(300, 200).buffer(90), shapely.box(0, 194, 600, 206)], "lake"),
        ([shapely.Point(300, 200).buffer(60), shapely.box(0, 160, 600, 240)], "river"),
    ],
)
def test_kind_follows_shape_and_flow(shapes, kind):
    rows, columns = np.indices((400, 600)) + 0.5
    mask = shapely.contains_xy(shapely.union_all(shapes), columns, rows)
    bodies = network_of(mask, 2).bodies
    assert bodies["kind"][shapely.intersects(bodies["shape"], shapely.Point(300.1, 200.1))].tolist() == [kind]


@pytest.mark.parametrize("seed", range(6))
def test_any_mask_gives_valid_polygons_that_cover_it(seed):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(120, 150)), 0.7 * seed)
    mask = field > 0.3 * field.std()
    shapes = network_of(mask, 1.5).bodies["shape"].to_numpy()
    assert shapely.is_valid(shapes).all()
    rows, columns = np.indices(mask.shape) + 0.5
    assert (shapely.contains_xy(shapely.union_all(shapes), columns, rows) == mask).all()


def test_offset_labels_move_onto_the_ink(sheet, iou):
    ink = sheet.truth[80:380, 100:400]
    assert iou(snapped(np.roll(ink, 4, axis=1), ink), ink) > 0.9
    assert (snapped(ink, ink) == ink).all()


def test_a_long_river_is_triangulated_alone():
    ponds = [shapely.box(20 * at, 10, 20 * at + 10, 20) for at in range(50)]
    river = shapely.box(0, 0, 100_000, 5)
    first, *others = batches(np.array([*ponds, river]), line_width=2)
    assert first.tolist() == [50]
    assert sorted(np.concatenate(others)) == list(range(50))
