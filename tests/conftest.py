import json
import logging
import os
from pathlib import Path

import numpy as np
import pytest
import rasterio
from affine import Affine
from click.testing import CliRunner

from layermill.cli.briefs.telling import brief
from layermill.cli.main import main

# Test processes share the cores, and idle OpenMP threads would spin on them.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
# A real GPU rounds in its own way, and tests compare runs bit for bit.
os.environ["LAYERMILL_DEVICE"] = "cpu"
# Whichever test first compiles a kernel would get one more line of messages.
logging.getLogger("layermill.gis.compiler").disabled = True

WORKFLOWS = ("landuse", "chart", "water", "buildings", "scenes")
UTM = {"crs": "EPSG:32650", "transform": Affine(10, 0, 500_000, 0, -10, 3_000_000)}


@pytest.fixture(scope="session")
def data():
    """The folder of real data. Tests that need it skip without it."""
    folder = os.environ.get("LAYERMILL_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("LAYERMILL_DATA does not name the folder of real data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def cli():
    """Run the command line in this process, and check its exit status."""

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
        assert result.exit_code == status, result.output
        if "--json" in arguments and arguments[0] in WORKFLOWS and result.stdout:
            # So that every summary that a test meets is also put in words.
            assert "None" not in " ".join(brief(*arguments[:2], json.loads(result.stdout))).replace(
                "None of", ""
            )
        return result

    return run


@pytest.fixture
def geotiff(tmp_path):
    """Write (bands, rows, columns) or (rows, columns) as a GeoTIFF, by default with 10 m UTM pixels."""

    def write(pixels, name="image.tif", **profile):
        pixels = np.asarray(pixels)
        pixels = pixels[None] if pixels.ndim == 2 else pixels
        count, height, width = pixels.shape
        shape = {"count": count, "height": height, "width": width, "dtype": pixels.dtype}
        with rasterio.open(tmp_path / name, "w", **{"driver": "GTiff", **shape, **UTM, **profile}) as dataset:
            dataset.write(pixels)
        return tmp_path / name

    return write


@pytest.fixture
def gpu(monkeypatch):
    """`device="auto"` takes a make-believe GPU. It holds for this thread only, so give verbs one job."""
    torch = pytest.importorskip("torch")
    from tests.make_believe import MakeBelieveGpu

    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setenv("LAYERMILL_DEVICE", "mps")
    with MakeBelieveGpu() as mode:
        yield mode
    assert mode.calls > 10, "The GPU was not used."
