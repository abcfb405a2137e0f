import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image


@pytest.fixture
def photos(tmp_path):
    """Noise smeared across or down."""
    rng = np.random.default_rng(0)
    for label, size in (("across", (6, 64)), ("down", (64, 6))):
        (tmp_path / "photos" / label).mkdir(parents=True)
        for number in range(4):
            noise = Image.fromarray(rng.integers(256, size=size[::-1], dtype=np.uint8))
            noise.resize((64, 64)).save(tmp_path / "photos" / label / f"{number}.png")
    return tmp_path / "photos"


def test_train_run_and_score(cli, photos, tmp_path):
    model, found, report = (tmp_path / name for name in ("m.model", "found.csv", "report.html"))
    trained = cli("scenes", "train", photos, "--method", "gist", "-o", model, "--json")
    assert json.loads(trained.stdout)["validation"]["optimistic"]
    assert "optimistic" in trained.stderr

    (photos / "down" / "empty.jpg").touch()
    ran = cli(
        "scenes", "run", photos, "--model", model, "--top", 2, "-o", found, "--report", report, status=1
    )
    table = pd.read_csv(found)
    assert "1 of 9 photos could not be read" in ran.stderr
    assert list(table["label"].fillna("")) == ["across"] * 4 + ["down"] * 4 + [""]
    assert list(table["match_1"][:8]) == [file.split("/photos/")[1] for file in table["file"][:8]]
    assert "match_3" not in table
    assert "empty.jpg" in report.read_text("utf-8")

    scored = json.loads(cli("scenes", "score", found, "--truth", photos, "--json").stdout)
    assert (scored["scored"], scored["accuracy"], scored["unreadable"]) == (8, 1, 1)


def test_adding_keeps_options_until_they_are_dropped(cli, photos, tmp_path):
    from layermill import scenes

    cli("scenes", "train", photos, "--method", "gist", "--seed", 3, "--group", "folder", "-o", tmp_path / "a")
    cli("scenes", "train", photos, "--add-to", tmp_path / "a", "--group", "", "-o", tmp_path / "b")
    options = scenes.Model.load(tmp_path / "b").options
    assert (options.seed, options.group) == (3, "")


def test_help_shows_the_defaults_that_training_uses(cli):
    from layermill.scenes.matching.methods import GistMethod
    from layermill.scenes.model import TrainingOptions

    text = " ".join(cli("scenes", "train", "--help").stdout.split()).replace("- ", "-")
    used = TrainingOptions().settings() | vars(GistMethod())
    shown = dict(re.findall(r"--(\w+)(?:(?! --).)*\[default: ([^\],]+)", text))
    assert {name: shown[name] for name in used} == {name: str(value) for name, value in used.items()}


def test_bad_usage(cli, photos, tmp_path):
    assert ".csv or .gpkg" in cli("scenes", "run", photos, "--model", "m", "-o", "a.shp", status=2).stderr
    assert (
        "--method gist"
        in cli("scenes", "train", photos, "--bank", "classic", "-o", tmp_path / "m", status=2).stderr
    )


def test_gist_needs_no_torch(photos):
    code = "import sys; from layermill import scenes; p = sys.argv[1];"
    code += "print(*scenes.run(p, model=scenes.train(p, method='gist')).table['label'][3:5])"
    code += "; print('torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, photos], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["across", "down", "False"]
