"""The default method, on a tiny DINOv2 with random weights so that nothing is downloaded."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from layermill import InputError, OptionError, scenes
from layermill.scenes.descriptors.layout import COLOUR_BINS
from layermill.scenes.matching.whitening import WhiteningMatcher, _nuisance_directions

SAVED = Path(__file__).with_name("auto.model")


def tiny_dino(folder, seed=0):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    config = transformers.Dinov2Config(hidden_size=64, num_attention_heads=1, mlp_ratio=1, image_size=70)
    network, rng = transformers.Dinov2Model(config).eval(), np.random.RandomState(seed)
    for _, parameter in sorted(network.named_parameters()):
        values = rng.normal(0, 0.08, parameter.shape) + (0.5 if parameter.ndim == 1 else 0)
        parameter.data = torch.tensor(values, dtype=torch.float32)
    network.save_pretrained(folder)
    return network


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    tiny_dino(folder := tmp_path_factory.mktemp("dino"))
    return folder


def test_the_forward_pass_equals_that_of_transformers(tmp_path, stripes, monkeypatch):
    network = tiny_dino(tmp_path)
    import torch

    from layermill.scenes.encoders.dino import Dino

    monkeypatch.setenv("LAYERMILL_PRECISION", "fp32")
    pixels = stripes(30, 0)[:84, :126].copy()
    standard = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.no_grad():
        output = network(torch.tensor(standard).permute(2, 0, 1)[None].float(), output_hidden_states=True)
    last, third = output.last_hidden_state[0], torch.layer_norm(output.hidden_states[3][0, 1:], [64])
    expected = torch.stack([third.mean(0), last[1:].std(0, correction=0), last[1:].mean(0), last[0]])
    assert Dino(str(tmp_path), "cpu", int8=False).describe(pixels)[[0, 4, 5, 6]] == pytest.approx(
        expected.numpy(), abs=1e-4
    )
    assert Dino(str(tmp_path), "cpu").describe(pixels)[5] == pytest.approx(expected[2].numpy(), abs=0.1)


def test_train_save_and_run_on_any_number_of_threads(survey, weights, stripes, sites, tmp_path):
    scenes.train(survey, weights=weights).save(tmp_path / "m")
    photos = [stripes(angle, seed) for seed in range(20, 23) for angle, _ in sites.values()]
    photos.append(np.zeros((1, 500), np.uint8))
    one, two = (scenes.run(photos, model=tmp_path / "m", jobs=jobs).table for jobs in (1, 2))
    assert one.equals(two)
    assert list(one["label"][:9]) == list(sites) * 3
    assert np.isfinite(one[["confidence", "novelty", "match_1_distance"]]).all(axis=None)
    tiny_dino(tmp_path / "other", seed=1)
    with pytest.raises(InputError, match="not the weights"):
        scenes.run(photos, model=tmp_path / "m", weights=tmp_path / "other")


def test_each_worker_loads_the_network_once_and_checks_it(survey, weights, tmp_path):
    distributed = pytest.importorskip("distributed")
    from layermill.scenes.encoders import loading

    model = scenes.train(survey, weights=shutil.copytree(weights, tmp_path / "own"))
    options = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        workers = client.get_executor(pure=False)
        assert scenes.run(survey, model=model, executor=workers).table.equals(
            scenes.run(survey, model=model).table
        )
        (loads,) = client.run(lambda: tuple(loading._cached.cache_info()[:2])).values()
        assert loads == (2, 1)  # of three tasks
        tiny_dino(tmp_path / "own", seed=1)
        client.run(lambda: loading._cached.cache_clear())
        with pytest.raises(InputError, match="not the weights"):
            scenes.run(survey, model=model, executor=workers)


def test_a_model_of_the_first_version_still_works(weights, stripes):
    found = scenes.run([stripes(90, 50), stripes(0, 50)], model=SAVED, weights=weights)
    assert list(found.table["label"]) == ["lying", "upright"]


def test_a_reference_equals_its_copy_also_when_added_later(survey, weights):
    model = scenes.train(survey, weights=weights)
    more = pd.DataFrame({"file": [survey.parent / "0" / "0.jpg"], "label": "bog"})
    grown = scenes.train(more, add_to=model)
    assert np.array_equal(grown.references.descriptors[:18], model.references.descriptors)
    assert np.array_equal(grown.references.descriptors[18], model.references.descriptors[0])
    assert scenes.run(survey, model=model).table["match_1_likeness"].min() > 0.999


def test_a_model_names_no_folder_of_its_trainer(survey, weights, tmp_path):
    photos = shutil.copytree(survey.parent, tmp_path / "trainer")
    (photos / "0" / "broken.jpg").touch()
    scenes.train(photos, weights=shutil.copytree(weights, tmp_path / "trainer-weights")).save(tmp_path / "m")
    assert str(tmp_path).encode() not in (tmp_path / "m").read_bytes()
    assert scenes.run(survey, model=tmp_path / "m").table["match_1"][0] == "0/0.jpg"


@pytest.mark.parametrize("folder", ["/home/someone/", "C:/Users/someone/", "../../someone/"])
def test_the_folders_in_an_older_model_are_not_passed_on(folder):
    references = scenes.Model.load(SAVED).references
    photos = references.photos.assign(file=folder + references.photos["label"] + "/a.jpg")
    stored = type(references)(photos, references.descriptors).arrays()
    assert set(references.from_arrays(stored).photos["file"]) == {"lying/a.jpg", "upright/a.jpg"}


@pytest.fixture(scope="module")
def siglip_folder(tmp_path_factory):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    from tokenizers import Tokenizer, models, pre_tokenizers

    folder = tmp_path_factory.mktemp("siglip")
    tower = {"hidden_size": 128, "num_attention_heads": 2, "intermediate_size": 32, "num_hidden_layers": 2}
    text = {"vocab_size": 5, "max_position_embeddings": 8, "bos_token_id": 1, "eos_token_id": 1}
    config = transformers.SiglipConfig(text_config=tower | text, vision_config=tower | {"image_size": 48})
    torch.manual_seed(0)
    network = transformers.SiglipModel(config).eval()
    for parameter in network.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    network.save_pretrained(folder)
    tokenizer = Tokenizer(models.WordLevel({"<pad>": 0, "?": 1, "fen": 2, "bog": 3, "wet": 4}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder, network


def test_both_towers_of_siglip_equal_those_of_transformers(siglip_folder, stripes):
    import torch
    from PIL import Image

    from layermill.scenes.encoders import siglip

    folder, network = siglip_folder
    pixels = stripes(30, 0)[:48, :48].copy()
    with torch.no_grad():
        expected = network(
            input_ids=torch.tensor([[4, 2, 0, 0, 0, 0, 0, 0]]),
            pixel_values=torch.tensor(pixels / 127.5 - 1).permute(2, 0, 1)[None].float(),
        )
    picture = siglip.PictureTower(str(folder), "cpu", int8=False).describe(Image.fromarray(pixels))
    assert picture == pytest.approx(expected.image_embeds[0].numpy(), abs=1e-4)
    texts = siglip.describe_texts(str(folder), ["Wet fen"], int8=False)
    assert texts == pytest.approx(expected.text_embeds.numpy(), abs=1e-4)


def test_names_label_a_run_and_meaningless_ones_do_no_harm(siglip_folder, weights, survey, sites, tmp_path):
    both = [weights, siglip_folder[0]]
    found = scenes.run(survey, classes={"0701": "wet fen", "bog": "bog"}, weights=both)
    assert set(found.table["label"]) <= {"0701", "bog"}
    assert "names alone" in found.report().html()
    assert len(
        scenes.run(survey.parent / "0" / "0.jpg", classes="Carex sp. fen,bog," * 20, weights=both).table
    )
    with pytest.raises(OptionError, match="codes"):
        scenes.run(survey, classes="0701,0702", weights=both)
    scenes.train(survey, kind="habitats", weights=both).save(tmp_path / "m")
    assert list(scenes.run(survey, model=tmp_path / "m").table["label"][::6]) == list(sites)


def test_a_pile_is_described_once_and_classified_from_a_few_labels(weights, survey):
    pile = scenes.Labelling(survey, weights=weights)
    assert pile.groups().table["site"].nunique() == 3
    found = pile.classify({0: "fen", 1: "Fen", 2: "fen", 6: "bog", 7: "bog"})
    assert list(found.table["label"][:12]) == ["fen"] * 6 + ["bog"] * 6


def test_nuisance_inverts_the_within_class_scatter():
    rng = np.random.default_rng(0)
    points, classes = rng.normal(size=(30, 40)), np.arange(30) % 7
    within = points - np.array([points[classes == code].mean(axis=0) for code in classes])
    nuisance = _nuisance_directions(points, points @ points.T, classes)
    expected = 0.15 * np.linalg.inv(within.T @ within + 0.15 * np.eye(40))
    assert np.eye(40) - nuisance.T @ nuisance == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("sizes", [[3] * 30, [40, 40, 1]])
def test_sites_are_told_apart_although_the_view_matters_more(sizes):
    rng = np.random.default_rng(0)
    places, views = rng.normal(size=(len(sizes), 200)), rng.normal(size=(3, 200))

    def photographed(classes):
        values = places[classes] + 2 * rng.normal(size=(len(classes), 3)) @ views
        values += rng.normal(size=values.shape) / 2
        return np.pad(values, ((0, 0), (0, COLOUR_BINS))).astype(np.float32)

    classes, asked = np.repeat(np.arange(len(sizes)), sizes), np.arange(90) % len(sizes)
    references = photographed(classes)
    matcher = WhiteningMatcher.fit(references, classes, seed=0)
    matches = matcher.match(matcher.embed(photographed(asked)), matcher.embed(references), classes, 1)
    assert np.mean(matches.predicted == asked) > 0.95
    assert (classes[matches.nearest[:, 0]] == matches.predicted).all()


def test_a_gpu_gives_the_descriptors_of_the_cpu(weights, gpu, stripes, monkeypatch):
    from layermill.scenes.encoders.dino import Dino

    monkeypatch.setenv("LAYERMILL_PRECISION", "fp32")
    pixels = stripes(30, 0)[:84, :126].copy()
    expected = Dino(str(weights), "cpu", int8=False).describe(pixels)
    assert Dino(str(weights), "auto").describe(pixels) == pytest.approx(expected, abs=1e-4)
