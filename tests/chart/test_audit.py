"""Each kind of fault is planted in a good chart, and the audit must find it there."""

import numpy as np
import pandas as pd
import pytest
import shapely

from layermill import LayermillError, chart
from layermill.chart.source import surface


@pytest.fixture(scope="module")
def source(seabeds):
    return seabeds.harbour()


@pytest.fixture(scope="module")
def made(source):
    return chart.run(source, scale=10_000)


@pytest.fixture
def layers(made):
    return {
        name: getattr(made, name).copy()
        for name in ("soundings", "contours", "depth_areas", "land", "dangers")
    }


def faults(layers, source, kind):
    audited = chart.audit(layers, source=source, scale=10_000)
    assert not audited.passed
    return audited.findings[audited.findings["kind"] == kind]


def place(seabeds, x, y):
    return shapely.Point(seabeds.origin + np.array([x, y]))


def test_the_chart_as_made_passes_and_so_does_its_source(layers, source):
    assert chart.audit(layers, source=source, scale=10_000).passed
    itself = chart.audit(source, source=source, scale=10_000)
    assert itself.passed
    assert itself.measures["water_shoaled"] == pytest.approx(0, abs=1e-9)
    assert itself.measures["representativeness"] == pytest.approx(1)
    assert itself.measures["assurance"] == 1


def test_a_contour_moved_toward_the_shore(seabeds, source):
    bite = seabeds.frame([shapely.box(180, 100, 200, 200)]).geometry[0]
    areas, contours = source["depth_areas"].copy(), source["contours"].copy()
    areas.loc[[1, 2], "geometry"] = [areas.geometry[1] - bite, areas.geometry[2] | bite]
    contours.loc[1, "geometry"] = shapely.line_merge(areas.geometry[1] & areas.geometry[2])
    audited = chart.audit(source | {"depth_areas": areas, "contours": contours}, source=source, scale=10_000)
    found = audited.findings[audited.findings["kind"] == "deepened_area"]
    assert found.area.sum() == pytest.approx(2000)
    assert audited.measures["deepened_length_cm"] == pytest.approx(1.4, abs=0.01)  # 2 + 10 + 2 mm


def test_a_source_without_areas_is_held_to_its_contours(seabeds, source):
    bare = {name: source[name] for name in ("soundings", "contours")}
    bite = seabeds.frame([shapely.box(197, 100, 200, 200)]).geometry[0]
    areas = source["depth_areas"].copy()
    assert chart.audit(source, source=bare, scale=10_000).vetoes["deepened_area"] == 0
    areas.loc[[1, 2], "geometry"] = [areas.geometry[1] - bite, areas.geometry[2] | bite]
    assert faults(source | {"depth_areas": areas}, bare, "deepened_area").length.sum() == pytest.approx(
        100, abs=1
    )


def test_deep_water_between_shoal_soundings(seabeds):
    rows = seabeds.survey(lambda x, y: 1 + x / 40, spacing_m=10, jitter=0)
    made = chart.run(rows, scale=10_000, crs=seabeds.crs, levels=[5, 10])
    layers = {name: getattr(made, name) for name in ("soundings", "contours", "depth_areas")}
    lane = seabeds.frame([shapely.box(52, 102, 58, 108)], min_depth=[10.0], max_depth=[20.0])
    areas = made.depth_areas.set_geometry(made.depth_areas.difference(lane.geometry[0]))
    audited = chart.audit(
        layers | {"depth_areas": pd.concat([areas, lane])}, source=rows, scale=10_000, crs=seabeds.crs
    )
    assert audited.faults == "unsupported depth (1)"


def test_a_dense_surveys_rim_in_the_deepest_band_is_never_written(seabeds, monkeypatch):
    monkeypatch.setattr(surface, "_banded_rim", lambda *_: [])
    rows = seabeds.survey(lambda x, y: 1 + x / 40, spacing_m=5, jitter=0)
    with pytest.raises(LayermillError, match="unsupported depth"):
        chart.run(rows, scale=50_000, crs=seabeds.crs, levels=[5, 10])


def test_water_given_up_is_measured_but_is_no_fault(source):
    areas = source["depth_areas"].copy()
    areas.loc[1, "min_depth"] = 0
    audited = chart.audit(
        source | {"depth_areas": areas, "contours": source["contours"][1:]}, source=source, scale=10_000
    )
    assert audited.passed
    assert audited.measures["water_shoaled"] == pytest.approx(1 / 6)


def test_a_removed_shoal(seabeds, layers, source):
    areas, top = layers["depth_areas"], place(seabeds, 450, 300)
    areas.loc[areas.distance(top) < 40, ["min_depth", "max_depth"]] = [10, 20]
    layers["soundings"] = layers["soundings"][layers["soundings"].distance(top) > 20]
    assert faults(layers, source, "deepened_area").contains(top).any()
    assert len(faults(layers, source, "unsafe_sounding")) == 2


def test_a_shoal_that_does_not_show_its_least_depth(seabeds, layers, source):
    top, soundings = place(seabeds, 450, 300), layers["soundings"]
    soundings.loc[soundings.distance(top) < 1, ["depth", "geometry"]] = [4.4, place(seabeds, 455, 304)]
    assert faults(layers, source, "missing_least_depth").distance(top).tolist() == pytest.approx(
        [0], abs=1e-6
    )


