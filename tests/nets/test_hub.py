"""Downloads, against a made-up cache. Nothing here reaches a network."""

import hashlib

import huggingface_hub
import numpy as np
import pytest
from safetensors.numpy import save

from layermill.errors import InputError
from layermill.nets import hub
from layermill.nets.weights import pretrained_arrays

CONTENT = save({"rows": np.arange(6.0).reshape(3, 2)})


@pytest.fixture
def cached(tmp_path, monkeypatch):
    path = tmp_path / "models--a--b/snapshots/1/model.safetensors"
    path.parent.mkdir(parents=True)
    path.write_bytes(CONTENT)
    monkeypatch.setitem(hub.PINS, "a/b", hub.Pin("1", hashlib.sha256(CONTENT).hexdigest()))
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, revision: str(path))
    return path


def test_pinned_weights_open_and_altered_ones_are_refused(cached):
    assert pretrained_arrays("a/b").sliceable("rows")[2:3].tolist() == [[4, 5]]
    cached.write_bytes(save({"rows": np.zeros((4, 2))}))
    with pytest.raises(InputError, match="checksum differs"):
        pretrained_arrays("a/b")


def test_a_proxys_refusal_names_the_way_forward(monkeypatch):
    class ProxyError(Exception):
        pass

    def refuse(*arguments, **options):
        raise ProxyError("403 from http://user:secret@proxy")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    with pytest.raises(InputError, match="proxy.*give their folder") as refusal:
        hub.pretrained_folder("a/unknown")
    assert "secret" not in str(refusal.value)
