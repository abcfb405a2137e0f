import numpy as np
import pytest
from affine import Affine
from scipy import ndimage
from skimage.transform import AffineTransform, warp

from layermill.gis.georef.placement import apply_affine
from layermill.gis.ops.registration import NotAligned, Registration, register


def blobs(seed, shape=(420, 480)):
    return (ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 4) > 0.04).astype(float)


def moved(picture, transform):
    """By scikit-image, which counts from the first pixel's centre."""
    centred = Affine.translation(-0.5, -0.5) @ ~transform @ Affine.translation(0.5, 0.5)
    return warp(picture, AffineTransform(np.reshape(centred[:9], (3, 3))))


@pytest.mark.parametrize(
    "truth",
    [Affine.translation(3.4, -7.2), Affine.translation(70, -45) @ Affine.rotation(4) @ Affine.scale(0.92)],
)
def test_a_known_transform_is_recovered_despite_inverted_tones_and_change(truth):
    fixed = blobs(0)
    changed = fixed.copy()
    changed[:150, :150] = blobs(1)[:150, :150]
    found = register(fixed, 1 - moved(changed, truth))
    points = np.array([[60.0, 60], [400, 80], [240, 380]])
    assert np.abs(apply_affine(found.transform, points) - apply_affine(truth, points)).max() < 0.5
    assert found.residual_px < 1


@pytest.mark.parametrize("other", [blobs(5), np.zeros((420, 480))])
def test_another_place_is_refused(other):
    with pytest.raises(NotAligned):
        register(blobs(0), other)


def test_a_fit_on_overviews_scales_to_the_images():
    fit = Registration(Affine.translation(1, 2), 0.5, 9).enlarged(((10, 10), (40, 40)), ((10, 10), (20, 20)))
    assert fit.transform @ (8, 8) == (6, 8)
    assert fit.residual_px == 2
