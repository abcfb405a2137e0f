"""`water train`: fine-tune slim SAM on a folder of tiles."""

import logging
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from layermill.errors import InputError, OptionError, require_extra
from layermill.gis.files import PathLike, Provenance
from layermill.gis.parallel.runner import Progress, Runner
from layermill.learn.modelfile import Header
from layermill.water.codes import is_water, read_codes
from layermill.water.examples import Example, Tile, examples_of, find_tiles

if TYPE_CHECKING:
    from layermill.water.model import Model

log = logging.getLogger(__name__)

BASE_WEIGHTS = "facebook/sam-vit-base"
DEFAULT_STEPS = 900

_HELD_OUT_SHARE = 0.15
_MOST_HELD_OUT = 16
_ALL_WATER = 0.97
# An example takes 2 MB.
_EXAMPLES, _MOST_TILES, _VARIANTS = 96, 400, 8


def train(
    folder: PathLike,
    *,
    weights: PathLike = BASE_WEIGHTS,
    steps: int | None = None,
    minutes: float | None = None,
    tune_blocks: int = 0,
    alpha: float = 0.25,
    gamma: float = 2.0,
    snap: bool = True,
    checkpoint: PathLike | None = None,
    device: str = "auto",
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> "Model":
    """Fine-tune on `images/` and `masks/`, and score the model and its three controls on held-out tiles.

    `alpha` and `gamma` set the focal loss. `tune_blocks` encoder blocks are trained; the output of the
    rest is computed once. `snap` moves labels that lie a few pixels beside the ink onto it.
    """
    require_extra("transformers", "deep", "Training")
    if not (0 < alpha < 1 and 0 <= gamma <= 5 and 0 <= tune_blocks <= 8):
        raise OptionError("`alpha` lies between 0 and 1, `gamma` from 0 to 5, and `tune_blocks` from 0 to 8.")
    options = {"weights": weights, "tune_blocks": tune_blocks, "alpha": alpha, "gamma": gamma, "snap": snap}
    budget: dict[str, Any] = {"steps": steps or (None if minutes else DEFAULT_STEPS), "minutes": minutes}
    runner = Runner(jobs, None, progress)
    lessons = Lessons.read(folder, seed, snap, runner, budget["steps"])

    from layermill.nets.checkpoints import Checkpoint
    from layermill.nets.devices import choose_device, torch_threads
    from layermill.nets.weights import to_arrays
    from layermill.water.fitting import Fit
    from layermill.water.model import Model

    saved = (
        None if checkpoint is None else Checkpoint(Path(checkpoint), f"{lessons.key}{options}{budget}{seed}")
    )
    with torch_threads(runner.threads):
        fit = Fit.prepare(weights, lessons.examples, tune_blocks, choose_device(device), runner, seed)
        history = fit.run(alpha, gamma, **budget, checkpoint=saved)
        thresholds, iou = fit.judged(lessons.held_out, history.steps)
    if iou["model"] <= iou["prompt_alone"]:
        log.warning("The model does no better than colour alone on the held-out tiles. Correct or add tiles.")
    losses = [float(part.mean()) for part in np.array_split(history.losses, min(history.steps, 60))]
    scores = {
        **lessons.facts,
        "steps": history.steps,
        "seconds": round(history.seconds),
        "iou": iou,
        "losses": losses,
    }
    network = fit.predictor.network
    arrays, settings = (
        to_arrays(network, half=True),
        {"sam": network.settings, "thresholds": thresholds._asdict()},
    )
    header = Header("water", "slim-sam", ["red", "green", "blue"], None, ["other", "water"], scores, settings)
    return Model(header, arrays, Provenance.of("water train", folder, **options, **budget, seed=seed), device)


@dataclass(frozen=True)
class Lessons:
    """The examples to learn from, and those kept aside to score on."""

    examples: list[Example]
    held_out: list[Example]
    facts: dict[str, Any]

    @classmethod
    def read(
        cls, folder: PathLike, seed: int, snap: bool, runner: Runner, steps: int | None = None
    ) -> "Lessons":
        """A run of few `steps` gets few examples."""
        tiles = find_tiles(folder)
        shares = [is_water(read_codes(tile.mask, tile.window)).mean() for tile in tiles]
        # A tile of nothing but water has its tint taken for paper, and would teach that paper is water.
        tiles = [tile for tile, share in zip(tiles, shares, strict=True) if share < _ALL_WATER]
        wet = [bool(share > 0) for share in shares if share < _ALL_WATER]
        if sum(wet) < 2:
            raise InputError(
                f"{folder}: fewer than two masks show water. Label at least two tiles with water."
            )
        aside, split = _held_out(tiles, wet)
        random = np.random.default_rng(seed)
        learn = [tiles[at] for at in random.permutation(len(tiles)) if tiles[at] not in aside]
        used = min(len(learn), _MOST_TILES, steps or _MOST_TILES)
        if used < len(learn):
            log.info("Learning from %d of the %d tiles, picked at random.", used, len(learn))
        count = int(np.clip(min(_EXAMPLES, steps or _EXAMPLES) // used, 1, _VARIANTS))
        # With many tiles, each gets fewer variants, and different ones.
        plan = [(learn[at], [(at * count + n) % _VARIANTS for n in range(count)]) for at in range(used)]
        plan += [(tile, [0]) for tile in aside[:: -(-len(aside) // _MOST_HELD_OUT)]]
        made = list(runner.map(partial(_made, seed, snap), plan, "Preparing tiles"))
        facts = {"training_tiles": used, "held_out_tiles": len(made) - used, "held_out_by": split}
        return cls([e for part in made[:used] for e in part], [part[0] for part in made[used:]], facts)

    @property
    def key(self) -> int:
        return sum(zlib.crc32(e.layers.tobytes(), zlib.crc32(e.water.tobytes())) for e in self.examples)


def _made(seed: int, snap: bool, planned: tuple[Tile, list[int]]) -> list[Example]:
    return examples_of(*planned, seed, snap=snap)


def _held_out(tiles: Sequence[Tile], wet: Sequence[bool]) -> tuple[list[Tile], str]:
    """Whole sheets if there are several with water, else the last rows of the only one."""
    with_water = [tile for tile, has in zip(tiles, wet, strict=True) if has]
    sizes, wanted = Counter(tile.sheet for tile in with_water), _HELD_OUT_SHARE * len(with_water)
    if len(sizes) == 1:
        return with_water[-max(round(wanted), 1) :], "place on the sheet"
    aside: list[str] = []
    for sheet in sorted(sizes, key=lambda sheet: abs(sizes[sheet] - wanted))[:-1]:
        aside += [sheet] if sum(sizes[name] for name in aside) < 0.75 * wanted else []
    return [tile for tile in tiles if tile.sheet in aside], "sheet"
