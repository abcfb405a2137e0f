import gzip
import subprocess
import sys
import zipfile

import pytest

from layermill import InputError, open_raster
from layermill.gis.vector.reader import read_vector
from layermill.gis.vector.tables import X_Y, read_table
from layermill.landuse import sample


def test_packed_files_are_refused_by_their_unpacked_size(tmp_path, monkeypatch):
    monkeypatch.setattr("layermill.gis.limits.MAX_UNPACKED_BYTES", 10_000)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"x,y\n" + b"1,2\n" * 5000))
    with zipfile.ZipFile(tmp_path / "a.kmz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("doc.kml", " " * 20_000)
    with pytest.raises(InputError, match="a.csv.gz: is past the limit"):
        read_table(tmp_path / "a.csv.gz", X_Y)
    with pytest.raises(InputError, match="a.kmz: is past the limit"):
        read_vector(tmp_path / "a.kmz")


@pytest.mark.parametrize("what", ["features", "vertices"])
def test_a_layer_past_a_limit_is_refused(monkeypatch, what):
    monkeypatch.setattr(f"layermill.gis.vector.reader.MAX_{what.upper()}", 50)
    with pytest.raises(InputError, match=f"limit of 50 {what}"):
        read_vector(sample.LABELS)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on memory")
@pytest.mark.parametrize(("workflow", "verb"), [("landuse", "segment"), ("water", "run")])
@pytest.mark.parametrize(("side", "bands"), [(900_000, 3), (5000, 5000)])
def test_a_huge_image_is_refused_under_a_memory_cap(tmp_path, workflow, verb, side, bands):
    channels = "".join(f'<VRTRasterBand dataType="Byte" band="{band + 1}"/>' for band in range(bands))
    (path := tmp_path / "huge.vrt").write_text(
        f'<VRTDataset rasterXSize="{side}" rasterYSize="{side}">{channels}</VRTDataset>'
    )
    script = (
        "import resource; resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31)); import layermill.__main__"
    )
    command = [sys.executable, "-c", script, workflow, verb, path, "-o", tmp_path / "out.tif"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert "huge.vrt: is past the limit" in done.stderr


def test_too_many_bands_are_refused_before_any_is_looked_at(tmp_path, monkeypatch):
    monkeypatch.delattr("layermill.gis.raster.sources.describe_bands")
    (tmp_path / "cube.img").write_bytes(bytes(5000))
    (tmp_path / "cube.hdr").write_text("ENVI\nsamples = 1\nlines = 1\nbands = 5000\ndata type = 1\n")
    with pytest.raises(InputError, match="limit of 4,096 bands"):
        open_raster(tmp_path / "cube.hdr")
