"""What the compiler promises beyond the vetoes, and how it is steered."""

import io
from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from PIL import Image

from layermill import Cancelled, InputError, OptionError, chart
from layermill.chart.joint.draft import Draft
from layermill.chart.source.features import concat_layers, layer
from layermill.errors import LayermillError


def depth_area_at(made, seabeds, x, y):
    (row,) = made.depth_areas[
        made.depth_areas.contains(shapely.Point(seabeds.origin + np.array([x, y])))
    ].itertuples()
    return row.min_depth, row.max_depth


def test_a_contour_lies_just_on_the_deep_side_of_a_known_slope(seabeds):
    made = chart.run(seabeds.survey(lambda x, y: 1 + x / 40), scale=10_000, crs=seabeds.crs, levels=[5, 10])
    for level, true_x in ((5, 160), (10, 360)):
        x = made.contours[made.contours["depth"] == level].get_coordinates()["x"] - seabeds.origin[0]
        assert true_x - 10 < x.min() and x.max() < true_x + 15 and len(x) < 25


def test_a_small_shoal_grows_to_hold_its_least_depth(seabeds):
    made = chart.run(seabeds.harbour(), scale=10_000)
    assert 3.2 in made.soundings["depth"].tolist()
    assert depth_area_at(made, seabeds, 467, 300) == (0, 5)
    assert made.summary()["labels_cut"] == made.summary()["labels_overlapping"] == 0
    assert made.dangers[["kind", "s57_class", "WATLEV"]].to_numpy().tolist() == [
        ["wreck", "WRECKS", 3],
        ["rock", "UWTROC", 4],
    ]


def test_shoals_whose_labels_would_overlap_merge_and_show_the_shoaler(seabeds):
    def depth_at(x, y):
        return np.where(
            np.hypot(x - 300, y - 300) < 5, 7.0, np.where(np.hypot(x - 324, y - 300) < 5, 6.0, 15.0)
        )

    made = chart.run(seabeds.survey(depth_at, jitter=0), scale=10_000, crs=seabeds.crs)
    assert len(made.contours) == 1
    assert made.soundings["depth"][made.soundings["depth"] < 10].tolist() == [6.0]


@pytest.mark.parametrize(("spacing_m", "width_m"), [(4, 22), (12, 40)])
def test_a_channel_stays_open(seabeds, spacing_m, width_m):
    def depth_at(x, y):
        return np.where(
            (np.abs(x - 300) < 100) & (np.abs(y - 300 - 30 * np.sin(x / 40)) > width_m / 2), 6.0, 14.0
        )

    made = chart.run(seabeds.survey(depth_at, spacing_m=spacing_m), scale=10_000, crs=seabeds.crs)
    assert (made.depth_areas["min_depth"] == 10).sum() == 1


def test_a_missing_level_is_derived_on_the_safe_side(seabeds):
    made = chart.run(seabeds.harbour(), scale=10_000, levels=[7])
    assert depth_area_at(made, seabeds, 195, 100)[0] == 0  # the source promises only 5 m there
    assert depth_area_at(made, seabeds, 230, 100)[0] == 7


def test_a_silted_sounding_must_be_shown(seabeds):
    source = seabeds.harbour()
    silt = seabeds.frame(shapely.points([(301, 101), (316, 103)]), depth=[9.1, 9.4])
    made = chart.run(source | {"soundings": pd.concat([source["soundings"], silt])}, scale=10_000)
    assert (made.soundings.distance(silt.union_all()) < 1e-6).sum() == 2
    assert {"shoaler_than_its_area", "label_overlap"} <= set(made.findings["kind"])


def test_locked_soundings_and_contours_stay(seabeds, tmp_path):
    source = seabeds.harbour()
    near_contour = source["soundings"].iloc[
        [source["soundings"].distance(source["contours"].geometry[0]).argmin()]
    ]
    ring = source["contours"][2:]
    near_contour.to_file(tmp_path / "keep.gpkg", layer="soundings")
    ring.to_file(tmp_path / "keep.gpkg", layer="contours")
    free, locked = (chart.run(source, scale=10_000, keep=keep) for keep in (None, tmp_path / "keep.gpkg"))
    for made, expected in ((free, False), (locked, True)):
        assert (made.soundings.distance(near_contour.geometry.iloc[0]).min() < 1e-6) == expected
        assert (made.contours.hausdorff_distance(ring.geometry.iloc[0]).min() < 0.1) == expected
    with pytest.raises(InputError, match="no source sounding"):
        chart.run(source, scale=10_000, keep=seabeds.frame([shapely.Point(-40, 300)]))


