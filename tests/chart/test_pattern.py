"""The pattern of soundings, and what the summary says of their assurance."""

import numpy as np
import pytest
from scipy.spatial import cKDTree

from layermill import chart
from layermill.chart.contours.locks import Locks
from layermill.chart.joint.draft import Draft
from layermill.chart.loading import load_seabed
from layermill.chart.soundings.annealing import Annealing
from layermill.chart.soundings.repair import repair
from layermill.chart.soundings.selection import Selection
from layermill.gis.parallel.runner import Runner


def test_a_dense_survey_gets_an_even_pattern_that_opens_with_depth(seabeds):
    noise = np.random.default_rng(0).normal

    def basin(x, y):
        return 2 + 12 * np.exp(-((np.hypot(x - 750, y - 750) / 600) ** 4)) + noise(0, 0.1, len(x))

    rows = seabeds.survey(basin, side_m=1500, spacing_m=7)
    shown = chart.run(rows, scale=10_000, crs=seabeds.crs).soundings
    tree = cKDTree(shown.get_coordinates())
    spacing_mm = tree.query(tree.data, 2)[0][:, 1] / 10
    shoal = spacing_mm[shown["depth"] < 4]
    deep = spacing_mm[shown["depth"] > 12]
    assert np.median(deep) > 1.15 * np.median(shoal)
    assert np.percentile(tree.query(rows[:, :2])[0], 99) / 10 < 1.5 * np.median(spacing_mm)


@pytest.mark.parametrize("jitter", [0, 0.4])
def test_annealing_leaves_the_triangulation_that_a_fresh_one_gives(seabeds, jitter):
    rows = seabeds.survey(seabeds.hills(5), jitter=jitter)
    seabed = load_seabed(rows, 5000, None, {"crs": seabeds.crs, "positive": "down"}, Runner(1))
    draft = Draft(seabed, Locks(), Runner(1))
    edited = repair(draft.constraints, draft.required, draft.base_selection().chosen, thorough=False)
    before = edited.chosen
    chosen = Annealing(edited, draft.required).arrange(0.95)
    fresh = Selection(draft.constraints, chosen, thorough=False)
    assert len(np.setdiff1d(before, chosen)) > 20
    assert np.isin(draft.required, chosen).all()
    assert np.isclose(edited.standings["surface"], fresh.standings["surface"], atol=1e-3).mean() > 0.99


def test_the_summary_explains_an_assurance_that_is_not_reached(seabeds):
    rows = seabeds.survey(seabeds.hills(3))
    short, reached = (
        chart.run(rows, scale=10_000, crs=seabeds.crs, positive="down", assurance=rate) for rate in (1, 0.1)
    )
    assert "short of the 100.0% asked for" in short.summary()["assurance_shortfall"]
    assert "would print on a contour" in short.report().html()
    assert "assurance_shortfall" not in reached.summary()
