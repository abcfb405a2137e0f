import json

import geopandas as gpd
import numpy as np
import pytest
import shapely
from affine import Affine

from layermill import InputError, OptionError, landuse
from layermill.landuse.accuracy.design import allocate
from layermill.landuse.accuracy.estimates import Estimates


def judged(points, truth):
    """The points of a map without a CRS, with their class from an array."""
    return points.assign(**{"class": truth[points.geometry.y.astype(int), points.geometry.x.astype(int)]})


@pytest.fixture(scope="module")
def maps():
    """A truth with a rare class, and a map of it with a tenth of its pixels wrong."""
    rng = np.random.default_rng(0)
    truth = np.repeat([1, 2, 3], [36, 21, 3])[:, None].repeat(60, 1).astype("uint8")
    return truth, np.where(rng.random(truth.shape) < 0.15, rng.integers(1, 4, truth.shape), truth)


def test_the_worked_example_of_olofsson():
    counts = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    areas_m2 = np.array([200_000, 150_000, 3_200_000, 6_450_000]) * 900.0
    mapped, truth = np.divmod(np.repeat(np.arange(16), counts.ravel()), 4)
    weights = (areas_m2 / counts.sum(axis=1))[mapped]
    summary = Estimates(mapped, weights, mapped, truth, tuple("abcd"), areas_m2, "metres").summary()
    adjusted = [row["adjusted_m2"] / 1e4 for row in summary["areas"]]
    margins = [np.ptp(row["interval_95"]) / 2e4 for row in summary["areas"]]
    assert adjusted == pytest.approx([21_158, 11_686, 285_770, 581_386], abs=1)
    assert margins == pytest.approx([6158, 3756, 15_510, 16_282], abs=1)
    assert summary["interval_95"] == pytest.approx([0.93, 0.965], abs=0.003)
    first = summary["classes"][0]
    assert first["users_interval_95"] == pytest.approx([0.88 - 0.074, 0.88 + 0.074], abs=0.002)
    assert first["producers_interval_95"] == pytest.approx([0.75 - 0.21, 0.75 + 0.21], abs=0.006)


def test_allocation_is_proportional_above_a_minimum_and_within_each_stratum():
    pixels = np.array([9000, 3000, 200, 7])
    assert allocate(pixels * 1.0, pixels, 457, 50).tolist() == [300, 100, 50, 7]
    assert allocate(pixels[:3] * 1.0, pixels[:3], 31, 50).tolist() == [11, 10, 10]
    with pytest.raises(OptionError, match="4 classes"):
        allocate(pixels * 1.0, pixels, 7, 50)


@pytest.mark.parametrize("other_map", [False, True])
def test_intervals_hold_the_true_area_and_accuracy(maps, other_map):
    truth, mapped = maps
    scored = np.roll(mapped, 5, axis=0) if other_map else mapped
    held = []
    for seed in range(30):
        points = judged(landuse.sample(mapped, points=300, seed=seed).points, truth)
        summary = landuse.score(scored, truth=points).summary()
        intervals = [summary["interval_95"], *(row["interval_95"] for row in summary["areas"])]
        wanted = [np.mean(scored == truth), *np.bincount(truth.ravel())[1:]]
        held += [low <= value <= high for value, (low, high) in zip(wanted, intervals, strict=True)]
    assert 0.85 < np.mean(held) < 1


def test_a_sample_is_sized_for_a_standard_error(maps):
    truth, mapped = maps
    points = landuse.sample(mapped, standard_error=0.01, expected_accuracy=0.9).points
    assert len(points) == pytest.approx(900, abs=2)
    low, high = landuse.score(mapped, truth=judged(points, truth)).summary()["interval_95"]
    assert 0.007 < (high - low) / 2 / 1.96 < 0.011


def test_points_not_judged_are_named_and_a_stratum_without_any_is_refused(maps):
    truth, mapped = maps
    points = landuse.sample(mapped, points=200).points
    with pytest.raises(InputError, match="have a 'class' in.*Fill in the true class"):
        landuse.score(mapped, truth=points)
    points = judged(points, truth).astype({"class": float})
    whole = landuse.score(mapped, truth=points[20:]).summary()
    points.loc[:19, "class"] = np.nan
    partly = landuse.score(mapped, truth=points).summary()
    assert partly["areas"] == whole["areas"]
    assert partly["passed_over"][0]["count"] == 20
    with pytest.raises(InputError, match="cover only"):
        landuse.score(mapped, truth=points[points["stratum"] != "2"])