def test_an_area_clips_every_layer(seabeds):
    area = seabeds.frame([shapely.box(-20, 200, 500, 420)])
    made = chart.run(seabeds.harbour(), scale=10_000, area=area.to_crs(4326))
    assert made.depth_areas.area.sum() == pytest.approx(500 * 220, rel=1e-4)
    assert made.land.area.sum() == pytest.approx(20 * 220, rel=1e-4)
    assert made.soundings.within(area.geometry[0]).all() and made.dangers.empty


def test_a_survey_gap_is_unsurveyed_unless_it_may_be_bridged(seabeds):
    rows = seabeds.survey(lambda x, y: 3 + x / 40)
    middle = shapely.Point(seabeds.origin + 300)
    rows = rows[np.hypot(*(rows[:, :2] - seabeds.origin - 300).T) > 80]
    left, bridged = (chart.run(rows, scale=10_000, crs=seabeds.crs, max_gap=gap) for gap in (None, 200))
    assert left.unsurveyed.contains(middle).any() and left.depth_areas.distance(middle).min() > 55
    assert bridged.depth_areas.contains(middle).any()


def test_nothing_is_interpolated_across_land(seabeds):
    rows = seabeds.survey(lambda x, y: np.where(x < 306, 3.0, 25.0), jitter=0)
    pier = seabeds.frame([shapely.box(304, -50, 308, 650)])
    made = chart.run([rows, {"land": pier}], scale=2500, crs=seabeds.crs)
    assert sorted(made.depth_areas["min_depth"]) == [2, 20]


def test_where_sources_overlap_the_shoalest_wins(seabeds):
    deep = seabeds.survey(lambda x, y: 25 + 0 * x)
    shoal = seabeds.survey(lambda x, y: 8 + 0 * x, side_m=300, spacing_m=50, seed=1)
    for sources in ([deep, shoal], [shoal, deep]):
        made = chart.run(sources, scale=10_000, crs=seabeds.crs)
        assert depth_area_at(made, seabeds, 175, 175) == (5, 10)
        assert depth_area_at(made, seabeds, 500, 500) == (20, 30)
    newer = chart.run([seabeds.harbour(), shoal + np.array([280, 0, 0])], scale=10_000, crs=seabeds.crs)
    assert depth_area_at(newer, seabeds, 350, 125) == (5, 10)


def test_adjoining_surveys_leave_no_seam(seabeds):
    rows = seabeds.survey(lambda x, y: 3 + x / 40)
    west = rows[:, 0] < seabeds.origin[0] + 300
    made = chart.run([rows[west], rows[~west]], scale=10_000, crs=seabeds.crs)
    assert made.depth_areas.union_all().contains(shapely.box(*seabeds.origin + 20, *seabeds.origin + 580))


def test_contours_without_areas_find_their_shoal_side(seabeds):
    source = seabeds.harbour()
    made = chart.run({name: source[name] for name in ("soundings", "contours")}, scale=10_000)
    found = [
        depth_area_at(made, seabeds, x, y)[0] for x, y in ((90, 100), (190, 100), (240, 100), (450, 300))
    ]
    assert found == [0, 5, 10, 0]


def test_a_contour_holds_among_the_soundings_of_another_file(seabeds):
    rows = seabeds.survey(lambda x, y: 12 + 0 * x, spacing_m=20)
    rows = rows[np.hypot(*(rows[:, :2] - seabeds.origin - 300).T) > 32]
    ring = shapely.Point(300, 300).buffer(30).boundary
    lone = shapely.LineString([(50, 100), (550, 100)])
    made = chart.run([rows, seabeds.frame([ring, lone], depth=[5, 10])], scale=10_000, crs=seabeds.crs)
    assert [depth_area_at(made, seabeds, x, y)[0] for x, y in ((300, 300), (300, 100), (100, 500))] == [
        0,
        5,
        10,
    ]


def test_contours_do_not_say_how_high_the_ground_dries(seabeds):
    rings = [shapely.Point(300, 300).buffer(radius).boundary for radius in (40, 90)]
    made = chart.run(seabeds.frame(rings, depth=[0, 5]), scale=10_000)
    assert depth_area_at(made, seabeds, 300, 300) == (-17.1, 0)


def test_the_rim_of_a_dense_survey_is_as_shoal_as_the_water_beside_it(seabeds):
    rows = seabeds.survey(lambda x, y: 1 + x / 40, spacing_m=5, jitter=0)
    areas = chart.run(rows, scale=50_000, crs=seabeds.crs, levels=[5, 10]).depth_areas
    assert (1 + (areas.bounds["minx"] - seabeds.origin[0]) / 40 >= areas["min_depth"]).all()


