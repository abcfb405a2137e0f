"""The coast, crowds of dangers and the levels of adjoining cells, each generalised on the safe side."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import shapely

from layermill import chart
from layermill.chart.hazards.coast import grow_land
from layermill.chart.hazards.crowds import generalise_dangers
from layermill.chart.render import labels
from layermill.chart.source.features import layer, shapes_of
from layermill.chart.source.geometry import union


def ragged(start, end, roughness, seed):
    xy = np.linspace(start, end, 600)
    xy[1:-1] += np.random.default_rng(seed).uniform(-roughness, roughness, (598, 2))
    return xy


def test_land_only_grows_and_keeps_within_the_sheet():
    sheet = shapely.box(0, 0, 60, 60)
    land = shapely.Polygon([(0, 0), *ragged((20, 0), (25, 60), 0.03, 0), (0, 60)])
    grown, water = grow_land(union(land), union(sheet - land))
    assert (land - grown).area < 1e-6
    assert grown.area - land.area < 60 * 0.08
    assert shapely.get_num_coordinates(grown) < 100
    assert grown.area + water.area == pytest.approx(3600, abs=1e-3)


def test_a_narrow_river_still_leads_to_its_lake():
    river = shapely.Polygon(
        [*ragged((19, 30), (41, 30), 0.012, 1), *ragged((41, 30.06), (19, 30.06), 0.012, 2)]
    )
    water = union([shapely.box(0, 0, 20, 60), river, shapely.Point(45, 30).buffer(5)])
    grown, left = grow_land(union(shapely.box(0, 0, 60, 60) - water), water)
    assert len(shapely.get_parts(left)) == 1
    assert not grown.contains(shapely.Point(45, 30))


@pytest.mark.parametrize("seed", range(3))
def test_every_danger_of_a_crowd_lies_in_something_as_shoal(seed):
    rng = np.random.default_rng(seed)
    depth = np.where(rng.random(80) < 0.2, np.nan, rng.integers(5, 150, 80) / 10)
    xy = np.vstack([rng.normal(0, 3, (79, 2)), (60, 0)])
    source = layer(shapely.points(xy), kind="rock", depth=depth, s57_class="UWTROC", WATLEV=3.0)
    shown = generalise_dangers(source)
    assert len(shown) < 25
    for point, known in zip(shapes_of(source), depth, strict=True):
        over = shown["depth"][shown.covers(point)]
        assert (over.isna() | (over <= known)).any()
    spots = shown[shown.geom_type == "Point"].dropna(subset="depth")
    inks = labels.outlines_of(spots.get_coordinates().to_numpy(), spots["depth"].to_numpy())
    assert shapely.union_all(inks).area == pytest.approx(shapely.area(inks).sum())
    assert shown[shown.intersects(shapely.Point(60, 0))].geom_type.tolist() == ["Point"]


def test_the_shoalest_danger_controls_and_a_drying_rock_beats_a_sounded_one():
    points = shapely.points([(0, 0), (1, 0), (0, 1)])
    sounded = layer(points, kind="rock", depth=[4.0, 2.5, 3.0], s57_class="UWTROC", WATLEV=3.0)
    assert generalise_dangers(sounded)["depth"].tolist() == [2.5, 2.5]
    shown = generalise_dangers(sounded.assign(depth=[4.0, 2.5, np.nan], WATLEV=[3.0, 3.0, 4.0]))
    assert shown["WATLEV"].tolist() == [4, 4]
    assert shown["depth"].isna().all()


def test_a_least_depth_does_not_overprint_the_depth_of_a_danger(seabeds):
    source = seabeds.harbour()
    wreck = seabeds.frame([shapely.Point(458, 296)], kind=["wreck"], depth=[4.0])
    made = chart.run(source | {"dangers": pd.concat([source["dangers"], wreck])}, scale=10_000)
    assert 3.2 in made.soundings["depth"].tolist()
    assert made.summary()["labels_overlapping"] == 0
    assert made.dangers[made.dangers.covers(wreck.geometry[0])]["depth"].tolist() == [4.0]


def test_the_audit_counts_a_danger_depth_as_a_label(seabeds):
    source = seabeds.harbour()
    found = chart.audit(source, source=source, scale=2000).measures["labels_overlapping"]
    twin = seabeds.frame([shapely.Point(331, 480)], kind=["wreck"], depth=[9.0])
    crowded = source | {"dangers": pd.concat([source["dangers"], twin])}
    assert chart.audit(crowded, source=source, scale=2000).measures["labels_overlapping"] > found


def test_adjoining_cells_share_one_set_of_levels(seabeds):
    def cell(south, levels):
        """A slope of 1 in 40, with contours at these levels."""
        limits = [0, *levels, 15]
        return {
            "depth_areas": seabeds.frame(
                [shapely.box(40 * a, south, 40 * b, south + 300) for a, b in pairwise(limits)],
                min_depth=limits[:-1],
                max_depth=limits[1:],
            ),
            "contours": seabeds.frame(
                [shapely.LineString([(40 * z, south), (40 * z, south + 300)]) for z in levels], depth=levels
            ),
        }

    made = chart.run([cell(0, [2, 5, 10]), cell(300, [1.8, 3.6, 5.4, 9.1])], scale=10_000)
    assert made.contours["depth"].tolist() == [1.8, 5, 9.1]
    assert (made.contours.length < 660).all()
