"""One definition gives the same answer through onnxruntime as through torch."""

import subprocess
import sys

import numpy as np
import pytest

from layermill.nets.runtime import load_predictor

torch = pytest.importorskip("torch")

from layermill.nets.torch_ops import Network  # noqa: E402
from layermill.nets.weights import to_arrays  # noqa: E402

IMAGES = np.random.default_rng(0).integers(0, 256, (2, 3, 48, 32), np.uint8)
TOKENS = np.random.default_rng(1).normal(size=(2, 5, 8)).astype(np.float32)


def convolutional(ops, rgb):
    x = ops.to_float(rgb) / 128 - ops.constant(np.reshape([0.9, 1, 1.1], (3, 1, 1)))
    x = ops.pixel_unshuffle(x - ops.mean(x, 1) * 0.5, 2, channels=3)
    fine = ops.relu(ops.conv(x, "stem.0", 8, 3, norm="stem.1"))
    x = ops.max_pool(ops.conv(fine, "down", 8, 3, stride=2, bias=True, norm="down_norm"))
    x = ops.conv(x, "dilated", 8, 3, rate=4, padding="replicate") + ops.mean_pool(x, (5, 3))
    x = ops.concat([ops.upsample(x, 4, "bilinear"), ops.upsample(x, 4, "nearest"), fine])
    logits = ops.pixel_shuffle(ops.conv(ops.batch_norm(x, "norm"), "head", 12, bias=True), 2)
    return logits, ops.softmax(logits, 1), ops.to_bytes(ops.sigmoid(logits) * 255)


def attention(ops, tokens):
    heads = ops.linear(ops.layer_norm(tokens, "norm", 1e-6), "project", 12)
    heads = ops.transpose(ops.reshape(heads, (0, 0, 3, -1)), (0, 2, 1, 3))
    mixed = ops.softmax(heads @ ops.transpose(heads, (0, 1, 3, 2)), -1) @ heads
    return ops.gelu(mixed), ops.gelu(mixed, "tanh")


def trained(define, inputs):
    """A network whose batch norms have moved from their first values."""
    network = Network(define, [inputs]).train()
    network(torch.tensor(inputs))
    for parameter in network.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return network.eval()


@pytest.mark.parametrize(("define", "inputs"), [(convolutional, IMAGES), (attention, TOKENS)])
def test_onnxruntime_agrees_with_torch(define, inputs):
    network = trained(define, inputs)
    found = load_predictor(define, to_arrays(network), [inputs[:1, :, :16]], "cpu")(inputs)
    for ours, expected in zip(found, network(torch.tensor(inputs)), strict=True):
        tolerance = 1 if ours.dtype == np.uint8 else 1e-4
        np.testing.assert_allclose(ours.astype(float), expected.detach().double(), atol=tolerance)


def test_a_gpu_runs_the_same_weights(gpu):
    arrays = to_arrays(trained(convolutional, IMAGES))
    on_gpu, on_cpu = (load_predictor(convolutional, arrays, [IMAGES], name) for name in ("auto", "cpu"))
    np.testing.assert_allclose(on_gpu(IMAGES)[1], on_cpu(IMAGES)[1], atol=0.02)


def test_a_cpu_needs_no_torch():
    script = (
        "import sys, numpy\n"
        "from layermill.nets.runtime import load_predictor\n"
        "x = numpy.float32([-1, 2])\n"
        "assert load_predictor(lambda ops, x: ops.relu(x), {}, [x], 'cpu')(x)[0].tolist() == [0, 2]\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_int8_stays_near_float_and_can_be_turned_off(monkeypatch):
    arrays = to_arrays(trained(convolutional, IMAGES))
    exact = load_predictor(convolutional, arrays, [IMAGES], "cpu")(IMAGES)[0]
    coarse = load_predictor(convolutional, arrays, [IMAGES], "cpu", int8=True)(IMAGES)[0]
    assert np.abs(coarse - exact).mean() < 0.05 * exact.std()
    monkeypatch.setenv("LAYERMILL_PRECISION", "fp32")
    assert (load_predictor(convolutional, arrays, [IMAGES], "cpu", int8=True)(IMAGES)[0] == exact).all()
