import time
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from layermill.cli.flags import as_flags
from layermill.errors import Cancelled, InputError, OptionError
from layermill.gis.files import Provenance
from layermill.gis.parallel.runner import Runner
from layermill.gis.raster.folders import image_files
from layermill.gis.resuming import Resuming
from layermill.gis.vector.geopackage import Layer, write_layers
from layermill.report.batches import Batch, distinct_names
from layermill.report.figures import encode


@dataclass
class Spot:
    doubt: float
    crs: str | None

    def summary(self):
        return {"spots": 1, "details": [1, 2]}

    def _repr_png_(self):
        return encode(np.zeros((4, 4, 3), np.uint8))

    def save(self, path, *, overwrite=False):
        if path.suffix == ".gpkg":
            spots = gpd.GeoDataFrame(geometry=[shapely.Point(0, 1)], crs=self.crs)
            write_layers(path, {"spots": Layer(spots, "<qgis/>")}, Provenance("test"), overwrite=overwrite)
        else:
            path.write_text(f"{self.doubt} at {time.time_ns()}")


def read_spot(path, runner):
    if not path.read_text():
        raise InputError(f"{path}: is empty. Give `nodata=0`.")
    doubt, _, crs = path.read_text().partition(" ")
    return Spot(float(doubt), crs or None)


def batch_of(folder, runner=None, **contents):
    for name, text in contents.items():
        (folder / f"{name}.png").write_text(text)
    return Batch(image_files(folder), read_spot, Provenance("test"), runner or Runner())


def test_a_bad_file_is_listed_first_and_the_rest_finish(tmp_path):
    batch = batch_of(tmp_path, a="0.1", b="", c="0.9")
    batch.save(tmp_path / "out", form="tif")
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == ["a.tif", "c.tif", "summary.csv"]
    assert pd.read_csv(tmp_path / "out/summary.csv")["source"].tolist() == ["b", "c", "a"]
    assert list(batch.failures) == ["b"]


def test_a_joint_file_is_in_the_first_crs_and_names_sources(tmp_path):
    batch_of(tmp_path, a="0 EPSG:3857", b="0 EPSG:4326").save(tmp_path / "all.gpkg")
    spots = gpd.read_file(tmp_path / "all.gpkg", layer="spots")
    assert spots["source"].tolist() == ["a", "b"]
    assert gpd.read_file(tmp_path / "all.gpkg", layer="layer_styles")["styleQML"].tolist() == ["<qgis/>"]
    assert spots.geometry.y.tolist() == pytest.approx([1, 111_325], abs=1)


def test_pixels_and_map_coordinates_do_not_share_a_file(tmp_path):
    (batch := batch_of(tmp_path, a="0 EPSG:3857", b="0", c="0 EPSG:3857")).save(tmp_path / "all.gpkg")
    assert "only some" in batch.failures["b"]
    assert gpd.read_file(tmp_path / "all.gpkg", layer="spots")["source"].tolist() == ["a", "c"]


def test_an_unforeseen_error_is_one_file_s_own(tmp_path):
    batch = batch_of(tmp_path, a="not a number", b="0.5")
    assert [name for name, _ in batch] == ["b"]
    batch.save(tmp_path / "out", form="tif")
    assert "a.png: ValueError" in batch.failures["a"]
    assert (tmp_path / "out/b.tif").exists()


def test_a_changed_sidecar_of_an_option_s_file_reuses_nothing(tmp_path):
    (area := tmp_path / "area.shp").touch()
    (tmp_path / "a.png").write_text("0")

    def batch(runner):
        return Batch([tmp_path / "a.png"], read_spot, Provenance.of("test", area=area), runner)

    with pytest.raises(Cancelled), Resuming(tmp_path / ".kept") as executor:
        batch(Runner(executor=executor, progress=lambda stage, done: False)).rows()
    (tmp_path / "area.prj").write_text("mended")
    with Resuming(tmp_path / ".kept") as executor:
        batch(Runner(executor=executor)).rows()
    assert (executor.resumes, executor.reused) == (True, 0)


def test_outputs_are_checked_before_any_work(tmp_path):
    batch = batch_of(tmp_path, a="0", b="0")
    with pytest.raises(InputError, match="is an input"):
        batch.save(tmp_path, form="png", overwrite=True)
    with pytest.raises(OptionError, match="folder"):
        batch.save(tmp_path / "mask.tif")
    (tmp_path / "b.gpkg").write_text("mine")
    with pytest.raises(InputError, match="`overwrite=True`"):
        batch.save(tmp_path)
    assert not (tmp_path / "a.gpkg").exists()


@pytest.mark.parametrize("output", ["out", "all.gpkg"])
def test_an_interrupted_batch_is_taken_up_without_overwrite(tmp_path, output):
    with pytest.raises(Cancelled), Resuming(tmp_path / ".kept") as executor:
        runner = Runner(executor=executor, progress=lambda stage, done: done < 0.6)
        batch_of(tmp_path, runner, a="0.1", b="0.2", c="0.3", d="0.4").save(tmp_path / output, form="tif")
    assert not (tmp_path / "all.gpkg").exists()
    (tmp_path / "c.png").write_text("0.95")
    with pytest.raises(OptionError), Resuming(tmp_path / ".kept", "a mistyped repeat"):
        raise OptionError
    with Resuming(tmp_path / ".kept", "the folder has changed") as executor:
        (batch := batch_of(tmp_path, Runner(executor=executor))).save(tmp_path / output, form="tif")
    assert executor.reused == 2
    assert [row["doubt"] for row in batch.rows()] == [0.95, 0.4, 0.2, 0.1]


def test_a_resumed_batch_keeps_an_output_that_was_edited_meanwhile(tmp_path):
    with pytest.raises(Cancelled), Resuming(tmp_path / ".kept") as executor:
        runner = Runner(executor=executor, progress=lambda stage, done: done < 1)
        batch_of(tmp_path, runner, a="0.1", b="0.2").save(tmp_path / "out", form="tif")
    (tmp_path / "out/a.tif").write_text("mine")
    with pytest.raises(InputError, match="`overwrite=True`"), Resuming(tmp_path / ".kept") as executor:
        batch_of(tmp_path, Runner(executor=executor)).save(tmp_path / "out", form="tif")
    assert (tmp_path / "out/a.tif").read_text() == "mine"


def test_files_of_one_name_get_outputs_of_their_own():
    names = distinct_names([Path(name) for name in ("x/a.tif", "y/A.tif", "a.jpg", "b.tif")])
    assert names == ["a_tif_1", "A_tif_2", "a_jpg", "b"]


@pytest.mark.parametrize(("asked_first", "runs"), [(True, 3), (False, 6)])
def test_the_report_pictures_each_good_image(tmp_path, asked_first, runs):
    batch = batch_of(tmp_path, a="0.1", b="", c="0.9")
    read = []
    batch.run_one = lambda path, runner: read.append(path) or read_spot(path, runner)
    page = batch.report() if asked_first else None
    batch.save(tmp_path / "out", form="tif")
    html = (page or batch.report()).html()
    assert html.count("data:image/jpeg") == 2
    assert "b.png: is empty" in html
    assert len(read) == runs


@pytest.mark.parametrize(("spelling", "option"), [(str, "`nodata=0`"), (as_flags, "--nodata 0")])
def test_the_summary_spells_options_as_its_caller_does(tmp_path, spelling, option):
    batch = batch_of(tmp_path, a="0.1", b="")
    batch.spell_options = spelling
    batch.save(tmp_path / "out", form="tif")
    assert pd.read_csv(tmp_path / "out/summary.csv")["error"][0].endswith(f"Give {option}.")
