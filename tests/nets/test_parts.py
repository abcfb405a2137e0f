import math

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from layermill.errors import InputError, OptionError  # noqa: E402
from layermill.nets import losses  # noqa: E402
from layermill.nets.devices import Device, choose_device  # noqa: E402
from layermill.nets.inference import Tiling, predict  # noqa: E402
from layermill.nets.weights import load_arrays, pretrained_folder, to_arrays  # noqa: E402


def test_devices(monkeypatch):
    monkeypatch.setenv("LAYERMILL_PRECISION", "fp32")
    assert choose_device("cpu") == Device("cpu", bf16=False)
    with pytest.raises(OptionError, match="not known"):
        choose_device("tpu")
    with pytest.raises(InputError, match="no such GPU"):
        choose_device("cuda:99")


def test_losses_by_hand():
    logits, truth, weights = (
        torch.tensor([math.log(3), 0, 9]),
        torch.tensor([1.0, 0, 0]),
        torch.tensor([1.0, 1, 0]),
    )
    assert losses.binary_cross_entropy(logits, truth, weights) == pytest.approx(-math.log(0.75 * 0.5) / 2)
    assert losses.dice(logits, truth, weights) == pytest.approx(1 - 2.5 / 3.25)
    focal = -(math.log(0.75) / 16 + math.log(0.5) / 4) / 2
    assert losses.binary_focal(logits, truth, weights) == pytest.approx(focal)


def test_tiles_leave_no_seam():
    network = torch.nn.Sequential(torch.nn.Conv2d(2, 4, 5, 2, 2), torch.nn.ConvTranspose2d(4, 3, 4, 2, 1))

    def predictor(images):
        return [network(torch.tensor(images)).detach().numpy()]

    pixels, tiling = np.random.default_rng(0).random((2, 45, 70), np.float32), Tiling(16, 6, 2)
    whole = predict(predictor, pixels, stride=2)
    assert whole.shape == (3, 45, 70)
    for tile in tiling.tiles((45, 70)):
        seen = tiling.with_margin(tile, (45, 70))
        part = predict(predictor, pixels[:, *seen.slices], stride=2)[:, *tile.within(seen)]
        np.testing.assert_allclose(part, whole[:, *tile.slices], atol=1e-5)


def test_weights_from_a_folder_and_as_arrays(tmp_path):
    source, copied = torch.nn.Linear(3, 2), torch.nn.Linear(3, 2)
    with pytest.raises(InputError, match=r"has no model\.safetensors"):
        pretrained_folder(tmp_path)
    load_arrays(copied, to_arrays(source, half=True))
    torch.testing.assert_close(copied.state_dict(), source.state_dict(), atol=1e-3, rtol=0)
    with pytest.raises(InputError, match="give their folder"):
        pretrained_folder("not a/valid/name")


def test_focal_loss_has_a_gradient_where_the_network_is_sure():
    logits = torch.tensor([40.0, -200.0, 0.0], requires_grad=True)
    losses.binary_focal(logits, torch.tensor([1, 0, 1]), gamma=0.5).backward()
    assert logits.grad[:2].tolist() == pytest.approx([0, 0])
    assert logits.grad[2] < 0
