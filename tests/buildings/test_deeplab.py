import numpy as np
import pytest
import shapely

torch = pytest.importorskip("torch")

from safetensors.torch import save_file  # noqa: E402

from layermill.buildings.net.deeplab import EXAMPLE, DeepLab  # noqa: E402
from layermill.buildings.net.pyramids import PYRAMIDS, dilated_chain  # noqa: E402
from layermill.buildings.net.targets import BODY, DIRECTION, DISTANCE, OUTLINE, rasterize_targets  # noqa: E402
from layermill.buildings.training.network import pretrained_network  # noqa: E402
from layermill.errors import InputError  # noqa: E402
from layermill.nets.runtime import load_predictor  # noqa: E402
from layermill.nets.torch_ops import Network  # noqa: E402
from layermill.nets.weights import to_arrays  # noqa: E402


def reached(rates):
    """The offsets along a row that one output cell reads."""
    chain = Network(
        lambda ops, x: ops.concat(dilated_chain(ops, x, "chain", 1, rates, dense=True)),
        [np.ones((1, 1, 1, 1), np.float32)],
    )
    for parameter in chain.parameters():
        parameter.data.fill_(0.1)
    x = torch.ones(1, 1, 1, 101, requires_grad=True)
    chain(x)[0, :, 0, 50].sum().backward()
    return set((x.grad[0, 0, 0].nonzero().ravel() - 50).tolist())


def test_the_dentate_chains_reach_what_their_rates_allow():
    sixes, coprime = PYRAMIDS["dentate"].rates
    assert reached(sixes) == set(range(-36, 37, 6))
    assert reached(coprime) == {
        17 * a + 11 * b + 4 * c for a, b, c in np.subtract(list(np.ndindex(3, 3, 3)), 1)
    }


@pytest.mark.parametrize(
    ("encoder", "pyramid"), [("resnet18", "dense"), ("mini", "augmented"), ("resnetv2_101", "dentate")]
)
def test_onnxruntime_runs_each_network_as_torch_does(encoder, pyramid):
    torch.manual_seed(0)
    deeplab, rgb = DeepLab(encoder, pyramid), torch.rand(2, 3, 32, 48) * 255
    network = Network(deeplab, EXAMPLE).train()
    with torch.no_grad():
        network(rgb)  # gives the batch norms something to fold
        expected = network.eval()(rgb)
        assert expected.shape == (2, 5, 16, 24)
    (found,) = load_predictor(deeplab, to_arrays(network), [rgb.numpy()], "cpu")(rgb.numpy())
    np.testing.assert_allclose(found, expected, atol=1e-3, rtol=1e-3)


def test_an_encoder_takes_its_weights_from_a_folder(tmp_path):
    source = pretrained_network(DeepLab("mini", "dense"), None, seed=1).encoder
    save_file(source.state_dict(), tmp_path / "model.safetensors")
    loaded = pretrained_network(DeepLab("mini", "dense"), tmp_path, seed=2).encoder
    torch.testing.assert_close(loaded.state_dict(), source.state_dict())
    with pytest.raises(InputError, match="not weights of resnet18"):
        pretrained_network(DeepLab("resnet18", "dense"), tmp_path, seed=0)


def test_targets_of_two_houses_with_one_wall():
    targets = rasterize_targets(
        np.array([shapely.box(2, 2, 12, 18), shapely.box(12, 2, 22.5, 18)]), np.ones((20, 26))
    )
    assert targets[BODY, 10].sum() == pytest.approx(20.5)
    assert targets[OUTLINE, 10, [7, 11, 12, 17]].tolist() == [0, 1, 1, 0]
    assert targets[DISTANCE, 10, [6, 11]].tolist() == pytest.approx([0.9, 0.1])
    assert targets[DIRECTION, 10, 7].tolist() == pytest.approx([1, 0.5])
