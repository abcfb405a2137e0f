import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from layermill import water
from layermill.errors import InputError
from layermill.gis.parallel.runner import Runner
from layermill.nets.runtime import load_predictor
from layermill.water.mask.codes import CODES, is_water, read_codes
from layermill.water.mask.training_tiles import corrected_tiles, find_tiles
from layermill.water.net import unet
from layermill.water.sam.dataset import examples_of
from layermill.water.sam.inputs import Example
from layermill.water.sam.thresholds import best_thresholds

KEPT_MODEL = Path(__file__).with_name("tiny.safetensors")


@pytest.fixture(scope="module")
def tiles(found, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiles")
    assert found.save_tiles(folder) == 4
    return folder


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    """A SAM of the real layout, with random weights and a hundredth of the width."""
    transformers = pytest.importorskip("transformers")
    vision = {"hidden_size": 8, "output_channels": 16, "num_attention_heads": 1, "num_pos_feats": 8}
    decoder = {"hidden_size": 16, "mlp_dim": 16, "num_attention_heads": 1, "iou_head_hidden_dim": 4}
    config = transformers.SamConfig(
        vision_config=vision | {"num_hidden_layers": 2, "global_attn_indexes": [1]},
        prompt_encoder_config={"hidden_size": 16},
        mask_decoder_config=decoder,
    )
    transformers.SamModel(config).save_pretrained(folder := tmp_path_factory.mktemp("sam"))
    return folder


def test_tiles_are_marked_and_tell_the_papers_labels_apart(tiles, found):
    codes = read_codes(tiles / "masks/scan_r00000_c00000.png")
    assert (is_water(codes) == found.mask[:512, :512]).all()
    assert [codes[170, 490], codes[415, 100], codes[5, 5]] == [CODES[n] for n in ("lake", "river", "ignored")]
    assert CODES["contours"] in codes[122:128, 330]
    assert set(pd.read_csv(tiles / "tiles.csv")["labels"]) == {"model-labelled"}
    with pytest.raises(InputError, match="`overwrite=True`"):
        found.save_tiles(tiles)


@pytest.mark.parametrize("saved", [lambda m: m.convert("RGBA"), lambda m: m.convert("RGB").quantize(16)])
def test_a_mask_reads_the_same_after_an_image_editor(tiles, tmp_path, saved):
    mask = tiles / "masks/scan_r00000_c00000.png"
    saved(Image.open(mask)).save(tmp_path / "edited.png")
    assert (read_codes(tmp_path / "edited.png") == read_codes(mask)).all()


def test_the_truth_changes_no_prompt_and_no_prediction(tiles, tmp_path):
    pytest.importorskip("transformers")
    shutil.copytree(tiles, other := tmp_path / "other")
    for mask in (other / "masks").iterdir():
        Image.fromarray(~is_water(read_codes(mask))).save(mask)
    first, second = (examples_of(find_tiles(folder)[0], [3], 0, snap=True)[0] for folder in (tiles, other))
    logits = water.Model.load(KEPT_MODEL).predictor().logits
    assert (first.water != second.water).mean() > 0.9
    assert (logits(first.channels, first.prompt) == logits(second.channels, second.prompt)).all()


def test_training_lowers_the_loss_and_reports_the_controls(tiles, weights, tmp_path):
    model = water.train(tiles, weights=weights, steps=24, tune_blocks=1, snap=False, jobs=1)
    losses = model.header.scores["losses"]
    assert np.mean(losses[-6::3]) < np.mean(losses[:6:3])
    assert model.summary()["iou"]["model"] >= model.summary()["iou"]["prompt_alone"]
    assert set(model.summary()["iou"]) == {"model", "prompt_alone", "blank_image", "no_prompt"}
    assert "blank image" in model.report().html()
    model.save(tmp_path / "model.safetensors")
    assert len(pickle.dumps(water.Model.load(tmp_path / "model.safetensors"))) < 1000


def test_the_papers_other_loss_survives_sure_answers(tiles, weights):
    from layermill.nets.devices import choose_device
    from layermill.water.sam.training import Trainer

    examples = examples_of(find_tiles(tiles)[0], [0], 0, snap=False)
    trainer = Trainer.prepare(weights, examples, 0, choose_device("cpu"), Runner(1), 0)
    trainer.predictor.trainable.decoder.upscale_conv2.bias.data += 4000
    assert np.isfinite(trainer.fit(0.5, 0.5, 3, None).losses).all()


def test_a_model_of_this_version_runs_across_its_tiles(sheet, iou):
    pytest.importorskip("transformers")
    prompts = [water.Prompt.point(490, 170), water.Prompt.box(60, 390, 200, 440)]
    mask = water.run(sheet.scan, model=KEPT_MODEL, prompts=prompts).mask
    assert iou(mask, sheet.truth) > 0.85
    assert iou(mask[:, 440:520], sheet.truth[:, 440:520]) > 0.85


def test_broad_water_outlasts_a_model_that_finds_nothing(sheet):
    pytest.importorskip("transformers")
    model = water.Model.load(KEPT_MODEL)
    settings = model.header.settings | {"thresholds": {"add": 1e6, "keep": 1e6}}
    model = replace(model, header=replace(model.header, settings=settings))
    mask = water.run(sheet.scan, model=model).mask
    assert mask[[170, 415, 175], [490, 100, 210]].tolist() == [True, True, False]


def test_a_model_learns_what_colour_gets_wrong(draw, weights, tmp_path, iou):
    def ditches(pen):  # in the water's ink, but thinner, and not labelled
        for x in (70, 100, 130, 160, 610, 635):
            pen.line([(x, 60), (x + 8, 520)], (20, 50, 150), 2)

    sheet = draw(more=ditches)
    for part, picture in (("images", sheet.scan), ("masks", sheet.truth)):
        (tmp_path / part).mkdir()
        for name, flip in (("a", 1), ("b", -1)):
            Image.fromarray(picture[44:536, 44:356][::flip]).save(tmp_path / part / f"{name}.png")
    model = water.train(tmp_path, weights=weights, steps=60, snap=False, jobs=1)
    by_colour, learned = (water.run(sheet.scan, method="colour", model=given).mask for given in (None, model))
    assert iou(learned, sheet.truth) > iou(by_colour, sheet.truth) + 0.1


def test_the_network_learns_a_series_from_the_tiles_that_were_corrected(draw, winding, tmp_path):
    pytest.importorskip("torch")

    def purple_streams(*columns):
        courses = [winding((x, 60), (x + 10, 390)) for x in columns]
        return courses, draw(
            more=lambda pen: [pen.line(course, (190, 60, 170), 3) for course in courses]
        ).scan

    def share_found(found, courses):
        columns, rows = np.concatenate(courses).astype(int).T
        return found.mask[rows, columns].mean()

    courses, scan = purple_streams(65, 100)
    traced = [water.Prompt.line([course[0], course[80], course[-1]]) for course in courses]
    assert water.run(scan, prompts=traced).save_tiles(tmp_path / "tiles") == 4
    model = water.train(tmp_path / "tiles", steps=60, jobs=1)
    assert model.summary()["passed_over"][0]["count"] == 2
    assert model.summary()["scored_on"] == "training tiles"
    model.save(tmp_path / "series.safetensors")
    courses, scan = purple_streams(140, 625)
    assert share_found(water.run(scan), courses) < 0.1
    assert share_found(water.run(scan, model=tmp_path / "series.safetensors"), courses) > 0.8


def test_a_painted_tile_counts_as_corrected(tiles, tmp_path):
    shutil.copytree(tiles, folder := tmp_path / "tiles")
    assert corrected_tiles(folder, find_tiles(folder)) == []
    mask = Image.open(path := folder / "masks/scan_r00000_c00000.png").convert("RGB")
    mask.paste((0, 128, 255), (60, 60, 90, 90))
    mask.save(path)
    assert [tile.mask for tile in corrected_tiles(folder, find_tiles(folder))] == [path]


def test_a_dry_sheet_is_cut_whole(draw, tmp_path):
    assert water.label(draw(wet=False).scan).save(tmp_path)["tiles"] == 4


def test_thresholds_never_lose_to_colour_on_held_out_tiles():
    prompt, true = np.array([[0, 0, 1, 1, 2]], np.uint8), np.array([[0, 1, 0, 1, 1]], bool)
    example, right = (
        Example(np.zeros((5, 1, 5)), prompt, true, np.ones((1, 5), bool)),
        np.array([[-3, 3, -3, 3, -9]]),
    )
    trusting = best_thresholds([(example, right)], [(example, right)])
    assert (trusting.water(right, prompt) == true).all()
    wary = best_thresholds([(example, right)], [(example, -right)])
    assert (wary.water(-right, prompt) & true).sum() >= 2


def test_training_and_running_keep_to_the_gpu(tiles, weights, sheet, iou, gpu):
    model = water.train(tiles, weights=weights, steps=2, snap=False, jobs=1)
    assert iou(water.run(sheet.scan, model=model, jobs=1).mask, sheet.truth) > 0.85


def test_a_dry_result_is_a_dry_training_mask(draw, tmp_path):
    water.run(draw(wet=False).scan).save(
        tmp_path / "dry.tif"
    )  # its land is white, the colour for painted water
    assert not is_water(read_codes(tmp_path / "dry.tif")).any()


def test_a_folder_without_pairs_is_explained(tiles, tmp_path):
    shutil.copytree(tiles, folder := tmp_path / "tiles")
    next((folder / "masks").iterdir()).unlink()
    with pytest.raises(InputError, match="masks/ has nothing for"):
        find_tiles(folder)


def test_the_network_that_runs_is_the_one_that_is_trained():
    rng = np.random.default_rng(0)
    inputs = [rng.random(shape, np.float32) for shape in ((2, 3, 64, 96), (2, 3, 1, 1), (2, 1, 1, 1))]
    arrays = water.Model.shipped().arrays
    (whole,), (packed,) = (
        load_predictor(define, arrays, unet.EXAMPLE, "cpu")(*inputs)
        for define in (unet.define, unet.packed_logits)
    )
    for place, (down, across) in enumerate(np.ndindex(2, 2)):
        assert packed[:, place::4] == pytest.approx(whole[..., down::2, across::2], abs=1e-3)
