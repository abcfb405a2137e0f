import itertools

import numpy as np
import pytest
from scipy import ndimage
from skimage.measure import label

from layermill import OptionError, landuse
from layermill.gis.tiles import Window
from layermill.landuse import sample
from layermill.landuse.segmentation import merging
from layermill.landuse.segmentation.graph import Weights, pixel_graph


def heterogeneity(image, mask, shape, compactness):
    rows, columns = np.nonzero(mask)
    framed, count = np.pad(mask, 1), mask.sum()
    perimeter = np.sum(framed[1:] != framed[:-1]) + np.sum(framed[:, 1:] != framed[:, :-1])
    box = 2 * (np.ptp(rows) + np.ptp(columns) + 2)
    form = compactness * perimeter * np.sqrt(count) + (1 - compactness) * count * perimeter / box
    return (1 - shape) * count * image[:, mask].std(axis=1).sum() + shape * form


def merge_costs(image, ids, shape, compactness):
    pairs = {
        *zip(ids[1:].flat, ids[:-1].flat, strict=True),
        *zip(ids[:, 1:].flat, ids[:, :-1].flat, strict=True),
    }
    own = {one: heterogeneity(image, ids == one, shape, compactness) for one in np.unique(ids)}
    return {
        (a, b): heterogeneity(image, (ids == a) | (ids == b), shape, compactness) - own[a] - own[b]
        for a, b in {tuple(sorted(pair)) for pair in pairs if pair[0] != pair[1]}
    }


def slow_segment(image, scale, shape, compactness):
    """Mutual best fitting, with every cost worked out from the pixels."""
    ids = np.arange(image[0].size).reshape(image[0].shape)
    while True:
        costs, best = merge_costs(image, ids, shape, compactness), {}
        for pair in sorted(costs, key=costs.get):
            best.setdefault(pair[0], pair)
            best.setdefault(pair[1], pair)
        mutual = [pair for pair in costs if best[pair[0]] == best[pair[1]] == pair and costs[pair] < scale**2]
        if not mutual:
            return ids
        for a, b in mutual:
            ids[ids == b] = a


def same_partition(one, other):
    return len(np.unique(one)) == len(np.unique(other)) == len(np.unique(one * 2.0**26 + other))


def texture(seed, shape, bands=3):
    noise = np.random.default_rng(seed).normal(size=(bands, *shape))
    return (200 * ndimage.gaussian_filter(noise, (0, 2, 2)) + 4 * noise).astype(np.float32)


def test_two_pixels_merge_above_the_worked_out_scale():
    pixels, weights = np.array([[10, 20]]), {"shape": 0.5, "compactness": 0.3}
    assert landuse.segment(pixels, scale=2.2522, **weights).ids.tolist() == [[1, 2]]
    assert landuse.segment(pixels, scale=2.2524, **weights).ids.tolist() == [[1, 1]]


@pytest.mark.parametrize(
    ("seed", "shape", "compactness"), [(0, 0.1, 0.5), (1, 0.5, 0.3), (2, 0.9, 1), (3, 0, 0)]
)
def test_one_tile_matches_the_slow_and_obvious_merger(seed, shape, compactness):
    image, scale = texture(seed, (11, 13)), 14 * np.sqrt(1 - shape)
    found = landuse.segment(image, scale=scale, shape=shape, compactness=compactness).ids
    assert 3 < found.max() < 60
    assert same_partition(found, slow_segment(image.astype(float), scale, shape, compactness))


def test_band_weights_count():
    image = texture(0, (30, 30), 2)
    weighted = landuse.segment(image, scale=12, band_weights=[2, 0]).ids
    assert same_partition(weighted, landuse.segment(2 * image[:1], scale=12).ids)


def test_across_tiles_no_pair_is_left_that_should_merge():
    image = texture(4, (12, 560), 1)
    ids = landuse.segment(image, scale=25, shape=0.3).ids
    assert min(merge_costs(image.astype(float), ids, 0.3, 0.5).values()) > 25**2 * 0.9999


