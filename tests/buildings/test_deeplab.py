import numpy as np
import pytest
import shapely

torch = pytest.importorskip("torch")

from layermill.buildings.net.deeplab import DeepLab  # noqa: E402
from layermill.buildings.net.pyramids import PYRAMIDS  # noqa: E402
from layermill.buildings.net.targets import BODY, DIRECTION, DISTANCE, OUTLINE, rasterize_targets  # noqa: E402


def reached(chain):
    """The offsets along a row that one output cell reads."""
    for parameter in chain.eval().parameters():
        parameter.data.fill_(0.1)
    x = torch.ones(1, 1, 1, 101, requires_grad=True)
    chain(x)[0, :, 0, 50].sum().backward()
    return set((x.grad[0, 0, 0].nonzero().ravel() - 50).tolist())


def test_the_dentate_chains_reach_what_their_rates_allow():
    sixes, coprime = PYRAMIDS["dentate"](1, 1).branches[:2]
    assert reached(sixes) == set(range(-36, 37, 6))
    assert reached(coprime) == {
        17 * a + 11 * b + 4 * c for a, b, c in np.subtract(list(np.ndindex(3, 3, 3)), 1)
    }


@pytest.mark.parametrize(
    ("encoder", "pyramid"), [("resnet18", "dense"), ("mini", "augmented"), ("resnetv2_101", "dentate")]
)
def test_folding_changes_no_output(encoder, pyramid):
    torch.manual_seed(0)
    network, rgb = DeepLab(encoder, pyramid), torch.rand(2, 3, 32, 48) * 255
    with torch.no_grad():
        network(rgb)  # gives the batch norms something to fold
        expected = network.eval()(rgb)
        assert expected.shape == (2, 5, 16, 24)
        torch.testing.assert_close(network.fold_batch_norms()(rgb), expected, atol=1e-3, rtol=1e-3)


def test_targets_of_two_houses_with_one_wall():
    targets = rasterize_targets(
        np.array([shapely.box(2, 2, 12, 18), shapely.box(12, 2, 22.5, 18)]), np.ones((20, 26))
    )
    assert targets[BODY, 10].sum() == pytest.approx(20.5)
    assert targets[OUTLINE, 10, [7, 11, 12, 17]].tolist() == [0, 1, 1, 0]
    assert targets[DISTANCE, 10, [6, 11]].tolist() == pytest.approx([0.9, 0.1])
    assert targets[DIRECTION, 10, 7].tolist() == pytest.approx([1, 0.5])
