import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from shapely import box

from layermill import InputError, buildings


def layer(*shapes, crs=32650):
    return gpd.GeoSeries(shapes, crs=crs).translate(500_000, 3_000_000)


def test_scores_worked_out_by_hand():
    truth = layer(box(0, 0, 10, 10), box(20, 0, 30, 10))
    found = layer(box(1, 0, 11, 10), box(50, 0, 55, 10), box(60, 0, 61, 1))
    scores = buildings.score(found, truth.to_crs(4326)).summary()
    expected = {"f1": 0.5, "precision": 90 / 150, "iou": 90 / 260, "polis": 0.5, "boundary_iou": 18 / 116}
    assert {name: scores[name] for name in expected} == pytest.approx(expected, rel=2e-3)
    assert (scores["median_vertices"], scores["right_angles"]) == (4, 1)


def test_one_blob_over_a_terrace_has_full_iou_and_no_match():
    scores = buildings.score(
        layer(box(0, 0, 30, 10)), layer(*(box(x, 0, x + 10, 10) for x in (0, 10, 20)))
    ).summary()
    assert (scores["f1"], scores["iou"]) == pytest.approx((0, 1))


def test_truth_is_cut_to_a_masks_ground(aerial):
    mask = np.zeros((80, 80), np.uint8)
    mask[:40, 40:] = 1
    scores = buildings.score(aerial(mask), layer(box(10, -10, 45, 0), box(50, -10, 60, 0)))
    assert (scores.summary()["f1"], scores.summary()["iou"]) == pytest.approx((1, 1), abs=1e-4)
    assert "<img" in scores.report().html()


def test_layers_of_different_places_are_refused():
    with pytest.raises(InputError, match="shares no ground"):
        buildings.score(layer(box(0, 0, 9, 9)), layer(box(0, 0, 9, 9), crs=32649))
    with pytest.raises(InputError, match="no polygon"):
        buildings.score(layer(box(0, 0, 9, 9)), layer(shapely.Point(1, 1)))


def test_reproduces_spacenet(data):
    folder = data / "buildings/spacenet/scoring"
    cities = buildings.score(folder / "SN2_sample_preds.csv", folder / "SN2_sample_truth.csv").summary()[
        "cities"
    ]
    official = pd.read_csv(folder / "SN2_test_results.csv", nrows=2)[
        ["F1Score", "TruePos", "FalsePos", "FalseNeg"]
    ]
    np.testing.assert_allclose(
        pd.DataFrame(cities)[["f1", "matched", "extra", "missed"]], official.astype(float)
    )
