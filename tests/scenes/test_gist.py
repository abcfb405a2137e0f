import numpy as np
import pytest
from PIL import Image

from layermill.scenes.descriptors.gabor import classic_bank, half_peak_bank
from layermill.scenes.descriptors.gist import gist


def test_half_peaks_of_neighbouring_scales_touch():
    u = np.linspace(0.04, 0.45, 40_001)
    gains = half_peak_bank(u, 0 * u)[:, 0]
    assert u[gains.argmax(axis=1)] == pytest.approx([0.4, 0.2, 0.1, 0.05], abs=1e-4)
    assert np.minimum(gains[:-1], gains[1:]).max(axis=1) == pytest.approx(0.5, abs=1e-3)


def test_half_peaks_of_neighbouring_orientations_touch():
    radius = np.linspace(0.01, 0.5, 5001)
    on_bisector = half_peak_bank(radius * np.cos(np.pi / 16), radius * np.sin(np.pi / 16))[:, :2]
    assert on_bisector.max(axis=2) == pytest.approx(0.5, abs=1e-4)


def test_only_the_classic_bank_overlaps():
    u, v = np.meshgrid(*[np.fft.fftfreq(200)] * 2)
    assert (half_peak_bank(u, v) > 0.5).sum(axis=(0, 1)).max() == 1
    assert (classic_bank(u, v) > 0.5).sum(axis=(0, 1)).max() > 1


def test_the_classic_descriptor_matches_the_authors_code(data):
    folder = data / "scenes" / "gist_reference"
    pixels, expected = (
        np.asarray(Image.open(folder / "demo1.jpg")),
        np.loadtxt(folder / "demo1.lmgist512.txt"),
    )
    assert gist(pixels, "classic", exact=True) == pytest.approx(expected.ravel(), abs=1e-6)
    assert gist(pixels, "classic") == pytest.approx(expected.ravel(), rel=0.01)


def test_a_grating_shows_in_its_own_filter_and_cell():
    pixels = np.full((256, 256), 128.0)
    pixels[:64, 128:192] += 100 * np.sin(2 * np.pi * 0.1 * np.arange(64))[:, None]
    scale, orientation, column, row = np.unravel_index(gist(pixels).argmax(), (4, 8, 4, 4))
    assert (scale, orientation, column, row) == (2, 4, 2, 0)


@pytest.mark.parametrize("bank", ["half-peak", "classic"])
def test_the_fast_descriptor_is_within_one_percent(stripes, bank):
    exact = gist(stripes(20, 0), bank, exact=True)
    assert np.linalg.norm(gist(stripes(20, 0), bank) - exact) < 0.01 * np.linalg.norm(exact)


@pytest.mark.parametrize("shape", [(256, 256), (301, 517, 3), (1, 1, 3)])
def test_a_flat_picture_gives_zeros(shape):
    assert not gist(np.full(shape, 77, np.uint8)).any()