def test_weights_may_have_decimal_commas_but_no_gaps(maps):
    truth, mapped = maps
    points = judged(landuse.sample(mapped, points=200).points, truth)
    typed = points.assign(weight=points["weight"].astype("string").str.replace(".", ","))
    expected = landuse.score(mapped, truth=points).summary()["overall_accuracy"]
    assert landuse.score(mapped, truth=typed).summary()["overall_accuracy"] == pytest.approx(expected)
    typed.loc[3, "weight"] = "#N/A"
    with pytest.raises(InputError, match="positive weight: 4"):
        landuse.score(mapped, truth=typed)


def test_a_sample_without_errors_does_not_claim_certainty(maps):
    truth, _ = maps
    summary = landuse.score(truth, truth=judged(landuse.sample(truth, points=90).points, truth)).summary()
    assert summary["interval_95"][0] < 0.97
    assert all(row["interval_95"][0] < row["area_m2"] < row["interval_95"][1] for row in summary["areas"])


def test_pixels_in_degrees_weigh_as_the_ground_does(geotiff):
    path = geotiff(np.ones((600, 20), "uint8"), crs=4326, transform=Affine(0.1, 0, 0, 0, -0.1, 60))
    points = landuse.sample(path, points=4000).points
    points["class"] = np.where(points.geometry.y > 30, 2, 1)
    _, north = landuse.score(path, truth=points).summary()["areas"]
    assert north["adjusted_m2"] / points["weight"].sum() == pytest.approx(1 - 0.5 / 0.866, abs=0.025)


@pytest.mark.parametrize("form", ["tif", "gpkg"])
def test_from_map_to_hectares_by_commands(cli, fields, geotiff, tmp_path, form):
    mapped = landuse.run(geotiff(fields.image), labels=fields.placed, skip_validation=True)
    mapped.save(path := tmp_path / f"map.{form}")
    cli("landuse", "sample", path, "--points", 90, "-o", tmp_path / "s.gpkg", "--report", tmp_path / "s.html")
    points = gpd.read_file(tmp_path / "s.gpkg", layer="sample")
    assert points["class"].isna().all()
    assert points["weight"].sum() == pytest.approx(960**2, rel=0.01)
    points["class"] = points["stratum"].str.upper().replace("林地", "Water")
    points.to_crs(4326).to_file(truth := tmp_path / "judged.geojson")
    found = cli("landuse", "score", path, "--truth", truth, "--json", "--report", tmp_path / "r.html")
    areas = {row["class"]: row["adjusted_m2"] for row in json.loads(found.stdout)["areas"]}
    assert areas == pytest.approx({"water": 614_400, "<b>=crop": 307_200, "林地": 0}, rel=0.03)
    assert "Adjusted (ha)" in (tmp_path / "r.html").read_text("utf-8")

    fields.placed.to_file(tmp_path / "copy.gpkg")
    assert landuse.score(path, truth=tmp_path / "copy.gpkg").summary()["basis"] == "training labels"
    beside = fields.placed.set_geometry(fields.placed.translate(160, 0))
    assert landuse.score(path, truth=beside).summary()["basis"] == "labels"


def test_a_change_map_is_sampled_where_it_changed_and_where_it_did_not(tmp_path):
    path = tmp_path / "change.gpkg"
    patch = {"from_class": ["forest"], "to_class": ["water"]}
    gpd.GeoDataFrame(patch, geometry=[shapely.box(5e5, 0, 500_100, 100)], crs=32650).to_file(
        path, layer="change"
    )
    with pytest.raises(InputError, match="what ground was compared"):
        landuse.sample(path, points=100)
    gpd.GeoSeries([shapely.box(5e5, 0, 501_000, 1000)], crs=32650).to_file(path, layer="mapped_area")
    points = landuse.sample(path, points=200).points
    assert points["stratum"].value_counts().to_dict() == {"no change": 150, "forest to water": 50}
    areas = landuse.score(path, truth=points.assign(**{"class": points["stratum"]})).summary()["areas"]
    assert [row["adjusted_m2"] for row in areas] == pytest.approx([10_000, 990_000], rel=0.01)
