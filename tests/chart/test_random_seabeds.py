"""The vetoes on seeded random seabeds, checked here without the audit's help."""

import numpy as np
import pytest
import shapely
from scipy.spatial import Delaunay, cKDTree

from layermill import chart


def check_safe(made, xy, depth):
    areas, shown = made.depth_areas, made.soundings
    assert areas.is_valid.all()
    assert areas.area.sum() == pytest.approx(areas.union_all().area, rel=1e-7)
    point, area = areas.sindex.query(shapely.points(xy), "intersects")
    assert (depth[point] >= areas["min_depth"].to_numpy()[area] - 1e-6).all()

    distance, source = cKDTree(xy).query(shown.get_coordinates())
    assert (distance < 1e-4).all()
    assert np.allclose(shown["depth"], np.floor(depth[source] * 10 + 1e-6) / 10)
    point, area = areas.sindex.query(shown.geometry, "within")
    assert (shown["depth"].to_numpy()[point] > areas["min_depth"].to_numpy()[area]).all()
    assert (shown["depth"].to_numpy()[point] <= areas["max_depth"].to_numpy()[area]).all()

    pieces = shapely.get_parts(shapely.node(shapely.MultiLineString(list(made.contours.geometry))))
    assert shapely.get_num_coordinates(pieces).sum() - len(pieces) == len(
        made.contours.get_coordinates()
    ) - len(made.contours)
    for level, line in zip(made.contours["depth"], made.contours.geometry, strict=True):
        if (
            line.is_closed
            and shapely.is_ccw(line)
            and not made.land.intersects(ring := shapely.Polygon(line)).any()
        ):
            inside = depth[shapely.contains_xy(ring, *xy.T)]
            if len(inside) and inside.min() <= level:
                assert shown[shown.within(ring)]["depth"].min() <= inside.min() + 1e-6


@pytest.mark.parametrize("seed", range(10))
def test_a_random_survey_is_charted_safely(seabeds, seed):
    rng = np.random.default_rng(seed)
    rows = seabeds.survey(
        seabeds.hills(seed), spacing_m=rng.choice([7, 12, 30]), seed=seed, jitter=rng.choice([0, 0.45])
    )
    rows[:, 2] = np.round(rows[:, 2] + rng.normal(0, rng.choice([0, 0.3]), len(rows)), rng.choice([0, 2]))
    rows = rows[np.hypot(*(rows[:, :2] - seabeds.origin - rng.uniform(0, 600, 2)).T) > rng.choice([0, 110])]
    made = chart.run(rows, scale=rng.choice([5000, 10_000, 25_000]), crs=seabeds.crs, positive="down")
    check_safe(made, rows[:, :2], rows[:, 2])


@pytest.mark.parametrize("seed", range(102, 105))
def test_a_chart_of_a_chart_never_gains_water(seabeds, seed, tmp_path):
    rows = seabeds.survey(seabeds.hills(seed), spacing_m=15, seed=seed)
    large = chart.run(rows, scale=4000, crs=seabeds.crs, positive="down", land_above=1)
    large.save(tmp_path / "large.gpkg")
    small = chart.run(tmp_path / "large.gpkg", scale=12_000)
    check_safe(small, large.soundings.get_coordinates().to_numpy(), large.soundings["depth"].to_numpy())
    for level in small.depth_areas["min_depth"].unique():
        was, now = (c.depth_areas[c.depth_areas["min_depth"] >= level].union_all() for c in (large, small))
        assert (now - was).area < 0.01 or level < 0
    assert small.depth_areas.area.sum() == pytest.approx(large.depth_areas.area.sum())


@pytest.mark.parametrize("seed", range(3))
def test_without_contours_no_sounding_is_shoaler_than_its_triangle(seabeds, seed):
    rng = np.random.default_rng(seed)
    rows = seabeds.survey(lambda x, y: rng.uniform(60, 63, len(x)) + x / 100, seed=seed)
    made = chart.run(rows, scale=5000, crs=seabeds.crs)
    assert made.contours.empty and len(made.soundings) > 20
    triangles = Delaunay(made.soundings.get_coordinates() - seabeds.origin)
    found = triangles.find_simplex(rows[:, :2] - seabeds.origin)
    least = made.soundings["depth"].to_numpy()[triangles.simplices].min(axis=1)
    assert (found >= 0).mean() > 0.8
    assert (rows[found >= 0, 2] >= least[found[found >= 0]] - 1e-6).all()
    assert made.soundings["depth"].min() == pytest.approx(rows[:, 2].min(), abs=0.1)
