import numpy as np
import pytest

from layermill import InputError
from layermill.gis.files import Provenance
from layermill.learn import modelfile
from layermill.learn.modelfile import Header, load_model, save_model

HEADER = Header("landuse", "auto", classes=["林地"], scores={"kappa": 0.5})


def saved(tmp_path, arrays):
    save_model(tmp_path / "model", HEADER, arrays, Provenance.of("test"), overwrite=True)
    return tmp_path / "model"


@pytest.mark.parametrize("seed", range(8))
def test_any_arrays_come_back(tmp_path, seed):
    rng = np.random.default_rng(seed)
    kinds = ["float16", "float32", "float64", "int64", "uint8", "bool"]
    arrays = {kind: np.array(rng.random(rng.integers(0, 5, rng.integers(4))) * 9, kind).T for kind in kinds}
    header, found = load_model(saved(tmp_path, arrays))
    assert header == HEADER
    for kind, array in arrays.items():
        np.testing.assert_array_equal(found[kind], array, strict=True)


def test_a_mutated_file_is_refused_or_unchanged(tmp_path):
    weights = np.arange(50, dtype=np.float32)
    path, rng = saved(tmp_path, {"weights": weights}), np.random.default_rng(0)
    clean, refused = path.read_bytes(), 0
    for trial in range(400):
        mutated, at = bytearray(clean), rng.integers(len(clean))
        mutated[at] ^= rng.integers(1, 256)
        path.write_bytes(mutated[:at] if trial % 4 == 0 else mutated)
        try:
            header, arrays = load_model(path)
        except InputError:
            refused += 1
        else:
            assert header == HEADER
            assert np.array_equal(arrays["weights"], weights)
    assert refused > 300


def test_another_workflows_model_and_a_later_format_are_named(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="is a landuse model"):
        load_model(saved(tmp_path, {}), "water")
    with monkeypatch.context() as later:
        later.setattr(modelfile, "FORMAT_VERSION", 99)
        path = saved(tmp_path, {})
    with pytest.raises(InputError, match="Upgrade layermill"):
        load_model(path)
