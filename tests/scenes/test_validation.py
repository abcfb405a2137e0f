import numpy as np
import pandas as pd
import pytest

from layermill.scenes.matching.accuracy import calibration_error
from layermill.scenes.matching.calibration import Calibration
from layermill.scenes.photos.places import find_places
from layermill.scenes.photos.visits import group_photos

NO_DUPLICATES = np.empty((0, 2), int)


def photos_with(**columns):
    photos = pd.DataFrame(columns).reindex(columns=["group", "time", "lon", "lat"])
    return photos.astype({"time": "datetime64[s]"})


def groups_of(grouping):
    return pd.factorize(grouping.groups)[0].tolist()


def test_habitats_are_held_out_by_site_even_across_classes():
    photos, classes = (
        photos_with(lon=[10, 10.001, 11, 10.0005, 12, 12], lat=50.0),
        np.array([0, 0, 0, 1, 1, 1]),
    )
    photos.loc[5, "lon"] = 13
    kind, places = find_places(photos, classes, "auto")
    grouping = group_photos(photos, classes, kind, NO_DUPLICATES)
    assert (kind, grouping.held_out, grouping.caveat) == ("habitats", "sites", None)
    assert groups_of(grouping) == [0, 0, 1, 0, 2, 3]
    assert np.isnan(places).all()


def test_sites_are_held_out_by_visit_even_over_midnight():
    times = ["2021-01-01 23:50", "2021-06-01 10:00", "2021-01-02 00:10"] * 2
    photos, classes = photos_with(time=times, lon=[1, 1, 1, 2, 2, 2.0], lat=5.0), np.repeat([0, 1], 3)
    grouping = group_photos(photos, classes, "sites", NO_DUPLICATES)
    assert (groups_of(grouping), grouping.held_out, grouping.caveat) == ([0, 1, 0, 2, 3, 2], "visits", None)


def test_single_visits_are_split_but_duplicates_are_not_and_the_score_is_optimistic():
    photos, classes = photos_with(time=["2021-01-01 10:00"] * 6), np.repeat([0, 1], 3)
    grouping = group_photos(photos, classes, "sites", np.array([[0, 2]]))
    assert groups_of(grouping) == [0, 1, 0, 2, 3, 4]
    assert "single visit" in grouping.caveat


def test_named_groups_come_before_exif():
    photos = photos_with(group=list("abab"), time=["2021-01-01"] * 4, lon=1.0, lat=1.0)
    assert groups_of(group_photos(photos, np.array([0, 0, 1, 1]), "habitats", NO_DUPLICATES)) == [0, 1, 0, 1]


def test_a_photo_without_a_fix_stays_with_its_site():
    times = ["2021-01-01 10:00", "2021-01-01 11:00", "2021-01-01 11:01", "2021-05-01 10:00"]
    photos = photos_with(time=times, lon=[1, 2, np.nan, np.nan], lat=5.0)
    assert groups_of(group_photos(photos, np.zeros(4, int), "habitats", NO_DUPLICATES)) == [0, 1, 1, 2]


@pytest.mark.parametrize("kind", ["sites", "habitats"])
def test_a_photo_without_a_group_stays_with_its_companions(kind):
    times = ["2021-01-01 10:00", "2021-02-01 10:00", "2021-01-01 10:05" if kind == "sites" else None]
    photos = photos_with(group=["a", "b", None], time=times, lon=[1, 2, 1.0001], lat=5.0)
    assert groups_of(group_photos(photos, np.zeros(3, int), kind, NO_DUPLICATES)) == [0, 1, 0]


def test_a_site_on_the_antimeridian_with_a_stray_fix():
    photos = photos_with(lon=[179.9995, -179.9995] * 5 + [170, 10], lat=-17.0)
    kind, places = find_places(photos, np.array([0] * 11 + [1]), "auto")
    assert kind == "sites"
    assert (abs(places[0, 0]), places[0, 1]) == pytest.approx((180, -17), abs=1e-3)
    assert places[0, 2] < 120


def test_one_geotagged_photo_does_not_make_a_habitat_a_place():
    photos = photos_with(lon=[1] + [np.nan] * 9 + [2] + [np.nan] * 9).assign(lat=lambda p: p["lon"])
    assert np.isnan(find_places(photos, np.repeat([0, 1], 10), "auto")[1]).all()
    assert find_places(photos, np.repeat([0, 1], 10), "sites")[1][:, 0] == pytest.approx([1, 2])


def test_calibration_recovers_the_true_temperature():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(4000, 5))
    truth = (2.5 * scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    calibration = Calibration.fit(scores, truth, np.ones(4000), np.ones(4000), prior=15)
    confidence = calibration.confidence(scores, scores.argmax(axis=1), np.ones(4000))
    assert calibration.inverse_temperature == pytest.approx(2.5, rel=0.06)
    assert calibration_error(confidence, scores.argmax(axis=1) == truth) < 0.02


@pytest.mark.parametrize(("unknown_further", "usual_photo"), [(0.2, True), (0.01, None)])
def test_known_is_empty_where_validation_cannot_tell(unknown_further, usual_photo):
    novelty = np.linspace(0.1, 0.2, 50)
    calibration = Calibration.fit(np.eye(50), np.arange(50), novelty, novelty + unknown_further, 1)
    assert calibration.known(np.array([0.15, 0.6])).to_numpy(object, na_value=None).tolist() == [
        usual_photo,
        False,
    ]
    usual, strange = calibration.confidence(np.eye(50)[:2], np.arange(2), np.array([0.15, 0.6]))
    assert strange < 0.01 < 0.9 < usual


def test_calibration_error_is_the_mean_gap_of_the_bins():
    assert calibration_error(np.repeat([0.1, 0.3, 0.5, 0.7, 0.9], 2), np.arange(10) > 4) == pytest.approx(
        0.16
    )
