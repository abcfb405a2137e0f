"""A new survey against a chart: compared with it, laid over it, or in its place. Gaps stay gaps."""

import json

import numpy as np
import pytest
import shapely
from click.testing import CliRunner
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from layermill import InputError, chart
from layermill.chart.resurvey.fliers import spike_heights
from layermill.cli.main import main


def slope(x, y):
    return np.interp(x, [0, 100, 200, 600], [0.3, 5, 10, 19])


def bump(x, y, at, height, width=15):
    return height * np.exp(-((np.hypot(x - at[0], y - at[1]) / width) ** 2))


@pytest.fixture(scope="module")
def harbour(seabeds):
    return seabeds.harbour()


def places(findings, kind, seabeds):
    rows = findings[findings["kind"] == kind]
    return shapely.get_coordinates(rows.geometry) - seabeds.origin


def test_shoals_are_ranked_and_deeps_and_fliers_found(seabeds, harbour):
    def changed(x, y):
        shoals = bump(x, y, (300, 100), 3) + bump(x, y, (520, 520), 12)
        return slope(x, y) - shoals + bump(x, y, (280, 380), 9, 25)

    rows = seabeds.survey(changed, spacing_m=5, jitter=0)
    rows = rows[np.hypot(*(rows[:, :2] - seabeds.origin - [450, 300]).T) > 40]
    spike = np.flatnonzero((rows[:, :2] - seabeds.origin == [550, 150]).all(axis=1))
    rows[spike, 2] -= 2.5
    found = chart.compare(harbour, survey=rows, scale=10_000, crs=seabeds.crs).findings
    assert places(found, "shoaler", seabeds) == pytest.approx(np.array([[520, 520], [300, 100], [550, 150]]))
    assert found.query("kind == 'shoaler'")["possible_flier"].tolist() == [False, False, True]
    assert places(found, "flier", seabeds) == pytest.approx(np.array([[550, 150]]))
    assert np.hypot(*(places(found, "deeper", seabeds) - [280, 380]).T).min() < 15
    assert found["depth"][0] == pytest.approx(5.2)


def test_fliers_are_those_that_all_distances_show():
    rng = np.random.default_rng(0)
    xy = rng.uniform(0, 100, (600, 2))
    xy[:20] = xy[20:40]  # sounded twice
    depth = 20 + rng.normal(0, 0.2, 600) + rng.uniform(-4, 4, 600) * (rng.random(600) < 0.15)
    tolerance = rng.uniform(0.1, 0.7, 600)
    apart = cdist(xy, xy) + np.diag(np.full(600, np.inf))
    around = depth[np.argsort(apart, axis=1)[:, :8]]
    height = np.clip(depth, around.min(axis=1), around.max(axis=1)) - depth
    is_flier = np.abs(height) > np.max([np.ones(600), 3 * tolerance, 2 * np.ptp(around, axis=1)], axis=0)
    assert is_flier.sum() > 10
    assert spike_heights(cKDTree(xy), depth, tolerance) == pytest.approx(height * is_flier)


def test_a_survey_does_not_contradict_its_own_chart(seabeds):
    rows = seabeds.survey(slope)
    made = chart.run(rows, scale=10_000, crs=seabeds.crs)
    assert chart.compare(made, survey=rows, crs=seabeds.crs).findings.empty
    with pytest.raises(InputError, match="no sounding lies in the water"):
        chart.compare(made, survey=rows + np.array([9000, 0, 0]), crs=seabeds.crs)


@pytest.mark.parametrize(("uncertainty", "count"), [(0.2, 1), (2.5, 0)])
def test_the_command_heeds_a_surveys_uncertainty(seabeds, harbour, tmp_path, uncertainty, count):
    chart.run(harbour, scale=10_000).save(tmp_path / "a.gpkg")
    rows = seabeds.survey(lambda x, y: slope(x, y) - bump(x, y, (240, 120), 2.5), 300, 6, jitter=0)
    table = np.column_stack([rows, np.full(len(rows), uncertainty)])
    np.savetxt(tmp_path / "b.csv", table, delimiter=",", header="x,y,depth,uncertainty", comments="")
    files = [tmp_path / "a.gpkg", "--survey", tmp_path / "b.csv", "-o", tmp_path / "c.gpkg"]
    extra = ["--crs", seabeds.crs, "--json", "-q", "--report", tmp_path / "c.html"]
    done = CliRunner().invoke(main, ["chart", "compare", *map(str, files + extra)])
    assert json.loads(done.stdout)["shoaler"] == count
    assert "<img" in (tmp_path / "c.html").read_text("utf-8")


