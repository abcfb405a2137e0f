"""The networks on a make-believe GPU."""

import threading
from dataclasses import replace

import numpy as np
import pytest
import shapely

from layermill import buildings, landuse
from layermill.buildings.net import inference
from layermill.buildings.polygons.metrics import matches
from layermill.landuse import sample
from layermill.nets import runtime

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


def test_buildings_in_batches_through_the_lanes_are_those_of_onnxruntime(data, monkeypatch):
    """Torch's CPU device has stand-ins for streams, so this is the way to a CUDA card but for pinning."""
    image = data / "buildings/oam/val/kavre_fields.tif"
    monkeypatch.setenv("LAYERMILL_PRECISION", "fp32")
    monkeypatch.setattr(inference, "TILING", replace(inference.TILING, size=256))
    one_by_one = buildings.run(image, model=replace(buildings.Model.load())).outlines
    monkeypatch.setattr(inference, "batch_size", lambda device: 4)
    expected = buildings.run(image, model=replace(buildings.Model.load())).outlines
    for module in (runtime, inference, buildings.model):
        monkeypatch.setattr(module, "uses_gpu", lambda device: True)
    monkeypatch.setattr("layermill.buildings.imagery.view.View.planes", None)  # torch resamples instead
    model = replace(buildings.Model.load())  # a copy has no predictor yet
    one, many = (buildings.run(image, model=model, jobs=jobs).outlines for jobs in (1, 4))
    assert any(thread.name.startswith("layermill-cpu") for thread in threading.enumerate())
    assert shapely.equals_exact(one, many).all()
    assert len(matches(one, expected)[0]) == len(one) == len(expected) > 40
    assert len(matches(one, one_by_one)[0]) > 0.9 * len(one)  # tiles at the edges see further in a batch


def test_landuse(gpu):
    options = {"labels": sample.LABELS, "method": "octc", "skip_validation": True, "object_size": 8000}
    assert len(np.unique(landuse.run(sample.IMAGE, jobs=1, **options).codes)) > 1
