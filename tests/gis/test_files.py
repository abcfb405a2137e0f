import subprocess
import sys

import numpy as np
import pytest

from layermill import InputError
from layermill.gis.files import Provenance, check_output, writing


def test_an_interrupted_write_leaves_the_earlier_output(tmp_path):
    (path := tmp_path / "map.txt").write_text("earlier")
    with pytest.raises(KeyboardInterrupt), writing(path, Provenance.of("test"), overwrite=True) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("map.txt", "earlier")]


def test_an_input_is_never_replaced(tmp_path):
    (path := tmp_path / "in.tif").write_text("source")
    with (
        pytest.raises(InputError, match="is an input"),
        writing(path, Provenance.of("test", path), overwrite=True),
    ):
        pass


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
@pytest.mark.parametrize("name", ["ids.tif", "objects.gpkg"])
@pytest.mark.parametrize("room", [2000, 30_000])
def test_a_full_disk_leaves_the_earlier_output(geotiff, tmp_path, name, room):
    image = geotiff(np.random.default_rng(0).integers(0, 255, (200, 200), "uint8"))
    (output := tmp_path / name).write_text("earlier")
    script = (
        "import resource, sys, layermill; found = layermill.landuse.segment(sys.argv[1], scale=3);"
        f"found.polygons(); resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}));"
        "found.save(sys.argv[2], overwrite=True)"
    )
    done = subprocess.run([sys.executable, "-B", "-c", script, image, output], capture_output=True, text=True)
    assert "cannot be written" in done.stderr.splitlines()[-1]
    assert output.read_text() == "earlier"
    assert sorted(file.name for file in tmp_path.iterdir()) == sorted(["image.tif", name])


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
@pytest.mark.parametrize(
    "save",
    [
        "found.save(path)",
        "write_layers(path, {'whole': Layer(found.polygons())}, found.provenance, overwrite=False)",
    ],
    ids=["in bulk", "by GDAL"],
)
def test_a_disk_that_fills_up_at_the_spatial_index_is_noticed(geotiff, tmp_path, save):
    image = geotiff(np.random.default_rng(0).integers(0, 255, (100, 100), "uint8"))
    script = (
        "import os, resource, sys, layermill; from layermill.gis.vector.geopackage import *;"
        "found = layermill.landuse.segment(sys.argv[1], scale=3); path = sys.argv[2];"
        f"{save}; room = os.path.getsize(path) - 100_000; os.remove(path);"
        f"resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)); {save}"
    )
    command = [sys.executable, "-B", "-c", script, image, tmp_path / "objects.gpkg"]
    assert "cannot be written" in subprocess.run(command, capture_output=True, text=True).stderr
    assert not (tmp_path / "objects.gpkg").exists()


def test_a_shapefiles_table_is_an_input_too(tmp_path):
    (tmp_path / "s.dbf").write_text("attributes")
    with pytest.raises(InputError, match="is an input"):
        check_output(tmp_path / "s.dbf", overwrite=True, inputs=[tmp_path / "s.shp"])


def test_the_next_write_clears_what_a_killed_one_left(tmp_path):
    script = (
        "import os, sys; from layermill.gis.files import Provenance, writing\n"
        "with writing(sys.argv[1], Provenance('test'), overwrite=False) as draft: draft.touch(); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "map.txt"]).returncode == 9
    assert len(list(tmp_path.rglob("*/map.txt"))) == 1
    with writing(tmp_path / "map.txt", Provenance("test"), overwrite=False) as draft:
        draft.touch()
    assert [file.name for file in tmp_path.iterdir()] == ["map.txt"]


def vrt(path, member):
    source = f'<SimpleSource><SourceFilename relativeToVRT="1">{member}</SourceFilename></SimpleSource>'
    band = f'<VRTRasterBand dataType="Byte" band="1">{source}</VRTRasterBand>'
    path.write_text(f'<VRTDataset rasterXSize="9" rasterYSize="9">{band}</VRTDataset>')


@pytest.mark.parametrize(
    "command",
    [
        "landuse segment link.tif -o tiles/a.tif",
        "landuse segment tiles/a.tif -o link.tif",
        "landuse segment outer.vrt -o tiles/a.tif",
        "landuse segment b.tif --mask outer.vrt -o tiles/a.tif",
        "landuse train tiles --labels b.tif -o tiles/a.tif",
        "water run outer.vrt -o tiles/a.tif",
        "water run tiles --mosaic -o tiles/a.tif",
        "water run tiles -o tiles --form tif",
        "water run b.tif -o c.tif --report link.html --gcps tiles/a.tif",
        "buildings run tiles --mosaic -o tiles/a.tif",
        "buildings run outer.vrt -o link.tif",
        "buildings train . -o tiles/a.tif",
        "scenes train photos.csv -o tiles/a.tif",
    ],
)
def test_an_input_by_any_other_name_is_never_replaced(cli, geotiff, tmp_path, monkeypatch, command):
    if sys.platform == "win32":
        pytest.skip("needs symbolic links")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tiles").mkdir()
    image, _ = (geotiff(np.ones((3, 9, 9), "uint8"), name) for name in ("tiles/a.tif", "b.tif"))
    for link in ("link.tif", "link.html"):
        (tmp_path / link).symlink_to(image)
    vrt(tmp_path / "tiles/inner.vrt", "a.tif")
    vrt(tmp_path / "outer.vrt", "tiles/inner.vrt")
    before = image.read_bytes()
    assert "an input" in cli(*command.split(), "--overwrite", status=1).stderr
    assert image.read_bytes() == before


def test_a_result_in_its_input_folder_can_be_made_again(cli, geotiff, tmp_path):
    geotiff(np.eye(9, dtype="uint8"))
    for name in ("ids.tif", "ids.gpkg") * 2:
        cli("landuse", "segment", tmp_path, "--scale", 5, "-o", tmp_path / name, "--overwrite")
    assert (tmp_path / "ids.tif").exists()


def test_an_output_below_a_file_is_refused_before_the_work(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="no writable folder"):
        check_output(tmp_path / "file/new/map.tif", overwrite=False)


@pytest.mark.skipif(sys.platform == "win32", reason="a path with a drive is taken as it is")
@pytest.mark.parametrize("name", ["new!map.gpkg", "!old/map.gpkg", "map;2.gpkg", "\udcd3.tif"])
def test_a_name_that_would_be_taken_for_another_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="Rename the file or its folder"):
        check_output(tmp_path / name, overwrite=True)
