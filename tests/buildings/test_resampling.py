import numpy as np
import pytest
from PIL import Image

from layermill.buildings.imagery.resampling import bicubic_taps, resampling_first
from layermill.nets.inference import padded, stacked

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("step", [0.2, 0.94, 2.0, 2.9])
def test_a_batch_of_unlike_images_is_resampled_and_mirrored_as_by_pillow(step):
    random = np.random.default_rng(0)
    inputs, expected = [], []
    for left, top, columns, rows, spare in ((0, 0, 41, 30, 0), (7.3, 2.6, 48, 19, 9)):
        right, bottom = left + step * columns, top + step * rows
        height, width = (int(np.ceil(edge)) + spare for edge in (bottom, right))
        planes = random.integers(0, 256, (3, height, width), np.uint8)
        across, down = (
            bicubic_taps(left, right, width, columns, 16),
            bicubic_taps(top, bottom, height, rows, 16),
        )
        inputs.append([planes, *across, *down])
        box = left, top, right, bottom
        resized = [Image.fromarray(plane).resize((columns, rows), Image.BICUBIC, box) for plane in planes]
        expected.append(padded(np.array(resized), 16))
    batch = (torch.as_tensor(stacked(arrays)) for arrays in zip(*inputs, strict=True))
    misses = resampling_first(lambda ops, images: images, None, *batch).numpy() - np.array(expected, int)
    assert np.abs(misses).max() <= 1
    assert np.mean(misses != 0) < 0.01
