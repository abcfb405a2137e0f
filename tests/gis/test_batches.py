from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pytest
import shapely

from layermill.errors import InputError, OptionError
from layermill.gis.batches import Batch, distinct_names, image_files
from layermill.gis.files import Provenance
from layermill.gis.geopackage import Layer


@dataclass
class Spot:
    doubt: float
    crs: str | None

    def layers(self):
        return {"spots": Layer(gpd.GeoDataFrame(geometry=[shapely.Point(0, 1)], crs=self.crs))}

    def summary(self):
        return {"spots": 1, "details": [1, 2]}

    def save(self, path, *, overwrite=False):
        path.parent.mkdir(exist_ok=True)
        path.write_text(str(self.doubt))


def read_spot(path):
    if not path.read_text():
        raise InputError(f"{path}: is empty.")
    doubt, _, crs = path.read_text().partition(" ")
    return Spot(float(doubt), crs or None)


def batch_of(folder, **contents):
    for name, text in contents.items():
        (folder / f"{name}.png").write_text(text)
    return Batch(image_files(folder), read_spot, Provenance("test"))


def test_a_bad_file_is_listed_first_and_the_rest_finish(tmp_path):
    batch = batch_of(tmp_path, a="0.1", b="", c="0.9")
    batch.save(tmp_path / "out", form="tif")
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == ["a.tif", "c.tif", "summary.csv"]
    assert pd.read_csv(tmp_path / "out/summary.csv")["source"].tolist() == ["b", "c", "a"]
    assert list(batch.failures) == ["b"]


def test_a_joint_file_is_in_the_first_crs_and_names_sources(tmp_path):
    batch_of(tmp_path, a="0 EPSG:3857", b="0 EPSG:4326").save(tmp_path / "all.gpkg")
    spots = gpd.read_file(tmp_path / "all.gpkg")
    assert spots["source"].tolist() == ["a", "b"]
    assert spots.geometry.y.tolist() == pytest.approx([1, 111_325], abs=1)


def test_pixels_and_map_coordinates_do_not_share_a_file(tmp_path):
    with pytest.raises(InputError, match="only some"):
        batch_of(tmp_path, a="0 EPSG:3857", b="0").save(tmp_path / "all.gpkg")


def test_outputs_are_checked_before_any_work(tmp_path):
    batch = batch_of(tmp_path, a="0", b="0")
    with pytest.raises(InputError, match="is an input"):
        batch.save(tmp_path, form="png", overwrite=True)
    with pytest.raises(OptionError, match="folder"):
        batch.save(tmp_path / "mask.tif")
    (tmp_path / "b.gpkg").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        batch.save(tmp_path)
    assert not (tmp_path / "a.gpkg").exists()


def test_files_of_one_name_get_outputs_of_their_own():
    names = distinct_names([Path(name) for name in ("x/a.tif", "y/A.tif", "a.jpg", "b.tif")])
    assert names == ["a_tif_1", "A_tif_2", "a_jpg", "b"]
