"""The networks on a make-believe GPU."""

import numpy as np
import pytest

from layermill import buildings, landuse
from layermill.landuse import sample

torch = pytest.importorskip("torch")


def test_the_make_believe_gpu_refuses_what_a_real_one_would(gpu):
    there = sum(torch.ones(2, device="mps") for _ in range(9))
    with pytest.raises(RuntimeError, match="mixes"):
        there + torch.ones(2)
    with pytest.raises(TypeError, match="array"):
        there.numpy()
    assert there.cpu().numpy().tolist() == [9, 9]


def test_buildings(gpu, data):
    image = data / "buildings/oam/val/kavre_fields.tif"
    found = buildings.run(image, jobs=1)
    assert len(found) == len(buildings.run(image, jobs=1, device="cpu")) > 0
    taught = buildings.train(image, labels=image.with_suffix(".geojson"), steps=2, jobs=1)
    assert len(buildings.run(image, model=taught, jobs=1)) > 0


def test_landuse(gpu):
    options = {"labels": sample.LABELS, "method": "octc", "skip_validation": True, "object_size": 8000}
    assert len(np.unique(landuse.run(sample.IMAGE, jobs=1, **options).codes)) > 1