@pytest.mark.parametrize(
    ("hidden", "kind"), [((150, 110, 11.0), "triangle_test"), ((150, 52, 13.0), "edge_test")]
)
def test_a_shoaler_sounding_left_out(seabeds, hidden, kind):
    rows = np.array([(50, 50, 14.0), (250, 50, 15.0), (150, 250, 12.0), hidden])
    soundings = seabeds.frame(shapely.points(rows[:, :2]), depth=rows[:, 2])
    areas = seabeds.frame([shapely.box(0, 0, 300, 300)], min_depth=[10], max_depth=[20])
    audited = chart.audit(
        {"soundings": soundings[:3], "depth_areas": areas},
        source={"soundings": soundings, "depth_areas": areas},
        scale=10_000,
    )
    assert audited.findings["kind"].tolist() == [kind]
    assert audited.findings.geometry[0].distance(soundings.geometry[3]) < 1e-6


def test_a_sounding_deeper_than_its_area(layers, source):
    areas = layers["depth_areas"]
    areas.loc[areas["min_depth"] == 10, "max_depth"] = 15
    assert len(faults(layers, source, "contradiction")) == (layers["soundings"]["depth"] > 15).sum() > 0


@pytest.mark.parametrize(("shift_m", "change_m"), [(3, 0), (0, 0.1), (0, -0.4)])
def test_a_sounding_moved_or_altered(layers, source, shift_m, change_m):
    soundings = layers["soundings"]
    at = soundings["depth"].idxmax()
    soundings.loc[at, ["depth", "geometry"]] = [
        soundings["depth"][at] + change_m,
        soundings.translate(-shift_m)[at],
    ]
    assert len(faults(layers, source, "invented_depth")) == 1


def test_a_danger_dropped_deepened_or_given_a_depth(layers, source):
    dangers = layers["dangers"]
    for altered in (dangers[:1], dangers.assign(depth=[8.6, np.nan]), dangers.assign(depth=[8.5, 2.0])):
        assert len(faults(layers | {"dangers": altered}, source, "lost_danger")) == 1


@pytest.mark.parametrize("middle", [(100, 300), (90, 310)])
def test_contours_that_cross_at_a_vertex_or_between(seabeds, source, middle):
    lines = [
        shapely.LineString([(100, 0), (100, 300), (100, 600)]),
        shapely.LineString([(200, 0), middle, (50, 600)]),
    ]
    assert (
        len(faults(source | {"contours": seabeds.frame(lines, depth=[5, 10])}, source, "crossing_contours"))
        == 1
    )


def test_a_contour_that_strays_from_its_areas(source):
    strayed = source["contours"].set_geometry(source["contours"].translate(-30))
    assert (
        len(faults(source | {"contours": strayed}, source, "misplaced_contour")) == 2
    )  # not the ring, now deep


def test_a_gap_an_overlap_and_missing_land(seabeds, layers, source):
    spot, areas = place(seabeds, 300, 100).buffer(5), layers["depth_areas"]
    holed = areas.set_geometry(areas.difference(spot))
    doubled = pd.concat([areas, areas[:1].set_geometry([spot], crs=areas.crs)])
    for altered in (holed, doubled):
        assert faults(
            layers | {"depth_areas": altered}, source, "gap_or_overlap"
        ).area.sum() == pytest.approx(spot.area)
    del layers["land"]
    assert faults(layers, source, "gap_or_overlap").area.sum() == pytest.approx(80 * 600)


def test_water_charted_over_land_or_over_a_survey_gap(seabeds, layers, source):
    islet = seabeds.frame([shapely.Point(300, 100).buffer(8)])
    holed = source["depth_areas"].set_geometry(source["depth_areas"].difference(islet.geometry[0]))
    with_land = source | {"depth_areas": holed, "land": pd.concat([source["land"], islet])}
    assert faults(layers, with_land, "deepened_area")["detail"].str.contains("land").all()
    assert len(faults(layers, source | {"depth_areas": holed, "unsurveyed": islet}, "charted_gap")) == 1


def test_overlapping_and_cut_labels_are_findings_but_no_veto(seabeds, source):
    soundings = seabeds.frame(
        shapely.points([(300, 50), (330, 60), (300, 150), (210, 400)]), depth=[12.0, 13.0, 14.0, 11.0]
    )
    both = source | {"soundings": soundings}
    audited = chart.audit(both, source=both, scale=10_000)
    assert audited.passed
    assert (audited.measures["labels_overlapping"], audited.measures["labels_cut"]) == (2, 1)


def test_noaas_own_smaller_chart_is_not_safe(data):
    cells = data / "chart/enc"
    audited = chart.audit(cells / "US4HA23M", source=cells / "US5HA24M")
    assert (audited.measures["soundings"], audited.measures["labels_cut"]) == (227, 54)
    assert audited.vetoes["unsafe_sounding"] == 3
    assert audited.vetoes["deepened_area"] > 0