@pytest.mark.parametrize("seed", range(5))
def test_levels_nest_objects_connect_and_nodata_stays_out(seed):
    rng = np.random.default_rng(seed)
    image = texture(seed, [(1, 700), (530, 1), (140, 2100), (600, 530), (129, 129)][seed], 1 + seed % 2)
    hidden = ndimage.gaussian_filter(rng.normal(size=image.shape[1:]), 3) > 0.08
    image[0, hidden] = np.nan
    found = landuse.segment(image, scale=[30, 10, 20])
    levels = [found.level(level) for level in range(3)]
    for ids in levels:
        assert np.array_equal(ids == 0, hidden)
        assert label(ids, connectivity=1).max() == ids.max()
    for finer, coarser in itertools.pairwise(levels):
        assert len(np.unique(finer * 2.0**26 + coarser)) == len(np.unique(finer)) > len(np.unique(coarser))
    assert np.array_equal(levels[0], landuse.segment(image, scale=10, jobs=1).ids)


def test_tile_edges_leave_no_trace():
    ids = landuse.segment(texture(0, (1024, 1024), 1), scale=12).ids
    density = (ids[1:] != ids[:-1]).mean(axis=1) + (ids[:, 1:] != ids[:, :-1]).mean(axis=0)
    assert density[127::128].mean() == pytest.approx(density.mean(), rel=0.06)


@pytest.mark.parametrize("shape", [0, 0.1])
def test_a_flat_area_takes_few_passes(shape):
    weights, whole = Weights.of(shape, 0.5), Window(0, 0, 128, 128)
    graph = pixel_graph(np.full((1, 128, 128), 7, np.float32), np.ones((128, 128), bool), 0, 0, weights)
    for _ in range(150):
        graph, _, _ = merging.merge(graph, weights, 100.0**2, whole, 128**2, False)  # stops after one pass
    assert len(graph.regions) == 1


def test_across_large_blocks_no_pair_is_left_at_any_level_and_jobs_change_nothing(monkeypatch):
    monkeypatch.setattr("layermill.landuse.segmentation.multiresolution._LARGE_BLOCK_PX", 512)
    image = texture(4, (520, 530), 1)
    image[0, :490] = image[0, :, :490] = np.nan  # leaves the ground where four blocks meet
    found, alone = (landuse.segment(image, scale=[12, 25], shape=0.3, jobs=jobs) for jobs in (2, 1))
    for level, scale in enumerate(found.scales):
        assert np.array_equal(found.level(level), alone.level(level))
        costs = merge_costs(image[:, 490:, 490:].astype(float), found.level(level)[490:, 490:], 0.3, 0.5)
        assert len(costs) > 5
        assert min(costs.values()) > scale**2 * 0.9999


@pytest.mark.parametrize("size", [20, 400])
def test_object_size_finds_the_scale(size):
    found = landuse.segment(sample.IMAGE, object_size=size)
    assert found.ids.size / found.ids.max() == pytest.approx(size, rel=0.1)
    assert np.array_equal(found.ids, landuse.segment(sample.IMAGE, scale=found.scales[0]).ids)


def test_reflectance_segments_as_its_integer_product_does():
    stored = (texture(0, (60, 60)) * 10 + 3000).round()
    counts = [
        landuse.segment(image, scale=60).ids.max() for image in (stored.astype("int16"), stored / 10_000)
    ]
    assert counts[0] == pytest.approx(counts[1], rel=0.05)


def test_the_curve_matches_objects_measured_at_that_scale():
    image = texture(0, (150, 150))
    curve = landuse.scales(image, steps=30, step=1).curve
    ids = landuse.segment(image, scale=20).ids
    deviations = [image[:, ids == one].std(axis=1) for one in np.unique(ids)]
    assert curve.local_variance[19] == pytest.approx(np.mean(deviations), rel=0.02)
    before, now = curve.local_variance[18:20]
    assert curve.rate_of_change[19] == pytest.approx(100 * (now - before) / before)


def test_a_candidate_marks_the_scale_at_which_planted_squares_merge():
    squares = np.kron(np.indices((12, 12)).sum(axis=0) % 2 * 25.0, np.ones((8, 8)))
    image = squares + np.random.default_rng(0).normal(0, 1, squares.shape)
    candidates = landuse.scales(image, steps=30, step=2, shape=0).curve.candidates
    assert any(abs(scale - np.sqrt(128 * 12.5 - 128)) <= 4 for scale in candidates)


@pytest.mark.parametrize(
    "options", [{"scale": 0}, {"shape": 1}, {"band_weights": [1]}, {"scale": 5, "object_size": 9}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(OptionError):
        landuse.segment(texture(0, (9, 9)), **options)
