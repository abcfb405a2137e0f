import os

import numpy as np
import pytest

from layermill import Cancelled, landuse
from layermill.gis import resuming
from layermill.gis.resuming import Resuming


@pytest.fixture
def interrupted(geotiff, tmp_path, monkeypatch):
    """An image whose segmentation was cancelled half way."""
    monkeypatch.setattr(resuming, "_AFTER_SECONDS", 0)
    monkeypatch.setattr(resuming, "_BYTES_A_SECOND", np.inf)
    image = geotiff(np.random.default_rng(0).integers(0, 60, (40, 4000), "uint8"))
    with pytest.raises(Cancelled), Resuming(tmp_path / "kept") as executor:
        landuse.segment(image, scale=9, jobs=1, executor=executor, progress=lambda stage, done: done < 0.5)
    return image


def rerun(image, folder, scale=9):
    with Resuming(folder) as executor:
        ids = landuse.segment(image, scale=scale, executor=executor).ids
    assert np.array_equal(ids, landuse.segment(image, scale=scale).ids)
    assert not folder.exists()
    return executor.reused


def test_finished_tiles_are_reused(interrupted, tmp_path):
    assert rerun(interrupted, tmp_path / "kept") >= 4


def test_a_changed_option_reuses_nothing(interrupted, tmp_path):
    assert rerun(interrupted, tmp_path / "kept", scale=10) == 0


def test_a_changed_input_reuses_nothing(interrupted, geotiff, tmp_path):
    earlier = interrupted.stat().st_mtime
    geotiff(np.random.default_rng(1).integers(0, 60, (40, 4000), "uint8"))
    os.utime(interrupted, (earlier + 1, earlier + 1))
    assert rerun(interrupted, tmp_path / "kept") == 0


def test_a_damaged_tile_is_worked_out_again(interrupted, tmp_path):
    for file in (tmp_path / "kept").iterdir():
        file.write_bytes(file.read_bytes()[:500])
    assert rerun(interrupted, tmp_path / "kept") == 0


def test_a_task_that_holds_many_frozen_sets_has_a_digest_as_a_product_does():
    def task(last):
        return [{"bands": [frozenset({number})]} for number in (*range(80), last)]

    assert resuming._digest(task(1)) == resuming._digest(task(1)) != resuming._digest(task(2))


def test_equal_values_hash_alike_whether_or_not_they_are_one_object():
    stamp, same, other = (resuming.FileStamp("a", size, 0) for size in (1, 1, 2))
    assert resuming._digest([stamp, stamp]) == resuming._digest([stamp, same])
    assert resuming._digest([stamp, stamp]) != resuming._digest([stamp, other])
    assert resuming._digest({8, 0}) == resuming._digest({0, 8}) != resuming._digest({0, 9})
