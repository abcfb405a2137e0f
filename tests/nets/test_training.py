import subprocess
import sys

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from layermill.errors import Cancelled, OptionError  # noqa: E402
from layermill.nets.checkpoints import Checkpoint  # noqa: E402
from layermill.nets.devices import Device, choose_device  # noqa: E402
from layermill.nets.training import Recipe, train  # noqa: E402


def line(step):
    x = np.random.default_rng(step).normal(size=(32, 2)).astype(np.float32)
    return x, x @ np.float32([[2], [-3]]) + 1


def images(step):
    x = np.random.default_rng(step).normal(size=(4, 3, 8, 8)).astype(np.float32)
    return x, x[:, :2]


def squared(network, x, y):
    return ((network(x) - y) ** 2).mean()


def convolutional():
    torch.manual_seed(0)
    return torch.nn.Sequential(
        torch.nn.Conv2d(3, 2, 3, padding=1), torch.nn.BatchNorm2d(2), torch.nn.Dropout(0.2)
    )


def test_recovers_a_line():
    network = torch.nn.Linear(2, 1)
    history = train(network, line, squared, Recipe(300, learning_rate=0.1, weight_decay=0), device=Device())
    assert history.steps == 300
    assert network.weight[0].tolist() == pytest.approx([2, -3], abs=0.02)


def test_keeps_the_best_weights_even_if_they_are_the_first():
    network = torch.nn.Linear(2, 1)
    start = network.weight.detach().clone()
    history = train(
        network,
        line,
        squared,
        Recipe(20, validations=4),
        validate=lambda n: -(n.weight - start).abs().sum(),
        device=Device(),
    )
    assert history.scored_steps == [0, 5, 10, 15, 20]
    assert torch.equal(network.weight, start)


def test_a_time_budget_ends_the_run():
    assert train(torch.nn.Linear(2, 1), line, squared, Recipe(minutes=0.001)).seconds >= 0.06
    with pytest.raises(OptionError):
        Recipe(minutes=0)


@pytest.mark.parametrize(("key", "steps_left"), [("same", 10), ("other", 20)])
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, key, steps_left):
    recipe, device = Recipe(20, learning_rate=0.05, average_steps=5), choose_device("cpu")
    whole, resumed, path, seen = convolutional(), convolutional(), tmp_path / "state", []
    train(whole, images, squared, recipe, device=device)
    with pytest.raises(Cancelled):
        train(
            convolutional(),
            images,
            squared,
            recipe,
            device=device,
            checkpoint=Checkpoint(path, "same"),
            progress=lambda _, done: done < 0.5,
        )
    train(
        resumed,
        images,
        squared,
        recipe,
        device=device,
        checkpoint=Checkpoint(path, key),
        progress=lambda _, done: seen.append(done),
    )
    assert len(seen) == steps_left
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict())
    assert not path.exists()


def test_imports_without_gis_libraries():
    code = (
        "import sys; sys.modules.update(rasterio=None, shapely=None, pyogrio=None);"
        "import layermill.nets.training, layermill.nets.inference, layermill.nets.encoders"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