def test_the_antimeridian_does_not_tear_the_chart(seabeds):
    rows = seabeds.survey(lambda x, y: 1 + x / 40)
    east, north = ((rows[:, :2] - seabeds.origin - 300) / 111_000).T
    signed = np.column_stack([(east + 360) % 360 - 180, north, rows[:, 2]])
    unsigned = np.column_stack([east + 180, north, rows[:, 2]])
    one, other = (chart.run(points, scale=10_000, crs=4326) for points in (signed, unsigned))
    assert np.ptp(one.depth_areas.total_bounds[::2]) < 0.006
    assert one.soundings["depth"].tolist() == other.soundings["depth"].tolist()


def test_drying_heights_are_negative_and_round_up(seabeds):
    rows = seabeds.survey(lambda x, y: np.where(np.hypot(x - 300, y - 300) < 5, 1.21, -4.0), jitter=0)
    made = chart.run(rows, scale=10_000, crs=seabeds.crs, positive="up")
    top = made.soundings.loc[made.soundings["depth"].idxmin()]
    assert (top["depth"], top["label"]) == (-1.3, "1\u0332₃")
    assert depth_area_at(made, seabeds, 300, 300) == (-1.4, 0)


def test_a_higher_assurance_rate_is_approached(seabeds):
    rows = seabeds.survey(seabeds.hills(3))
    low, high = (
        chart.run(rows, scale=4000, crs=seabeds.crs, positive="down", assurance=rate) for rate in (0, 1)
    )
    assert high.summary()["assurance"] > low.summary()["assurance"] + 0.005


def test_a_draft_that_fails_its_audit_is_drawn_again_and_never_returned(seabeds, monkeypatch):
    features, spoilt = Draft.features, [True]

    def with_a_crossing(draft, chosen):
        made = features(draft, chosen)
        across = layer([shapely.LineString([(-25, 1), (5, 2)])], depth=[0.0])
        return (
            replace(made, contours=concat_layers([made.contours, across]))
            if spoilt and spoilt.pop()
            else made
        )

    monkeypatch.setattr(Draft, "features", with_a_crossing)
    assert chart.run(seabeds.harbour(), scale=10_000).audit.passed and not spoilt
    spoilt += [True] * 20
    with pytest.raises(LayermillError, match="crossing contours"):
        chart.run(seabeds.harbour(), scale=10_000)


def test_what_no_source_covers_is_not_drawn_like_deep_water(seabeds):
    rows = seabeds.survey(lambda x, y: 60 + x / 100, spacing_m=30)
    made = chart.run(rows[(rows[:, :2] - seabeds.origin).sum(axis=1) < 600], scale=10_000, crs=seabeds.crs)
    picture = Image.open(io.BytesIO(made._repr_png_())).convert("RGB")
    assert picture.getpixel((int(0.8 * picture.width), int(0.2 * picture.height))) == (226, 226, 226)
    assert (np.asarray(picture) == 255).all(axis=2).mean() > 0.3


def test_bad_options_and_cancelling(seabeds):
    source = seabeds.harbour()
    with pytest.raises(OptionError, match="m across"):
        chart.run(source, scale=10)
    with pytest.raises(OptionError, match="`model`"):
        chart.run(source, scale=10_000, method="joint", model="policy")
    with pytest.raises(Cancelled):
        chart.run(source, scale=10_000, progress=lambda stage, done: stage != "Drawing contours")


@pytest.mark.parametrize(
    ("cell", "scale"), [("US5HA24M", 80_000), ("US5BOSDC", 30_000), ("US5WA22M", 60_000)]
)
def test_real_cells_meet_the_legibility_targets(data, cell, scale):
    found = chart.run(data / "chart/enc" / cell, scale=scale).summary()
    assert found["labels_overlapping"] == 0 and found["labels_cut"] <= 0.1 * found["soundings"]
    assert found["contour_vertices"] <= found["source_contour_vertices"] / 4
    assert found["datum"] == "mean lower low water"


def test_areas_between_track_lines_stay_valid_in_degrees():
    ends = np.random.default_rng(1).uniform(0, 6, (40, 2, 2))
    x, y = np.concatenate([np.linspace(*track, 150) for track in ends]).T
    survey = gpd.GeoDataFrame({"depth": 200 + 30 * x}, geometry=gpd.points_from_xy(x - 20, y + 55), crs=4326)
    made = chart.run(survey, scale=4_000_000)
    assert len(made.unsurveyed) > 10
    assert made.unsurveyed.is_valid.all()
    assert made.depth_areas.is_valid.all()
