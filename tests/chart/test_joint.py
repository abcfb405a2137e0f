"""The joint process, on computed rewards and on learned ones."""

from pathlib import Path

import numpy as np
import pytest

from layermill import InputError, chart
from layermill.chart.compiling import compile_chart
from layermill.chart.contours.locks import Locks
from layermill.chart.joint.actions import Action, Step, optimise
from layermill.chart.joint.draft import Draft
from layermill.chart.loading import load_seabed
from layermill.chart.soundings.repair import repair
from layermill.gis.files import Provenance
from layermill.gis.parallel.runner import Runner


@pytest.fixture(scope="module")
def rows(seabeds):
    return seabeds.survey(seabeds.hills(5))


@pytest.fixture(scope="module")
def reading(seabeds):
    return {"crs": seabeds.crs, "positive": "down"}


@pytest.fixture(scope="module")
def seabed(rows, reading):
    return load_seabed(rows, 3000, None, reading, Runner(1))


def test_following_the_rewards_makes_the_chart_truer_and_uses_every_action(seabed):
    draft, taken = Draft(seabed, Locks(), Runner(1)), set()
    base = draft.base_selection(5)

    def noting(step):
        rewards = step.rewards()
        taken.update(np.flatnonzero(step.possible.any(axis=0)))
        assert (rewards[:, Action.STOP] == 0).all() and (rewards[~step.possible] == -1).all()
        return rewards

    optimise(base, draft.required, draft.editable_contours(), noting)
    base = repair(draft.constraints, draft.required, draft.constraints.shoalest(draft.required, 15))
    chosen = optimise(base, draft.required, draft.editable_contours(), noting)
    assert taken == set(Action)
    assert repair(draft.constraints, draft.required, chosen).losses().sum() < 0.995 * base.losses().sum()


@pytest.mark.parametrize(
    "policy", [lambda step: -Step.rewards(step), lambda step: np.tile([0, 1, 3, 2, -1], (len(step.bends), 1))]
)
def test_no_policy_can_break_a_veto(seabed, policy):
    assert compile_chart(seabed, Provenance("test"), Runner(1), Locks(), policy, 0.95).audit.passed


def test_the_shipped_policy_and_one_saved_by_the_first_version_work(rows, reading, tmp_path):
    pytest.importorskip("torch")
    joint = chart.run(rows, scale=5000, **reading).summary()
    for model in (None, Path(__file__).with_name("policy-0.1.safetensors")):
        learned = chart.run(rows, scale=5000, method="learned", model=model, **reading).summary()
        assert learned["passed"] and learned["representativeness"] > joint["representativeness"] - 0.02
    (tmp_path / "cut").write_bytes(model.read_bytes()[:-9])
    with pytest.raises(InputError, match="damaged"):
        chart.run(rows, scale=5000, model=tmp_path / "cut", **reading)


def test_training_learns_the_rewards_and_its_model_reopens(rows, reading, tmp_path):
    pytest.importorskip("torch")
    trained = chart.train(rows, scale=3000, steps=30, **reading)
    assert trained.curve[-1, 1] > trained.curve[0, 1]
    assert "RMS error" in trained.report().html()
    trained.save(tmp_path / "policy")
    pictures = np.random.default_rng(0).integers(-127, 127, (2, 5, 128, 128), np.int8)
    reopened = chart.Model.load(tmp_path / "policy").policy()
    assert chart.Model.load(tmp_path / "policy").policy() is reopened
    assert np.allclose(reopened.values(pictures), trained.policy().values(pictures), atol=1e-3)
    assert reopened.network.dense.weight.shape == (128, 64 * 13 * 13)


def test_the_policy_trains_and_runs_on_a_gpu(gpu, rows, reading):
    trained = chart.train(rows, scale=3000, steps=10, jobs=1, **reading)
    assert len(chart.run(rows, scale=3000, model=trained, jobs=1, **reading).soundings) > 0