@pytest.fixture(scope="module")
def dredged(seabeds):
    """A survey of 16 m over the closed shoal and the wreck, which also cuts the 10 m contour."""
    rows = seabeds.survey(lambda x, y: np.full(len(x), 16.0), 360, 6, jitter=0)
    return rows + np.array([150, 180, 0])


def area_at(made, seabeds, x, y):
    place = shapely.Point(seabeds.origin + np.array([x, y]))
    return made.depth_areas[made.depth_areas.contains(place)]["min_depth"].item()


def test_a_survey_supersedes_depths_but_not_dangers(seabeds, harbour, dredged):
    made = chart.run(harbour, supersede=dredged, scale=10_000, crs=seabeds.crs)
    assert [area_at(made, seabeds, *at) for at in ((450, 300), (180, 350), (180, 80))] == [10, 10, 5]
    assert 3.2 not in made.soundings["depth"].tolist()
    assert 8.5 in made.dangers["depth"].tolist()
    ten = shapely.line_merge(made.contours[made.contours["depth"] == 10].union_all())
    assert sum(not part.is_closed for part in shapely.get_parts(ten)) == 1  # it runs on, across both edges
    assert "conflict" not in made.findings["kind"].tolist()
    assert chart.audit(made, source=harbour, supersede=dredged, crs=seabeds.crs).passed
    assert not chart.audit(made, source=harbour).passed


@pytest.mark.parametrize(("first_line", "least"), [(50, 0), (0, 10)])
def test_a_shoal_between_survey_lines_is_not_superseded(seabeds, harbour, first_line, least):
    x, y = np.mgrid[220:590:3, first_line:600:100].reshape(2, -1)
    rows = np.column_stack([x, y, slope(x, y)]) + np.append(seabeds.origin, 0)
    made = chart.run(harbour, supersede=rows, scale=10_000, crs=seabeds.crs)
    assert area_at(made, seabeds, 450, 300) == least
    assert (3.2 in made.soundings["depth"].tolist()) == (least == 0)


def test_labels_do_not_heap_where_a_dense_slope_meets_the_chart(seabeds, harbour):
    rows = seabeds.survey(lambda x, y: slope(x + 150, y) - 0.5, 360, 3, jitter=0) + np.array([150, 180, 0])
    made = chart.run(harbour, supersede=rows, scale=10_000, crs=seabeds.crs)
    assert made.summary()["labels_overlapping"] == 0


def test_a_pit_too_small_to_chart_is_no_finding(seabeds, harbour):
    rows = seabeds.survey(lambda x, y: slope(x, y) + bump(x, y, (287, 387), 9, 12), spacing_m=5, jitter=0)
    found = chart.compare(harbour, survey=rows, scale=10_000, crs=seabeds.crs).findings
    assert (np.hypot(*(places(found, "deeper", seabeds) - [287, 387]).T) > 50).all()


def test_otherwise_the_shoalest_wins_and_conflicts_are_findings(seabeds, harbour, dredged):
    made = chart.run([harbour, dredged], scale=10_000, crs=seabeds.crs)
    assert area_at(made, seabeds, 450, 300) == 0
    assert made.audit.passed and "conflict" in made.findings["kind"].tolist()


@pytest.mark.parametrize(
    ("apart_m", "depth", "scale", "is_bridged"),
    [
        (100, 12, 10_000, True),
        (600, 12, 10_000, False),
        (3000, 12, 200_000, False),
        (3000, 900, 200_000, True),
    ],
)
def test_a_gap_is_bridged_as_far_as_scale_and_depth_justify(seabeds, apart_m, depth, scale, is_bridged):
    along = np.linspace(0, apart_m, 60)
    lines = [np.column_stack([along, np.full(60, y), depth + along / apart_m]) for y in (0, apart_m)]
    made = chart.run(np.vstack(lines) + np.append(seabeds.origin, 0), scale=scale, crs=seabeds.crs)
    middle = shapely.Point(seabeds.origin + apart_m / 2)
    assert (made.depth_areas.contains(middle).any(), made.unsurveyed.contains(middle).any()) == (
        is_bridged,
        not is_bridged,
    )
